"""Decides whether workers read the caller's in-memory tables in place, instead of chunk files.

Only a fork of the caller shares its memory. But pyarrow, pandas and Polars start native threads,
and a fork has none of them, so a call of such a library could wait forever. The caller is therefore
forked only if it has no other Python thread, which could hold a lock of the interpreter, and if the
job's functions can call no third-party code.
"""

import sys
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, suppress

from mrfast.compiler.analysis.reachability import ReachableCode
from mrfast.formats.base import InMemorySplit, Split
from mrfast.job.spec import FUNCTION_NAMES
from mrfast.planner.logical_plan import LogicalPlan
from mrfast.planner.physical_plan import SplitsByInput
from mrfast.planner.task_planning import MIN_TASK_BYTES


def share_inputs(
    plan: LogicalPlan,
    inputs: SplitsByInput,
    job_objects: Iterable[object],
    worker_count: int,
    cleanup: ExitStack,
) -> SplitsByInput | None:
    """Return splits that only forks of this process can read, or None to keep `inputs`.

    `job_objects` are all objects other than the functions of `plan` that tasks may call.
    """
    if len(sys._current_frames()) > 1 or any(node.operator for node in plan.nodes):
        return None
    with ExitStack() as shared_tables:
        shared_inputs = _share_splits(inputs, shared_tables)
        size = sum(split.size for splits in shared_inputs.values() for split in splits)
        # Unlike a split, a small chunk is divided among all workers, in case its rows are slow.
        if size < worker_count * MIN_TASK_BYTES or _may_call_dependencies(plan, job_objects):
            return None
        if _is_overcommit_disabled():  # each fork would need a reservation of the caller's size
            return None
        cleanup.enter_context(shared_tables.pop_all())
    return shared_inputs


def _share_splits(inputs: SplitsByInput, cleanup: ExitStack) -> Mapping[str | None, list[Split]]:
    """Return an empty mapping unless every split can be shared."""
    shared_inputs: dict[str | None, list[Split]] = {name: [] for name in inputs}
    for name, splits in inputs.items():
        for split in splits:
            shared = split.share_with_forks(cleanup) if isinstance(split, InMemorySplit) else None
            if shared is None:
                return {}
            shared_inputs[name].append(shared)
    return shared_inputs


def _is_overcommit_disabled() -> bool:
    with suppress(OSError), open("/proc/sys/vm/overcommit_memory") as file:
        return file.read().strip() == "2"
    return False


def _may_call_dependencies(plan: LogicalPlan, job_objects: Iterable[object]) -> bool:
    steps = [
        node.step.select_input(item.input_name) for node in plan.nodes for item in node.sources
    ]
    functions = [getattr(step, name) for step in steps for name in FUNCTION_NAMES]
    with plan.activate_imports():
        return ReachableCode(*functions, *job_objects).may_call_dependencies
