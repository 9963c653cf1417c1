"""Converts pairs to an Arrow table, and that table to pandas and NumPy."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TYPE_CHECKING

import pyarrow as pa

from mrfast._native import _core
from mrfast._native._core import ColumnMapping, TypeId
from mrfast._native.callbacks.column_types import ColumnType
from mrfast.errors import UsageError
from mrfast.formats.arrow_output import MAX_BATCH_BYTES, create_batch_sink
from mrfast.formats.base import Split
from mrfast.formats.table.schema import TableSchema, get_column_types, infer_schema
from mrfast.output.reader import to_python_values

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd

# Chunks are small enough to balance the threads' load, and to respond promptly to Ctrl-C.
CHUNK_BYTES = 32 << 20

_NUMERIC_TYPES = TypeId.BOOL, TypeId.INT, TypeId.FLOAT
# For these types, pyarrow's conversion returns other values than the job yielded.
_CONTAINER_TYPES = TypeId.TUPLE, TypeId.LIST, TypeId.DICT, TypeId.MAP, TypeId.JSON


def build_table(
    splits: Iterable[Split], columns: Sequence[str] | None, thread_count: int
) -> tuple[pa.Table, TableSchema]:
    """Infer the types from the first batch, and rebuild the table if later rows widen them."""
    chunks = list(_split_into_chunks(splits))
    column_type = _core.merge_types(
        _core.infer_next_batch_type(chunk.open()) for chunk in chunks[:1]
    )
    pool = ThreadPoolExecutor(thread_count)
    try:
        while True:
            try:
                schema = infer_schema([column_type], columns)
            except UsageError:  # `columns` may still match once later rows have added their fields
                schema = infer_schema([column_type])
            results = list(pool.map(partial(_build_batches, column_type, schema), chunks))
            assumed_type = column_type
            column_type = _core.merge_types([assumed_type, *(actual for _, actual in results)])
            if _core.finalize_type(assumed_type) == _core.finalize_type(column_type):
                break
            results.clear()
    finally:
        pool.shutdown(cancel_futures=True)
    schema = infer_schema([column_type], columns)
    batches = [batch for chunk_batches, _ in results for batch in chunk_batches]
    return pa.Table.from_batches(batches, schema.to_arrow()), schema


def _split_into_chunks(splits: Iterable[Split]) -> Iterator[Split]:
    for split in splits:
        while split.size > CHUNK_BYTES and (head_and_tail := split.split_at(CHUNK_BYTES)):
            yield head_and_tail[0]
            split = head_and_tail[1]
        if split.size:
            yield split


def _build_batches(
    column_type: ColumnType, schema: TableSchema, chunk: Split
) -> tuple[list[pa.RecordBatch], ColumnType]:
    batches: list[pa.RecordBatch] = []
    sink = create_batch_sink(schema, MAX_BATCH_BYTES, batches.append)
    column_type = _core.copy_while_type_matches(chunk.open(), column_type, sink)
    sink.close()
    return batches, column_type


def to_pandas(table: pa.Table, schema: TableSchema) -> "pd.DataFrame":
    import pandas as pd

    series = {}
    for name, column, column_type in zip(
        schema.names, table.columns, schema.column_types, strict=True
    ):
        if column_type.type_id in _CONTAINER_TYPES:
            series[name] = pd.Series(to_python_values(column, column_type), dtype=object)
        elif _is_nullable_int(column, column_type):
            series[name] = column.to_pandas(types_mapper=lambda _: pd.Int64Dtype())
        else:
            series[name] = column.to_pandas()
    return pd.DataFrame(series, copy=False)


def _is_nullable_int(column: pa.ChunkedArray, column_type: ColumnType) -> bool:
    """Whether `column` is an int column with nulls.

    pyarrow would convert such a column to float64, which rounds large ints.
    """
    return column_type.type_id == TypeId.INT and column.null_count > 0


def to_numpy(table: pa.Table, schema: TableSchema) -> tuple["np.ndarray", "np.ndarray"]:
    """Return the array of the keys and the array of the values."""
    arrays = []
    columns = iter(table.columns)
    for column_type, side in zip(schema.pair_type.children, schema.sides, strict=True):
        fields = [_to_array(next(columns), field) for field in get_column_types(column_type, side)]
        arrays.append(
            fields[0]
            if side == ColumnMapping.SINGLE
            else _combine_fields(fields, column_type, table.num_rows)
        )
    return arrays[0], arrays[1]


def _to_array(column: pa.ChunkedArray, column_type: ColumnType) -> "np.ndarray":
    import numpy as np
    import pyarrow.compute as pc

    item_type = column_type.children[0] if column_type.type_id == TypeId.LIST else None
    if item_type is not None and item_type.type_id in _NUMERIC_TYPES and not column.null_count:
        min_length, max_length = pc.min_max(pc.list_value_length(column)).as_py().values()
        if min_length == max_length:
            return _to_array(pc.list_flatten(column), item_type).reshape(len(column), max_length)
    if column_type.type_id in _CONTAINER_TYPES or _is_nullable_int(column, column_type):
        return np.fromiter(to_python_values(column, column_type), object, len(column))
    array: np.ndarray = np.require(column.to_numpy(), requirements="W")
    return array


def _combine_fields(
    fields: Sequence["np.ndarray"], column_type: ColumnType, row_count: int
) -> "np.ndarray":
    """Return a matrix for a tuple of `fields` of one dtype, and else a structured array."""
    import numpy as np

    if not fields:
        return np.full(row_count, None)
    types = {(field.dtype, field.shape) for field in fields}
    if column_type.type_id == TypeId.TUPLE and len(types) == 1 and fields[0].dtype != object:
        return np.stack(fields, axis=1)
    names = column_type.names or [""] * len(fields)  # NumPy names these f0, f1 and so on
    named_fields = zip(names, fields, strict=True)
    records = np.empty(
        row_count, [(name, field.dtype, field.shape[1:]) for name, field in named_fields]
    )
    for name, field in zip(records.dtype.names or (), fields, strict=True):
        records[name] = field
    return records
