from unittest import mock

from hypothesis import given
from hypothesis import strategies as st

from mrfast import storage
from mrfast._native.callbacks.runs import Run
from mrfast.tasks.memory_budget import READER_BYTES
from mrfast.tasks.merge_driver import MergeDriver


def create_run(path, max_block_bytes=1):
    return Run(path, 0, 0, 1, max_block_bytes, ())


@given(
    st.lists(st.sampled_from([1, 1, 1, 3, 50]), max_size=200), st.integers(2, 20), st.integers(1, 8)
)
def test_merge_passes_respect_fan_in_and_order_and_remove_each_file_once(
    reader_counts, fan_in, worker_count
):
    def is_within_fan_in(runs):
        return len(runs) <= 2 or sum(run.max_block_bytes for run in runs) <= fan_in * READER_BYTES

    # The path of a merged run is the concatenation of its inputs' paths, which shows their order.
    paths = [b"%d," % index for index in range(len(reader_counts))]
    expected_order = b"".join(paths)
    driver = MergeDriver(fan_in, worker_count)
    driver.add_map_output(
        0,
        [
            create_run(path, count * READER_BYTES)
            for path, count in zip(paths, reader_counts, strict=True)
        ],
    )
    removed_paths = []
    with mock.patch.object(storage, "remove_temporary_file", removed_paths.append):
        while merges := driver.plan_merge_pass():
            for number, runs in reversed(merges):
                assert len(runs) > 1
                assert is_within_fan_in(runs)
                paths.append(b"".join(run.path for run in runs))
                max_block_bytes = max(run.max_block_bytes for run in runs)
                driver.complete_merge(number, create_run(paths[-1], max_block_bytes))
        assert is_within_fan_in(driver.runs)
        assert b"".join(run.path for run in driver.runs) == expected_order
        assert set(removed_paths) == set(paths) - {run.path for run in driver.runs}
        driver.remove_files()
    assert sorted(removed_paths) == sorted(paths)


def test_merge_pass_merges_only_surplus_runs():
    driver = MergeDriver(fan_in=10, worker_count=2)
    runs = [create_run(b"%d" % index) for index in range(14)]
    driver.add_map_output(0, runs)
    assert driver.plan_merge_pass() == [(0, runs[:3]), (1, runs[3:6])]
