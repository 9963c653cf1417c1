"""Generated programs on edge-case inputs give the same results in the VM as in CPython."""

from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.compiler import programs
from tests.compiler.differential import assert_matches_cpython, assert_reducer_matches_cpython

pytestmark = pytest.mark.filterwarnings("ignore::SyntaxWarning")


def check_mapper(random):
    return assert_matches_cpython(
        programs.generate_mapper(random),
        [programs.generate_record(random) for _ in range(random.choice([8, 8, 20]))],
    )


def check_stateful_mapper(random):
    return assert_matches_cpython(
        programs.generate_stateful_mapper(random),
        [programs.generate_record(random) for _ in range(12)],
    )


def check_reducer(random):
    sizes = [1, 2, 5, 30]
    groups = {
        key: [programs.generate_record(random) for _ in range(size)]
        for key, size in enumerate(sizes)
    }
    return assert_reducer_matches_cpython(
        programs.generate_reducer(random), groups, window=random.choice([64, 1 << 18])
    )


@pytest.mark.parametrize(
    ("check", "example_count"),
    [(check_mapper, 500), (check_stateful_mapper, 200), (check_reducer, 200)],
)
def test_generated_programs_match_cpython(check, example_count):
    counts = Counter()

    @settings(max_examples=example_count)
    @given(st.randoms(use_true_random=True))
    def run_example(random):
        counts.update(check(random))

    run_example()
    # The comparison is only meaningful if each execution mode is exercised.
    assert counts["native"] > counts.total() / 4
    assert counts["called_out"] > counts.total() / 50
    assert counts["replayed"] > counts.total() / 50
