"""Edge cases in which the VM could differ from CPython."""

import math
from datetime import date
from decimal import Decimal

import pytest

from tests.compiler.differential import IMPORTS, assert_matches_cpython, build_mapper_source

NUMBERS = [0, 1, -1, 7, -7, 3, True, 0.0, -0.0, 2.5, -2.5, 1e308, 2**53 + 1, 2.0**53, 2**63 - 1]
NUMBERS += [-(2**63), 2**64, math.inf, math.nan]

LINES = ["a,1", "b,x", "", "да,2", "a,b,c", "a,-3"]


@pytest.mark.parametrize("symbol", "+ - * / // % & | ^ < <= == != >= >".split())  # noqa: SIM905
def test_operators_match_cpython_on_edge_case_numbers(symbol):
    source = build_mapper_source(f"""
        a, b = value
        try:
            yield key, a {symbol} b
        except (ArithmeticError, TypeError):
            yield key, "error"
    """)
    counts = assert_matches_cpython(source, [(a, b) for a in NUMBERS for b in NUMBERS])
    assert counts["native"] > 50
    assert not counts["replayed"]


def test_powers_and_shifts_match_cpython():
    pairs = [(a, b) for a in [*NUMBERS, 10, 0.5] for b in (0, 1, 2, 18, 19, 62, 63, -1, 0.5, -2.0)]
    for symbol in ("**", "<<", ">>"):
        assert (
            assert_matches_cpython(
                build_mapper_source(f"yield key, value[0] {symbol} value[1]"), pairs
            )["native"]
            > 20
        )


def test_float_square_rounds_like_pow():
    numbers = [math.tan(n) * 10.0 ** (n % 9) for n in range(30_000)]
    assert any(x * x != x**2 for x in numbers)
    assert assert_matches_cpython(build_mapper_source("yield key, value ** 2"), numbers) == {
        "native": len(numbers)
    }


def test_slices_count_code_points():
    bounds = [None, -100, -3, -1, 0, 1, 2, 70, 2**63 - 1, -(2**63)]
    sequences = ["abcde", "aé中😀z", "яz" * 50, [1, 2, 3], (1, 2, 3)]
    cases = [
        (w, a, b, c) for w in sequences for a in bounds for b in bounds for c in (None, 2, -1, -3)
    ]
    counts = assert_matches_cpython(
        build_mapper_source("w, a, b, c = value\nyield len(w), w[a:b:c]"), cases
    )
    assert counts == {"native": len(cases)}


def test_float_sum_rounding_matches_cpython():
    rows = [[0.1] * 10, [1e100, 1.0, -1e100], [1e100, 1, -1e100], [1, 2, 0.1, 0.2], [math.inf, 1.0]]
    rows += [[], [True, True], [-0.0], [1e308, 1e308, -1e308]]
    assert assert_matches_cpython(
        build_mapper_source("yield sum(value), sum(value, -0.0)"), rows
    ) == {"native": len(rows)}
    rows = [[2**63 - 1, 1, 0.1, 0.2], [Decimal("0.1"), 2], [0.1, 2**70, 0.3], ["a"]]
    assert (
        assert_matches_cpython(build_mapper_source("yield key, sum(value)"), rows)["called_out"]
        >= 1
    )


@pytest.mark.parametrize("size", [2, 31, 33, 129, 5000])
def test_sorting_is_stable_at_every_size(size):
    def create_shuffled_list(create_item):
        return [create_item(index * 7919 % 1009 - 500) for index in range(size)]

    rows = [
        create_shuffled_list(int),
        create_shuffled_list(lambda n: n * 2**50 + n),
        create_shuffled_list(lambda n: [0.0, -0.0, n / 7][n % 3]),
        create_shuffled_list(lambda n: [n, float(n), n + 0.5][n % 3]),
        create_shuffled_list(lambda n: "a\0\0"[: n % 4]),
        create_shuffled_list(lambda n: f"a long prefix é{n}"),
        create_shuffled_list(lambda n: (n % 5, str(n))),
        create_shuffled_list(lambda n: date.fromordinal(1000 + n)),
    ]
    source = build_mapper_source("""
        yield sorted(value), sorted(value, reverse=True)
        yield sorted(set(value)), heapq.nlargest(3, value)
        yield key, sorted(enumerate(value), key=operator.itemgetter(1), reverse=True)
    """)
    assert assert_matches_cpython(source, rows) == {"native": len(rows)}


NATIVE_CASES = {
    "a method is looked up before its arguments are computed": """
        parts, items = value.split(","), [] if key % 2 else None
        try:
            items.append(int(parts.pop()))
        except AttributeError:
            yield "no list", parts
        except ValueError:
            yield "no number", parts
    """,
    "a method is looked up even if it is never called": """
        try:
            unused = (value or None).upper
        except AttributeError:
            yield key, "none"
    """,
    "a list is copied when it is yielded": """
        seen = []
        for part in value.split(","):
            seen.append(part)
            yield key, seen
            yield key, (seen, {"all": seen})
    """,
    "lists are aliased": """
        rows = [[]] * 2
        other = rows[0]
        other += [value]
        yield rows, rows[0] is rows[1]
    """,
    "a generator is lazy": """
        parts = value.split(",")
        suffix = "early"
        lazy = (part + suffix for part in parts)
        suffix = "late"
        parts.append("more")
        yield key, list(lazy)
    """,
    "a loop over a growing list": """
        queue = [value]
        for text in queue:
            if text:
                queue.append(text[1:])
        yield text, queue
    """,
    "a failed unpacking sets nothing": """
        name = amount = "unset"
        try:
            name, amount = value.split(",")
            amount = int(amount)
        except ValueError:
            mrfast.count("bad")
        else:
            mrfast.count("good", amount)
        yield name, amount
    """,
    "handlers nest": """
        try:
            try:
                if not value:
                    raise KeyError(value)
                yield key, int(value.split(",")[1])
            except IndexError:
                yield key, "short"
        except LookupError:
            yield key, "empty"
        except:
            yield key, "other"
    """,
    "a generator's handler is not its consumer's": """
        def iter_fields():
            try:
                yield value.split(",")
            except ValueError:
                yield "wrong", "handler"
        try:
            for name, amount in iter_fields():
                yield name, amount
        except ValueError:
            yield key, "right handler"
    """,
    "equal keys share an entry": """
        table = {1: "int", (1, "a"): "tuple", **{n: n for n in range(2, 40)}}
        table[1.0] = table[True] + "!"
        table[1.0, "a"] += "?"
        yield key, table
    """,
    "while has an else": """
        index = 0
        while index < len(value):
            if value[index] == ",":
                break
            index += 1
        else:
            index = None
        yield value, index
    """,
    "repeated str concatenation": """
        text = ""
        for n in range(400):
            before = text
            text += value
            other = before + "!"
        yield text, (before, other)
    """,
    "a comprehension has its own names": """
        ch = "mine"
        filtered = [last := ch for ch in value + "." if ch != ","]
        yield ch, (filtered, last)
    """,
    "imports and definitions are local": """
        import math as m
        from operator import itemgetter
        def scale_by(n: int, by=2, *more) -> int:
            return m.floor(n * by) + len(more)
        yield itemgetter(0, 1)([scale_by(key), scale_by(key, by=0.5)]), scale_by(1, 2, 3)
    """,
    "a defaultdict makes a new default each time": """
        pairs = defaultdict(lambda: [0, {"all": []}])
        nested = defaultdict(lambda: defaultdict(int))
        for ch in value:
            pairs[ch][0] += 1
            pairs[ch][1]["all"].append(key)
            nested[ch < "a"][ch] += 1
        yield dict(pairs), [dict(inner) for inner in nested.values()]
    """,
    "a word is sorted": "yield sorted(value + 'banana\\0'), sorted(value * 5)",
    "a disabled log call": """
        LOG.debug("read %s", value)
        yield value, os.environ.get("MRFAST_NOT_SET", "default")
    """,
}


@pytest.mark.parametrize("body", NATIVE_CASES.values(), ids=NATIVE_CASES)
def test_supported_code_runs_natively(body):
    assert assert_matches_cpython(
        build_mapper_source(body, "LOG = logging.getLogger('quiet')"), LINES
    ) == {"native": len(LINES)}


CPYTHON_CALL_CASES = {
    "decimals": "yield value, str(sum(decimal.Decimal(len(p)) / 3 for p in value.split(',')))",
    "big ints": "yield key, (2 ** 70 + key) * key // 3",
    "a named tuple": "yield key, urllib.parse.urlparse('ftp://h/' + value).path",
    "the order of a set": "yield key, [n for n in {key * 8 + n * 8 for n in range(9)}]",
    "a Counter keeps its type": "yield key, Counter(value)",
    "an exception from a CPython call": """
        try:
            yield key, decimal.Decimal(" " + value[2:])
        except KeyError:
            yield key, "wrong"
        except decimal.InvalidOperation:
            yield key, "right"
    """,
    "a result that is an argument": """
        inner = [value]
        table = dict.fromkeys("ab", inner)
        table["a"].append(key)
        yield inner, table
    """,
}


@pytest.mark.parametrize("body", CPYTHON_CALL_CASES.values(), ids=CPYTHON_CALL_CASES)
def test_pure_operation_without_opcode_calls_cpython(body):
    assert assert_matches_cpython(build_mapper_source(body), LINES) == {"called_out": len(LINES)}


# Each case falls back for some records, but not for all.
FALLBACK_CASES = {
    "pairs and counters are not duplicated": """
        yield value, 1
        mrfast.count("before")
        if "x" in value:
            print(value, file=sys.stderr)
        mrfast.count(value)
    """,
    "an uncaught exception": "yield key, 1\nname, n = value.split(',')\nyield name, int(n)",
    "an unbound local": "if value:\n    last = value\nyield key, last",
    "a read of the exception object": """
        try:
            yield key, int(value[2:])
        except ValueError as error:
            yield key, str(error)
    """,
    "a dict that is resized during iteration": """
        table = {"a": 1, "b": 2}
        for name in table:
            table[value[:1] or "a"] = 0
        yield key, table
    """,
    "an iterator that is read twice": """
        parts = map(str.upper, value.split(","))
        for _ in range(1 + key % 2):
            yield key, list(parts)
    """,
    "StopIteration within a generator": """
        try:
            yield key, list(next(iter(part)) for part in value.split(","))
        except StopIteration:
            yield key, "cannot be"
    """,
    "a generator that catches GeneratorExit": """
        def iter_parts():
            try:
                yield from value.split(",")
            except:
                mrfast.count("closed")
        for part in iter_parts():
            if part == "a":
                break
        yield key, part
    """,
    "NaN has an identity": "x = float('nan') if key % 2 else 1.0\nyield x in [x], {x: 1}.get(x)",
    "a bad pair": "yield (key, 1) if value else (key,)",
    "a cyclic list": "items = []\nitems.append(items if value else 0)\nyield key, items",
    "a lookup that adds to its argument": """
        table = defaultdict(int)
        if value:
            "{missing}".format_map(table)
        yield key, dict(table)
    """,
    "recursion": """
        def get_depth(n):
            return get_depth(n - 1) + 1 if n else 0
        yield key, get_depth(key)
    """,
}


@pytest.mark.parametrize("body", FALLBACK_CASES.values(), ids=FALLBACK_CASES)
def test_only_affected_records_fall_back(body):
    counts = assert_matches_cpython(build_mapper_source(body), LINES)
    assert 0 < counts["replayed"] < len(LINES) == counts.total()


def test_nan_key_lookup_by_identity_falls_back():
    source = build_mapper_source(
        "for name in TABLE:\n    yield name, TABLE.get(name)", "TABLE = {math.nan: 1}"
    )
    assert assert_matches_cpython(source, [0]) == {"replayed": 1}


def test_repeated_cpython_call_with_large_list_falls_back():
    source = build_mapper_source("xs = [*range(value)]\nyield key, [xs.index(x, 0) for x in xs]")
    assert assert_matches_cpython(source, [5, 2000]) == {"called_out": 1, "replayed": 1}


def test_invalid_key_fails_at_its_record():
    counts = assert_matches_cpython(
        build_mapper_source("yield value, 1"),
        ["a", {"b": 1}, (1, [{}]), Decimal(1)],
        check_keys=True,
    )
    assert [failure[0] for failure in counts.failures] == [1, 2]


def test_fallback_receives_unmodified_record():
    source = build_mapper_source("value['seen'].append(1)\nif key:\n    print()\nyield key, value")
    assert assert_matches_cpython(source, [{"seen": []}] * 2) == {"native": 1, "replayed": 1}


def test_record_over_memory_limit_falls_back():
    source = build_mapper_source(
        "for n in range(value):\n    yield key, len([0] * n) if n % 5000 == 0 else n"
    )
    assert assert_matches_cpython(source, [10, 3000, 60_000, 10], memory=1 << 20) == {
        "native": 3,
        "replayed": 1,
    }


def test_shadowed_builtin_and_module_resolve_to_job_definitions():
    prelude = """
        def len(text):
            return -1
        class math:
            floor = staticmethod(lambda number: "patched")
    """
    assert assert_matches_cpython(
        build_mapper_source("yield len(value), math.floor(key)", prelude), LINES
    ) == {"native": 6}


@pytest.mark.parametrize("cls", [str, int, dict])
def test_subclass_overrides_are_called(cls):
    prelude = f"""
        class Subclass({cls.__name__}):
            def __len__(self): return 42
        INSTANCE = Subclass()
        TABLE = [INSTANCE]
    """
    assert (
        assert_matches_cpython(
            build_mapper_source("yield key, len(TABLE[0] if key else '')", prelude), LINES
        )["replayed"]
        == 5
    )


def test_methods_closures_and_partials_are_inlined():
    source = f"""{IMPORTS}
class Base:
    scale = 2
    @property
    def offset(self): return self.scale + 1
    @classmethod
    def get_scale(cls): return cls.scale
class Job(Base):
    def __init__(self, separator): self.separator = separator
    def __split_fields(self, line): return line.split(self.separator)
    def mapper(self, key, line):
        for field in self.__split_fields(line):
            yield field, key * self.offset + self.get_scale()
def add_prefix(inner, prefix):
    def mapper(key, line):
        for name, value in inner(key, line):
            yield prefix + name, value
    return mapper
def skip_line(inner, key, line, *, skip):
    if line != skip:
        yield from inner(key, line)
mapper = functools.partial(skip_line, add_prefix(Job(",").mapper, ">"), skip="")
"""
    assert assert_matches_cpython(source, LINES) == {"native": len(LINES)}


def test_lambdas_on_one_line_are_distinguished():
    source = "first, mapper, last = lambda k, v: [(1, v)], lambda k, v: [(2, v)], lambda k, v: None"
    assert assert_matches_cpython(source, LINES) == {"native": len(LINES)}
    assert assert_matches_cpython("mapper = (lambda n: lambda k, v: [(n, v)])(5)", LINES) == {
        "native": len(LINES)
    }


STATEFUL = {
    "a global": ("global N\nif key == 5:\n    N += 1\nyield key, N", "N = 0"),
    "a list": ("if key == 5:\n    SEEN.append(key)\nyield key, len(SEEN)", "SEEN = []"),
    "an alias": ("a = T[key % 1]\nif key == 5:\n    a += [1]\nyield key, T", "T = [[]]"),
    "a defaultdict": ("yield D[key == 5], len(D)", "D = defaultdict(int, {False: 1})"),
    "a setting": ("if key == 5:\n    S['n'] = 2\nyield key, S['n']", "S = {'n': 1}"),
    "a default": (
        "yield key, f(key)",
        "def f(k, s=[]):\n    if k == 5: s.append(1)\n    return len(s)",
    ),
    "a builtin": ("if key == 5:\n    globals()['abs'] = str\nyield key, abs(key)", ""),
    "an object in a table": (
        "if key == 5:\n    BOXES[0].set_n()\nyield key, N",
        "N = 0\nclass Box:\n    def set_n(self):\n        global N\n        N = 1\nBOXES = [Box()]",
    ),
}


@pytest.mark.parametrize("parts", STATEFUL.values(), ids=STATEFUL)
def test_state_change_in_fallback_triggers_recompilation(parts):
    counts = assert_matches_cpython(
        build_mapper_source(*parts), range(50), interleaved_functions=None
    )
    assert counts["native"] >= 45
    assert counts["replayed"] >= 1


def test_frequently_rebound_global_matches_cpython():
    source = build_mapper_source(
        "if key % 3 == 0:\n    globals()['N'] = key\nyield key, N", "N = 0"
    )
    assert assert_matches_cpython(source, range(5000))["native"] < 100


def test_vm_backs_off_during_fallbacks_and_then_resumes():
    source = build_mapper_source("if key < 3000:\n    with open(os.devnull): pass\nyield key, 1")
    counts = assert_matches_cpython(source, range(20_000))
    assert 3000 < counts["replayed"] < 8000


@pytest.mark.parametrize(
    "outlier", ["a;x", "a", "é;1e3", "a" * 70 + ";1", "a;٣", ("a;1",), "a;1;2"]
)
def test_outlier_record_in_lane_batch_matches_cpython(outlier):
    source = build_mapper_source("""
        try:
            name, reading = value.split(";")
            seen = [key]
            seen.append(float(reading))
            yield name, (seen[1], seen[0])
        except ValueError:
            mrfast.count("bad")
    """)
    lines = [outlier if n in (37, 300, 301, 999) else f"n{n % 7};{n / 4}" for n in range(1000)]
    assert assert_matches_cpython(source, lines)["native"] >= 996
