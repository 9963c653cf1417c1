"""Each line is read exactly once, for any split boundaries."""

import mmap

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mrfast.errors import RecordError
from mrfast.formats.files import find_files
from mrfast.formats.text import TextInput
from mrfast.planner.task_planning import group_splits
from tests.model import split_line_records

BOM = b"\xef\xbb\xbf"
TOKENS = [b"\n", b"\r", b"\r\n", b"a", b"\0", "é".encode(), BOM, b"x" * 61, b"\n" * 70]


def open_sources(path, size=None):
    file_split = TextInput().create_split(find_files(path)[0])
    return [split.open() for task in group_splits([file_split], 1, size) for split in task]


def read_records(path, size=None):
    batches = (batch for source in open_sources(path, size) for batch in iter(source.next, []))
    return [record for batch in batches for record in batch]


@settings(max_examples=400)
@given(st.lists(st.sampled_from(TOKENS), max_size=30).map(b"".join), st.integers(1, 200))
def test_records_do_not_depend_on_split_size(write_file, data, size):
    assert read_records(write_file("in", data), size) == split_line_records(data)


@pytest.mark.parametrize("ending", [b"\n", b"\r\n", b"\r"])
def test_lines_of_any_length_are_read_across_batch_boundaries(write_file, ending):
    lengths = [*range(300), 20_000, 70_000, *[3] * 2000]
    data = b"".join(("é" if size % 7 else "").encode() + b"x" * size + ending for size in lengths)
    assert (
        read_records(write_file("in", data))
        == read_records(write_file("in", data), 4099)
        == split_line_records(data)
    )


@pytest.mark.parametrize("tail", [b"x", b"\n", b"\r", "é".encode()])
def test_file_ending_on_page_boundary_is_read_completely(write_file, tail):
    data = b"x" * (mmap.PAGESIZE - len(tail)) + tail
    assert read_records(write_file("in", data)) == split_line_records(data)


@pytest.mark.parametrize("invalid_bytes", [b"\xff", b"\xc3", b"\xed\xa0\x80", b"\xc0\x80"])
@pytest.mark.parametrize("size", [None, 7, 1000])
def test_invalid_utf8_rejects_only_the_affected_line(write_file, invalid_bytes, size):
    lines = ["é".encode()] * 700
    lines[0] = lines[300] = lines[301] = lines[699] = b"x" + invalid_bytes
    valid_count, locations = 0, []
    for source in open_sources(write_file("in", b"\r\n".join(lines)), size):
        while True:
            try:
                batch = source.next()
            except RecordError:
                locations.append(source.get_location(0))
                continue
            if not batch:
                break
            valid_count += len(batch)
    assert (valid_count, locations) == (696, ["line 1", "line 301", "line 302", "line 700"])
