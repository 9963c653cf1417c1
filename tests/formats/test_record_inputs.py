"""Lines of text and bytes, delimited and fixed-length records, whole files and JSON Lines."""

import gzip
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mrfast
from mrfast import formats
from tests.formats.reading import get_values, read_as_stream, read_input
from tests.model import split_line_records

SIZES = st.integers(1, 20)


def read_as_file_and_stream(path, format, size, **options):
    pairs = read_input(path, format, size, **options)
    assert repr(read_as_stream(path, format, size, **options)) == repr(pairs)
    return pairs


def add_offsets(records, delimiter_size):
    offset = 0
    for record in records:
        yield offset, record
        offset += len(record) + delimiter_size


@given(st.text("aé\n\r\ufeff", max_size=60), SIZES)
def test_text_lines_match_the_model(write_file, text, size):
    assert read_as_file_and_stream(
        write_file("a", text.encode()), "text", size
    ) == split_line_records(text.encode())


@given(st.lists(st.sampled_from([b"a", b"\xff", b"\n", b"\r", b"\0"])).map(b"".join), SIZES)
def test_byte_lines_end_only_at_lf(write_file, data, size):
    lines = data.removesuffix(b"\n").split(b"\n") if data else []
    assert read_as_file_and_stream(write_file("a", data), "bytes", size) == list(
        add_offsets(lines, 1)
    )


@given(st.text("ab;", max_size=60), st.sampled_from([";", ";;", "aba", ";;;", "ab"]), SIZES)
@settings(max_examples=300)
def test_delimited_records_match_str_split(write_file, text, delimiter, size):
    records = text.split(delimiter)
    expected = list(add_offsets(records if records[-1] else records[:-1], len(delimiter)))
    assert (
        read_as_file_and_stream(
            write_file("a", text.encode()), "delimited", size, delimiter=delimiter
        )
        == expected
    )


@pytest.mark.parametrize("workers", [1, 3])
@pytest.mark.parametrize("split_size", [1, 2, 3])
def test_multibyte_delimiter_may_cross_a_split_boundary(write_file, workers, split_size):
    job = mrfast.Job(input_format=formats.DelimitedInput(delimiter=";;"))
    result = mrfast.run(job, write_file("a", b"u;;v;;w"), split_size=split_size, workers=workers)
    assert get_values(result) == ["u", "v", "w"]


def test_delimited_input_validates_utf8_unless_binary(write_file):
    path = write_file("a", b"\xef\xbb\xbf\xc3\xa9\0\xff\0b")
    expected = [(0, "é"), ("bad", "byte 6"), (8, "b")]
    assert read_as_file_and_stream(path, "delimited", 2, delimiter=r"\0") == expected
    assert get_values(read_input(path, "delimited", delimiter=b"\0", binary=True))[1] == b"\xff"


@pytest.mark.parametrize("size", [1, 4, 7, 100])
def test_fixed_input_yields_records_and_rejects_a_partial_one(write_file, size):
    path = write_file("a", b"ab\n\xffcdefg")
    expected = [(0, b"ab\n\xff"), (4, b"cdef"), ("bad", "record 3")]
    assert read_as_file_and_stream(path, formats.FixedInput(size=4), size) == expected
    keyed = formats.FixedInput(size=3, key_size=1)
    assert read_as_file_and_stream(path, keyed, size) == [
        (b"a", b"b\n"),
        (b"\xff", b"cd"),
        (b"e", b"fg"),
    ]


def test_keyvalue_input_divides_at_the_first_separator(write_file):
    path = write_file("a", "k\tv\tw\r\nalone\n\té\n".encode())
    assert read_as_file_and_stream(path, "keyvalue", 3) == [("k", "v\tw"), ("alone", ""), ("", "é")]
    assert read_input(write_file("b", b"k::v:w"), "keyvalue", separator="::") == [("k", "v:w")]


def test_whole_input_yields_one_record_per_file(write_file, tmp_path):
    names = write_file("in/a é.txt", b"\xef\xbb\xbfa\r\nb"), write_file("in/b", b"")
    gzip_path = write_file("in/c.gz", gzip.compress(b"c\n" * 200_000))
    result = mrfast.run(mrfast.Job(), tmp_path / "in", input_format="whole", split_size=1)
    expected = ["a\r\nb", "", "c\n" * 200_000]
    assert list(result) == list(zip(map(str, [*names, gzip_path]), expected, strict=True))
    binary = write_file("d", b"\xff\0")
    assert get_values(read_input(binary, "whole", binary=True)) == [b"\xff\0"]
    assert read_input(binary, "whole") == [("bad", "read whole")]


@pytest.mark.parametrize("name", ["a", "a.gz"])
def test_nlines_input_assigns_n_lines_per_task(write_file, name):
    def mapper(_, line):
        yield mrfast.task().partition, int(line)

    data = b"".join(b"%40000d\n" % number for number in range(20))
    path = write_file(name, gzip.compress(data) if name == "a.gz" else data)
    result = mrfast.run(mrfast.Job(mapper=mapper), path, input_format=formats.NLinesInput(lines=3))
    assert list(result) == [(number // 3, number) for number in range(20)]


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text("abé", max_size=2), inner),
    max_leaves=6,
)


@given(st.lists(JSON, max_size=8), st.booleans(), st.sampled_from(["\n", "\r\n", "\n \n"]), SIZES)
def test_jsonl_values_round_trip(write_file, items, ascii, end, size):
    text = end.join(json.dumps(item, ensure_ascii=ascii) for item in items)
    assert repr(
        get_values(read_as_file_and_stream(write_file("a", text.encode()), "jsonl", size))
    ) == repr(items)


def test_bad_json_lines_are_named_and_can_be_skipped(write_file):
    path = write_file("a.jsonl", b'{"a": 1}\n\n' * 200 + b'{"a": \n\xff\n[2]\n')
    assert read_as_file_and_stream(path, "jsonl", 500)[200:] == [
        ("bad", "line 401"),
        ("bad", "line 402"),
        (2009, [2]),
    ]
    with pytest.raises(mrfast.JobError, match=r"a\.jsonl, line 401: .*Expecting value at column 7"):
        mrfast.run(mrfast.Job(), path, input_format="jsonl")
    result = mrfast.run(mrfast.Job(), path, input_format="jsonl", max_bad_records=2)
    assert get_values(result) == [{"a": 1}] * 200 + [[2]]


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("xml", {}, "unknown input format 'xml'; expected one of text"),
        ("fixed", {}, "needs --input-option size=VALUE"),
        ("fixed", {"size": "0"}, "size: '0' is not an integer of at least 1"),
        ("fixed", {"size": 2, "key_size": 3}, "expected at most the record size 2, got 3"),
        ("delimited", {"delimiter": ""}, "expected a non-empty str or bytes, got ''"),
        ("jsonl", {"skip": 1}, "has no option 'skip'; expected no options"),
        ("csv", {"header": "maybe"}, "expected true or false, got 'maybe'"),
        ("csv", {"separator": "::"}, "expected one ASCII character, got '::'"),
    ],
)
def test_invalid_input_options_are_rejected(write_file, name, options, message):
    with pytest.raises(mrfast.UsageError, match=message):
        mrfast.run(mrfast.Job(), write_file("a", b""), input_format=name, input_options=options)
