"""The task that converts typed pairs to a table format."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from mrfast._native import _loops
from mrfast._native.callbacks.runs import Run
from mrfast.formats.base import Split
from mrfast.tasks.base import JobContext, OutputPart, ProgressCounter, TaskResult
from mrfast.tasks.failure import add_error_context

if TYPE_CHECKING:
    from mrfast.formats.tables import TableOutput, TablePart


class WriteTask(NamedTuple):
    """Writes one part of a table, once the types of all pairs of the output are known."""

    step: int  # the index of the last Stage, under which reports list write tasks
    number: int
    splits: Sequence[Split]
    directory: str
    format: "TableOutput"
    part: "TablePart"
    runs: Sequence[Run] = ()  # always empty: a write task reads no shuffle runs

    @property
    def phase(self) -> str:
        return "write"

    @property
    def size(self) -> int:
        return sum(split.size for split in self.splits)

    def __str__(self) -> str:
        return f"write task {self.number}"

    def run(self, job: JobContext, attempt_name: str, progress: ProgressCounter) -> TaskResult:
        path = os.path.join(self.directory, attempt_name)
        sink = self.format.create_table_sink(path, self.part)
        loop = _loops.MapLoop(None, _loops.Output(sink))
        bytes_read = 0
        for split in self.splits:
            source = split.open()
            progress.track_source(source, bytes_read)
            with add_error_context(f"writing {split.name}"):
                loop.run(source)
            bytes_read += split.size
        sink.close()
        return TaskResult({}, part=OutputPart(path, None))
