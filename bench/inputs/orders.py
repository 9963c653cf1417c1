"""One table of orders, in each table format."""

from collections.abc import Callable
from functools import partial
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from bench.inputs import Input
from bench.inputs.columns import (
    ROWS,
    Rng,
    build_vocabulary,
    concat_columns,
    create_line_input,
    sample_choices,
    sample_zipf,
    to_string_array,
)

# pyarrow's default is about a million rows, and DuckDB's an eighth of that.
BLOCKS_PER_ROW_GROUP = 5
# Bytes per row in Parquet and uncompressed Arrow, used to keep small files near the requested size.
PARQUET_ROW_BYTES = 17
ARROW_ROW_BYTES = 77
COLUMN_NAMES = ("id", "day", "customer", "store", "product", "status", "quantity", "price")


def generate_table(rng: Rng, first_row: int) -> pa.Table:
    """Generate ROWS orders. One product name in ten contains a comma."""
    words = build_vocabulary(5000, 4, 12)
    names = concat_columns(words, pa.array([", large" * (n % 10 == 9) for n in range(len(words))]))
    return pa.table(
        {
            "id": np.arange(first_row, first_row + ROWS),
            "day": to_string_array(np.datetime64("2026-01-01") + rng.integers(0, 365, ROWS)),
            "customer": rng.integers(1, 1_000_000, ROWS),
            "store": concat_columns("S", to_string_array(rng.integers(1000, 2000, ROWS))),
            "product": names.take(sample_zipf(rng, len(names), ROWS)),
            "status": sample_choices(rng, "shipped", "shipped", "shipped", "open", "returned"),
            "quantity": rng.integers(1, 12, ROWS),
            "price": rng.uniform(0.5, 200, ROWS).round(2),
        }
    )


def generate_string_columns(rng: Rng, first_row: int) -> list[pa.Array]:
    return [
        column.combine_chunks().cast(pa.string())
        for column in generate_table(rng, first_row).columns
    ]


def generate_csv_rows(rng: Rng, first_row: int) -> pa.Array:
    fields = generate_string_columns(rng, first_row)
    fields[4] = pc.if_else(
        pc.match_substring(fields[4], ","), concat_columns('"', fields[4], '"'), fields[4]
    )
    return pc.binary_join_element_wise(*fields, ",")


def generate_quoted_rows(rng: Rng, first_row: int) -> pa.Array:
    return concat_columns(
        '"', pc.binary_join_element_wise(*generate_string_columns(rng, first_row), '","'), '"'
    )


def generate_tsv_rows(rng: Rng, first_row: int) -> pa.Array:
    return pc.binary_join_element_wise(*generate_string_columns(rng, first_row), "\t")


def generate_json_members(rng: Rng, first_row: int) -> list[pa.Array]:
    rows = generate_table(rng, first_row)
    members = []
    for name, column in zip(rows.column_names, rows.columns, strict=True):
        quote = '"' if column.type == pa.string() else ""
        members.append(
            concat_columns(f'"{name}":{quote}', column.combine_chunks().cast(pa.string()), quote)
        )
    return members


def generate_json_rows(rng: Rng, first_row: int) -> pa.Array:
    return concat_columns(
        "{", pc.binary_join_element_wise(*generate_json_members(rng, first_row), ","), "}"
    )


def generate_nested_rows(rng: Rng, first_row: int) -> pa.Array:
    number, day, customer, store, product, status, quantity, price = generate_json_members(
        rng, first_row
    )
    tags = sample_choices(rng, "", '"gift"', '"gift","express"', '"bulk","repeat","express"')
    return concat_columns(
        "{", number, ",", day, ',"sale":{', customer, ",", store, ",", status, '},"tags":[', tags,
        '],"item":{', product, ",", quantity, ",", price, "}}",
    )  # fmt: skip


def create_columnar_input(
    name: str, suffix: str, row_bytes: int, open_writer: Callable[..., Any]
) -> Input:
    def write_tables(file: BinaryIO, size: int, seed: int) -> None:
        rng, first_row = np.random.default_rng(seed), 0
        row_count = min(BLOCKS_PER_ROW_GROUP * ROWS, -(-size // row_bytes))
        with open_writer(file, generate_table(rng, 0).schema) as writer:
            while file.tell() < size:
                starts = range(first_row, first_row + row_count, ROWS)
                writer.write_table(
                    pa.concat_tables(generate_table(rng, start) for start in starts)[:row_count]
                )
                first_row = starts.stop

    return Input(name, 500, write_tables, suffix)


def format_header(separator: str) -> bytes:
    return separator.join(COLUMN_NAMES).encode() + b"\n"


ZSTD_WRITER = partial(pq.ParquetWriter, compression="zstd")
# LZ4 is the default codec of the Feather files that pandas and pyarrow write.
FEATHER_WRITER = partial(pa.ipc.new_file, options=pa.ipc.IpcWriteOptions(compression="lz4"))

ORDERS_CSV = create_line_input("orders-csv", 500, generate_csv_rows, format_header(","))
ORDERS_QUOTED = create_line_input("orders-quoted", 500, generate_quoted_rows, format_header(","))
ORDERS_TSV = create_line_input("orders-tsv", 500, generate_tsv_rows, format_header("\t"))
ORDERS_JSONL = create_line_input("orders-jsonl", 500, generate_json_rows)
ORDERS_NESTED = create_line_input("orders-nested", 500, generate_nested_rows)
ORDERS_PARQUET = create_columnar_input("orders", ".parquet", PARQUET_ROW_BYTES, pq.ParquetWriter)
ORDERS_ZSTD = create_columnar_input("orders-zstd", ".parquet", PARQUET_ROW_BYTES, ZSTD_WRITER)
ORDERS_ARROW = create_columnar_input("orders", ".arrow", ARROW_ROW_BYTES, pa.ipc.new_file)
ORDERS_FEATHER = create_columnar_input("orders", ".feather", ARROW_ROW_BYTES, FEATHER_WRITER)
