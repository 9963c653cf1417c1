"""Persistent state between records: in-mapper combining, top-k heaps and running totals."""

import math
import textwrap
from decimal import Decimal
from fractions import Fraction

import pytest

from mrfast.compiler.codegen.assembler import Assembly
from mrfast.compiler.ir.builder import Operation
from mrfast.compiler.ir.opcodes import OPCODES
from mrfast.compiler.ir.operands import Constant, Register
from tests.compiler.differential import (
    IMPORTS,
    assert_matches_cpython,
    assert_reducer_matches_cpython,
    collect_counters,
)
from tests.support import run_cli

WORDS = ["a", "b", "да", "a long word that is not inline", "", "x", "b", "a"]
LINES = [" ".join(WORDS[n * k % 8] + "z" * (n % 29) for k in range(n % 6)) for n in range(600)]


def build_job_source(initializer, body, definitions=""):
    """Return a job whose state is in attributes of `self`, all of which final() reports."""
    return f"""{IMPORTS}
{textwrap.dedent(definitions)}
class Job:
    def __init__(self):
{textwrap.indent(textwrap.dedent(initializer), " " * 8)}
    def mapper(self, key, value):
{textwrap.indent(textwrap.dedent(body), " " * 8)}
        yield from ()
def describe_state(item):
    if isinstance(item, dict):
        return type(item).__name__, [(key, describe_state(value)) for key, value in item.items()]
    return item if " at 0x" not in repr(item) else type(item).__name__
JOB = Job()
mapper = reducer = JOB.mapper
def final():
    return describe_state(vars(JOB))
"""


IDIOMS = {
    "a dict of counts": (
        "self.n = {}",
        "for w in value.split():\n    self.n[w] = self.n.get(w, 0) + 1",
    ),
    "a defaultdict": ("self.n = defaultdict(int)", "for w in value.split():\n    self.n[w] += 1"),
    "a Counter": ("self.n = Counter()", "self.n.update(value.split())"),
    "a sum of Counters": ("self.n = Counter()", "self.n += Counter(value.split())"),
    "lists": ("self.n = defaultdict(list)", "self.n[value[:2]].append((key, value))"),
    "sets": ("self.n = {}", "self.n.setdefault(key % 3, set()).update(value.split())"),
    "sums and counts": (
        "self.n = defaultdict(lambda: [0, 0.0])",
        "for w in value.split():\n    e = self.n[w]\n    e[0] += 1\n    e[1] += len(w) / 3",
    ),
    "stripes": (
        "self.n = defaultdict(lambda: defaultdict(int))",
        "for a, b in itertools.pairwise(value.split()):\n    self.n[a][b] += 1",
    ),
    "a trie": ("self.n = {}", "node = self.n\nfor c in value:\n    node = node.setdefault(c, {})"),
    "a flush": (
        "self.n = Counter()",
        """
        self.n.update(value.split())
        if len(self.n) > 70:
            yield from self.n.items()
            self.n.clear()
        """,
    ),
    "a replaced dict": (
        "self.n = self.first = {}",
        "self.n[value] = key\nif len(self.n) > 9:\n    yield key, self.n\n    self.n = {}",
    ),
    "a heap": (
        "self.top = []",
        "heapq.heappush(self.top, (len(value), value))\nif key > 9:\n    heapq.heappop(self.top)",
    ),
    "a sorted list": (
        "self.top = []",
        "self.top.append([len(value), value])\nself.top.sort()\nself.top = self.top[-5:]",
    ),
    "a window": (
        "self.last = []",
        "self.last.append(value)\nif key > 2:\n    yield self.last.pop(0), self.last",
    ),
    "deduplication": (
        "self.seen = {'x'}",
        "if value not in self.seen:\n    self.seen.add(value)\n    yield value, len(self.seen)",
    ),
    "scalars": (
        "self.n, self.longest, self.__last = 0, '', None",
        """
        self.n += len(value)
        self.longest = max(self.longest, value, key=len)
        yield self.__last, self.n
        self.__last = value, key
        """,
    ),
    "a constant container in the state": (
        "self.n = []\nself.t = [[1], {2}]",
        "self.n.append(self.t[key % 2])",
    ),
    "two aliases of one container": (
        "self.a = self.b = []\nself.add = self.a.append",
        "self.add(key)\nyield len(self.a), self.b[-1]",
    ),
}


@pytest.mark.parametrize("parts", IDIOMS.values(), ids=IDIOMS)
def test_stateful_idioms_run_natively(parts):
    assert assert_matches_cpython(build_job_source(*parts), LINES) == {"native": len(LINES)}


@pytest.mark.parametrize("parts", IDIOMS.values(), ids=IDIOMS)
def test_fallback_rolls_back_state_changes(parts):
    initializer, body = parts
    counts = assert_matches_cpython(
        build_job_source(initializer, f"{textwrap.dedent(body)}\n1 / (key % 97)"), LINES[:200]
    )
    assert len(counts.failures) == 3
    assert counts["native"] > 190


def test_globals_cells_class_attributes_and_slots_persist_natively():
    source = """
        import sys
        TOTAL, SEEN = 0, []
        class Shared:
            count = 0
        class Slots:
            __slots__ = ("last",)
        box = Slots()
        box.last = None
        def create_functions():
            number = 0
            def mapper(key, value):
                nonlocal number
                global TOTAL
                number += 1
                TOTAL += len(value)
                Shared.count -= 1
                SEEN.append(box.last)
                box.last = value
                yield number, TOTAL
            return mapper, lambda: (number, TOTAL, SEEN, Shared.count, box.last)
        mapper, final = create_functions()
    """
    assert assert_matches_cpython(source, LINES) == {"native": len(LINES)}


def test_attribute_first_assigned_by_a_record_becomes_native():
    source = build_job_source("Job.n = 5", "self.n += 1\nself.last = value\nyield Job.n, self.n")
    assert assert_matches_cpython(source, LINES)["native"] >= len(LINES) - 3


def test_python_objects_in_state_stay_alive():
    source = build_job_source(
        "self.total, self.all = 0, []", "self.total += value\nself.all.append(-value)"
    )
    values = [Fraction(n, 8) for n in range(3000)] + [2**70]
    assert assert_matches_cpython(source, values) == {"called_out": len(values)}
    assert assert_matches_cpython(source, [Decimal(n) / 8 for n in range(3000)]).total() == 3000


UNSUPPORTED_STATE = {
    "a container in a new tuple": (
        "self.n = []",
        "for table in (self.n, self.n):\n    table.append(key)",
    ),
    "NaN": ("self.n = []", "self.n.append(math.nan)\nyield key, self.n.count(math.nan)"),
    "an iterator": ("self.n = iter('')", "yield key, list(self.n)\nself.n = iter([key])"),
    "a match": ("self.n = [0]", "self.n[0] = re.match('', value)\n1 / 0"),
    "a set's order": ("self.n = {8, 16}", "self.n.add(key * 8)\nyield key, list(self.n)"),
    "a removal from a set": ("self.n = {0, 8}", "self.n.add(key * 8)\nself.n.discard(key * 4)"),
    "a sentinel": (
        "self.n = self.mark = 'no' * 2",
        "self.n = self.n\nyield 0, self.n is self.mark",
    ),
    "an alias of __dict__": (
        "self.n = 0\nd = vars(self)\nJob.d = d",
        "Job.d['n'] += 1\nyield 0, self.n",
    ),
    "a mapping proxy of the state": (
        "self.n = {'a': 0}\nself.view = type(vars(int))(self.n)",
        "self.n['a'] += 1\nyield key, self.view['a']",
    ),
    "a class and its instance": ("Job.n = 0", "Job.n += 1\nyield key, self.n"),
    "a setter": (
        "Job.n = property(lambda _: 1, lambda _, n: mrfast.count('set', n))",
        "self.n += key",
    ),
    "__setattr__": ("self.n = 0\nJob.__setattr__ = lambda *_: mrfast.count('set')", "self.n = 1"),
}


@pytest.mark.parametrize("parts", UNSUPPORTED_STATE.values(), ids=UNSUPPORTED_STATE)
def test_unsupported_state_falls_back(parts):
    assert set(assert_matches_cpython(build_job_source(*parts), LINES[:30])) <= {"replayed"}


def test_deeply_nested_state_matches_cpython():
    definitions = (
        "def get_depth(node, n=0):\n    while node:\n        node, n = node[0], n + 1\n    return n"
    )
    for link in ("[self.n]", "(self.n,)"):
        source = (
            build_job_source("self.n = ()", f"self.n = {link}", definitions)
            + "final = lambda: get_depth(JOB.n)"
        )
        assert assert_matches_cpython(source, range(50_000))["native"] > 150


@pytest.mark.parametrize("expression", ["JOB.n[key]", "len(ALIAS)", "JOB.total", "print()"])
def test_state_that_a_combiner_may_read_stays_in_cpython(expression):
    source = build_job_source("self.n, self.total = {}, 0", "self.n[key] = 1\nself.total += 1")
    source += (
        f"ALIAS = [JOB.n]\ndef combiner(key, values):\n    yield key, getattr({expression}, 'a')\n"
    )
    source += "def partitioner(key, n):\n    return hash(key) % n\n"
    assert not assert_matches_cpython(source, LINES, interleaved_functions=["combiner"])
    assert assert_matches_cpython(source, LINES, interleaved_functions=["partitioner"]) == {
        "native": len(LINES)
    }


def test_state_garbage_is_collected_and_oversized_state_falls_back():
    counts = assert_matches_cpython(
        build_job_source("self.last = ''", "self.last = value * 9"), LINES * 30, memory=1 << 20
    )
    assert 0 < counts["replayed"] < 30
    counts = assert_matches_cpython(
        build_job_source("self.all = []", "self.all.append(value * 9)"), LINES * 30, memory=1 << 20
    )
    assert 500 < counts["native"] < counts["replayed"]


@pytest.mark.parametrize("window", [64, 1 << 18])
def test_reducer_heap_persists_across_groups(window):
    body = """
        for text, n in value:
            if n > 3:
                heapq.heappush(self.top, (n, text.upper(), key))
            if len(self.top) > 10:
                self.top[0] = heapq.heappop(self.top)
                self.top.pop()
        yield key, self.top[:2]
    """
    groups = {n: [(line, math.isqrt(len(line))) for line in LINES * n] for n in (1, 2, 20)}
    assert assert_reducer_matches_cpython(
        build_job_source("self.top = []", body), groups, window=window
    ) == {"native": 3}


TOP_WORDS = """
    import heapq
    from collections import Counter
    import mrfast

    class Top(mrfast.Job):
        def mapper_init(self):
            self.counts = Counter()
        def mapper(self, _, line):
            for word in line.split():
                self.counts[word] += 1
        def mapper_final(self):
            yield from self.counts.items()
        def combiner(self, word, counts):
            yield word, sum(counts)
        def reducer_init(self):
            self.top = []
        def reducer(self, word, counts):
            heapq.heappush(self.top, (sum(counts), word))
            if len(self.top) > 2:
                heapq.heappop(self.top)
        def reducer_final(self):
            yield from sorted(self.top)
"""


def test_final_hooks_read_current_state(write_file):
    path, inputs = (
        write_file("job.py", TOP_WORDS),
        (write_file("1", "a b a\nc\n"), write_file("2", "c a\n")),
    )
    assert run_cli("run", path, *inputs, "--workers=1").stdout == b"2\tc\n3\ta\n"
    lines = run_cli("explain", path).stdout.decode().splitlines()
    assert lines[:3] == [
        "mapper: native",
        "combiner: native, aggregated in place",
        "reducer: native",
    ]


def test_explain_reports_cpython_if_loop_body_always_falls_back(write_file):
    source = TOP_WORDS.replace("yield word, sum(counts)", "yield word, self.counts[word]")
    lines = run_cli("explain", write_file("job.py", source)).stdout.decode().splitlines()
    assert lines[0] == "mapper: CPython, unless its loop is empty"
    assert "the combiner or partitioner may use the same variables" in lines[3]


def test_each_task_starts_from_initial_state(write_file):
    source = """
        SEEN = []
        def mapper(_, line):
            SEEN.append(line)
            yield len(SEEN) % 7, 1
        def reducer(key, ones):
            SEEN.append(key)
            yield len(SEEN), sum(ones)
    """
    arguments = (
        write_file("job.py", source),
        write_file("in.txt", "a line\n" * 400_000),
        "--workers=1",
    )
    arguments += "--split-size=1M", "--reducers=3"
    assert (
        run_cli("run", *arguments).stdout
        == run_cli("run", *arguments, "--no-compile").stdout
        != b""
    )


@pytest.mark.parametrize(
    "body", ["self.n.update(value)", "for word in value:\n    self.n[word] += 1"]
)
def test_lookups_in_large_container_are_prefetched(body, monkeypatch):
    source = build_job_source("self.n = Counter()", body)
    rows = [[f"w{n * k % 30_011}" for k in range(n % 90)] + [n, "end"] for n in range(900)]
    assert assert_matches_cpython(source, rows) == {"native": len(rows)}

    def assemble_with_counter(nodes, parameters):
        """Add the result of each `vm.prefetch_keys`, a number of keys, to a counter."""
        instrumented = []
        for node in nodes:
            instrumented.append(node)
            if getattr(node, "name", None) == "vm.prefetch_keys":
                operands = Constant("prefetched"), node.out
                instrumented.append(Operation(OPCODES["vm.count"][0], Register(), operands, None))
        return Assembly(instrumented, parameters)

    monkeypatch.setattr("mrfast.compiler.compiled.Assembly", assemble_with_counter)
    assert collect_counters(source, rows[:50]).get("prefetched") == 0  # the table is still small
    assert collect_counters(source, rows)["prefetched"] > 10_000
