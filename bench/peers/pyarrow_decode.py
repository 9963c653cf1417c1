"""Decodes Parquet columns and discards them: a lower bound for an engine that reads with pyarrow.

Usage: COLUMN,... INPUT OUTPUT WORKERS. The output is the number of rows.
"""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow.parquet as pq


def main(column_list: str, path: str, output: str, workers: str) -> None:
    columns, thread_count = column_list.split(","), int(workers)
    metadata = pq.read_metadata(path)
    # A dictionary is the cheapest form of a string column with few distinct values.
    string_columns = [
        column.name for column in metadata.schema if column.physical_type == "BYTE_ARRAY"
    ]

    def decode_row_groups(first_index: int) -> int:
        file = pq.ParquetFile(path, metadata=metadata, read_dictionary=string_columns)
        row_groups = range(first_index, metadata.num_row_groups, thread_count)
        batches = file.iter_batches(row_groups=row_groups, columns=columns, use_threads=False)
        return sum(batch.num_rows for batch in batches) if row_groups else 0

    with ThreadPoolExecutor(thread_count) as pool:
        Path(output).write_text(f"{sum(pool.map(decode_row_groups, range(thread_count)))}\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
