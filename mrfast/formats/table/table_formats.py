"""Rejects the data files of Delta Lake, Apache Iceberg and Apache Hudi tables.

Such a table's metadata lists the current files and rows. Its directory also holds the files of
earlier versions, so reading all files would return deleted and outdated rows.
"""

import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from mrfast import storage
from mrfast.errors import UsageError


class TableFormat(NamedTuple):
    name: str
    metadata_directory: str
    metadata_pattern: str  # matches the name of at least one file in that directory
    dataset_code: str  # an expression for the table's current rows


DELTA = TableFormat(
    "a Delta Lake table",
    "_delta_log",
    r"\d{20}\..+",
    "deltalake.DeltaTable({root!r}).to_pyarrow_dataset()",
)
HUDI = TableFormat(
    "an Apache Hudi table",
    ".hoodie",
    r"hoodie\.properties.*",
    "pyarrow.Table.from_batches(hudi.HudiTable({root!r}).read())",
)
ICEBERG = TableFormat(
    "an Apache Iceberg table",
    "metadata",
    r"(v\d+|\d+-[0-9a-f-]+)(\.gz)?\.metadata\.json(\.gz)?",
    "pyiceberg.catalog.load_catalog(CATALOG).load_table(NAME).scan().to_arrow_batch_reader()",
)
# Hudi names each data file by its file ID, write token and commit time.
_HUDI_FILE_PATTERN = r".+_\d+-\d+-\d+_\d+\.parquet"
# Delta Lake with column mapping writes to random directories instead of partitions.
_DELTA_RANDOM_PATH_PATTERN = r"[0-9A-Za-z]{2}/part-\d+-[^/]+"


class Table(NamedTuple):
    format: TableFormat
    root: str


class TableGuard:
    """Rejects table files, checking each directory once. A single explicit file path is allowed."""

    def __init__(self) -> None:
        self._tables_by_directory: dict[str, Table | None] = {}
        self._is_present: dict[Table, bool] = {}
        self._first_named_file: tuple[str, str] | None = None
        self._named_files: dict[Table, str] = {}

    def check_file(self, name: str, path: str, *, is_named: bool) -> None:
        """Raise UsageError if the file belongs to a table.

        `is_named` is whether the user passed this file's path, and not a directory or pattern.
        """
        if is_named and _is_http(path):
            return
        if is_named and self._first_named_file is None:
            # The check is deferred, so that a single URL costs no requests.
            self._first_named_file = name, path
            return
        if is_named and self._first_named_file and not self._named_files:
            self._check_table(*self._first_named_file, is_named=True)
        self._check_table(name, path, is_named=is_named)

    def _check_table(self, name: str, path: str, *, is_named: bool) -> None:
        directory = os.path.dirname(path)
        if directory not in self._tables_by_directory:
            self._tables_by_directory[directory] = self._find_table(path)
        if (table := self._tables_by_directory[directory]) is None:
            return
        # Several explicit paths are probably a pattern that the shell expanded.
        if is_named and self._named_files.setdefault(table, path) == path:
            return
        raise UsageError(
            f"the input {name} belongs to {table.format.name} at {table.root}, whose files may hold"
            " deleted or outdated rows. Pass the table's dataset from Python:\n"
            f"  mrfast.run(job, {table.format.dataset_code.format(root=table.root)})\n"
            "To read the files regardless of the table's metadata, pass --input-option"
            " allow_table_files=true"
        )

    def _find_table(self, path: str) -> Table | None:
        is_local = storage.get_file_system(path).is_local
        iter_candidates = _iter_candidates if is_local else _iter_remote_candidates
        for table in iter_candidates(path):
            if table not in self._is_present:
                self._is_present[table] = _has_metadata(*table)
            if self._is_present[table]:
                return table
        return None


def _iter_candidates(path: str) -> Iterator[Table]:
    for root, _ in _iter_ancestors(os.path.realpath(os.path.dirname(path))):
        yield from (Table(table_format, root) for table_format in (DELTA, HUDI, ICEBERG))


def _iter_remote_candidates(url: str) -> Iterator[Table]:
    """Yield only the tables whose layout matches `url`, since each candidate costs a request."""
    directory, _, file_name = url.rpartition("/")
    is_hudi_file = re.fullmatch(_HUDI_FILE_PATTERN, file_name)
    is_innermost = True  # whether no deeper directory, other than partitions, has been visited
    for root, child in _iter_ancestors(directory):
        if "=" in os.path.basename(root):
            continue
        if is_innermost or re.fullmatch(_DELTA_RANDOM_PATH_PATTERN, url[len(root) + 1 :]):
            yield Table(DELTA, root)
        is_innermost = False
        if is_hudi_file:
            yield Table(HUDI, root)
        if child == "data":
            yield Table(ICEBERG, root)


def _iter_ancestors(directory: str) -> Iterator[tuple[str, str]]:
    """Yield `directory` and its ancestors, each with the next path component below it."""
    child = ""
    while directory and not directory.endswith(":/"):
        yield directory, child
        directory, _, child = directory.rpartition("/")


def _has_metadata(table_format: TableFormat, directory: str) -> bool:
    # A web server may answer a request for a missing path with any status.
    if _is_http(directory) and not _has_child(directory, table_format.metadata_directory):
        return False
    try:
        entries = storage.list_directory(f"{directory}/{table_format.metadata_directory}")
    except (FileNotFoundError, NotADirectoryError):
        return False
    except PermissionError:
        # An unreadable directory named "metadata" is no evidence of a table, unless it has a
        # sibling named "data".
        is_present = _has_child(directory, table_format.metadata_directory)
        return is_present and (table_format is not ICEBERG or _has_child(directory, "data"))
    return any(re.fullmatch(table_format.metadata_pattern, entry.name) for entry in entries)


def _has_child(directory: str, name: str) -> bool:
    """Whether `directory` contains `name`; False if the user may not list `directory`."""
    try:
        return any(entry.name == name for entry in storage.list_directory(directory))
    except (PermissionError, FileNotFoundError, NotADirectoryError):
        return False


def _is_http(path: str) -> bool:
    return path.startswith(("http://", "https://"))
