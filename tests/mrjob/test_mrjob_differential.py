"""Differential tests: each script must produce the same output under mrjob and under mrfast."""

import gzip
import importlib.util
import json
import re
import shutil
import sys
from pathlib import Path

import pytest

from tests.support import make_child_environment, run_cli, run_command

MRJOB = importlib.util.find_spec("mrjob")
pytestmark = pytest.mark.skipif(
    MRJOB is None or sys.version_info >= (3, 12), reason="mrjob needs Python 3.11"
)

JOBS = Path(__file__).with_name("mrjob_jobs.py")
TEXT = (
    "the quick brown fox, the lazy dog\n"
    "It's the naïve 日本語 😀 user\r\n\nthe end\tof it\r\r\n".encode()
    + b"caf\xe9 \xc3\xa9 in Latin-1\nunfinished"
)


def assert_matches_mrjob(directory, script, *arguments, job="", stdin=b"", normalize_line=bytes):
    """Compare sorted lines, since mrjob's part order varies. Return (mrfast's, mrjob's) process."""
    keywords = {
        "cwd": directory,
        "env": make_child_environment(JOB=job, HOME=str(directory)),
        "input": stdin,
    }
    expected = run_command(
        sys.executable, script, "--no-conf", "--num-cores=1", *arguments, **keywords
    )
    assert expected.returncode == 0, expected.stderr
    actual = run_cli("run", script, *arguments, **keywords)
    assert actual.returncode == 0, actual.stderr
    assert expected.stdout
    lines = [
        sorted(map(normalize_line, process.stdout.split(b"\n"))) for process in (actual, expected)
    ]
    assert lines[0] == lines[1]
    return actual, expected


@pytest.fixture
def directory(write_file):
    write_file("more.txt.gz", gzip.compress(b"the other file\n" * 3))
    return write_file("in.txt", TEXT).parent


@pytest.mark.parametrize(
    "line",
    [
        "Lines",
        "JsonTypes",
        "Steps",
        "SortedValues",
        "CombinedOnce",
        "OnlyCombiner",
        "CustomProtocols",
        "Raw",
        "Raw -r local",
        "Commands -r local",
        *(
            f"InternalProtocol --protocol {name}Protocol"
            for name in ("Raw", "Bytes", "Repr", "Pickle")
        ),
        "InternalProtocol --protocol RawProtocol --sorted",
        "InternalProtocol --protocol ReprProtocol --sorted",
    ],
)
def test_script_output_matches_mrjob(line, directory):
    job, *options = line.split()
    assert_matches_mrjob(directory, JOBS, "in.txt", *options, "more.txt.gz", job=job)


JSON_LINES = b"""[1, "a"]\t{"x": 1.0, "x": [1e400, NaN]}\r
"\\ud83d\\ude00 \\ud800 \xc3\xa9"\t -0
null\t123456789012345678901234567890
"""
VALUE_LINES = b"".join(line.split(b"\t")[1] + b"\n" for line in JSON_LINES.splitlines())


@pytest.mark.parametrize(
    ("input_protocol", "output_protocol", "data"),
    [
        ("JSON", "Repr", JSON_LINES),
        ("JSONValue", "PickleValue", VALUE_LINES),
        ("JSONValue", "JSONValue", VALUE_LINES),
        ("Raw", "Raw", TEXT),
        ("Raw", "JSON", TEXT),
        ("RawValue", "RawValue", b"a lone\rreturn\n" + TEXT),
        ("Bytes", "Bytes", TEXT),
        ("BytesValue", "ReprValue", TEXT),
        ("Repr", "Repr", "('é', -1)\t{'a': [1.5, None], (1,): ()}\r\n 7\t\"it's\" \n".encode()),
        ("ReprValue", "JSON", b"[1, 'a\\tb']\n{'a': 1, 'a': True}\n1, 2\n"),
        ("Repr", "Pickle", b"(1, 'a')\t{2: b'\\xff'}\n"),
    ],
    ids=lambda item: item if isinstance(item, str) else "",
)
def test_input_and_output_protocols_match_mrjob(input_protocol, output_protocol, data, directory):
    options = f"--read={input_protocol}Protocol", f"--write={output_protocol}Protocol"
    assert_matches_mrjob(directory, JOBS, *options, job="InputOutputProtocols", stdin=data)


def test_settings_files_and_counters_match_mrjob(directory, write_file):
    write_file("tables/table.csv", "a table\n")
    shutil.make_archive(
        directory / "packed", "gztar", write_file("directory/inner.txt", "inner\n").parent
    )
    options = """-D c.d=option -D e.f=option --cmdenv COLOUR=red --times 3 -m a --memory=b
        --table tables/table.csv --dirs directory --archives packed.tar.gz"""
    actual, expected = assert_matches_mrjob(
        directory, JOBS, "in.txt", *options.split(), job="Settings"
    )
    counters = re.findall(r"^\t(\S+)\n\t\t(\S+)=(\d+)$", expected.stderr, re.MULTILINE)
    assert len(counters) == 2
    for group, name, amount in counters:
        assert f"{group},{name}\t{amount}\n" in actual.stderr


@pytest.mark.parametrize(
    "line",
    [
        "mr_word_freq_count",
        "mr_wc",
        "mr_count_lines_by_file",
        "mr_count_lines_right",
        "mr_most_used_word",
        "mr_most_used_word --stop-words-file in.txt.stop",
        "mr_next_word_stats",
        "mr_nick_nack_input_format",
        "mr_log_sampler --sample-size 99",
        "mr_grep -r local -e the",
        "mr_words_containing_u_freq_count -r local",
    ],
)
def test_bundled_example_matches_mrjob(line, directory, write_file):
    write_file("in.txt.stop", "the\n")
    name, *options = line.split()
    examples = Path(MRJOB.origin).with_name("examples")
    write_file("in.txt", TEXT.replace(b"\xe9", b"e"))  # grep would treat the file as binary
    assert_matches_mrjob(directory, examples / f"{name}.py", "in.txt", "more.txt.gz", *options)


def test_bundled_text_classifier_matches_mrjob(tmp_path):
    examples = Path(MRJOB.origin).with_name("examples")
    for index, path in enumerate(sorted((examples / "docs-to-classify").iterdir())):
        (tmp_path / path.name).write_bytes(
            path.read_bytes()[: 900 + index].decode(errors="ignore").encode()
        )

    def normalize_line(line):
        """Sort dict keys and round floats; both depend on the order of mrjob's parts."""
        fields = [
            json.loads(field, parse_float=lambda n: round(float(n), 6))
            for field in line.split(b"\t")
            if field
        ]
        return json.dumps(fields, sort_keys=True)

    assert_matches_mrjob(
        tmp_path,
        examples / "mr_text_classifier.py",
        *sorted(tmp_path.iterdir()),
        normalize_line=normalize_line,
    )


def test_single_phase_output_matches_mrjob(directory):
    mapped, _ = assert_matches_mrjob(directory, JOBS, "--mapper", job="CombinedOnce", stdin=TEXT)
    assert_matches_mrjob(
        directory, JOBS, "--combiner", "--step-num=0", job="CombinedOnce", stdin=mapped.stdout
    )
