"""The class that mrjob scripts extend."""

import argparse
import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from io import BytesIO
from typing import TYPE_CHECKING, Any, BinaryIO, ClassVar, NoReturn, Self

from mrfast._native._loops import report_progress
from mrfast.context import count
from mrfast.errors import UsageError
from mrfast.mrjob import options
from mrfast.mrjob._adapter import functions
from mrfast.mrjob.protocol import JSONProtocol, RawValueProtocol
from mrfast.mrjob.step import METHODS, ROLES, MRStep, SparkStep, StepFailedException
from mrfast.mrjob.util import expand_path, to_lines

if TYPE_CHECKING:
    from mrfast.mrjob.runner import Runner

__all__ = ["MRJob", "MRStep", "StepFailedException", "UsageError"]

_Pairs = Iterable[tuple[Any, Any]]
_STEP_METHODS = (*METHODS, "spark")


def _raise_not_implemented(self: object, *args: object) -> NoReturn:
    raise NotImplementedError(f"{type(self).__name__} does not define this step method")


class MRJob:
    """Define any of mapper, combiner and reducer, with their hooks, or list them in `steps()`."""

    INPUT_PROTOCOL: Any = RawValueProtocol
    INTERNAL_PROTOCOL: Any = JSONProtocol
    OUTPUT_PROTOCOL: Any = JSONProtocol
    SORT_VALUES: bool | None = None
    JOBCONF: ClassVar[dict[str, Any]] = {}
    FILES: Sequence[str] = ()
    DIRS: Sequence[str] = ()
    ARCHIVES: Sequence[str] = ()
    # Only Hadoop uses these attributes; mrjob's inline and local runners ignore them.
    HADOOP_INPUT_FORMAT: str | None = None
    HADOOP_OUTPUT_FORMAT: str | None = None
    PARTITIONER: str | None = None
    LIBJARS: Sequence[str] = ()

    # The number of jobs created in this process; nonzero once a script has started a job.
    _instance_count: ClassVar[int] = 0
    _streams: tuple[BinaryIO, BinaryIO, BinaryIO] | None = None

    def __init__(self, args: Sequence[str] | None = None) -> None:
        MRJob._instance_count += 1
        self._file_arg_dests: list[str] = []
        self._cl_args = sys.argv[1:] if args is None else list(map(os.fspath, args))
        parser_class = argparse.ArgumentParser if args is None else _RaisingParser
        self.arg_parser = parser_class(
            usage="%(prog)s [options] [INPUT...]",
            add_help=False,
            formatter_class=options.create_help_formatter,
        )
        self.configure_args()
        options.add_engine_options(self.arg_parser)
        self.load_args(self._cl_args)

    def configure_args(self) -> None:
        options.add_standard_options(self.arg_parser)

    def add_passthru_arg(self, *args: Any, **kwargs: Any) -> None:
        self.arg_parser.add_argument(*args, **kwargs)

    def add_file_arg(self, *args: Any, **kwargs: Any) -> None:
        """Add an option that names a file, which is copied to the tasks."""
        self._file_arg_dests.append(self.arg_parser.add_argument(*args, **kwargs).dest)

    def pass_arg_through(self, opt_str: str) -> None:
        """Do nothing: tasks already receive every option."""

    def load_args(self, args: Sequence[str]) -> None:
        self.options = self.arg_parser.parse_intermixed_args(args)
        if self.options._shipped is None:
            return
        vars(self).update(_add_to_counter=count, _set_status=_report_task_progress)
        cache_names = json.loads(self.options._shipped)
        for dest in self._file_arg_dests:
            value = getattr(self.options, dest)
            is_list = isinstance(value, list)
            renamed = [cache_names.get(path, path) for path in (value if is_list else [value])]
            setattr(self.options, dest, renamed if is_list else renamed[0])

    def is_task(self) -> bool:
        return any(getattr(self.options, f"run_{role}") for role in ROLES)

    def steps(self) -> list[MRStep]:
        methods = {
            name: method
            for name in _STEP_METHODS
            if (method := getattr(self, name))
            and getattr(method, "__func__", None) is not _raise_not_implemented
        }
        if "spark" in methods:
            SparkStep()
        for name in methods:
            if name.endswith(("_cmd", "_pre_filter")):
                methods[name] = methods[name]()
        return [MRStep(**methods)] if methods else []

    def increment_counter(self, group: object, counter: object, amount: int = 1) -> None:
        name = str(group).replace(",", ";") + "," + str(counter).replace(",", ";")
        self._add_to_counter(name, amount)

    def set_status(self, msg: object) -> None:
        """In a task, report progress to the coordinator, which restarts the task timeout."""
        self._set_status(msg)

    # In a task, load_args() overrides these two methods with instance attributes.
    def _add_to_counter(self, name: str, amount: int) -> None:
        self._write_reporter_line(f"counter:{name},{amount:d}")

    def _set_status(self, msg: object) -> None:
        self._write_reporter_line(f"status:{msg}")

    def _write_reporter_line(self, text: str) -> None:
        self.stderr.write(f"reporter:{text}\n".encode())
        self.stderr.flush()

    def input_protocol(self) -> Any:
        return self.INPUT_PROTOCOL()

    def internal_protocol(self) -> Any:
        return self.INTERNAL_PROTOCOL()

    def output_protocol(self) -> Any:
        return self.OUTPUT_PROTOCOL()

    def pick_protocols(
        self, step_num: int, step_type: str
    ) -> tuple[Callable[..., Any], Callable[..., Any]]:
        """Return a phase's `read` and `write`. A command is never the first or last phase."""
        phases = [
            (index, role)
            for index, step in enumerate(self.steps())
            for role in step.get_roles(index)
            if role != "combiner" and not step[f"{role}_cmd"]
        ]
        is_combiner = step_type == "combiner"
        phase = step_num, "mapper" if is_combiner else step_type
        if is_combiner and phase not in phases:
            return RawValueProtocol().read, RawValueProtocol().write
        is_last_phase = phases.index(phase) == len(phases) - 1
        writer = self.output_protocol() if is_last_phase else self.internal_protocol()
        if is_combiner:
            return writer.read, writer.write
        reader = self.input_protocol() if phase == phases[0] else self.internal_protocol()
        return reader.read, writer.write

    def parse_output(self, chunks: Iterable[bytes]) -> Iterator[tuple[Any, Any]]:
        return map(self.output_protocol().read, to_lines(chunks))

    def sort_values(self) -> bool | None:
        return self.SORT_VALUES

    def jobconf(self) -> dict[str, Any]:
        return dict(self.JOBCONF)

    def hadoop_input_format(self) -> str | None:
        return self.HADOOP_INPUT_FORMAT

    def hadoop_output_format(self) -> str | None:
        return self.HADOOP_OUTPUT_FORMAT

    def partitioner(self) -> str | None:
        return self.PARTITIONER

    def files(self) -> list[str]:
        return self._resolve_script_paths("FILES")

    def dirs(self) -> list[str]:
        return self._resolve_script_paths("DIRS")

    def archives(self) -> list[str]:
        return self._resolve_script_paths("ARCHIVES")

    def libjars(self) -> list[str]:
        return self._resolve_script_paths("LIBJARS") if self.LIBJARS else []

    def _resolve_script_paths(self, name: str) -> list[str]:
        if isinstance(paths := getattr(self, name), str):
            raise UsageError(f"{name} is the str {paths!r}; expected a list of paths")
        script_directory = os.path.dirname(self.mr_job_script() or "")
        return [os.path.join(script_directory, expand_path(path) or "") for path in paths]

    @classmethod
    def mr_job_script(cls) -> str | None:
        return getattr(sys.modules.get(cls.__module__), "__file__", None)

    def sandbox(
        self,
        stdin: BinaryIO | None = None,
        stdout: BinaryIO | None = None,
        stderr: BinaryIO | None = None,
    ) -> Self:
        """Replace the job's standard streams with the arguments, or with in-memory streams."""
        self._streams = stdin or BytesIO(), stdout or BytesIO(), stderr or BytesIO()
        return self

    @property
    def stdin(self) -> Any:
        return self._streams[0] if self._streams else getattr(sys.stdin, "buffer", sys.stdin)

    @property
    def stdout(self) -> Any:
        return self._streams[1] if self._streams else getattr(sys.stdout, "buffer", sys.stdout)

    @property
    def stderr(self) -> Any:
        return self._streams[2] if self._streams else getattr(sys.stderr, "buffer", sys.stderr)

    @classmethod
    def run(cls) -> None:
        cls().execute()

    def execute(self) -> None:
        for role in ROLES:
            if getattr(self.options, f"run_{role}"):
                getattr(self, f"run_{role}")(self.options.step_num)
                return
        self.run_job()

    def run_job(self) -> None:
        """Run the job as a command: print the output and the counters, and exit on failure."""
        from mrfast.mrjob.command import run_as_command

        run_as_command(self)

    def make_runner(self) -> "Runner":
        from mrfast.mrjob.runner import Runner

        return Runner(self)

    @classmethod
    def set_up_logging(cls, quiet: bool = False, verbose: bool = False, stream: Any = None) -> None:
        """Write the script's log records to `stream`, unless `quiet` is set."""
        from mrfast.mrjob.util import log_to_stream

        if not quiet:
            log_to_stream("__main__", stream, debug=verbose)

    # These methods run a single phase in this process, for debugging and unit tests.

    def map_pairs(self, pairs: _Pairs, step_num: int = 0) -> _Pairs:
        return functions.run_phase(self.steps()[step_num], "mapper", pairs, self.options.args)

    def combine_pairs(self, pairs: _Pairs, step_num: int = 0) -> _Pairs:
        return functions.run_phase(self.steps()[step_num], "combiner", pairs)

    def reduce_pairs(self, pairs: _Pairs, step_num: int = 0) -> _Pairs:
        return functions.run_phase(self.steps()[step_num], "reducer", pairs)

    def run_mapper(self, step_num: int = 0) -> None:
        self._run_phase_on_streams(self.map_pairs, step_num, "mapper")

    def run_combiner(self, step_num: int = 0) -> None:
        self._run_phase_on_streams(self.combine_pairs, step_num, "combiner")

    def run_reducer(self, step_num: int = 0) -> None:
        self._run_phase_on_streams(self.reduce_pairs, step_num, "reducer")

    def _run_phase_on_streams(
        self, phase: Callable[[_Pairs, int], _Pairs], step_num: int, role: str
    ) -> None:
        read, write = self.pick_protocols(step_num, role)
        lines = functions.read_lines(self.options.args, self.stdin)
        for key, value in phase((read(line.rstrip(b"\r\n")) for line in lines), step_num):
            self.stdout.write(write(key, value) + b"\n")


for _name in _STEP_METHODS:
    setattr(MRJob, _name, _raise_not_implemented)


def _report_task_progress(_status: object) -> None:
    report_progress()


class _RaisingParser(argparse.ArgumentParser):
    """Raises ValueError for invalid arguments, so that the driver's process does not exit."""

    def error(self, message: str) -> Any:
        raise ValueError(message)
