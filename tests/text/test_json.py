"""Native json.loads, json.dumps, csv.reader and ast.literal_eval match CPython."""

import json
from datetime import date
from itertools import permutations, product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.compiler.differential import assert_matches_cpython
from tests.text.expressions import (
    Expression,
    assert_expression_matches,
    build_batch_strategy,
    list_single_edits,
)

KEYS = st.sampled_from(["a", "b", "", "é", 'q"', "a_key_of_some_length", "k" * 70])
SCALARS = st.none() | st.booleans() | st.integers(-(2**63), 2**63 - 1) | st.text(max_size=20)
SCALARS |= st.floats(allow_nan=False, allow_infinity=False)
DOCUMENTS = st.recursive(
    SCALARS, lambda inner: st.lists(inner) | st.dictionaries(KEYS, inner), max_leaves=12
)
LOADS = Expression("json.loads(a)")


@given(build_batch_strategy(DOCUMENTS, 5))
def test_loads_is_native_for_any_separators_and_indentation(documents):
    styles = {}, {"ensure_ascii": False}, {"separators": (",", ":")}, {"indent": 1}
    LOADS.assert_matches(
        json.dumps(document, **style) for style in styles for document in documents * 2
    )


LINE = '{"user": "u1", "time": 1770, "x": -0.5e1, "in": {"t": [true, null, {"k": 0}]}, "ms": 5}'


def test_single_character_edits_of_cached_layout_match_cpython():
    truncated = [LINE[:size] for size in range(len(LINE))]
    edited = list_single_edits(LINE, ' \t\f\0"\\,:{}[]0-.eEé')
    LOADS.assert_matches([LINE, *truncated, *edited], native=False)


def test_loads_does_not_read_past_end_of_input():
    rows = [(LINE, size) for size in range(len(LINE), 0, -1)]
    assert_expression_matches("json.loads(a[:b])", rows, native=False)


def test_duplicate_reordered_and_numerous_keys_are_native():
    orders = [*product("abc", repeat=3), *permutations("abcde"), [*map(str, range(40)), "3", "x"]]
    orders += [[f"k{n}", "a"] for n in range(50)] + [map(str, range(3000))]
    LOADS.assert_matches(
        "{" + ", ".join(f'"{key}": {index}' for index, key in enumerate(keys)) + "}"
        for keys in orders
    )


def test_malformed_json_raises_natively():
    LOADS.assert_matches(
        ["", " ", "user,time", LINE[:11], LINE[:-1], LINE + "}", "\ufeff{}", "{'a': 1}"]
    )


def test_nonstandard_json_matches_cpython():
    values = [
        "NaN",
        "-Infinity",
        "1e999",
        "1e-999",
        "-0",
        "-0.0",
        "01",
        "1.",
        "1\0",
        "true\0",
        "nul",
    ]
    values += [
        str(2**63),
        str(-(2**63) - 1),
        "1" * 30,
        "1" * 5000,
        "1" * 5000 + ',"',
        "0." + "1" * 30,
    ]
    values += [
        '"\\ud800"',
        '"\\ud83d\\ude00"',
        '"\\udc00x"',
        '"\ud800"',
        '"\\u0000"',
        '"\\x"',
        '"\x7f"',
    ]
    values += ["[" * depth + "]" * depth for depth in (17, 150)] + ["[" * 100_000]
    rows = [template % value for template in ("%s", "[%s]", '{"a": %s}') for value in values]
    LOADS.assert_matches([*rows, b"[1]", None], native=False)


DUMPS = Expression(
    "json.dumps(a), json.dumps(a, ensure_ascii=False, sort_keys=True, separators=(',', ':'))"
)


@given(DOCUMENTS)
def test_dumps_is_native(document):
    DUMPS.assert_matches([(document,)])


def test_dumps_of_non_json_types_matches_cpython():
    keys = {1: 2, None: (), 1.5: float("nan"), False: "\x7f\ud800😀"}
    assert_expression_matches("json.dumps(a)", [keys, float("-inf")])
    DUMPS.assert_matches(
        [keys, {10: 1, 9: 1}, {(1,): 1}, b"", [date(2020, 1, 1)], 2**70], native=False
    )


@pytest.mark.parametrize(
    "options", ["", ", skipinitialspace=True", ", delimiter=' ', quotechar=','"]
)
def test_all_short_csv_lines_match_cpython(options):
    lines = ["".join(row) for size in range(6) for row in product('é," ', repeat=size)]
    lines += ["a\nb", '"a\n', '"a\rb"\n', "\r\n", "a\0", "x" * 200_000, b"a"]
    assert_expression_matches(f"list(csv.reader([a]{options}))", lines, native=False)


def test_common_csv_lines_are_native():
    lines = ["", "a,b,", '1,"Heat, The (1995)",x\r\n', '"say ""hi""",é', f'"{"long," * 30}"x,"",y']
    assert_expression_matches(
        "next(csv.reader([a])), next(csv.reader([a], delimiter='\\t'))", lines
    )


def test_csv_reader_yields_lines_appended_after_construction():
    source = """
        import csv
        def mapper(_, line):
            lines = [line]
            reader = csv.reader(lines)
            lines.append("x")
            yield None, list(reader)
    """
    assert assert_matches_cpython(source, ["a,b"]).fallback_sites


LITERAL = Expression("ast.literal_eval(a)", "import ast")


def test_literal_eval_of_builtin_types_is_native():
    values = [
        ["p1", "it's", "é" * 20],
        (),
        (1,),
        (-1.5e-7, None),
        {"a": [True], 2: {}},
        -0.0,
        2**62,
    ]
    LITERAL.assert_matches(
        [*map(repr, values), " [ 1 , 2, ] ", "(1)", "{1: 2, 1.0: 3,}", "-0", "1."]
    )


@pytest.mark.filterwarnings("ignore")
def test_single_character_edits_of_literal_match_cpython():
    rows = list_single_edits(
        "[10, -2.5e3, ('a', \"\"), {'k': None}]", " \n\0'\\,:([{}0-+.eb_#\ud800"
    )
    LITERAL.assert_matches(
        [*rows, "[" * 50 + "]" * 50, str(2**64), "{[]: 1}", "{1}", "1e999"], native=False
    )
