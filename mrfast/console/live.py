"""Progress bars on a terminal. Only this module imports rich."""

from contextlib import suppress

from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table

from mrfast.console.progress_rows import build_rows
from mrfast.progress import Progress

BAR_WIDTH = 24


class _Console(Console):
    def show_cursor(self, show: bool = True) -> bool:
        """Never hide the cursor, since it would stay hidden after Ctrl-Z or SIGKILL."""
        return False


class ProgressBars:
    """One bar per phase. Write errors are ignored, so a closed terminal does not fail the job."""

    def __init__(self) -> None:
        # Disable the refresh thread and stream redirection, which every forked task would have to
        # undo.
        self._live = Live(
            console=_Console(stderr=True),
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )

    def draw_progress(self, progress: Progress) -> None:
        table = Table.grid(padding=(0, 2))
        for justify in ("left", "left", "right", "right", "right", "left"):
            table.add_column(justify=justify, no_wrap=True)
        for row in build_rows(progress):
            bar = ProgressBar(1, row.fraction, BAR_WIDTH, complete_style="cyan")
            table.add_row(row.name, bar, f"{row.fraction:4.0%}", row.tasks, row.rate, row.time)
        with suppress(OSError):
            self._live.start()
            self._live.update(table, refresh=True)

    def erase_bars(self) -> None:
        with suppress(OSError):
            self._live.stop()
