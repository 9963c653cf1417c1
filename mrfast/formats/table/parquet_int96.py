"""Decodes Parquet's INT96 timestamps, which Spark, Hive and Impala write.

An INT96 is the nanoseconds since midnight (8 bytes) and a Julian day number (4 bytes). pyarrow has
no unit that reads all of them correctly. In nanoseconds, a date outside 1677 to 2262 wraps around.
In microseconds, it drops digits and misreads the negative nanoseconds that its own writer has
stored for times before 1970. So the reader is given a footer that declares these columns as 12-byte
strings, which have the same encodings, and this module converts those.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

_INT96 = np.dtype([("nanoseconds", "<i8"), ("julian_day", "<i4")])
_EPOCH_JULIAN_DAY = 2_440_588
_MICROSECONDS_PER_DAY = 86_400_000_000
# The largest count of microseconds, either side of 1970, to which 999 ns can be added in an int64.
_MAX_MICROSECONDS = (2**63 - 1) // 1000 - 1


class Int96RangeError(Exception):
    """The values of a column fit no single unit. The argument is the column's name."""


def decode_int96(batch: Any, schema: Any, unit: str | None) -> Iterator[Any]:
    """Yield the rows of `batch`, with timestamps wherever the file's `schema` declares them.

    With no `unit`, a column is in microseconds unless that would drop digits. If microseconds would
    drop digits and nanoseconds would overflow, the batch is divided. Raises Int96RangeError at the
    first row that cannot be represented.
    """
    try:
        yield _decode_batch(batch, schema, unit)
    except Int96RangeError:
        if batch.num_rows == 1:
            raise
        middle = batch.num_rows // 2
        for half in (batch.slice(0, middle), batch.slice(middle)):
            # The copy drops the list items that belong to the other half.
            yield from decode_int96(pa.concat_batches([half]), schema, unit)


def _decode_batch(batch: Any, schema: Any, unit: str | None) -> Any:
    fields, columns = [], []
    for field, column in zip(batch.schema, batch.columns, strict=True):
        columns.append(_decode_array(column, schema.field(field.name).type, unit, field.name))
        fields.append(field.with_type(columns[-1].type))
    return pa.RecordBatch.from_arrays(columns, schema=pa.schema(fields, batch.schema.metadata))


def _decode_array(array: Any, declared_type: Any, unit: str | None, column_name: str) -> Any:
    declared_type = getattr(declared_type, "storage_type", declared_type)
    array_type = array.type
    is_int96 = pa.types.is_timestamp(declared_type) and pa.types.is_fixed_size_binary(array_type)
    if not is_int96 and not array_type.num_fields:
        return array
    if array.offset:  # the code below reads buffers from their start
        array = pa.concat_arrays([array])
    if is_int96:
        return _decode_timestamps(array, declared_type.tz, unit, column_name)
    is_struct = pa.types.is_struct(array_type)
    children = (
        [array.field(i) for i in range(array_type.num_fields)] if is_struct else [array.values]
    )
    children = [
        _decode_array(child, declared_type.field(index).type, unit, column_name)
        for index, child in enumerate(children)
    ]
    fields = [array_type.field(i).with_type(child.type) for i, child in enumerate(children)]
    buffers = array.buffers()[: array_type.num_buffers]
    nested_type = _replace_fields(array_type, fields)
    return pa.Array.from_buffers(nested_type, len(array), buffers, children=children)


def _replace_fields(nested_type: Any, fields: list[Any]) -> Any:
    if pa.types.is_struct(nested_type):
        return pa.struct(fields)
    if pa.types.is_map(nested_type):
        return pa.map_(*fields[0].type)
    if pa.types.is_fixed_size_list(nested_type):
        return pa.list_(fields[0], nested_type.list_size)
    return pa.large_list(fields[0]) if pa.types.is_large_list(nested_type) else pa.list_(fields[0])


def _decode_timestamps(array: Any, time_zone: str | None, unit: str | None, column: str) -> Any:
    validity, data = array.buffers()
    values = np.frombuffer(data or b"", _INT96, len(array))
    microseconds = values["nanoseconds"] // 1000
    remainders = values["nanoseconds"] - microseconds * 1000
    days = values["julian_day"].astype(np.int64) - _EPOCH_JULIAN_DAY
    ticks = days * _MICROSECONDS_PER_DAY + microseconds
    if array.null_count:
        is_valid = np.unpackbits(np.frombuffer(validity, np.uint8), None, len(array), "little")
        ticks, remainders = ticks * is_valid, remainders * is_valid
    unit = unit or ("ns" if remainders.any() else "us")
    if unit == "ns":
        if (np.abs(ticks) > _MAX_MICROSECONDS).any():
            raise Int96RangeError(column)
        ticks = ticks * 1000 + remainders
    buffers = [validity, pa.py_buffer(ticks)]
    return pa.Array.from_buffers(pa.timestamp(unit, time_zone), len(array), buffers)
