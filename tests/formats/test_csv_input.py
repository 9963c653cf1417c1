import csv
import io
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mrfast
from mrfast.errors import InputError
from mrfast.formats import CsvInput
from tests.formats.reading import get_values, read_as_stream, read_input
from tests.support import run_cli

EXPECTED_ROWS = [{"id": "007", "name": "NA"}, {"id": "2", "name": "b c"}]


@pytest.mark.parametrize(
    "content",
    [
        b"id,name\n007,NA\n2,b c\n",
        b"id,name\n007,NA\n2,b c",
        b"id;name\n007;NA\n2;b c\n",
        b"id\tname\n007\tNA\n2\tb c\n",
        b'id, name\n007, "NA"\n2,  b c\n',
        b"id|name\n007|NA\n2|b c\n",
        b"\xef\xbb\xbfid,name\r\n007,NA\r\n2,b c\r\n",
        b'\xef\xbb\xbf"id","name"\r"007","NA"\r"2","b c"\r',
        b"\n\nid,name\n\n007,NA\n,\n  \n2,b c\n\n\n",
        b";\nid;name\n007;NA\n;\n2;b c\n",
        b"id,name,,\n007,NA,,\n2,b c\n,,,\n",
        b"sep=;\r\nid;name\r\n007;NA\r\n2;b c\r\n",
    ],
)
def test_common_csv_dialects_are_detected(write_file, content):
    path = write_file("a.csv", content)
    for size in (1, 2, 5, 100):
        assert get_values(read_input(path, "csv", size)) == EXPECTED_ROWS
        assert get_values(read_as_stream(path, "csv", size)) == EXPECTED_ROWS


def test_separator_with_consistent_field_counts_is_selected(write_file):
    path = write_file("a.csv", b"name;price, net, EUR\nnut;1,5\nbolt;2\n")
    assert get_values(read_input(path, "csv"))[0] == {"name": "nut", "price, net, EUR": "1,5"}


@pytest.mark.parametrize("split_size", range(1, 15))
@pytest.mark.parametrize("workers", [1, 3])
def test_quoted_newline_may_cross_a_split_boundary(write_file, split_size, workers):
    path = write_file("a.csv", b'1,"x\n2,y"\n3,z\n')
    job = mrfast.Job(input_format=CsvInput(header=False))
    result = mrfast.run(job, path, split_size=split_size, workers=workers)
    assert list(result) == [(0, ["1", "x\n2,y"]), (10, ["3", "z"])]


FIELDS = st.text('ab,"\n\r é', max_size=6) | st.just("x" * 70) | st.just('"\n' * 40)


@given(
    st.lists(st.tuples(FIELDS, FIELDS, FIELDS), max_size=30),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.integers(1, 90),
)
@settings(max_examples=150)
def test_csv_module_output_round_trips(tmp_path, rows, quoting, size):
    path = tmp_path / "a.csv"
    with open(path, "w", newline="", encoding="utf-8") as file:
        csv.writer(file, quoting=quoting).writerows([("a", "b", "c"), *rows])
    expected = [dict(zip("abc", row, strict=True)) for row in rows]
    options = {"keep_empty_rows": True, "quote": '"'}
    assert get_values(read_input(path, "csv", size, **options)) == expected
    assert get_values(read_as_stream(path, "csv", size, **options)) == expected


@given(st.text('a,,""\n\r', max_size=200), st.integers(1, 40))
@settings(max_examples=300)
def test_random_text_yields_the_same_rows_at_any_split_size(tmp_path, text, size):
    path = tmp_path / "a.csv"
    path.write_bytes(f"k,v\n{text}".encode())
    expected = read_input(path, "csv", separator=",")
    assert read_input(path, "csv", size, separator=",") == expected
    assert read_as_stream(path, "csv", size, separator=",") == expected
    for offset, row in expected:
        if offset != "bad":
            remainder = io.StringIO(text[offset - 4 :], newline="")
            assert list(row.values()) == next(csv.reader(remainder))


@pytest.mark.parametrize(
    "rows",
    [
        ["1,a\n"],
        ['1,""\n'],
        ['"\n","\n"\n'],
        ['",\n",",\n"\n'],
        ['1,5" nail\n', '2,"a\n3,b"\n'],
        ["1,a\n"] * 50 + ['2,"' + "3,c\n" * 20_000 + '"\n'],
        ["1,a\n"] * 500 + ['1,"open\n', '2,"b"\n', "2\n"],
    ],
)
def test_split_at_a_large_offset_finds_its_first_row(write_file, rows):
    choose, body = random.Random(1).choice, io.StringIO("k,v\n")
    body.seek(4)
    while body.tell() < 200_000:
        body.write(choose(rows))
    path = write_file("a.csv", body.getvalue().encode())
    expected = read_input(path, "csv")
    assert len(expected) > 20
    assert read_input(path, "csv", 9973) == expected


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        (b"1,2\n3,4\n", {"header": "false"}, [["1", "2"], ["3", "4"]]),
        (b"1,2\n", {"header": False, "names": "a,b"}, [{"a": "1", "b": "2"}]),
        (b"x,x\n1,2\n", {"names": ["a", "b"]}, [{"a": "1", "b": "2"}]),
        (b"a,b,c\n1,2,3\n", {"columns": "c,a"}, [{"c": "3", "a": "1"}]),
        (b'Sales "27\n\na,b\n1,2\n', {"skip": "1"}, [{"a": "1", "b": "2"}]),
        (b'a\tb\n"1\t2"\n', {"quote": ""}, [{"a": '"1', "b": '2"'}]),
        (b"a,b\n'1,2',3\n", {"quote": "'"}, [{"a": "1,2", "b": "3"}]),
        (b"a, b\n1, 2\n", {"skip_initial_space": "no"}, [{"a": "1", " b": " 2"}]),
        (b'a, b\n1, "2,\n3"\n', {}, [{"a": "1", "b": "2,\n3"}]),
        (b"a:b\n1:2\n", {"separator": ":"}, [{"a": "1", "b": "2"}]),
        (b"a,b\n,\n\n", {"keep_empty_rows": True}, [{"a": "", "b": ""}]),
        (b'a\n1\n""\nx;y\n2\n3\n', {}, [{"a": v} for v in ("1", "", "x;y", "2", "3")]),
        (b",a\n0,x\n", {}, [{"": "0", "a": "x"}]),
        (b"a,b\n", {}, []),
        (b"\n\n", {}, []),
        (b"", {}, []),
    ],
)
def test_csv_options_and_edge_cases_yield_expected_rows(write_file, content, options, expected):
    path = write_file("a.csv", content)
    assert get_values(read_input(path, "csv", 3, **options)) == expected
    assert get_values(read_as_stream(path, "csv", 3, **options)) == expected


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (b"Sales\na,b\n1,2\n", {}, r"line 1: 'Sales' has one field.*skip=N"),
        (b"Sales\n\na;b\n1;2\n", {}, r"line 1: 'Sales' has one field.*skip=N"),
        (b"\nSales,,\na,b,c\n1,2,3\n", {}, r"line 2: 'Sales' has one field.*skip=N"),
        (b"a,b,a\n1,2,3\n", {}, r"line 1: the header has 2 columns named 'a'.*names="),
        (b"a,b;c\n1,2;3\n", {}, r"',' and ';' both match.*separator="),
        (b"a,b\n1,2\n", {"columns": "c"}, r"unknown column 'c'; expected one of \['a', 'b'\]"),
        (b"a,b\n1,2\n", {"names": "c"}, r"2 fields, but the names option has 1"),
        (b"n\xe9,b\n1,2\n", {}, r"line 1: the row is not valid UTF-8.*--encoding"),
    ],
)
def test_invalid_or_ambiguous_header_raises_input_error(write_file, content, options, message):
    with pytest.raises(InputError, match=rf"a\.csv.*{message}"):
        read_input(write_file("a.csv", content), "csv", **options)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (b"3,c,d", "the row has 3 fields, not 2; pass --max-bad-records"),
        (b'3,"c', "a quote does not close"),
        (b'3,"c\n4,"d"', "a quote closes only in the middle of a field"),
        (b"3,\xff", "the row is not valid UTF-8"),
    ],
)
def test_bad_row_error_names_the_line(write_file, row, message):
    path = write_file("a.csv", b'k,v\n1,"a\nb"\n' + row + b"\n5,e\n")
    with pytest.raises(mrfast.JobError, match=rf"a\.csv, line 4: {message}"):
        mrfast.run(mrfast.Job(), path, input_format="csv", split_size=7)


@pytest.mark.parametrize("split_size", [1, 4, 100])
@pytest.mark.parametrize("workers", [1, 3])
def test_skipping_bad_rows_keeps_adjacent_valid_rows(write_file, split_size, workers):
    path = write_file("a.csv", b"1,a\n2\nb\n3,c\n")
    job = mrfast.Job(input_format=CsvInput(header=False))
    result = mrfast.run(job, path, max_bad_records=2, split_size=split_size, workers=workers)
    assert get_values(result) == [["1", "a"], ["3", "c"]]
    assert result.counters["MAP_SKIPPED_RECORDS"] == 2


@pytest.mark.parametrize("split_size", [1, 100])
def test_encoding_option_applies_to_csv(write_file, split_size):
    path = write_file("a.csv", b"\x6e\xe9\x0a\x37\x0a")
    options = {"input_format": "csv", "encoding": "latin-1", "split_size": split_size}
    assert get_values(mrfast.run(mrfast.Job(), path, **options)) == [{"né": "7"}]


def test_each_file_has_its_own_header(write_file, tmp_path):
    write_file("in/a.csv", b"k,v\na,1\n")
    write_file("in/b.csv", b"v;k\n2;b\n")
    job = write_file("job.py", "def mapper(_, row):\n    yield row['k'], row['v']")
    assert run_cli("run", job, tmp_path / "in", "--input-format", "csv").stdout == b"a\t1\nb\t2\n"


def test_input_option_flag_sets_csv_options(write_file):
    job = write_file(
        "job.py", "input_format = 'csv'\ndef mapper(_, row):\n    yield row['k'], row['v']"
    )
    path = write_file("a.csv", b"Title\nk\tv\na,b\t1\n")
    process = run_cli(
        "run", job, path, "--input-option", "skip=1", "--input-option", r"separator=\t"
    )
    assert process.stdout == b"a,b\t1\n"
    process = run_cli("run", job, path, "--input-option", "sep=;")
    assert process.returncode == 2
    assert "the csv format has no option 'sep'; expected one of separator, header" in process.stderr
