"""Converts records to Arrow batches for a batch_mapper, and its result arrays to pairs."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa

from mrfast._native import _core, _loops
from mrfast._native._core import ColumnMapping, TypeId
from mrfast.errors import RecordError, format_short_repr
from mrfast.formats.arrow_output import MAX_BATCH_BYTES, create_batch_sink
from mrfast.formats.base import Batch, Batches
from mrfast.formats.table.arrow_slices import BATCH_ROWS
from mrfast.formats.table.columnar import create_batch_source
from mrfast.formats.table.numpy_arrays import CONVERSION_ERRORS, ConversionError, convert_to_arrow
from mrfast.formats.table.schema import TableSchema

# A batch of large records ends at this size, before BATCH_ROWS.
BATCH_BYTES = 4 << 20

_RowShape = _core.RowShape


def convert_to_batches(
    source: _core.Source, skip_record: Callable[[Exception], None], has_fixed_schema: bool
) -> Batches:
    """Yield the records as batches: one column per dict entry, or the columns `key` and `value`.

    Each batch's records are buffered in a memory file until their types are known. With
    `has_fixed_schema`, only the first batch is buffered.
    """
    first_row, schema = 0, None
    with open(_core.create_memory_file("mrfast-batch"), "rb") as file:
        while True:
            records: _core.Source = _core.LimitedSource(source, BATCH_ROWS, BATCH_BYTES)
            if schema is None or not has_fixed_schema:
                buffer_sink = _core.TypeInferringSink(b"/proc/self/fd/%d" % file.fileno())
                _copy_records(records, buffer_sink, skip_record)
                if not buffer_sink.run.record_count:
                    return
                records, schema = (
                    _core.PairSource(buffer_sink.run),
                    _infer_batch_schema(buffer_sink),
                )
            batches: list[Any] = []
            _copy_records(
                records, create_batch_sink(schema, MAX_BATCH_BYTES, batches.append), skip_record
            )
            if not batches:
                return
            for rows in batches:
                yield Batch(rows, first_row, source.bytes_read)
                first_row += rows.num_rows


def _copy_records(
    source: _core.Source, sink: _core.Sink, skip_record: Callable[[Exception], None]
) -> None:
    loop = _loops.MapLoop(None, _loops.Output(sink))
    loop.skip_bad_records(skip_record, b"")
    loop.run(source)
    sink.close()


def _infer_batch_schema(sink: _core.TypeInferringSink) -> TableSchema:
    pairs = _core.finalize_type(sink.pair_type)
    if pairs.children[1].type_id == TypeId.DICT:
        return TableSchema(
            pairs, (ColumnMapping.DROPPED, ColumnMapping.FLATTENED), pairs.children[1].names
        )
    return TableSchema(pairs, (ColumnMapping.SINGLE, ColumnMapping.SINGLE), ("key", "value"))


def _convert_column(column: object, name: str) -> Any:
    if isinstance(column, pa.Array):  # pa.array() would import pandas
        return column
    if isinstance(column, np.ndarray) and column.ndim > 0:
        return convert_to_arrow(column, name)
    if isinstance(column, str | bytes | np.ndarray) or not hasattr(column, "__len__"):
        raise RecordError(
            f"batch_mapper returned {format_short_repr(column)} ({type(column).__name__}) for"
            f" {name}; expected an Arrow, NumPy, pandas or Polars array"
        )
    dtype = getattr(column, "dtype", None)
    # This dtype can occur in a pandas Series.
    if isinstance(dtype, np.dtype) and dtype.kind in "SU":
        return convert_to_arrow(np.asarray(column), name)
    try:
        if hasattr(column, "__arrow_c_stream__") and not hasattr(column, "__arrow_c_array__"):
            column = pa.chunked_array(column)
        return column.combine_chunks() if isinstance(column, pa.ChunkedArray) else pa.array(column)
    except CONVERSION_ERRORS as error:
        raise ConversionError(
            name, type(column).__name__ if dtype is None else dtype, error
        ) from None


def _convert_side(side: Any, side_name: str) -> tuple[_RowShape, list[tuple[str, Any]]]:
    """Return the row shape and the columns of the keys or values. Only dicts keep their names."""
    if side is None:
        return _RowShape.ABSENT, []
    if isinstance(side, pa.RecordBatch | pa.Table):
        side = dict(zip(side.schema.names, side.columns, strict=True))
    if isinstance(side, dict):
        row_shape, columns = _RowShape.DICT, side
    elif isinstance(side, tuple):
        row_shape, columns = (
            _RowShape.TUPLE,
            {f"{side_name}[{i}]": array for i, array in enumerate(side)},
        )
    else:
        row_shape, columns = _RowShape.SINGLE, {side_name: side}
    return row_shape, [(name, _convert_column(column, name)) for name, column in columns.items()]


def create_pair_source(result: object) -> _core.Source:
    """Return a source of the pairs in `result`, a batch_mapper's (keys, values).

    A tuple of arrays produces tuples; a dict of arrays or a table produces dicts.
    """
    if not isinstance(result, tuple | list) or len(result) != 2 or result[0] is None:
        raise RecordError(
            f"batch_mapper returned {format_short_repr(result)}; expected (keys, values) arrays"
        )
    (key_shape, keys), (value_shape, values) = map(_convert_side, result, ("keys", "values"))
    if key_shape == _RowShape.DICT:
        raise RecordError(
            "batch_mapper returned a dict or a table as keys; expected an array or a tuple of"
            " arrays"
        )
    names, columns = [name for name, _ in keys + values], [column for _, column in keys + values]
    if len(lengths := {len(column) for column in columns}) > 1:
        raise RecordError(
            f"batch_mapper returned arrays of different lengths, {min(lengths)} and {max(lengths)};"
            " expected equal lengths"
        )
    batch = pa.record_batch(columns, names=names)
    return create_batch_source(
        batch, "the result of batch_mapper", 0, value_shape, key_shape, len(keys)
    )
