"""Builds a mapper's batches from stored columns and implied columns.

Implied columns are Hive partition columns and a named RangeIndex, which pandas stores as metadata.
"""

from array import array
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import pyarrow as pa

from mrfast.formats.table.hive_partitions import Partition

# Returns a column's values for a first row index and a row count.
ColumnFactory = Callable[[int, int], Any]


class Projection:
    """The column selection of a batch.

    `names` are the output columns; `implied_columns` holds the output columns that are not read
    from the file.
    """

    def __init__(self, names: Sequence[str], implied_columns: dict[str, ColumnFactory]) -> None:
        self._names = list(names)
        self._factories = {name: implied_columns[name] for name in names if name in implied_columns}
        self.implied_names = self._factories.keys()
        self.stored_names = [name for name in names if name not in implied_columns]

    def project_batch(self, batch: Any, first_row: int) -> Any:
        if self._factories:
            batch = batch.select(self.stored_names)
        for name, make_column in self._factories.items():
            batch = batch.append_column(name, make_column(first_row, batch.num_rows))
        return batch if batch.schema.names == self._names else batch.select(self._names)


def find_range_index(schema: Any, row_count: int) -> dict[str, ColumnFactory]:
    """Return the column of a named RangeIndex, unless its length differs from `row_count`.

    pyarrow also ignores such a stale index.
    """
    if b'"range"' not in (schema.metadata or {}).get(b"pandas", b""):
        return {}
    try:
        (index,) = schema.pandas_metadata["index_columns"]
        name, values = index["name"], range(index["start"], index["stop"], index["step"])
    except (ValueError, KeyError, TypeError):  # the index is stored in columns
        return {}
    if name is None or str(name) in schema.names or len(values) != row_count:
        return {}
    return {str(name): partial(_make_range_column, values)}


def find_partition_columns(schema: Any, partition: Partition) -> dict[str, ColumnFactory]:
    """Return the columns of `partition`.

    A partition column replaces a stored column of the same name only if their types match.
    """
    factories: dict[str, ColumnFactory] = {}
    for name, value in partition.get_values().items():
        scalar = _make_scalar(value, is_string=name in partition.string_columns)
        index = schema.get_field_index(name)
        if index < 0 or (name in partition.texts and schema.field(index).type == scalar.type):
            factories[name] = partial(_make_constant_column, scalar)
    return factories


def _make_array(data_type: Any, length: int, *buffers: Any) -> Any:
    """Build an array from `buffers`. pa.array() would import pandas."""
    return pa.Array.from_buffers(data_type, length, [None, *map(pa.py_buffer, buffers)])


def _make_scalar(value: int | str | None, *, is_string: bool) -> Any:
    if value is None:
        return pa.nulls(1, pa.string() if is_string else pa.int32())[0]
    if isinstance(value, int):
        return _make_array(pa.int32(), 1, array("i", [value]))[0]
    data = value.encode()
    return _make_array(pa.string(), 1, array("i", [0, len(data)]), data)[0]


def _make_constant_column(scalar: Any, first_row: int, row_count: int) -> Any:
    return pa.repeat(scalar, row_count)


def _make_range_column(values: range, first_row: int, row_count: int) -> Any:
    import numpy as np

    numbers = values[first_row] + values.step * np.arange(row_count, dtype=np.int64)
    return _make_array(pa.int64(), row_count, numbers)
