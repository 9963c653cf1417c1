"""Compares jobs with the model, using buffers small enough to exercise every shuffle path."""

import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mrfast
from mrfast import Job
from tests import strategies
from tests.model import run_model, split_line_records
from tests.support import TINY_BUDGET, run_with_tiny_budget

parametrize_execution_mode = pytest.mark.parametrize(
    "no_compile", [False, True], ids=["native", "cpython"]
)


def collect_values(key, values):
    yield key, list(values)


def sum_values(key, values):
    yield key, sum(values)


def make_lookup_mapper(pairs):
    """Return a mapper that yields `pairs[int(line)]`."""
    return lambda offset, line: [pairs[int(line)]]


def assert_matches_model(
    write_file, pairs, reducer=collect_values, sort_values=False, combiner=None, **options
):
    data = "".join(f"{number}\n" for number in range(len(pairs))).encode()
    job = Job(
        mapper=make_lookup_mapper(pairs),
        combiner=combiner,
        reducer=reducer,
        sort_values=sort_values,
    )
    result = run_with_tiny_budget(job, write_file("in", data), **options)
    expected = run_model(split_line_records(data), job.mapper, reducer, sort_values)
    assert repr(list(result)) == repr(expected)
    return result.counters


def generate_pairs(keys, values, count, seed):
    choose = random.Random(seed).choice
    return [(choose(keys), choose(values)) for _ in range(count)]


@settings(max_examples=40)
@given(
    st.lists(strategies.keys, min_size=1, max_size=40),
    st.lists(strategies.values, min_size=1, max_size=10),
    st.integers(0, 600),
    st.sampled_from([None, 700]),
)
def test_shuffle_matches_model_for_arbitrary_pairs(write_file, keys, values, count, split_size):
    assert_matches_model(
        write_file, generate_pairs(keys, values, count, count), split_size=split_size
    )


@settings(max_examples=25)
@given(st.lists(strategies.keys, min_size=1, max_size=30), st.integers(1, 400))
def test_secondary_sort_matches_model(write_file, values, count):
    assert_matches_model(
        write_file,
        generate_pairs([1, 1.0, True, "hot", "hot", None], values, count, count),
        sort_values=True,
    )


@parametrize_execution_mode
@pytest.mark.parametrize("key_count", [1, 30, 5000])
def test_spills_and_merge_passes_preserve_value_order(write_file, key_count, no_compile):
    keys = [f"https://example.com/page/{number}" for number in range(key_count)]
    counters = assert_matches_model(
        write_file, generate_pairs(keys, range(10**6), 4000, 1), no_compile=no_compile
    )
    assert counters["SPILLS"] > 3 * TINY_BUDGET.fan_in
    assert counters["SPILL_BUFFER_WRAPS"] > 2
    assert counters["MERGE_PASSES"] >= 2


@parametrize_execution_mode
@pytest.mark.parametrize("task_memory", [8 << 10, 256 << 10, 8 << 20])
def test_combiner_reduces_shuffled_records_without_changing_output(
    write_file, task_memory, no_compile
):
    keys = [*range(300), *["hot"] * 900, *(f"a long key, number {n}" for n in range(50))]
    pairs = generate_pairs(keys, range(-5, 1000), 60_000 if task_memory > 8 << 10 else 2000, 2)
    budget = TINY_BUDGET._replace(task_memory=task_memory)
    counters = assert_matches_model(
        write_file, pairs, sum_values, combiner=sum_values, budget=budget, no_compile=no_compile
    )
    # 72% of the pairs have the same key, so even the smallest buffer combines more than half.
    assert counters["REDUCE_INPUT_RECORDS"] < counters["MAP_OUTPUT_RECORDS"] / 2


@parametrize_execution_mode
@pytest.mark.parametrize(
    "values",
    [[2**62, 1], [1, 0.5, -2], [True, False], [2**70, 1], [3, 1j]],
    ids=["overflow", "floats", "bools", "huge", "complex"],
)
@pytest.mark.parametrize("keys", [["a", "b"], [1.0, 1, False]], ids=["canonical", "noncanonical"])
def test_aggregation_handles_overflow_and_non_int_values(write_file, keys, values, no_compile):
    pairs = [(key, 1) for key in keys * 300] + generate_pairs(keys, values, 600, 3)
    budget = TINY_BUDGET._replace(task_memory=1 << 20)
    assert_matches_model(
        write_file, pairs, sum_values, combiner=sum_values, budget=budget, no_compile=no_compile
    )


@pytest.mark.parametrize("task_memory", [1 << 16, 1 << 24])
def test_aggregation_preserves_first_of_equal_keys(write_file, task_memory):
    keys = [
        make_key(n) for n in range(3000) for make_key in (int, float, lambda n: (n % 2 == 0, n / 2))
    ]
    pairs = generate_pairs(keys, [1, 2], 40_000, 4)
    assert_matches_model(
        write_file,
        pairs,
        sum_values,
        combiner=sum_values,
        budget=TINY_BUDGET._replace(task_memory=task_memory),
    )


def test_combiner_can_change_keys(write_file):
    def lowercase_key(word, counts):
        yield word.lower(), sum(counts)

    job = Job(mapper=lambda _, line: [(line, 1)], combiner=lowercase_key, reducer=sum_values)
    path = write_file("in", b"Aa\naa\nB\n" * 50_000)
    assert dict(mrfast.run(job, path)) == {"aa": 100_000, "b": 50_000}


def test_shuffle_handles_records_larger_than_its_buffers(write_file):
    pairs = [("k" * size, "v" * (100_000 - size)) for size in (50_000, 1, 70_000, 50_000, 300)]
    assert_matches_model(write_file, [("k", "first"), *pairs, ("k", "last")])


def test_shuffle_sorts_keys_with_common_prefix_longer_than_index_keys(write_file):
    keys = ["p" * 300 + str(number) + "\0" * (number % 3) for number in range(3000)]
    assert_matches_model(
        write_file,
        generate_pairs(keys, [1], 4000, 4),
        budget=TINY_BUDGET._replace(task_memory=1 << 20),
    )


def test_shuffle_sorts_keys_that_are_prefixes_of_other_keys(write_file):
    keys = [letter * size for size in range(400) for letter in ("a", "\0")]
    assert_matches_model(
        write_file,
        generate_pairs(keys, range(100), 3000, 5),
        budget=TINY_BUDGET._replace(task_memory=8 << 20),
    )


def test_key_ranges_preserve_total_order(write_file):
    pairs = generate_pairs([*range(-20_000, 20_000), *[7] * 20_000], ["x" * 30], 40_000, 6)
    counters = assert_matches_model(
        write_file,
        pairs,
        budget=TINY_BUDGET._replace(worker_count=4, task_memory=1 << 20, fan_in=64),
    )
    assert counters["TOTAL_LAUNCHED_REDUCES"] >= 3


def test_distinct_keys_bypass_key_table(write_file):
    job = Job(mapper=lambda offset, line: [(offset, 1)], combiner=sum_values, reducer=sum_values)
    budget = TINY_BUDGET._replace(worker_count=1, task_memory=1 << 20, fan_in=64)
    result = run_with_tiny_budget(job, write_file("in", b"\n" * 100_000), budget=budget)
    assert list(result) == [(offset, 1) for offset in range(100_000)]
    assert 0 < result.counters["COMBINE_INPUT_RECORDS"] < 20_000


@parametrize_execution_mode
def test_reducer_can_leave_values_unread(write_file, no_compile):
    def yield_first_value(key, values):
        yield key, next(values)

    assert_matches_model(
        write_file,
        generate_pairs("abc", range(10**6), 1000, 7),
        yield_first_value,
        no_compile=no_compile,
    )
