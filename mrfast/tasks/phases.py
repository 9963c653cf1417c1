"""A phase is the execution of one role (mapper, combiner or reducer) in one task.

    records ---> mapper ---> sink        groups ---> combiner or reducer ---> sink

A stage's PhaseFactory creates each phase in the worker process. The phase supplies the functions,
and may wrap their input and output: in a protocol, or in an external command that replaces them.
"""

import os
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Protocol, TypeAlias

from mrfast._native import _core, _loops
from mrfast.formats.base import Split
from mrfast.job.spec import Step
from mrfast.tasks.failure import add_error_context
from mrfast.tasks.function_runner import FunctionRunner, FunctionStatistics, run_hook
from mrfast.tasks.memory_budget import MemoryBudget

ReduceInput: TypeAlias = "_core.Groups | _core.Source | Iterator[Any]"


class PhaseContext(NamedTuple):
    role: str  # mapper, combiner or reducer
    task_number: int
    attempt_name: str  # unique in the job
    spill_directory: str  # shared by all tasks of the job
    splits: Sequence[Split] = ()

    @property
    def spill_path(self) -> str:
        """The prefix of the attempt's temporary files."""
        return os.path.join(self.spill_directory, self.attempt_name)


class Phase:
    """This base class runs the functions of `step` and wraps nothing.

    In a combiner phase, `step` has the functions under the reducer's names. In a mapper phase,
    `step.reducer` is set only if the reducer receives the mapper's pairs unchanged, which permits
    an implicit sum.
    """

    partitioner: "_core.Partitioner | None" = None
    encodes_keys = False  # the shuffle receives bytes in an encoding of the phase, not user keys
    # Whether the phase changes, for example, the working directory or the environment.
    modifies_process = False

    def __init__(self, step: Step) -> None:
        self.step = step

    def wrap_source(self, source: _core.Source) -> _core.Source:
        return source

    def wrap_groups(self, groups: _core.Groups) -> ReduceInput:
        """Return the groups for the reducer, or the output pairs of the code that replaces it."""
        return groups

    def wrap_sink(self, sink: _core.Sink) -> _core.Sink:
        return sink

    def finish_phase(self) -> dict[str, int]:
        """Return the built-in counters that override the task's.

        Call this method after the sink is closed.
        """
        return {}


class PhaseFactory(Protocol):
    """Creates the phases of a stage. A factory is pickled with the job."""

    def create_phase(self, step: Step, phase_context: PhaseContext) -> Phase: ...

    def has_python_functions(self, step: Step) -> bool:
        """Whether the phases have any function to compile."""


class DeclaredPhaseFactory:
    """The factory for a step that declares its functions."""

    def create_phase(self, step: Step, phase_context: PhaseContext) -> Phase:
        return Phase(step)

    def has_python_functions(self, step: Step) -> bool:
        return bool(step.mapper or step.combiner or step.reducer or step.inputs)


class PhaseResult(NamedTuple):
    output_count: int  # the pairs written
    counters: dict[str, int]
    function_statistics: dict[str, FunctionStatistics]  # keyed by role


def run_reduce_phase(
    phase: Phase, role: str, groups: _core.Groups, sink: _core.Sink, runner: FunctionRunner
) -> PhaseResult:
    """Run a reducer or combiner phase with its hooks, and close `sink`."""
    sink = phase.wrap_sink(sink)
    output = _loops.Output(sink)
    run_hook(phase.step, "reducer_init", output, f"{role}_init")
    reduce_input = phase.wrap_groups(groups)
    group_count = 0
    if isinstance(reduce_input, _core.Groups):
        group_count = runner.reduce_groups("reducer", reduce_input, output, role)
        runner.store_state()
    else:
        with add_error_context(role):
            if isinstance(reduce_input, _core.Source):
                _loops.MapLoop(None, output).run(reduce_input)
            else:
                output.write(reduce_input)
    run_hook(phase.step, "reducer_final", output, f"{role}_final")
    sink.close()
    statistics = runner.get_statistics()
    return PhaseResult(
        output.written_count,
        {"REDUCE_INPUT_GROUPS": group_count, **phase.finish_phase()},
        {role: statistics["reducer"]} if statistics else {},
    )


def sort_values(
    groups: _core.Groups, spill_path: str, memory: int, budget: MemoryBudget
) -> _core.Groups:
    prefix = os.fsencode(f"{spill_path}-values")
    return _core.SortedGroups(groups, prefix, memory, budget.group_window_bytes, budget.fan_in)
