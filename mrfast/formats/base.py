"""The interfaces of formats and splits. Formats and splits are pickled and sent to tasks."""

import enum
import io
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple, Self

from mrfast._native._core import OutputStream, Sink, Source
from mrfast.errors import InputError, UsageError, format_short_repr
from mrfast.formats.files import InputFile


class Chunking(enum.Enum):
    """Whether the coordinator reads a split and writes it to chunk files, which tasks read."""

    NEVER = enum.auto()
    OPTIONAL = enum.auto()  # if the split is not chunked, one task reads all of it
    REQUIRED = enum.auto()


class Chunk(NamedTuple):
    split: "Split"
    path: str  # the temporary file that `split` reads


class Batch(NamedTuple):
    rows: Any  # a pyarrow.RecordBatch
    first_row: int
    bytes_read: int  # offset in the split after this batch


Batches = Iterator[Batch]


def make_chunk_path(directory: str) -> str:
    return os.path.join(directory, f"chunk-{os.urandom(8).hex()}")


class RowGroupFilter:
    """Lets a format skip rows for which the mapper has no effect, and counts them.

    `ignores_rows` receives the ColumnValues of compiler/analysis/row_filter.py. Call `ignores_rows`
    only after the mapper has processed all earlier rows.
    """

    def __init__(self, ignores_rows: Callable[[Mapping[str, Sequence[object]]], bool]) -> None:
        self.ignores_rows = ignores_rows
        self.skipped_group_count = 0
        self.skipped_row_count = 0

    def count_skipped_group(self, row_count: int) -> None:
        self.skipped_group_count += 1
        self.skipped_row_count += row_count


class Split(ABC):
    """A range of the input that one task reads."""

    loads_arrow = False  # the task may import pyarrow, which needs additional memory
    has_fixed_schema = False  # all records have the same types, and dicts the same keys

    @property
    @abstractmethod
    def name(self) -> str:
        """The file name as the user passed it, or a description of an in-memory input."""

    @property
    @abstractmethod
    def size(self) -> int:
        """The approximate size in bytes, for load balancing and progress."""

    @property
    def window_bytes(self) -> int:
        """The size of the decompression window, or 0 if every task's budget covers the window."""
        return 0

    @property
    def always_loads_arrow(self) -> bool:
        """False if the split needs pyarrow at most for rare types."""
        return False

    @abstractmethod
    def open(self) -> Source: ...

    def open_filtered(self, row_filter: RowGroupFilter) -> Source:
        """Like open(), but may omit the rows that `row_filter` ignores."""
        return self.open()

    def split_at(self, size: int) -> tuple[Self, Self] | None:
        """Return a split of about `size` bytes and the remainder; None if not splittable."""
        return None

    def get_task_splits(self) -> Sequence[Self] | None:
        """Return one split per task if the format defines the task boundaries, else None."""
        return None

    @property
    def chunking(self) -> Chunking:
        return Chunking.NEVER

    def write_chunks(self, directory: str, worker_count: int) -> Iterator[Chunk | None]:
        """Write the split to chunk files in `directory`. Yield None to let the caller poll."""
        raise NotImplementedError

    def read_batches(self) -> Batches | None:
        """Return the rows as Arrow batches, or None if the input is not Arrow data."""
        return None

    def get_hosts(self) -> Collection[str]:
        """Return the hosts that store the split, if the file system reports them."""
        return ()

    def relocate_files(self, map_path: Callable[[str], str]) -> Self:
        """Return a copy that reads from `map_path(path)`, if it may read a temporary file."""
        return self

    def has_changed(self) -> bool:
        """Whether the input was modified after the split was planned."""
        return False

    def __str__(self) -> str:
        return self.name


class InMemorySplit(Split):
    """An object in the coordinator's memory. Tasks read its chunk files, unless it is shared."""

    has_batch_mapper = False  # set before write_chunks() is called

    def __init__(self, name: str) -> None:
        self._name = name

    @property
    def name(self) -> str:
        return self._name

    @property
    def size(self) -> int:
        return 0

    @property
    def chunking(self) -> Chunking:
        return Chunking.REQUIRED

    def open(self) -> Source:
        raise NotImplementedError(f"{self.name} must be read through write_chunks()")

    @abstractmethod
    def write_chunks(self, directory: str, worker_count: int) -> Iterator[Chunk | None]: ...

    def share_with_forks(self, cleanup: ExitStack) -> Split | None:
        """Return a split that later forks of this process read in place, until `cleanup` exits.

        Returns None, without consuming the input, if only write_chunks() can read it.
        """
        return None


class SplitProvider(ABC):
    """An input that needs no format, such as an earlier result."""

    @abstractmethod
    def get_splits(self) -> Sequence[Split]: ...


class InputFormat(ABC):
    has_columns = False
    used_columns: Collection[str] | None = None

    def with_used_columns(self, columns: Collection[str] | None) -> Self:
        """Return a copy for a mapper that accesses only `columns`; None means any column."""
        import copy

        projected = copy.copy(self)
        projected.used_columns = columns
        return projected

    @abstractmethod
    def create_split(self, file: InputFile) -> Split:
        """Return one split for all of `file`, which the planner subdivides."""


def select_columns(
    names: Sequence[str],
    requested: Sequence[str] | None,
    used_columns: Collection[str] | None,
    location: str,
) -> Sequence[str]:
    """Return the `requested` columns (all `names` for None) that are in `used_columns`."""
    available = set(names)
    if missing := [name for name in requested or () if name not in available]:
        raise InputError(
            location,
            f"unknown column {missing[0]!r}; expected one of {format_short_repr(list(names))}",
        )
    names = names if requested is None else requested
    # If the mapper accesses a missing column, the error should show all available columns.
    if used_columns is None or not set(used_columns) <= set(names):
        return names
    return [name for name in names if name in used_columns]


class OutputFormat(ABC):
    name = ""
    suffix = ""
    is_table = False  # see formats/tables.py

    @abstractmethod
    def create_sink(self, path: str) -> Sink: ...

    def with_compression(self, codec: str) -> Self:
        """Return a copy that compresses with `codec`, which is a key of codecs.CODECS."""
        raise UsageError(f"{type(self).__name__} does not support --compress {codec}")

    def get_settings(self) -> dict[str, Any]:
        """Return the JSON values that `_report.json` stores so that the output can be read."""
        return {}


class StreamOutput(OutputFormat):
    """A format whose file is one compressed stream. Sinks must write through open_stream()."""

    codec: str | None = None

    def with_compression(self, codec: str) -> Self:
        import copy

        from mrfast.formats.compression.codecs import CODECS

        result = copy.copy(self)
        result.codec, result.suffix = codec, self.suffix + CODECS[codec].suffixes[0]
        return result

    def open_stream(self, path: str) -> OutputStream:
        if self.codec is None:
            return OutputStream(os.fsencode(path), None)
        from mrfast.formats.compression.codecs import CODECS

        buffer = io.BytesIO()
        writer = CODECS[self.codec].open_writer(buffer)

        def compress_block(data: bytes, is_last: bool) -> bytes:
            writer.write(data)
            if is_last:
                writer.close()
            compressed_bytes = buffer.getvalue()
            buffer.seek(0)
            buffer.truncate()
            return compressed_bytes

        return OutputStream(os.fsencode(path), compress_block)
