"""`mrfast streaming` without Hadoop; tests/interop compares the results with Hadoop's."""

import os
import shlex
import sys
import zlib
from collections import Counter

import pytest

from mrfast.coordinator.driver import run_job
from mrfast.errors import JobError, UsageError
from mrfast.frontends.streaming.arguments import Arguments, split_command
from mrfast.frontends.streaming.job import create_streaming_job
from mrfast.options import parse_options
from mrfast.output.committer import DirectoryOutput
from tests.support import TINY_BUDGET, read_parts, run_cli

LIB = "org.apache.hadoop.mapred.lib"
COMPARATOR = f"-D mapred.output.key.comparator.class={LIB}.KeyFieldBasedComparator"
SUM = """awk -F '\t' '{ n[$1] += $2 } END { for (k in n) print k "\t" n[k] }'"""


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run_streaming(line, *extra_arguments, budget=None):
    """Run a Streaming job from `in` to `out`, and return its counters."""
    job = create_streaming_job(
        Arguments([*shlex.split(f"-input in -output out {line}"), *extra_arguments])
    )
    options = parse_options(job.options)
    return run_job(
        job.plan, job.inputs, options, DirectoryOutput(job.output, False), budget
    ).counters


def test_cli_runs_word_count_and_reports_ignored_properties(write_file):
    write_file("in", "b a\nb\n")
    write_file("map.py", "import sys\nfor w in sys.stdin.read().split(): print(w, 1, sep='\\t')")
    process = run_cli(
        *("streaming", "-Dmapreduce.map.memory.mb=9", "-D", "io.sort.mb=1", "-D", "mine=1"),
        *("-input", "in", "-output", "out", "-file", "map.py", "--workers", "1"),
        *("-mapper", f"{sys.executable} map.py", "-reducer", "uniq -c"),
    )
    assert read_parts("out") == b"      1 a\t1\n      2 b\t1\n"
    note = "mrfast: ignoring mapreduce.map.memory.mb, mapreduce.task.io.sort.mb: "
    assert process.stderr.startswith(note)
    assert "read 2 records" in process.stderr


@pytest.mark.parametrize(
    ("line", "parts"),
    [
        ("", {"a": 8, "hello": 3, "hadoop": 8, "é": 1}),
        (
            f"-partitioner {LIB}.KeyFieldBasedPartitioner"
            " -D mapred.text.key.partitioner.options=-k1",
            {"a": 7, "hello": 2, "hadoop": 7, "é": 0},
        ),
    ],
)
def test_keys_are_partitioned_as_in_hadoop(line, parts, write_file, tmp_path):
    write_file("in", "\n".join(parts))
    run_streaming(f"{line} -mapper cat -numReduceTasks 10")
    for key, part in parts.items():
        assert f"{key}\t\n" in (tmp_path / "out" / f"part-0000{part}").read_text()


def test_combiner_receives_each_pair_once_with_tiny_budget(write_file):
    words = [b"\xff%d" % (n * n % 701) if n % 3 else b"hot" for n in range(9000)]
    write_file("in", b"".join(word + b"\t1\n" for word in words))
    counters = run_streaming("-mapper cat -numReduceTasks 2", "-combiner", SUM, budget=TINY_BUDGET)
    expected = [b"%b\t%d" % pair for pair in Counter(words).items()]
    assert sorted(read_parts("out").splitlines()) == sorted(expected)
    assert counters["COMBINE_INPUT_RECORDS"] == counters["MAP_INPUT_RECORDS"] == len(words)
    assert counters["COMBINE_OUTPUT_RECORDS"] == counters["REDUCE_INPUT_GROUPS"] == len(expected)


def test_keys_that_compare_equal_are_all_kept(write_file):
    write_file("in", "b\t5\nc\t10\na\t5\nd\t5.0\n")
    options = "-D mapred.text.key.comparator.options=-k2,2nr -D stream.num.map.output.key.fields=2"
    run_streaming(f"{COMPARATOR} {options} -mapper cat -reducer cat", budget=TINY_BUDGET)
    assert read_parts("out") == b"c\t10\t\na\t5\t\nb\t5\t\nd\t5.0\t\n"


@pytest.mark.parametrize(
    ("command", "lines"),
    [
        ("head -n 2", 2),
        ("tac", 300_000),
        ("sh -c 'seq 300000; cat >/dev/null'", 300_000),
        ("sh -c 'yes reporter:status:x | head -n 300000 >&2; cat'", 300_000),
        ("sh -c 'exec >&-; cat >/dev/null'", 0),
    ],
)
def test_program_does_not_deadlock_for_any_read_write_order(command, lines, write_file):
    write_file("in", b"0123456789\n" * 300_000)
    run_streaming("-reducer NONE", "-mapper", command)
    assert read_parts("out").count(b"\n") == lines


def test_reporter_lines_update_counters_and_other_stderr_is_forwarded(write_file, capfd):
    write_file("in", "x\n")
    write_file("map", """printf 'reporter:counter:g,n,%s\\n' 2 2 -1 oops >&2; printf last >&2""")
    assert run_streaming("-mapper ./map")["g,n"] == 3
    assert capfd.readouterr().err == "reporter:counter:g,n,oops\nlast\n"
    assert not os.access("map", os.X_OK)


def test_tasks_cannot_modify_cache_file_originals_or_other_task_directories(write_file):
    write_file("in/1", "x\n"), write_file("in/2", "x\n")
    table = write_file("elsewhere/table", "kept\n")
    command = "sh -c 'echo changed >table; echo $$ >>own; sleep 0.05; wc -l <own'"
    run_streaming("-files elsewhere/table -reducer NONE", "-mapper", command)
    assert read_parts("out") == b"1\t\n1\t\n"
    assert table.read_text() == "kept\n"


def test_default_output_codec_is_deflate(write_file, tmp_path):
    write_file("in", "a\tb\n")
    run_streaming("-D mapred.output.compress=true -mapper cat")
    assert zlib.decompress((tmp_path / "out/part-00000.deflate").read_bytes()) == b"a\tb\n"


def test_aggregate_reducer_formats_numbers_like_java(write_file):
    write_file("in", "DoubleValueSum:d\t1e7\nValueHistogram:h\ta\t3\nValueHistogram:h\tb\n")
    run_streaming("-mapper cat -reducer aggregate")
    assert read_parts("out") == b"d\t1.0E7\nh\t2\t1\t3\t3\t2.0\t1.0\n"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (
            """-mapper "sh -c 'seq 99 >&2; exit 3'" """,
            r"mapper of in \(sh -c .*\) exited with status 3; its stderr ends:\n  80\n(.|\n)*99$",
        ),
        ("""-mapper cat -reducer "sh -c 'kill -9 $$'" """, "reducer .* killed by signal 9"),
        ("-mapper cat -combiner false", r"combiner of in \(false\) exited with status 1$"),
        ("-mapper absent", "there is no absent in the task's directory or on PATH"),
        ("-mapper windows.sh", "carriage return"),
        (
            "-mapper cat -reducer aggregate",
            "on key b'x': the key does not start with one of LongValue",
        ),
        ("""-mapper "sh -c 'touch $mapred_work_output_dir/f'" """, "wrote f into mapreduce_task"),
        ("-mapper cat -archives in", "neither a tar nor a zip"),
        ("-D mapred.task.timeout=100 -mapper 'sleep 60'", "failed 4 times"),
    ],
)
def test_task_failure_message_names_cause(line, message, write_file):
    write_file("in", "x\n")
    write_file("windows.sh", b"#!/bin/sh\r\ncat\r\n")
    with pytest.raises(JobError, match=message):
        run_streaming(line)
    assert not os.path.exists("out")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("-D mapred.output.value.groupfn.class=X", "group.comparator.class is not supported"),
        ("-D mapred.max.map.failures.percent=5", "maxpercent is not supported"),
        ("-D stream.map.output=typedbytes", "typedbytes is not supported"),
        ("-D stream.num.map.output.key.field=2", "key.field is not supported"),
        ("-D mapred.reduce.tasks=two", "'two' is not an integer"),
        (f"{COMPARATOR} -D mapred.text.key.comparator.options=-k2,2f", "has the flag f"),
        ("-io rawbytes", "-io rawbytes is not supported"),
        ("-inputformat com.example.Mine", "expected one of TextInputFormat"),
        ("-mapper com.example.Mapper", "com.example.Mapper is not supported"),
        ("-files absent", "cannot ship absent"),
        ("-files in#a,.#a", "both shipped as a"),
        ("-files in#../a", "expected a file name"),
        ("-mapper a -mapper b", "given twice"),
        ("-cmdenv X", "NAME=VALUE"),
        ("-mapper", "needs a value"),
    ],
)
def test_unsupported_argument_raises_usage_error(line, message, write_file):
    write_file("in", "x\n")
    with pytest.raises(UsageError, match=message):
        run_streaming(line)


def test_misspelled_option_exits_with_status_2():
    process = run_cli("streaming", "-input", "in", "-output", "out", "-reduser", "cat")
    assert process.returncode == 2
    assert "-reduser" in process.stderr


def test_options_override_configuration_file(write_file):
    format_property = "<property><name>{}</name><value>1</value></property>".format
    write_file(
        "c.xml",
        f"<configuration>{format_property('a')}{format_property('mapred.map.tasks')}</configuration>",
    )
    assert Arguments(["-Da=2=3", "-conf", "c.xml"]).properties == {
        "a": "2=3",
        "mapreduce.job.maps": "1",
    }


def test_split_command_honors_quotes_but_not_escapes():
    assert split_command("""awk  -F'x' "a 'b'" '' c\\ d""") == [
        "awk",
        "-F",
        "x",
        "a 'b'",
        "c\\",
        "d",
    ]
