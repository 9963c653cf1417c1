"""Accounts for the memory that the list of a job's input files occupies in the coordinator."""

from collections.abc import Iterable, Sequence
from functools import cache

from mrfast.errors import UsageError
from mrfast.formats.base import Split
from mrfast.formats.files import InputFile
from mrfast.formats.input.packed_lists import UNPACKED_ITEM_BYTES, PackedList, PackedSplits
from mrfast.planner.logical_plan import LogicalPlan
from mrfast.tasks.memory_budget import (
    INTERPRETER_BYTES,
    MIB,
    MIN_TASK_MEMORY,
    MemoryBudget,
    divide_rounding_up,
    get_default_memory,
)

# Packing takes time, so a list stays unpacked while it takes at most this fraction of --memory.
UNPACKED_FRACTION = 1 / 32
# The part of COORDINATOR_BYTES that the interpreter leaves free for the input file lists.
FREE_COORDINATOR_BYTES = 8 * MIB
# If only one worker remains, its task memory may shrink to this size, at the cost of more spills.
MIN_REDUCED_TASK_MEMORY = MIN_TASK_MEMORY // 2
# The measured anonymous memory of the coordinator and one forked task, without lists and buffers.
BASELINE_BYTES = 21 * MIB
# The coordinator's memory for one task (its split, result, run and report entry), as measured over
# 5,000 files. This memory is significant only if each file has its own task.
TASK_RECORD_BYTES = 6500


# The cgroup limits are slow to read, and this threshold need not be current.
_get_cached_default_memory = cache(get_default_memory)


def get_max_unpacked(memory_limit: int | None) -> int:
    """Return the `max_unpacked` of a PackedList, for the user's --memory."""
    memory = memory_limit or _get_cached_default_memory()
    return int(memory * UNPACKED_FRACTION) // UNPACKED_ITEM_BYTES


def reserve_input_memory(
    budget: MemoryBudget,
    plan: LogicalPlan,
    split_lists: Iterable[Sequence[Split]],
    files: PackedList[InputFile],
    memory_limit: int | None,
) -> MemoryBudget:
    """Subtract the lists' memory from `budget`. Raises UsageError if `memory_limit` is too low."""
    required = files.estimate_memory()
    if any(node.split_policy.has_task_per_file for _, node in plan.iter_job_inputs()):
        required += len(files) * TASK_RECORD_BYTES
    for splits in split_lists:
        if isinstance(splits, PackedSplits):  # the map tasks have a second packed copy
            required += splits.estimate_memory() * (2 if splits.is_packed else 1)
    excess = required - FREE_COORDINATOR_BYTES
    if excess <= 0:
        return budget
    min_memory = BASELINE_BYTES + required + MIN_REDUCED_TASK_MEMORY
    if memory_limit is not None and memory_limit < min_memory:
        min_mebibytes = divide_rounding_up(min_memory, MIB)
        raise UsageError(
            f"{len(files):,} input files need a --memory of {min_mebibytes}M or more;"
            " raise --memory, or concatenate the files"
        )
    reduced = budget.reserve_memory(0, coordinator_bytes=excess)
    if reduced.worker_count > 1:
        return reduced
    available = (
        budget.worker_count * (INTERPRETER_BYTES + budget.task_memory) - INTERPRETER_BYTES - excess
    )
    task_memory = min(reduced.task_memory, max(MIN_REDUCED_TASK_MEMORY, available))
    return reduced._replace(
        task_memory=task_memory, fan_in=max(2, budget.fan_in * task_memory // budget.task_memory)
    )
