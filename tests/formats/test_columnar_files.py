"""Parquet and Arrow files that are empty, concatenated, truncated or misnamed."""

import gzip

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import mrfast
from tests.formats.reading import read_input
from tests.support import run_cli

FIRST = pa.table({"n": range(50), "word": pa.array(["a", "b"] * 25).dictionary_encode()})
SECOND = pa.table({"n": range(50, 100), "word": pa.array(["c", "d"] * 25).dictionary_encode()})
END_MARKER_BYTES = 8


def serialize_table(table, format_name="stream", **options):
    sink = pa.BufferOutputStream()
    if format_name == "parquet":
        pq.write_table(table, sink, **options)
    else:
        new_writer = pa.ipc.new_stream if format_name == "stream" else pa.ipc.new_file
        with new_writer(sink, table.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
            writer.write_table(table, 20)
    return sink.getvalue().to_pybytes()


def enumerate_rows(*tables):
    return list(enumerate(row for table in tables for row in table.to_pylist()))


@pytest.mark.parametrize("name", ["a.parquet", "a.arrow"])
def test_zero_byte_file_is_an_error(write_file, name):
    path = write_file(name, b"")
    for job in (mrfast.Job(), mrfast.Job(batch_mapper=lambda batch: None)):
        for source in (path, f"local://{path}"):
            with pytest.raises(mrfast.JobError, match=f"{name}: the file has 0 bytes"):
                mrfast.run(job, source)
    job_file = write_file("job.py", "def mapper(_, row): pass")
    assert "0 bytes" in run_cli("run", job_file, "-", "--input-format", name[2:], input=b"").stderr


@pytest.mark.parametrize("options", [{}, {"compression": "zstd"}, {"use_legacy_format": True}])
def test_concatenated_streams_yield_all_rows(write_file, options):
    other = pa.table({"other": [1.5]})
    tables = FIRST, FIRST[:0], SECOND, other
    path = write_file("a.arrows", b"".join(serialize_table(table, **options) for table in tables))
    for split_size in (97, 1000, 1 << 20):
        assert read_input(path, "arrow", split_size) == enumerate_rows(*tables)


def test_end_marker_is_optional(write_file):
    data = serialize_table(FIRST)[:-END_MARKER_BYTES] + serialize_table(SECOND)[:-END_MARKER_BYTES]
    assert read_input(write_file("a.arrows", data), "arrow") == enumerate_rows(FIRST, SECOND)


@pytest.mark.parametrize("options", [{}, {"emit_dictionary_deltas": True}])
def test_later_split_sees_replaced_and_extended_dictionaries(write_file, options):
    chunks = [pa.array(list(letters) * 10).dictionary_encode() for letters in ("a", "ab", "cd")]
    table = pa.table({"word": pa.chunked_array(chunks)})
    assert read_input(
        write_file("a.arrows", serialize_table(table, **options)), "arrow", 99
    ) == enumerate_rows(table)


@pytest.mark.parametrize("garbage", [b"\n", bytes(4), bytes(64), b"some more text", b"\xff" * 12])
@pytest.mark.parametrize("format_name", ["stream", "file"])
def test_trailing_garbage_is_an_error(write_file, format_name, garbage):
    with pytest.raises(mrfast.JobError, match=r"a\.arrow: .*(at byte|extra bytes)"):
        read_input(write_file("a.arrow", serialize_table(FIRST, format_name) + garbage), "arrow")


def test_truncation_within_a_message_is_an_error(write_file):
    data = serialize_table(FIRST[:3])
    source = pa.BufferReader(data)
    boundaries = {source.tell() for _ in pa.ipc.MessageReader.open_stream(source)}
    for size in set(range(1, len(data))) - boundaries:
        with pytest.raises(mrfast.JobError, match="truncated"):
            read_input(write_file("a.arrows", data[:size]), "arrow")


@pytest.mark.parametrize(("format_name", "suffix"), [("file", "arrow"), ("parquet", "parquet")])
@pytest.mark.parametrize("tables", [(FIRST, FIRST), (FIRST[:1], SECOND), (FIRST, FIRST[:0])])
def test_concatenated_files_with_footers_are_an_error(write_file, format_name, suffix, tables):
    first, second = (serialize_table(table, format_name) for table in tables)
    with pytest.raises(mrfast.JobError, match=f"a second file starts at byte {len(first)};"):
        read_input(write_file(f"a.{suffix}", first + second), suffix)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.parquet", serialize_table(FIRST, "file"), "an Arrow IPC file"),
        ("a.arrow", serialize_table(FIRST, "parquet"), "a Parquet file"),
        ("a.parquet", gzip.compress(serialize_table(FIRST, "parquet")), "gzip"),
    ],
    ids=["arrow", "parquet", "gzip"],
)
def test_error_names_the_actual_format(write_file, name, content, message):
    with pytest.raises(mrfast.JobError, match=f"{name}: the input is .*{message}"):
        mrfast.run(mrfast.Job(), write_file(name, content))


def test_parquet_file_with_page_codec_suffix_is_read(tmp_path):
    codecs = {"gzip": "gzip", "gz": "gzip", "snappy": "snappy", "zstd": "zstd", "lz4": "lz4"}
    codecs |= {"br": "brotli", "brotli": "brotli"}
    for suffix, codec in codecs.items():
        pd.DataFrame({"n": [1]}).to_parquet(tmp_path / f"df.parquet.{suffix}", compression=codec)
    result = mrfast.run(mrfast.Job(), tmp_path, f"local://{tmp_path}")
    assert list(result) == [(0, {"n": 1})] * 2 * len(codecs)


def test_row_group_shorter_than_its_footer_row_count_is_an_error(write_file):
    content = serialize_table(pa.table({"n": range(77)}), "parquet")
    footer_offset = len(content) - 8 - int.from_bytes(content[-8:-4], "little")
    # Thrift's encodings of an i64 field with the values 77 and 78.
    footer = content[footer_offset:].replace(b"\x16\x9a\x01", b"\x16\x9c\x01")
    with pytest.raises(mrfast.JobError, match="expected 78 rows, but decoded 77"):
        read_input(write_file("a.parquet", content[:footer_offset] + footer), "parquet")
