"""Converts the Arrow values that the native reader does not handle to Python objects.

The values are those of pyarrow's to_pylist(), except where that would lose their meaning.
"""

from collections.abc import Callable, Collection
from datetime import UTC
from functools import cache
from typing import Any

import pyarrow as pa

from mrfast.errors import InputError

_PERIOD, _INTERVAL = "pandas.period", "pandas.interval"

_Converter = Callable[[Any], Any]


def register_pandas_types(schema: Any, names: Collection[str], input_name: str) -> bool:
    """Register pandas' extension types if a column in `names` uses any. Return whether it does.

    pyarrow reads an unregistered extension type as its storage type: a Period becomes an ordinal.
    """
    if b"pandas." not in schema.serialize().to_pybytes():  # far faster than visiting the fields
        return False
    for field in schema:
        if field.name in names and _has_unregistered_pandas_type(field):
            try:
                import pandas as pd
            except ImportError:
                cause = f"column {field.name!r} holds pandas Periods or Intervals; install pandas"
                raise InputError(input_name, cause) from None
            pa.array(pd.array([], "period[D]"))  # pandas registers its types on first use
            return True
    return False


def _has_unregistered_pandas_type(field: Any) -> bool:
    extension_name = (field.metadata or {}).get(b"ARROW:extension:name", b"")
    if extension_name in (_PERIOD.encode(), _INTERVAL.encode()):
        return True
    return any(map(_has_unregistered_pandas_type, _get_child_fields(field.type)))


def _get_child_fields(data_type: Any) -> list[Any]:
    return [data_type.field(index) for index in range(data_type.num_fields)]


def convert_to_python(array: Any) -> list[Any]:
    """Return the items of `array` as Python objects.

    Raises ValueError, OverflowError, KeyError or NotImplementedError if an item has no equivalent.
    """
    if "time64[ns]" in str(array.type):
        _check_time_precision(array)
    values: list[Any] = array.to_pylist()
    converter = _make_converter(array.type)
    return values if converter is None else list(map(converter, values))


def _check_time_precision(array: Any) -> None:
    """Raise ValueError for a time of day with nanoseconds, which to_pylist() would drop."""
    data_type = array.type
    if data_type == pa.time64("ns"):
        if any(ticks and ticks % 1000 for ticks in array.view(pa.int64()).to_pylist()):
            raise ValueError("datetime.time cannot hold nanoseconds; use a batch_mapper")
    elif pa.types.is_dictionary(data_type):
        _check_time_precision(array.dictionary_decode())
    elif pa.types.is_map(data_type):
        _check_time_precision(array.view(pa.list_(data_type.field(0))))
    elif isinstance(array, pa.StructArray):
        for child in array.flatten():
            _check_time_precision(child)
    elif hasattr(array, "flatten"):
        _check_time_precision(array.flatten())


def _make_converter(data_type: Any) -> _Converter | None:
    """Return a function that corrects a result of to_pylist(), or None if none is needed."""
    converter = _make_non_null_converter(data_type)
    return converter and (lambda value: None if value is None else converter(value))


def _make_non_null_converter(data_type: Any) -> _Converter | None:
    types = pa.types
    if types.is_timestamp(data_type):
        return _normalize_timestamp
    if types.is_interval(data_type):
        return tuple  # (months, days, nanoseconds)
    if types.is_dictionary(data_type) or types.is_run_end_encoded(data_type):
        return _make_converter(data_type.value_type)
    if isinstance(data_type, pa.BaseExtensionType):
        return _make_pandas_converter(data_type)
    fields = _get_child_fields(data_type.field(0).type if types.is_map(data_type) else data_type)
    optional_converters = [_make_converter(field.type) for field in fields]
    if not any(optional_converters):
        return None
    converters = [converter or (lambda value: value) for converter in optional_converters]
    if types.is_union(data_type):
        return _normalize_timestamp
    if types.is_struct(data_type):
        by_name = {field.name: convert for field, convert in zip(fields, converters, strict=True)}
        return lambda row: {name: by_name[name](value) for name, value in row.items()}
    if types.is_map(data_type):
        convert_key, convert_value = converters
        return lambda entries: [(convert_key(key), convert_value(value)) for key, value in entries]
    return lambda items: list(map(converters[0], items))


def _make_pandas_converter(data_type: Any) -> _Converter | None:
    if data_type.extension_name not in (_PERIOD, _INTERVAL):
        return None
    import pandas as pd

    if data_type.extension_name == _PERIOD:
        dtype = data_type.to_pandas_dtype()
        return cache(lambda ordinal: pd.Period(ordinal=ordinal, freq=dtype.freq))
    # An interval's to_pandas_dtype() would fail if pyarrow was imported without NumPy.
    bound_classes = {pa.timestamp("s").id: pd.Timestamp, pa.duration("s").id: pd.Timedelta}
    make_bound = bound_classes.get(data_type.subtype.id, lambda bound: bound)
    closed = data_type.closed
    return lambda row: pd.Interval(make_bound(row["left"]), make_bound(row["right"]), closed)


def _normalize_timestamp(value: Any) -> Any:
    """Match the native reader: use datetime.UTC, and pandas.Timestamp only for nanoseconds."""
    if getattr(getattr(value, "tzinfo", None), "key", None) == "UTC":
        value = value.replace(tzinfo=UTC)
    return value.to_pydatetime() if getattr(value, "nanosecond", None) == 0 else value
