"""The phases of an mrjob step. Each phase creates its own instance of the job class."""

import os
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

from mrfast._native import _core
from mrfast._native._loops import report_progress
from mrfast.formats.base import InputFormat, Split
from mrfast.formats.files import InputFile
from mrfast.frontends.common.task_environment import TaskEnvironment
from mrfast.job.spec import Function, Step
from mrfast.mrjob._adapter import functions
from mrfast.mrjob._adapter.aliases import AliasInstaller
from mrfast.mrjob._adapter.environment import record_environment_reads
from mrfast.mrjob._adapter.protocols import RawLineProtocol, create_native_protocol
from mrfast.tasks.failure import add_error_context
from mrfast.tasks.phases import Phase, PhaseContext, ReduceInput


class PhaseSpec(NamedTuple):
    """The mapper, combiner or reducer of one step."""

    command: tuple[str, ...] = ()  # the `_cmd`, or the `_pre_filter` if `is_script`
    is_script: bool = False  # the phase calls Python functions
    # The classes of standard protocols; None for a custom protocol.
    input_protocol: Any = None
    output_protocol: Any = None
    # Whether the phase exchanges pairs with the adjacent phase, instead of lines.
    reads_pairs: bool = False
    writes_pairs: bool = False

    @property
    def groups_by_text(self) -> bool:
        """Whether a group consists of the lines with the same text before their first tab."""
        protocol = self.input_protocol
        return protocol is not None and protocol.NATIVE.keyed and not self.command


class PathInput(InputFormat):
    """The input format for `mapper_raw`, which opens each file itself."""

    def create_split(self, file: InputFile) -> Split:
        return _PathSplit(file)


class _PathSplit(Split):
    def __init__(self, file: InputFile) -> None:
        self.file = file

    @property
    def name(self) -> str:
        return self.file.name

    @property
    def size(self) -> int:
        return self.file.size

    def open(self) -> _core.Source:
        return _core.ChainedSource(iter(()))


class ScriptPhaseFactory(NamedTuple):
    # This field must be first, since unpickling `job_class` may import mrjob.
    aliases: AliasInstaller
    job_class: Any
    arguments: tuple[str, ...]
    step_index: int
    specs: dict[str, PhaseSpec]  # keyed by role
    environment: TaskEnvironment
    import_paths: tuple[str, ...]

    def has_python_functions(self, step: Step) -> bool:
        return True

    def create_phase(self, step: Step, phase_context: PhaseContext) -> Phase:
        self.environment.enter_phase(phase_context)
        os.dup2(2, 1)  # stdout is reserved for the job's output
        sys.path[:0] = os.getcwd(), *self.import_paths
        with add_error_context(f"starting the {phase_context.role}"):
            return _ScriptPhase(self, step, phase_context)


class _ScriptPhase(Phase):
    encodes_keys = True
    modifies_process = True

    def __init__(self, script: ScriptPhaseFactory, step: Step, phase_context: PhaseContext) -> None:
        self._script = script
        self._context = phase_context
        self._role = role = phase_context.role
        self._is_output_sorted = role != "reducer" and (
            "reducer" in script.specs or (role == "mapper" and "combiner" in script.specs)
        )
        self._get_counters: Callable[[], dict[str, int]] = dict
        self._custom_read: Function | None = None  # the `read` of a custom protocol
        self._reducer: Function | None = None
        if role in script.specs:
            self._spec = script.specs[role]
        else:  # a step with no mapper forwards its input in the form that the reducer reads
            reducer = script.specs.get("reducer", PhaseSpec())
            self._spec = PhaseSpec(
                output_protocol=reducer.input_protocol, writes_pairs=reducer.reads_pairs
            )
        super().__init__(step._replace(**self._load_functions()) if self._spec.is_script else step)

    def _load_functions(self) -> dict[str, Any]:
        script, role, spec = self._script, self._role, self._spec
        with record_environment_reads() as read_variables:
            job = script.job_class([f"--{role}", *script.arguments])
            mr_step = job.steps()[script.step_index]
        init, main, final = mr_step[f"{role}_init"], mr_step[role], mr_step[f"{role}_final"]
        read, write = job.pick_protocols(script.step_index, role)
        self._custom_read = None if spec.input_protocol else read
        if role == "mapper" and mr_step["mapper_raw"]:
            final = partial(self._run_raw_mapper, mr_step["mapper_raw"], final, job.options.runner)
        elif role == "mapper" and self._custom_read:
            main = _add_decoding(main, read)
        if spec.output_protocol is None:
            main = main or (_map_identity if role == "mapper" else _reduce_identity)
            init, main, final = (
                function and _add_encoding(function, write) for function in (init, main, final)
            )
        if role != "mapper":
            self._reducer = main
            return {"reducer_init": init, "reducer": main, "reducer_final": final}
        next_role = "combiner" if "combiner" in script.specs else "reducer"
        consumer = mr_step[next_role] if spec.writes_pairs and self._is_output_sorted else None
        task_variables = script.environment.list_task_variables(self._context)
        if next_role == "reducer" and not read_variables.isdisjoint(task_variables):
            consumer = None  # other tasks may have other functions, which rules out an implicit sum
        return {
            "mapper_init": init,
            "mapper": main,
            "mapper_final": final,
            "reducer_init": consumer and mr_step[f"{next_role}_init"],
            "reducer": consumer,
        }

    def _run_raw_mapper(
        self, mapper: Function, final: Function | None, runner_name: str
    ) -> Iterator[Any]:
        self._get_counters = lambda: {"MAP_INPUT_RECORDS": len(self._context.splits)}
        for split in self._context.splits:
            assert isinstance(split, _PathSplit)
            path = uri = os.path.normpath(split.file.path)
            # mrjob's local runner decompresses the file, and its inline runner does not.
            if runner_name == "local" and split.file.codec:
                import shutil

                path = os.path.abspath(f"input-{os.path.splitext(os.path.basename(uri))[0]}")
                with open(uri, "rb") as compressed, open(path, "xb") as uncompressed:
                    shutil.copyfileobj(split.file.codec.open_reader(compressed), uncompressed)
            try:
                yield from mapper(path, uri) or ()
            except Exception:
                with add_error_context("mapper_raw", partial(" on {}".format, split.name)):
                    raise
        yield from (final and final()) or ()

    def wrap_source(self, source: _core.Source) -> _core.Source:
        spec = self._spec
        if spec.command:
            from mrfast.frontends.common.command import Command

            name = f"the {self._role}_{'pre_filter' if spec.is_script else 'cmd'}"
            # A filter such as grep exits with status 1 when no line matches.
            statuses = (0, 1) if spec.is_script else (0,)
            command = Command(spec.command, name, allowed_statuses=statuses)
            source = command_source = command.create_source(source)
            if self._role == "mapper":
                self._get_counters = lambda: {"MAP_INPUT_RECORDS": command_source.input_line_count}
        if spec.reads_pairs or not spec.is_script:
            return source
        protocol = create_native_protocol(spec.input_protocol or RawLineProtocol, self._role)
        return _core.ProtocolSource(source, protocol)

    def wrap_groups(self, groups: _core.Groups) -> ReduceInput:
        spec = self._spec
        if spec.groups_by_text:
            protocol = create_native_protocol(spec.input_protocol, self._role)
            return _core.ProtocolGroups(groups, protocol, not spec.reads_pairs)
        lines = _core.TransformedSource(_core.UngroupedSource(groups), _core.LineJoiner(b""))
        source = self.wrap_source(lines)
        if not spec.is_script:
            return source
        return functions.reduce_adjacent_pairs(self._reducer, self._read_pairs(source))

    def _read_pairs(self, source: _core.Source) -> Iterator[Any]:
        read = self._custom_read
        while batch := source.next():
            yield from [read(line) for _, line in batch] if read else batch
            report_progress()

    def wrap_sink(self, sink: _core.Sink) -> _core.Sink:
        spec = self._spec
        transforms: list[_core.Transform] = []
        mode = _core.OutputMode.LINES
        if spec.writes_pairs:
            mode = _core.OutputMode.SHUFFLE if self._is_output_sorted else _core.OutputMode.PAIRS
        if spec.writes_pairs or (spec.is_script and spec.output_protocol):
            protocol = create_native_protocol(spec.output_protocol, self._role)
            transforms += [_core.ProtocolWriter(protocol, mode)]
        if self._is_output_sorted and not spec.writes_pairs:
            transforms += [_core.LineSplitter(b"\t", 1, True), _core.ByteKeys(None)]
        for transform in reversed(transforms):
            sink = _core.TransformedSink(sink, transform)
        return sink

    def finish_phase(self) -> dict[str, int]:
        self._script.environment.check_side_files(self._context)
        return self._get_counters()


def _map_identity(key: Any, value: Any) -> Iterator[Any]:
    yield key, value


def _reduce_identity(key: Any, values: Iterator[Any]) -> Iterator[Any]:
    for value in values:
        yield key, value


def _add_decoding(mapper: Function | None, read: Function) -> Function:
    function = mapper or _map_identity

    def map_line(_: None, line: bytes) -> Any:
        key, value = read(line)
        return function(key, value)

    return map_line


def _add_encoding(function: Function, write: Function) -> Function:
    def write_lines(*arguments: Any) -> Iterator[tuple[None, bytes]]:
        for key, value in function(*arguments) or ():
            line = write(key, value)
            if not isinstance(line, bytes | bytearray):
                raise TypeError(f"a protocol must write bytes, not a {type(line).__name__}")
            yield None, bytes(line)

    return write_lines
