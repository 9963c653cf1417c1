"""The bit and byte methods of int, compared with CPython."""

import pytest

from tests.compiler.differential import assert_matches_cpython, build_mapper_source

DATA = [
    bytes([first, *middle, last][:size])
    for size in range(9)
    for first, last in ((0, 1), (0x7F, 0x80), (0x80, 0x7F), (0xFF, 0xFF))
    for middle in [range(1, max(size - 1, 1))]
]


@pytest.mark.parametrize("order", ["", ', "big"', ', byteorder="little"'])
@pytest.mark.parametrize("is_signed", [False, True])
def test_from_bytes_is_native_if_the_result_fits(order, is_signed):
    source = build_mapper_source(f"yield key, int.from_bytes(value{order}, signed={is_signed})")
    byte_order = "little" if "little" in order else "big"
    wide_count = sum(int.from_bytes(data, byte_order, signed=is_signed) >= 2**63 for data in DATA)
    assert assert_matches_cpython(source, DATA)["native"] == len(DATA) - wide_count


@pytest.mark.parametrize(
    "call",
    [
        'int.from_bytes(value, "middle")',
        "int.from_bytes(value, None)",
        'int.from_bytes(value, "big", signed=key)',
        'int.from_bytes(value, "big" if key else "little")',
        'bool.from_bytes(value, "big")',
    ],
)
def test_from_bytes_with_other_arguments_matches_cpython(call):
    assert_matches_cpython(
        build_mapper_source(f"yield key, {call}"), [b"\x80a", b"123456789", [1], "a"]
    )


def test_bit_length_and_bit_count_are_native():
    numbers = [0, 1, -1, True, 255, -256, 2**63 - 1, -(2**63)]
    source = build_mapper_source("yield value.bit_length(), value.bit_count()")
    assert assert_matches_cpython(source, [*numbers, 2**70, 1.5])["native"] == len(numbers)
