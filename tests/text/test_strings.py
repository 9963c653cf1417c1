"""Native methods of str and bytes match CPython."""

from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.text.expressions import Expression, assert_expression_matches, build_text_strategy

EDGE_CASE_CHARACTERS = (
    "aAzZ09 ,-+_\t\n\r\x1c\0\x7f\x85\xa0«éßŉİΣσǅяЯ\u0301\u2028\u3000。中٣²\ud800😀𐐀"
)
TEXTS = build_text_strategy(EDGE_CASE_CHARACTERS)
SUBSTRINGS = st.sampled_from([",", " ", "a", "é", ", ", "aa", "a,a", "中", "a" * 70])
SEARCH_TEXTS = build_text_strategy("aa,  é中")
SAMPLES = ["", "a", "a,b", ",a,,b,", " a  b ", "é,中 😀", "-12", "+", "aaa", "a," * 70]

CASE_METHODS = ["lower", "upper", "casefold", "title", "capitalize", "swapcase"]
PREDICATES = ["alpha", "alnum", "decimal", "digit", "numeric", "space", "printable", "ascii"]
NO_ARGUMENT_METHODS = [
    *CASE_METHODS,
    *(f"is{name}" for name in [*PREDICATES, "lower", "upper", "title"]),
]
NO_ARGUMENT_METHODS += ["split", "rsplit", "splitlines", "strip", "lstrip", "rstrip"]
EVERY_METHOD = Expression(f"[{', '.join(f'a.{name}()' for name in NO_ARGUMENT_METHODS)}, repr(a)]")


@given(TEXTS)
def test_str_methods_without_arguments_are_native(rows):
    EVERY_METHOD.assert_matches(rows)


def test_all_cased_and_whitespace_characters_are_native():
    chars = map(chr, range(0x20000))
    special = [c for c in chars if c.isspace() or c.lower() != c or c.upper() != c or c < "\u0400"]
    EVERY_METHOD.assert_matches(special)
    assert_expression_matches(
        "a.lower(), a.title(), a.split()", [f"{c}Σ{c} a{c}Σ{c}b" for c in special]
    )


def test_whitespace_and_words_can_span_simd_block_boundaries():
    rows = [
        "x" * n + space + "y" * m for n in range(130) for space in " \xa0\u3000" for m in (0, 64)
    ]
    assert_expression_matches(
        "a.split(), a.upper(), a.split(' '), a.isalpha(), a.split(None, 1)", rows
    )


SUBSTRING_METHODS = Expression(
    "[a.split(b), a.rsplit(b), a.partition(b), a.rpartition(b), a.find(b), a.rfind(b), a.count(b),"
    " a.startswith(b), a.endswith((b, 'é')), a.removeprefix(b), a.removesuffix(b),"
    " a.replace(b, ''), a.replace(b, 'longer é'), a.replace('a', b), b.join(a.split())]"
)


@given(SEARCH_TEXTS, SUBSTRINGS)
def test_substring_methods_are_native(rows, substring):
    SUBSTRING_METHODS.assert_matches([(row, substring) for row in rows])


@pytest.mark.parametrize(
    "source",
    [
        "a.split(',', b), a.split(None, b), a.split(maxsplit=b), a.split(sep='aa', maxsplit=b)",
        "a.rsplit(',', b), a.rsplit(None, b), a.rsplit('aa', b)",
        "a.replace('a', 'xyz', b), a.replace(',', '', b)",
        "a.zfill(b), a.ljust(b), a.rjust(b, 'é'), a.center(b, '*')",
    ],
)
def test_count_and_width_arguments_are_native(source):
    assert_expression_matches(source, product(SAMPLES, range(-2, 9)))


@pytest.mark.parametrize(
    "name", ["find", "rfind", "index", "rindex", "count", "startswith", "endswith"]
)
def test_search_bounds_are_native(name):
    bounds = [None, -(2**63), -3, -1, 0, 1, 2, 4, 2**63 - 1]
    assert_expression_matches(
        f"a.{name}(b, c, d)", product(SAMPLES, ["a", ",", "中 "], bounds, bounds)
    )


def test_strip_is_native_with_constant_and_variable_chars():
    rows = list(product([*SAMPLES, "«а», ", "»«", "«ë«"], ["", "a,", "«», ", "😀é"]))
    assert_expression_matches(
        "a.strip(b), a.lstrip(b), a.rstrip(b), a.strip('«», '), a.strip(None)", rows
    )


def test_splitlines_honors_keepends():
    assert_expression_matches(
        "a.splitlines(True), a.splitlines(keepends=False)", ["a\r\nb\n\rc\x85", "\r", "a\v\f"]
    )


TRANSLATE = Expression(
    "a.translate(DROP), a.translate(SWAP)",
    "DROP = str.maketrans('', '', string.punctuation)\n"
    "SWAP = str.maketrans({'a': 'é', 'é': 'ee', '中': None, '😀': 65, '\\0': '', 'z': 'z'})",
)


@given(TEXTS)
def test_translate_with_constant_table_is_native(rows):
    TRANSLATE.assert_matches(rows)


def test_bytes_methods_are_native():
    rows = [text.encode() for text in [*SAMPLES, "\x1ca\x85 b\v", "AbÉ\r\n", "12"]] + [b"\xff'\x80"]
    names = [
        "lower",
        "upper",
        "isalpha",
        "isalnum",
        "isdigit",
        "isspace",
        "isascii",
        "split",
        "splitlines",
        "strip",
    ]
    assert_expression_matches(
        f"[{', '.join(f'a.{name}()' for name in names)}, repr(a), str(a)]", rows
    )
    assert_expression_matches(
        "a.split(b','), a.find(b'b', 1), a.replace(b'a', b'__'), a.strip(b'a,'), a.zfill(5)", rows
    )
    assert_expression_matches("b'-'.join(a.split()), a.partition(b' '), a.startswith(b'a')", rows)
    assert_expression_matches("a.decode(), a.decode('utf-8', 'ignore').encode('utf8')", rows[:-1])


def test_chr_and_ord_are_native_at_utf8_boundaries():
    assert_expression_matches(
        "chr(a), ord(chr(a))", [0, 127, 128, 0x7FF, 0x800, 0xD800, 0xFFFF, 0x10000, 0x10FFFF]
    )


@pytest.mark.parametrize(
    "source",
    [
        *(
            f"a.{name}(b)"
            for name in ["split", "rsplit", "partition", "find", "count", "strip", "join"]
        ),
        *(f"a.{name}(b)" for name in ["startswith", "removeprefix", "zfill", "encode", "decode"]),
        "a.replace(b, b)",
        "a.find(b, 9)",
        "a.split(None, b)",
        "a.join([a, b])",
        "a.ljust(4, b)",
        "a.isdecimal(), a.casefold()",
        "ord(a), chr(b)",
    ],
)
def test_invalid_argument_types_match_cpython(source):
    values = ["", "a", "é\ud800", "ascii", "utf-8", b"", b"a", b"\xff", 2, -1, True, 1.0, None, ()]
    assert_expression_matches(source, product(values, values), native=False)


def test_case_conversion_of_mixed_ascii_and_unicode_is_native():
    run = "@AZ[`az{ Mixed Case, Over Sixteen Bytes"
    texts = [f"{run[:size]}Éß{run[size:]}Σ {run[:size]}" for size in range(len(run))]
    assert_expression_matches("a.lower(), a.upper(), a.casefold(), a[:9].upper()", texts)
