"""The binary encodings of keys and values, and their text output."""

import enum
import json
from collections import Counter, namedtuple
from datetime import UTC, date, datetime
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mrfast._native import _core, _loops
from mrfast.errors import RecordError
from tests import strategies
from tests.model import get_sort_key

Point = namedtuple("Point", "x y")


class Color(enum.StrEnum):
    RED = "r\0ed"


# Text output rejects line breaks.
SINGLE_LINE_TEXT = st.text().filter(lambda text: "\n" not in text and "\r" not in text)


def write_pairs(sink, pairs):
    _loops.Output(sink).write(pairs)
    sink.close()


def encode_as_text(tmp_path, *pairs):
    write_pairs(_core.TextSink(bytes(tmp_path / "text")), pairs)
    return (tmp_path / "text").read_bytes()


@settings(max_examples=300)
@given(st.lists(strategies.keys, max_size=12) | st.lists(strategies.numbers, max_size=30))
def test_encoded_keys_preserve_key_order(keys):
    ranked = [(get_sort_key(key), _core.encode_key(key)) for key in keys]
    for rank, encoded in ranked:
        for other_rank, other in ranked:
            assert (encoded < other, encoded == other) == (rank < other_rank, rank == other_rank)


@pytest.mark.parametrize(
    ("key", "builtin_key"),
    [
        (Point(1, "a"), (1, "a")),
        (Color.RED, "r\0ed"),
        ((Color.RED,), ("r\0ed",)),
        (np.int64(7), 7),
        (np.float64(0.5), 0.5),
        (np.str_("é"), "é"),
        (np.bool_(True), 1),
        (Decimal("NaN"), float("nan")),
        (-0.0, 0),
    ],
)
def test_subclass_key_encodes_as_equal_builtin_key(key, builtin_key):
    assert _core.encode_key(key) == _core.encode_key(builtin_key)


@pytest.mark.parametrize(
    ("key", "type_name"),
    [({}, "dict"), ({1}, "set"), ((1, [1j]), "complex"), (np.zeros(2), "ndarray")],
)
def test_unsupported_key_error_names_the_type(key, type_name):
    with pytest.raises(RecordError, match=f"a {type_name} cannot be a key"):
        _core.encode_key(key)


@given(st.lists(st.tuples(strategies.values, strategies.values)))
def test_pair_file_round_trip_preserves_types(tmp_path, pairs):
    sink = _core.PairSink(bytes(tmp_path / "pairs"))
    write_pairs(sink, pairs)
    source = _core.PairSource(sink.run)
    assert repr([pair for batch in iter(source.next, []) for pair in batch]) == repr(pairs)


def test_cyclic_list_exceeds_nesting_limit(tmp_path):
    cyclic_list = []
    cyclic_list.append(cyclic_list)
    with pytest.raises(RecordError, match="nesting limit"):
        encode_as_text(tmp_path, (1, cyclic_list))


@settings(max_examples=300)
@given(st.lists(strategies.numbers | st.dates() | st.datetimes() | SINGLE_LINE_TEXT))
def test_scalar_text_matches_str(tmp_path, items):
    expected = "".join(f"{item!s}\n" for item in items).encode()
    assert encode_as_text(tmp_path, *((None, item) for item in items)) == expected


@given(
    st.recursive(
        st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
        lambda items: (
            st.lists(items) | st.dictionaries(st.text() | st.integers() | st.none(), items)
        ),
        max_leaves=10,
    )
)
def test_containers_are_written_as_json(tmp_path, item):
    expected = f"k\t{json.dumps([item], ensure_ascii=False)}\n".encode()
    assert encode_as_text(tmp_path, ("k", (item,))) == expected


@pytest.mark.parametrize(
    ("pair", "text"),
    [
        (("k", None), b"k\n"),
        ((None, "v"), b"v\n"),
        ((None, None), b"\n"),
        (("", ""), b"\t\n"),
        ((b"\xff", 1), b"\xff\t1\n"),
        ((Point(1, 2), {3, 1, 2}), b"[1, 2]\t[1, 2, 3]\n"),
        ((np.int32(1), np.arange(2)), b"1\t[0, 1]\n"),
        ((1, Counter("aab")), b'1\t{"a": 2, "b": 1}\n'),
        ((1, [date(2020, 1, 2), Decimal("1.10")]), b'1\t["2020-01-02", 1.10]\n'),
        ((1, {(1, "a"): 2}), b'1\t{"[1, \\"a\\"]": 2}\n'),
        ((1, datetime(2020, 1, 2, tzinfo=UTC)), b"1\t2020-01-02 00:00:00+00:00\n"),
    ],
)
def test_text_sink_formats_pair_as_line(tmp_path, pair, text):
    assert encode_as_text(tmp_path, pair) == text


@pytest.mark.parametrize("value", ["a\udc80", ["a\udc80"]])
def test_text_sink_rejects_lone_surrogate(tmp_path, value):
    with pytest.raises(RecordError, match="lone surrogate"):
        encode_as_text(tmp_path, (1, value))
