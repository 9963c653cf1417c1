import json
import os

import pytest

import mrfast
from tests.support import read_parts, run_cli, run_with_tiny_budget

JOB = """
    def mapper(offset, line):
        yield "lines", 1
        name, amount = line.split(",")
        yield name, int(amount)

    def reducer(name, amounts):
        yield name, sum(amounts)
"""
DATA = b"a,1\nb\na,x\n\xff,2\nc,3\n"
RUN_OPTIONS = [
    {"workers": 1},
    {"workers": 3, "split_size": 1},
    {"split_size": 7, "no_compile": True},
]


@pytest.mark.parametrize("options", RUN_OPTIONS)
def test_bad_records_emit_no_pairs_and_are_saved_in_order(write_file, options):
    data = write_file("in.txt", DATA)
    result = mrfast.run(write_file("job.py", JOB), data, max_bad_records=3, **options)
    assert list(result) == [("a", 1), ("c", 3), ("lines", 2)]
    assert result.counters["MAP_SKIPPED_RECORDS"] == 3
    assert result.counters["MAP_INPUT_RECORDS"] == 5
    assert result.counters["MAP_OUTPUT_RECORDS"] == 4
    bad_records = list(result.bad_records())
    assert [(entry["file"], entry["place"]) for entry in bad_records] == [
        (str(data), f"line {number}") for number in (2, 3, 4)
    ]
    assert [entry["record"] for entry in bad_records] == ["b", "a,x", "\\xff,2"]
    assert bad_records[1]["error"] == "ValueError: invalid literal for int() with base 10: 'x'"
    assert "not valid UTF-8" in bad_records[2]["error"]


@pytest.mark.parametrize("options", RUN_OPTIONS)
def test_max_bad_records_applies_across_tasks(write_file, options):
    with pytest.raises(mrfast.JobError, match=r"exceeds the 2 that --max-bad-records.*line \d"):
        mrfast.run(
            write_file("job.py", JOB), write_file("in.txt", DATA), max_bad_records=2, **options
        )


SCRIPT = """
    from mrjob.job import MRJob

    class Sum(MRJob):
        def mapper(self, _, line):
            yield "all", int(line.split(",")[1])
"""


@pytest.mark.parametrize("job", [JOB, SCRIPT], ids=["job", "mrjob"])
def test_bad_records_go_to_stderr_without_output_directory(write_file, job):
    bad_records = [f"b{number}\x9b" for number in range(8)]
    data = write_file("in.txt", "\n".join(["a,1", *bad_records]))
    process = run_cli("run", write_file("job.py", job), data, "--max-bad-records", 8, "-q")
    assert process.stdout.endswith(b"\t1\n")
    assert process.stderr.isascii()
    assert [json.loads(line)["record"] for line in process.stderr.splitlines()] == bad_records


def test_first_bad_record_fails_job_by_default(write_file):
    with pytest.raises(mrfast.JobError, match=r"in.txt, line 2\n  record: 'b'") as raised:
        mrfast.run(write_file("job.py", JOB), write_file("in.txt", DATA))
    assert 'job.py", line 4, in mapper' in str(raised.value)
    assert isinstance(raised.value.__cause__, ValueError)


def test_bad_records_file_is_written_to_output_directory_and_overwritten(write_file, tmp_path):
    command = "run", write_file("job.py", JOB), write_file("in.txt", DATA), "-o", tmp_path / "out"
    for extra_options in ((), ("--overwrite",)):
        process = run_cli(*command, "--max-bad-records", 9, *extra_options)
        assert process.returncode == 0, process.stderr
    assert read_parts(tmp_path / "out") == b"a\t1\nc\t3\nlines\t2\n"
    saved_lines = (tmp_path / "out" / "_bad_records.jsonl").read_text().splitlines()
    assert [json.loads(line)["place"] for line in saved_lines] == ["line 2", "line 3", "line 4"]


@pytest.mark.parametrize("has_reducer", [False, True])
@pytest.mark.parametrize(("pair_count", "width"), [(300, 1), (20_000, 1), (40, 50_000)])
def test_record_with_many_pairs_is_emitted_or_skipped_atomically(
    write_file, spill_directory, pair_count, width, has_reducer
):
    def mapper(offset, line):
        for number in range(pair_count if len(line) > 1 else 1):
            yield line, (number, "x" * width)
        if line == "bad":
            raise ValueError(line)

    def reducer(key, values):
        for value in values:
            yield key, value

    job = mrfast.Job(mapper=mapper, reducer=reducer if has_reducer else None)
    with mrfast.run(
        job, write_file("in.txt", "a\nbad\nb\ngood\nh\nbad\n"), max_bad_records=2
    ) as result:
        expected = [("a", 0), ("b", 0), *(("good", n) for n in range(pair_count)), ("h", 0)]
        assert list(result) == [(key, (number, "x" * width)) for key, number in expected]
    assert os.listdir(spill_directory) == []


def test_combiner_error_is_not_attributed_to_current_record(write_file):
    def mapper(offset, line):
        for number in range(9000):
            yield number % 3, line

    def combiner(key, values):
        raise KeyError("in the combiner")

    job = mrfast.Job(mapper=mapper, combiner=combiner, reducers=1)
    with pytest.raises(mrfast.JobError, match=r"^combiner failed"):
        run_with_tiny_budget(job, write_file("in.txt", "a\nb\n"), max_bad_records=5)


def test_retried_task_saves_bad_records_once(write_file):
    def mapper(offset, line):
        if line == "exit" and mrfast.task().attempt == 1:
            os._exit(3)
        yield 1 / (len(line) - 1), None

    result = mrfast.run(
        mrfast.Job(mapper=mapper), write_file("in.txt", "x\nexit\n"), max_bad_records=1
    )
    assert list(result) == [(1 / 3, None)]
    assert [entry["record"] for entry in result.bad_records()] == ["x"]
