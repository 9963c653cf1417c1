"""Divides `--memory` among the workers, and each task's memory among its buffers."""

import resource
import sys
from typing import NamedTuple

from mrfast.options import MIN_MEMORY, Options
from mrfast.system import machine

MIB = 1 << 20
# The anonymous memory of an interpreter that has imported mrfast, plus a margin.
COORDINATOR_BYTES = 24 * MIB
INTERPRETER_BYTES = 20 * MIB
# With less memory per task, the extra spills cost more than another worker saves.
MIN_TASK_MEMORY = 20 * MIB
# A merge's buffer for one run: a block, plus the record that crosses the end of the block.
READER_BYTES = 64 << 10
# With more runs than this, the blocks of a merge fit in no CPU cache.
MAX_FAN_IN = 1024
# Descriptors for the interpreter, the coordinator's pipes and the files that the job opens.
RESERVED_DESCRIPTORS = 24
# For each worker, the coordinator holds the task's two pipes, and the fork server's sockets for
# that task and the previous task.
DESCRIPTORS_PER_WORKER = 4
# The runs of a buffer of this size are sorted within the L3 cache. Only a very large input benefits
# from longer runs.
DEFAULT_SPILL_BUFFER_BYTES = 64 * MIB
# Each map task writes every distinct key again, so tasks are few and of equal size.
MAX_SPLIT_SIZE = 256 * MIB
# This memory holds the pages and dictionaries of a few Parquet columns.
MIN_DECODE_MEMORY = 12 * MIB


class MemoryBudget(NamedTuple):
    worker_count: int
    task_memory: int  # the bytes that one task may use in addition to INTERPRETER_BYTES
    fan_in: int  # the maximum number of runs that one merge reads
    # A group of up to this many encoded bytes is loaded completely; a larger group is streamed.
    group_window_bytes: int = 256 << 10
    max_split_size: int = MAX_SPLIT_SIZE
    # The memory with which a map task may decode Parquet or Arrow input, in addition to
    # `task_memory`.
    decode_memory: int = MIN_DECODE_MEMORY
    # One Parquet column may exceed `decode_memory`, but a column above this size exceeds
    # `--memory`.
    max_column_memory: int = sys.maxsize

    @property
    def table_memory(self) -> int:
        return self.task_memory // 2

    @property
    def scratch_memory(self) -> int:
        """The memory for the temporaries of one native map call.

        A reduce call may use `table_memory`.
        """
        return self.task_memory // 8

    def reserve_memory(self, bytes_per_task: int, coordinator_bytes: int = 0) -> "MemoryBudget":
        """Return a budget with less `task_memory` or fewer workers, which frees these bytes."""
        memory = self.worker_count * (INTERPRETER_BYTES + self.task_memory) - coordinator_bytes
        overhead = INTERPRETER_BYTES + bytes_per_task
        worker_count = max(1, min(self.worker_count, memory // (overhead + MIN_TASK_MEMORY)))
        task_memory = min(self.task_memory, max(MIN_TASK_MEMORY, memory // worker_count - overhead))
        return self._replace(worker_count=worker_count, task_memory=task_memory)

    def get_spill_buffer_size(self, input_bytes: int, *, with_table: bool) -> int:
        max_size = self.task_memory - self.scratch_memory - (self.table_memory if with_table else 0)
        # A spill is 30% of the buffer. The goal is at most `fan_in` runs, which need no merge pass.
        return min(max_size, max(DEFAULT_SPILL_BUFFER_BYTES, 8 * input_bytes // self.fan_in))


def divide_rounding_up(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)


def get_default_memory() -> int:
    return max(MIN_MEMORY, machine.get_memory_limit() // 2)


def make_budget(options: Options) -> MemoryBudget:
    memory = (options.memory or get_default_memory()) - COORDINATOR_BYTES
    descriptor_count = resource.getrlimit(resource.RLIMIT_NOFILE)[0] - RESERVED_DESCRIPTORS
    worker_count = min(
        options.workers or machine.get_core_count(),
        memory // (INTERPRETER_BYTES + MIN_TASK_MEMORY),
        descriptor_count // DESCRIPTORS_PER_WORKER,
    )
    worker_count = max(1, worker_count)
    task_memory = memory // worker_count - INTERPRETER_BYTES
    # The limits are halved, since sorting one key's values opens a second merge inside the first.
    fan_in = min(MAX_FAN_IN, task_memory // 4 // READER_BYTES, descriptor_count // 2)
    return MemoryBudget(worker_count, task_memory, max(2, fan_in))
