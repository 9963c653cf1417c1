"""`mrfast run` as a process: its inputs, its output directory and its errors."""

import json
import subprocess

import pytest

from tests.support import CLI_COMMAND, ROOT, make_child_environment, read_parts, run_cli

WORDCOUNT_JOB = ROOT / "examples" / "wordcount.py"


@pytest.fixture
def run_job(tmp_path):
    return lambda *arguments: run_cli("run", *arguments, "-q", cwd=tmp_path)


def list_file_names(directory):
    return sorted(path.name for path in directory.iterdir())


def test_inputs_expand_files_directories_and_globs_in_order(run_job, write_file):
    for name in (
        "books/b",
        "books/a",
        "books/deep/c",
        "books/_log",
        "books/.x",
        "n[1].txt",
        "z.md",
    ):
        write_file(name, name)
    job = write_file("job.py", "def mapper(offset, line): yield None, line")
    process = run_job(job, "n[1].txt", "books", "*.md", "books/*")
    book_paths = ["books/a", "books/b", "books/deep/c"]
    assert process.stdout.decode().split() == ["n[1].txt", *book_paths, "z.md", *book_paths]


def test_output_directory_has_parts_report_and_success_marker(run_job, write_file, tmp_path):
    write_file("in", "b a b")
    process = run_job(WORDCOUNT_JOB, "in", "-o", "new/out")
    assert (process.returncode, process.stdout, process.stderr) == (0, b"", "")
    out = tmp_path / "new/out"
    assert list_file_names(out) == ["_SUCCESS", "_report.json", "part-00000"]
    assert list_file_names(out.parent) == ["out"]
    assert read_parts(out) == b"a\t1\nb\t2\n"
    assert json.loads((out / "_report.json").read_text())["counters"]["MAP_OUTPUT_RECORDS"] == 3


def test_overwrite_replaces_only_mrfast_output(run_job, write_file, tmp_path):
    def get_usage_error(*arguments):
        process = run_job(WORDCOUNT_JOB, *arguments)
        assert process.returncode == 2
        return process.stderr

    write_file("old", "old")
    write_file("new", "new")
    write_file("mine/notes", "keep me")
    run_job(WORDCOUNT_JOB, "old", "-o", "out", "--reducers", 3)
    assert "out exists" in get_usage_error("new", "-o", "out")
    assert "contains the input" in get_usage_error("out", "-o", "out", "--overwrite")
    assert "not an mrfast output" in get_usage_error("new", "-o", "mine", "--overwrite")
    assert "not an mrfast output" in get_usage_error("new", "-o", "old", "--overwrite")
    added = write_file("out/notes", "keep me")
    assert "contains notes" in get_usage_error("new", "-o", "out", "--overwrite")
    added.unlink()
    broken = write_file("broken.py", "def mapper(key, value): raise ValueError")
    assert run_job(broken, "new", "-o", "out", "--overwrite").returncode == 1
    assert read_parts(tmp_path / "out") == b"old\t1\n"

    assert run_job(WORDCOUNT_JOB, "new", "-o", "out", "--overwrite").returncode == 0
    assert read_parts(tmp_path / "out") == b"new\t1\n"
    assert list_file_names(tmp_path) == ["broken.py", "mine", "new", "old", "out"]


def test_closed_stdout_exits_without_error(write_file, spill_directory):
    path = write_file("in", "".join(f"{n}\n" for n in range(200_000)))
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(
        [*CLI_COMMAND, "run", WORDCOUNT_JOB, path, "-q"], env=make_child_environment(), **pipes
    ) as job:
        assert job.stdout.readline() == b"0\t1\n"
        job.stdout.close()
        assert (job.stderr.read(), job.wait()) == (b"", 0)
    assert list_file_names(spill_directory) == []


REDUCER = "\ndef reducer(key, values): yield key, 1"


@pytest.mark.parametrize(
    ("job", "data", "status", "expected_texts"),
    [
        ("reducers = 1", None, 2, ["in.txt", "No such file"]),
        ("x = 1", b"", 2, ["job.py", "defines no job"]),
        ("def mapper(:", b"", 2, ["job.py", "line 1", "SyntaxError"]),
        ("import nowhere", b"", 2, ["job.py", "line 1", "nowhere"]),
        ("reducers = 1", b"a\nb\xe9\n", 1, ["in.txt, line 2", "UTF-8"]),
        (
            "def mapper(_, line): yield ({} if line == 'b' else line), 1" + REDUCER,
            b"a\nb\nc\n",
            1,
            ["in.txt, line 2", "a dict cannot be a key"],
        ),
        (
            "sort_values = True\ndef mapper(_, line): yield line, {1}" + REDUCER,
            b"a\n",
            1,
            ["in.txt, line 1", "a set cannot be a value under sort_values"],
        ),
        ("def mapper(_, line): yield line", b"ab\n", 1, ["in.txt, line 1", "yielded 'ab'"]),
        ("def mapper(_, line): return line, 1", b"ab\n", 1, ["line 1", "(key, value) pairs"]),
        ("def mapper(_, line): return 5", b"a\n", 1, ["line 1", "returned 5"]),
        ("def mapper(_, line): yield 1, (c for c in line)", b"a\n", 1, ["line 1", "generator"]),
        (
            "def mapper(_, line):\n    yield int(line), 1",
            b"1\r\n2\r\nthree\r\n",
            1,
            ["in.txt, line 3", "'three'", 'job.py", line 2, in mapper', "ValueError"],
        ),
        (
            "def reducer(key, values): yield key, 1 / key",
            b"a\n",
            1,
            ["reducer failed on key 0", "in reducer", "ZeroDivisionError"],
        ),
        (
            "def combiner(key, values): yield key, 1 / key" + REDUCER,
            b"a\n",
            1,
            ["combiner failed on key 0", "in combiner", "ZeroDivisionError"],
        ),
        ("def mapper_init(): raise SystemExit(0)", b"a\n", 1, ["mapper_init failed"]),
        (
            "import os\ndef mapper(_, line): os.kill(os.getpid(), 9)",
            b"a\n",
            1,
            ["in.txt", "SIGKILL"],
        ),
    ],
)
def test_failure_prints_one_message_and_leaves_no_files(
    run_job, write_file, tmp_path, spill_directory, job, data, status, expected_texts
):
    write_file("job.py", job)
    if data is not None:
        write_file("in.txt", data)
    before = list_file_names(tmp_path)
    process = run_job("job.py", "in.txt", "-o", "out")
    assert (process.returncode, process.stdout) == (status, b"")
    assert [text for text in expected_texts if text not in process.stderr] == [], process.stderr
    assert process.stderr.count("mrfast: ") == 1
    assert "mrfast/" not in process.stderr
    assert (list_file_names(tmp_path), list_file_names(spill_directory)) == (before, [])
