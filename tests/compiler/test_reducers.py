"""Compiled reducers on large groups, under memory limits, and on values of each shuffled type."""

from collections import Counter
from decimal import Decimal

import pytest

from tests.compiler.differential import assert_reducer_matches_cpython, build_mapper_source


def build_reducer_source(body):
    return build_mapper_source(body).replace("def mapper(key, value)", "def reducer(key, values)")


SKEWED_GROUPS = {
    "cold": [("x", [1.5])],
    "hot": [(f"text {n}" * 5, [n / 3]) for n in range(40_000)],
    "last": [],
}


def test_hot_key_runs_natively_under_small_memory_limit():
    source = build_reducer_source("""
        totals, longest, shared = defaultdict(float), "", []
        both = [shared, shared]
        for text, numbers in values:
            totals[text[-1]] += sum(n * 2 for n in numbers)
            longest = max(longest, text, key=len)
            if len(shared) < 3:
                both[1].append(text)
        yield dict(totals), (longest, both)
    """)
    assert assert_reducer_matches_cpython(source, SKEWED_GROUPS, memory=1 << 20, window=4096) == {
        "native": 2
    }


def test_group_fallback_does_not_duplicate_emitted_pairs():
    source = build_reducer_source("""
        for index, (text, numbers) in enumerate(values):
            yield text, index
            mrfast.count("values")
            if index == 30_000:
                print()
    """)
    for window in (4096, 1 << 24):
        assert assert_reducer_matches_cpython(source, SKEWED_GROUPS, window=window) == {
            "native": 1,
            "replayed": 1,
        }


@pytest.mark.parametrize(
    ("body", "cls", "distinct_count", "execution_mode"),
    [
        ("sorted(values)[9]", int, 10, "native"),
        ("len(list(values))", str, 10, "native"),
        ("sorted(set(values))[9]", int, 10**9, "native"),
        ("sorted(set(values))[9]", int, 10, "replayed"),
        ("len(set(values))", int, 10**9, "native"),
        ("len(''.join(values))", str, 10, "native"),
        ("len(set(values))", str, 10, "replayed"),
    ],
)
def test_group_exceeds_memory_limit_only_if_cpython_materializes_it(
    body, cls, distinct_count, execution_mode
):
    groups = {"hot": [cls(number * 7919 % distinct_count) for number in range(200_000)]}
    counts = assert_reducer_matches_cpython(
        build_reducer_source(f"yield key, {body}"), groups, memory=4 << 20, window=4096
    )
    assert counts == {execution_mode: 1}


@pytest.mark.parametrize(
    "body",
    [
        "heapq.nlargest(3, values)",
        "heapq.nsmallest(3, values, key=abs)",
        "math.fsum(values)",
        "math.prod(values)",
        "{1, 2}.isdisjoint(values)",
    ],
)
def test_streaming_consumer_falls_back_at_memory_limit(body):
    groups = {"hot": range(200_000)}
    counts = assert_reducer_matches_cpython(
        build_reducer_source(f"yield key, {body}"), groups, memory=1 << 20, window=4096
    )
    assert counts == {"replayed": 1}


def test_referenced_python_objects_stay_alive_in_large_group():
    groups = {"hot": [Decimal(n) / 7 for n in range(10_000)]}
    source = build_reducer_source("first = next(values)\nyield first, sum(values)")
    assert assert_reducer_matches_cpython(source, groups, memory=1 << 20, window=4096) == {
        "called_out": 1
    }


def test_value_unpacking_matches_cpython_for_each_iterable_type():
    groups = dict(
        enumerate([[(1, 2), [3, "é"]], [(1, 2), "ab"], [(1, 2), (3,)], [5], [{1: 2, 3: 4}]])
    )
    groups[1.5] = [(None, Counter("aa"))]
    counts = assert_reducer_matches_cpython(
        build_reducer_source("for a, b in values:\n    yield a, b"), groups
    )
    assert counts == {"native": 4, "replayed": 2}


def test_reducer_merges_shuffled_counters_and_sets():
    source = build_reducer_source("""
        words, users = Counter(), set()
        for value in values:
            if isinstance(value, set):
                users |= value
            else:
                words += value
        yield words.most_common(2), sorted(users)
    """)
    groups = {"key": [Counter("abb"), {1, 2}, Counter("bcc"), {2, 3}]}
    assert assert_reducer_matches_cpython(source, groups) == {"called_out": 1}
