"""Compares the VM's result for an expression with CPython's, on many operands."""

from itertools import product

from hypothesis import strategies as st

from tests.compiler.differential import assert_matches_cpython

MAPPER = """
import csv, json, math, re, string
from datetime import date, datetime, timedelta, timezone
{setup}

def mapper(_, row):
    {names}, = row
    try:
        yield "returns", ({source})
    except json.JSONDecodeError:
        yield "raises", "JSONDecodeError"
    except ValueError:
        yield "raises", "ValueError"
    except TypeError:
        yield "raises", "TypeError"
    except AttributeError:
        yield "raises", "AttributeError"
"""


class Expression:
    """An expression, `source`, over the operands a, b, c and d. `setup` defines its globals."""

    def __init__(self, source, setup=""):
        self.source, self.setup = source, setup

    def assert_matches(self, rows, native=True):
        """Assert CPython's result for each row, which is one operand or a tuple of operands.

        With `native`, also assert that no row calls CPython or falls back.
        """
        rows = [row if isinstance(row, tuple) else (row,) for row in rows]
        names = ", ".join("abcd"[: len(rows[0])])
        job = MAPPER.format(setup=self.setup, names=names, source=self.source)
        modes = assert_matches_cpython(job, rows)
        assert not modes.fallback_sites
        if native and modes != {"native": len(rows)}:
            non_native_row = next(
                (row for row in rows if assert_matches_cpython(job, [row]) != {"native": 1}), None
            )
            raise AssertionError(
                f"{self.source} ran in modes {dict(modes)}; expected only native. "
                f"The first non-native row is {non_native_row!a}"
            )


def assert_expression_matches(source, rows, setup="", native=True):
    Expression(source, setup).assert_matches(rows, native)


def build_batch_strategy(values, size=8):
    """Return a strategy for lists of `size` values, to amortize job startup over several rows."""
    return st.lists(values, min_size=size, max_size=size)


def build_text_strategy(alphabet):
    """Return a strategy for lists of short and long strings over `alphabet`, ASCII and not."""
    ascii_only = [char for char in alphabet if char.isascii()]
    parts = st.text(st.sampled_from(alphabet)) | st.text(st.sampled_from(ascii_only))
    return build_batch_strategy(parts, 4).map(lambda rows: [*rows, "".join(rows) * 5])


def list_single_edits(text, characters):
    """Return each deletion from `text`, and each insertion or substitution of `characters`."""
    edits = product(range(len(text) + 1), ["", *characters], (0, 1))
    return [
        text[:index] + character + text[index + removed_count :]
        for index, character, removed_count in edits
    ]
