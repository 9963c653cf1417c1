"""Sorts one file in memory with no shuffle; see csrc/frontends/sort/sorted_partition.h."""

import os
from collections.abc import Sequence
from typing import Self

from mrfast._native import _core
from mrfast.formats.base import Split
from mrfast.formats.input.spans import SpanSplit
from mrfast.planner.task_planning import MIN_TASK_BYTES
from mrfast.tasks.memory_budget import MemoryBudget

# Each task scans the whole file, so the shuffle is faster with more tasks than this.
MAX_PARTITIONS = 8
# Above this ratio of sort entries to file size, the shuffle is as fast and needs far less memory.
MAX_ENTRY_BYTES_PER_BYTE = 2
# The line count is estimated from this many byte ranges of this size.
SAMPLE_COUNT = 32
SAMPLE_BYTES = 4 << 10


class _SortedSplit(Split):
    """The sorted lines of key range number `index`, out of `count` ranges of `file_split`."""

    def __init__(
        self, file_split: SpanSplit, index: int, count: int, memory: int, is_unique: bool
    ) -> None:
        self._file_split = file_split
        self._index = index
        self._count = count
        self._memory = memory
        self._is_unique = is_unique

    @property
    def name(self) -> str:
        return self._file_split.name

    @property
    def size(self) -> int:
        return (self._file_split.size + self._index) // self._count

    def open(self) -> _core.Source:
        self._file_split.check_content()
        path, size = self._file_split.span.path, self._file_split.size
        return _core.SortedPartition(
            path, size, self._index, self._count, self._memory, self._is_unique
        )

    def get_task_splits(self) -> Sequence[Self]:
        return [self]

    def has_changed(self) -> bool:
        return self._file_split.has_changed()


def create_sorted_splits(
    splits: Sequence[Split], budget: MemoryBudget, *, is_unique: bool
) -> list[Split] | None:
    """Return splits that read the lines of `splits` in sorted order, or None to use the shuffle."""
    split = splits[0] if len(splits) == 1 else None
    if not isinstance(split, SpanSplit) or not split.file.is_local:
        return None
    count = max(1, min(budget.worker_count, split.size // MIN_TASK_BYTES))
    if count > MAX_PARTITIONS or split.size > _core.SortedPartition.MAX_FILE_BYTES:
        return None
    # The file's size is subtracted, since the whole file is mapped at once.
    total_memory = budget.worker_count * (budget.task_memory - budget.scratch_memory) - split.size
    memory = total_memory // count
    entry_bytes = _estimate_line_count(split) * _core.SortedPartition.BYTES_PER_LINE
    if entry_bytes > min(memory * count, MAX_ENTRY_BYTES_PER_BYTE * split.size):
        return None
    return [_SortedSplit(split, index, count, memory, is_unique) for index in range(count)]


def _estimate_line_count(split: SpanSplit) -> int:
    with open(split.span.path, "rb", buffering=0) as file:
        offsets = (split.size * index // SAMPLE_COUNT for index in range(SAMPLE_COUNT))
        sample = b"".join(os.pread(file.fileno(), SAMPLE_BYTES, offset) for offset in offsets)
    return 1 + split.size * sample.count(b"\n") // (len(sample) or 1)
