"""Outputs that a release wrote must open in every later release."""

import json
import shutil
from pathlib import Path

import pytest

import mrfast
from tests.stored.write_fixtures import describe_output, list_cases
from tests.support import run_cli

VERSION_1 = Path(__file__).parent / "version_1"
EXPECTED = json.loads((VERSION_1 / "expected.json").read_text(encoding="utf-8"))
TOTALS = {"apple": 1, "pear": 5, "Łódź": 4}


@pytest.mark.parametrize("name", EXPECTED)
def test_read_returns_what_the_release_read(name):
    assert describe_output(str(VERSION_1 / name)) == EXPECTED[name]


@pytest.mark.parametrize("name", ["jsonl", "csv", "spreadsheet", "parquet", "arrow"])
def test_table_converts_to_arrow_and_is_a_job_input(name):
    result = mrfast.read(VERSION_1 / name)
    table = result.to_arrow().to_pydict()
    assert dict(zip(table["key"], table["value"], strict=True)) == TOTALS
    assert dict(mrfast.run(mrfast.Job(), result)) == TOTALS


@pytest.mark.parametrize("name", [*EXPECTED, "named-outputs/rows"])
def test_report_command_prints_the_stored_counters(name):
    process = run_cli("report", VERSION_1 / name)
    assert process.returncode == 0, process.stderr
    rows = [line.split() for line in process.stdout.decode().splitlines()]
    record_count = EXPECTED[name.partition("/")[0]]["counters"]["MAP_INPUT_RECORDS"]
    assert ["MAP_INPUT_RECORDS", str(record_count)] in rows


def list_key_paths(item, prefix=""):
    """Return the path of each key in a report, without the counters and other open sets."""
    if isinstance(item, list):
        return {path for element in item for path in list_key_paths(element, prefix)}
    if not isinstance(item, dict) or prefix.endswith((".counters", ".calls")):
        return {prefix}
    return {path for key in item for path in list_key_paths(item[key], f"{prefix}.{key}")}


@pytest.mark.parametrize("name", ["csv-options", "parquet-types", "jsonl-types", "two-steps"])
def test_new_report_has_the_released_keys_and_schema(name, tmp_path):
    job, input_file, options = next(case[1:] for case in list_cases() if case[0] == name)
    mrfast.run(job, VERSION_1 / input_file, output=tmp_path / name, **options)
    new, released = (
        json.loads((directory / name / "_report.json").read_text())
        for directory in (tmp_path, VERSION_1)
    )
    assert list_key_paths(released) <= list_key_paths(new)
    assert released["output"].items() <= new["output"].items()


def test_html_report_names_the_skipped_records():
    process = run_cli("report", VERSION_1 / "named-outputs-bad-records", "--html")
    assert b"skipped 2 bad records" in process.stdout


@pytest.mark.parametrize("name", ["parquet", "named-outputs-bad-records"])
def test_overwrite_recognizes_a_released_output(name, tmp_path):
    output = shutil.copytree(VERSION_1 / name, tmp_path / "out")
    mrfast.run(mrfast.Job(), iter(["new"]), output=output, overwrite=True)
    assert list(mrfast.read(output)) == [("0", "new")]
