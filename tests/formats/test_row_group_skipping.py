"""Row group skipping. Each job is compared with a run in CPython, which skips nothing."""

import math
import random
import re
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import mrfast
from mrfast.compiler.analysis.row_filter import ignores_rows
from mrfast.compiler.program import Program
from mrfast.formats.table.parquet_statistics import RowGroupValues
from mrfast.job.loader import load_job

GROUP_ROWS = 4
HEADER = "import mrfast\nfrom datetime import *\nfrom decimal import Decimal\n"
NUMBERS = list(range(12))
DAYS = [datetime(2020 + index // 4, 1, 1 + index % 4) for index in NUMBERS]


def make_filter_source(condition):
    return f"def mapper(key, row):\n    if {condition}:\n        yield key, 1\n"


@pytest.fixture
def write_parquet(tmp_path):
    def write_parquet(columns, name="rows.parquet", **options):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        pq.write_table(pa.table(columns), path, row_group_size=GROUP_ROWS, **options)
        return path

    return write_parquet


@pytest.fixture
def count_skipped_groups(write_file):
    """Assert that skipping changes no pair, counter or error. Return None if the job fails."""

    def run_job(job, path, **options):
        try:
            result = mrfast.run(job, path, **{"workers": 1, **options})
        except mrfast.JobError as error:
            return re.findall(r"rows? \d+|^\w+Error.*", str(error), re.MULTILINE), None
        names = "MAP_INPUT_RECORDS", "MAP_SKIPPED_RECORDS", "user"
        outcome = list(result), [result.counters.get(name) for name in names]
        return outcome, result.counters.get("ROW_GROUPS_SKIPPED", 0)

    def count_skipped_groups(source, path, **options):
        job = write_file("job.py", HEADER + source)
        expected, reference_count = run_job(job, path, no_compile=True, **options)
        actual, skipped_count = run_job(job, path, **options)
        assert not reference_count
        assert actual == expected
        return skipped_count

    return count_skipped_groups


@pytest.mark.parametrize(
    ("values", "condition", "expected_count"),
    [
        (NUMBERS, "4 <= row['x'] < 8", 2),
        (NUMBERS, "row['x'] in (1, 2) or row.get('x') == 3.0", 2),
        (NUMBERS, "row['x'] > 100", 3),
        (NUMBERS, "row['x'] > 100 or key == 5", 0),
        (NUMBERS, "row['x'] > 100 or row['missing']", None),
        (NUMBERS, "row['x'] > 'text'", None),
        ([*NUMBERS[:11], None], "row['x'] > 100", None),
        ([*NUMBERS[:11], None], "row['x'] is not None and row['x'] > 100", 3),
        ([*NUMBERS[:8], *[None] * 4], "row['x'] is None", 2),
        ([0.0] * 11 + [math.nan], "row['x'] > 1", 3),
        ([0.0] * 11 + [math.nan], "not row['x'] <= 1", 0),
        ([0.0] * 11 + [math.nan], "row['x']", 0),
        ([False] * 11 + [True], "row['x'] is True", 2),
        (pa.array([1] * 11 + [2**64 - 1], pa.uint64()), "row['x'] > 2", 2),
        (pa.array([1] * 11 + [2**32 - 1], pa.uint32()), "row['x'] > 2", 2),
        ([Decimal(n - 6).scaleb(-2) for n in NUMBERS], "row['x'] < Decimal('-0.025')", 2),
        ([Decimal(n) for n in NUMBERS], "row['x'] > 100.0", 0),
        (["a"] * 11 + ["é"], "row['x'] > 'z'", 2),
        (["ab"] * 11 + ["b"], "not row['x'].startswith('a')", 2),
        (["a"] * 11 + ["b" * 5000], "row['x'] != 'a'", 2),
        (pa.array(["a"] * 11 + ["b"]).dictionary_encode(), "row['x'] not in {'a', 'c'}", 2),
        ([day.date() for day in DAYS], "row['x'].year == 2021", 2),
        ([day.date() for day in DAYS], "row['x'] > datetime(2030, 1, 1)", None),
        (pa.array(DAYS, pa.timestamp("s")), "row['x'] >= datetime(2021, 1, 4)", 1),
        (pa.array([0] * 11 + [1], pa.timestamp("ns")), "row['x'] > datetime(1970, 1, 1)", 2),
        (pa.array([0] * 11 + [-1], pa.timestamp("ns")), "row['x'] < datetime(1970, 1, 1)", 2),
        (pa.array(DAYS, pa.timestamp("us", "UTC")), "row['x'] > datetime(2030, 1, 1)", None),
        (pa.array(DAYS, pa.timestamp("us", "UTC")), "row['x'] is None", 3),
        (pa.array([0] * 11 + [-(2**63)], pa.timestamp("ns")), "not row['x'].year < 2030", 2),
        (pa.array(DAYS, pa.timestamp("us", "Asia/Tokyo")), "row['x'].year > 2030", 0),
    ],
)
def test_skipping_preserves_the_result(
    write_parquet, count_skipped_groups, values, condition, expected_count
):
    path = write_parquet({"x": values})
    assert count_skipped_groups(make_filter_source(condition), path) == expected_count


LIMIT_MAPPER = make_filter_source("row['x'] >= LIMIT")
SOURCES = {
    "helper": (
        "def is_large(row):\n    return row['x'] >= 8\n" + make_filter_source("is_large(row)"),
        2,
    ),
    "params": (make_filter_source("row['x'] >= mrfast.task().params['limit']"), 2),
    "mapper_init": (
        "LIMIT = 100\ndef mapper_init():\n    global LIMIT\n    LIMIT = 4\n" + LIMIT_MAPPER,
        1,
    ),
    "mapper_final": ("LIMIT = 100\ndef mapper_final():\n    yield 0, 0\n" + LIMIT_MAPPER, 3),
    "counter": (
        "def mapper(key, row):\n    if row['x'] < 4:\n        mrfast.count('user')\n",
        2,
    ),
    "state": (
        "total = 0\ndef mapper(key, row):\n    global total\n    total += 1\n"
        "    if row['x'] > 100:\n        yield key, 1\n"
        "def mapper_final():\n    yield 0, total\n",
        0,
    ),
    "rebinding in the mapper": (
        "LIMIT = 100\ndef mapper(key, row):\n    global LIMIT\n"
        "    if row['x'] == 3:\n        LIMIT = 0\n"
        "    if row['x'] >= LIMIT:\n        yield key, 1\n",
        0,
    ),
    "rebinding in a fallback": (
        "LIMIT = 100\ndef mapper(key, row):\n"
        "    if row['x'] == 3:\n        globals()['LIMIT'] = 0\n"
        "    if row['x'] >= LIMIT:\n        yield key, 1\n",
        0,
    ),
    "mutation in a fallback": (
        "KEYS = {100}\ndef mapper(key, row):\n"
        "    if row['x'] == 3:\n        globals()['KEYS'].add(9)\n"
        "    if row['x'] in KEYS:\n        yield key, 1\n",
        1,
    ),
}


@pytest.mark.parametrize("name", SOURCES)
def test_skipping_respects_hooks_and_state(write_parquet, count_skipped_groups, name):
    source, expected_count = SOURCES[name]
    path = write_parquet({"x": NUMBERS})
    assert count_skipped_groups(source, path, params={"limit": 8}) == expected_count


def test_keys_are_row_numbers_in_every_split(write_parquet, count_skipped_groups):
    path = write_parquet({"x": list(range(100))})
    source = make_filter_source("row['x'] in (5, 98)")
    assert count_skipped_groups(source, path, workers=2, split_size=2000) == 23


def test_bad_records_are_still_counted(write_parquet, count_skipped_groups):
    path = write_parquet({"x": [None, *NUMBERS[1:]]})
    assert count_skipped_groups(make_filter_source("row['x'] > 99"), path, max_bad_records=1) == 2


def test_absent_statistics_prevent_skipping(write_parquet, count_skipped_groups):
    path = write_parquet({"x": NUMBERS}, write_statistics=False)
    assert count_skipped_groups(make_filter_source("row['x'] > 99"), path) == 0


def test_int96_column_prevents_skipping(write_parquet, count_skipped_groups):
    path = write_parquet({"x": DAYS}, use_deprecated_int96_timestamps=True)
    assert count_skipped_groups(make_filter_source("row['x'].year > 2030"), path) == 0


def test_unconvertible_value_still_fails_the_job(write_parquet, count_skipped_groups):
    path = write_parquet({"x": NUMBERS, "y": pa.array([0] * 11 + [3_000_000], pa.date32())})
    assert count_skipped_groups(make_filter_source("row['x'] > 99 and row['y']"), path) is None


def test_partition_value_replaces_stored_statistics(write_parquet, count_skipped_groups, tmp_path):
    for year in (1, 2):
        write_parquet({"year": pa.array([2] * 12, pa.int32())}, f"year={year}/rows.parquet")
    source = make_filter_source("row['year'] == 1")
    assert count_skipped_groups(source, tmp_path / "year=*" / "rows.parquet") == 3


def test_string_bounds_of_a_legacy_writer_are_ignored(write_parquet, count_skipped_groups):
    path = write_parquet({"x": ["a"] * 12, "y": NUMBERS})
    writer = pq.read_metadata(path).created_by.encode()
    legacy_writer = b"parquet-mr version 1.9.0".ljust(len(writer))
    path.write_bytes(path.read_bytes().replace(writer, legacy_writer))
    assert count_skipped_groups(make_filter_source("row['x'] == 'b'"), path) == 0
    assert count_skipped_groups(make_filter_source("row['y'] == 0"), path) == 2


COLUMN_VALUES = {
    "int": [-(2**63), -1, 0, 1, 2**53 + 1],
    "float": [-math.inf, -0.0, 0.0, 1.0, 2.0**53, math.nan],
    "decimal": [Decimal(text) for text in ("-300.00", "-0.01", "0.00", "1.00", "1.28")],
    "wide_decimal": [Decimal(text) for text in ("-1E+25", "-1", "0", "128", "1E+25")],
    "bool": [False, True],
    "str": ["", "a", "a" * 300, "a" * 300 + "b", "é" * 200, "\U0010ffff" * 100],
    "bytes": [b"", b"a", b"\x80", b"\xff" * 300],
    "date": [date(1, 1, 1), date(1969, 12, 31), date(2020, 1, 1), date(9999, 12, 31)],
    "naive": [datetime(1969, 12, 31, 23, 59, 59, 999_999), datetime(1970, 1, 1), DAYS[0]],
    "aware": [day.replace(tzinfo=UTC) for day in DAYS[:3]],
}
OTHER_CONSTANTS = [None, 1, 0.5, DAYS[1].replace(hour=9, tzinfo=timezone(timedelta(hours=9)))]
WRITERS = {
    "pyarrow": pq.write_table,
    "polars": lambda table, path: pl.from_arrow(table).write_parquet(path),
    "duckdb": lambda table, path: duckdb.from_arrow(table).write_parquet(str(path)),
}


def generate_condition(generator, constants, depth=0):
    """Return an expression that refers to the items that it appends to `constants`."""
    if depth < 2 and generator.random() < 0.4:
        left, right = (generate_condition(generator, constants, depth + 1) for _ in range(2))
        return f"{generator.choice(['', 'not '])}({left} {generator.choice(['and', 'or'])} {right})"
    name = generator.choice(list(COLUMN_VALUES))
    constants.append(
        generator.choice(OTHER_CONSTANTS if generator.random() < 0.2 else COLUMN_VALUES[name])
    )
    forms = [f"{{0}} {symbol} {{1}}" for symbol in ("<", "<=", ">", ">=", "==", "!=")]
    forms += ["{1} < {0}", "{0}", "{0} is None", "{0} in {1}_SET", "({0} and {0} > {1})"]
    return generator.choice(forms).format(f"row[{name!r}]", f"C{len(constants) - 1}")


@pytest.mark.parametrize("writer", WRITERS)
def test_generated_filters_have_no_effect_in_ignored_groups(tmp_path, write_file, writer):
    generator = random.Random(writer)
    groups = []
    for index in range(30):
        columns = {
            name: pa.array(
                generator.choices(generator.sample([*values, None], 2), k=3), pa.array(values).type
            )
            for name, values in COLUMN_VALUES.items()
        }
        WRITERS[writer](pa.table(columns), path := tmp_path / f"{index}.parquet")
        file = pq.ParquetFile(path)
        leaves = {name: [leaf] for leaf, name in enumerate(columns)}
        values = RowGroupValues(file.metadata, 0, file.schema_arrow, leaves, {})
        groups.append((values, file.read().to_pylist()))
    ignored_count = 0
    for index in range(150):
        condition = generate_condition(generator, constants := [])
        mapper = (
            load_job(write_file(f"job{index}.py", make_filter_source(condition))).steps[0].mapper
        )
        for number, value in enumerate(constants):
            mapper.__globals__.update({f"C{number}": value, f"C{number}_SET": {value}})
        program = Program(mapper, is_reducer=False)
        for values, rows in groups:
            if ignores_rows(program, values):
                ignored_count += 1
                assert not [pair for row in rows for pair in mapper(0, row)], (condition, constants)
    assert ignored_count > 300
