"""Native int(), float(), round() and math functions match CPython."""

import math
from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mrfast._native import _core
from mrfast._native.callbacks import opaque
from tests.text.expressions import (
    Expression,
    assert_expression_matches,
    build_batch_strategy,
    build_text_strategy,
)

INT, FLOAT = Expression("int(a)"), Expression("float(a)")


@pytest.mark.parametrize("expression", [INT, FLOAT], ids=["int", "float"])
def test_all_short_numerals_are_parsed_or_rejected_natively(expression):
    expression.assert_matches(
        "".join(row) for size in range(6) for row in product("07.-+ x", repeat=size)
    )


@given(build_batch_strategy(st.integers(-(2**63), 2**63 - 1) | st.integers(-(10**16), 10**16)))
def test_int64_numerals_are_parsed_natively(numbers):
    INT.assert_matches(map(str, numbers))
    FLOAT.assert_matches(map(str, numbers))


@given(build_batch_strategy(st.floats()), st.integers(0, 17))
def test_floats_of_any_precision_are_parsed_natively(numbers, precision):
    FLOAT.assert_matches(map(repr, numbers))
    FLOAT.assert_matches(f"{number % 1e6:.{precision}f}" for number in numbers)


def test_numbers_of_every_length_are_formatted_natively():
    short = [digits / 10**precision for precision in range(9) for digits in (0, 1, 105, 10**15 - 1)]
    adjacent = [math.nextafter(number, toward) for number in short for toward in (0, math.inf)]
    assert_expression_matches("str(a), str(-a)", [*short, *adjacent, 1e9, 999_999_999.999_999_5])
    assert_expression_matches(
        "str(a), str(-a)", [10**power + step for power in range(19) for step in (-1, 0, 1)]
    )


def test_decimal_point_at_every_offset_is_parsed_natively():
    digits = "9007199254740993171"
    FLOAT.assert_matches(
        f"-{digits[:offset]}.{digits[offset:size]}"
        for size in range(20)
        for offset in range(size + 1)
    )


NUMERAL_EDGE_CASES = [
    "1_000",
    "1__0",
    "_1",
    "1_",
    "1_0.0_1e1_0",
    "٣",
    "\xa01\u2003",
    "\x1c1",
    "1\0",
    "0x10",
    "0b1",
]
NUMERAL_EDGE_CASES += [
    "inf",
    "-Infinity",
    "+nan",
    "-nan",
    "nan(1)",
    "infinit",
    "1e400",
    "1e-400",
    "4e-324",
    "1e",
]
NUMERAL_EDGE_CASES += [
    str(2**63),
    str(-(2**63)),
    str(-(2**63) - 1),
    "0" * 5000,
    "0x",
    "0x_f",
    "0x0x1",
    "- 1",
    "z",
]


@pytest.mark.parametrize("source", ["int(a)", "float(a)", "int(a, 16)", "int(a, 2)", "int(a, 0)"])
def test_numeral_edge_cases_match_cpython(source):
    others = [None, True, -1.9, 1e19, math.nan, 2**70, b"12", b"\xa01", []]
    assert_expression_matches(source, [*NUMERAL_EDGE_CASES, *others], native=False)


@given(build_text_strategy("019.-+e_ \t\x1cxnaif٣"))
def test_random_numeral_characters_match_cpython(rows):
    INT.assert_matches(rows, native=False)
    FLOAT.assert_matches(rows, native=False)


def test_int_with_explicit_base_is_native():
    assert_expression_matches(
        "int(a, base=b)", product(["ff", "0XfF", "-0b11", " 17 ", "0o17", ""], [2, 8, 16, 36])
    )


ROUND = Expression("round(a, b), round(a)")


@given(build_batch_strategy(st.floats(-1e6, 1e6)), st.integers(0, 9))
def test_round_is_native(numbers, precision):
    ROUND.assert_matches((number, precision) for number in numbers)


def test_round_matches_cpython_at_ties_and_extremes():
    ROUND.assert_matches(
        product([n / 1000 for n in range(-3000, 3000, 5)] + [7, True, 5e-324], range(4))
    )
    extremes = [1e15 + 0.5, 1e300, -(2.0**63), math.inf, math.nan, 12345, None, "1"]
    ROUND.assert_matches(product(extremes, [None, -2, 0, 3, 18, 19, 400, 1.0]), native=False)


UNARY = "floor ceil trunc fabs sqrt exp expm1 log log2 log10 log1p sin cos tan asin acos atan"
UNARY += " sinh cosh tanh erf radians degrees isnan isinf isfinite"
EDGE_CASES = [
    0,
    -0.0,
    1,
    -1,
    True,
    1000,
    2**62 + 1,
    5e-324,
    1e308,
    -2.5,
    math.inf,
    -math.inf,
    math.nan,
]


@pytest.mark.parametrize("name", UNARY.split())
def test_unary_math_functions_match_cpython(name):
    expression = Expression(f"math.{name}(a)")
    expression.assert_matches(n / 97 for n in range(-96, 400) if n)
    expression.assert_matches([*EDGE_CASES, None, "1"], native=False)


@pytest.mark.parametrize("name", ["log", "atan2", "pow", "fmod", "copysign"])
def test_binary_math_functions_match_cpython(name):
    expression = Expression(f"math.{name}(a, b)")
    expression.assert_matches(product([0.3, 2, 10, 7.7], repeat=2))
    expression.assert_matches(product(EDGE_CASES, EDGE_CASES), native=False)


def test_gcd_and_is_integer_match_cpython():
    assert_expression_matches(
        "math.gcd(a, b), (a / 4).is_integer()", product([0, 12, -18, 7], repeat=2)
    )
    assert_expression_matches("math.gcd(a, b)", product([0, -(2**63), 1.0], repeat=2), native=False)


@given(st.lists(st.floats()) | st.lists(st.integers(-(2**63), 2**63 - 1)), st.sampled_from([1, 50]))
def test_sorted_numbers_match_cpython(numbers, repeat_count):
    source = "sorted(a), sorted(a, reverse=True), sorted(set(a))"
    assert_expression_matches(
        source, [[number for number in numbers if number == number] * repeat_count], native=False
    )


@given(st.integers(-(10**39), 10**39) | st.integers(0, 130).map(lambda bits: -(2**bits)))
def test_wide_int_keys_and_operations_match_cpython(number):
    for value in (number, -number, number - 1):
        assert _core.encode_key_element(value) == opaque.encode_key_element(
            opaque.pickle_object(value)
        )
    texts = [str(number), str(-number), f"0{abs(number)}", str(number - 1)]
    source = "(n := int(a)), str(n), n % 7, n + 1, n > 0, {n: 1}, isinstance(n, int), f'{n:,}'"
    assert_expression_matches(source, texts, native=False)


def test_wide_ints_are_parsed_natively():
    assert_expression_matches("int(a)", [str(2**63), str(-(2**63) - 1), "9" * 38])
