"""Callbacks for objects that have no tag in the core: pickling, key order, text and table cells.

The callbacks reduce an object to built-in types. The core's encoders produce all binary formats.
"""

import json
import math
import pickle
from collections import deque
from collections.abc import Mapping, Set
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from functools import lru_cache
from typing import Any

from mrfast._native import _core
from mrfast.errors import RecordError
from mrfast.process_state.imports import scoped_packages
from mrfast.process_state.scoped_pickle import load_pickle, tag_pickle

# A larger exponent could make the exact digits of a Decimal key megabytes long.
MAX_DECIMAL_EXPONENT = 4000

# The precision of Arrow's decimal128.
_MAX_CELL_DIGITS = 38

_KEY_TYPES = (type(None), int, float, str, bytes, date, Decimal)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)

unpickle_object = load_pickle


def pickle_object(item: object) -> bytes:
    """Pickle `item`, with its class by value if that class cannot be imported."""
    try:
        pickled = pickle.dumps(item, pickle.HIGHEST_PROTOCOL)
        return tag_pickle(pickled) if scoped_packages else pickled
    except (pickle.PicklingError, AttributeError, TypeError):
        import cloudpickle

    try:
        return tag_pickle(bytes(cloudpickle.dumps(item)))
    except (pickle.PicklingError, TypeError) as error:
        raise RecordError(
            f"yielded a {type(item).__name__}, which cannot be pickled: {error}"
        ) from None


def _unwrap_numpy(item: Any) -> Any:
    """Convert a NumPy scalar or array to the equal built-in value; return other items unchanged."""
    return item.tolist() if type(item).__module__ == "numpy" and hasattr(item, "tolist") else item


def require_orderable(item: Any, role: str) -> None:
    """Raise RecordError unless `item` has a key encoding.

    The message refers to `item` as `role`.
    """
    if isinstance(item, tuple | list):
        for element in item:
            require_orderable(element, role)
    elif getattr(item, "ndim", 0) or not isinstance(_unwrap_numpy(item), _KEY_TYPES):
        raise RecordError(
            f"a {type(item).__name__} cannot be {role} or part of one; use None, bool, int, float,"
            " str, bytes, date, datetime, Decimal, or a tuple or list of them"
        )


def _to_big_endian(magnitude: int) -> bytes:
    return magnitude.to_bytes((magnitude.bit_length() + 7) // 8)


def _encode_decimal(number: Decimal) -> bytes:
    if not number.is_finite():
        return _core.encode_key_element(math.nan if number.is_nan() else float(number))
    if not number:
        return _core.encode_key_element(0)
    if abs(number.adjusted()) > MAX_DECIMAL_EXPONENT:
        raise RecordError(f"the key {number} is over the exponent limit of {MAX_DECIMAL_EXPONENT}")
    magnitude = number.copy_abs()
    fraction_digits = f"{magnitude:f}".partition(".")[2]
    return _core.encode_number_element(
        (number.is_signed(), _to_big_endian(int(magnitude)), fraction_digits)
    )


def _encode_datetime(timestamp: datetime) -> bytes:
    is_aware = timestamp.utcoffset() is not None
    since_epoch = datetime.__sub__(timestamp if is_aware else timestamp.replace(tzinfo=UTC), _EPOCH)
    # A pandas Timestamp has a `nanosecond` field.
    nanoseconds = since_epoch // _MICROSECOND * 1000 + getattr(timestamp, "nanosecond", 0)
    microseconds, fraction = divmod(abs(nanoseconds), 1000)
    return _core.encode_datetime_element(
        (nanoseconds < 0, _to_big_endian(microseconds), f"{fraction:03}"), is_aware
    )


@lru_cache(maxsize=4096)
def encode_key_element(pickled: bytes) -> bytes:
    """Return the key element of the built-in value that the pickled object equals."""
    item = unpickle_object(pickled)
    require_orderable(item, "a key")
    item = _unwrap_numpy(item)
    if isinstance(item, int):
        number = int(item)
        return _core.encode_number_element((number < 0, _to_big_endian(abs(number)), ""))
    if isinstance(item, Decimal):
        return _encode_decimal(item)
    if isinstance(item, datetime):
        return _encode_datetime(item)
    if isinstance(item, date):
        return _core.encode_key_element(date(item.year, item.month, item.day))
    if isinstance(item, str):
        return _core.encode_key_element(str.__str__(item))
    base = next((base for base in (float, bytes, tuple, list) if isinstance(item, base)), None)
    return _core.encode_key_element(base(item) if base else item)


def _to_builtin_container(item: Any) -> Any:
    """Return `item` as a dict or list, or None if it is not a container."""
    if isinstance(item, Mapping):
        return dict(item)
    if isinstance(item, Set):
        # Sort the items, because the iteration order of a set differs between runs.
        try:
            return sorted(item)
        except TypeError:
            return sorted(item, key=repr)
    return list(item) if isinstance(item, tuple | list | deque | range) else None


def format_text(pickled: bytes) -> bytes:
    item = _unwrap_numpy(unpickle_object(pickled))
    if (container := _to_builtin_container(item)) is not None:
        return _core.encode_json(container)
    return bytes(item) if isinstance(item, bytes | bytearray) else str(item).encode()


def format_json(pickled: bytes) -> bytes:
    item = _unwrap_numpy(unpickle_object(pickled))
    if (container := _to_builtin_container(item)) is not None:
        return _core.encode_json(container)
    if isinstance(item, Decimal) and item.is_finite():
        return str(item).encode()
    return json.dumps(item, ensure_ascii=False, default=str).encode()


def _time_to_cell(item: datetime | timedelta) -> "tuple[_core.TypeId, object]":
    if getattr(item, "nanosecond", 0) or getattr(item, "nanoseconds", 0):
        return _core.TypeId.JSON, None
    if isinstance(item, timedelta):
        type_id, duration = _core.TypeId.DURATION, item
    elif item.utcoffset() is None:
        return _core.TypeId.DATETIME, datetime.combine(item, item.time()).replace(fold=0)
    else:
        type_id, duration = _core.TypeId.ZONED, datetime.__sub__(item, _EPOCH)
    microseconds = duration // _MICROSECOND
    return (type_id, microseconds) if microseconds.bit_length() < 64 else (_core.TypeId.JSON, None)


def _decimal_to_cell(number: Decimal) -> "tuple[_core.TypeId, object]":
    if not number.is_finite() or abs(number.adjusted()) > _MAX_CELL_DIGITS:
        return _core.TypeId.JSON, None
    return _core.TypeId.DECIMAL, f"{number:f}"


def _get_record_fields(item: Any) -> dict[str, Any] | None:
    """Return the fields of a named tuple or a dataclass, or None for any other `item`."""
    if isinstance(item, tuple) and hasattr(item, "_fields"):
        return dict(zip(item._fields, item, strict=True))
    if hasattr(item, "__dataclass_fields__"):
        import dataclasses

        return {field.name: getattr(item, field.name) for field in dataclasses.fields(item)}
    return None


def _to_cell(item: Any) -> "tuple[_core.TypeId, object]":
    type_name = type(item).__name__
    # At nanosecond resolution, NumPy's tolist() returns an int.
    if type_name in ("datetime64", "timedelta64") and isinstance(item.tolist(), int):
        truncated = item.astype(f"{type_name}[us]")
        item = truncated if truncated == item else str(item)
    item = _unwrap_numpy(item.value if isinstance(item, Enum) else item)
    if item is None or type_name in ("NaTType", "NAType"):
        return _core.TypeId.NONE, None
    if (fields := _get_record_fields(item)) is not None:
        return _core.TypeId.DICT, fields
    if isinstance(item, bool):
        return _core.TypeId.BOOL, item
    if isinstance(item, int) and item.bit_length() < 64:
        return _core.TypeId.INT, int(item)
    if isinstance(item, int | Decimal):
        return _decimal_to_cell(Decimal(item))
    if isinstance(item, datetime | timedelta):
        return _time_to_cell(item)
    if isinstance(item, date):
        return _core.TypeId.DATE, date(item.year, item.month, item.day)
    if isinstance(item, str):
        return _core.TypeId.STR, str.__str__(item)
    if isinstance(item, float):
        return _core.TypeId.FLOAT, float(item)
    if isinstance(item, tuple):
        return _core.TypeId.TUPLE, tuple(item)
    if isinstance(item, bytes | bytearray):
        return _core.TypeId.BYTES, bytes(item)
    if (container := _to_builtin_container(item)) is not None:
        return _core.TypeId.DICT if isinstance(container, dict) else _core.TypeId.LIST, container
    # str() is lossless for these types.
    if isinstance(item, time | complex | Fraction) or type(item).__module__.startswith(
        ("uuid", "pathlib", "ipaddress")
    ):
        return _core.TypeId.STR, str(item)
    raise RecordError(
        f"a {type(item).__name__} cannot be written into a table; yield a dict of its fields"
    )


def encode_cell(pickled: bytes) -> bytes:
    """Return the encoded (type ID, value) of an object; see csrc/formats/table/cell.h."""
    type_id, value = _to_cell(unpickle_object(pickled))
    return _core.encode_value((type_id.value, value))
