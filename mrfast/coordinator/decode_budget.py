"""Reserves the memory with which map tasks decode Parquet and Arrow files."""

import heapq
from collections.abc import Iterable

from mrfast.coordinator.input_memory import MIN_REDUCED_TASK_MEMORY
from mrfast.errors import UsageError
from mrfast.formats.base import InMemorySplit, Split
from mrfast.formats.table.columnar import ColumnarSplit
from mrfast.tasks.memory_budget import (
    COORDINATOR_BYTES,
    INTERPRETER_BYTES,
    MIB,
    MIN_DECODE_MEMORY,
    MIN_TASK_MEMORY,
    MemoryBudget,
    divide_rounding_up,
)

# The page sizes of this many of the largest files are sampled. Tasks check the page sizes of all
# files.
SAMPLE_FILE_COUNT = 3
# A file that is this many times smaller than the decode memory is not sampled.
MAX_EXPECTED_COMPRESSION = 64
# The measured PSS of a coordinator and one task that has loaded pyarrow, without any buffers.
MIN_PROCESS_BYTES = 44 * MIB


def reserve_decode_memory(
    budget: MemoryBudget, splits: Iterable[Split], library_bytes: int, memory_limit: int | None
) -> MemoryBudget:
    """Reserve a quarter of each task's memory. Large Parquet pages get more, with fewer tasks.

    `budget` already excludes `library_bytes`. `memory_limit` is the user's --memory.
    """
    file_splits = (
        split for split in splits if split.loads_arrow and not isinstance(split, InMemorySplit)
    )
    largest_splits = heapq.nlargest(SAMPLE_FILE_COUNT, file_splits, lambda split: split.size)
    if not largest_splits:
        return budget
    available = MIN_DECODE_MEMORY + budget.task_memory // 4
    required, input_name = 0, largest_splits[0].name
    for split in largest_splits:
        if isinstance(split, ColumnarSplit) and split.size * MAX_EXPECTED_COMPRESSION > available:
            estimate = split.format.estimate_min_memory(split.file, available)
            if estimate > max(required, available):
                required, input_name = estimate, split.name
    extra = max(0, required - MIN_DECODE_MEMORY)
    budget = budget.reserve_memory(extra)
    reserved = budget.task_memory // 4
    task_memory, decode_memory = budget.task_memory - reserved, MIN_DECODE_MEMORY + extra + reserved
    if memory_limit is None:
        return budget._replace(task_memory=task_memory, decode_memory=decode_memory)
    free_bytes = memory_limit - MIN_PROCESS_BYTES
    full_size = COORDINATOR_BYTES + INTERPRETER_BYTES + library_bytes + MIN_TASK_MEMORY + extra
    if required > free_bytes:
        raise UsageError(
            f"the pages or the footer of {input_name} do not fit --memory; pass a --memory of"
            f" {divide_rounding_up(full_size, MIB)}M or more"
        )
    if memory_limit < full_size:  # there is one task, and its buffers shrink
        decode_memory = min(decode_memory, max(required, free_bytes // 2))
        task_memory = min(task_memory, max(MIN_REDUCED_TASK_MEMORY, free_bytes - decode_memory))
    return budget._replace(
        task_memory=task_memory, decode_memory=decode_memory, max_column_memory=free_bytes
    )
