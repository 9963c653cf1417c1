"""A real scheduler process, with clients that send protocol messages directly."""

import asyncio
import json
import os
import socket
import stat
import sys
import threading

import pytest

from mrfast import scheduler as discovery
from mrfast.scheduler.policies import select_fifo
from mrfast.scheduler.pool import Pool
from mrfast.scheduler.protocol import Connection, encode_message, query_scheduler
from mrfast.scheduler.server import Server
from tests.support import run_cli, run_command, wait_until

NOBODY_ID = 65534
requires_root = pytest.mark.skipif(os.getuid() != 0, reason="only root can act as another user")
JOIN_REQUEST = {"op": "join", "name": "job.py", "queue": None}


def make_status(requested_count, released_count=0, **overrides):
    return {
        "wanted": requested_count,
        "returned": released_count,
        "phase": "map",
        "done": 0.25,
        **overrides,
    }


def join_scheduler(connection, requested_count, name="job.py"):
    connection.send_request({**JOIN_REQUEST, "name": name})
    connection.send_message(make_status(requested_count))
    return connection


@pytest.fixture
def open_connection(socket_path):
    connections = []

    def open_connection():
        connections.append(Connection.open(socket_path))
        return connections[-1]

    yield open_connection
    for connection in connections:
        connection.close()


def run_cli_as_nobody(*arguments):
    """Run the CLI as the user `nobody`.

    Modules are imported before setuid(), since that user may be unable to read the interpreter's
    files.
    """
    script = (
        "import os, mrfast.cli.commands.jobs, mrfast.cli.commands.kill, mrfast.cli.group;"
        f"os.setgroups([]); os.setgid({NOBODY_ID}); os.setuid({NOBODY_ID}); mrfast.cli.main()"
    )
    return run_command(sys.executable, "-c", script, *arguments)


def test_jobs_lists_state_queue_slots_and_progress(start_scheduler, open_connection):
    start_scheduler("--slots", 2, "--policy", "fifo")
    assert join_scheduler(open_connection(), 5).receive_message(30) == {"lent": 2}
    join_scheduler(open_connection(), 1, name="\x1b[2Jwipe.py")
    wait_until(lambda: query_scheduler({"op": "list"})["jobs"][1]["wanted"])

    first, second = json.loads(run_cli("jobs", "--json").stdout)
    assert first["pid"] == os.getpid()
    fields = "id", "state", "queue", "slots", "wanted", "phase", "progress"
    assert [first[name] for name in fields] == [1, "running", "default", 2, 5, "map", 0.25]
    assert (second["state"], second["slots"]) == ("waiting", 0)
    table = run_cli("jobs").stdout.decode().splitlines()
    assert table[1].split()[2:7] == ["running", "default", "2/5", "map", "25%"]
    assert table[2].endswith(r"'\x1b[2Jwipe.py'")


def test_malformed_message_disconnects_only_its_client(
    start_scheduler, socket_path, open_connection
):
    process = start_scheduler("--slots", 2)
    valid_client = join_scheduler(open_connection(), 1)
    assert valid_client.receive_message(30) == {"lent": 1}
    joined = encode_message(JOIN_REQUEST) + encode_message(make_status(1))
    for malformed in (
        b"hello\n",
        b"\xff\xfe\n",
        b"[" * 10_000 + b"\n",
        b"x" * 20_000,
        encode_message({"op": "kill", "job": "1"}),
        encode_message({**JOIN_REQUEST, "name": 5}),
        joined + b"{}\n",
        joined + b"x" * 20_000,
        joined + encode_message(make_status(1, released_count=2)),
        joined + encode_message(make_status(-1)),
        joined + encode_message(make_status(1, done=float("nan"))),
    ):
        with socket.socket(socket.AF_UNIX) as client:
            client.connect(socket_path)
            client.sendall(malformed)
            with client.makefile("rb") as replies:
                assert any(b"malformed request" in line for line in replies)
    assert [job["id"] for job in query_scheduler({"op": "list"})["jobs"]] == [1]
    valid_client.send_message(make_status(2))
    assert valid_client.receive_message(30) == {"lent": 2}
    process.terminate()
    assert (process.wait(), process.stderr.read()) == (0, "")
    assert not os.path.exists(socket_path)


def test_stalled_job_does_not_block_other_jobs():
    server = Server(Pool(1, select_fifo), 1 << 30, timeout=0.3)
    pairs = [socket.socketpair() for _ in range(2)]
    stalled, active = (Connection(client_socket) for client_socket, _ in pairs)
    stalled.send_message(JOIN_REQUEST)
    stalled.send_message(make_status(1))
    active.send_message(JOIN_REQUEST)

    async def serve_clients():
        await asyncio.gather(*(server.serve_socket(server_socket) for _, server_socket in pairs))

    thread = threading.Thread(target=asyncio.run, args=[serve_clients()])
    thread.start()
    try:
        assert [stalled.receive_message(30)["job"], stalled.receive_message(30)] == [1, {"lent": 1}]
        wait_until(
            lambda: (
                active.send_message(make_status(1)) or active.receive_message(0.02) == {"lent": 1}
            )
        )
    finally:
        stalled.close()
        active.close()
        thread.join()


def test_socket_is_private_exclusive_and_replaced_after_crash(start_scheduler, socket_path):
    first = start_scheduler()
    assert stat.S_IMODE(os.stat(socket_path).st_mode) == 0o600
    assert "already listens" in run_cli("scheduler").stderr
    first.kill()
    first.wait()
    assert "no scheduler listens" in run_cli("jobs").stderr
    start_scheduler()
    assert "unknown job 7" in run_cli("kill", 7).stderr


def test_invalid_scheduler_options_are_rejected(socket_path):
    assert "at least 256M" in run_cli("scheduler", "--slots", 4, "--memory", "100M").stderr
    assert (
        "unknown group 'no-such-group'" in run_cli("scheduler", "--group", "no-such-group").stderr
    )
    with open(socket_path, "w") as file:
        file.write("user data")
    assert "is not a socket" in run_cli("scheduler").stderr
    assert os.path.getsize(socket_path) == len("user data")


@requires_root
def test_other_users_are_denied_by_default(start_scheduler):
    start_scheduler()
    assert "Permission denied" in run_cli_as_nobody("jobs").stderr


@requires_root
def test_group_member_lists_all_jobs_but_cannot_kill_others(start_scheduler, open_connection):
    start_scheduler("--group", NOBODY_ID)
    job = join_scheduler(open_connection(), 0)
    assert b"job.py" in run_cli_as_nobody("jobs").stdout
    process = run_cli_as_nobody("kill", 1)
    assert (process.returncode, process.stderr) == (2, "mrfast: job 1 belongs to root\n")
    assert job.receive_message(0) is None


@requires_root
def test_socket_of_another_user_is_used_only_if_specified(tmp_path, monkeypatch):
    path = tmp_path / "socket"
    path.touch()
    monkeypatch.setattr(discovery, "get_default_socket_path", lambda: str(path))
    monkeypatch.delenv("MRFAST_SCHEDULER")
    assert discovery.find_socket() == str(path)
    os.chown(path, NOBODY_ID, NOBODY_ID)
    assert discovery.find_socket() is None
    monkeypatch.setenv("MRFAST_SCHEDULER", str(path))
    assert discovery.find_socket() == str(path)
