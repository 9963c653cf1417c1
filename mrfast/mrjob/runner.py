"""The Runner that `MRJob.make_runner()` returns."""

import argparse
import os
from collections.abc import Callable, Iterator
from typing import Any, Protocol, Self, TypeVar

from mrfast.coordinator.directories import create_local_temporary_directory
from mrfast.coordinator.driver import run_job
from mrfast.errors import JobError, UsageError
from mrfast.frontends.common.task_environment import to_local_path
from mrfast.mrjob._adapter.plan import build_mrjob_plan
from mrfast.mrjob.options import ENGINE_OPTIONS
from mrfast.mrjob.step import StepFailedException
from mrfast.options import Options, parse_options
from mrfast.output import report_file
from mrfast.output.committer import DirectoryOutput
from mrfast.planner.logical_plan import LogicalPlan
from mrfast.storage import get_file_system, open_reader
from mrfast.storage.file_system import DirectoryHandle
from mrfast.tasks import bad_records

_CHUNK_BYTES = 1 << 20
_Result = TypeVar("_Result")


class RunnableJob(Protocol):
    """The members of MRJob that Runner uses directly."""

    options: argparse.Namespace

    @property
    def stdin(self) -> Any: ...


class Runner:
    """Runs a job once. Without -o, cleanup() or leaving the `with` block deletes the output."""

    def __init__(self, job: RunnableJob) -> None:
        self._job = job
        self._temporary_directory: DirectoryHandle | None = None
        self._output: str | None = None
        self._summary: report_file.JobSummary | None = None

    def run(self) -> None:
        """On failure, raise the job's exception, or StepFailedException under `-r local`."""
        try:
            self._summary = self.run_with_engine(run_job)
        except JobError as error:
            cause = error.__cause__
            if cause is None or self._job.options.runner == "local":
                raise StepFailedException(str(error)) from cause
            cause.add_note(str(error))
            raise cause from None

    def run_with_engine(
        self, engine: Callable[[LogicalPlan, list[str], Options, DirectoryOutput], _Result]
    ) -> _Result:
        if self._output is not None:
            raise UsageError("this runner has already run its job; expected one run() per runner")
        job_options = self._job.options
        engine_options = {name: getattr(job_options, f"_{name}") for name in ENGINE_OPTIONS}
        engine_options["workers"] = engine_options["workers"] or job_options.num_cores
        engine_options["tmp_dir"] = engine_options["tmp_dir"] or job_options.local_tmp_dir or None
        engine_options["task_timeout"] = (
            engine_options["task_timeout"] or 0
        )  # mrjob has no task timeout
        options = parse_options({**engine_options, "output": self.get_output_dir()}, as_flags=True)
        plan = build_mrjob_plan(self._job)
        paths = job_options.args or ["-"]
        inputs = [self._spool_stdin(options) if p == "-" else to_local_path(p) for p in paths]
        output = options.output or os.path.join(self._ensure_temporary_directory(options), "output")
        # Driver scripts often create an empty output directory before the run.
        is_empty = os.path.isdir(output) and not os.listdir(output)
        result = engine(
            plan, inputs, options, DirectoryOutput(output, options.overwrite or is_empty)
        )
        self._output = get_file_system(output).to_absolute(output)
        return result

    def _ensure_temporary_directory(self, options: Options) -> str:
        self._temporary_directory = self._temporary_directory or create_local_temporary_directory(
            options.tmp_dir
        )
        return self._temporary_directory.path

    def _spool_stdin(self, options: Options) -> str:
        """Copy the job's stdin, any iterable of bytes, to a file, which `mapper_raw` requires."""
        path, stdin = (
            os.path.join(self._ensure_temporary_directory(options), "STDIN"),
            self._job.stdin,
        )
        if not os.path.exists(path):
            with open(path, "xb") as file:
                if hasattr(stdin, "read"):
                    import shutil

                    shutil.copyfileobj(stdin, file, _CHUNK_BYTES)
                else:
                    file.writelines(line.removesuffix(b"\n") + b"\n" for line in stdin)
        return path

    def get_output_dir(self) -> str | None:
        output_directory = self._job.options.output_dir
        return to_local_path(output_directory) if output_directory else self._output

    def cat_output(self) -> Iterator[bytes]:
        """Yield the output in chunks, for `parse_output()`. An empty chunk follows each part."""
        if self._output is None:
            raise UsageError("the job has no output; call run() first")
        parts = report_file.list_parts(self._output)
        if parts is None:
            raise UsageError(
                f"the output {self._output} was deleted; read it within the `with` block"
            )
        for part in parts:
            with open_reader(os.path.join(self._output, part)) as file:
                while chunk := file.read(_CHUNK_BYTES):
                    yield chunk
            yield b""

    def print_bad_records(self) -> None:
        """Print the skipped records to stderr, before cleanup() deletes a temporary output."""
        if self._output and os.path.exists(
            path := os.path.join(self._output, bad_records.FILE_NAME)
        ):
            bad_records.print_entries([path])

    def counters(self) -> list[dict[str, dict[str, int]]]:
        """Return, for each step, {group: {counter: amount}}."""
        step_counters: list[dict[str, dict[str, int]]] = []
        for step in self._summary.steps if self._summary else ():
            step_counters.append({})
            for name, amount in step.user_counters.items():
                group, _, counter = name.rpartition(",")
                step_counters[-1].setdefault(group, {})[counter] = amount
        return step_counters

    def cleanup(self, mode: object = None) -> None:
        if self._temporary_directory is not None:
            self._temporary_directory.cleanup()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.cleanup()
