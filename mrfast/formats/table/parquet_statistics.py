"""Converts the statistics of a Parquet row group to the values that a mapper can see.

https://github.com/apache/parquet-format/blob/master/src/main/thrift/parquet.thrift defines the
sort orders. A minimum and a maximum are only bounds, since a writer may truncate them, and they
exclude nulls and NaN.
"""

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from functools import partial
from importlib.util import find_spec
from typing import Any

import pyarrow as pa

from mrfast.compiler.analysis.value_ranges import ValueRange

# Early writers compared unsigned integers and byte arrays as if they were signed. The bounds of
# such columns are used only from these writers, starting at these versions.
_MIN_WRITER_VERSIONS = {
    "parquet-mr": (1, 10),
    "parquet-cpp-arrow": (4, 0),
    "parquet-rs": (51, 0),
    "DuckDB": (1, 0),
    "Polars": (0, 0),
}
_WRITER_PATTERN = r"([\w-]+)(?: version v?(\d+)\.(\d+))?"
_NANOSECONDS_PER_UNIT = {"milliseconds": 10**6, "microseconds": 10**3, "nanoseconds": 1}
_EPOCH = datetime(1970, 1, 1)
_NAT_NANOSECONDS = -(2**63)  # converts to pandas.NaT, which is unordered
_TEXT_TYPE_IDS = {item.id for item in (pa.string(), pa.large_string(), pa.string_view())}
_BINARY_TYPE_IDS = {
    item.id for item in (pa.binary(), pa.large_binary(), pa.binary_view(), pa.binary(1))
}

# Converts a raw minimum and maximum to Python values. Raises ValueError or OverflowError.
_BoundsConverter = Callable[[Any, Any], tuple[Any, Any]]


class RowGroupValues(Mapping[str, Sequence[object]]):
    """Implements the ColumnValues of compiler/analysis/row_filter.py, for one row group.

    `leaves` has the leaf indexes of each selected column of the Arrow `schema`. `constants` has the
    selected partition columns.
    """

    def __init__(
        self,
        metadata: Any,
        group_index: int,
        schema: Any,
        leaves: Mapping[str, Sequence[int]],
        constants: Mapping[str, object],
    ) -> None:
        self._metadata = metadata
        self._group = metadata.row_group(group_index)
        self._schema = schema
        self._leaves = leaves
        self._values: dict[str, Sequence[object] | None] = {
            name: [value] for name, value in constants.items()
        }

    def __getitem__(self, name: str) -> Sequence[object]:
        if name not in self._values:
            self._values[name] = self._list_values(name)
        if (values := self._values[name]) is None:
            raise KeyError(name)
        return values

    def __iter__(self) -> Iterator[str]:
        return (name for name in {**self._leaves, **self._values} if name in self)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def are_all_convertible(self) -> bool:
        """Whether no selected column can hold a value that fails the job, such as year 10000."""
        return all(
            _is_always_convertible(self._schema.field(name).type) or name in self
            for name in self._leaves
        )

    def _list_values(self, name: str) -> list[object] | None:
        leaves = self._leaves[name]
        data_type = self._schema.field(name).type
        if pa.types.is_dictionary(data_type):
            data_type = data_type.value_type
        if len(leaves) != 1 or data_type.num_fields or isinstance(data_type, pa.BaseExtensionType):
            return None
        column = self._metadata.schema.column(leaves[0])
        statistics = self._group.column(leaves[0]).statistics
        null_count = None if statistics is None else statistics.null_count
        if null_count == self._group.num_rows:
            return [None]
        has_bounds = statistics is not None and statistics.has_min_max
        if _is_order_ambiguous(data_type, column):
            has_bounds = has_bounds and _has_correct_sort_orders(self._metadata.created_by)
        raw_bounds = (statistics.min_raw, statistics.max_raw) if has_bounds else None
        values = _list_non_null_values(data_type, column, raw_bounds)
        may_be_null = column.max_definition_level > 0 and null_count != 0
        return [*values, None] if values is not None and may_be_null else values


def _is_text(data_type: Any) -> bool:
    return data_type.id in _TEXT_TYPE_IDS


def _is_binary(data_type: Any) -> bool:
    return data_type.id in _BINARY_TYPE_IDS


def _is_always_convertible(data_type: Any) -> bool:
    types = pa.types
    if types.is_struct(data_type):
        fields = list(data_type)
        has_unique_names = len({field.name for field in fields}) == len(fields)
        return has_unique_names and all(_is_always_convertible(field.type) for field in fields)
    if types.is_map(data_type):
        return _is_always_convertible(data_type.field(0).type)
    if types.is_list(data_type) or types.is_large_list(data_type) or types.is_dictionary(data_type):
        return _is_always_convertible(data_type.value_type)
    tests = types.is_integer, types.is_floating, types.is_decimal, types.is_boolean, types.is_null
    return any(test(data_type) for test in (*tests, _is_text, _is_binary))


def _is_order_ambiguous(data_type: Any, column: Any) -> bool:
    return bool(pa.types.is_unsigned_integer(data_type) or "BYTE_ARRAY" in column.physical_type)


def _has_correct_sort_orders(created_by: str | None) -> bool:
    match = re.match(_WRITER_PATTERN, created_by or "")
    if match is None or match[1] not in _MIN_WRITER_VERSIONS:
        return False
    return (int(match[2] or 0), int(match[3] or 0)) >= _MIN_WRITER_VERSIONS[match[1]]


def _list_non_null_values(
    data_type: Any, column: Any, raw_bounds: tuple[Any, Any] | None
) -> list[object] | None:
    """Return the possible non-null values of `column`.

    Return None for an unsupported type, and for dates that may be out of Python's range.
    """
    types = pa.types
    if types.is_boolean(data_type):
        return [*set(raw_bounds or (False, True))]
    if types.is_float32(data_type) or types.is_float64(data_type):
        return [_make_range(float, _keep_bounds, raw_bounds), math.nan]
    if types.is_signed_integer(data_type):
        return [_make_range(int, _keep_bounds, raw_bounds)]
    if types.is_unsigned_integer(data_type):
        modulus = 1 << (64 if column.physical_type == "INT64" else 32)
        return [_make_range(int, lambda low, high: (low % modulus, high % modulus), raw_bounds)]
    if types.is_decimal(data_type):
        return [_make_range(Decimal, partial(_convert_decimals, column), raw_bounds)]
    if raw_bounds is not None and raw_bounds[1] == b"":  # pyarrow's value for an absent maximum
        raw_bounds = None
    if _is_text(data_type):
        return [_make_range(str, lambda low, high: (low.decode(), high.decode()), raw_bounds)]
    if _is_binary(data_type) and column.logical_type.type == "NONE":
        return [_make_range(bytes, _keep_bounds, raw_bounds)]
    if types.is_date(data_type) and column.logical_type.type == "DATE":
        dates = _make_range(date, _convert_dates, raw_bounds)
    elif types.is_timestamp(data_type) and _has_datetime_values(data_type, column):
        convert = partial(_convert_timestamps, column, data_type.tz and UTC)
        dates = _make_range(datetime, convert, raw_bounds)._replace(is_aware=bool(data_type.tz))
    else:
        return None
    return None if dates.minimum is None else [dates]


def _make_range(
    value_type: type, convert: _BoundsConverter, raw_bounds: tuple[Any, Any] | None
) -> ValueRange:
    if raw_bounds is None:
        return ValueRange(value_type)
    try:
        minimum, maximum = convert(*raw_bounds)
    except (ValueError, OverflowError):
        return ValueRange(value_type)
    # The comparison is also false if a bound is NaN.
    return ValueRange(value_type, *((minimum, maximum) if minimum <= maximum else ()))


def _keep_bounds(minimum: Any, maximum: Any) -> tuple[Any, Any]:
    return minimum, maximum


def _convert_decimals(column: Any, minimum: Any, maximum: Any) -> tuple[Decimal, Decimal]:
    def convert_units(units: int | bytes) -> Decimal:
        if isinstance(units, bytes):
            if column.physical_type == "BYTE_ARRAY" or len(units) != column.length:
                raise ValueError("the bound of a decimal column may be truncated")
            units = int.from_bytes(units, signed=True)
        return Decimal(f"{units}E{-column.scale}")  # exact in every decimal context

    return convert_units(minimum), convert_units(maximum)


def _convert_dates(minimum: int, maximum: int) -> tuple[date, date]:
    return _EPOCH.date() + timedelta(minimum), _EPOCH.date() + timedelta(maximum)


def _has_datetime_values(data_type: Any, column: Any) -> bool:
    """Whether each value within datetime's range converts, and has no zone other than UTC."""
    return (
        column.logical_type.type == "TIMESTAMP"  # INT96 has no sort order
        and data_type.tz in (None, "UTC", "+00:00")
        and (data_type.unit != "ns" or find_spec("pandas") is not None)
    )


def _convert_timestamps(
    column: Any, zone: Any, minimum: int, maximum: int
) -> tuple[datetime, datetime]:
    """Convert the bounds from the stored unit, which may not be Arrow's.

    The results are rounded outward.
    """
    if minimum == _NAT_NANOSECONDS:
        raise ValueError("the minimum of a timestamp column is NaT")
    description = column.logical_type.to_json()
    (factor,) = (size for unit, size in _NANOSECONDS_PER_UNIT.items() if unit in description)
    epoch = _EPOCH.replace(tzinfo=zone)
    return (
        epoch + timedelta(microseconds=minimum * factor // 1000),
        epoch - timedelta(microseconds=-maximum * factor // 1000),
    )
