"""TPC-H queries 1 and 6, against DuckDB, Polars, and pyarrow's decoding of the same columns."""

from functools import partial

from bench.case import Case, Command, Engine, RunContext
from bench.engines import (
    BENCH,
    DUCKDB,
    MRFAST,
    NO_JIT,
    POLARS,
    WARM_CACHE,
    build_job_commands,
    build_peer_command,
)
from bench.inputs.tpch import LINEITEM

DECODE_ONLY = Engine("decode-only", module="pyarrow", is_lower_bound=True)
COLUMNS = {
    "tpch_q1": "l_quantity,l_extendedprice,l_discount,l_tax,l_returnflag,l_linestatus,l_shipdate",
    "tpch_q6": "l_quantity,l_extendedprice,l_discount,l_shipdate",
}


def build_commands(name: str, context: RunContext) -> dict[Engine, Command]:
    job_commands = build_job_commands(BENCH / "workloads" / f"{name}.py", context)
    return {
        **{engine: job_commands[engine] for engine in (MRFAST, WARM_CACHE, NO_JIT)},
        DUCKDB: build_peer_command("duckdb_queries", name, context),
        POLARS: build_peer_command("polars_queries", name, context),
        DECODE_ONLY: build_peer_command("pyarrow_decode", COLUMNS[name], context),
    }


CASES = [Case(name, "tpch", [LINEITEM], partial(build_commands, name)) for name in COLUMNS]
