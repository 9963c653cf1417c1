"""Progress reporting and cancellation of a running job."""

from collections import Counter
from typing import NamedTuple

from mrfast.errors import JobCancelled
from mrfast.process_state.module_files import get_library_module


class PhaseProgress(NamedTuple):
    """The progress of one phase.

    The totals increase as tasks are planned, and decrease when results are discarded.
    """

    step: int  # 0-based
    phase: str  # map, merge, reduce or write
    tasks: int
    tasks_done: int
    size: int  # in bytes
    size_done: int
    seconds: float


class Progress(NamedTuple):
    """An immutable snapshot of a job's progress, which any thread may hold."""

    phases: tuple[PhaseProgress, ...]  # the started phases, in start order
    running: int
    waiting: int
    counters: Counter[str]  # user counters, including those of running attempts
    seconds: float


class ProgressObserver:
    """Receives progress in the thread that runs the job. This base class ignores all calls."""

    def show_progress(self, progress: Progress) -> None:
        """Called about ten times per second while tasks run."""

    def show_warning(self, text: str) -> None:
        """Called for a non-fatal problem, such as a retried task."""

    def close(self) -> None:
        """Called after the last task has ended, before the output is committed."""


class JobControl:
    """Connects a job to its caller. Any thread may read `progress` and call `cancel`."""

    def __init__(self, observer: ProgressObserver | None = None) -> None:
        self.observer = observer or ProgressObserver()
        self.progress = Progress((), 0, 0, Counter(), 0.0)
        self._is_cancelled = False

    def cancel(self) -> None:
        """Make the job raise JobCancelled, unless it is already committing its output."""
        self._is_cancelled = True

    def raise_if_cancelled(self) -> None:
        if self._is_cancelled:
            raise JobCancelled("the job was cancelled")

    def publish_progress(self, progress: Progress) -> None:
        self.progress = progress
        self.observer.show_progress(progress)

    def report_warning(self, text: str) -> None:
        log_info(text)
        self.observer.show_warning(text)


def log_info(text: str) -> None:
    """Log `text` to the `mrfast` logger. If `logging` is not imported, no handler can exist."""
    if logging := get_library_module("logging"):
        logging.getLogger("mrfast").info("%s", text)
