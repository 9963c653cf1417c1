"""Operations and edge-case operands that together select every inline rule of the JIT.

A case is code that uses `a`, `b` and `c`, with a pool of values for each. One mapper holds many
cases, because each compilation takes tens of milliseconds.
"""

import itertools
import math
import textwrap
from datetime import date, datetime
from decimal import Decimal

from mrfast.compiler.ir.opcodes import OPCODE_TABLE
from tests.compiler.differential import IMPORTS

# The first value of each pool is a typical value, on which no guard fails.
INTS = [7, 0, 1, -1, 2, -3, -8, 3037000500, 2**53, 2**53 + 1, -(2**53) - 1, 2**63 - 1, -(2**63)]
SMALL_INTS = [2, 0, 1, -1, 3, -2, -4, 8, 9, 62, 63, 64]
FLOATS = [0.5, 0.0, -0.0, 1.0, -2.5, 1.5, 2.0**53, 2.0**63, -(2.0**63), 1e308, 5e-324]
FLOATS += [math.inf, -math.inf, math.nan]
BOOLS = [True, False]
NUMBER_POOLS = INTS, BOOLS, FLOATS
ASCII_TEXTS = ["abc", "", "a", "a\0", "abd", "abcdefgh", "abcdefgh\0", "abcdefghi", "abcdefghj"]
ASCII_TEXTS += ["x" * 70 + "a", "x" * 70 + "b"]
UNICODE_TEXTS = ["é", "aé中😀", "\x7f\x80\u07ff\u0800\uffff\U00010000", "\ud800", "abcdefgé"]
TEXTS = ASCII_TEXTS + UNICODE_TEXTS
BYTES = [text.encode(errors="surrogatepass") for text in TEXTS]
LISTS = [[3, 1, 2], [], [1], ["a", None], [1.5, [2], (3,)], list(range(8)), list(range(9))]
TUPLES = list(map(tuple, LISTS))
DATES = [date(2020, 2, 29), date.min, date.max, date(1969, 12, 31), datetime(2020, 2, 29)]
DATETIMES = [datetime(2020, 1, 1, 1), datetime.min, datetime.max, datetime(1970, 1, 1), date.min]
DECIMALS = list(map(Decimal, ["1.50", "1.5", "0", "0.00", "-0", "-1.5", "1E+2", "1E-18", "NaN"]))
DECIMALS += map(Decimal, ["9" * 18, "-" + "9" * 18, "9" * 19, "0." + "9" * 18, "3037000500"])
OBJECTS = [None, True, 0, 2**64, -0.0, "", "é", b"a", (), (1, [2]), [], {"a": 1}, date.min]
SUMMANDS = [[0.1, 0.2, 0.3], [1e16, 1.0, -1e16], [1e308, 1e308, -1e308], [-0.0], [], [math.nan]]
SUMMANDS += [[2**62, 2**62, -1], [1, 0.1, 2**53 + 1, True], [0.5, "a"], [1, 2**64, 0.5]]

COMPARISONS = "==", "!=", "<", "<=", ">", ">="
EXCEPTIONS = "ZeroDivisionError OverflowError IndexError ValueError TypeError ArithmeticError"


def _list_operator_cases(operators, pool_pairs):
    return [(f"a {name} b", *pools) for name in operators for pools in pool_pairs]


def _list_augmented_cases(operators, pool_pairs):
    return [
        (f"a {name}= b\nyield key, a", *pools) for name in operators for pools in pool_pairs
    ] + _list_operator_cases(operators, pool_pairs)


def _list_math_cases():
    for opcode in OPCODE_TABLE:
        if opcode.name.startswith("math.") and opcode.has_float_function:
            if opcode.parameters == "x, /":
                yield from ((f"{opcode.name}(a)", pool) for pool in (INTS, FLOATS))
            else:
                yield from ((f"{opcode.name}(a, b)", *pools) for pools in _FLOAT_PAIRS)
                yield f"{opcode.name}(a, b)", INTS, INTS


_INT_PAIRS = [(INTS, INTS), (INTS, BOOLS), (BOOLS, INTS)]
_FLOAT_PAIRS = [(FLOATS, pool) for pool in NUMBER_POOLS] + [(INTS, FLOATS), (BOOLS, FLOATS)]
_DECIMAL_PAIRS = [(DECIMALS, DECIMALS), (DECIMALS, INTS), (INTS, DECIMALS)]
_LOOP = "for item in {}:\n    yield key, item"

CASES = {
    "arithmetic": [
        *_list_augmented_cases("+-*", _INT_PAIRS + _FLOAT_PAIRS),
        *_list_operator_cases("/", _INT_PAIRS + _FLOAT_PAIRS),
    ],
    "integers": [
        *_list_operator_cases(["//", "%"], _INT_PAIRS),
        *_list_augmented_cases("&|^", [*_INT_PAIRS, (BOOLS, BOOLS)]),
        *_list_operator_cases(["<<", ">>", "**"], [(INTS, SMALL_INTS)]),
        *((f"a {name} {right}", INTS) for name in ("//", "%") for right in (1, 8, 7, -1, -7, 0)),
        *((f"a ** {exponent}", INTS) for exponent in (0, 1, 2, 3)),
        ("pow(a, b)", INTS, SMALL_INTS),
        ("(a * b + c) % (2**61 - 1)", INTS, INTS, INTS),
        ("a * b % c", INTS, INTS, INTS),
        ("a * b & 0xFFFFFFFF", INTS, INTS),
        *((f"(a * b + c) {name} 1000", INTS, BOOLS, INTS) for name in "%&"),
        ("a *= b\na += c\na &= 2**63 - 1\nyield key, a", INTS, INTS, INTS),
        ("(c + a * b) % 7", [3, 2**64, 0.5, None, [1]], [2, 0.5], [1, 2**64, None]),
        ("product = a * b\nyield product % 7, product", INTS, INTS),
        ("~a", INTS),
        ("a + b", [1, *OBJECTS], [2, *OBJECTS]),
    ],
    "comparisons": [
        *_list_operator_cases(COMPARISONS, _INT_PAIRS + _FLOAT_PAIRS),
        *((f"{name}(a, b)", *pools) for name in ("min", "max") for pools in _FLOAT_PAIRS),
        *((f"{name}(a, b)", INTS, INTS) for name in ("min", "max")),
        *(
            (f"{name}(item for item in (a, b, a))", pool, pool)
            for name in ("min", "max")
            for pool in (INTS, FLOATS)
        ),
        ("1 if a < b <= c else 0", SMALL_INTS, FLOATS, INTS),
    ],
    "conversions": [
        *(
            (f"{name}(a)", pool)
            for name in [
                "-",
                "abs",
                "bool",
                "int",
                "float",
                "round",
                "math.floor",
                "math.ceil",
                "math.trunc",
            ]
            for pool in NUMBER_POOLS
        ),
        *((code, *pools) for code in ("a ** b", "pow(a, b)") for pools in _FLOAT_PAIRS),
        *(("bool(a)", pool) for pool in (OBJECTS, TEXTS, BYTES, LISTS, TUPLES, [{1: 2}, {}])),
        ("a is None", OBJECTS),
        ("if a:\n    late = a\nyield key, late", [1, 2.5]),
    ],
    "math": list(_list_math_cases()),
    "dates and decimals": [
        *_list_operator_cases(COMPARISONS, [(DATES, DATES), (DATETIMES, DATETIMES)]),
        *_list_operator_cases(COMPARISONS, _DECIMAL_PAIRS),
        *_list_augmented_cases("+-*", _DECIMAL_PAIRS),
        ("a * (1 - b) * (1 + c)", DECIMALS, DECIMALS, DECIMALS[:4]),
    ],
    "strings": [
        *_list_operator_cases(COMPARISONS, [(TEXTS, TEXTS), (BYTES, BYTES)]),
        *((f"a == {text!r}", TEXTS) for text in ("", "abc", "abcdefgh", "abcdefghi", "é")),
        *((code, pool) for code in ("len(a)", "a[0]", "a[-1]", "a[2]") for pool in (TEXTS, BYTES)),
        *(("a[b]", pool, SMALL_INTS + INTS) for pool in (TEXTS, BYTES)),
        *((code, pool, INTS) for code in ("a[b:]", "a[:b]") for pool in (TEXTS, BYTES)),
        *(("a[b:c]", pool, INTS, INTS) for pool in (TEXTS, BYTES)),
        ("ord(a)", ["a", "\0", "\x7f", *TEXTS]),
        *((_LOOP.format("a"), pool) for pool in (TEXTS, UNICODE_TEXTS + ASCII_TEXTS, BYTES)),
        ("sum(ord(letter) for letter in a)", UNICODE_TEXTS + ASCII_TEXTS),
    ],
    "containers": [
        *(
            case
            for pool in (LISTS, TUPLES)
            for case in (
                ("len(a)", pool),
                ("a[b]", pool, SMALL_INTS + INTS),
                ("a[-2]", pool),
                ("x, y, z = a\nyield key, (z, y, x)", pool + TEXTS),
                ("yield a[:2]", [pool[0], pool[-1]]),
                (_LOOP.format("a"), pool),
            )
        ),
        ("len(a)", [{1: 2}, {}, *OBJECTS]),
        ("a[b] = c\nyield key, a", LISTS + TUPLES[:1], SMALL_INTS, [1, "é", [2]]),
        ("[a] * b", OBJECTS, SMALL_INTS),
        ("a * b", [[1], *LISTS], SMALL_INTS),
        ("rows = [[]] * 2\nrows[0].append(a)\nrows.append(a)\nyield key, rows", INTS),
        ("list(range(a, b, c))", SMALL_INTS, SMALL_INTS, SMALL_INTS),
        ("a.append(b)\nyield key, a", LISTS, OBJECTS),
        ("yield key, (a.pop(), a)", LISTS),
        ("items = [a, b]\nfor n in range(40):\n    items.append(n)\nyield key, items", INTS, TEXTS),
        ("for item in a:\n    yield key, a.pop()", LISTS),
        ("for item in a:\n    if len(a) < 20:\n        a.append(item)\nyield key, a", LISTS),
        ("pair = (a, b)\nyield pair, pair", OBJECTS, OBJECTS),
        ("pair = (a, b)\nyield pair, pair", LISTS, INTS),
        *((f"yield a, ({items})", OBJECTS, OBJECTS) for items in ("a, b", "b, 1, a", "b, 1, a, 2")),
        (_LOOP.format("range(a)"), [*SMALL_INTS, True]),
        (_LOOP.format("range(a, b)"), SMALL_INTS, SMALL_INTS),
        (
            "for n, item in enumerate(range(a, b, c)):\n"
            "    yield key, item\n"
            "    if n == 3:\n"
            "        break",
            INTS,
            INTS,
            INTS,
        ),
        *(
            ("sum((item for item in a), b)", [items, *SUMMANDS], [start, 0.0, -0.0, 2**63 - 1])
            for items in ([1, 2], [True], [0.1, 0.2])
            for start in (0, 0.5)
        ),
    ],
}


def build_source(cases):
    """Return a mapper of the records `(case index, a, b, c)`, which yields exceptions by name."""
    lines = []
    for index, (code, *_) in enumerate(cases):
        body = code if "yield" in code else f"yield key, {code}"
        lines += f"if case == {index}:", textwrap.indent(f"{body}\nreturn", "    ")
    handlers = "".join(f"except {name}:\n    yield key, {name!r}\n" for name in EXCEPTIONS.split())
    branches = textwrap.indent("\n".join(lines), "    ")
    body = textwrap.indent(f"case, a, b, c = record\ntry:\n{branches}\n{handlers}", "    ")
    return f"{IMPORTS}\ndef mapper(key, record):\n{body}"


def list_records(cases, *, is_typical=False):
    """Return a record for each combination of operands, or only for the typical operands."""
    return [
        (index, *operands, *[None] * (3 - len(pools)))
        for index, (_, *pools) in enumerate(cases)
        for operands in itertools.product(*(pool[:1] if is_typical else pool for pool in pools))
    ]
