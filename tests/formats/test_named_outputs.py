"""Several outputs from one job."""

import json

import pandas as pd
import pytest

import mrfast
from tests.support import read_parts, run_cli


def mapper(_, line):
    if line.isdigit():
        yield int(line) % 3, int(line)
    else:
        yield mrfast.to("bad", {"line": line}, None)


def reducer(key, numbers):
    total = sum(numbers)
    yield mrfast.to("large", key, total) if total > 5 else (key, total)


NAMED_OUTPUTS = {"bad": "csv", "large": "parquet", "unused": None}
JOB = mrfast.Job(mapper=mapper, reducer=reducer, named_outputs=NAMED_OUTPUTS)


@pytest.fixture
def lines(write_file):
    return write_file("lines", "1\nx\n2\n3\n4\ny\n5\n")


def test_named_outputs_keep_their_types_in_python(lines):
    with mrfast.run(JOB, lines, split_size=4) as result:
        named = result.outputs
        assert list(result) == [(0, 3), (1, 5)]
        assert {name: list(pairs) for name, pairs in named.items()} == {
            "bad": [({"line": "x"}, None), ({"line": "y"}, None)],
            "large": [(2, 7)],
            "unused": [],
        }
        assert result.counters["REDUCE_INPUT_RECORDS"] == 5
    with pytest.raises(mrfast.UsageError, match="closed"):
        list(named["bad"])


def test_each_named_output_has_a_directory_and_a_format(lines, tmp_path):
    output = tmp_path / "out"
    mrfast.run(JOB, lines, output=output, split_size=4)
    assert read_parts(output / "main") == b"0\t3\n1\t5\n"
    assert read_parts(output / "bad") == b"line\nx\ny\n"
    assert pd.read_parquet(output / "large").values.tolist() == [[2, 7]]
    assert [part.stat().st_size for part in (output / "unused").glob("part-*")] == [0]
    assert list(mrfast.read(output)) == [("0", "3"), ("1", "5")]
    assert (
        list(mrfast.read(output).outputs["large"])
        == list(mrfast.read(output / "large"))
        == [(2, 7)]
    )


def test_every_step_can_write_to_named_outputs(lines):
    second = mrfast.Job(mapper=lambda key, total: [mrfast.to("bad", key, total)])
    result = mrfast.run(mrfast.Job(steps=[JOB, second]), lines)
    assert [value for _, value in result.outputs["bad"]] == [None, None, 3, 5]


def test_overwrite_rejects_a_directory_with_inputs_or_unknown_files(lines, tmp_path):
    output = tmp_path / "out"
    for _ in range(2):
        mrfast.run(JOB, lines, output=output, overwrite=True)
    with pytest.raises(mrfast.UsageError, match="contains the input"):
        mrfast.run(JOB, output / "main", output=output, overwrite=True)
    (output / "bad" / "notes").write_text("mine")
    with pytest.raises(mrfast.UsageError, match="bad contains notes"):
        mrfast.run(JOB, lines, output=output, overwrite=True)


def test_undeclared_named_output_fails_the_job(lines):
    with pytest.raises(mrfast.JobError, match="line 2: the job's named_outputs do not include"):
        mrfast.run(mrfast.Job(mapper=mapper), lines)


def test_combiner_cannot_write_to_named_outputs(write_file):
    job = mrfast.Job(mapper=mapper, combiner=reducer, reducer=reducer, named_outputs=NAMED_OUTPUTS)
    with pytest.raises(mrfast.JobError, match="only a mapper or a reducer"):
        mrfast.run(job, write_file("lines", "9\n" * 100))


@pytest.mark.parametrize("names", ["bad", ["main"], ["../up"], ["_hidden"], [""], [3]])
def test_invalid_output_names_are_rejected(names, lines):
    with pytest.raises(mrfast.UsageError, match="output"):
        mrfast.run(mrfast.Job(mapper=mapper, named_outputs=names), lines)


def test_named_outputs_require_an_output_directory(lines, write_file):
    process = run_cli("run", write_file("job.py", "named_outputs = ['a']\nreducers = 1"), lines)
    assert process.returncode == 2
    assert "pass one with -o" in process.stderr


def test_functions_that_write_named_outputs_are_compiled(lines, tmp_path):
    mrfast.run(JOB, lines, output=tmp_path / "out")
    (step,) = json.loads((tmp_path / "out" / "_report.json").read_text())["steps"]
    calls = {name: function["calls"] for name, function in step["functions"].items()}
    assert calls == {"mapper": {"native": 7}, "reducer": {"native": 3}}
