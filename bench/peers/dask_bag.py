"""Word count in dask.bag, on a running cluster.

Usage: ADDRESS INPUT OUTPUT WORKERS [INPUT...].
"""

import sys

import dask.bag
from distributed import Client

BLOCK_BYTES = 64 << 20


def split_words(line: str) -> list[str]:
    return line.lower().split()


def main(address: str, path: str, output: str, _workers: str, *extra_paths: str) -> None:
    with Client(address):
        lines = dask.bag.concat(
            [dask.bag.read_text(file_path, BLOCK_BYTES) for file_path in (path, *extra_paths)]
        )
        counts = lines.map(split_words).flatten().frequencies().compute()
    with open(output, "w", encoding="utf-8") as file:
        file.writelines(f"{word}\t{count}\n" for word, count in sorted(counts))


if __name__ == "__main__":
    main(*sys.argv[1:])
