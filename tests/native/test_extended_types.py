"""The key and value encodings of Decimals, large ints, aware datetimes and durations."""

from datetime import UTC, datetime
from decimal import Decimal
from fractions import Fraction

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mrfast._native import _core
from tests.compiler.differential import assert_matches_cpython

EXACT_DECIMALS = st.builds(
    lambda units, exponent: Decimal(f"{units}E{exponent}"),
    st.integers(-(10**60), 10**60) | st.integers(-20, 20),
    st.integers(-400, 40),
)


@given(st.floats(allow_nan=False, allow_infinity=False))
def test_decimal_equal_to_a_float_has_the_key_of_the_float(number):
    assert _core.encode_key(Decimal(number)) == _core.encode_key(number)


@given(EXACT_DECIMALS, EXACT_DECIMALS | st.floats(allow_nan=False, allow_infinity=False))
def test_decimal_keys_have_numeric_order(first, second):
    for other in (second, float(first)):
        first_key, other_key = _core.encode_key(first), _core.encode_key(other)
        difference = Fraction(first) - Fraction(other)
        assert (first_key < other_key, first_key == other_key) == (difference < 0, difference == 0)


@pytest.mark.parametrize("sign", ["", "-"])
def test_fractions_that_round_to_zero_or_one_keep_their_order(sign):
    texts = ["0", "1E-400", "4E-324", "5E-324", "0." + "9" * 16, "0." + "9" * 30, "1"]
    keys = [_core.encode_key(Decimal(sign + text)) for text in texts]
    assert keys == sorted(set(keys), reverse=bool(sign))


@pytest.mark.parametrize("zone", [None, UTC])
def test_timestamp_keys_are_ordered_by_nanoseconds(zone):
    keys = [_core.encode_key(pd.Timestamp(count, tz=zone)) for count in range(-1100, 1100, 10)]
    assert keys == sorted(set(keys))
    assert _core.encode_key(datetime(1970, 1, 1, 0, 0, 0, 1, zone)) in keys


# Stored outputs contain these bytes.
@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (Decimal("-1.50"), b"\x09\x05-1.50"),
        (2**64, b"\x09\x15\x8318446744073709551616"),
    ],
)
def test_value_encoding_of_a_number_is_stable(value, expected):
    assert _core.encode_value(value) == expected


@pytest.mark.parametrize(
    "expression",
    [
        'datetime.fromisoformat(text.replace("Z", "-05:00"))',
        'datetime.fromisoformat(text) - datetime.fromisoformat("2021-01-01T00:00Z")',
        "Decimal(text[:4])",
        "int(text[:4] * 6)",
    ],
)
def test_compiled_mapper_emits_an_extended_type_without_cpython(expression):
    source = f"""
from datetime import datetime
from decimal import Decimal

def mapper(_, text):
    item = {expression}
    yield 1, item
    yield 2, [item, {{"item": (item,)}}]
"""
    assert assert_matches_cpython(source, ["2020-01-02T03:00Z"]) == {"native": 1}
