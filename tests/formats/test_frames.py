"""to_arrow(), to_pandas() and to_numpy(), and the column types that they share with files."""

import dataclasses
import enum
import gc
import os
import uuid
from collections import Counter, namedtuple
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mrfast
from mrfast._native import _core, _loops
from mrfast.formats.pairs import PairSplit
from mrfast.output.dataframes import build_table
from mrfast.output.reader import to_python_values

Point = namedtuple("Point", "x y")
Color = enum.Enum("Color", {"RED": "red"})
Sale = dataclasses.make_dataclass("Sale", ["price"], namespace={"__module__": __name__})
NOON = datetime(2026, 1, 2, 12)


@pytest.fixture
def run_pairs(write_file):
    def run_job(pairs, **options):
        job = mrfast.Job(mapper=lambda _, line: pairs)
        return mrfast.run(job, write_file("line", "x\n"), **options)

    return run_job


def build_parts_table(directory, *groups, columns=None):
    """Build a table with one part per group of pairs, and return it with its schema."""
    splits = []
    for number, pairs in enumerate(groups):
        sink = _core.PairSink(os.fsencode(directory / str(number)))
        _loops.Output(sink).write(pairs)
        sink.close()
        splits.append(PairSplit("pairs", sink.run))
    table, schema = build_table(splits, columns, 2)
    table.validate(full=True)
    return table, schema


@pytest.mark.parametrize(
    ("values", "data_type", "cells"),
    [
        ([True, None, False], pa.bool_(), None),
        ([1, None, -(2**63)], pa.int64(), None),
        ([1, 2.5, None], pa.float64(), None),
        ([2**53 + 1, 0.5], pa.json_(), [str(2**53 + 1), "0.5"]),
        ([1, 2**64], pa.decimal128(38, 0), None),
        ([Decimal("-1.25"), 3, Decimal("1E+3")], pa.decimal128(38, 2), None),
        ([10**40, Decimal("0.1")], pa.json_(), [str(10**40), "0.1"]),
        ([1, "1", True, [None]], pa.json_(), ["1", '"1"', "true", "[null]"]),
        (["", None, "é\0"], pa.string(), None),
        ([b"\xff", None], pa.binary(), None),
        ([date(1, 1, 1), None], pa.date32(), None),
        ([NOON, pd.Timestamp(NOON), pd.NaT], pa.timestamp("us"), [NOON, NOON, None]),
        ([np.datetime64(NOON, "ns")], pa.timestamp("us"), [NOON]),
        ([pd.Timestamp(1)], pa.json_(), ['"1970-01-01 00:00:00.000000001"']),
        ([NOON.replace(tzinfo=timezone(timedelta(hours=2)))], pa.timestamp("us", UTC), None),
        ([timedelta(seconds=-1.5)], pa.duration("us"), None),
        ([np.timedelta64(2000, "ns")], pa.duration("us"), [timedelta(microseconds=2)]),
        ([None], pa.null(), None),
        ([[1], [], None, [2.5, None]], pa.list_(pa.float64()), None),
        ([(1,), (2, 3), {5, 4}], pa.list_(pa.int64()), [[1], [2, 3], [4, 5]]),
        ([np.int32(1), np.float64(0.5)], pa.float64(), None),
        ([np.array([1, 2])], pa.list_(pa.int64()), [[1, 2]]),
        ([{1: "a"}, {}, None], pa.map_(pa.int64(), pa.string()), [[(1, "a")], [], None]),
        ([{None: 1}], pa.json_(), ['{"null":1}']),
        ([Color.RED, uuid.UUID(int=0)], pa.string(), ["red", str(uuid.UUID(int=0))]),
    ],
)
def test_column_type_is_inferred_from_values(values, data_type, cells, tmp_path):
    pairs = [("k", value) for value in values]
    for groups in ([pairs], [[pair] for pair in pairs]):
        column = build_parts_table(tmp_path, *groups, columns=["k", "v"])[0]["v"]
        assert (column.type, column.to_pylist()) == (data_type, cells or values)


@pytest.mark.parametrize(
    ("pair", "columns", "row"),
    [
        (("a", 1), None, {"key": "a", "value": 1}),
        (("a", None), None, {"key": "a"}),
        ((("a", 1), (2, 3)), None, {"key_0": "a", "key_1": 1, "value_0": 2, "value_1": 3}),
        (("a", {"key": 1, "n": 2}), None, {"key": "a", "value_key": 1, "n": 2}),
        ((Point(1, 2), Sale(3)), None, {"x": 1, "y": 2, "price": 3}),
        (("a", None), ["k", "v"], {"k": "a", "v": None}),
        (("a", (1, 2)), ["k", "x", "y"], {"k": "a", "x": 1, "y": 2}),
        (("a", (1, 2)), ["k", "v"], {"k": "a", "v": {"0": 1, "1": 2}}),
    ],
)
def test_pairs_map_to_named_columns(pair, columns, row, tmp_path):
    assert build_parts_table(tmp_path, [pair], columns=columns)[0].to_pylist() == [row]


def test_dicts_with_many_distinct_keys_become_a_map(tmp_path):
    for count in (100, 5000):
        table, _ = build_parts_table(tmp_path, [(n, Counter([f"w{n}"])) for n in range(count)])
        assert table["value"].to_pylist() == [[(f"w{n}", 1)] for n in range(count)]


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-5, 5) | st.just(0.5) | st.sampled_from(["", "é"]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.tuples(inner, inner)
        | st.tuples(inner)
        | st.dictionaries(st.sampled_from("abc"), inner, max_size=2)
    ),
    max_leaves=5,
)


def normalize_value(value):
    """Normalize as a table does: tuples become lists, and None fields are omitted."""
    if isinstance(value, list | tuple):
        return [normalize_value(item) for item in value]
    if isinstance(value, dict):
        return {name: normalize_value(item) for name, item in value.items() if item is not None}
    return repr(value) if isinstance(value, bool) else value


@settings(max_examples=300)
@given(st.lists(st.lists(VALUES, min_size=1, max_size=3), min_size=1, max_size=3))
def test_random_values_round_trip_for_any_division_into_parts(tmp_path, groups):
    pairs = [[(0, [value]) for value in group] for group in groups]
    table, schema = build_parts_table(tmp_path, *pairs)
    actual = to_python_values(table["value"], schema.column_types[1])
    assert normalize_value(actual) == normalize_value(
        [[value] for group in groups for value in group]
    )
    assert build_parts_table(tmp_path, [pair for group in pairs for pair in group])[0].equals(table)


def test_float_after_many_ints_widens_the_column(run_pairs):
    pairs = [(n, n) for n in range(3000)] + [(None, 0.5)]
    table = run_pairs(pairs).to_arrow(["n", "x"])
    assert table.schema == pa.schema({"n": pa.int64(), "x": pa.float64()})
    assert list(zip(*table.to_pydict().values(), strict=True)) == pairs


@pytest.mark.parametrize("stored", [False, True])
def test_to_pandas_preserves_nullable_ints_and_containers(stored, run_pairs, tmp_path):
    pairs = [("a", {"n": 2**60 + 1, "any": 1, "list": [(1, 2)]}), ("b", {"any": "x"})]
    options = {"output": tmp_path / "out", "output_format": "parquet"} if stored else {}
    frame = run_pairs(pairs, **options).to_pandas()
    assert frame["n"].dtype == "Int64"
    assert frame.to_dict("list") == {
        "key": ["a", "b"],
        "n": [2**60 + 1, None],
        "any": [1, "x"],
        "list": [[(1, 2)], None],
    }


def test_to_numpy_returns_key_and_value_arrays(run_pairs):
    keys, values = run_pairs([(0, [1.0, 2]), (1, [3, 4])]).to_numpy()
    assert (keys.dtype, keys.tolist()) == (np.int64, [0, 1])
    assert (values.dtype, values.tolist()) == (np.float64, [[1, 2], [3, 4]])
    values[0, 0] = 9
    keys, values = run_pairs([((1, 2), {"name": "a", "n": 3})]).to_numpy()
    assert (keys.tolist(), values["name"].tolist(), values["n"].dtype) == (
        [[1, 2]],
        ["a"],
        np.int64,
    )
    keys, values = run_pairs([(None, 2**60 + 1), (None, None)]).to_numpy()
    assert (keys.tolist(), values.tolist()) == ([None, None], [2**60 + 1, None])
    assert run_pairs([(0, [1]), (1, [])]).to_numpy()[1].tolist() == [[1], []]
    assert [len(array) for array in run_pairs([]).to_numpy()] == [0, 0]


def test_arrow_table_outlives_its_result(run_pairs, spill_directory):
    result = run_pairs([("a", 1)])
    table = result.to_arrow()
    del result
    gc.collect()
    assert not list(spill_directory.rglob("*-map-*"))
    assert table.to_pylist() == [{"key": "a", "value": 1}]


def test_stored_text_output_converts_to_string_columns(run_pairs, tmp_path, spill_directory):
    run_pairs([("a", 1), ("b", "x\ty"), ("alone", None)], output=tmp_path / "out")
    with mrfast.read(tmp_path / "out") as result:
        assert result.to_arrow().to_pydict() == {
            "key": ["a", "b", "alone"],
            "value": ["1", "x\ty", None],
        }
    assert not list(spill_directory.rglob("pairs"))


@pytest.mark.parametrize("columns", ["ab", ["a", "a"], [], [1, 2], ["a", "b", "c"]])
def test_invalid_columns_are_rejected(columns, run_pairs):
    with pytest.raises(mrfast.UsageError, match="columns"):
        run_pairs([("a", 1)]).to_arrow(columns)
