"""Runs a job as the main program, with progress output, error messages and an exit status."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import BinaryIO

from mrfast.console import progress
from mrfast.console.formatting import print_to_stderr
from mrfast.coordinator.driver import run_job
from mrfast.errors import MrfastError, UsageError
from mrfast.options import Options
from mrfast.output.committer import Destination
from mrfast.planner.logical_plan import LogicalPlan
from mrfast.process_state.open_files import internal_descriptors
from mrfast.progress import JobControl
from mrfast.system.interrupts import INTERRUPTED_MESSAGE, INTERRUPTED_STATUS

FAILURE_STATUS = 1
USAGE_ERROR_STATUS = 2


def execute_job(
    plan: LogicalPlan,
    inputs: Sequence[object],
    options: Options,
    destination: Destination,
    *,
    quiet: bool,
    verbose: bool,
) -> None:
    with suppress(BrokenPipeError):  # a reader such as `head` has closed stdout
        control = JobControl(None if quiet else progress.create_observer())
        summary = run_job(plan, inputs, options, destination, control=control)
        if verbose or not quiet:
            progress.show_summary(summary, all_counters=verbose)


def run_with_exit_status(command: Callable[[], int | None]) -> int:
    """Call `command` and return its exit status. Print the error message if it fails."""
    try:
        return command() or 0
    except KeyboardInterrupt:
        print_to_stderr(INTERRUPTED_MESSAGE)
        return INTERRUPTED_STATUS
    except MrfastError as error:
        print_to_stderr(f"mrfast: {error}")
        return USAGE_ERROR_STATUS if isinstance(error, UsageError) else FAILURE_STATUS


def redirect_stdout_to_stderr() -> BinaryIO:
    """Return a duplicate of stdout for data, and redirect descriptor 1 to stderr."""
    descriptor = os.dup(1)
    os.dup2(2, 1)
    internal_descriptors.add(descriptor)
    return open(descriptor, "wb")
