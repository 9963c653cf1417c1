"""The same jobs run locally and on an already started Dask cluster with the same cores.

The memory shown for a run on the cluster is only that of its client.
"""

import socket
from functools import cache, partial

from bench.case import Case, Command, Engine, RunContext
from bench.dask_cluster import DaskCluster
from bench.engines import BENCH, MRFAST, build_mrfast_command, build_peer_command
from bench.inputs.reference import DOCS, TEXT

ON_DASK = Engine("mrfast-on-dask", module="distributed", is_peer=False)
DASK_BAG = Engine("dask-bag", module="distributed", on_request=True)


@cache
def get_scheduler_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def build_commands(name: str, context: RunContext) -> dict[Engine, Command]:
    address = f"tcp://127.0.0.1:{get_scheduler_port()}"
    command = build_mrfast_command(
        context, "run", BENCH / "workloads" / f"{name}.py", *context.inputs
    )
    engines = {
        MRFAST: [*command, "--workers", str(context.workers)],
        ON_DASK: [*command, "--cluster", address],
    }
    if name == "wordcount":
        bag_command = build_peer_command(
            "dask_bag", address, context, *map(str, context.inputs[1:])
        )
        return {**engines, DASK_BAG: bag_command}
    return {**engines}


def create_cluster(context: RunContext) -> DaskCluster:
    return DaskCluster(context.workers, get_scheduler_port())


# Each case reads one file several times: 2 GB of text, and 1 GB of documents.
CASES = [
    Case(
        f"{name}-cluster",
        "cluster",
        inputs,
        partial(build_commands, name),
        create_fixture=create_cluster,
    )
    for name, inputs in (("wordcount", [TEXT] * 4), ("index", [DOCS] * 5))
]
