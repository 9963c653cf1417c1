"""Decimal operations match CPython, and run natively for short fixed-point numbers."""

from decimal import Decimal
from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st

import mrfast
from mrfast._native import _core
from mrfast._native.callbacks import opaque
from tests.compiler.differential import assert_matches_cpython
from tests.text.expressions import assert_expression_matches, list_single_edits

SETUP = "import decimal; from decimal import Decimal"
FIXED_POINT = [
    "0",
    "0.00",
    "1",
    "-1.50",
    "1.5",
    "007.10",
    "19.99",
    "0.001",
    "123456.789",
    "5.",
    "00.5",
]
EDGE_CASES = [
    "-0",
    "-0.0",
    "0.000001",
    "0.0000001",
    "0.0000000",
    "0.0000012345",
    "1E+2",
    "NaN",
    "-Inf",
]
EDGE_CASES += [
    "9" * 18,
    "-" + "9" * 19,
    "999.999999999999999",
    "0." + "1" * 16,
    ".5",
    " 1",
    "+1",
    "1_0",
]


def test_fixed_point_decimals_are_native():
    constructors = "(x := Decimal(a)), (y := Decimal(b))"
    operations = (
        "x + y, x - y, 1 - x, x * 3, x * x, x < y, x == y, x >= 1, str(x), max(x, y), sum([x, y])"
    )
    assert_expression_matches(
        f"{constructors}, {operations}, sorted([x, y, x])", product(FIXED_POINT, FIXED_POINT), SETUP
    )


def test_sign_truth_and_exponent_form_are_native():
    tiny_numbers = ["0E-7", "0E-15", "1E-7", "-1.2E-7", "9.99999999E-7", "0.000001", "-1E-15"]
    numbers = list(map(Decimal, [*FIXED_POINT, *tiny_numbers, "-" + "9" * 18]))
    assert_expression_matches(
        "a, str(a), Decimal(str(a)), -a, abs(a), not a, min(a, b), max(b, a), a < b, b == a",
        product(numbers, [*numbers, 0, -2, True, 2**63 - 1, -(2**63)]),
        SETUP,
    )


@pytest.mark.parametrize("no_compile", [False, True])
def test_decimals_keep_their_exponent_through_the_shuffle(no_compile, write_file):
    texts = [*FIXED_POINT, *EDGE_CASES, "-1.2E-7", "0E-15", "0E-16", "-128", "128", "-" + "9" * 18]

    def mapper(_, text):
        yield (Decimal("1.0"), 1, Decimal(1))[len(text) % 3], Decimal(text)
        yield Decimal("1E-9"), [Decimal(text), {"amount": Decimal(text)}]

    def reducer(key, values):
        yield key, list(values)

    path = write_file("in.txt", "".join(f"{text}\n" for text in ["1.5", *texts]))
    numbers = list(map(Decimal, ["1.5", *texts]))
    expected = [
        (Decimal("1E-9"), [[number, {"amount": number}] for number in numbers]),
        (Decimal("1.0"), numbers),
    ]
    job = mrfast.Job(mapper=mapper, reducer=reducer)
    assert repr(list(mrfast.run(job, path, no_compile=no_compile))) == repr(expected)


@given(st.integers(-(10**18), 10**18) | st.integers(-2000, 2000), st.integers(0, 16))
def test_decimal_is_written_as_its_str(units, scale):
    number = Decimal(units).scaleb(-scale)
    assert _core.encode_json(number) == str(number).encode()


@pytest.mark.parametrize(
    "source",
    [
        "a + b, a - b, a * b",
        "str(a), repr(b), f'{a} {b:.2f}', bool(a), -a, abs(b), float(a)",
        "a == b, a != 1.5, a == None, (a, 1) == (b, 1), {a: 1, b: 2}, len({a, b, 1}), a in [b]",
        "isinstance(a, Decimal), type(a) is float, a.is_signed(), b.as_tuple()",
    ],
)
def test_decimal_edge_cases_match_cpython(source):
    numbers = list(map(Decimal, [*FIXED_POINT, *EDGE_CASES]))
    assert_expression_matches(source, product(numbers, numbers), SETUP, native=False)


def test_decimal_parsing_matches_cpython():
    texts = [*EDGE_CASES, "", "-", ".", *list_single_edits("-12.50", "-+.e 0٣")]
    texts += list_single_edits("1.5E-10", "-+.eE 09")
    assert_matches_cpython(f"{SETUP}\ndef mapper(_, text):\n    yield text, Decimal(text)", texts)


@pytest.mark.parametrize("change", ["prec = 3", "rounding = 'ROUND_FLOOR'", "capitals = 0"])
@pytest.mark.parametrize("change_index", [0, 50])
def test_decimal_context_change_takes_effect_mid_task(change, change_index):
    source = f"""{SETUP}
def mapper(_, number):
    if number == 0:
        decimal.setcontext(decimal.Context())
    if number == {change_index}:
        decimal.getcontext().{change}
    yield Decimal("12.345") * number, Decimal(number) - number
    yield str(Decimal("1E-9") * number), (-Decimal(number), abs(Decimal("1.2345") - number))
    if number == 99:
        decimal.setcontext(decimal.Context())
"""
    assert_matches_cpython(source, range(100))


@given(st.integers(-(10**18), 10**18) | st.integers(-2000, 2000), st.integers(0, 16))
def test_native_decimal_key_encoding_matches_python_encoding(units, scale):
    number = Decimal(units).scaleb(-scale)
    assert _core.encode_key_element(number) == opaque.encode_key_element(
        opaque.pickle_object(number)
    )
