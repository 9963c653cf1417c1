"""Runs a complete job for `MRJob.run()`, under `mrfast run` or under `python`."""

import os
import sys
from functools import partial
from typing import Any, Protocol

from mrfast.console.command import execute_job, run_with_exit_status
from mrfast.console.formatting import print_to_stderr
from mrfast.mrjob.runner import RunnableJob, Runner


class CommandJob(RunnableJob, Protocol):
    """The members of MRJob that `run_as_command` uses."""

    @property
    def stdout(self) -> Any: ...

    def set_up_logging(self, quiet: bool, verbose: bool, stream: Any) -> None: ...

    def hadoop_input_format(self) -> str | None: ...

    def hadoop_output_format(self) -> str | None: ...

    def partitioner(self) -> str | None: ...


def run_as_command(job: CommandJob) -> None:
    if status := run_with_exit_status(partial(_run_and_print_output, job)):
        sys.exit(status)


def _run_and_print_output(job: CommandJob) -> None:
    options = job.options
    job.set_up_logging(quiet=options.quiet, verbose=options.verbose, stream=sys.stderr)
    for name in (job.hadoop_input_format(), job.hadoop_output_format(), job.partitioner()):
        if name and not options.quiet:
            print_to_stderr(f"mrfast: ignoring {name}, as mrjob does without Hadoop")
    with Runner(job) as runner:
        runner.run_with_engine(partial(execute_job, quiet=options.quiet, verbose=options.verbose))
        if not options.output_dir:
            runner.print_bad_records()
        if options.cat_output or (options.cat_output is None and not options.output_dir):
            try:
                job.stdout.writelines(runner.cat_output())
                job.stdout.flush()
            except BrokenPipeError:  # a reader such as `head` closed the pipe
                os.dup2(os.open(os.devnull, os.O_WRONLY), job.stdout.fileno())
