"""Hadoop and mrfast read each other's SequenceFiles."""

import shlex

import pytest

import mrfast
from mrfast.formats.compression.hadoop_codecs import HADOOP_CODECS
from mrfast.formats.sequence_file import SequenceFileOutput
from tests.interop.test_streaming import read_decompressed_parts
from tests.support import run_cli

BYTES = [0, 1, -1, 127, -112, -113, -128]
SHORTS = [*BYTES, 128, 255, 256, -257, 32767, -32768]
INTS = [*SHORTS, 2**31 - 1, -(2**31)]
LONGS = [*INTS, 2**56, 2**63 - 1, -(2**63)]
# Maps each value to the result of Java's toString().
SAMPLES = {
    "NullWritable": {None: "(null)"},
    "BooleanWritable": {True: "true", False: "false"},
    **{
        f"{name}Writable": {number: str(number) for number in numbers}
        for name, numbers in {
            "Byte": BYTES,
            "Short": SHORTS,
            "Int": INTS,
            "VInt": INTS,
            "Long": LONGS,
            "VLong": LONGS,
        }.items()
    },
    "FloatWritable": {0.5: "0.5", -3.0: "-3.0", 1e10: "1.0E10", float("inf"): "Infinity"},
    "DoubleWritable": {0.1: "0.1", -1e7: "-1.0E7", 0.001: "0.001", 1.5e-300: "1.5E-300"},
    "Text": {text: text for text in ("", "a", "é日本😀", "long" * 100)},
    "BytesWritable": {data: data.hex(" ") for data in (b"", b"\0\xff", b"abc")},
}
# Hadoop's zstd needs its native library.
CODECS = [name for name in HADOOP_CODECS if name != "ZStandardCodec"]
COMPRESSIONS = [("NONE", "DefaultCodec"), *((u, c) for u in ("RECORD", "BLOCK") for c in CODECS)]


def generate_pairs(compression_type, codec):
    count = 200 if (compression_type, codec) == ("RECORD", "BZip2Codec") else 3000
    # The one large value spans several Snappy and LZ4 chunks.
    return [(n, f"value {n * n} " * (40_000 if n == 77 else n % 40)) for n in range(count)]


def flatten_pairs(pairs):
    return [str(field) for pair in pairs for field in pair]


@pytest.mark.parametrize("writable", SAMPLES)
def test_writable_round_trips_through_hadoop(writable, hadoop, tmp_path):
    samples, path = SAMPLES[writable], tmp_path / "hadoop"
    texts = flatten_pairs((text, text) for text in samples.values())
    hadoop.send_request("write", path, writable, writable, "NONE", "DefaultCodec", *texts)
    pairs = list(mrfast.run(mrfast.Job(), path, input_format="sequencefile"))
    assert repr(pairs) == repr([(value, value) for value in samples])

    job = mrfast.Job(output_format=SequenceFileOutput(key=writable, value=writable))
    mrfast.run(job, path, input_format="sequencefile", output=tmp_path / "mrfast")
    assert hadoop.send_request("read", tmp_path / "mrfast" / "part-00000") == [
        writable,
        writable,
        "NONE",
        *texts,
    ]


@pytest.mark.parametrize(("compression_type", "codec"), COMPRESSIONS)
def test_compressed_file_round_trips_through_hadoop(compression_type, codec, hadoop, tmp_path):
    pairs, path = generate_pairs(compression_type, codec), tmp_path / "hadoop"
    hadoop.send_request(
        "write", path, "LongWritable", "Text", compression_type, codec, *flatten_pairs(pairs)
    )
    size = path.stat().st_size // 7
    assert (
        list(mrfast.run(mrfast.Job(), path, input_format="sequencefile", split_size=size)) == pairs
    )

    name = None if compression_type == "NONE" else HADOOP_CODECS[codec].name
    job = mrfast.Job(
        reducers=1, output_format=SequenceFileOutput(codec=name, blocks=compression_type == "BLOCK")
    )
    mrfast.run(job, path, input_format="sequencefile", output=tmp_path / "mrfast")
    reply = hadoop.send_request("read", tmp_path / "mrfast" / "part-00000")
    assert reply == ["LongWritable", "Text", compression_type, *flatten_pairs(pairs)]


def run_on_both_engines(hadoop, tmp_path, command_line):
    actual, expected = tmp_path / "mrfast", tmp_path / "hadoop"
    process = run_cli("streaming", *shlex.split(command_line), "-output", actual, cwd=tmp_path)
    assert process.returncode == 0, process.stderr
    assert hadoop.send_request("streaming", *shlex.split(command_line), "-output", expected) == [
        "0"
    ], hadoop.read_log()
    return actual, expected


@pytest.mark.parametrize(
    "input_format", ["SequenceFileInputFormat", "SequenceFileAsTextInputFormat"]
)
@pytest.mark.parametrize(
    "writables", [("DoubleWritable", "BytesWritable"), ("NullWritable", "FloatWritable")]
)
def test_streaming_mapper_input_matches_hadoop(input_format, writables, hadoop, tmp_path):
    keys, values = (SAMPLES[writable].values() for writable in writables)
    pairs = [(key, value) for key in keys for value in values]
    hadoop.send_request(
        "write", tmp_path / "in", *writables, "BLOCK", "DefaultCodec", *flatten_pairs(pairs)
    )
    command_line = f"-input {tmp_path}/in -inputformat {input_format} -mapper cat -reducer NONE"
    actual, expected = run_on_both_engines(hadoop, tmp_path, command_line)
    assert read_decompressed_parts(actual) == read_decompressed_parts(expected)


@pytest.mark.parametrize("compression_type", ["NONE", "RECORD", "BLOCK"])
def test_streaming_output_matches_hadoop(compression_type, hadoop, tmp_path, write_file):
    path = write_file("in.txt", "".join(f"{n}\tvalue {n}\n" for n in range(999)))
    command_line = (
        f"-D mapred.output.compress=true -D mapred.output.compression.type={compression_type}"
        f" -input {path}"
        " -outputformat org.apache.hadoop.mapred.SequenceFileOutputFormat -mapper cat -reducer cat"
    )
    actual, expected = run_on_both_engines(hadoop, tmp_path, command_line)
    assert hadoop.send_request("read", actual / "part-00000") == hadoop.send_request(
        "read", expected / "part-00000"
    )


def test_hadoop_splits_file_written_by_mrfast(hadoop, tmp_path, write_file):
    text = write_file("in.txt", "".join(f"line {n}\n" for n in range(20_000)))
    mrfast.run(mrfast.Job(reducers=1), text, output_format="sequencefile", output=tmp_path / "in")
    command_line = (
        f"-D fs.local.block.size=150000 -input {tmp_path}/in -inputformat SequenceFileInputFormat"
        " -mapper cat -reducer cat"
    )
    actual, expected = run_on_both_engines(hadoop, tmp_path, command_line)
    assert read_decompressed_parts(actual) == read_decompressed_parts(expected)
    assert read_decompressed_parts(expected)["part-00000"].count(b"\n") == 20_000
