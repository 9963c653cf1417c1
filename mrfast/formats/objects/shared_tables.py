"""In-memory tables that forks of the coordinator read in place.

A split contains only the key of its table, since it may be pickled for a running worker. That
worker was forked after the table was registered, and so has the table at the same key.
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple, Self

from mrfast._native import _core
from mrfast.formats.base import Split
from mrfast.formats.table.columnar import ColumnarInput


class _SharedTable(NamedTuple):
    name: str
    format: ColumnarInput
    batches: Sequence[Any]  # each has the method `__arrow_c_array__`
    size: int
    row_count: int


_tables: dict[int, _SharedTable] = {}


def share_batches(
    name: str, format: ColumnarInput, batches: Sequence[Any], size: int, cleanup: ExitStack
) -> Split:
    """Return a split of `batches`, which take `size` bytes.

    The split is valid until `cleanup` exits.
    """
    table = _SharedTable(name, format, batches, size, sum(map(len, batches)))
    _tables[id(table)] = table
    cleanup.callback(_tables.pop, id(table))
    return _SharedSplit(id(table), 0, size)


def iter_row_sources(
    format: ColumnarInput, name: str, batches: Sequence[Any], rows: range, first_key: int, size: int
) -> Iterator[tuple[_core.Source, int]]:
    """Yield the items of a ChainedSource of `rows` of `batches`, which count as `size` bytes.

    `first_key` is the key of the first row of the first batch.
    """
    first_row = 0
    for batch in batches:
        start, stop = max(rows.start - first_row, 0), min(rows.stop - first_row, len(batch))
        if start < stop:
            source = format.create_row_source(
                batch, name, first_key + first_row, range(start, stop)
            )
            yield source, size * (first_row + stop - rows.start) // len(rows)
        first_row += len(batch)


class _SharedSplit(Split):
    """The rows of a table that are proportional to its bytes from `start` up to `end`."""

    def __init__(self, table_key: int, start: int, end: int) -> None:
        self._table_key = table_key
        self._start = start
        self._end = end
        self._name = _tables[table_key].name

    @property
    def name(self) -> str:
        return self._name

    @property
    def size(self) -> int:
        return self._end - self._start

    def open(self) -> _core.Source:
        name, format, batches, size, row_count = _tables[self._table_key]
        rows = range(row_count * self._start // size, row_count * self._end // size)
        return _core.ChainedSource(iter_row_sources(format, name, batches, rows, 0, self.size))

    def split_at(self, size: int) -> tuple[Self, Self]:
        cls, key, middle = type(self), self._table_key, self._start + size
        return cls(key, self._start, middle), cls(key, middle, self._end)

    def __str__(self) -> str:
        return f"{self.name}, bytes {self._start} to {self._end}"
