"""Jobs on inputs far larger than their memory limit. Compare with `--scale 0.1` for scaling."""

from functools import partial

from bench.case import Case, Command, Engine, RunContext
from bench.cases import sort
from bench.engines import BENCH, MRFAST, NO_COMPILE, build_mrfast_command
from bench.inputs.reference import DOCS, RECORDS


def build_limited_commands(name: str, mebibytes: int, context: RunContext) -> dict[Engine, Command]:
    arguments = (
        "run",
        BENCH / "workloads" / f"{name}.py",
        context.inputs[0],
        "--memory",
        f"{mebibytes}M",
    )
    return {
        MRFAST: build_mrfast_command(context, *arguments),
        NO_COMPILE: build_mrfast_command(context, *arguments, "--no-compile"),
    }


CASES = [
    Case("index-256m", "memory", [DOCS], partial(build_limited_commands, "index", 256)),
    Case("hot-key-256m", "memory", [RECORDS], partial(build_limited_commands, "hot_key", 256)),
    # These inputs exceed twenty times the memory limit.
    Case(
        "index-20x",
        "out-of-core",
        [DOCS.with_size(5500)],
        partial(build_limited_commands, "index", 256),
    ),
    Case(
        "sort-20x",
        "out-of-core",
        [RECORDS.with_size(5500)],
        partial(sort.build_limited_commands, 256),
    ),
]
