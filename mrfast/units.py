"""Parses numeric option values. Each parser raises a ValueError that shows the expected form."""

import re


def parse_size(value: object) -> int:
    """Return the byte count of a number or of a string such as 512M, 1.5G or 64KiB."""
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?(?:([KMGT])I?)?B?", str(value).upper())
    byte_count = int(float(match[1]) * 1024 ** " KMGT".index(match[2] or " ")) if match else 0
    if byte_count < 1:
        raise ValueError(f"{value!r} is not a size such as 512M or 2G")
    return byte_count


def parse_integer(value: object, minimum: int = 1) -> int:
    if not str(value).isdecimal() or int(str(value)) < minimum:
        raise ValueError(f"{value!r} is not an integer of at least {minimum}")
    return int(str(value))


def parse_duration(value: object) -> float:
    match = re.fullmatch(r"(\d*\.?\d+) ?([smh]?)", str(value).lower())
    if not match:
        raise ValueError(f"{value!r} is not a duration such as 30, 90s, 10m or 2h")
    return float(match[1]) * {"m": 60, "h": 3600}.get(match[2], 1)
