"""Slices and joins memory-mapped record batches, touching only the pages of the rows in use."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import pyarrow as pa

from mrfast.formats.input.decode_memory import get_decode_memory, get_memory_pool

# A batch_mapper's temporaries for this many rows stay in the L2 cache.
BATCH_ROWS = 32 << 10
# The kernel maps about this much around each part of a column that is read.
_MAPPED_COLUMN_BYTES = 256 << 10
# The type with the same layout, by the ID of a string type.
_BINARY_TYPES = {pa.string().id: pa.binary(), pa.large_string().id: pa.large_binary()}


def iter_slices(
    batch: Any, rows: range, release_pages: Callable[[], None], by_row: bool
) -> Iterator[tuple[Any, int]]:
    """Yield validated slices of `rows`, each with the index of its first row.

    If the mapped pages of `batch` could exceed the decode memory, `release_pages` is called to drop
    them. If `by_row`, strings may be invalid UTF-8, which the native reader detects.
    """
    max_bytes, size = get_decode_memory() // 3, batch.get_total_buffer_size()
    step = max(1, min(BATCH_ROWS, max_bytes * batch.num_rows // max(2 * size, 1)))
    is_large = size > max_bytes
    columns_per_release = max(1, max_bytes // _MAPPED_COLUMN_BYTES)
    # A slice of flat columns maps only the pages of its own rows, so it needs no copy.
    is_flat = by_row and all(map(_is_flat, batch.schema.types))
    needs_copy = is_large and not (is_flat and batch.num_columns <= columns_per_release)
    for start in range(rows.start, rows.stop, step):
        row_count = min(step, rows.stop - start)
        batch_slice = batch if row_count == batch.num_rows else batch.slice(start, row_count)
        if not needs_copy:
            if is_large:
                release_pages()
            _validate_batch(batch_slice, by_row)
            yield batch_slice, start
            continue
        columns = []
        for index, column in enumerate(batch_slice.columns):
            if index % columns_per_release == 0:
                release_pages()
            columns.append(_copy_and_validate_array(column))
        yield pa.RecordBatch.from_arrays(columns, schema=batch_slice.schema), start


def _is_flat(data_type: Any) -> bool:
    return data_type.id in _BINARY_TYPES or bool(pa.types.is_primitive(data_type))


def _validate_batch(batch: Any, by_row: bool) -> None:
    """The native reader checks UTF-8, but not offsets."""
    batch.validate(full=not by_row)
    for column in batch.columns if by_row else ():
        binary_type = _BINARY_TYPES.get(column.type.id)
        (column if binary_type is None else column.view(binary_type)).validate(full=True)


def _copy_and_validate_array(array: Any) -> Any:
    """Return a validated copy of `array`.

    Validating the slice itself would read its complete child arrays.
    """
    array.validate(full=_is_unsafe_to_copy(array.type))
    copy = pa.concat_arrays([array], get_memory_pool())
    copy.validate(full=True)
    return copy


def _is_unsafe_to_copy(data_type: Any) -> bool:
    """Whether copying `data_type` can read out of bounds.

    pyarrow copies run-end encoded arrays and unions without checking their offsets.
    """
    data_type = getattr(data_type, "storage_type", data_type)
    if pa.types.is_run_end_encoded(data_type) or pa.types.is_union(data_type):
        return True
    children = (data_type.field(index).type for index in range(data_type.num_fields))
    return any(map(_is_unsafe_to_copy, children))


def concatenate_columns(streams: Sequence[Iterable[Any]]) -> Iterator[Any]:
    """Yield batches with the columns of all `streams`, which batch the same rows differently."""
    iterators = list(map(iter, streams))
    batches: list[Any] = [next(iterator, None) for iterator in iterators]
    while all(batch is not None for batch in batches):
        row_count = min(map(len, batches))
        fields = [field for batch in batches for field in batch.schema]
        columns = [column for batch in batches for column in batch.slice(0, row_count).columns]
        yield pa.RecordBatch.from_arrays(columns, schema=pa.schema(fields))
        batches = [
            batch.slice(row_count) if len(batch) > row_count else next(iterator, None)
            for batch, iterator in zip(batches, iterators, strict=True)
        ]
    if any(batch is not None for batch in batches):
        raise pa.ArrowInvalid("the columns of a row group have different lengths")
