"""SequenceFiles without Hadoop; tests/interop checks compatibility with Hadoop."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mrfast
from mrfast.errors import MrfastError
from mrfast.formats import SequenceFileInput, SequenceFileOutput
from mrfast.formats.compression.hadoop_codecs import HADOOP_CODECS_BY_NAME
from mrfast.formats.files import find_files
from tests.support import run_cli

SYNC = bytes(range(16))
HEADER = (
    b"SEQ\x06\x19org.apache.hadoop.io.Text\x21org.apache.hadoop.io.VIntWritable" + bytes(6) + SYNC
)
PAIRS = [(f"key é {n}", n * n - 999) for n in range(60_000)]


def encode_record(key, value):
    return (len(key) + len(value)).to_bytes(4) + len(key).to_bytes(4) + key + value


def write_sequence_file(directory, pairs, **options):
    job = mrfast.Job(mapper_final=lambda: pairs, output_format=SequenceFileOutput(**options))
    (directory / "empty").touch()
    mrfast.run(job, directory / "empty", output=directory / "out")
    return directory / "out" / "part-00000"


def read_pairs(path, *split_sizes):
    (file,) = find_files(path)
    remainder, splits = SequenceFileInput().create_split(file), []
    for size in split_sizes:
        first, remainder = remainder.split_at(min(size, remainder.size))
        splits += [first] * bool(first.size)
    sources = [split.open() for split in (*splits, remainder) if split.size]
    return [pair for source in sources for batch in iter(source.next, []) for pair in batch]


def test_documented_encoding_is_read_at_every_split_offset(write_file):
    sync_marker = b"\xff" * 4 + SYNC
    body = (
        sync_marker
        + encode_record(b"\x01a", b"\x8f\x80")
        + sync_marker
        + sync_marker
        + encode_record(b"\x00", b"\x87\x70")
        + sync_marker
    )
    path = write_file("in", HEADER + body)
    for first in range(1, len(HEADER + body)):
        assert read_pairs(path, first, 1, 7) == [("a", 128), ("", -113)]


@pytest.mark.parametrize("codec", [None, *HADOOP_CODECS_BY_NAME])
@pytest.mark.parametrize("blocks", [True, False])
def test_pairs_round_trip_with_each_codec(codec, blocks, tmp_path):
    pairs = PAIRS if codec is None or (blocks and codec != "bzip2") else PAIRS[:300]
    path = write_sequence_file(tmp_path, pairs, codec=codec, blocks=blocks)
    assert read_pairs(path, *[path.stat().st_size // 5] * 4) == pairs


def test_cli_writes_and_reads_sequence_files(write_file, tmp_path):
    job = write_file("job.py", "def mapper(key, value):\n    yield value, [key]")
    run_cli(
        "run",
        job,
        write_file("in", "a\n"),
        "--output-format",
        "sequencefile",
        "-o",
        tmp_path / "out",
    )
    process = run_cli("run", job, tmp_path / "out", "--input-format", "sequencefile")
    assert process.stdout == b'[0]\t["a"]\n', process.stderr


def test_empty_sequence_file_round_trips(tmp_path):
    assert read_pairs(write_sequence_file(tmp_path, [], codec="gzip")) == []


@pytest.mark.parametrize(
    ("pairs", "options", "message"),
    [
        ([(1, 1), (1, 0.5)], {}, "value 0.5 does not fit the LongWritable"),
        ([(2**31, 1)], {"key": "IntWritable"}, "key 2147483648 does not fit the IntWritable"),
        ([(1, 1e300)], {"value": "FloatWritable"}, "does not fit the FloatWritable"),
        ([("\ud800", 1)], {}, "does not fit the Text"),
        ([], {"key": "String"}, "does not support 'String'"),
    ],
)
def test_value_outside_the_writable_type_is_rejected(pairs, options, message, tmp_path):
    with pytest.raises(MrfastError, match=message):
        write_sequence_file(tmp_path, pairs, **options)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"plain text\n", "in: the input is not a SequenceFile"),
        (HEADER[:-3], "in: the SequenceFile header is corrupt or truncated"),
        (
            HEADER.replace(b"VInt", b"Mine"),
            "in: unsupported Writable org.apache.hadoop.io.MineWritable",
        ),
        (
            HEADER + encode_record(b"\x01a", b"\x01")[:-1],
            "in, the record at byte 86: the data is corrupt or truncated",
        ),
        (HEADER + b"\xff" * 4 + bytes(16), "at byte 86: the sync marker differs"),
        (HEADER + encode_record(b"\x01ab", b"\x01"), "does not match the type in the header"),
    ],
    ids=range(6),
)
def test_corruption_fails_despite_max_bad_records(data, message, write_file):
    with pytest.raises(MrfastError, match=message):
        mrfast.run(
            mrfast.Job(), write_file("in", data), input_format="sequencefile", max_bad_records=9
        )


def test_text_that_is_not_utf8_is_a_bad_record(write_file):
    path = write_file(
        "in", HEADER + b"".join(encode_record(b"\x01%c" % n, b"\x01") for n in b"a\xffb")
    )
    with pytest.raises(mrfast.JobError, match="record at byte 97: a Text is not valid UTF-8"):
        mrfast.run(mrfast.Job(), path, input_format="sequencefile")
    result = mrfast.run(mrfast.Job(), path, input_format="sequencefile", max_bad_records=1)
    assert list(result) == [("a", 1), ("b", 1)]


@pytest.mark.parametrize("codec", [None, "snappy", "lz4"])
def test_any_changed_byte_yields_pairs_or_an_error(codec, tmp_path):
    intact = write_sequence_file(tmp_path, PAIRS[:9], codec=codec).read_bytes()

    @settings(max_examples=150)
    @given(st.integers(0, len(intact) - 1), st.integers(0, 255))
    def check_corrupted_copy(offset, byte):
        (tmp_path / "changed").write_bytes(intact[:offset] + bytes([byte]) + intact[offset + 1 :])
        try:
            assert len(read_pairs(tmp_path / "changed")) <= 9
        except (MrfastError, OSError) as error:
            assert str(error)

    check_corrupted_copy()
