"""100-byte records in adversarial orders for sorting, and in random order as a baseline."""

from functools import partial

import numpy as np
import pyarrow as pa

from bench.inputs.columns import ROWS, Rng, create_line_input, decode_rows
from bench.inputs.reference import RECORDS, generate_record_bytes

MEGABYTES = 250
KEY_BASE = 94  # printable ASCII
DIGIT_WEIGHTS = KEY_BASE ** np.arange(8, -1, -1)  # nine digits fit 64 bits
KEY_STEP = 10**9  # keeps keys within nine digits up to 50 GB
PREFIX_BYTES = 80  # ten times what a sort can cache of a key in a machine word


def generate_monotonic(rng: Rng, first_row: int, *, ascending: bool) -> pa.Array:
    keys = (first_row + np.arange(ROWS)) * KEY_STEP + rng.integers(0, KEY_STEP, ROWS)
    digits = keys[:, None] // DIGIT_WEIGHTS % KEY_BASE
    rows = generate_record_bytes(rng)
    rows[:, : len(DIGIT_WEIGHTS)] = ord("!") + (digits if ascending else KEY_BASE - 1 - digits)
    return decode_rows(rows)


def generate_shared_prefix(length: int, rng: Rng, _first_row: int) -> pa.Array:
    rows = generate_record_bytes(rng)
    rows[:, :length] = ord("a") + np.arange(length) % 26
    return decode_rows(rows)


SHAPES = {
    "random": RECORDS.with_size(MEGABYTES),
    "sorted": create_line_input("sorted", MEGABYTES, partial(generate_monotonic, ascending=True)),
    "reversed": create_line_input(
        "reversed", MEGABYTES, partial(generate_monotonic, ascending=False)
    ),
    "equal": create_line_input("equal", MEGABYTES, partial(generate_shared_prefix, 99)),
    "prefix": create_line_input("prefix", MEGABYTES, partial(generate_shared_prefix, PREFIX_BYTES)),
}
