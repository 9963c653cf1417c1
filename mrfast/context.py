"""The task state that a job's functions can access. A process runs one task at a time."""

import operator
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

from mrfast._native._loops import report_progress
from mrfast.errors import JobError, RecordError

MAX_COUNTERS = 100_000
COUNTER_LIMIT_MESSAGE = (
    f"the job exceeds the limit of {MAX_COUNTERS:,} counters; yield pairs instead"
)
# The key prefix of pairs for a named output, which csrc/pipeline/router.h matches. No user key
# starts with this prefix.
NAMED_OUTPUT_MARKER = "\0mrfast.to\0"


class TaskInfo:
    """Attributes of the running task.

    In a mapper, `input_file` is the file being read and `input_name` is its named input.
    `partition` is the 0-based index of the task within its phase. `attempt` is 1-based. `params`
    holds the run's `--param` values.
    """

    __slots__ = ("attempt", "input_file", "input_name", "params", "partition")

    def __init__(self) -> None:
        self.input_file: str | None = None
        self.input_name: str | None = None
        self.partition = 0
        self.attempt = 1
        self.params: Mapping[str, Any] = MappingProxyType({})


current_task = TaskInfo()
counters: dict[str, int] = {}
named_outputs: set[str] = set()
# A local directory for the readers of a map task; None for the system's default.
temporary_directory: str | None = None


def task() -> TaskInfo:
    """Return the running task. Outside a job, `input_file` is None and `params` is empty."""
    return current_task


def count(name: str, n: int = 1) -> None:
    """Add `n` to the counter `name`. Outside a job this has no effect on any result."""
    total = counters.get(name)
    if total is None:
        if not isinstance(name, str):
            raise TypeError(f"a counter's name must be a str, not {type(name).__name__}")
        if len(counters) == MAX_COUNTERS:
            raise JobError(COUNTER_LIMIT_MESSAGE)
        total = 0
    counters[name] = total + operator.index(n)
    report_progress()


def to(output: str, key: Any, value: Any) -> tuple[Any, Any]:
    """Return the pair that a mapper or reducer yields to write to the named output `output`."""
    if output not in named_outputs:
        raise RecordError(f"the job's named_outputs do not include {output!r}")
    return (NAMED_OUTPUT_MARKER, output), (key, value)


def start_task(partition: int, attempt: int, params: Mapping[str, Any]) -> None:
    current_task.input_file = current_task.input_name = None
    current_task.partition = partition
    current_task.attempt = attempt
    current_task.params = MappingProxyType(params)
    counters.clear()
