"""Bytewise line sort: TeraSort-like records, and adversarial input distributions."""

from functools import partial

from bench.case import Case, Command, Engine, RunContext
from bench.engines import DUCKDB, GNU_SORT, MRFAST, POLARS, build_mrfast_command, build_peer_command
from bench.inputs.reference import RECORDS
from bench.inputs.shapes import SHAPES


def build_gnu_sort_command(context: RunContext, *options: str) -> Command:
    return [
        "env",
        "LC_ALL=C",
        "sort",
        f"--parallel={context.workers}",
        *options,
        "-o",
        context.output,
        context.inputs[0],
    ]


def build_unlimited_commands(context: RunContext) -> dict[Engine, Command]:
    return {
        MRFAST: build_mrfast_command(context, "sort", context.inputs[0]),
        DUCKDB: build_peer_command("duckdb_queries", "sort", context),
        POLARS: build_peer_command("polars_queries", "sort", context),
        GNU_SORT: build_gnu_sort_command(context),
    }


def build_limited_commands(mebibytes: int, context: RunContext) -> dict[Engine, Command]:
    """Polars has no memory limit to set."""
    return {
        MRFAST: build_mrfast_command(
            context, "sort", context.inputs[0], "--memory", f"{mebibytes}M"
        ),
        DUCKDB: build_peer_command("duckdb_queries", "sort", context, f"{mebibytes}MiB"),
        GNU_SORT: build_gnu_sort_command(context, f"--buffer-size={mebibytes}M"),
    }


CASES = [
    Case("sort", "sorting", [RECORDS], build_unlimited_commands),
    Case("sort-256m", "sorting", [RECORDS], partial(build_limited_commands, 256)),
    *(
        Case(f"sort-{name}", "sort-shapes", [shape], build_unlimited_commands)
        for name, shape in SHAPES.items()
    ),
]
