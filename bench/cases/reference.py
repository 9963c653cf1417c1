"""The five jobs of bench/workloads, against the same queries in DuckDB and Polars."""

import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from bench.case import Case, Command, Engine, OutputCheck, RunContext
from bench.engines import (
    BENCH,
    DUCKDB,
    LIBRARY,
    MRJOB,
    POLARS,
    PYSPARK,
    build_job_commands,
    build_library_command,
    build_peer_command,
)
from bench.inputs.reference import DOCS, EVENTS, TEXT, WEATHER, WEBLOG


def build_commands(
    name: str, context: RunContext, query: str | None = None
) -> dict[Engine, Command]:
    job = BENCH / "workloads" / f"{name}.py"
    return {
        **build_job_commands(job, context),
        LIBRARY: build_library_command(job, context),
        DUCKDB: build_peer_command("duckdb_queries", query or name, context),
        POLARS: build_peer_command("polars_queries", query or name, context),
        PYSPARK: build_peer_command("pyspark_job", job, context),
        MRJOB: build_peer_command("mrjob_job", job, context),
    }


def read_stations(parts: Sequence[Path]) -> list[list[str]]:
    return [
        re.split("[\t/]", line) for part in parts for line in part.read_text("utf-8").splitlines()
    ]


def are_stations_equal(left: list[list[str]], right: list[list[str]]) -> bool:
    """A mean halfway between two tenths rounds up or down, depending on summation order."""
    return len(left) == len(right) and all(
        a[:2] == b[:2] and a[3:] == b[3:] and abs(float(a[2]) - float(b[2])) < 0.15
        for a, b in zip(left, right, strict=True)
    )


CASES = [
    Case("wordcount", "reference", [TEXT], partial(build_commands, "wordcount")),
    Case(
        "weather",
        "reference",
        [WEATHER],
        partial(build_commands, "weather"),
        OutputCheck(read_stations, are_stations_equal),
    ),
    Case("weblog", "reference", [WEBLOG], partial(build_commands, "weblog")),
    Case("index", "reference", [DOCS], partial(build_commands, "index")),
    Case("visits", "reference", [EVENTS], partial(build_commands, "visits")),
    # The same job, against queries that read the log as space-separated columns and do not validate
    # the line format.
    Case(
        "weblog-fields",
        "variants",
        [WEBLOG],
        partial(build_commands, "weblog", query="weblog_fields"),
    ),
    Case("wordcount-1mb", "start-up", [TEXT.with_size(1)], partial(build_commands, "wordcount")),
]
