"""Grouping and ordering must not depend on the process, the locale or the input splits."""

import pytest

import mrfast
from tests.support import make_child_environment, read_parts, run_cli

pytestmark = pytest.mark.parametrize(
    "options",
    [{"workers": 1}, {"workers": 4, "split_size": 5}, {"split_size": 3, "no_compile": True}],
    ids=["one split", "many splits", "interpreted"],
)


def collect_values(key, values):
    yield key, list(values)


def test_key_containing_none_goes_to_one_reducer(write_file, options):
    job = mrfast.Job(
        mapper=lambda offset, line: [(("k", None), 1)], reducer=collect_values, reducers=3
    )
    assert list(mrfast.run(job, write_file("in.txt", "\n" * 40), **options)) == [
        (("k", None), [1] * 40)
    ]


@pytest.mark.parametrize("locale", ["C", "C.UTF-8", "en_US.UTF-8"])
def test_key_order_is_independent_of_locale(write_file, options, locale):
    job = write_file(
        "job.py", "def mapper(_, line): yield line, 1\ndef reducer(k, v): yield k, sum(v)"
    )
    split_size = options.get("split_size", 99)
    environment = make_child_environment(LC_ALL=locale)
    process = run_cli(
        "run",
        job,
        write_file("in.txt", "b\nB\nb\nB\n"),
        "--split-size",
        split_size,
        env=environment,
    )
    assert process.stdout == b"B\t2\nb\t2\n"


def test_values_sort_as_numbers(write_file, options):
    job = mrfast.Job(
        mapper=lambda _, line: [("k", int(line))], reducer=collect_values, sort_values=True
    )
    assert list(mrfast.run(job, write_file("in.txt", "30\n4\n100\n"), **options)) == [
        ("k", [4, 30, 100])
    ]


def test_a_value_is_copied_when_it_is_yielded(write_file, options):
    def mapper(offset, line):
        items = []
        for number in range(3):
            items.append(number)
            yield line, items

    result = mrfast.run(
        mrfast.Job(mapper=mapper, reducer=collect_values), write_file("in.txt", "k\n"), **options
    )
    assert list(result) == [("k", [[0], [0, 1], [0, 1, 2]])]


@pytest.mark.parametrize("data", ["", "a\nb\nc\nd\n"], ids=["no records", "no pairs"])
def test_empty_reduce_input_succeeds(write_file, tmp_path, options, data):
    job = mrfast.Job(mapper=lambda offset, line: None, reducer=collect_values)
    mrfast.run(job, write_file("in.txt", data), output=tmp_path / "out", **options)
    assert read_parts(tmp_path / "out") == b""
    assert (tmp_path / "out" / "_SUCCESS").exists()
