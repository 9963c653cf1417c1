"""Creates the same map tasks as Hadoop, since a program may count or skip input lines."""

from collections.abc import Iterator, Sequence

from mrfast.formats.base import Split
from mrfast.planner.task_planning import SplitPolicy
from mrfast.tasks.memory_budget import MemoryBudget

# Hadoop appends the tail of a file to the last split if the tail is at most this fraction of a
# split.
SPLIT_SLOP = 0.1


class HadoopSplitPolicy(SplitPolicy):
    has_task_per_file = True

    def __init__(
        self, map_count_hint: int, min_split_size: int, block_size: int, *, has_shuffle: bool
    ) -> None:
        self._map_count_hint = map_count_hint
        self._min_split_size = min_split_size
        self._block_size = block_size
        self._has_shuffle = has_shuffle

    def group_splits(
        self, splits: Sequence[Split], budget: MemoryBudget, split_size: int | None
    ) -> list[list[Split]]:
        goal_size = sum(split.size for split in splits) // self._map_count_hint
        size = split_size or max(self._min_split_size, min(goal_size, self._block_size), 1)
        task_splits = [part for split in splits for part in self._divide_split(split, size)]
        if not self._has_shuffle:  # Hadoop numbers its tasks, and so their parts, largest first
            task_splits.sort(key=lambda split: -split.size)
        return [[split] for split in task_splits] or [[]]

    def _divide_split(self, split: Split, size: int) -> Iterator[Split]:
        count = max(1, -int((SPLIT_SLOP - split.size / size) // 1))
        # After a shuffle the boundaries are not visible in the parts, so equal sizes balance tasks.
        stride = split.size // count if self._has_shuffle else size
        # A line that starts exactly at a boundary belongs to the preceding split.
        for head_size in [stride + 1, *[stride] * (count - 2)][: count - 1]:
            if (head_and_tail := split.split_at(head_size)) is None:
                break
            head, split = head_and_tail
            yield head
        yield split
