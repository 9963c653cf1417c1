"""The guarantees of docs/limits.md: the memory bound, and an early error beyond each limit."""

import subprocess
import time
from contextlib import suppress

import psutil
import pytest

import mrfast
from tests.support import CLI_COMMAND, make_child_environment

MIB = 1 << 20


def run_with_peak_memory(*arguments):
    """Run the CLI, and return its stdout, its stderr and the peak PSS of its process tree."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    command = [*CLI_COMMAND, *map(str, arguments)]
    with psutil.Popen(command, env=make_child_environment(), text=True, **pipes) as process:
        peak = 0
        while process.poll() is None:
            with suppress(psutil.Error):
                tree = process, *process.children()
                peak = max(peak, sum(member.memory_full_info().pss for member in tree))
            time.sleep(0.01)
        return process.stdout.read(), process.stderr.read(), peak


@pytest.mark.unsanitized
@pytest.mark.parametrize("sort_values", [False, True])
def test_hot_key_stays_within_memory_limit(write_file, sort_values):
    line_count = 1400 if sort_values else 5000
    source = f"""
        sort_values = {sort_values}

        def mapper(offset, line):
            for _ in range(1000):
                yield "hot", line

        def reducer(key, values):
            yield key, sum(1 for value in values if len(value) == 100)
    """
    data = write_file(
        "in.txt", "".join(f"{number * 7919 % 5003:0100}\n" for number in range(line_count))
    )
    stdout, stderr, peak = run_with_peak_memory(
        "run", write_file("job.py", source), data, "--memory", "128M"
    )
    assert stdout == f"hot\t{line_count * 1000}\n", stderr
    assert 20 * MIB < peak < 128 * MIB


@pytest.mark.unsanitized
def test_oversized_line_is_rejected_within_memory_limit(write_file):
    data = write_file("in.txt", "short\n" + "x" * 100_000)
    with open(data, "r+b") as file:
        file.truncate(1 << 30)
    job = write_file("job.py", "def mapper(offset, line): yield len(line), 1")
    stdout, stderr, peak = run_with_peak_memory("run", job, data, "--memory", "128M")
    assert stdout == ""
    assert "in.txt, line 2: the line at byte 6 is over the record size limit of 256 MiB" in stderr
    assert peak < 128 * MIB


@pytest.mark.unsanitized
def test_parquet_output_stays_within_memory_limit(write_file, tmp_path):
    job = write_file("job.py", "def mapper(_, line): return ((n, line * 9) for n in range(1000))")
    data = write_file("in.txt", "".join(f"{number:030}\n" for number in range(600)))
    options = "--memory", "96M", "--output-format", "parquet", "-o", tmp_path / "out"
    _, stderr, peak = run_with_peak_memory("run", job, data, *options)
    assert mrfast.read(tmp_path / "out").to_arrow().nbytes > 150 * MIB, stderr
    assert peak < 96 * MIB


def test_record_larger_than_spill_buffer_is_shuffled(write_file):
    job = mrfast.Job(
        mapper=lambda offset, line: [(line, line)],
        reducer=lambda key, values: [(len(key), [value == key for value in values])],
    )
    data = write_file("in.txt", b"b" * (30 * MIB) + b"\na\n")
    assert list(mrfast.run(job, data, memory="64M")) == [(1, [True]), (30 * MIB, [True])]


@pytest.mark.unsanitized
@pytest.mark.parametrize("slice_step", [1, -1], ids=["key", "value"])
def test_oversized_key_or_value_fails_job(write_file, slice_step):
    job = mrfast.Job(mapper=lambda offset, line: [(bytes(1025 * MIB), 1)[::slice_step]], reducers=1)
    with pytest.raises(mrfast.JobError, match=r"line 1: .* size limit of 1 GiB"):
        mrfast.run(job, write_file("in.txt", "a\n"))


@pytest.mark.parametrize("slice_step", [1, -1], ids=["key", "value"])
def test_nesting_depth_limit_is_enforced(write_file, slice_step):
    def build_nested_tuple(depth):
        item = 1
        for _ in range(depth):
            item = (item,)
        return item

    job = mrfast.Job(
        mapper=lambda offset, line: [(build_nested_tuple(int(line)), 1)[::slice_step]], reducers=1
    )
    assert list(mrfast.run(job, write_file("in.txt", "200\n"))) == [
        (build_nested_tuple(200), 1)[::slice_step]
    ]
    with pytest.raises(mrfast.JobError, match=r"line 1: .* nesting limit of 200"):
        mrfast.run(job, write_file("in.txt", "201\n"))


@pytest.mark.parametrize("split_size", [None, 2], ids=["one task", "two tasks"])
def test_counter_limit_is_enforced(write_file, split_size):
    def mapper(offset, line):
        for number in range(50_000 + len(line) - 1):
            mrfast.count(f"{line} {number}")

    job = mrfast.Job(mapper=mapper)
    result = mrfast.run(job, write_file("in.txt", "a\nb\n"), split_size=split_size)
    assert result.counters["a 0"] == result.counters["b 49999"] == 1
    with pytest.raises(mrfast.JobError, match="exceeds the limit of 100,000 counters"):
        mrfast.run(job, write_file("in.txt", "a\nbb\n"), split_size=split_size, max_bad_records=9)


def test_reducer_count_above_limit_is_rejected(write_file):
    with pytest.raises(mrfast.UsageError, match="from 1 to 10000"):
        mrfast.run(mrfast.Job(), write_file("in.txt", "a\n"), reducers=10_001)


def test_reducer_output_may_exceed_input_record_limit():
    job = mrfast.Job(reducer=lambda key, sizes: [(key, bytes(sum(sizes)))])
    assert [len(value) for _, value in mrfast.run(job, [257 * MIB])] == [257 * MIB]


@pytest.mark.unsanitized
def test_value_size_limit_applies_to_compiled_reducer(tmp_path):
    def reducer(key, sizes):
        chunk = "x" * sum(sizes)
        yield key, [{"all": chunk * 6}]

    job = mrfast.Job(reducer=reducer)
    with pytest.raises(mrfast.JobError, match="over the size limit of 1 GiB"):
        mrfast.run(job, [171 * MIB], memory="8G", workers=1, output=tmp_path / "out")
