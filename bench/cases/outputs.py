"""Each output format, codec and Python result type, on jobs with large outputs."""

import bz2
import gzip
import hashlib
import io
import lzma
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import lz4.frame
import pyarrow as pa
import pyarrow.csv
import pyarrow.feather
import pyarrow.json
import pyarrow.parquet

from bench.case import Case, Command, Engine, OutputCheck, RunContext
from bench.cases.edge_cases import LOG, build_commands
from bench.engines import BENCH, DUCKDB, MRFAST, POLARS, build_library_command
from bench.peers import RESULT_TYPES

ROW_SCHEMA = pa.schema({"key": "str", "value_0": "str", "value_1": "int64", "value_2": "float64"})
TABLE_READERS = {
    "csv": pyarrow.csv.read_csv,
    "jsonl": pyarrow.json.read_json,
    "parquet": pyarrow.parquet.read_table,
    "arrow": pyarrow.feather.read_table,
}
CODEC_READERS: dict[str, Callable[[Path], io.BufferedIOBase | Any]] = {
    "gzip": gzip.open,
    "zstd": partial(pa.input_stream, compression="zstd"),
    "bzip2": bz2.open,
    "xz": lzma.open,
    "lz4": lz4.frame.open,
}


def build_write_commands(
    job: str, option: str | None, output_type: str, context: RunContext
) -> dict[Engine, Command]:
    commands_by_engine = build_commands(job, context, output_type)
    mrfast_command = (
        [*commands_by_engine[MRFAST], option, output_type] if option else commands_by_engine[MRFAST]
    )
    # DuckDB writes Arrow files only with an extension that it downloads.
    peers = (POLARS,) if output_type == "arrow" else (DUCKDB, POLARS)
    return {MRFAST: mrfast_command, **{engine: commands_by_engine[engine] for engine in peers}}


def build_result_commands(result_type: str, context: RunContext) -> dict[Engine, Command]:
    commands_by_engine = build_commands("rows", context, result_type)
    mrfast_command = build_library_command(BENCH / "edge_cases" / "rows.py", context, result_type)
    return {
        MRFAST: mrfast_command,
        DUCKDB: commands_by_engine[DUCKDB],
        POLARS: commands_by_engine[POLARS],
    }


def read_table(format: str, parts: Sequence[Path]) -> pa.Table:
    return pa.concat_tables(TABLE_READERS[format](part).cast(ROW_SCHEMA) for part in parts)


def hash_decompressed(codec: str, parts: Sequence[Path]) -> bytes:
    hasher = hashlib.sha256()
    for part in parts:
        with CODEC_READERS[codec](part) as file:
            while block := file.read(1 << 20):
                hasher.update(block)
    return hasher.digest()


CASES = [
    Case("to-text", "outputs", [LOG], partial(build_write_commands, "columns", None, "text")),
    *(
        Case(
            f"to-{name}",
            "outputs",
            [LOG],
            partial(build_write_commands, "rows", "--output-format", name),
            OutputCheck(partial(read_table, name)),
        )
        for name in TABLE_READERS
    ),
    *(
        Case(
            f"to-{name}",
            "outputs",
            [LOG],
            partial(build_write_commands, "columns", "--compress", name),
            OutputCheck(partial(hash_decompressed, name)),
        )
        for name in CODEC_READERS
    ),
    *(
        Case(f"result-{result_type}", "outputs", [LOG], partial(build_result_commands, result_type))
        for result_type in RESULT_TYPES
    ),
]
