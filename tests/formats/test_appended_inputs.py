"""Input files that change while the job runs. The mapper's first call changes the files."""

import gzip
import os

import pytest

import mrfast
from mrfast._native import _core
from mrfast.formats import input_resolver
from mrfast.formats.files import Decoding
from mrfast.frontends.sort.job import build_sort_plan
from tests.formats.reading import drain_source, get_values

FORMATS = {
    "text": ({}, b"a\nb\n", b"par", ["a", "b"]),
    "bytes": ({}, b"a\nb\n", b"par", [b"a", b"b"]),
    "keyvalue": ({}, b"a\t1\r\n", b"b\t2", ["1"]),
    "nlines": ({"lines": 5}, b"a\nb\n", b"\xc3", ["a", "b"]),
    "jsonl": ({}, b"1\n[2]\n", b'{"a": ', [1, [2]]),
    "csv": ({}, b"k,v\n1,a\n", b'2,"b\n3,c\n', [{"k": "1", "v": "a"}]),
    "delimited": ({"delimiter": ";;"}, b"a;;b;;", b"c;", ["a", "b"]),
    "fixed": ({"size": 2}, b"aabb", b"c", [b"aa", b"bb"]),
}


def append_bytes(path, data):
    with open(path, "ab") as file:
        file.write(data)


def run_with_change(path, change, **options):
    def mapper(_, value):
        if not os.path.exists(marker := f"{path}.changed"):
            open(marker, "w").close()
            change()
        yield None, value

    return get_values(mrfast.run(mrfast.Job(mapper=mapper), path, **options))


def plan_split(path, format="text", encoding="utf-8", **options):
    reader = input_resolver.InputResolver(
        format, options, Decoding(encoding, "strict"), lambda: None
    )
    (split,) = reader.iter_splits([path])
    return split


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("has_unfinished_record", [False, True])
def test_job_reads_only_records_that_were_complete_at_start(
    write_file, format, has_unfinished_record
):
    options, complete, unfinished, expected = FORMATS[format]
    path = write_file("log", complete + unfinished * has_unfinished_record)
    arguments = {"input_format": format, "input_options": options}
    assert run_with_change(path, lambda: append_bytes(path, complete), **arguments) == expected


@pytest.mark.parametrize("format", FORMATS)
def test_split_size_does_not_change_the_records(write_file, format):
    options, complete, unfinished, expected = FORMATS[format]
    path = write_file("log", complete + unfinished)
    split = plan_split(path, format, **options)
    append_bytes(path, b'x"\n' + complete)
    for size in range(1, split.size):
        assert [
            value
            for part in split.split_at(size)
            for value in get_values(drain_source(part.open()))
        ] == expected


@pytest.mark.parametrize("size", [65_536 + 4096, 100_001, 100_002])
def test_mapped_file_does_not_see_appended_bytes(write_file, size):
    path = write_file("log", b"a" * (size - 1) + b"\r")
    source = plan_split(path).open()
    append_bytes(path, b"\nb\nc\n")
    assert drain_source(source) == [(0, "a" * (size - 1))]


@pytest.mark.parametrize("workers", [1, 3])
def test_lines_appended_to_a_multi_split_file_are_not_read(write_file, workers):
    lines = [f"line {number}" for number in range(50_000)]
    path = write_file("log", "".join(f"{line}\n" for line in lines))
    options = {"workers": workers, "split_size": "100K"}
    assert run_with_change(path, lambda: append_bytes(path, b"more\n"), **options) == lines


def test_utf16_input_drops_a_line_with_an_incomplete_character(write_file):
    path = write_file("log", "a\nbc".encode("utf-16")[:-1])
    split = plan_split(path, encoding="utf-16")
    append_bytes(path, b"\0\n\0")
    assert get_values(drain_source(split.open())) == ["a"]


def test_appended_gzip_member_is_not_read(write_file):
    path = write_file("log.gz", gzip.compress(b"a\nb"))
    split = plan_split(path)
    append_bytes(path, gzip.compress(b"c\n"))
    assert get_values(drain_source(split.open())) == ["a"]


def test_sort_in_memory_drops_the_unfinished_line(write_file):
    path = write_file("log", b"b\na\npar" + b"tial\n")
    source = _core.SortedPartition(bytes(path), 7, 0, 1, 1 << 20, False)
    assert [line for line, _ in drain_source(source)] == [b"a", b"b"]


@pytest.mark.parametrize("is_output", [False, True])
def test_sort_fails_if_its_output_file_grows(write_file, is_output):
    path = write_file("log", b"b\na\n")
    split = plan_split(
        path, build_sort_plan(output_path=str(path) if is_output else None).input_format
    )
    append_bytes(path, b"c\n")
    assert split.has_changed() == is_output


@pytest.mark.parametrize("change", ["rewrite", "rewrite_end", "replace", "truncate"])
def test_rewrite_replacement_or_truncation_fails_the_job(write_file, change):
    data = b"line\n" * 2000
    path = write_file("log", data)

    def change_file():
        if change == "replace":
            os.replace(write_file("new", data * 2), path)
        else:
            contents = {"rewrite": b"x" + data, "rewrite_end": data[:-2] + b"xy\n", "truncate": b""}
            path.write_bytes(contents[change])

    with pytest.raises(mrfast.JobError, match="log changed"):
        run_with_change(path, change_file)


def test_append_fails_the_whole_file_format(write_file):
    path = write_file("log", b"a\n")
    with pytest.raises(mrfast.JobError, match="log changed"):
        run_with_change(path, lambda: append_bytes(path, b"b\n"), input_format="whole")


def test_append_to_the_last_of_many_files_is_ignored(write_file, tmp_path):
    paths = [write_file(f"logs/{index:04}", b"a\n") for index in range(2100)]
    records = run_with_change(tmp_path / "logs", lambda: append_bytes(paths[-1], b"b\n"))
    assert records == ["a"] * 2100


@pytest.mark.parametrize("is_recent", [False, True])
def test_only_recent_files_get_a_checksum_after_the_limit(write_file, monkeypatch, is_recent):
    monkeypatch.setattr(input_resolver, "MAX_IDLE_CHECKSUMS", 0)
    path = write_file("log", b"a\n")
    if not is_recent:
        os.utime(path, (1, 1))
    split = plan_split(path)
    append_bytes(path, b"b\n")
    assert split.has_changed() != is_recent
