"""Library objects that the compiler virtualizes or inlines: namedtuples, StringIO and heaps."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.compiler.differential import assert_matches_cpython

LINES = ["a,1", 'b,"2,3"', "", "c", "d,4,5", "e,6\nf,7", b"g,8", None]
HEADER = """
import csv, heapq, io, typing
from collections import Counter, namedtuple
Row = namedtuple("Row", "name count")
class Typed(typing.NamedTuple):
    name: str
    count: int
def mapper(key, line):
"""


def build_job_source(*lines):
    return HEADER + "".join(f"    {line}\n" for line in lines)


@pytest.mark.parametrize(
    "lines",
    [
        ["row = Row(*line.split(','))", "yield row.name, row.count + row[0]"],
        ["row = Row._make(line.split(','))", "name, count = row", "yield count, name"],
        ["row = Typed(count=len(line), name=line)", "line = 0", "yield row.name, row.count"],
        ["for part in line.split(','):", "    row = Row(part, key)", "    yield row"],
        ["for row in csv.reader(io.StringIO(line)):", "    yield key, row"],
        ["file = io.StringIO(line)", "yield key, next(csv.reader(file))"],
        ["for text in io.StringIO(line):", "    yield key, text"],
        ["items = {'a': 1}", "items.update(b=line, a=key)", "yield key, items"],
        ["items = Counter(line)", "items.update(a=2)", "yield key, dict(items)"],
    ],
)
def test_supported_library_calls_run_natively(lines):
    assert assert_matches_cpython(build_job_source(*lines), LINES)["native"] > 0


@pytest.mark.parametrize(
    "lines",
    [
        ["yield key, repr(Row(line, 1))"],
        ["yield key, '%s' % (Row(line, 1),)"],
        ["yield key, Row(line, 1)._asdict()"],
        ["yield key, Row(line).name"],
        ["file = io.StringIO(line)", "yield list(file), list(file)"],
        ["yield key, io.StringIO(line).read()"],
        ["items = set()", "items.update(a=1)", "yield key, len(items)"],
        ["heap = {0: 1}", "yield key, heapq.heappushpop(heap, 2)"],
    ],
)
def test_unsupported_library_calls_fall_back(lines):
    assert assert_matches_cpython(build_job_source(*lines), LINES)["native"] == 0


@settings(max_examples=30)
@given(st.lists(st.lists(st.integers(0, 9) | st.floats(0, 9) | st.just("x")), max_size=8))
def test_inlined_heap_functions_match_heapq_order(lists):
    source = build_job_source(
        "heap = line[::2]",
        "try:",
        "    heapq.heapify(heap)",
        "    for item in line:",
        "        heapq.heappush(heap, item)",
        "        yield heapq.heappushpop(heap, 5), heapq.heapreplace(heap, item)",
        "    yield heapq.heappop(heap), heap",
        "except (TypeError, IndexError):",
        "    yield 'failed', heap",
    )
    assert assert_matches_cpython(source, [[3, 1.0, 1, 2, 0], *lists])["native"] > 0
