"""The list of input files stays within --memory, and packing it changes no result."""

import gzip
import os
import random
import re

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import mrfast
from mrfast.coordinator import input_memory
from mrfast.formats.input import packed_lists
from mrfast.formats.input.packed_lists import BATCH_ITEMS, PackedList
from mrfast.tasks.memory_budget import MIB
from tests.faults.test_limits import run_with_peak_memory
from tests.support import run_cli


@pytest.fixture
def packed_batches(monkeypatch):
    """Make every list pack from its first batch on, and return the batches that were packed."""
    batches, pack = [], packed_lists._BatchPickler.pack_items

    def record_batch(self, items):
        batches.append(pack(self, items))
        return batches[-1]

    monkeypatch.setattr(input_memory, "UNPACKED_FRACTION", 0)
    monkeypatch.setattr(packed_lists._BatchPickler, "pack_items", record_batch)
    return batches


def link_files(directory, source, file_count):
    """Create `file_count` hard links to `source`.

    Hard links are fast to create, and ext4 allows 65,000 links per file.
    """
    directory.mkdir()
    for index in range(file_count):
        os.link(source, directory / f"{index}.txt")
    return directory


@pytest.mark.parametrize("max_unpacked", [0, 600, 10_000])
def test_packed_list_equals_a_list(max_unpacked):
    expected = [(index, f"name{index}") for index in range(4 * BATCH_ITEMS + 3)]
    items = PackedList(max_unpacked)
    items.extend(expected)
    assert items.is_packed == (max_unpacked < len(expected))
    assert (list(items), len(items)) == (expected, len(expected))
    for index in 0, BATCH_ITEMS, -1, slice(1), slice(250, 1030, 7):
        assert items[index] == expected[index]


@pytest.mark.parametrize("split_size", [None, 200_000])
def test_packed_inputs_keep_their_order(split_size, packed_batches, write_file, tmp_path):
    generator, expected = random.Random(1), []
    for index in range(3 * BATCH_ITEMS):
        # The large files are split into several tasks, or decompressed by the coordinator.
        line_count = 20_000 if index in (300, 301) else generator.randrange(3)
        lines = [f"{index} {generator.random()}" for _ in range(line_count)]
        data = "".join(f"{line}\n" for line in lines).encode()
        write_file(
            *((f"in/{index:04}.gz", gzip.compress(data)) if index % 2 else (f"in/{index:04}", data))
        )
        expected += lines
    job = mrfast.Job(mapper=lambda _, line: [(line, None)])
    inputs = tmp_path / "in", iter(["from an iterator"]), tmp_path / "in"
    result = mrfast.run(job, *inputs, workers=2, split_size=split_size)
    assert [line for line, _ in result] == [*expected, "from an iterator", *expected]
    assert len(packed_batches) >= 6


def test_partition_type_depends_on_files_after_a_packed_batch(packed_batches, tmp_path):
    pq.write_table(pa.table({"n": [1]}), tmp_path / "source")
    for shop, file_count in ("1", BATCH_ITEMS + 1), ("x", 1):
        (tmp_path / "sales").mkdir(exist_ok=True)
        link_files(tmp_path / f"sales/shop={shop}", tmp_path / "source", file_count)
    job = mrfast.Job(mapper=lambda _, row: [(row["shop"], None)], input_format="parquet")
    assert {shop for shop, _ in mrfast.run(job, tmp_path / "sales")} == {"1", "x"}
    assert packed_batches


def test_overwrite_detects_output_part_among_packed_inputs(packed_batches, write_file, tmp_path):
    output, lines = tmp_path / "out", write_file("lines", "a\n")
    mrfast.run(mrfast.Job(), lines, output=output)
    other_inputs = link_files(tmp_path / "in", lines, BATCH_ITEMS)
    with pytest.raises(mrfast.UsageError, match="contains the input"):
        mrfast.run(mrfast.Job(), output, other_inputs, output=output, overwrite=True)
    assert packed_batches


@pytest.mark.unsanitized
def test_many_files_stay_within_memory_limit(write_file, tmp_path):
    directory = link_files(tmp_path / "in", write_file("line", "a\n"), 5000)
    source = """
        def mapper(_, line): yield line, 1
        def reducer(line, ones): yield line, sum(ones)
    """
    job = write_file("job.py", source)
    stdout, stderr, peak = run_with_peak_memory("run", job, *[directory] * 12, "--memory", "64M")
    assert stdout == "a\t60000\n", stderr
    assert peak < 64 * MIB


def test_too_many_input_files_error_states_minimum_memory(write_file, tmp_path):
    directory = link_files(tmp_path / "in", write_file("line", "a\n"), 5000)
    # The first task fails, so that an accepted job ends quickly.
    options = "-input", directory, "-output", tmp_path / "out", "-mapper", "false"
    task_error = "(false) exited with status 1"
    assert task_error in run_cli("streaming", *options, "--memory", "64M").stderr

    options = "-input", directory, *options
    process = run_cli("streaming", *options, "--memory", "64M")
    assert process.returncode == 2
    match = re.search(r"10,000 input files need a --memory of (9\dM) or more", process.stderr)
    assert match, process.stderr
    assert task_error in run_cli("streaming", *options, "--memory", match[1]).stderr
