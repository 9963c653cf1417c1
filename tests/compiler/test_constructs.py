"""`match`, `finally`, the job's classes, and inlined library functions."""

import math
from datetime import date

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.compiler.differential import (
    assert_matches_cpython,
    assert_reducer_matches_cpython,
    build_mapper_source,
)

LINES = ["a,1", "b,x", "", "да,2", "a,b,c", "a,-3", "a,a,a,b", 'q,"1,2"']
PRELUDE = """
import bisect, contextlib, csv, dataclasses, datetime, statistics, typing

class Base:
    scale = 2
    def __init__(self, name):
        super().__init__()
        self.name = self.__private = name
    def format_label(self, end="."):
        return self.__private.upper() + end
class Sale(Base):
    def __init__(self, line):
        name, count = line.split(",")
        super().__init__(name)
        self.count = int(count)
        if self.count > 1:
            self.extra = "big"
    @property
    def total(self):
        return self.count * self.scale
    @staticmethod
    def double_value(n):
        return 2 * n
    def format_label(self):
        return "<" + super(Sale, self).format_label(end=">")
    def iter_parts(self):
        yield self.name
        yield self.count

@dataclasses.dataclass(frozen=True, slots=True)
class Frozen:
    name: str
    count: int = 1
    @classmethod
    def parse(cls, line):
        return cls(*line.split(","))
@dataclasses.dataclass
class Mutable:
    name: str
    seen: list = dataclasses.field(default_factory=list)
    def __post_init__(self):
        self.size = len(self.name)
@dataclasses.dataclass
class Scaled:
    factor: dataclasses.InitVar[int]
    size: int = 0
class WithSetattr:
    def __init__(self):
        self.n = 1
    def __setattr__(self, name, value):
        mrfast.count(name)
class Counted:
    instance_count = 0
    def __init__(self):
        Counted.instance_count += 1
        self.number = self.instance_count
class WithFinalizer:
    def __init__(self): pass
    def __del__(self):
        mrfast.count("finalized")
class Row(typing.NamedTuple):
    name: str
    count: int
class RowWithGetitem(typing.NamedTuple):
    name: str
    def __getitem__(self, index):
        return "overridden"
class ByValue(type):
    def __instancecheck__(cls, item):
        return item == "a,1"
class First(metaclass=ByValue):
    pass
SETTINGS = Base("s")
END = object()
"""

NATIVE_CASES = {
    "an object": """
        try:
            sale = Sale(value)
        except ValueError:
            return
        sale.count += sale.double_value(1)
        yield sale.format_label(), (sale.total, list(sale.iter_parts()))
    """,
    "objects in a loop": """
        for part in value.split(","):
            one, other = Mutable(part), Mutable(name=value)
            one.seen.append(one.size)
            before, one.size = one.size, 0
            yield one.seen, (other.seen, before, one.size)
    """,
    "a frozen data class": """
        yield Frozen(value).count, Frozen(count=key, name=value).count
        if value.count(",") == 1:
            yield key, Frozen.parse(value).count
    """,
    "a class that counts its objects": "yield Counted().number, Counted().number",
    "a namedtuple from a try block": """
        try:
            row = Row(value, int(value[2:]))
        except ValueError:
            return
        yield row.name, row.count
    """,
    "getattr": """
        yield hasattr(SETTINGS, "name"), hasattr(SETTINGS, "other")
        yield getattr(SETTINGS, "scale"), getattr(SETTINGS, "other", value)
    """,
    "isinstance with unions and ABCs": """
        yield isinstance(value, (int | str, list)), isinstance(value, collections.abc.Sequence)
    """,
    "a sentinel": "result = {'a,1': value}.get(value, END)\nyield key, result is END",
    "finally on each exit edge": """
        def get_size(part):
            try:
                return len(part)
            finally:
                part = "changed"
                mrfast.count("size")
        for part in value.split(","):
            try:
                try:
                    if part == "a":
                        continue
                    yield part, int(part if part.isascii() else "x")
                except ValueError:
                    if part == "b":
                        break
                    return
                else:
                    yield "else", get_size(part)
                finally:
                    yield "inner", part
            finally:
                mrfast.count("outer")
    """,
    "break in finally overrides return": """
        def get_result():
            for _ in value:
                try:
                    return "early"
                finally:
                    if key % 2:
                        break
            return "late"
        yield key, get_result()
    """,
    "suppress": """
        with contextlib.suppress(IndexError, ValueError):
            yield key, int(value.split(",")[1])
        yield key, "after"
    """,
    "groupby": """
        parts = value.split(",")
        yield key, {name: list(group) for name, group in itertools.groupby(parts)}
        for size, group in itertools.groupby(parts, key=len):
            if size == 1:
                yield size, next(group)
        for name, run in itertools.groupby(value, lambda c: mrfast.count(c) or c == ","):
            if name:
                break
            yield name, "".join(run)
    """,
    "accumulate and zip_longest": """
        yield list(itertools.accumulate(value)), list(itertools.accumulate(value, max))
        yield key, list(itertools.zip_longest(value, value.split(","), fillvalue=key))
    """,
    "bisect and median": """
        items = []
        for letter in value + "a":
            bisect.insort(items, ord(letter))
        yield bisect.bisect(items, 97), bisect.bisect_left(items, 97.0)
        yield statistics.median(items), statistics.median(n / 3 for n in items)
    """,
    "re.sub with a function": r"""
        yield key, re.sub(r"[a-z]*", lambda m: m[0].upper() + "!", value, flags=re.I)
        yield key, re.compile(r"\w").sub(lambda m: None if m[0] == "a" else "\\1", value)
    """,
    "DictReader": """
        yield key, list(csv.DictReader([value], ["name", "count"]))
        yield key, next(csv.DictReader([value + ";"], fieldnames=("a", "a"), delimiter=";"))
    """,
    "ranges and dates": """
        day = datetime.date(2024, 2, 27)
        day += datetime.timedelta(days=key)
        yield day, len(value) in range(3, 5)
    """,
}


@pytest.mark.parametrize("body", NATIVE_CASES.values(), ids=NATIVE_CASES)
def test_supported_construct_runs_natively(body):
    assert assert_matches_cpython(build_mapper_source(body, PRELUDE), LINES) == {
        "native": len(LINES)
    }


FALLBACK_CASES = {
    "an attribute that this object lacks": """
        for line in ("a,2", "a,1"):
            yield key, Sale(line).extra
    """,
    "an object that is yielded": "yield key, Frozen(value)",
    "an object from the previous iteration": """
        for part in "ab":
            if part == "a":
                first = Mutable(part + value)
            else:
                yield key, first.name
    """,
    "assignment to a frozen data class": "row = Frozen(value)\nrow.count = 2\nyield key, row.count",
    "a namedtuple that overrides __getitem__": "yield key, RowWithGetitem(value)[0]",
    "a metaclass with __instancecheck__": "yield key, isinstance(value, (int, First))",
    "an InitVar": "yield key, Scaled(5).size",
    "__setattr__": "yield key, bool(WithSetattr())",
    "__del__": "WithFinalizer()\nyield key, 1",
    "an exception through finally": """
        try:
            try:
                yield key, int("x")
            finally:
                mrfast.count("finally")
        except ValueError:
            yield key, "caught"
    """,
    "a generator abandoned in its try block": """
        def iter_parts():
            try:
                yield value
            finally:
                mrfast.count("closed")
        yield key, next(iter_parts())
    """,
    "a group that is read twice": """
        for _, group in itertools.groupby(value + "a"):
            yield list(group), list(group)
    """,
    "NaN keys": "yield key, [len(list(g)) for _, g in itertools.groupby([math.nan] * 2)]",
    "the median of an empty list": "yield key, statistics.median([])",
}


@pytest.mark.parametrize("body", FALLBACK_CASES.values(), ids=FALLBACK_CASES)
def test_unsupported_construct_falls_back(body):
    assert set(assert_matches_cpython(build_mapper_source(body, PRELUDE), LINES)) <= {"replayed"}


def test_match_statement_matches_cpython():
    source = build_mapper_source("""
        name = rest = "unset"
        match value:
            case None | True:
                yield key, "single"
            case 1 | "a" | b"a" as same:
                yield key, same
            case []:
                yield key, "empty"
            case [name, 0]:
                yield key, "zero"
            case (int(n) | str(n), *rest, [_, *_] as last) if n:
                yield n, last
            case [_, *rest]:
                yield key, "more"
            case {"a": [name], "b": float()}:
                yield key, "both"
            case {}:
                yield key, "dict"
            case str() if len(value) > 2:
                yield key, "long"
        yield name, rest
    """)
    values = [None, True, False, 1.0, 2, "a", b"a", "ab", "abc", [], (), ["x", 0], ["x", 1], [5]]
    values += [(0, 1, [2]), ("n", [2]), [True, 1, 2, (3, 4)], [1, []], [2.5, [1]], date.min]
    values += [{"a": [1], "b": 2.0}, {"a": [1], "b": 2}, {"a": "x", "b": 2.0}, {"b": 1}, math.nan]
    counts = assert_matches_cpython(source, values)
    assert counts["native"] >= len(values) - 1
    assert assert_matches_cpython(source, [range(1), range(0)]) == {"replayed": 2}


def test_slice_assignment_and_deletion_match_cpython():
    bounds = [None, -9, -2, 0, 1, 3, 9]
    cases = [(a, b, new) for a in bounds for b in bounds for new in ([], (7,), [7, 8, 9] * 4)]
    source = build_mapper_source("""
        a, b, new = value
        items = alias = [0, 1, 2, 3]
        items[a:b] = new
        items[b:] = items
        yield key, alias
        del items[a:b]
        STATE[a:b] = new
        del STATE[20:]
        yield alias, STATE
        1 / (key % 50)
    """, "STATE = []")  # fmt: skip
    assert assert_matches_cpython(source, cases) == {"native": len(cases) - 3, "replayed": 3}


@pytest.mark.parametrize("window", [64, 1 << 18])
def test_groupby_streams_a_reducers_values(window):
    source = """
        from itertools import groupby
        def reducer(key, values):
            for name, group in groupby(values, lambda pair: pair[0]):
                yield name, sum(n for _, n in group)
    """
    groups = {size: [(f"name {n // 7}", n) for n in range(size)] for size in (1, 9, 30_000)}
    assert assert_reducer_matches_cpython(source, groups, window=window, memory=1 << 20) == {
        "native": 3
    }


def test_disabled_root_log_call_runs_natively(monkeypatch):
    monkeypatch.setattr("logging.root.handlers", [])
    source = build_mapper_source(
        "logging.debug('%s', value)\nyield key, 1", "logging.root.handlers.clear()"
    )
    assert assert_matches_cpython(source, range(50))["native"] >= 47


URLS = build_mapper_source("""
    url, parts = urllib.parse.urlparse(value), urllib.parse.urlsplit(value)
    yield (url.scheme, url.netloc, url.path, url.params), (url.query, url.fragment)
    yield (parts.scheme, parts.netloc, parts.path), (parts.query, parts.fragment)
    yield urllib.parse.parse_qs(value), urllib.parse.parse_qsl(value)
    yield urllib.parse.unquote(value), 0
""")
URL_FRAGMENTS = [
    "http://",
    "https:",
    "HTTP://",
    "ftp://",
    "a.com",
    "b=",
    *"/:;?#&=+@[]% \té-_1",
    "%41",
]


@settings(max_examples=25)
@given(st.lists(st.lists(st.sampled_from(URL_FRAGMENTS), max_size=7).map("".join), min_size=60))
def test_url_parsing_matches_cpython(urls):
    assert_matches_cpython(URLS, [*urls, b"/a?b=1", None])


def test_simple_urls_are_parsed_natively():
    urls = ["http://a.com:80/x/y.html?q=a+b&q=&r=1#top", "/a:b?c=d", "-", "", "https://u@a.com"]
    assert assert_matches_cpython(URLS, urls) == {"native": len(urls)}
    rest = "url = urllib.parse.urlparse(value)\nyield url.hostname, (url.geturl(), url[1], url)"
    assert assert_matches_cpython(build_mapper_source(rest), urls) == {"called_out": len(urls)}
