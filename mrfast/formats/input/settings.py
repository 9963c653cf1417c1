"""Parses input format options, which are Python values or command-line strings."""

import os
from collections.abc import Iterable

from mrfast.errors import UsageError
from mrfast.units import parse_integer

_ESCAPES = {b"n": b"\n", b"r": b"\r", b"t": b"\t", b"0": b"\0", b"\\": b"\\"}


def parse_int(option: str, value: int | str, minimum: int) -> int:
    try:
        return parse_integer(value, minimum)
    except ValueError as error:
        raise UsageError(f"{option}: {error}") from None


def parse_bool(option: str, value: bool | str) -> bool:
    text = str(value).lower()
    if text not in ("true", "yes", "1", "false", "no", "0"):
        raise UsageError(f"{option}: expected true or false, got {value!r}")
    return text in ("true", "yes", "1")


def parse_column_names(option: str, value: Iterable[str] | str | None) -> tuple[str, ...] | None:
    if value is None:
        return None
    names = tuple(value.split(",") if isinstance(value, str) else value)
    if not all(isinstance(column, str) for column in names) or len(set(names)) < len(names):
        raise UsageError(f"{option}: expected a list of distinct names, got {value!r}")
    return names


def parse_separator(option: str, value: str | bytes) -> bytes:
    r"""Return `value` as bytes. In a str, \n, \r, \t, \0 and \\ are escapes, as in Python."""
    if not isinstance(value, str | bytes) or not value:
        raise UsageError(f"{option}: expected a non-empty str or bytes, got {value!r}")
    if isinstance(value, bytes):
        return value
    import re

    return re.sub(rb"\\([nrt0\\])", lambda match: _ESCAPES[match[1]], os.fsencode(value))
