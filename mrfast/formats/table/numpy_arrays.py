"""Converts NumPy arrays to Arrow arrays or to Python values, without changing any value."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from mrfast.errors import RecordError
from mrfast.formats.table.arrow_values import convert_to_python

# The exceptions that pyarrow and NumPy raise for values that they cannot convert.
CONVERSION_ERRORS = (pa.ArrowException, ValueError, TypeError, OverflowError)
# The size of the rows that are converted to Python objects at a time.
_BLOCK_BYTES = 256 << 10
_SUBNANOSECOND_UNITS = dict.fromkeys(("ps", "fs", "as"), "ns")
# For each dtype kind, the Arrow unit of each NumPy unit that Arrow lacks.
_ARROW_UNITS = {
    "M": {"Y": "D", "M": "D", "W": "D", "h": "s", "m": "s", "generic": "s"} | _SUBNANOSECOND_UNITS,
    "m": dict.fromkeys(("W", "D", "h", "m"), "s") | _SUBNANOSECOND_UNITS,
}


class ConversionError(RecordError):
    """The values of an array have no exact equivalent. The message names the column."""

    def __init__(self, column: str, dtype: Any, cause: object) -> None:
        super().__init__(f"column {column!r} of type {dtype} cannot be converted: {cause}")


def has_arrow_type(array: Any) -> bool:
    """Whether an input array is read as Arrow data, and not through iter_python_items()."""
    fields = array.dtype.names
    dtypes = [array.dtype[field].base for field in fields] if fields else [array.dtype]
    is_table = array.ndim == 1 if fields else array.ndim > 0 and 0 not in array.shape[1:]
    return is_table and all(
        dtype.kind in "biufUMm" and dtype.type is not np.longdouble for dtype in dtypes
    )


def convert_to_arrow(array: Any, column: str) -> Any:
    """Return an Arrow array of the items of the first axis; further axes become lists."""
    try:
        flat = np.ravel(array)
        if not flat.dtype.isnative:
            flat = flat.astype(flat.dtype.newbyteorder("="))
        converted = _convert_flat(flat)
        for size in reversed(array.shape[1:]):
            converted = pa.FixedSizeListArray.from_arrays(converted, size)
    except CONVERSION_ERRORS as error:
        raise ConversionError(column, array.dtype, error) from None
    return converted


def _convert_flat(array: Any) -> Any:
    kind = array.dtype.kind
    if kind in "SU" and _has_embedded_nul(np.asarray(array)):  # pyarrow would truncate at the NUL
        return pa.array(array.tolist(), pa.string() if kind == "U" else pa.binary())
    if kind == "T":  # StringDType
        return pa.array(array.tolist(), pa.string(), from_pandas=True)
    if kind in "Mm":
        unit = np.datetime_data(array.dtype)[0]
        unit = _ARROW_UNITS[kind].get(unit, unit)
        if unit in ("Y", "M", "generic"):
            raise ValueError(f"the unit {unit!r} has no fixed length; cast the array with astype()")
        array = _cast_exactly(array, f"{kind}8[{unit}]")
        if unit == "D":  # pyarrow would truncate the day number to 32 bits
            days = np.ma.filled(array, np.datetime64("NaT", "D"))
            _cast_exactly(days[~np.isnat(days)].view(np.int64), np.int32)
    elif array.dtype.type is np.longdouble:
        array = _cast_exactly(array, np.float64)
    return pa.array(array)


def _has_embedded_nul(array: Any) -> bool:
    """Whether a string in `array` contains a NUL.

    Trailing NULs are NumPy's padding, and not part of a value.
    """
    code_units = array.view(np.uint32 if array.dtype.kind == "U" else np.uint8)
    return bool(np.count_nonzero(code_units) != np.char.str_len(array).sum())


def _cast_exactly(array: Any, dtype: Any) -> Any:
    if array.dtype == dtype:
        return array
    with np.errstate(all="ignore"):
        cast = array.astype(dtype)
    is_equal = (cast.astype(array.dtype) == array) | (array != array)  # NaN and NaT are preserved
    if not np.ma.filled(is_equal, True).all():
        raise ValueError(f"a value does not fit {np.dtype(dtype)} exactly")
    return cast


def iter_python_items(array: Any) -> Iterator[Any]:
    """Yield the items of the first axis, as dicts for a one-dimensional structured array."""
    row_count = max(1, _BLOCK_BYTES * len(array) // max(array.nbytes, 1))
    fields = array.dtype.names if array.ndim == 1 else None
    for start in range(0, len(array), row_count):
        rows = _convert_to_list(array[start : start + row_count], "value")
        yield from (dict(zip(fields, row, strict=True)) for row in rows) if fields else rows


def _convert_to_list(array: Any, column: str) -> list[Any]:
    """Like tolist(), but without converting datetimes and timedeltas to integers."""
    if array.dtype.names and array.ndim > 1:
        return [_convert_to_list(row, column) for row in array]
    if fields := array.dtype.names:
        return list(zip(*(_convert_to_list(array[name], name) for name in fields), strict=True))
    if array.dtype.kind not in "Mm" or array.size == 0:
        return list(array.tolist())
    converted = convert_to_arrow(array, column)
    try:
        return convert_to_python(converted)
    except (ValueError, OverflowError) as error:
        raise ConversionError(column, array.dtype, error) from None
