"""The `-k F[.C][flags][,F[.C][flags]]` of sort and of Hadoop; see csrc/frontends/sort/."""

import re
import sys
from typing import NamedTuple

from mrfast._native._core import FieldOrder
from mrfast.errors import UsageError

ALL_FLAGS = "bfgnr"

_POSITION = r"(\d+)(?:\.(\d+))?([a-zA-Z]*)"


class Position(NamedTuple):
    """`field` and `character` count from 1. Character 0 is the end of the field."""

    field: int = 1
    character: int = 1
    skip_blanks: bool = False


class KeyField(NamedTuple):
    start: Position = Position()
    end: Position | None = None  # None means the end of the line
    order: FieldOrder = FieldOrder.BYTES
    reverse: bool = False


def parse_key(spec: str, default_flags: str = "", allowed_flags: str = ALL_FLAGS) -> KeyField:
    """Parse the key `spec`, which gets `default_flags` if it has no flags.

    The key "1" is the entire line.
    """
    match = re.fullmatch(f"{_POSITION}(?:,{_POSITION})?", spec, re.ASCII)
    if match is None:
        raise UsageError(f"the key {spec!r} is not of the form FIELD[.CHAR][,FIELD[.CHAR]]")
    field, character, flags, end_field, end_character, end_flags = match.groups("")
    if not flags and not end_flags:
        flags = end_flags = default_flags
    all_flags = flags + end_flags
    if unknown := set(all_flags) - set(allowed_flags):
        raise UsageError(
            f"the key {spec!r} has the flag {min(unknown)}; expected one of {allowed_flags}"
        )
    if "n" in all_flags and "g" in all_flags:
        raise UsageError("a key cannot be sorted by both -n and -g")

    start = Position(_parse_number(field), _parse_number(character or "1"), "b" in flags)
    end = Position(
        _parse_number(end_field or "1"), _parse_number(end_character or "0"), "b" in end_flags
    )
    if 0 in (start.field, start.character, end.field):
        raise UsageError(f"the key {spec!r} has a zero, but fields and characters count from 1")
    orders = ("n", FieldOrder.DECIMAL), ("g", FieldOrder.GENERAL), ("f", FieldOrder.FOLDED)
    order = next((order for flag, order in orders if flag in all_flags), FieldOrder.BYTES)
    return KeyField(start, end if end_field else None, order, "r" in all_flags)


def _parse_number(digits: str) -> int:
    return min(int(digits), sys.maxsize)
