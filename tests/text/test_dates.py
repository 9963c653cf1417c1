"""Native date, datetime and timedelta operations match CPython."""

import json
import time
from datetime import date, datetime
from functools import partial
from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st

import mrfast
from tests.support import read_parts
from tests.text.expressions import (
    Expression,
    assert_expression_matches,
    build_batch_strategy,
    list_single_edits,
)

DATETIMES = build_batch_strategy(
    st.datetimes(datetime(1000, 1, 9), datetime(9999, 1, 1)).map(lambda d: d.replace(fold=0))
)
DIRECTIVES = " ".join(f"%{letter}" for letter in "YymdHIMSfjwuUWFTaAbBpz%")
ACCESSORS = Expression(
    f"a.strftime({DIRECTIVES!r}), a.date().strftime({DIRECTIVES!r}), f'{{a:%Y-%m}}', a.isoformat(),"
    " a.isoformat(' '), a.date().isoformat(), a.weekday(), a.isoweekday(), a.toordinal(),"
    " a.replace(minute=0, day=1), date(a.year, a.month, a.day),"
    " datetime(a.year, a.month, a.day, a.hour, a.minute, a.second, a.microsecond)"
)


@given(DATETIMES)
def test_datetime_fields_and_formats_are_native(datetimes):
    ACCESSORS.assert_matches(datetimes)


def test_out_of_range_dates_and_unsupported_formats_match_cpython():
    assert_expression_matches(
        "datetime(a, b, c, d)",
        product([0, 1, 2100, 10000], [0, 2, 258], [29, -1], [0, 24]),
        native=False,
    )
    formats = ["%Y", "%c", "%-d", "%", "é%d", "a\0b", "", None]
    assert_expression_matches(
        "a.strftime(b)", product([date(5, 1, 1), "text"], formats), native=False
    )
    assert_expression_matches("a.replace(hour=1), a.hour", [date(2020, 1, 1), "text"], native=False)


SAMPLE = datetime(2024, 2, 29, 13, 5, 9, 120)
FORMATS = ["%Y-%m-%d", "%d/%b/%Y:%H:%M:%S", "%m/%d/%y %I:%M %p", "%A, %B %d %Y", "%Y%m%d%H%M"]
FORMATS += ["%Y-%m-%dT%H:%M:%S.%fZ", "%H:%M", "%a %b %d %H:%M:%S %z %Y"]


corrupt_date = partial(list_single_edits, characters="0136 :-.Zt٣")


@pytest.mark.parametrize("date_format", FORMATS)
def test_strptime_matches_cpython(date_format):
    expression = Expression(f"datetime.strptime(a, {date_format!r}).isoformat()")
    datetimes = [SAMPLE.replace(year=1957 + 4 * n + 3, month=n % 12 + 1, hour=n) for n in range(24)]
    texts = [time_point.strftime(date_format.replace("%z", "-0330")) for time_point in datetimes]
    expression.assert_matches([*texts, texts[0].lower()])
    expression.assert_matches([*corrupt_date(texts[13]), None], native=False)


def test_header_lines_and_invalid_dates_raise_natively():
    assert_expression_matches(
        "datetime.strptime(a, '%Y-%m-%d')", ["date", "", "2023-02-29", "2023-13-01", "2023-1-1x"]
    )
    assert_expression_matches("datetime.fromisoformat(a)", ["date", ""])


def test_fromisoformat_matches_cpython():
    texts = [
        "2024-02-29",
        "2024-02-29 13:05",
        "2024-02-29T13:05:09Z",
        "2024-02-29T23:05:09.12-03:30",
    ]
    expression = Expression("datetime.fromisoformat(a).isoformat()")
    expression.assert_matches(texts)
    expression.assert_matches([row for text in texts for row in corrupt_date(text)], native=False)
    assert_expression_matches("date.fromisoformat(a)", texts[:1])
    assert_expression_matches(
        "date.fromisoformat(a)", [*texts, *corrupt_date(texts[0])], native=False
    )


ARITHMETIC = Expression(
    "(a - b).days, (a - b).seconds, (a.date() - b.date()).days, a - b > timedelta(minutes=30),"
    " a + timedelta(days=1, hours=-5), a.date() - timedelta(weeks=1, seconds=-1),"
    " (a - a.replace(hour=3, second=1) + timedelta(0, 5)).total_seconds()"
)


@given(DATETIMES)
def test_datetime_arithmetic_is_native(datetimes):
    ARITHMETIC.assert_matches(zip(datetimes, reversed(datetimes), strict=True))


def test_aware_datetimes_match_cpython():
    texts = ["2024-01-01T00:30:00.5+01:00", "2023-12-31T23:30:00.5Z", "1960-01-01T12:00-08:00"]
    parsed_pair = "[(datetime.fromisoformat(a), datetime.fromisoformat(b))]"
    operations = (
        "x < y, x == y, (x - y).days, x.timestamp(), x.date(), x.replace(hour=1).strftime('%H%z')"
    )
    assert_expression_matches(f"[({operations}) for x, y in {parsed_pair}]", product(texts, texts))
    mixed = list(product([*texts, "2024-01-01"], repeat=2))
    for operation in (
        "x",
        "x - y",
        "x < y",
        "x == y",
        "str(x)",
        "x.tzinfo",
        "isinstance(x, date)",
        "{x - x: 1}",
        "x + timedelta(10**7)",
    ):
        assert_expression_matches(f"[{operation} for x, y in {parsed_pair}]", mixed, native=False)


@pytest.fixture(params=["UTC0", "CET-1CEST,M3.5.0,M10.5.0/3", "NST3:30"])
def time_zone(request):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", request.param)
        time.tzset()
        yield
    time.tzset()


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.usefixtures("time_zone")
def test_timestamp_conversions_match_cpython():
    expression = Expression(
        "datetime.fromtimestamp(a), datetime.fromtimestamp(a).timestamp(),"
        " date.fromtimestamp(int(a)),"
        " datetime.utcfromtimestamp(a), datetime.fromtimestamp(a, tz=timezone.utc).isoformat()"
    )
    expression.assert_matches([10**6, 1_700_000_000, 1_720_000_000.1234565, 1_600_000_000.9999996])
    dst_end = 1_729_990_800
    near_dst_end = range(dst_end - 7200, dst_end + 7200, 900)
    expression.assert_matches([*near_dst_end, 0, -1.5, 1e11, 1e18, None], native=False)


@pytest.mark.usefixtures("time_zone")
def test_gmtime_matches_cpython():
    def assert_struct_time_matches(operation, native):
        timestamps = [0, 951_782_399.9999999, 1_700_000_000, *([] if native else [-1.5, 1e18, "1"])]
        assert_expression_matches(
            f"[{operation} for t in [time.gmtime(a)]]", timestamps, "import time", native
        )

    assert_struct_time_matches(
        f"time.strftime({DIRECTIVES.replace('%f', '').replace('%z', '')!r}, t)", True
    )
    assert_struct_time_matches(
        "(t.tm_year, t.tm_mon, t.tm_mday, t.tm_hour, t.tm_min, t.tm_sec, t.tm_wday)", True
    )
    for operation in "t", "t[:3]", "t.tm_yday", "time.strftime('%f', t)", "time.strftime('%z', t)":
        assert_struct_time_matches(operation, False)


def map_zoned_times(_, text):
    time_point = datetime.fromisoformat(text)
    duration = time_point - datetime.fromisoformat("2024-01-01T00:00Z")
    yield time_point, duration
    yield (time_point, 1), (duration, time_point)


def reduce_zoned_times(key, values):
    if isinstance(key, tuple):
        for duration, time_point in values:
            yield time_point + duration, [duration, key]
    else:
        yield key, max(values)


@pytest.mark.parametrize("output_format", ["text", "jsonl", "parquet", None])
def test_aware_datetimes_and_timedeltas_are_shuffled_natively(tmp_path, output_format):
    texts = ["2024-03-01T10:00+02:00", "2024-03-01T08:00Z", "1969-12-31T23:59:59.000005-05:30"]
    job = mrfast.Job(mapper=map_zoned_times, reducer=reduce_zoned_times)
    results = []
    for no_compile in (False, True):
        if output_format is None:
            results.append(repr(list(mrfast.run(job, iter(texts), no_compile=no_compile))))
            continue
        output_directory = tmp_path / str(no_compile)
        mrfast.run(
            job,
            iter(texts),
            no_compile=no_compile,
            output=output_directory,
            output_format=output_format,
        )
        results.append(read_parts(output_directory))
        functions = json.loads((output_directory / "_report.json").read_text())["steps"][0][
            "functions"
        ]
        assert no_compile or functions["mapper"]["calls"] == {"native": len(texts)}
    assert results[0] == results[1]
