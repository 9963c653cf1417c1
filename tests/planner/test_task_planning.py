from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from mrfast._native.callbacks.runs import Run
from mrfast.planner.task_planning import choose_key_ranges


def create_run(sampled_keys):
    samples = tuple((key, 100 * index) for index, key in enumerate(sampled_keys))
    return Run(b"path", 0, 100 * len(sampled_keys), 1, 1, samples)


@given(st.lists(st.lists(st.binary(max_size=2)).map(sorted), max_size=5), st.integers(1, 9))
def test_key_ranges_cover_every_key_once(key_lists, max_count):
    ranges = choose_key_ranges(list(map(create_run, key_lists)), max_count)
    assert (ranges[0].lower, ranges[-1].upper) == (b"", None)
    assert all(left.lower < left.upper == right.lower for left, right in pairwise(ranges))
    assert len(ranges) <= max_count


def test_key_ranges_have_equal_sizes():
    runs = [create_run([bytes([key]) for key in range(start, 200, 2)]) for start in (0, 1)]
    assert [key_range.size for key_range in choose_key_ranges(runs, 4)] == [5000] * 4
