"""The jobs of bench/edge_cases as Polars queries. Usage: QUERY INPUT OUTPUT WORKERS [OUTPUT_TYPE].

OUTPUT_TYPE is an output format, a codec for text, or one of RESULT_TYPES.
"""

import subprocess
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import polars as pl

from bench.peers import COMPRESSORS, RESULT_TYPES, write_length
from bench.peers.polars_queries import scan_requests, scan_table, write_text

KEY_TYPES = {
    "str": pl.String,
    "int": pl.Int64,
    "wide_int": pl.UInt64,
    "float": pl.Float64,
    "date": pl.Date,
}
KEY_TYPES |= {"bytes": pl.String, "datetime": pl.Datetime, "decimal": pl.Decimal(18, 2)}  # type: ignore[dict-item]


def scan_amounts(path: str, key: Any = pl.String) -> pl.LazyFrame:
    return scan_table(path, {"key": key, "amount": pl.Int64}, "\t")


def query_by_key(key: Any, path: str) -> pl.LazyFrame:
    return scan_amounts(path, key).group_by("key").sum().sort("key")


def query_by_tuple(path: str) -> pl.LazyFrame:
    pairs = scan_table(path, {"name": pl.String, "number": pl.Int32, "amount": pl.Int64}, "\t")
    totals = pairs.group_by("name", "number").sum().sort("name", "number")
    return totals.select(pl.format('["{}", {}]', "name", "number"), "amount")


def query_joined(path: str) -> pl.LazyFrame:
    texts = (
        scan_table(path, {"key": pl.String, "text": pl.String}, "\t").group_by("key").agg("text")
    )
    return texts.with_columns(pl.col("text").list.sort().list.join(" ")).sort("key")


def query_median(path: str) -> pl.LazyFrame:
    middle = pl.col("amount").quantile(0.5, "higher").cast(pl.Int64)
    return scan_amounts(path).group_by("key").agg(middle).sort("key")


def query_two_steps(path: str) -> pl.LazyFrame:
    return scan_amounts(path).group_by("key").sum().group_by("amount").len().sort("amount")


def query_grep(path: str) -> pl.LazyFrame:
    return pl.scan_lines(path).filter(pl.col("line").str.contains('" 500 ', literal=True))


def query_columns(path: str) -> pl.LazyFrame:
    return scan_requests(path).select("client", "path")


def query_rows(path: str) -> pl.LazyFrame:
    status, size = pl.col("status").cast(pl.Int64), pl.col("size") / 8
    return scan_requests(path).select(key="client", value_0="path", value_1=status, value_2=size)


QUERIES: dict[str, Callable[[str], pl.LazyFrame]] = {
    **{f"by_{name}": partial(query_by_key, key) for name, key in KEY_TYPES.items()},
    **{
        query.__name__.removeprefix("query_"): query
        for query in (
            query_by_tuple,
            query_joined,
            query_median,
            query_two_steps,
            query_grep,
            query_columns,
            query_rows,
        )
    },
}
FORMATS: dict[str, Callable[[pl.LazyFrame, str], object]] = {
    "text": partial(write_text, datetime_format="%F %T"),
    "csv": pl.LazyFrame.sink_csv,
    "jsonl": pl.LazyFrame.sink_ndjson,
    "parquet": pl.LazyFrame.sink_parquet,
    "arrow": partial(pl.LazyFrame.sink_ipc, compression="uncompressed"),
    # At level 1, the files are as large as mrfast's.
    "gzip": partial(write_text, compression="gzip", compression_level=1, check_extension=False),
    "zstd": partial(write_text, compression="zstd", check_extension=False),
}


def main(query: str, path: str, output: str, _workers: str, output_type: str = "text") -> None:
    frame = QUERIES[query](path)
    if output_type in FORMATS:
        FORMATS[output_type](frame, output)
    elif output_type in RESULT_TYPES:
        write_length(
            getattr(frame.collect(), "rows" if output_type == "pairs" else output_type)(), output
        )
    else:
        with (
            open(output, "wb") as file,
            subprocess.Popen(
                COMPRESSORS[output_type], stdin=subprocess.PIPE, stdout=file
            ) as compressor,
        ):
            write_text(frame, compressor.stdin)


if __name__ == "__main__":
    main(*sys.argv[1:])
