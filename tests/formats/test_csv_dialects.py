"""CSV with escapes, quotes that may be text, and repeated headers."""

import csv
import gzip
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mrfast
from tests.formats.reading import get_values, read_as_stream, read_input

IDENTITY = mrfast.Job()


def read_at_all_sizes(path, **options):
    expected = read_input(path, "csv", **options)
    for size in (1, 2, 3, 7, 64):
        assert read_input(path, "csv", size, **options) == expected
        assert read_as_stream(path, "csv", size, **options) == expected
    return get_values(expected)


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        (rb'1,"the \"big\" one"', 'the "big" one'),
        (rb'1,"5\" nail"', '5" nail'),
        (rb'1,"5\""', '5"'),
        (rb'1,"a\",b"', 'a",b'),
        (rb"1,a\,b", "a,b"),
    ],
)
def test_error_names_the_escape_option(write_file, row, expected):
    path = write_file("a.csv", b"k,v\n" + row + b'\n2,"b"\n')
    with pytest.raises(mrfast.JobError, match=r"line 2: .*--input-option 'escape=\\'"):
        mrfast.run(IDENTITY, path, input_format="csv")
    assert [row["v"] for row in read_at_all_sizes(path, escape="\\")] == [expected, "b"]


def test_backslash_is_text_without_the_option(write_file):
    path = write_file("a.csv", b'k,v\n"C:\\dir\\",a\\b\n"{\\""a\\"": 1}",x\\\n')
    expected = [{"k": "C:\\dir\\", "v": "a\\b"}, {"k": '{\\"a\\": 1}', "v": "x\\"}]
    assert read_at_all_sizes(path) == expected


def test_undoubled_quote_is_a_bad_record(write_file):
    path = write_file("a.csv", b'k,v\n1,"the "big" one"\n2,b\n')
    assert read_at_all_sizes(path) == ["line 2", {"k": "2", "v": "b"}]


FIELDS = st.text('ab,"\\\n é', max_size=6) | st.just("x" * 70)


@given(
    st.lists(st.tuples(FIELDS, FIELDS), max_size=20),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONE]),
    st.booleans(),
    st.integers(1, 90),
)
@settings(max_examples=150)
def test_escaped_csv_module_output_round_trips(tmp_path, rows, quoting, doubles, size):
    text = io.StringIO()
    writer = csv.writer(text, quoting=quoting, escapechar="\\", doublequote=doubles)
    writer.writerows([("k", "v"), *rows])
    (path := tmp_path / "a.csv").write_bytes(text.getvalue().encode())
    options = {"escape": "\\", "quote": '"', "keep_empty_rows": True}
    expected = [{"k": key, "v": value} for key, value in rows]
    assert get_values(read_input(path, "csv", size, **options)) == expected
    assert get_values(read_as_stream(path, "csv", size, **options)) == expected


@given(st.text('a\t\t""\\\n\n\r', max_size=200), st.sampled_from(["", "\\"]), st.integers(1, 40))
@settings(max_examples=300)
def test_split_size_does_not_change_rows_of_random_text(tmp_path, text, escape, size):
    (path := tmp_path / "a.csv").write_bytes(f"a\taa\n{text}".encode())
    options = {"separator": "\t", "escape": escape}
    expected = read_input(path, "csv", **options)
    assert read_input(path, "csv", size, **options) == expected
    assert read_as_stream(path, "csv", size, **options) == expected


@pytest.mark.parametrize("row", ["1,a\\\n2,b\\\n3\n", '1,"\\"\n2,\\"\n"\n', '1,"\n2,x\n3,"\n'])
def test_split_at_a_large_offset_finds_its_first_row(write_file, row):
    path = write_file("a.csv", "k,v\n" + (row + "1,a\n") * 4000)
    expected = read_input(path, "csv", escape="\\")
    assert len(expected) >= 8000
    assert read_input(path, "csv", 9973, escape="\\") == expected


@pytest.mark.parametrize(
    ("separator", "first", "last"), [("\t", '"', '"'), (",", '"', '"'), ("\t", '"so', '5"')]
)
def test_lines_that_could_each_be_a_row_are_ambiguous(write_file, separator, first, last):
    rows = [["1", first, "x"], ["2", "b", "y"], ["3", last, "z"], ["4", "c", "w"]]
    path = write_file("a", "".join(separator.join(row) + "\n" for row in [["n", "v", "t"], *rows]))
    with pytest.raises(mrfast.JobError, match=r"line 2: .*could also be a row.*quote="):
        mrfast.run(IDENTITY, path, input_format="csv")
    assert read_at_all_sizes(path)[:2] == ["line 2", {"n": "2", "v": "b", "t": "y"}]
    assert [list(row.values()) for row in read_at_all_sizes(path, quote="")] == rows
    assert [row["n"] for row in read_at_all_sizes(path, quote='"')] == ["1", "4"]


@pytest.mark.parametrize("prefix", ["", "\ufeff"])
def test_no_row_is_ambiguous_below_a_quoted_header(write_file, prefix):
    path = write_file("a", f'{prefix}"k"\t"v"\n"1"\t"if a:\n\tb"\n'.encode())
    assert read_at_all_sizes(path) == [{"k": "1", "v": "if a:\n\tb"}]


def test_multiline_field_in_a_tsv_is_not_ambiguous(write_file):
    assert read_at_all_sizes(write_file("a", 'k\tv\n1\t"a\nb"\n')) == [{"k": "1", "v": "a\nb"}]


@pytest.mark.parametrize(
    ("header", "repeated"),
    [
        ("id,name\n", "id,name\n"),
        ("k,v\n", "k,v\r\n"),
        ("\ufeffid,name\r\n", "\ufeffid,name\r\n"),
        ("id,name\n", '\ufeff"id","name"\n'),
        ("id,name\n", '"id","name"\n'),
        ('"id","name"\n', "id,name\n"),
        ('id,"a, b"\n', 'id,"a, b"\n'),
        ("id, name\n", "id, name\n"),
        ("é,ü\n", "é,ü\n"),
        (",a\n", ",a\n"),
        ("id,name,,\n", "id,name,,\n"),
        ("id,name,,\n", "id,name\n"),
        ("id,name\n", "ID,Name\n"),
        ("id,name\n", 'id,"name"\n'),
        ("id,name\n", "id, name\n"),
        ("id, name\n", "id,name\n"),
        ("город,цена\n", "ГОРОД,Цена\n"),
        ('"a, b",id\n', '\ufeff"a, b",id\n'),
    ],
)
def test_repeated_header_is_skipped(write_file, header, repeated):
    path = write_file("a.csv", f"{header}1,a\n{repeated}id,namesake\n{repeated.rstrip()}".encode())
    rows = read_at_all_sizes(path)
    assert [list(row.values()) for row in rows] == [["1", "a"], ["id", "namesake"]]


@pytest.mark.parametrize(("workers", "split_size"), [(1, None), (3, 11)])
def test_repeated_headers_are_counted(write_file, workers, split_size):
    path = write_file("a.csv", "id,name\n1,a\n" * 5)
    result = mrfast.run(IDENTITY, path, input_format="csv", workers=workers, split_size=split_size)
    assert get_values(result) == [{"id": "1", "name": "a"}] * 5
    assert result.counters["CSV_REPEATED_HEADERS"] == 4


@pytest.mark.parametrize(
    "repeated", ["name,id,n", '"n","name","id"', "\ufeffID,N,Name", "name, n, id"]
)
@pytest.mark.parametrize("suffix", ["", ".gz"])
def test_header_in_another_order_fails_despite_max_bad_records(write_file, repeated, suffix):
    content = ("id,name,n\n" + "1,a,2\n" * 50_000 + f"{repeated}\nb,3,4\n").encode()
    path = write_file(f"a.csv{suffix}", gzip.compress(content) if suffix else content)
    options = {"input_format": "csv", "workers": 2, "split_size": "100K", "max_bad_records": 9}
    with pytest.raises(mrfast.JobError, match=r"line 50002: .*another order.*separate inputs"):
        mrfast.run(IDENTITY, path, **options)


@pytest.mark.parametrize(
    ("content", "options", "row_count"),
    [
        ("k,v\nk,v\n", {"keep_repeated_headers": True}, 1),
        ("k,v\nv,k\n", {"keep_repeated_headers": True}, 1),
        ("k,v\nk,v\n", {"header": False}, 2),
        ("k,v\nk,k\nv,v\n", {}, 2),
        ("category1,category2\ncategory3,category4\n", {}, 1),
        ("0,1\n0,1\n1,0\n", {}, 2),
        ("word\na\nword\n", {}, 2),
        ("word\na\n\ufeffword\n", {}, 1),
    ],
)
def test_rows_that_equal_the_header_can_be_data(write_file, content, options, row_count):
    assert len(read_at_all_sizes(write_file("a.csv", content.encode()), **options)) == row_count
