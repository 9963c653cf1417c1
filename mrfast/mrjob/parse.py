"""Parsers for URIs, and for the counters and statuses that a task writes to stderr."""

import os
import re
from collections.abc import Iterable
from io import BytesIO
from typing import Any
from urllib.parse import quote, urlparse

from mrfast.mrjob._adapter.protocols import to_unicode

__all__ = ["is_s3_uri", "is_uri", "parse_mr_job_stderr", "parse_s3_uri", "to_uri", "urlparse"]

_REPORTER_LINE = re.compile(r"reporter:(?:counter:([^,]*),([^,]*),(-?[0-9]+)|status:(.*))")


def is_uri(uri: str) -> bool:
    return "://" in uri and urlparse(uri).scheme != ""


def is_s3_uri(uri: str) -> bool:
    try:
        parts = urlparse(uri)
    except ValueError:
        return False
    return parts.scheme in ("s3", "s3a", "s3n") and "/" in parts.path


def parse_s3_uri(uri: str) -> tuple[str, str]:
    """Return the bucket and the key."""
    if not is_s3_uri(uri):
        raise ValueError(f"{uri!r} is not of the form s3://bucket/key")
    parts = urlparse(uri)
    return parts.netloc, parts.path[1:]


def to_uri(path_or_uri: str) -> str:
    return path_or_uri if is_uri(path_or_uri) else f"file://{quote(os.path.abspath(path_or_uri))}"


def parse_mr_job_stderr(
    stderr: bytes | Iterable[bytes], counters: dict[str, dict[str, int]] | None = None
) -> dict[str, Any]:
    """Return the `counters`, `statuses` and `other` lines. Updates `counters` in place."""
    totals = {} if counters is None else counters
    statuses, other_lines = [], []
    for line in map(to_unicode, BytesIO(stderr) if isinstance(stderr, bytes) else stderr):
        if (report := _REPORTER_LINE.fullmatch(line.rstrip("\r\n"))) is None:
            other_lines.append(line)
            continue
        group, name, amount, status = report.groups()
        if status is None:
            amounts = totals.setdefault(group, {})
            amounts[name] = amounts.get(name, 0) + int(amount)
        else:
            statuses.append(status)
    return {"counters": totals, "statuses": statuses, "other": other_lines}
