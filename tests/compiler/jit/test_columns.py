"""Machine code reads the fields of table rows from Arrow buffers."""

import math
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import pyarrow as pa
import pytest

from mrfast._native import _core
from mrfast.compiler.compiled import JitSettings
from mrfast.compiler.jit import selection
from mrfast.compiler.jit.code_cache import DIRECTORY_VARIABLE
from mrfast.formats.table.columnar import create_batch_source
from tests.compiler.differential import SourceFactory, assert_matches_cpython, build_mapper_source

ROW_COUNT = 2100  # these rows span three windows
TEXTS = ["", "a", "BUILDING", "a longer text, " * 3]
DECIMALS = list(map(Decimal, ["1.50", "0.00", "-0.01", "9999999.99"]))
INDEX_TYPES = [pa.type_for_alias(f"{sign}int{8 << n}") for sign in ("", "u") for n in range(4)]
IN_PLACE_COLUMNS = [
    *((pa.type_for_alias(f"int{8 << n}"), [-(2 ** ((8 << n) - 1)), 0, 127]) for n in range(4)),
    *((pa.type_for_alias(f"uint{8 << n}"), [2 ** min(8 << n, 63) - 1, 0, 1]) for n in range(4)),
    (pa.bool_(), [True, False, False]),
    (pa.float32(), [0.1, -0.0, math.nan, math.inf, 1e-45]),
    (pa.float64(), [0.1, -0.0, math.nan, -math.inf, 5e-324]),
    (pa.date32(), [date.min, date.max, date(1969, 12, 31)]),
    (pa.timestamp("us"), [datetime.min, datetime.max, datetime(1970, 1, 1)]),
    (pa.string(), TEXTS),
    (pa.large_string(), TEXTS),
    (pa.decimal128(15, 2), DECIMALS),
    (pa.decimal128(38, 0), [Decimal(10**18 - 1), Decimal(1 - 10**18), Decimal(0)]),
    *(
        (getattr(pa, name)(9, 2), DECIMALS)
        for name in ("decimal32", "decimal64")
        if hasattr(pa, name)
    ),
    *((pa.dictionary(index_type, pa.string()), [*TEXTS, "é"]) for index_type in INDEX_TYPES),
    (pa.dictionary(pa.int8(), pa.int64()), [5, -1]),
]
CONVERTED_COLUMNS = [
    (pa.string(), ["a", "é", "😀"]),
    (pa.string_view(), [*TEXTS, "é"]),
    (pa.binary(), [b"", b"\xff\0"]),
    (pa.binary(2), [b"ab", b"\xff\0"]),
    (pa.date64(), [date.min, date.max]),
    (pa.timestamp("ms"), [datetime(2020, 1, 1, 1, 1, 1, 1000)]),
    (pa.timestamp("us", "UTC"), [datetime(2020, 1, 1, tzinfo=UTC)]),
    (pa.duration("s"), [timedelta(-1), timedelta(2)]),
    (pa.null(), [None]),
    (pa.list_(pa.int32()), [[], [1, None]]),
    (pa.struct([("x", pa.string())]), [{"x": "a"}, {"x": None}]),
]


def make_batch(columns, null_period=0, row_count=ROW_COUNT):
    """Column `cN` repeats the values of `columns[N]`, and is null in each `null_period`th row."""
    arrays = {}
    for index, (column_type, values) in enumerate(columns):
        cells = [values[row % len(values)] for row in range(row_count)]
        if null_period:
            cells[index::null_period] = [None] * len(cells[index::null_period])
        arrays[f"c{index}"] = pa.array(cells, column_type)
    return pa.record_batch(arrays)


def read_batches(*batches, rows=None):
    return SourceFactory(
        lambda: (
            create_batch_source(batch, "in", 1000, _core.RowShape.DICT, rows=rows, for_mapper=True)
            for batch in batches
        )
    )


def check_batch(body, batch, training=None, prelude="", rows=None):
    """Return the compiled mapper after comparing it with CPython on `batch`."""
    counts = assert_matches_cpython(
        build_mapper_source(body, prelude),
        read_batches(batch, rows=rows),
        training=read_batches(batch if training is None else training),
    )
    return counts.compiled


def build_body(columns):
    return "\n".join(f"yield key, value['c{index}']" for index in range(len(columns)))


@pytest.mark.parametrize("null_period", [0, 11])
def test_columns_are_read_in_place(monkeypatch, null_period):
    # The code then restarts a row if any of its cells was converted.
    monkeypatch.setattr(selection, "may_have_cells", lambda column: False)
    batch = make_batch(IN_PLACE_COLUMNS, null_period).slice(3)
    # The last strings of a buffer are not padded, so they are always converted.
    rows = range(2, len(batch) - 20)
    compiled = check_batch(build_body(IN_PLACE_COLUMNS), batch, rows=rows)
    assert compiled.reads_columns
    assert compiled.machine_code_count == len(rows)


def test_other_columns_are_read_from_converted_cells():
    columns = [*CONVERTED_COLUMNS, (pa.string(), TEXTS)]
    batch = make_batch(columns, null_period=13).slice(5)
    compiled = check_batch(build_body(columns), batch)
    assert compiled.reads_columns
    assert compiled.machine_code_count == len(batch)


@pytest.mark.parametrize(
    ("column_type", "clean_value", "dirty_value"),
    [
        (pa.int64(), 5, None),
        (pa.int64(), 5, 2**62),
        (pa.uint64(), 5, 2**64 - 1),
        (pa.string(), "abc", "é"),
        (pa.string(), "abc", None),
        (pa.decimal128(38, 2), Decimal("1.25"), Decimal(10**30)),
        (pa.dictionary(pa.int8(), pa.string()), "abc", None),
    ],
)
def test_dirty_value_restarts_only_its_row(column_type, clean_value, dirty_value):
    body = """
        mrfast.count("rows")
        cell = value["c0"]
        yield key, None if cell is None else cell * 3 if cell != "abc" else cell[1]
    """
    batch = make_batch([(column_type, [clean_value] * 599 + [dirty_value])])
    compiled = check_batch(body, batch, training=make_batch([(column_type, [clean_value])]))
    assert compiled.reads_columns
    assert compiled.machine_code_count == ROW_COUNT - 3


def test_column_without_native_values_is_mapped_in_the_vm():
    batch = make_batch([(pa.int64(), [1, 2]), (pa.time64("us"), [time(1)])], row_count=300)
    assert check_batch("yield value['c0'], value['c1']", batch).machine_code_count == 0


def test_row_is_read_in_place_through_helpers_and_get():
    prelude = "def get_price(row):\n    return row['c0'] * row.get('c1', 5)"
    body = "alias = value\nif alias is not None and alias.get('c1'):\n"
    body += "    yield key, get_price(alias)"
    batch = make_batch([(pa.float64(), [0.5, 2.0]), (pa.int8(), [0, None, 3])])
    compiled = check_batch(body, batch, prelude=prelude)
    assert (compiled.reads_columns, compiled.machine_code_count) == (True, ROW_COUNT)


@pytest.mark.parametrize(
    "body",
    [
        "yield key, value",
        "yield key, len(value)",
        "yield key, value.get('absent', 1)",
        "yield key, value['c' + str(key % 2)]",
        "value['c0'] += 1\nyield key, value['c0']",
        "other = value if key % 2 else value['c1']\nyield key, len(other)",
        "other = value if key % 2 else value['c1']\nyield key, [other]",
        "other = value if key % 2 else value['c1']\nyield key, other['c0']",
    ],
)
def test_escaping_row_is_materialized(body):
    columns = [(pa.int64(), [1, 2]), (pa.struct([("c0", pa.int8())]), [{"c0": 7}])]
    compiled = check_batch(body, make_batch(columns, row_count=300))
    assert (compiled.reads_columns, compiled.machine_code_count) == (False, 300)


def test_row_that_escapes_in_untrained_branch_restarts():
    batch = make_batch([(pa.int64(), [1] * 699 + [0])])
    compiled = check_batch(
        "yield key, value['c0']\nif not value['c0']:\n    yield key, value", batch, batch[:99]
    )
    assert (compiled.reads_columns, compiled.machine_code_count) == (True, ROW_COUNT - 3)


def test_restarted_row_rolls_back_state_and_mutated_cells():
    prelude = "seen = {}\ndef final():\n    return seen"
    body = """
        seen[str(key)] = seen.get(str(key), 0) + 1
        yield key, value["c0"] * 4
    """
    batch = make_batch([(pa.int64(), [1] * 99 + [2**62])])
    compiled = check_batch(body, batch, batch[:50], prelude)
    assert (compiled.has_persistent_state, compiled.reads_columns) == (True, True)
    assert compiled.machine_code_count > 0.9 * ROW_COUNT


def test_each_schema_is_compiled_once(monkeypatch, tmp_path):
    monkeypatch.setenv(DIRECTORY_VARIABLE, str(tmp_path))
    jit = JitSettings(lambda: 1, None)
    jit.is_eager = True
    original = make_batch([(pa.int64(), [1, -2]), (pa.int32(), [3])])
    retyped = make_batch([(pa.int8(), [4, -5]), (pa.int64(), [6])])
    reordered = original.select(["c1", "c0"])
    batches = [original, retyped, reordered] * 3
    source = build_mapper_source("yield key, value['c0'] - value['c1']")
    compiled = assert_matches_cpython(source, read_batches(*batches), jit=jit).compiled
    assert compiled.compilation_count == 3
    assert compiled.machine_code_count > 0.7 * ROW_COUNT * len(batches)
