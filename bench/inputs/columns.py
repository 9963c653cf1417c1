"""Building blocks of inputs: random Arrow string columns of ROWS rows, joined into lines."""

from collections.abc import Callable
from functools import cache
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from bench.inputs import Input

ROWS = 100_000  # lines generated per block; changing it changes the bytes of every input
Rng = np.random.Generator


@cache
def build_vocabulary(size: int, min_length: int, max_length: int) -> pa.Array:
    """Random words, the frequent ones shorter; 1 in 200 has an accent."""
    rng = np.random.default_rng(size)
    letters = np.array(list("eeettaaooiinnsshrdlcumwfgypbvkjxqz"))
    max_lengths = np.minimum(
        max_length, min_length + 2 + np.log2(np.arange(size) + 1) * 0.7
    ).astype(int)
    lengths = rng.integers(min_length, max_lengths + 1)
    text = "".join(rng.choice(letters, lengths.sum()))
    ends = np.cumsum(lengths)
    words = [text[end - length : end] for end, length in zip(ends, lengths, strict=True)]
    words[199::200] = [word + "é" for word in words[199::200]]
    words[7::8] = [word.capitalize() for word in words[7::8]]
    return pa.array(words)


def sample_zipf(rng: Rng, size: int, count: int) -> NDArray[Any]:
    return (size ** rng.random(count)).astype(np.int64) - 1


def to_string_array(values: NDArray[Any]) -> pa.Array:
    return pa.array(values).cast(pa.string())


def sample_choices(rng: Rng, *choices: str) -> pa.Array:
    return pa.array(choices).take(rng.integers(0, len(choices), ROWS))


def concat_columns(*parts: pa.Array | str) -> pa.Array:
    return pc.binary_join_element_wise(*parts, "")


def generate_integers(rng: Rng, low: int, high: int) -> pa.Array:
    return to_string_array(rng.integers(low, high, ROWS))


def generate_joined_lists(
    rng: Rng, min_count: int, limit: int, separator: str, generate_items: Callable[[int], pa.Array]
) -> pa.Array:
    """Return rows of `min_count` to `limit - 1` items each."""
    offsets = np.concatenate([[0], np.cumsum(rng.integers(min_count, limit, ROWS))]).astype(
        np.int32
    )
    return pc.binary_join(pa.ListArray.from_arrays(offsets, generate_items(offsets[-1])), separator)


def decode_rows(rows: NDArray[np.uint8]) -> pa.Array:
    return pa.array(rows.view(f"S{rows.shape[1]}").ravel()).cast(pa.string())


def create_line_input(
    name: str, megabytes: float, generate_block: Callable[[Rng, int], pa.Array], header: bytes = b""
) -> Input:
    """Define a text input that ends with the line that reaches `megabytes`.

    `generate_block` receives the generator and the index of the block's first row.
    """

    def write_lines(file: BinaryIO, remaining_bytes: int, seed: int) -> None:
        rng, first_row = np.random.default_rng(seed), 0
        file.write(header)
        while remaining_bytes > 0:
            data = concat_columns(generate_block(rng, first_row), "\n").buffers()[2].to_pybytes()
            remaining_bytes -= file.write(
                data[: data.find(b"\n", remaining_bytes - 1) + 1]
                if len(data) > remaining_bytes
                else data
            )
            first_row += ROWS

    return Input(name, megabytes, write_lines)


def create_random_input(
    name: str, generate_block: Callable[[Rng], pa.Array], megabytes: float, header: bytes = b""
) -> Input:
    """Define a text input whose lines do not depend on their row index."""
    return create_line_input(name, megabytes, lambda rng, _: generate_block(rng), header)
