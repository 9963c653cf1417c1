"""JSON Lines output writes each record as it was yielded, whatever the other records are."""

import csv
import json
import math
from collections import namedtuple

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mrfast
from mrfast.formats import JsonlOutput
from tests.formats.writing import write_pairs
from tests.support import read_parts, run_cli

Point = namedtuple("Point", "x y")

FIELD_NAMES = st.sampled_from(["a", "b", "é", "key", "value", "value_value"])
SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text("a\né")
JSON_VALUES = st.recursive(
    SCALARS,
    lambda items: st.lists(items, max_size=3) | st.dictionaries(FIELD_NAMES, items),
    max_leaves=6,
)
RECORDS = st.dictionaries(FIELD_NAMES, JSON_VALUES)


def format_lines(records):
    lines = (json.dumps(record, ensure_ascii=False, separators=(",", ":")) for record in records)
    return "".join(f"{line}\n" for line in lines)


@pytest.mark.parametrize(
    "records",
    [
        [{"score": 1}, {"score": 1.5, "lang": "en"}],
        [{"a": 1, "b": 2}, {"b": 3, "a": None}, {}],
        [{"n": {"x": 1, "list": [1, {"p": 1}]}}, {"n": {"list": [2.5, {"q": 2}], "y": None}}],
        [{"list": [{"p": 1}, {"q": 2.5}, {"q": 1}]}, {"list": []}],
        [{"n": 2**53 + 1}, {"n": 0.5}, {"n": 10**50}, {"n": -0.0}, {"n": True}, {"n": "1"}],
        [{f"field{index}": index} for index in range(100)],
        [{}, {}],
        [{"a": 1}, None],
        [3, [1, 2.5], {"a": 1}, "text"],
    ],
    ids=range(9),
)
@pytest.mark.parametrize("compiles", [True, False])
def test_pass_through_copies_the_lines(records, compiles, write_file, tmp_path):
    lines = write_file("in.jsonl", format_lines(records).encode())
    job = mrfast.Job(mapper=lambda _, record: [(None, record)], input_format="jsonl")
    output = tmp_path / "out.jsonl"
    mrfast.run(
        job, lines, output=output, no_compile=not compiles, split_size=lines.stat().st_size // 2
    )
    assert read_parts(output) == lines.read_bytes()
    assert repr(list(mrfast.read(output))) == repr([(None, record) for record in records])


@pytest.mark.parametrize("key", [1, 1.5, math.nan, True, None, 10**30, "é"])
def test_nan_is_null_under_any_key(key, tmp_path):
    values = [math.nan, np.float32("nan"), np.array([math.nan]), {2: math.nan}, Point(math.nan, 1)]
    expected = [None, None, [None], {2: None}, {"x": None, "y": 1}]
    output = write_pairs([("k", {key: values, 0: math.nan})], tmp_path / "out.jsonl")
    record = {"key": "k", "value": {key: expected, 0: None}}
    assert read_parts(output).decode() == format_lines([record])


def test_nan_is_null_in_a_map_cell_of_csv(tmp_path):
    output = write_pairs([("k", {(1, "a"): math.nan, (2, "b"): 0.5})], tmp_path / "out.csv")
    with next(output.glob("part-*")).open() as part:
        (row,) = csv.DictReader(part)
    assert json.loads(row["value"]) == {'[1,"a"]': None, '[2,"b"]': 0.5}


def test_pass_through_copies_the_lines_to_stdout(write_file):
    lines = b'{"score":1}\n{"score":1.5,"lang":"en"}\n'
    job = write_file("job.py", "def mapper(_, record): yield None, record")
    process = run_cli(
        "run", job, write_file("in", lines), "--input-format=jsonl", "--output-format=jsonl"
    )
    assert process.stdout == lines


@settings(max_examples=40)
@given(
    st.lists(st.tuples(RECORDS | st.none(), RECORDS | st.none()), max_size=5)
    | st.lists(st.tuples(st.integers(), RECORDS), max_size=5)
    | st.lists(st.tuples(JSON_VALUES, st.none()), max_size=5)
    | st.lists(st.tuples(JSON_VALUES, JSON_VALUES), max_size=5)
)
def test_read_returns_the_yielded_pairs(tmp_path_factory, pairs):
    output = write_pairs(pairs, tmp_path_factory.mktemp("pairs") / "out.jsonl")
    assert repr(list(mrfast.read(output))) == repr(pairs)


@pytest.mark.parametrize(
    ("pairs", "columns", "expected"),
    [
        ([("a", 1), ("b", 1.5)], None, [{"key": "a", "value": 1}, {"key": "b", "value": 1.5}]),
        (
            [("a", {"key": 1}), ("b", {}), ("c", None)],
            None,
            [{"key": "a", "value_key": 1}, {"key": "b"}, {"key": "c", "value": None}],
        ),
        (
            [((1, 2), 0), ((1.5, None), 0), (None, 0)],
            ["x", "y", "key"],
            [
                {"x": 1, "y": 2, "key": 0},
                {"x": 1.5, "y": None, "key": 0},
                {"key_key": None, "key": 0},
            ],
        ),
        ([(None, {"a": 1}), (None, {"b": 2, "a": 3})], ["x", "y"], [{"x": 1}, {"y": 2, "x": 3}]),
        ([(None, {"a": (1, 2)}), (None, {})], None, [{"a": [1, 2]}, {}]),
    ],
)
def test_pairs_become_objects(pairs, columns, expected, tmp_path):
    output = write_pairs(pairs, tmp_path / "out", output_format=JsonlOutput(columns=columns))
    assert read_parts(output).decode() == format_lines(expected)
    assert repr(list(mrfast.read(output))) == repr(pairs)


def test_named_tuple_in_a_mixed_list_is_an_object(tmp_path):
    output = write_pairs([("a", [Point(1, 2), 3])], tmp_path / "out.jsonl")
    assert read_parts(output) == b'{"key":"a","value":[{"x":1,"y":2},3]}\n'
