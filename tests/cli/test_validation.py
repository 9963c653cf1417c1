"""Common errors in a job or a command line are rejected or produce a hint."""

import gzip
import re
import traceback
from functools import partial, wraps

import pytest

import mrfast
from mrfast import formats
from mrfast.job import loader
from mrfast.options import OPTION_SPECS
from tests.support import ROOT, run_cli

WORDCOUNT_JOB = ROOT / "examples" / "wordcount.py"
MAPPER = "def mapper(offset, line): yield line, 1\n"
REDUCER = "def reducer(key, values): yield key, sum(values)\n"
CLASS_HEADER = "import mrfast\nclass Count(mrfast.Job):\n  "
FIELD_MAPPER = "def mapper(offset, row): yield row['a'], 1"


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def mapper(line): pass", r"mapper takes \(line\), but must take \(key, value\); for"),
        ("def mapper(self, _, line): pass", r"takes \(self, _, line\), but must take \(key, v"),
        ("def reducer(values): pass", r"must take \(key, values\)$"),
        (MAPPER + "def mapper_init(self): pass", r"must take \(\)"),
        (CLASS_HEADER + "def mapper(_, line): pass", r"must take \(self, key, value\)"),
        (MAPPER + "def reduce(key, values): pass", "'reduce' is unused; rename it to 'reducer'"),
        (MAPPER + "def redcuer(key, values): pass", "rename it to 'reducer'"),
        (REDUCER + "def map(key, value): pass", "rename it to 'mapper'"),
        (REDUCER + "def Mapper(key, value): pass", "rename it to 'mapper'"),
        (MAPPER + REDUCER + "def combine(key, values): pass", "rename it to 'combiner'"),
        (MAPPER + REDUCER + "def reducer_finish(): pass", "rename it to .*'reducer_final'"),
        (REDUCER + "SORT_VALUES = True", "rename it to 'sort_values'"),
        (MAPPER + "input_fromat = 'csv'", "rename it to 'input_format'"),
        (CLASS_HEADER + "def reduce(self, key, values): pass", "rename it to 'reducer'"),
        ("import argparse\nargparse.ArgumentParser().parse_args(['in'])", "Hint: .*--param"),
    ],
)
def test_invalid_job_is_rejected_at_load(write_file, source, message):
    with pytest.raises(mrfast.UsageError, match=message):
        loader.load_job(write_file("job.py", source))


@pytest.mark.parametrize(
    "source",
    [
        "def mapper(*pair): pass",
        "def mapper(key, value, scale=2, *, shift=1): pass",
        "def combine(a, b): return a + b\ndef mapper(key, value): yield combine(key, 1), value",
        MAPPER + "from functools import reduce",
        MAPPER + "def reducer_old(key, values): pass\ndef mapper2(key, value): pass",
        MAPPER + "def _reduce(key, values): pass\ndef mapping(): pass\noutput_folder = 'out'",
        MAPPER + "def reduce(key, values): pass\nreducer = reduce",
        CLASS_HEADER
        + "def reduce(self, x): pass\n  def mapper(self, key, value): self.reduce(value)",
        CLASS_HEADER + "@staticmethod\n  def mapper(key, value): pass",
    ],
)
def test_valid_job_with_similar_names_loads(write_file, source):
    assert loader.load_job(write_file("job.py", source)).steps[0].mapper


def test_decorator_may_change_mapper_signature():
    def bind_scale(function):
        return wraps(function)(lambda key, value: function(key, value, 2))

    def scale_value(key, value, factor):
        yield key, value * factor

    for mapper in bind_scale(scale_value), partial(scale_value, factor=2):
        assert list(mrfast.run(mrfast.Job(mapper=mapper), {"a": 4})) == [("a", 8)]


@pytest.mark.parametrize(
    ("source", "name", "content", "message"),
    [
        ("def mapper(_, line): return line, 1", "in", b"ab", r"returned \('ab', 1\), but must yi"),
        ("def mapper(_, line): yield line", "in", b"ab", "yielded 'ab', but must yield"),
        (FIELD_MAPPER, "in.csv", b"a,b\n1,2", "Hint: .*--input-format csv"),
        (FIELD_MAPPER, "in.TSV.gz", gzip.compress(b"a\tb\n1\t2"), "Hint: .*--input-format csv"),
        ("def mapper(_, line): yield int(line), 1", "in.csv", b"a\n1", "Hint: .*its header too"),
        (FIELD_MAPPER, "in.jsonl", b'{"a": 1}', "Hint: .*--input-format jsonl"),
        (
            MAPPER,
            "in.xlsx",
            b"PK\x03\x04" + bytes(26) + b"xl/workbook.xml",
            "export its rows as CSV",
        ),
        (MAPPER, "in.xls", b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", "export its rows as CSV"),
        ("def reducer(k, v): yield k, len(v)", "in", b"a", r"Hint: .*list\(values\)"),
        ("def reducer(k, v): yield k, v[0]", "in", b"a", r"Hint: .*list\(values\)"),
        ("def reducer(k, v): yield min(v), max(v)", "in", b"a", "Hint: .*twice"),
        (MAPPER + "def reducer(k, v): yield k, sum(v) / len([*v])", "in", b"a", "Hint: .*twice"),
    ],
)
def test_job_error_describes_common_cause(write_file, source, name, content, message):
    with pytest.raises(mrfast.JobError, match=message):
        mrfast.run(write_file("job.py", source), write_file(name, content))


@pytest.mark.parametrize(
    "source",
    [
        "def mapper(_, line): yield int(line), 1",
        "input_format = 'csv'\ndef mapper(_, row): yield row['1']['b'], 1",
    ],
)
def test_unrelated_failure_has_no_hint(write_file, source):
    job = write_file("job.py", source)
    with pytest.raises(mrfast.JobError, match="line 2") as raised:
        mrfast.run(job, write_file("in.csv", "1\nx\n"))
    assert "Hint" not in str(raised.value)


def test_job_error_traceback_omits_mrfast_frames():
    with pytest.raises(mrfast.JobError) as raised:
        mrfast.run(mrfast.Job(mapper=lambda key, value: 1 / value), iter([0]))
    assert [frame.filename for frame in traceback.extract_tb(raised.tb)] == [__file__]
    assert isinstance(raised.value.__cause__, ZeroDivisionError)


@pytest.mark.parametrize("size", [100, loader.MAX_JOB_FILE_BYTES + 1])
def test_input_passed_as_job_file_is_rejected(write_file, size):
    process = run_cli("run", write_file("in.log", b"? " * size), WORDCOUNT_JOB)
    assert process.returncode == 2
    assert "the job's Python file comes first" in process.stderr


def test_dash_output_writes_to_stdout(write_file, tmp_path):
    assert (
        run_cli("run", WORDCOUNT_JOB, write_file("in", "a"), "-o", "-", cwd=tmp_path).stdout
        == b"a\t1\n"
    )


def test_tilde_expands_to_home_directory(write_file, tmp_path, monkeypatch):
    write_file("home/in.txt", "a")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    mrfast.run(WORDCOUNT_JOB, "~/*.txt", output="~/out")
    assert (tmp_path / "home/out/part-00000").read_text() == "a\t1\n"


@pytest.mark.parametrize(
    ("directory", "output_format", "part"),
    [
        ("out.csv", None, "part-00000.csv"),
        ("out.PARQUET/", None, "part-00000.parquet"),
        ("out.csv", "text", "part-00000"),
        ("csv", None, "part-00000"),
    ],
)
def test_output_suffix_selects_format(write_file, tmp_path, directory, output_format, part):
    mrfast.run(
        WORDCOUNT_JOB,
        write_file("in", "a"),
        output=f"{tmp_path}/{directory}",
        output_format=output_format,
    )
    assert [path.name for path in (tmp_path / directory).glob("part-*")] == [part]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["job.py", "in"], "expected one of run, sort"), (["run", "job.py"], "or - for stdin")],
)
def test_incomplete_command_line_is_usage_error(arguments, message):
    process = run_cli(*arguments)
    assert process.returncode == 2
    assert message in process.stderr


def test_help_does_not_truncate_command_summaries():
    assert "...\n" not in run_cli("--help").stdout.decode().partition("Commands:")[2]


def test_example_job_in_help_runs(write_file):
    help_text = run_cli("run", "--help").stdout.decode()
    job = write_file("job.py", help_text.split("\n\n")[3])
    assert dict(mrfast.run(job, write_file("in", "b a b"))) == {"a": 1, "b": 2}


@pytest.mark.parametrize("side", ["input", "output"])
def test_help_lists_every_format(side):
    with pytest.raises(mrfast.UsageError) as raised:
        getattr(formats, f"create_{side}_format")("none")
    names = str(raised.value).partition("expected one of ")[2].split(", ")
    assert set(names) <= set(re.findall(r"\w+", OPTION_SPECS[f"{side}_format"].help))


def test_version_option_prints_version():
    assert run_cli("--version").stdout.decode() == f"mrfast, version {mrfast.__version__}\n"
