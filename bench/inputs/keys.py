"""`key<TAB>amount` lines with keys of each type and distribution, large values, and English."""

import gzip
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bench.inputs import Input
from bench.inputs.columns import (
    ROWS,
    Rng,
    build_vocabulary,
    concat_columns,
    create_line_input,
    decode_rows,
    generate_integers,
    sample_choices,
    to_string_array,
)

MEGABYTES = 100
# This many keys exceed the CPU caches, and each key still occurs several times.
KEY_COUNT = 500_000
GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)  # a multiplier that distributes integers over 64 bits
GCIDE = Path("/usr/share/dictd/gcide.dict.dz")
URL = "https://downloads.example.org/archive/releases/stable/linux/x86_64/packages/"


def create_amounts_input(name: str, generate_keys: Callable[[Rng], pa.Array]) -> Input:
    return create_line_input(
        name,
        MEGABYTES,
        lambda rng, _: concat_columns(generate_keys(rng), "\t", generate_integers(rng, 0, 1000)),
    )


def generate_letters(rng: Rng, rows: int, length: int) -> pa.Array:
    return decode_rows(rng.integers(97, 123, (rows, length), dtype=np.uint8))


def generate_words(rng: Rng, count: int) -> pa.Array:
    return build_vocabulary(count, 4, 14).take(rng.integers(0, count, ROWS))


def generate_prices(rng: Rng) -> pa.Array:
    """Two decimals, the last not zero, so that a float and a Decimal format identically."""
    return concat_columns(
        generate_integers(rng, 0, KEY_COUNT // 90),
        ".",
        generate_integers(rng, 0, 10),
        generate_integers(rng, 1, 10),
    )


def generate_timestamps(rng: Rng, unit: str, count: int) -> pa.Array:
    return to_string_array(np.datetime64("1990-01-01", unit) + rng.integers(0, count, ROWS))  # type: ignore[call-overload]


def write_english(file: BinaryIO, size: int, _seed: int) -> None:
    """Write GCIDE repeatedly up to `size` bytes, with words separated by single spaces."""
    with gzip.open(GCIDE, "rt", encoding="latin-1") as dictionary:
        data = "".join(
            " ".join(words) + "\n" for words in map(str.split, dictionary) if words
        ).encode()
    while size > 0:
        size -= file.write(data[: data.find(b"\n", size - 1) + 1] if len(data) > size else data)


def generate_documents(rng: Rng, _first_row: int) -> pa.Array:
    """Values of 20 kB, about five per key at the default size."""
    return concat_columns(
        "doc", generate_integers(rng, 0, 1000)[:100], "\t", generate_letters(rng, 100, 20_000)
    )


LOW_CARDINALITY = create_amounts_input("few", lambda rng: generate_words(rng, 10))
WORDS = create_amounts_input("some", lambda rng: generate_words(rng, KEY_COUNT))
DISTINCT = create_amounts_input("distinct", lambda rng: generate_letters(rng, ROWS, 16))
PREFIXED = create_amounts_input(
    "prefixed", lambda rng: concat_columns(URL, generate_words(rng, KEY_COUNT))
)
HOT = create_amounts_input(
    "hot", lambda rng: pc.if_else(rng.random(ROWS) < 0.9, "hot", generate_words(rng, KEY_COUNT))
)
INTS = create_amounts_input(
    "ints", lambda rng: to_string_array(rng.integers(-KEY_COUNT // 2, KEY_COUNT // 2, ROWS) * 7919)
)
HASHES = create_amounts_input(
    "hashes",
    lambda rng: to_string_array(rng.integers(0, KEY_COUNT, ROWS, np.uint64) * GOLDEN_RATIO),
)
RATINGS = create_amounts_input(
    "halves",
    lambda rng: concat_columns(generate_integers(rng, 0, 50), sample_choices(rng, ".0", ".5")),
)
PRICES = create_amounts_input("prices", generate_prices)
PAIRS = create_amounts_input(
    "pairs",
    lambda rng: concat_columns(
        generate_words(rng, 1000), "\t", generate_integers(rng, 0, KEY_COUNT // 1000)
    ),
)
DAYS = create_amounts_input("days", lambda rng: generate_timestamps(rng, "D", 10_000))
SECONDS = create_amounts_input("seconds", lambda rng: generate_timestamps(rng, "s", KEY_COUNT))
DOCUMENTS = create_line_input("documents", MEGABYTES, generate_documents)
ENGLISH = Input("english", MEGABYTES, write_english)
