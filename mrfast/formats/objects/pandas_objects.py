"""Reads pandas columns that no Arrow type represents exactly as Python objects.

Such an irregular column has, for example, dicts with different keys, or both ints and floats.
"""

from collections.abc import Collection, Iterator, Sequence
from datetime import date, datetime, time, timedelta
from itertools import chain, compress
from typing import Any

import numpy as np
import pandas as pd

from mrfast.formats.objects.pandas_frames import UNIFORM_OBJECT_TYPES, select_columns
from mrfast.formats.objects.tables import convert_pandas_to_batches
from mrfast.formats.table.arrow_values import convert_to_python

_BLOCK_ROWS = 4096
_INT64_RANGE = range(-(2**63), 2**63)


def has_irregular_column(data: Any, used_columns: Collection[str] | None) -> bool:
    if data.ndim == 1:
        return _is_irregular(data)
    return any(_is_irregular(series) for _, series in select_columns(data, used_columns).items())


def iter_records(name: str, data: Any, used_columns: Collection[str] | None) -> Iterator[Any]:
    """Yield a Series' or Index's items, or a frame's rows. Regular columns go through Arrow."""
    if data.ndim == 1:
        yield from _get_objects(data)
        return
    frame = select_columns(data, used_columns).copy(deep=False)
    irregular = {i: series for i, (_, series) in enumerate(frame.items()) if _is_irregular(series)}
    for index in irregular:
        frame.isetitem(index, np.zeros(len(frame), bool))  # a placeholder
    end = 0
    for batch in convert_pandas_to_batches(name, frame, None):
        names = batch.schema.names
        for offset in range(0, len(batch), _BLOCK_ROWS):
            block = batch.slice(offset, _BLOCK_ROWS)
            start, end = end, end + len(block)
            columns = list(map(convert_to_python, block.columns))
            for index, series in irregular.items():
                columns[index] = _get_objects(series.iloc[start:end])
            yield from (dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True))


def _get_objects(series: Any) -> list[Any]:
    return list(np.where(series.isna(), None, series.to_numpy()))


def _is_irregular(series: Any) -> bool:
    return series.dtype == object and not _is_uniform(series.to_numpy())


def _is_uniform(values: Any) -> bool:
    """Whether one Arrow type holds all of `values`, a sequence, except the missing ones."""
    inferred_type = pd.api.types.infer_dtype(values)
    if inferred_type in UNIFORM_OBJECT_TYPES and inferred_type != "integer":
        return True
    is_missing = pd.isna(np.fromiter(values, object, len(values)))
    items = list(compress(values, (~is_missing).tolist()))
    types = set(map(type, items))
    if types == {dict}:
        return _are_dicts_uniform(items)
    if types == {np.ndarray} and (dtypes := {item.dtype for item in items}) != {np.dtype(object)}:
        return len(dtypes) == 1 and all(item.ndim == 1 for item in items)
    if types and types <= {list, np.ndarray}:
        return _is_uniform(list(chain.from_iterable(items)))
    if len(types) == 1 and types <= {date, datetime, time, timedelta}:
        zones = {getattr(item, "tzinfo", None) for item in items}
        return zones == {None} or (len(zones) == 1 and types == {datetime})
    inferred_type = pd.api.types.infer_dtype(items)
    if inferred_type == "integer":
        return int(min(items)) in _INT64_RANGE and int(max(items)) in _INT64_RANGE
    return inferred_type in UNIFORM_OBJECT_TYPES


def _are_dicts_uniform(dicts: Sequence[dict[Any, Any]]) -> bool:
    keys, *other_keys = set(map(tuple, dicts))
    if other_keys or set(map(type, keys)) != {str}:
        return False
    return all(_is_uniform([item[key] for item in dicts]) for key in keys)
