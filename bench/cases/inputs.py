"""Every input format and codec, with cheap jobs. A peer gets the same file where it can read it.

Otherwise the peers get the same records as text, or the decompressed data through a pipe.
"""

import shlex
import sys
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import pyarrow as pa

from bench.case import Case, Command, Engine, RunContext
from bench.engines import BENCH, DUCKDB, MRFAST, POLARS, build_mrfast_command, build_peer_command
from bench.inputs import Input, orders
from bench.inputs.columns import ROWS, Rng, build_vocabulary, create_random_input, sample_zipf
from bench.inputs.converted import (
    compress_input,
    convert_input,
    encode_input,
    split_into_files,
    to_sequence_files,
)
from bench.inputs.reference import RECORDS, TEXT, WEATHER
from mrfast.formats.compression.codecs import CODECS

SQL_ENGINES = (DUCKDB, POLARS)
# The codecs that a peer decompresses natively.
READERS = {"gzip": SQL_ENGINES, "zstd": SQL_ENGINES, "deflate": (POLARS,)}
MULTI_FILE_COUNT = 16
SMALL_FILE_COUNT = 10_000
LONG_LINE_BYTES = 1_000_000
STDIN = Path("/dev/stdin")

Commands = dict[Engine, Command]


def build_query_commands(
    query: str, peers: Sequence[Engine], path: Path, context: RunContext
) -> Commands:
    context = replace(context, inputs=[path])
    return {
        engine: build_peer_command(f"{engine.name}_queries", query, context) for engine in peers
    }


def build_run_command(job: str, format: str, path: Path, context: RunContext) -> Command:
    """`format` is a format name, optionally followed by space-separated arguments."""
    arguments = ["--input-format", *format.split(" ")]
    return build_mrfast_command(context, "run", BENCH / "workloads" / f"{job}.py", path, *arguments)


def to_glob_pattern(source: Input, path: Path) -> Path:
    return path if source.suffix else path / "*"


def build_pipeline(first: Command, second: Command) -> Command:
    return ["sh", "-c", " | ".join(shlex.join(map(str, command)) for command in (first, second))]


def create_read_case(
    name: str,
    job: str,
    format: str,
    query: str,
    *inputs: Input,
    peers: Sequence[Engine] = SQL_ENGINES,
) -> Case:
    """Create a case in which mrfast reads the first of `inputs` and `peers` read the last."""

    def build_commands(context: RunContext) -> Commands:
        peer_commands = build_query_commands(
            query, peers, to_glob_pattern(inputs[-1], context.inputs[-1]), context
        )
        return {MRFAST: build_run_command(job, format, context.inputs[0], context), **peer_commands}

    return Case(name, "inputs", inputs, build_commands)


def create_revenue_case(
    name: str, format: str, query: str, source: Input, peers: Sequence[Engine] = SQL_ENGINES
) -> Case:
    return create_read_case(name, "revenue", format, f"revenue_{query}", source, peers=peers)


def create_codec_case(name: str, codec: str, source: Input) -> Case:
    def build_commands(context: RunContext) -> Commands:
        files = to_glob_pattern(source, context.inputs[0])
        decompress_command: Command = [sys.executable, "-m", "bench.peers.decompress", codec, files]
        return {
            MRFAST: build_run_command("revenue", "jsonl", context.inputs[0], context),
            DUCKDB: build_pipeline(
                decompress_command,
                build_query_commands("revenue_jsonl", [DUCKDB], STDIN, context)[DUCKDB],
            ),
            **build_query_commands("revenue_jsonl", READERS.get(codec, ()), files, context),
        }

    return Case(name, "inputs", [source], build_commands)


def build_stdin_commands(context: RunContext) -> Commands:
    readers = {
        MRFAST: build_run_command("revenue", "csv", STDIN, context),
        **build_query_commands("revenue_csv", SQL_ENGINES, STDIN, context),
    }
    return {
        engine: build_pipeline(["cat", context.inputs[0]], command)
        for engine, command in readers.items()
    }


def build_in_memory_commands(object_type: str, context: RunContext) -> Commands:
    engines = (MRFAST, POLARS) if object_type == "list" else (MRFAST, *SQL_ENGINES)
    return {
        engine: build_peer_command("in_memory", engine.name, context, object_type)
        for engine in engines
    }


def generate_short_words(rng: Rng) -> pa.Array:
    return build_vocabulary(50_000, 2, 7).take(sample_zipf(rng, 50_000, ROWS))


def join_lines(source: Path, target: Path) -> None:
    with source.open("rb") as lines, target.open("wb") as output_file:
        while batch := lines.readlines(LONG_LINE_BYTES):
            output_file.write(b"".join(batch)[:-1].replace(b"\n", b" ") + b"\n")


LINES = RECORDS.with_size(500)
SHORT_LINES = create_random_input("short_words", generate_short_words, 500)
LONG_LINES = convert_input(TEXT, "-long-lines", ".txt", join_lines)
FILES = split_into_files(TEXT, SMALL_FILE_COUNT)
OPTION = "--input-option"

TABLES = [
    create_revenue_case("csv", "csv", "csv", orders.ORDERS_CSV),
    create_revenue_case("csv-quoted", "csv", "csv", orders.ORDERS_QUOTED),
    create_revenue_case("tsv", "csv", "tsv", orders.ORDERS_TSV),
    create_revenue_case("jsonl", "jsonl", "jsonl", orders.ORDERS_JSONL),
    create_read_case(
        "jsonl-nested", "revenue_nested", "jsonl", "revenue_nested", orders.ORDERS_NESTED
    ),
    create_revenue_case("parquet", "parquet", "parquet", orders.ORDERS_PARQUET),
    create_revenue_case("parquet-zstd", "parquet", "parquet", orders.ORDERS_ZSTD),
    create_revenue_case("arrow", "arrow", "arrow", orders.ORDERS_ARROW, [POLARS]),
    create_revenue_case("arrow-lz4", "arrow", "arrow", orders.ORDERS_FEATHER, [POLARS]),
    create_read_case("csv-batches", "revenue_batches", "csv", "revenue_csv", orders.ORDERS_CSV),
    create_read_case(
        "parquet-batches", "revenue_batches", "parquet", "revenue_parquet", orders.ORDERS_PARQUET
    ),
]
RECORD_FORMATS = [
    create_read_case("text", "initials", "text", "initials", LINES),
    create_read_case("bytes", "initials", "bytes", "initials", LINES),
    create_read_case("nlines", "initials", f"nlines {OPTION} lines=250000", "initials", LINES),
    create_read_case(
        "delimited", "initials", rf"delimited {OPTION} delimiter=\n", "initials", LINES
    ),
    create_read_case("fixed", "initials", f"fixed {OPTION} size=100", "initials", LINES),
    create_read_case("whole", "initials", "whole", "file_initials", FILES, peers=[DUCKDB]),
    create_read_case("keyvalue", "highest", f"keyvalue {OPTION} separator=;", "highest", WEATHER),
    *(
        create_read_case(
            name, "highest", "sequencefile", "highest", to_sequence_files(WEATHER, codec), WEATHER
        )
        for name, codec in (("sequencefile", None), ("sequencefile-snappy", "snappy"))
    ),
    create_read_case("short-lines", "wordcount", "text", "wordcount", SHORT_LINES),
    create_read_case("long-lines", "wordcount", "text", "wordcount", LONG_LINES),
    create_read_case("small-files", "initials", "text", "initials", FILES),
]
STREAMS = [
    *(
        create_codec_case(codec, codec, compress_input(orders.ORDERS_JSONL, codec))
        for codec in CODECS
    ),
    *(
        create_codec_case(
            f"{codec}-many", codec, split_into_files(orders.ORDERS_JSONL, MULTI_FILE_COUNT, codec)
        )
        for codec in CODECS
    ),
    create_read_case("gzip-words", "wordcount", "text", "wordcount", compress_input(TEXT, "gzip")),
    create_revenue_case("gzip-csv", "csv", "csv", compress_input(orders.ORDERS_CSV, "gzip")),
    *(
        create_revenue_case(
            name, f"csv --encoding {name}", name, encode_input(orders.ORDERS_CSV, name)
        )
        for name in ("latin-1", "utf-16")
    ),
    Case("stdin", "inputs", [orders.ORDERS_CSV], build_stdin_commands),
]
OBJECTS = [
    Case(
        f"from-{object_type}",
        "inputs",
        [orders.ORDERS_ARROW],
        partial(build_in_memory_commands, object_type),
    )
    for object_type in ("arrow", "pandas", "polars", "list")
]
CASES = [*TABLES, *RECORD_FORMATS, *STREAMS, *OBJECTS]
