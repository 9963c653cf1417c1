"""Interprets the directories around Parquet and Arrow files: partitions and table formats."""

import os

from mrfast.errors import UsageError
from mrfast.formats.base import InputFormat
from mrfast.formats.files import InputFile
from mrfast.formats.table.columnar import ColumnarInput
from mrfast.formats.table.hive_partitions import PartitionDiscovery
from mrfast.formats.table.table_formats import TableGuard


class ColumnarDiscovery:
    """Discovers the partitions and tables of an input's files.

    All files must be added before any is read, since together they determine the column types.
    """

    def __init__(self) -> None:
        self._partitions = PartitionDiscovery()
        self._table_guard = TableGuard()
        self._formats: dict[tuple[ColumnarInput, str, str], ColumnarInput] = {}

    def add_file(self, format: InputFormat, file: InputFile, input_path: str) -> InputFormat:
        """Return the format that reads `file`, which was listed from the user's `input_path`."""
        assert isinstance(format, ColumnarInput)
        input_path = _strip_scheme(os.path.expanduser(input_path.removeprefix("file://")))
        if not format.allow_table_files and not file.is_stream:
            is_named = _strip_scheme(file.name) == input_path
            try:
                self._table_guard.check_file(file.name, file.path, is_named=is_named)
            except OSError as error:
                raise UsageError(f"cannot read {error.filename}: {error.strerror}") from None
        if not format.hive_partitioning:
            return format
        key = format, input_path, os.path.dirname(_strip_scheme(file.name))
        if key not in self._formats:
            self._formats[key] = format.with_partition(self._partitions.add_directory(*key[1:]))
        return self._formats[key]


def _strip_scheme(path: str) -> str:
    """Return `path` without its URL scheme.

    A listed file's URL spells the scheme canonically, but the user's path may not.
    """
    return path.partition("://")[2] or path
