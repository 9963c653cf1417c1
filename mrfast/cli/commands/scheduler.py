"""mrfast scheduler"""

import asyncio
import signal
import socket

import click

from mrfast.cli.base import Command
from mrfast.errors import UsageError
from mrfast.executors.base import SOCKET_VARIABLE
from mrfast.options import MIN_MEMORY, parse_options
from mrfast.scheduler import get_socket_path
from mrfast.scheduler.listener import create_listener
from mrfast.scheduler.policies import POLICIES
from mrfast.scheduler.pool import Pool, get_default_slot_count
from mrfast.scheduler.queues import read_queues
from mrfast.scheduler.server import Server
from mrfast.system import machine
from mrfast.tasks.memory_budget import get_default_memory


@click.command("scheduler", cls=Command)
@click.option(
    "--slots",
    type=click.IntRange(1),
    metavar="N",
    help="Number of concurrent tasks of all jobs. Default: all cores.",
)
@click.option("--memory", metavar="SIZE", help="Total memory of all slots. Default: half of RAM.")
@click.option(
    "--policy",
    type=click.Choice(list(POLICIES), case_sensitive=False),
    default="fair",
    show_default=True,
    help="The policy that assigns free slots to jobs.",
)
@click.option("--queues", metavar="FILE", help="Queues, weights and guarantees, in TOML.")
@click.option("--group", metavar="NAME", help="Also accept jobs from members of this Unix group.")
def run_command(
    slots: int | None, memory: str | None, policy: str, queues: str | None, group: str | None
) -> None:
    """Share this machine's cores and memory among jobs.

    The scheduler runs until it is interrupted, and jobs connect to it automatically. It only grants
    task slots and never runs job code. MRFAST_SCHEDULER sets the path of its socket.
    """
    total_memory = parse_options({"memory": memory}, as_flags=True).memory or get_default_memory()
    slots = slots or get_default_slot_count(machine.get_core_count(), total_memory)
    if total_memory < slots * MIN_MEMORY:
        raise UsageError(f"{slots} slots need a --memory of at least {slots * MIN_MEMORY >> 20}M")
    if not (path := get_socket_path()):
        raise UsageError(f"{SOCKET_VARIABLE} is empty; unset it, or set it to a socket's path")
    pool = Pool(slots, POLICIES[policy], read_queues(queues, slots) if queues else ())
    with create_listener(path, group) as listener:
        message = f"scheduling {slots} slots of {total_memory // slots >> 20}M, {policy}, at {path}"
        if group is not None:
            message += f"\nmrfast: members of {group} connect with {SOCKET_VARIABLE}={path}"
        asyncio.run(_serve_until_signal(Server(pool, total_memory), listener, message))


async def _serve_until_signal(
    server: Server, listener: socket.socket, startup_message: str
) -> None:
    server_task = asyncio.create_task(server.serve_forever(listener))
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(signal_number, server_task.cancel)
    click.echo(f"mrfast: {startup_message}", err=True)
    await asyncio.wait([server_task])
    if not server_task.cancelled():
        server_task.result()
