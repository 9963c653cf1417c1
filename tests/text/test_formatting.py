"""Native str(), repr(), f-strings, format() and % formatting match CPython."""

import math
from datetime import date, datetime
from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.text.expressions import Expression, assert_expression_matches, build_batch_strategy

INTS = [0, 7, -7, 999, 1000, -1234567, 2**63 - 1, -(2**63), True]
FLOATS = [0.0, -0.0, 0.5, 2.675, -0.004, 999.9996, 1e-5, 123456.789, 1e16, 1e300, 5e-324]
FLOATS += [math.inf, -math.inf, math.nan, -math.nan]
STRS = ["", "abc", "é中😀", "it's", "\"'\\\n"]
ALL_VALUES = [*INTS, *FLOATS, *STRS, None, b"x", [1, "a"], (1,), {"k": 1}, date(2020, 1, 2), 2**70]

SCALARS = st.none() | st.booleans() | st.integers(-9, 9) | st.floats() | st.text() | st.binary()
NESTED = st.recursive(
    SCALARS, lambda inner: st.lists(inner) | st.tuples(inner) | st.dictionaries(st.text(), inner)
)
CONVERSIONS = Expression("str(a), repr(a), f'{a}|{a!r}', '%s %r' % (a, a), '{0} {0!r}'.format(a)")


@given(NESTED)
def test_str_and_repr_of_nested_values_are_native(value):
    CONVERSIONS.assert_matches([(value,)])


def test_str_of_dates_is_native():
    assert_expression_matches(
        "str(a), f'{a}'", [date(1, 2, 3), datetime(2020, 1, 2), datetime(1969, 1, 2, 3, 4, 5, 6)]
    )


FORMAT = Expression("format(a, b)")


def test_common_format_specs_are_native():
    FORMAT.assert_matches(
        product(
            INTS,
            [
                "d",
                "5",
                "05d",
                "+d",
                ",d",
                "_",
                "<6d",
                "é^9",
                "x",
                "#X",
                "#010b",
                "o",
                ".2f",
                "=+8",
                ".1%",
            ],
        )
    )
    FORMAT.assert_matches(
        product(
            FLOATS,
            [
                "f",
                ".0f",
                ".2f",
                "8.3f",
                "08.2f",
                ",.2f",
                "+.1f",
                ".30f",
                "e",
                ".2E",
                "g",
                ".0g",
                ".3G",
                ".1%",
                "9",
                ",",
            ],
        )
    )
    FORMAT.assert_matches(product(STRS, ["s", "5", ">5", "*^6", ".2", "05", "中<7.1s"]))


def test_format_spec_combinations_match_cpython():
    parts = ["", "^", "0=", "\0<"], ["", " ", "z"], ["", "#", "0"], ["", "9"], ["", ",", "_"]
    specs = map("".join, product(*parts, ["", ".", ".3"], ["", *"sdxcnfFg%"]))
    FORMAT.assert_matches(product([-12345, 1234.5, -math.inf, "é"], specs), native=False)
    FORMAT.assert_matches(
        product(ALL_VALUES, ["", "5", "99999", ".200f", "%Y", "{}", 5]), native=False
    )


FIXED_POINT = Expression("f'{a:.0f} {a:.1f} {a:.3f} {a:.12f} {a:.18f} {a:.2%} {a:g} {a:{b}.{b}f}'")


@given(build_batch_strategy(st.floats() | st.integers(-(10**6), 10**6).map(lambda n: n / 2000)))
def test_decimal_places_are_rounded_exactly(numbers):
    FIXED_POINT.assert_matches((number, 7) for number in numbers)


@pytest.mark.parametrize(
    ("source", "values"),
    [
        ("'%d|%5i|%-5d|%05d|%+d|% d|%x|%-05X|%o|%.2f%%' % (a, a, a, a, a, a, a, a, a, a)", INTS),
        ("'%f|%.1f|%8.2f|%-8.0f|%08.2f|%+e|%G' % (a, a, a, a, a, a, a)", FLOATS),
        ("'%d' % a", FLOATS[:9]),
        ("'%s|%5s|%-5s|%.2s|%05s|%7r' % (a, a, a, a, a, a)", [*STRS, 1.5, None, [1]]),
        ("'é %(x)s %(y)03d' % {'y': 4, 'x': a}", STRS),
        ("'{}{{é}}{:>5}'.format(a, a), '{1}{0!r:9}{n:3}'.format(a, 1, n=a)", [*STRS, *INTS]),
    ],
)
def test_constant_format_strings_are_native(source, values):
    assert_expression_matches(source, [(value,) for value in values])


PERCENT_FORMATS = [
    "%s",
    "%d",
    "%x",
    "%f",
    "%s %s",
    "%(k)s",
    "%(k)s %s",
    "%.3d",
    "%c",
    "%",
    "%5%",
    "x",
    "%#x",
]
BRACE_FORMATS = [
    "{} {}",
    "{0} {}",
    "{x}",
    "{0[0]}",
    "{0.real}",
    "{:{}}",
    "{!a}",
    "{",
    "}",
    "{:d}",
    "{00}",
    "",
]


@pytest.mark.parametrize(
    "source",
    [
        *(f"{text!r} % a" for text in PERCENT_FORMATS),
        *(f"{text!r}.format(a)" for text in BRACE_FORMATS),
    ],
)
def test_unsupported_and_mismatched_format_strings_match_cpython(source):
    assert_expression_matches(
        source, [(value,) for value in [*ALL_VALUES, (), (1, 2), {}]], native=False
    )
