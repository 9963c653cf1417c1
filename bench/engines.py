"""The engines that several modules of cases share, and their command lines."""

import sys
from pathlib import Path

from bench.case import Command, Engine, RunContext

BENCH = Path(__file__).resolve().parent

MRFAST = Engine("mrfast", module="mrfast", is_peer=False)
WARM_CACHE = Engine("warm-cache", module="mrfast", is_peer=False, has_warm_code_cache=True)
NO_JIT = Engine("no-jit", module="mrfast", is_peer=False, on_request=True)
NO_COMPILE = Engine("no-compile", module="mrfast", is_peer=False)
LIBRARY = Engine("library", module="mrfast", is_peer=False, on_request=True)
DUCKDB = Engine("duckdb", module="duckdb")
POLARS = Engine("polars", module="polars")
GNU_SORT = Engine("gnu-sort", program="sort")
POOL = Engine("pool")
PYSPARK = Engine("pyspark", module="pyspark", program="java", on_request=True)
MRJOB = Engine("mrjob", module="mrjob", on_request=True)


def build_mrfast_command(context: RunContext, *arguments: str | Path) -> Command:
    return [sys.executable, "-m", "mrfast", *arguments, "-o", context.output, "-q"]


def build_library_command(job: Path, context: RunContext, *result_type: str) -> Command:
    return [
        sys.executable,
        "-m",
        "bench.library",
        job,
        context.inputs[0],
        context.output,
        *result_type,
    ]


def build_peer_command(
    module: str, task: str | Path, context: RunContext, *extra_arguments: str
) -> Command:
    """Each bench.peers module takes TASK INPUT OUTPUT WORKERS, then module-specific arguments."""
    return [
        sys.executable,
        "-m",
        f"bench.peers.{module}",
        task,
        context.inputs[0],
        context.output,
        str(context.workers),
        *extra_arguments,
    ]


def build_job_commands(job: Path, context: RunContext, *params: str) -> dict[Engine, Command]:
    """Run a job file on the first input, with `name=value` params."""
    command = build_mrfast_command(
        context,
        "run",
        job,
        context.inputs[0],
        *(word for param in params for word in ("--param", param)),
    )
    return {
        MRFAST: command,
        WARM_CACHE: command,
        NO_JIT: [*command, "--no-jit"],
        NO_COMPILE: [*command, "--no-compile"],
        POOL: build_peer_command("pool", job, context, *params),
    }
