"""Partition columns from directory names such as `year=2027`, typed as by pyarrow.dataset.

This module runs in the coordinator, so it must not import pyarrow.
"""

import os
import re
from typing import NamedTuple

from mrfast.errors import UsageError

NULL_VALUE = "__HIVE_DEFAULT_PARTITION__"
_INT32_RANGE = range(-(2**31), 2**31)


class Partition(NamedTuple):
    """The partition values of one directory, and the partition columns of its input.

    The columns grow as more files are listed.
    """

    texts: dict[str, str | None]
    column_names: dict[str, None]  # an ordered set
    string_columns: set[str]  # the other columns are int32

    def get_values(self) -> dict[str, int | str | None]:
        """Return each column's value. A column that the directory's path lacks is None."""
        values: dict[str, int | str | None] = {}
        for name in self.column_names:
            text = self.texts.get(name)
            values[name] = (
                text if text is None or name in self.string_columns else _parse_int32(text)
            )
        return values


NO_PARTITION = Partition({}, {}, set())


class PartitionDiscovery:
    """Collects partition columns.

    Each input has its own columns, but a column has one type across all inputs.
    """

    def __init__(self) -> None:
        self._string_columns: set[str] = set()
        self._columns_by_input: dict[str, dict[str, None]] = {}

    def add_directory(self, input_path: str, directory: str) -> Partition:
        """Return the partition of `directory`, which has a file that was listed from `input_path`.

        As in pyarrow, if `input_path` is a directory, only its subdirectories are parsed.
        """
        texts: dict[str, str | None] = {}
        for segment in f"{directory}/".removeprefix(input_path.rstrip("/") + "/").split("/"):
            if "=" in segment:
                name, text = (
                    _decode_percent_escapes(part, directory) for part in segment.split("=", 1)
                )
                texts.setdefault(name, None if text == NULL_VALUE else text)
        column_names = self._columns_by_input.setdefault(input_path, {})
        for name, value in texts.items():
            column_names[name] = None
            if value is not None and _parse_int32(value) is None:
                self._string_columns.add(name)
        return Partition(texts, column_names, self._string_columns)


def _decode_percent_escapes(text: str, directory: str) -> str:
    from urllib.parse import unquote_to_bytes

    try:
        return unquote_to_bytes(os.fsencode(text)).decode()
    except UnicodeDecodeError:
        raise UsageError(
            f"the partition directory {directory} has a name that is not UTF-8; pass"
            " --input-option hive_partitioning=false to read its files without partition columns"
        ) from None


def _parse_int32(text: str) -> int | None:
    """Parse `text` as Arrow parses an int32: as decimal, or as hexadecimal two's complement."""
    if re.fullmatch("0[xX][0-9a-fA-F]{1,8}", text):
        return int.from_bytes(int(text, 16).to_bytes(4), signed=True)
    if re.fullmatch("-?[0-9]+", text) and int(text) in _INT32_RANGE:
        return int(text)
    return None
