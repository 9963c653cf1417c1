"""The phases of a Streaming task. Each phase is a chain of native sources around one program:

pairs -> join fields -> stdin [program] stdout -> lines -> split fields -> pairs
"""

from typing import NamedTuple

from mrfast._native import _core
from mrfast.frontends.common.command import Command
from mrfast.frontends.common.key_fields import KeyField
from mrfast.frontends.common.task_environment import TaskEnvironment
from mrfast.frontends.streaming.aggregate import aggregate_values
from mrfast.job.spec import Step
from mrfast.tasks.phases import Phase, PhaseContext, ReduceInput


class Program(NamedTuple):
    argv: tuple[str, ...]
    input_separator: bytes | None  # None if the program receives only the values
    output_separator: bytes
    key_field_count: int


class KeyFieldOptions(NamedTuple):
    """The options of KeyFieldBasedComparator or KeyFieldBasedPartitioner."""

    keys: tuple[KeyField, ...]
    separator: bytes

    def to_native(self) -> _core.KeyFields:
        return _core.KeyFields(self.keys, self.separator)


class StreamingPhaseFactory(NamedTuple):
    environment: TaskEnvironment
    programs: dict[str, Program]  # keyed by role; a role with no program is the identity
    has_shuffle: bool
    is_aggregate: bool  # -reducer aggregate
    reads_lines: bool  # the input format splits lines only at LF
    key_separator: bytes | None  # the separator of KeyValueTextInputFormat
    output_separator: bytes | None  # the separator of text output; None means a tab
    comparator: KeyFieldOptions | None
    partitioner: KeyFieldOptions | None
    allowed_statuses: range
    reporter_prefix: str

    def has_python_functions(self, step: Step) -> bool:
        return self.is_aggregate

    def create_phase(self, step: Step, phase_context: PhaseContext) -> Phase:
        self.environment.enter_phase(phase_context)
        return _StreamingPhase(self, step, phase_context)


class _StreamingPhase(Phase):
    encodes_keys = True
    modifies_process = True

    def __init__(self, job: StreamingPhaseFactory, step: Step, phase_context: PhaseContext) -> None:
        super().__init__(step)
        self._job = job
        self._context = phase_context
        self._program = job.programs.get(phase_context.role)
        self._command_sources: list[_core.CommandSource] = []
        self._pairs: _core.UngroupedSource | None = None
        if step.reducers:
            fields = job.partitioner.to_native() if job.partitioner else None
            self.partitioner = _core.make_hadoop_partitioner(step.reducers, fields)
        if job.is_aggregate and phase_context.role == "reducer":
            self.step = step._replace(reducer=aggregate_values)

    def wrap_source(self, source: _core.Source) -> _core.Source:
        if self._job.reads_lines:
            source = _apply_transforms(source, _core.UniversalLines(True))
        if self._job.key_separator is not None:
            splitter = _core.LineSplitter(self._job.key_separator, 1, False)
            source = _apply_transforms(source, splitter)
        return self._pipe_through_program(source)

    def wrap_groups(self, groups: _core.Groups) -> ReduceInput:
        if self.step.reducer is not None:
            return groups
        self._pairs = _core.UngroupedSource(groups)
        # Hadoop discards the output of a reducer that has no input.
        return self._pipe_through_program(self._pairs) if self._pairs.group_count else self._pairs

    def _pipe_through_program(self, source: _core.Source) -> _core.Source:
        job, program = self._job, self._program
        if program is None:
            return source
        if program.input_separator is not None:
            source = _apply_transforms(source, _core.LineJoiner(program.input_separator))
        role, splits = self._context.role, self._context.splits
        command = Command(
            program.argv,
            f"the {role} of {splits[0].name}" if splits else f"the {role}",
            allowed_statuses=job.allowed_statuses,
            reporter_prefix=job.reporter_prefix,
        )
        self._command_sources.append(command.create_source(source))
        splitter = _core.LineSplitter(program.output_separator, program.key_field_count, False)
        return _apply_transforms(self._command_sources[-1], _core.UniversalLines(False), splitter)

    def wrap_sink(self, sink: _core.Sink) -> _core.Sink:
        job = self._job
        if job.has_shuffle and self._context.role != "reducer":
            if job.is_aggregate:  # the Python reducer needs its keys as bytes objects
                return sink
            keys = _core.ByteKeys(job.comparator.to_native() if job.comparator else None)
            return _core.TransformedSink(sink, keys)
        if job.output_separator is not None:
            return _core.TransformedSink(sink, _core.LineJoiner(job.output_separator))
        return sink

    def finish_phase(self) -> dict[str, int]:
        self._job.environment.check_side_files(self._context)
        if self._context.role == "mapper" and self._command_sources:
            line_count = sum(source.input_line_count for source in self._command_sources)
            return {"MAP_INPUT_RECORDS": line_count}
        if self._context.role == "reducer" and self._pairs:
            return {"REDUCE_INPUT_GROUPS": self._pairs.group_count}
        return {}


def _apply_transforms(source: _core.Source, *transforms: _core.Transform) -> _core.Source:
    for transform in transforms:
        source = _core.TransformedSource(source, transform)
    return source
