from collections.abc import Callable, Iterable
from typing import Any, Protocol

from mrfast._native._core import Groups, Sink, Source, Vm

def set_heartbeat(callback: Callable[[], None] | None) -> None:
    """Make the loops call `callback` about ten times a second while they make progress."""

def report_progress() -> int:
    """Call the heartbeat if it is due."""

class Output:
    """Copies yielded pairs into `sink`, and optionally checks that keys or values are orderable."""

    def __init__(
        self, sink: Sink, *, check_keys: bool = False, check_values: bool = False
    ) -> None: ...
    @property
    def written_count(self) -> int: ...
    def write(self, pairs: Iterable[Any] | None) -> None: ...

class _Compiled(Protocol):
    """A compiled function. The loop calls the Python function for each record that falls back."""

    vm: Vm | None
    def recompile(self) -> bool: ...

class MapLoop:
    """Calls `mapper` on each record of a source; a `mapper` of None is the identity."""

    def __init__(
        self, mapper: Callable[..., Any] | None, output: Output, compiled: _Compiled | None = None
    ) -> None: ...
    def run(self, source: Source) -> None: ...
    @property
    def record_count(self) -> int: ...
    @property
    def record_index(self) -> int:
        """After a failure, the record's index for `Source.get_location`."""

    def skip_bad_records(
        self, on_bad_record: Callable[[Exception], None], spill_path: bytes
    ) -> None:
        """Call `on_bad_record` for each unreadable or failing record, and discard its output.

        The output of the current record is buffered in the file `spill_path` if it is large.
        """

    @property
    def has_record(self) -> bool: ...
    @property
    def record(self) -> object:
        """After a failure, the record's value, or None if it could not be read."""

class ReduceLoop:
    """Calls `reducer` on each group; a `reducer` of None is the identity."""

    def __init__(
        self, reducer: Callable[..., Any] | None, output: Output, compiled: _Compiled | None = None
    ) -> None: ...
    def run(self, groups: Groups) -> None: ...
    @property
    def group_count(self) -> int: ...
    @property
    def key(self) -> tuple[object, ...]:
        """After a failure, a 1-tuple of the group's key, or () if no group was current."""
