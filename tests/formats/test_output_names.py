"""The suffixes of an output's name select its format and its codec."""

import gzip
import io

import pyarrow.parquet as pq
import pytest

import mrfast
from mrfast.formats import SequenceFileOutput
from mrfast.formats.compression.codecs import CODECS
from mrfast.formats.output_names import parse_output_name
from tests.formats.writing import write_pairs
from tests.support import read_parts, run_cli

PAIRS = [("a", "1")]
TEXT, JSONL, CSV = b"a\t1\n", b'{"key":"a","value":"1"}\n', b"key,value\na,1\n"


@pytest.mark.parametrize(
    ("name", "options", "part_suffix", "codec", "expected"),
    [
        *((f"x.jsonl{c.suffixes[-1]}", {}, ".jsonl", c.name, JSONL) for c in CODECS.values()),
        ("X.CSV.GZ", {}, ".csv", "gzip", CSV),
        ("x.ndjson.xz", {}, ".jsonl", "xz", JSONL),
        ("x.txt.gz", {}, "", "gzip", TEXT),
        ("x.tsv.bz2", {}, "", "bzip2", TEXT),
        ("x.zst", {}, "", "zstd", TEXT),
        ("x.jsonl.zst", {"output_format": "csv"}, ".csv", "zstd", CSV),
        ("x.jsonl.zst", {"compress": "gzip"}, ".jsonl", "gzip", JSONL),
    ],
)
def test_suffixes_select_the_stream_format_and_codec(
    name, options, part_suffix, codec, expected, tmp_path
):
    output = write_pairs(PAIRS, tmp_path / name, **options)
    part = output / f"part-00000{part_suffix}{CODECS[codec].suffixes[0]}"
    assert CODECS[codec].open_reader(io.BytesIO(part.read_bytes())).read() == expected
    assert list(mrfast.read(output)) == PAIRS


@pytest.mark.parametrize(
    ("name", "expected"),
    [("x.parquet.gzip", "GZIP"), ("x.zstd.parquet", "ZSTD"), ("x.snappy.parquet", "SNAPPY")],
)
def test_suffix_selects_the_parquet_codec(name, expected, tmp_path):
    metadata = pq.read_metadata(write_pairs(PAIRS, tmp_path / name) / "part-00000.parquet")
    assert metadata.row_group(0).column(0).compression == expected


def test_feather_suffix_selects_arrow(tmp_path):
    assert read_parts(write_pairs(PAIRS, tmp_path / "x.feather")).startswith(b"ARROW1")


def test_codec_of_a_format_object_overrides_the_name(tmp_path):
    output = write_pairs(PAIRS, tmp_path / "x.gz", output_format=SequenceFileOutput(codec="bzip2"))
    assert b"BZip2Codec" in read_parts(output)


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        ("s3://bucket/x.jsonl.zst/", ("jsonl", "zstd", None)),
        ("x.csv.gz/out", (None, None, None)),
        ("2026.01.csv", ("csv", None, None)),
        ("x.csv.old", (None, None, None)),
    ],
)
def test_only_the_last_suffixes_are_parsed(output, expected):
    assert parse_output_name(output) == expected


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("x.parquet.xz", "x.parquet.xz specifies xz, but the parquet format does not support"),
        ("x.avro", "suffix .avro.*--output-format"),
        ("x.tar.gz", "suffix .tar"),
    ],
)
def test_unsupported_output_suffix_is_rejected(name, message, tmp_path):
    with pytest.raises(mrfast.UsageError, match=message):
        write_pairs(PAIRS, tmp_path / name)


def test_sort_compresses_by_the_suffix(write_file):
    path = write_file("lines.gz", gzip.compress(b"b\na\n"))
    assert run_cli("sort", path, "-o", path).returncode == 0
    assert gzip.decompress(path.read_bytes()) == b"a\nb\n"
    process = run_cli("sort", path, "-o", path, "--compress", "zstd")
    assert process.returncode == 2
    assert "specifies gzip, but --compress is zstd" in process.stderr
