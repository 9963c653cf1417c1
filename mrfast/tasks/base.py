"""The arguments and the result that all task types have in common."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from mrfast import context
from mrfast._native import _core
from mrfast._native.callbacks.runs import Run
from mrfast.formats.base import OutputFormat
from mrfast.process_state.inherited import InheritedState
from mrfast.tasks.bad_records import SkippedRecords
from mrfast.tasks.function_runner import FunctionStatistics
from mrfast.tasks.memory_budget import MemoryBudget

if TYPE_CHECKING:
    from mrfast._native.callbacks.column_types import ColumnType
    from mrfast.compiler.compiled import JitSettings
    from mrfast.tasks.pipeline import Pipeline


class JobContext(NamedTuple):
    """The state that all tasks of a job share. A task itself contains none of the user's code."""

    pipelines: tuple["Pipeline", ...]  # indexed by stage
    params: Mapping[str, Any]
    budget: MemoryBudget
    spill_directory: str
    use_compiler: bool
    max_bad_records: int = 0
    compress_spills: bool = False
    # The output and input paths, which every worker must be able to access.
    shared_paths: Sequence[str] = ()
    named_outputs: Mapping[str, "OutputTarget"] = {}
    # Set only if the job has URLs: the directory for local copies, or "" for the worker's default.
    local_directory: str | None = None
    inherited: InheritedState = InheritedState()
    use_jit: bool = True


class OutputTarget(NamedTuple):
    """The directory and the format in which tasks write the parts of one output."""

    directory: str
    format: OutputFormat


class OutputPart(NamedTuple):
    path: str
    run: Run | None  # set if the part contains typed pairs
    column_type: "ColumnType | None" = None  # set if those pairs will be converted to a table
    text_traits: Sequence[str] = ()  # set for text output; see csrc/formats/text/text_sink.h


class TaskResult(NamedTuple):
    counters: dict[str, int]  # the built-in counters
    runs: Sequence[Run] = ()
    part: OutputPart | None = None
    skipped: SkippedRecords | None = None
    heavy_keys: Sequence[tuple[str, int]] = ()  # each key's repr and the bytes of its values
    function_statistics: Mapping[str, FunctionStatistics] = {}  # keyed by role
    # The part and its pair count, by output name.
    named_parts: Mapping[str, tuple[OutputPart, int]] = {}
    is_process_reusable: bool = False  # the task did not change the job's state in its process
    # The worker sets the remaining fields.
    user_counters: Mapping[str, int] = {}
    bytes_read: int = 0
    bytes_written: int = 0
    peak_memory: int = 0


class ProgressCounter:
    """Counts the input bytes that a running task has read, out of `size`, for the heartbeat."""

    def __init__(self) -> None:
        self.get_bytes_read: Callable[[], int] = int

    def set_bytes_read(self, bytes_read: int) -> None:
        self.get_bytes_read = lambda: bytes_read

    def track_source(self, source: _core.Source | _core.MergedGroups, offset: int = 0) -> None:
        """Report the position of `source`, plus the `offset` bytes of earlier sources."""
        self.get_bytes_read = lambda: offset + source.bytes_read


def create_jit_settings(
    job: JobContext, progress: ProgressCounter, stage_bytes: int
) -> "JitSettings | None":
    """Return the JitSettings of a task.

    `stage_bytes` is the input size of all tasks that run the same functions.
    """
    if not (job.use_compiler and job.use_jit):
        return None
    from mrfast.compiler.compiled import JitSettings

    def get_remaining_ratio() -> float:
        # A stream has no known size; assume that at least as much follows as has been read.
        bytes_read = progress.get_bytes_read()
        return max(stage_bytes / bytes_read - 1, 1) if bytes_read else 1

    is_local = job.local_directory is None
    return JitSettings(
        get_remaining_ratio, job.spill_directory if is_local else job.local_directory
    )


class NamedSinks:
    """One attempt's files for the job's named outputs."""

    def __init__(self, job: JobContext, attempt_name: str) -> None:
        context.named_outputs.update(job.named_outputs)
        self._paths: dict[str, str] = {}
        self._sinks: dict[str, _core.Sink] = {}
        self._router: _core.Router | None = None
        for name, target in job.named_outputs.items():
            self._paths[name] = os.path.join(target.directory, f"{attempt_name}-to-{name}")
            self._sinks[name] = target.format.create_sink(self._paths[name])

    def wrap_sink(self, main_sink: _core.Sink) -> _core.Sink:
        """Return a sink that routes each pair to its named output, or else to `main_sink`."""
        if self._sinks:
            self._router = _core.Router(main_sink, context.NAMED_OUTPUT_MARKER, self._sinks)
        return self._router or main_sink

    @property
    def pair_counts(self) -> list[int]:
        return self._router.pair_counts if self._router else []

    def describe_parts(self) -> dict[str, tuple[OutputPart, int]]:
        return {
            name: (describe_part(self._paths[name], sink), pair_count)
            for (name, sink), pair_count in zip(self._sinks.items(), self.pair_counts, strict=True)
        }


def count_spills(runs: Sequence[Run]) -> dict[str, int]:
    return {"SPILLS": len(runs), "SPILLED_RECORDS": sum(run.record_count for run in runs)}


def describe_part(path: str, sink: _core.Sink) -> OutputPart:
    """Return the description of the part at `path`, which the closed `sink` has written."""
    if isinstance(sink, _core.TextSink):
        return OutputPart(path, None, text_traits=sink.traits)
    run = sink.run if isinstance(sink, _core.PairSink) else None
    return OutputPart(
        path, run, sink.pair_type if isinstance(sink, _core.TypeInferringSink) else None
    )
