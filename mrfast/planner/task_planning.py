"""Divides a stage into tasks: the splits of each map task and the key range of each reduce task."""

from collections.abc import Iterable, Sequence
from itertools import pairwise

from mrfast._native.callbacks.runs import Run
from mrfast.formats.base import Split
from mrfast.formats.input.packed_lists import PackedSplits, create_split_list, get_total_size
from mrfast.tasks.memory_budget import MAX_SPLIT_SIZE, MIB, MemoryBudget, divide_rounding_up
from mrfast.tasks.reduce_task import KeyRange

# Processing fewer bytes takes less time than starting another process.
MIN_TASK_BYTES = 128 << 10
# Opening a file takes about as long as reading this many bytes.
FILE_OVERHEAD_BYTES = 16 << 10
# The cost of a key range is an estimate, so a large shuffle gets extra tasks to balance the load.
RANGE_BYTES = 16 * MIB
MAX_RANGES_PER_WORKER = 4


class SplitPolicy:
    """Assigns a stage's splits to map tasks. This default creates few tasks of equal size."""

    # Whether each input file gets at least one task, as in Hadoop. The coordinator then does not
    # cut a compressed file into chunks.
    has_task_per_file = False

    def group_splits(
        self, splits: Sequence[Split], budget: MemoryBudget, split_size: int | None
    ) -> Sequence[Sequence[Split]]:
        """Return the splits of each map task. `split_size` is the user's --split-size."""
        return group_splits(splits, budget.worker_count, split_size, budget.max_split_size)


DEFAULT_SPLIT_POLICY = SplitPolicy()


def group_splits(
    splits: Sequence[Split],
    worker_count: int,
    task_size: int | None,
    max_task_size: int = MAX_SPLIT_SIZE,
    min_task_size: int = MIN_TASK_BYTES,
) -> Sequence[Sequence[Split]]:
    """Divide large splits and pack small ones into at least one task, in input order."""
    if task_size is None:
        total_size = get_total_size(splits) + FILE_OVERHEAD_BYTES * len(splits)
        wave_count = max(1, divide_rounding_up(total_size, worker_count * max_task_size))
        task_size = max(min_task_size, divide_rounding_up(total_size, worker_count * wave_count))
    tasks: list[list[Split] | PackedSplits] = []
    capacity = 0
    for split in splits:
        while True:
            if capacity <= 0:
                tasks.append(create_split_list(splits))
                capacity = task_size
            head_and_tail = split.split_at(capacity) if split.size > capacity else None
            tasks[-1].append(head_and_tail[0] if head_and_tail else split)
            if not head_and_tail:
                capacity -= split.size + FILE_OVERHEAD_BYTES
                break
            split, capacity = head_and_tail[1], 0
    return tasks or [[]]


def _list_weighted_samples(runs: Iterable[Run]) -> list[tuple[bytes, int]]:
    return sorted(
        (key, (end - start) * run.uncompressed_bytes // run.stored_bytes)
        for run in runs
        for (key, start), (_, end) in pairwise((*run.samples, (b"", run.end)))
    )


def choose_range_count(total_bytes: int, worker_count: int) -> int:
    if worker_count == 1:
        return 1
    wave_count = divide_rounding_up(total_bytes, worker_count * RANGE_BYTES)
    max_count = worker_count * min(MAX_RANGES_PER_WORKER, wave_count)
    return max(1, min(max_count, total_bytes // MIN_TASK_BYTES))


def choose_key_ranges(runs: Sequence[Run], max_count: int) -> list[KeyRange]:
    """Return up to `max_count` ranges of about equal size, which together cover all keys."""
    remaining_bytes = sum(run.uncompressed_bytes for run in runs)
    ranges: list[KeyRange] = []
    lower, previous_key, size = b"", b"", 0
    for key, weight in _list_weighted_samples(runs) if max_count > 1 else ():
        remaining_count = max_count - len(ranges)
        if key > previous_key and remaining_count > 1 and size * remaining_count >= remaining_bytes:
            ranges.append(KeyRange(lower, key, size))
            lower, remaining_bytes, size = key, remaining_bytes - size, 0
        previous_key = key
        size += weight
    return [*ranges, KeyRange(lower, None, remaining_bytes)]


def create_partition_ranges(runs: Sequence[Run], partition_count: int) -> list[KeyRange]:
    """Return one range per partition; csrc/shuffle/map/partition.h defines the key prefix."""
    size = sum(run.uncompressed_bytes for run in runs) // partition_count
    return [
        KeyRange(partition.to_bytes(2), (partition + 1).to_bytes(2), size)
        for partition in range(partition_count)
    ]
