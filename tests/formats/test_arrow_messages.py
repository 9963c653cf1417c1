"""Arrow messages are read as pyarrow reads them, and errors name the corrupt file."""

import os
import struct
from unittest import mock

import pyarrow as pa
import pytest

import mrfast
from mrfast.formats.arrow_input import ArrowInput
from mrfast.formats.files import find_files
from mrfast.formats.input import decode_memory
from mrfast.formats.table import arrow_decompression
from tests.formats.reading import read_input


def write_stream(path, batches, **options):
    with pa.ipc.new_stream(path, batches[0].schema, options=pa.ipc.IpcWriteOptions(**options)) as w:
        for batch in batches:
            w.write_batch(batch)
    return path


def iter_batches(path):
    return (batch[0] for batch in ArrowInput().create_split(find_files(path)[0]).read_batches())


@pytest.mark.parametrize("compression", ["lz4", "zstd"])
@pytest.mark.parametrize("emits_deltas", [False, True])
@pytest.mark.parametrize("decode_bytes", [300, 6000])
def test_superseded_dictionaries_release_their_file_descriptors(
    tmp_path, monkeypatch, compression, emits_deltas, decode_bytes
):
    words = [f"{index:0200}" for index in range(60)]
    dictionaries = [words[0 if emits_deltas else index : index + 1] for index in range(len(words))]
    batches = [
        pa.record_batch({"word": pa.DictionaryArray.from_arrays([len(values) - 1], values)})
        for values in dictionaries
    ]
    options = {"compression": compression, "emit_dictionary_deltas": emits_deltas}
    path = write_stream(tmp_path / "a.arrows", batches, **options)
    monkeypatch.setattr(decode_memory, "_decode_memory", decode_bytes)
    actual, descriptor_counts = [], []
    for batch in iter_batches(path):
        actual += batch["word"].to_pylist()
        descriptor_counts.append(len(os.listdir("/proc/self/fd")))
    assert actual == words
    assert max(descriptor_counts) - descriptor_counts[0] <= 3


@pytest.mark.parametrize("compression", [None, "lz4", "zstd"])
def test_small_batches_are_not_parsed_in_python(tmp_path, monkeypatch, compression):
    batches = [pa.record_batch({"n": [index]}) for index in range(20)]
    path = write_stream(tmp_path / "a.arrows", batches, compression=compression)
    spy = mock.Mock(wraps=arrow_decompression.CompressedMessage)
    monkeypatch.setattr(arrow_decompression, "CompressedMessage", spy)
    monkeypatch.setattr(decode_memory, "_decode_memory", 30_000)
    assert list(iter_batches(path)) == batches
    assert not spy.called
    # The compressed body is small too, but decompresses to more than the decode memory.
    write_stream(path, [pa.record_batch({"n": [0] * 5000})], compression=compression)
    assert sum(map(len, iter_batches(path))) == 5000
    assert spy.called == bool(compression)


@pytest.mark.parametrize("is_nested", [False, True])
def test_corrupt_run_end_encoded_values_are_not_copied(tmp_path, monkeypatch, is_nested):
    array = pa.RunEndEncodedArray.from_arrays([100, 200, 300], ["a" * 111, "b" * 111, "c" * 111])
    array = pa.StructArray.from_arrays([array], ["runs"]) if is_nested else array
    path = write_stream(tmp_path / "a.arrows", [pa.record_batch({"column": array})])
    offsets, corrupt_offsets = (struct.pack("<3i", n, 222, 333) for n in (111, 1 << 30))
    path.write_bytes(path.read_bytes().replace(offsets, corrupt_offsets))
    monkeypatch.setattr(decode_memory, "_decode_memory", 600)
    with pytest.raises(mrfast.JobError, match=r"a\.arrows: .*Offset invariant failure"):
        read_input(path, "arrow")


@pytest.mark.parametrize("decode_bytes", [30, 1 << 30])
def test_each_corrupt_byte_yields_all_rows_or_an_error(tmp_path, monkeypatch, decode_bytes):
    batch = pa.record_batch({"text": ["a", None, "c"]})
    content = write_stream(path := tmp_path / "a.arrows", [batch], compression="zstd").read_bytes()
    monkeypatch.setattr(decode_memory, "_decode_memory", decode_bytes)
    errors = []
    for index in range(batch.schema.serialize().size, len(content)):
        path.write_bytes(content[:index] + bytes([content[index] ^ 0x80]) + content[index + 1 :])
        try:
            rows = [row for part in iter_batches(path) for row in part.to_pylist()]
        except mrfast.errors.InputError as error:
            errors.append(str(error))
        else:
            assert len(rows) == len(batch)
    assert len(errors) > 100
    assert all("a.arrows" in error for error in errors)
