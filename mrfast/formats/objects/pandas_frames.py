"""Converts pandas objects to Arrow tables, and rejects columns that the conversion would alter."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from mrfast.formats.table.arrow_values import convert_to_python

# The infer_dtype() results of object columns that pyarrow either converts exactly or rejects.
UNIFORM_OBJECT_TYPES = ("string", "bytes", "integer", "floating", "boolean", "decimal", "empty")


def convert_to_table(data: Any, used_columns: Collection[str] | None) -> Any:
    """Convert a pandas object to an Arrow table. A Series or Index becomes the column "value"."""
    if data.ndim == 1:
        data = data.astype(object) if _is_fixed_width(data.dtype) else data
        array = pa.array(data, from_pandas=True)
        _check_objects(data, array, "value")
        return pa.table({"value": array})
    data = select_columns(data, used_columns)
    if names := [name for name, dtype in data.dtypes.items() if _is_fixed_width(dtype)]:
        data = data.astype(dict.fromkeys(names, object))
    # By default, pyarrow keeps a RangeIndex only as metadata, even if it has a name.
    has_named_index = any(name is not None and name not in data for name in data.index.names)
    table = pa.Table.from_pandas(data, preserve_index=True if has_named_index else None)
    for (name, series), array in zip(data.items(), table.columns, strict=False):
        _check_objects(series, array, name)
    return table


def select_columns(frame: Any, used_columns: Collection[str] | None) -> Any:
    if used_columns and set(used_columns) <= {*frame.columns, *frame.index.names}:
        return frame.loc[:, [column in used_columns for column in frame.columns]]
    return frame


def _is_fixed_width(dtype: Any) -> bool:
    """Whether `dtype` is a fixed-width string, which pyarrow would truncate at its first NUL."""
    return isinstance(dtype, np.dtype) and dtype.kind in "SU"


def _check_objects(series: Any, array: Any, name: object) -> None:
    """Raise ValueError if `array` differs from `series`.

    pyarrow coerces str among bytes, datetimes among dates, and naive among aware times.
    """
    if series.dtype != object or pa.types.is_nested(array.type):
        return
    if pd.api.types.infer_dtype(series) in UNIFORM_OBJECT_TYPES:
        return
    for original, converted in zip(series, convert_to_python(array), strict=True):
        if (
            converted is not None
            and converted != original
            and not _is_same_instant(converted, original)
        ):
            raise ValueError(f"{original!r} in column {name!r} would become {converted!r}")


def _is_same_instant(first: Any, second: Any) -> bool:
    """Compare by timestamp, since == is always false across time zones in a repeated hour."""
    is_aware = all(getattr(value, "tzinfo", None) for value in (first, second))
    return is_aware and hasattr(first, "timestamp") and first.timestamp() == second.timestamp()
