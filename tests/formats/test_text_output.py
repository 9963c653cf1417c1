"""Tabs and line breaks in text output: a pair is one line that round-trips, or is rejected."""

import enum
import itertools
from pathlib import PurePosixPath

import pytest

import mrfast
from mrfast._native import _core, _loops
from mrfast.errors import RecordError
from mrfast.formats import TextOutput
from tests.formats.writing import write_pairs
from tests.support import read_parts, run_cli


class Label(enum.StrEnum):
    TWO_LINES = "a\nb"


@pytest.mark.parametrize(
    "pair",
    [
        ("k", "a\nb"),
        ("a\nb", 1),
        (None, "trailing\n"),
        ("a\rb", None),
        ("k", "é" * 100 + "\r\n" + "é" * 100),
        ("k", b"\xff\n"),
        ("k", bytearray(b"a\nb")),
        (PurePosixPath("a\nb"), 1),
        ("k", Label.TWO_LINES),
        ("k", ValueError("a\nb")),
    ],
    ids=repr,
)
def test_line_break_fails_the_job(pair, tmp_path):
    with pytest.raises(mrfast.JobError, match=r"line break in .*\\[nr].* jsonl.*multiline=True"):
        write_pairs([("first", "with\ttab"), pair], tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("filler", ["plain", "with\ttab"])
def test_line_break_is_found_at_every_offset(filler, tmp_path):
    for prefix_count, offset in itertools.product((0, 3000), range(130)):
        sink = TextOutput().create_sink(str(tmp_path / "text"))
        pairs = [("k", filler)] * prefix_count + [(None, "x" * offset + "\r")]
        with pytest.raises(RecordError, match="line break"):
            _loops.Output(sink).write(pairs)
            sink.close()


def test_bytes_after_a_field_are_not_examined(tmp_path):
    """Fields are copied in whole vectors, which also hold the input's next line feed and tab."""
    (tmp_path / "in").write_text("a\tb\n" * 5000)
    job = mrfast.Job(mapper=lambda _, line: [tuple(line.split("\t"))])
    mrfast.run(job, tmp_path / "in", output=tmp_path / "out")
    assert list(mrfast.read(tmp_path / "out")) == [("a", "b")] * 5000


def test_escaped_and_other_control_characters_are_written(tmp_path):
    pairs = [("k", ["a\nb\t"]), (("a\tb", PurePosixPath("\n")), "\v\f\0\u2028")]
    assert list(mrfast.read(write_pairs(pairs, tmp_path / "out"))) == [
        ("k", '["a\\nb\\t"]'),
        ('["a\\tb", "\\n"]', "\v\f\0\u2028"),
    ]


@pytest.mark.parametrize(
    ("source", "options"),
    [
        ("def mapper(_, line): yield line, 'a\\nb'", []),
        ("def mapper(_, line): yield line, 'a\\nb'", ["--max-bad-records=9", "--compress=gzip"]),
        ("def reducer(key, lines): yield key, '\\n'.join(lines) + '\\n'", []),
        (
            "import mrfast\nnamed_outputs = ['extra']\n"
            "def mapper(_, line): yield mrfast.to('extra', line, 'a\\nb')",
            ["-o", "out"],
        ),
    ],
)
def test_command_reports_a_line_break(source, options, write_file, tmp_path):
    process = run_cli(
        "run", write_file("job.py", source), write_file("in", "x\n"), *options, cwd=tmp_path
    )
    assert (process.returncode, process.stdout) == (1, b"")
    assert "jsonl" in process.stderr
    assert "Traceback" not in process.stderr


def test_multiline_writes_line_breaks_and_read_rejects_them(tmp_path):
    output_format = TextOutput(multiline=True)
    output = write_pairs([("k", "a\nb")], tmp_path / "out", output_format=output_format)
    assert read_parts(output) == b"k\ta\nb\n"
    with pytest.raises(mrfast.MrfastError, match=r"part-00000.*contains a line break.*jsonl"):
        list(mrfast.read(output))
    output = write_pairs([("k", "a\rb\r")], tmp_path / "cr", output_format=output_format)
    assert list(mrfast.read(output)) == [("k", "a\rb\r")]


@pytest.mark.parametrize("task_per_pair", [False, True])
@pytest.mark.parametrize(
    "pairs",
    [
        [("a", "1\t2"), ("b", None)],
        [("a", "1"), ("b\tc", "2"), ("d", None), ("\t", "")],
        [("a", None), ("b\tc", None)],
    ],
)
def test_read_finds_the_separator(pairs, task_per_pair, tmp_path):
    output = write_pairs(pairs, tmp_path / "out", task_per_pair=task_per_pair)
    lines = ("\t".join(field for field in pair if field is not None) for pair in pairs)
    assert read_parts(output).decode() == "".join(f"{line}\n" for line in lines)
    assert list(mrfast.read(output)) == pairs


def test_read_finds_a_tab_in_the_text_of_an_object(tmp_path):
    output = write_pairs([(PurePosixPath("a\tb"), 1)], tmp_path / "out", compress="gzip")
    assert list(mrfast.read(output)) == [("a\tb", "1")]


@pytest.mark.parametrize("task_per_pair", [False, True])
@pytest.mark.parametrize(
    ("pairs", "cause"),
    [
        ([("a", "1\t2"), ("b\tc", "3")], "both keys and values contain tabs"),
        ([("a", "1"), (None, "b\tc")], "a value whose key is None contains a tab"),
        ([("a", "1"), ("b\tc", None)], "a key whose value is None contains a tab"),
    ],
)
def test_read_rejects_ambiguous_lines(pairs, cause, task_per_pair, tmp_path):
    result = mrfast.read(write_pairs(pairs, tmp_path / "out", task_per_pair=task_per_pair))
    with pytest.raises(mrfast.MrfastError, match=cause):
        next(iter(result))


def test_tab_in_a_key_is_recorded_long_after_the_first_tab(tmp_path):
    sink = TextOutput().create_sink(str(tmp_path / "text"))
    _loops.Output(sink).write([("k", "a\tb")] * 20_000 + [("k\t", "v")])
    sink.close()
    assert isinstance(sink, _core.TextSink)
    assert sink.traits == ["two_fields", "tab_in_key", "tab_in_value"]


def test_named_outputs_are_split_independently(write_file, tmp_path):
    def mapper(_, line):
        yield "a", "b\tc"
        yield mrfast.to("extra", "a\tb", "c")

    job = mrfast.Job(mapper=mapper, named_outputs=["extra"])
    mrfast.run(job, write_file("in", "x\n"), output=tmp_path / "out")
    result = mrfast.read(tmp_path / "out")
    assert (list(result), list(result.outputs["extra"])) == ([("a", "b\tc")], [("a\tb", "c")])


def test_mrjob_writes_line_breaks_as_mrjob_does(write_file):
    script = """
        from mrjob.job import MRJob
        from mrjob.protocol import RawValueProtocol

        class Job(MRJob):
            OUTPUT_PROTOCOL = RawValueProtocol

            def mapper(self, _, line):
                yield None, line + "\\r\\tb\\nc"

        if __name__ == "__main__":
            Job.run()
    """
    process = run_cli("run", write_file("job.py", script), write_file("in", "a\n"))
    assert (process.returncode, process.stdout) == (0, b"a\r\tb\nc\n"), process.stderr
