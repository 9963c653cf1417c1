"""The base class of table outputs, and the text-based table outputs: CSV and JSON Lines.

All parts must have one schema, which is known only after the last pair. So a job's tasks write
typed pairs and record their types, and a second phase of write tasks writes the table.
"""

import os
from abc import abstractmethod
from collections.abc import Iterable
from typing import Any, NamedTuple

from mrfast._native import _core
from mrfast.errors import UsageError
from mrfast.formats.base import OutputFormat, StreamOutput
from mrfast.formats.table.schema import TableSchema, check_columns


class TablePart(NamedTuple):
    schema: TableSchema
    starts_file: bool  # false for a part that will be appended to another
    memory: int  # bytes available for the writer's buffers


class TableOutput(OutputFormat):
    """An output with one row per pair. `columns` replaces the default column names."""

    is_table = True
    # Whether concatenated parts form a valid file of this format.
    is_concatenable = True
    # The memory that a task needs for the format's library.
    library_bytes = 0

    def __init__(self, *, columns: Iterable[str] | None = None) -> None:
        self.columns = check_columns(columns)

    def create_sink(self, path: str) -> _core.Sink:
        return _core.TypeInferringSink(os.fsencode(path))

    @abstractmethod
    def create_table_sink(self, path: str, part: TablePart) -> _core.Sink: ...


class JsonlOutput(TableOutput, StreamOutput):
    """Writes one JSON object per pair."""

    name = "jsonl"
    suffix = ".jsonl"

    def create_table_sink(self, path: str, part: TablePart) -> _core.Sink:
        layout = part.schema
        names = [*layout.names, *layout.null_names]
        return _core.JsonLinesSink(
            self.open_stream(path), layout.to_native(), names, layout.record_side
        )


class CsvOutput(TableOutput, StreamOutput):
    """CSV for programs: every str is written unchanged."""

    name = "csv"
    suffix = ".csv"
    for_spreadsheet = False

    def __init__(
        self, *, columns: Iterable[str] | None = None, separator: str = ",", header: bool = True
    ) -> None:
        super().__init__(columns=columns)
        # Other characters could occur in numbers or dates, which are never quoted.
        if separator not in (",", ";", "\t", "|"):
            raise UsageError(f"separator: expected ',', ';', '\\t' or '|', got {separator!r}")
        self.separator = separator
        self.header = header

    def get_settings(self) -> dict[str, Any]:
        return {"separator": self.separator, "header": self.header}

    def create_table_sink(self, path: str, part: TablePart) -> _core.Sink:
        header = part.schema.names if self.header and part.starts_file else ()
        columns = part.schema.to_native()
        return _core.CsvSink(
            self.open_stream(path), columns, header, self.separator, self.for_spreadsheet
        )


class SpreadsheetOutput(CsvOutput):
    """CSV for spreadsheets: starts with a BOM, and escapes text that would run as a formula."""

    name = "spreadsheet"
    for_spreadsheet = True
