"""`mrfast sort` without key options, compared with `LC_ALL=C sort`."""

import os
import random
import resource
from functools import partial
from itertools import groupby

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mrfast._native import _core
from mrfast.frontends.sort.job import build_sort_plan
from tests.support import TINY_BUDGET, run_cli, run_command, run_with_tiny_budget


def run_gnu_sort(*paths):
    return run_command("sort", *paths, env={**os.environ, "LC_ALL": "C"}).stdout


def generate_lines(count, seed):
    rng = random.Random(seed)
    return [rng.randbytes(rng.randrange(40)).replace(b"\n", b"") for _ in range(count)]


@settings(max_examples=30)
@given(st.lists(st.sampled_from([b"\n", b"\n", b"\r", b"\0", b"\xff", b"a", b"same start "])))
def test_arbitrary_bytes_sort_like_gnu_sort(write_file, chunks):
    path = write_file("in", b"".join(chunks) * 9)
    lines = run_with_tiny_budget(build_sort_plan(), path, split_size=500)
    assert b"".join(line + b"\n" for line, _ in lines) == run_gnu_sort(path)


@pytest.mark.parametrize(
    "reorder_lines",
    [list, sorted, lambda lines: sorted(lines)[::-1], lambda lines: [b"x" * 70 + s for s in lines]],
    ids=["random", "sorted", "reversed", "shared prefix"],
)
def test_sort_with_many_runs_and_key_ranges_is_ordered(write_file, reorder_lines):
    lines = reorder_lines(generate_lines(30_000, 1) * 2)
    budget = TINY_BUDGET._replace(task_memory=1 << 20, fan_in=4)
    result = run_with_tiny_budget(
        build_sort_plan(), write_file("in", b"\n".join(lines) + b"\n"), budget=budget
    )
    assert [line for line, _ in result] == sorted(lines)
    assert result.counters["MERGE_PASSES"] > 0
    assert result.counters["TOTAL_LAUNCHED_REDUCES"] > 1


def test_sort_writes_to_stdout_or_replaces_an_input(write_file, tmp_path):
    first_input = write_file("one", b"\xef\xbb\xbf" + b"\n".join(generate_lines(40_000, 2)))
    second_input = write_file("other", b"no final newline")
    first_input.chmod(0o640)
    (tmp_path / "link").symlink_to(first_input)
    expected = run_gnu_sort(first_input, second_input)
    assert run_cli("sort", first_input, second_input).stdout == expected
    assert run_cli("sort", first_input, second_input, "-o", "/dev/stdout").stdout == expected
    assert (
        run_cli(
            "sort", first_input, second_input, "-o", tmp_path / "link", "--memory", "64M"
        ).returncode
        == 0
    )
    assert (first_input.read_bytes(), first_input.stat().st_mode & 0o777) == (expected, 0o640)
    assert sorted(os.listdir(tmp_path)) == ["link", "one", "other"]


def test_empty_input_produces_empty_file(write_file, tmp_path):
    assert run_cli("sort", write_file("in", b""), "-o", tmp_path / "out").returncode == 0
    assert (tmp_path / "out").read_bytes() == b""


def read_sorted_ranges(path, count, memory, unique):
    ranges = (
        _core.SortedPartition(bytes(path), path.stat().st_size, index, count, memory, unique)
        for index in range(count)
    )
    return [[line for batch in iter(source.next, []) for line, _ in batch] for source in ranges]


@settings(max_examples=60)
@given(
    st.lists(st.sampled_from([b"\n", b"\n", b"\r", b"\0", b"\xff" * 8, b"a", b"same start " * 7])),
    st.sampled_from([1, 500]),
    st.integers(1, 5),
    st.sampled_from([0, 1 << 20]),
    st.booleans(),
)
def test_in_memory_ranges_match_gnu_sort_at_any_memory_limit(
    write_file, chunks, repeat_count, count, memory, unique
):
    path = write_file("in", b"".join(chunks) * repeat_count)
    ranges = read_sorted_ranges(path, count, memory, unique)
    if unique:
        ranges = [[line for line, _ in groupby(lines_in_range)] for lines_in_range in ranges]
    expected = run_gnu_sort(*["-u"] * unique, path)
    assert (
        b"".join(line + b"\n" for lines_in_range in ranges for line in lines_in_range) == expected
    )


@pytest.mark.parametrize(
    "lines",
    [generate_lines(20_000, 3), [b"the same line"] * 20_000, [b"even", b"odds"] * 10_240],
    ids=["random", "equal", "periodic"],
)
@pytest.mark.parametrize("memory", [0, 1 << 20])
def test_in_memory_ranges_are_balanced(write_file, lines, memory):
    ranges = read_sorted_ranges(write_file("in", b"\n".join(lines) + b"\n"), 4, memory, False)
    assert [line for lines_in_range in ranges for line in lines_in_range] == sorted(lines)
    assert all(0.2 < len(lines_in_range) / len(lines) < 0.3 for lines_in_range in ranges)


@pytest.mark.parametrize(("task_memory", "spills"), [(64 << 20, False), (1 << 20, True)])
def test_input_spills_only_if_it_exceeds_task_memory(write_file, task_memory, spills):
    lines = generate_lines(100_000, 4)
    path = write_file("in", b"\n".join(lines) + b"\n")
    result = run_with_tiny_budget(
        build_sort_plan(), path, budget=TINY_BUDGET._replace(task_memory=task_memory)
    )
    assert [line for line, _ in result] == sorted(lines)
    assert (result.counters["SPILLS"] > 0) is spills


def test_large_parts_are_concatenated_in_order(write_file, tmp_path):
    lines = [b"%07d" % number + b"." * 992 for number in range(70_000)]
    path = write_file("in", b"\n".join(reversed(lines)))
    assert run_cli("sort", path, "-o", path, "--workers", "2").returncode == 0
    assert path.read_bytes().splitlines() == lines


def test_concatenation_failure_names_output_and_preserves_old_file(write_file):
    path = write_file("in", b"".join(b"%099d\n" % number for number in range(200_000)))
    old_output = write_file("old", b"kept")
    limit = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (15 << 20, 15 << 20))
    done = run_cli("sort", "-q", path, "-o", old_output, "--workers", "2", preexec_fn=limit)
    assert (done.returncode, done.stderr) == (1, f"mrfast: {old_output}: File too large\n")
    assert old_output.read_bytes() == b"kept"
