"""Python objects as input.

The coordinator writes them to chunk files while tasks read earlier chunks.
"""

import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import closing
from itertools import islice
from typing import Any

from mrfast._native import _core, _loops
from mrfast.errors import InputError, RecordError, UsageError, format_short_repr
from mrfast.formats.base import Chunk, InMemorySplit, Split, make_chunk_path
from mrfast.formats.objects.tables import create_table_split, is_array, is_pandas_object
from mrfast.formats.pairs import PairSplit

# The coordinator polls its tasks only between two chunks.
CHUNK_BYTES = 1 << 20
# The maximum item count of a chunk. The count grows toward it while the items are small.
MAX_CHUNK_ITEMS = 16 << 10
# A chunk's item count is at most the number of items read so far per worker, divided by this
# constant, so that a few expensive items are distributed to all workers.
CHUNKS_PER_WORKER = 4


class _PairIterableSplit(InMemorySplit):
    def __init__(self, name: str, pairs: Iterable[tuple[Any, Any]]) -> None:
        super().__init__(name)
        self._pairs = iter(pairs)

    def write_chunks(self, directory: str, worker_count: int) -> Iterator[Chunk | None]:
        item_count, total_count = 1, 0
        while True:
            path = make_chunk_path(directory)
            with closing(_core.PairSink(os.fsencode(path))) as sink:
                output = _loops.Output(sink)
                try:
                    output.write(islice(self._pairs, item_count))
                except RecordError as error:
                    raise InputError(self.name, str(error)) from None
            if output.written_count:
                yield Chunk(PairSplit(self.name, sink.run), path)
            if output.written_count < item_count:
                return
            total_count += item_count
            max_count = CHUNK_BYTES * item_count // sink.run.uncompressed_bytes
            item_count = max(
                1,
                min(total_count // (CHUNKS_PER_WORKER * worker_count), max_count, MAX_CHUNK_ITEMS),
            )


class _IrregularFrameSplit(InMemorySplit):
    """A pandas object with an irregular column; see pandas_objects.py.

    A batch_mapper still receives Arrow batches.
    """

    def __init__(self, name: str, data: Any, used_columns: Collection[str] | None) -> None:
        super().__init__(name)
        self._data = data
        self._used_columns = used_columns

    def write_chunks(self, directory: str, worker_count: int) -> Iterator[Chunk | None]:
        from mrfast.formats.objects.pandas_objects import iter_records

        arguments = self.name, self._data, self._used_columns
        split = create_table_split(*arguments) if self.has_batch_mapper else None
        split = split or _PairIterableSplit(self.name, enumerate(iter_records(*arguments)))
        return split.write_chunks(directory, worker_count)


def create_object_split(name: str, item: Any, used_columns: Collection[str] | None) -> Split:
    """Return the split for the in-memory input `item`. See InputFormat.with_used_columns()."""
    if is_pandas_object(item):
        from mrfast.formats.objects.pandas_objects import has_irregular_column

        if has_irregular_column(item, used_columns):
            return _IrregularFrameSplit(name, item, used_columns)
    if (table := create_table_split(name, item, used_columns)) is not None:
        return table
    if is_array(item):
        return _PairIterableSplit(name, enumerate(_iter_array_items(name, item)))
    if isinstance(item, Mapping):
        return _PairIterableSplit(name, item.items())
    if isinstance(item, Iterable):
        return _PairIterableSplit(name, enumerate(item))
    raise UsageError(
        f"an input must be a path, an iterable, a table or a result, not {format_short_repr(item)}"
    )


def _iter_array_items(name: str, array: Any) -> Iterator[Any]:
    from mrfast.formats.table.numpy_arrays import ConversionError, iter_python_items

    if array.ndim == 0:
        raise UsageError(f"{name} has 0 dimensions; expected an array with at least 1")
    try:
        yield from iter_python_items(array)
    except ConversionError as error:
        raise InputError(name, str(error)) from None
