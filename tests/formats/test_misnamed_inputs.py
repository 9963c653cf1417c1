"""Files whose content does not match their suffix or the input format."""

import gzip
import io
import json
import lzma
import random
import sqlite3
import tarfile
import zipfile

import pyarrow as pa
import pytest
from pyarrow import feather, orc, parquet

import mrfast
from mrfast.errors import InputError
from mrfast.formats.compression.codecs import CODECS
from mrfast.formats.input.signatures import HEAD_BYTES, SIGNATURES, identify_content
from tests.formats.reading import compress_members, get_values, read_input
from tests.support import ROOT, run_cli

IDENTITY = mrfast.Job()
LINES = [f"line {number}" for number in range(3000)]
TEXT = "".join(f"{line}\n" for line in LINES).encode()
TABLE = pa.table({"x": [1, 2]})
COPY_JOB = "def mapper(_, line):\n    yield line, None"


def write_to_bytes(write_function):
    file = io.BytesIO()
    write_function(file)
    return file.getvalue()


def make_tar(mode="w", format=tarfile.PAX_FORMAT):
    file, member = io.BytesIO(), tarfile.TarInfo("a.log")
    member.size = len(TEXT)
    with tarfile.open(fileobj=file, mode=mode, format=format) as archive:
        archive.addfile(member, io.BytesIO(TEXT))
    return file.getvalue()


def make_zip(member_name):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(member_name, TEXT)
    return file.getvalue()


def make_database():
    connection = sqlite3.connect(":memory:")
    connection.execute("create table t (x)")
    data = connection.serialize()
    connection.close()
    return data


def write_arrow_stream(file):
    with pa.ipc.new_stream(file, TABLE.schema) as writer:
        writer.write(TABLE)


PARQUET = write_to_bytes(lambda file: parquet.write_table(TABLE, file))
OTHER_FORMATS = {
    "a Parquet file; .*--input-format parquet": PARQUET,
    "an Arrow IPC file": write_to_bytes(lambda file: feather.write_feather(TABLE, file)),
    "an Arrow IPC stream": write_to_bytes(write_arrow_stream),
    "an ORC file": write_to_bytes(lambda file: orc.write_table(TABLE, file)),
    "an SQLite database": make_database(),
    "a zip archive; extract it": make_zip("a.log"),
    r"an Office document \(xlsx": make_zip("[Content_Types].xml"),
    "a tar archive; extract it": make_tar(),
    "a tar": make_tar(format=tarfile.GNU_FORMAT),
    "legacy LZMA data": lzma.compress(TEXT, lzma.FORMAT_ALONE),
}


@pytest.mark.parametrize("description", OTHER_FORMATS)
def test_other_format_is_named(write_file, description):
    with pytest.raises(InputError, match=f"data: the input is {description}"):
        read_input(write_file("data", OTHER_FORMATS[description]), "text")


def test_sequence_file_is_named(tmp_path):
    mrfast.run(IDENTITY, {"a": "b"}, output=tmp_path / "out", output_format="sequencefile")
    (part,) = (tmp_path / "out").glob("part-*")
    with pytest.raises(InputError, match="--input-format sequencefile"):
        read_input(part, "text")


def test_text_has_no_signature():
    heads = [
        path.read_bytes()
        for path in (ROOT / "examples").rglob("*.*")
        if path.suffix in (".py", ".csv", ".txt")
    ]
    prefixes = ["ORC", "ORCL", "SEQ", "PAR1", "Obj", "BZh9", "PK", "x^", "ARROW1", "LZIP", "]"]
    suffixes = ["", "\n", "2 + y\n" * 99, ",é\r\n", "\x01a\x02b\x03c\n", "\0a\0bc\0"]
    heads += [(prefix + suffix).encode() for prefix in prefixes for suffix in suffixes]
    heads += [b"a\0b\0c\0" * 9, b" " * 257 + b"ustar\0", b"\xff\xfe bad bytes\n", b""]
    assert [head for head in heads if identify_content(head[:HEAD_BYTES])] == []


def test_each_codec_has_a_signature():
    assert set(CODECS) <= {signature.name for signature in SIGNATURES}


@pytest.mark.parametrize("codec", CODECS)
def test_compressed_file_without_suffix_requires_input_compression(write_file, codec):
    path = write_file("data", compress_members(codec, TEXT))
    with pytest.raises(
        mrfast.JobError, match=f"input is {codec} data; .*--input-compression {codec}"
    ):
        mrfast.run(IDENTITY, path, split_size=500, workers=2, max_bad_records=9999)
    for compression in (codec, "auto"):
        assert get_values(mrfast.run(IDENTITY, path, input_compression=compression)) == LINES


@pytest.mark.parametrize(
    "options",
    [
        *(
            {"input_format": name}
            for name in ("bytes", "keyvalue", "nlines", "csv", "jsonl", "whole")
        ),
        {"input_format": "delimited", "input_options": {"delimiter": ";", "binary": True}},
        {"input_format": "fixed", "input_options": {"size": 1}},
        {"encoding": "latin-1"},
        {"encoding_errors": "replace"},
        {"input_compression": "none"},
    ],
    ids=str,
)
def test_each_format_rejects_gzip_data(write_file, options):
    with pytest.raises(mrfast.JobError, match="data: the input is gzip data"):
        mrfast.run(IDENTITY, write_file("data", gzip.compress(TEXT[:40], mtime=0)), **options)


def test_binary_formats_can_read_any_bytes(write_file):
    data = gzip.compress(TEXT)
    assert get_values(read_input(write_file("data", data), "whole", binary=True)) == [data]
    options = {"input_format": "fixed", "input_options": {"size": len(data)}}
    result = mrfast.run(IDENTITY, write_file("a.gz", data), input_compression="none", **options)
    assert get_values(result) == [data]
    integers = b"".join(number.to_bytes(4, "little") for number in (93, 1, 2, 3, 4))
    assert len(read_input(write_file("integers", integers), "fixed", size=4)) == 5


@pytest.mark.parametrize("command", ["run", "sort", "sort -c", "streaming"])
@pytest.mark.parametrize("is_stdin", [False, True])
def test_error_suggests_an_option_that_each_command_accepts(
    write_file, tmp_path, command, is_stdin
):
    data = gzip.compress(b"a\nb\n")
    source = "/dev/stdin" if is_stdin else write_file("data", data)
    arguments = {
        "run": ["run", write_file("job.py", COPY_JOB), source],
        "streaming": ["streaming", "-input", source, "-output", tmp_path / "out", "-mapper", "cat"],
    }.get(command, [*command.split(), source])
    failed_process = run_cli(*arguments, input=data)
    assert failed_process.returncode == 1
    assert "pass --input-compression gzip" in failed_process.stderr
    assert "--encoding" not in failed_process.stderr
    process = run_cli(*arguments, "--input-compression", "gzip", input=data)
    assert process.returncode == 0, process.stderr
    assert process.stdout == (b"a\nb\n" if command in ("run", "sort") else b"")


@pytest.mark.parametrize("data", [b"b\na\n", gzip.compress(b"b\na\n")], ids=["plain", "gzip"])
def test_auto_compression_detects_the_codec_of_stdin(data):
    assert run_cli("sort", "--input-compression", "auto", input=data).stdout == b"a\nb\n"


@pytest.mark.parametrize("codec", CODECS)
def test_wrong_codec_suffix_is_reported(write_file, tmp_path, codec):
    other = "zstd" if codec == "gzip" else "gzip"
    suffix = CODECS[codec].suffixes[0]
    contents = {"uncompressed text": b"a\n", f"{other} data": compress_members(other, b"b\n")}
    for index, (description, data) in enumerate(contents.items()):
        message = f"the input is {description}, not {codec} data; pass --input-compression auto"
        with pytest.raises(InputError, match=message):
            read_input(write_file(f"in/{index}{suffix}", data), "text")
    write_file(f"in/2{suffix}", compress_members(codec, b"c\n"))
    assert get_values(mrfast.run(IDENTITY, tmp_path / "in", input_compression="auto")) == list(
        "abc"
    )


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("a.tar.gz", make_tar("w:gz"), "the input is a tar archive"),
        ("a.tgz", make_tar("w:gz"), "the input is a tar archive"),
        ("a.tar.xz", make_tar("w:xz"), "the input is a tar archive"),
        ("a.gz", make_zip("a"), "the input is a zip archive, not gzip data; extract"),
        ("a.gz", gzip.compress(gzip.compress(TEXT)), "the gzip data contains gzip data"),
        ("a.gz", gzip.compress(PARQUET), "the input is a Parquet file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@pytest.mark.parametrize("format", ["text", "bytes", "csv"])
def test_content_is_checked_after_decompression(write_file, name, data, message, format):
    with pytest.raises(InputError, match=message):
        read_input(write_file(name, data), format)


@pytest.mark.parametrize("data", [PARQUET, gzip.compress(PARQUET)], ids=["plain", "gzip"])
def test_parquet_with_a_codec_suffix_is_read(write_file, data):
    assert (
        get_values(mrfast.run(IDENTITY, write_file("df.parquet.gzip", data))) == TABLE.to_pylist()
    )


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le"])
@pytest.mark.parametrize("options", [{}, {"encoding": "cp1252"}, {"encoding_errors": "replace"}])
def test_wide_encoding_is_named(write_file, encoding, options):
    path = write_file("data", "id,name\r\n1,é\r\n".encode(encoding))
    with pytest.raises(mrfast.JobError, match=f"pass --encoding {encoding}$"):
        mrfast.run(IDENTITY, path, **options)
    assert get_values(mrfast.run(IDENTITY, path, encoding=encoding)) == ["id,name", "1,é"]


def test_byte_order_mark_must_match_the_encoding(write_file):
    path = write_file("data", "\ufeffé\n".encode("utf-16-le"))
    assert get_values(mrfast.run(IDENTITY, path, encoding="utf-16-le")) == ["é"]
    with pytest.raises(mrfast.JobError, match="the input is UTF-16 text"):
        mrfast.run(IDENTITY, path, encoding="utf-16-be")
    with pytest.raises(mrfast.JobError, match="the input is UTF-8 text"):
        mrfast.run(IDENTITY, write_file("data", "\ufeffé\n".encode()), encoding="latin-1")


@pytest.mark.parametrize("codec", CODECS)
@pytest.mark.parametrize("data", [b"", bytes(4096)], ids=["empty", "zeros"])
def test_compressed_file_without_data_is_an_error(write_file, codec, data):
    with pytest.raises(InputError, match=f"the {codec} data is missing"):
        read_input(write_file(f"a{CODECS[codec].suffixes[0]}", data), "text")


@pytest.mark.parametrize("codec", [None, *CODECS])
def test_empty_output_is_a_valid_input(write_file, tmp_path, codec):
    mrfast.run(IDENTITY, write_file("empty", b""), output=tmp_path / "out", compress=codec)
    assert list(mrfast.run(IDENTITY, tmp_path / "out")) == []


def test_random_records_have_no_signature(write_file):
    generator = random.Random(1)
    assert not any(identify_content(generator.randbytes(HEAD_BYTES)) for _ in range(5000))


RECORDS = [{"id": number, "tags": ["a", "b"]} for number in range(4000)]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.jsonl", json.dumps(RECORDS, indent=2), "one JSON array"),
        ("a.jsonl", "\ufeff" + json.dumps(RECORDS[:1], indent=2), "one JSON array"),
        ("a.jsonl", "[" + ",\r\n".join(map(json.dumps, RECORDS)) + "]", "one JSON array"),
        ("a.jsonl", '[{"a": 1},\n{"a": 2}]', "one JSON array"),
        ("a.json", json.dumps(RECORDS) + "\n", "one JSON array"),
        ("a.jsonl", json.dumps({"rows": RECORDS}, indent=2), "pretty-printed JSON"),
        ("a.jsonl", (json.dumps(RECORDS[0], indent=2) + "\n") * 2, "pretty-printed JSON"),
    ],
    ids=range(7),
)
def test_json_document_is_not_json_lines(write_file, name, text, message):
    options = {"input_format": "jsonl", "max_bad_records": 10**6, "workers": 2}
    for path in (
        write_file(name, text.encode()),
        write_file(f"{name}.gz", gzip.compress(text.encode())),
    ):
        with pytest.raises(mrfast.JobError, match=f"the input is {message}, not JSON Lines"):
            mrfast.run(IDENTITY, path, **options)


@pytest.mark.parametrize("first_line", ['{"a":', "[1,", '{"a": "b', "{"])
def test_truncated_first_json_line_is_a_bad_record(write_file, first_line):
    path = write_file("a.json", f"{first_line}\n[1]\n\ufeff[2]\n[3]\n".encode())
    assert get_values(read_input(path, "jsonl")) == ["line 1", [1], [2], [3]]


def test_remote_files_are_identified(write_file):
    url = f"local://{write_file('data', gzip.compress(TEXT))}"
    with pytest.raises(mrfast.JobError, match="data: the input is gzip data"):
        mrfast.run(IDENTITY, url, split_size=1000)
    assert get_values(mrfast.run(IDENTITY, url, input_compression="auto")) == LINES
    with pytest.raises(mrfast.JobError, match="the gzip data is missing"):
        mrfast.run(IDENTITY, f"local://{write_file('empty.gz', b'')}")
    url = f"local://{write_file('df.parquet.gzip', PARQUET)}"
    assert get_values(mrfast.run(IDENTITY, url)) == TABLE.to_pylist()


MRJOB_SCRIPT = """
from mrjob.job import MRJob

class Copy(MRJob):
    def {}

if __name__ == "__main__":
    Copy.run()
"""


@pytest.mark.parametrize(
    "mapper",
    [
        "mapper(self, _, line): yield line, 1",
        "mapper_raw(self, path, uri): yield open(path).read().strip(), 1",
    ],
)
def test_mrjob_script_reads_gzip_data_without_suffix(write_file, mapper):
    script, path = (
        write_file("job.py", MRJOB_SCRIPT.format(mapper)),
        write_file("data", gzip.compress(b"a\n")),
    )
    process = run_cli("run", script, path, "-r", "local", "--input-compression", "gzip")
    assert process.stdout == b'"a"\t1\n', process.stderr
