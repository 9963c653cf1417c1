"""Prints a job's progress and its final summary to stderr."""

import os
import sys
from typing import TYPE_CHECKING

from mrfast.console.formatting import (
    escape_unprintable,
    format_count,
    format_duration,
    format_size,
    print_to_stderr,
)
from mrfast.output.report_file import JobSummary
from mrfast.progress import Progress, ProgressObserver
from mrfast.tasks import bad_records

if TYPE_CHECKING:
    from mrfast.console.live import ProgressBars

# A shorter job ends before a bar could be read, so it avoids the cost of importing rich.
FIRST_DRAW_SECONDS = 1.0
REDRAW_SECONDS = 0.2
# Without a terminal, the interval between progress lines grows from the first value to the second.
LINE_INTERVAL_SECONDS = 10, 300
MAX_COUNTERS_SHOWN = 20


class _LineObserver(ProgressObserver):
    def __init__(self) -> None:
        self._next_update_seconds: float = LINE_INTERVAL_SECONDS[0]

    def show_progress(self, progress: Progress) -> None:
        if progress.seconds < self._next_update_seconds:
            return
        self._next_update_seconds = progress.seconds + min(
            progress.seconds, LINE_INTERVAL_SECONDS[1]
        )
        from mrfast.console.progress_rows import build_rows

        for row in build_rows(progress):
            if not row.is_finished:
                fields = f"{row.name} {row.fraction:.0%}", row.tasks, row.rate, row.time
                print_to_stderr(f"mrfast: {', '.join(filter(None, fields))}")

    def show_warning(self, text: str) -> None:
        print_to_stderr(f"mrfast: {escape_unprintable(text)}")


class _TerminalObserver(_LineObserver):
    def __init__(self) -> None:
        self._next_update_seconds = FIRST_DRAW_SECONDS
        self._bars: ProgressBars | None = None

    def show_progress(self, progress: Progress) -> None:
        if progress.seconds < self._next_update_seconds:
            return
        self._next_update_seconds = progress.seconds + REDRAW_SECONDS
        if self._bars is None:
            from mrfast.console.live import ProgressBars

            self._bars = ProgressBars()
        self._bars.draw_progress(progress)

    def show_warning(self, text: str) -> None:
        self.close()  # the next update draws the bars again, below the warning
        super().show_warning(text)

    def close(self) -> None:
        if self._bars is not None:
            self._bars.erase_bars()
            self._bars = None


def create_observer() -> ProgressObserver:
    is_terminal = sys.stderr is not None and sys.stderr.isatty()
    return (
        _TerminalObserver() if is_terminal and os.environ.get("TERM") != "dumb" else _LineObserver()
    )


def show_summary(summary: JobSummary, *, all_counters: bool = False) -> None:
    first, last = summary.steps[0].counters, summary.steps[-1].counters
    pair_count = last[
        "REDUCE_OUTPUT_RECORDS" if summary.steps[-1].reduce_results else "MAP_OUTPUT_RECORDS"
    ]
    print_to_stderr(
        f"mrfast: read {format_count(first['MAP_INPUT_RECORDS'], 'record')}"
        f" ({format_size(first['BYTES_READ'])}) and wrote {pair_count:,}"
        f" ({format_size(last['BYTES_WRITTEN'])}) in {format_duration(summary.elapsed_seconds)}"
    )
    if skipped_count := sum(step.counters[bad_records.SKIPPED_COUNTER] for step in summary.steps):
        directory = summary.options.output
        location = (
            escape_unprintable(os.path.join(directory, bad_records.FILE_NAME))
            if directory
            else "the JSON lines"
        )
        print_to_stderr(
            f"mrfast: skipped {format_count(skipped_count, 'bad record')}; see {location}"
        )
    counters = sorted((summary.counters if all_counters else summary.user_counters).items())
    shown_counters = counters if all_counters else counters[:MAX_COUNTERS_SHOWN]
    for name, value in shown_counters:
        print_to_stderr(f"{escape_unprintable(name)}\t{value}")
    if len(shown_counters) < len(counters):
        print_to_stderr(
            f"and {len(counters) - len(shown_counters):,} more counters, which -v shows"
        )
