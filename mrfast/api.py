"""The Python entry points: `mrfast.run` and `mrfast.submit`."""

import os
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from mrfast.coordinator.driver import run_job
from mrfast.errors import MrfastError
from mrfast.job import loader
from mrfast.options import Options, parse_options
from mrfast.output.committer import DirectoryOutput, TemporaryOutput
from mrfast.output.report_file import JobSummary
from mrfast.planner.logical_plan import LogicalPlan, build_logical_plan
from mrfast.progress import JobControl
from mrfast.result import Result

if TYPE_CHECKING:
    from mrfast.submission import Submission


def run(job: object, *inputs: Any, progress: bool = False, **options: Any) -> Result:
    """Run `job` on paths, iterables, tables, arrays or results, and return its pairs and counters.

    `job` is a Job, a subclass of Job, a module, or the path of a job file. `options` are those of
    `mrfast run`, such as memory="2G", workers=4, params={"day": 3} or output="counts". If
    `progress` is true, progress and a summary are printed to stderr, as on the command line.

    Raises UsageError if the job, inputs or options are invalid, and JobError if the job fails.
    """
    try:
        parsed_options = parse_options(options)
        if not progress:
            return _execute_job(_build_plan(job), inputs, parsed_options)
        from mrfast.console.progress import create_observer, show_summary

        return _execute_job(
            _build_plan(job),
            inputs,
            parsed_options,
            show_summary,
            control=JobControl(create_observer()),
        )
    except MrfastError as error:
        error.__traceback__ = None  # omit mrfast's frames; the message has the user's traceback
        raise


def submit(job: object, *inputs: Any, **options: Any) -> "Submission":
    """Start `job` in the background, and return a future of its Result.

    The arguments are those of `run`. Concurrent submissions share the cores. Raises UsageError if
    the job, inputs or options are invalid.
    """
    from mrfast.submission import Submission

    return Submission(_execute_job, _build_plan(job), inputs, parse_options(options))


def _build_plan(job: object) -> LogicalPlan:
    return build_logical_plan(loader.load_job(job) if isinstance(job, str | os.PathLike) else job)


def _execute_job(
    plan: LogicalPlan,
    inputs: Sequence[Any],
    options: Options,
    on_summary: Callable[[JobSummary], None] | None = None,
    **driver_options: Any,
) -> Result:
    destination = (
        TemporaryOutput()
        if options.output is None
        else DirectoryOutput(options.output, options.overwrite)
    )
    summary = run_job(plan, inputs, options, destination, **driver_options)
    if on_summary is not None:
        on_summary(summary)
    temporary = destination if isinstance(destination, TemporaryOutput) else None
    return Result(summary.counters, temporary_output=temporary, output=options.output)
