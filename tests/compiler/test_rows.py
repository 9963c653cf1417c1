"""Mappers of dict rows, which receive a row without a copy unless they may mutate it."""

import random

import pytest

from tests.compiler.differential import assert_matches_cpython

FILTERS = [
    'if row["s"] == "a" and row["n"] >= 3:\n        yield row["s"], row["n"] * row["x"]',
    'if row["n"] < 2:\n        return\n    yield key, (row["x"], row["n"])',
    'if not row["s"] != "b":\n        yield key, row',
    'if row["n"] != 0:\n        yield key, row["x"] / row["n"]',
    'if row["x"] > 0.5:\n        if row["n"] <= 4:\n            yield row["s"], float(row["n"])',
]


def generate_rows(width, invalid_fraction):
    generator = random.Random(width)
    for _ in range(700):
        row = {"s": generator.choice("ab"), "n": generator.randrange(6), "x": generator.random()}
        row |= {f"c{column}": column for column in range(width)}
        if generator.random() < invalid_fraction:
            row[generator.choice("snx")] = generator.choice([None, "7", float("nan"), 1 << 70, [1]])
        yield dict(generator.sample(list(row.items()), len(row))) if invalid_fraction else row


@pytest.mark.parametrize("body", FILTERS)
@pytest.mark.parametrize(("width", "invalid_fraction"), [(0, 0), (0, 0.02), (40, 0.02)])
def test_row_filter_matches_cpython(body, width, invalid_fraction):
    source = f"def mapper(key, row):\n    {body}"
    assert assert_matches_cpython(source, generate_rows(width, invalid_fraction))["native"] > 600


def test_fallback_receives_unmodified_row():
    source = """
        def mapper(key, row):
            row["l"].append(1)
            row["n"] += 1
            yield key, (row, 1 // (row["n"] % 7))
    """
    assert assert_matches_cpython(source, ({"l": [], "n": n} for n in range(50)))["replayed"]
