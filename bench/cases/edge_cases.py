"""Each key type, worst-case key distributions and value sizes, and real text."""

from functools import partial

from bench.case import Case, Command, Engine, RunContext
from bench.cases import reference
from bench.engines import (
    BENCH,
    DUCKDB,
    LIBRARY,
    MRFAST,
    POLARS,
    build_library_command,
    build_mrfast_command,
    build_peer_command,
)
from bench.inputs import Input, keys
from bench.inputs.reference import WEBLOG

LOG = WEBLOG.with_size(keys.MEGABYTES)
# Python has one int type, whereas the peers' queries must declare the integer width.
JOB_ALIASES = {"by_wide_int": "by_int"}


def build_commands(job: str, context: RunContext, *output_type: str) -> dict[Engine, Command]:
    path = BENCH / "edge_cases" / f"{JOB_ALIASES.get(job, job)}.py"
    return {
        MRFAST: build_mrfast_command(context, "run", path, context.inputs[0]),
        LIBRARY: build_library_command(path, context),
        DUCKDB: build_peer_command("duckdb_edge_cases", job, context, *output_type),
        POLARS: build_peer_command("polars_edge_cases", job, context, *output_type),
    }


JOBS: dict[str, tuple[str, Input]] = {
    "str-keys": ("by_str", keys.WORDS),
    "bytes-keys": ("by_bytes", keys.WORDS),
    "int-keys": ("by_int", keys.INTS),
    "wide-int-keys": ("by_wide_int", keys.HASHES),
    "float-keys": ("by_float", keys.PRICES),
    "whole-float-keys": ("by_float", keys.RATINGS),
    "decimal-keys": ("by_decimal", keys.PRICES),
    "date-keys": ("by_date", keys.DAYS),
    "datetime-keys": ("by_datetime", keys.SECONDS),
    "tuple-keys": ("by_tuple", keys.PAIRS),
    "few-keys": ("by_str", keys.LOW_CARDINALITY),
    "distinct-keys": ("by_str", keys.DISTINCT),
    "prefixed-keys": ("by_str", keys.PREFIXED),
    "hot-key": ("by_str", keys.HOT),
    "median": ("median", keys.WORDS),
    "hot-key-median": ("median", keys.HOT),
    "large-values": ("joined", keys.DOCUMENTS),
    "two-steps": ("two_steps", keys.WORDS),
    "grep": ("grep", LOG),
}

CASES = [
    Case(name, "corners", [data], partial(build_commands, job))
    for name, (job, data) in JOBS.items()
]
if keys.GCIDE.exists():
    CASES += [
        Case("english", "corners", [keys.ENGLISH], partial(reference.build_commands, "wordcount"))
    ]
