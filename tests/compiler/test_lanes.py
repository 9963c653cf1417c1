"""Mappers without a loop, which the VM runs on a batch of records, one record per lane."""

import csv
import random

import pyarrow as pa
import pytest

import mrfast
from tests.compiler.differential import assert_matches_cpython, build_mapper_source

LONG_NAME = "a name of over sixteen bytes"
BODIES = [
    'if value["s"] == "ab" or value["n"] > 3:\n    yield value["s"], value["n"] + value["x"]',
    f'if value["s"] != "{LONG_NAME}":\n    yield value["{LONG_NAME}"], value["n"] - 1',
    'if value["s"] == "sixteen bytes ..":\n    yield key, len(value["s"])',
    'size = "high" if value["x"] >= 1 else "low" if value["n"] else None\nyield size, key',
    'if 1 < value["n"] <= 4 and not value["s"].startswith("a"):\n    yield value["s"][1:], [key]',
    'if value["n"] == value["x"]:\n    return\nyield (key, value["s"] * 2), value["x"] / 3',
    'if value["n"] == 5:\n    mrfast.count("fives")\n    return\nyield key, value["n"]',
    'if value["n"] == 5:\n    raise ValueError(key)\nyield key, value["s"]',
    'try:\n    x = 6 // value["n"]\nexcept ZeroDivisionError:\n    x = -1\nyield key, x',
    'if value.get("s") in ("a", "é", "") and value.get("n") not in [1, 3]:\n    yield key, 1',
    'if value["x"] in (1, 3) or value["n"] in ("a", 2.0) or key in ():\n    yield key, 1',
    'yield value.get("absent", 7), value.get("n" if key & 3 else "s")',
    'yield {"a": 1, "ab": 2}.get(value["s"]), value.get(value["s"][:1] or "x", 0)',
    'if value["n"] > 0:\n    selected = key\nyield selected, 1',
    'yield value["s"], value if value["n"] is None or value["n"] & 1 else value["x"]',
]
TEXTS = ["", "a", "ab", "ab\0", "abc", "é", "sixteen bytes ..", "sixteen bytes ...", LONG_NAME]


def generate_rows(count, width=0):
    generator = random.Random(count)
    for number in range(count):
        row = {f"c{column}": column + number for column in range(width)}
        # Long ranges of records have no edge case, so that complete batches succeed.
        n = generator.randrange(6) if number % 500 > 450 else generator.randrange(1, 5)
        x = generator.choice([0.5, 1.0, 3.0, float("nan")])
        yield row | {"s": generator.choice(TEXTS), "n": n, "x": x, LONG_NAME: number}


@pytest.mark.parametrize("body", BODIES)
def test_branching_mapper_emits_cpython_pairs_in_order(body):
    counts = assert_matches_cpython(build_mapper_source(body), generate_rows(1500))
    assert counts["native"] > 500
    assert counts.lane_record_count > 0


@pytest.mark.parametrize(
    ("count", "lane_record_count"), [(7, 0), (8, 8), (63, 63), (64, 64), (65, 64), (73, 73)]
)
def test_lanes_run_only_batches_of_at_least_eight_records(count, lane_record_count):
    counts = assert_matches_cpython(build_mapper_source(BODIES[0]), generate_rows(count))
    assert counts == {"native": count}
    assert counts.lane_record_count == lane_record_count


def test_float_and_large_int_compare_exactly():
    source = build_mapper_source("if value < 2**53 + 1:\n    yield key, value")
    assert assert_matches_cpython(source, [float(2**53), float(2**53 + 2)] * 50) == {
        "called_out": 100
    }


@pytest.mark.parametrize("input_type", ["csv", "table", "list"])
def test_wide_row_lookup_is_correct_after_lane_failure(tmp_path, input_type):
    def select_columns(_, row):
        name = "c" + str(int(row["n"]) * 7)
        result = row[name], row.get(name), row.get("c39"), row["s"] * 300
        yield (2**70 if int(row["n"]) == 5 else 1) * int(row["n"]), result

    records = [{name: str(item) for name, item in row.items()} for row in generate_rows(3000, 40)]
    job_input = pa.Table.from_pylist(records) if input_type == "table" else records
    if input_type == "csv":
        job_input = tmp_path / "in.csv"
        with job_input.open("w") as file:
            writer = csv.DictWriter(file, records[0])
            writer.writeheader()
            writer.writerows(records)
    result = mrfast.run(mrfast.Job(mapper=select_columns, input_format="csv"), job_input)
    assert list(result) == [pair for row in records for pair in select_columns(0, row)]
