"""Parses constant templates of str.format and %, for csrc/vm/builtins/formatting.cpp.

The result is the leading text, then a tuple for each field: the index or key of its value, a
conversion, a format spec and the following text. The result is None if CPython must do the
formatting.
"""

import re
import string
from typing import Any

_PERCENT = re.compile(r"%%|%(?:\((\w+)\))?([-+ 0]*)([0-9]*)(\.[0-9]+)?([sridxXofFeEgG])|%")


class _TemplateBuilder:
    def __init__(self) -> None:
        self.texts = [""]
        self.fields: list[tuple[int | str, str, str]] = []

    def add_field(self, source: int | str, conversion: str, spec: str) -> None:
        self.fields.append((source, conversion, spec))
        self.texts.append("")

    def to_list(self) -> list[Any]:
        head, *rest = self.texts
        return [head, *((*field, text) for field, text in zip(self.fields, rest, strict=True))]


def parse_format_template(template: str, count: int, names: tuple[str, ...]) -> list[Any] | None:
    """Parse `template` for `count` arguments, of which the last are the keywords `names`."""
    positional_count = count - len(names)
    indexes = {str(index): index for index in range(positional_count)}
    indexes |= {
        name: index for index, name in enumerate(names, positional_count) if name.isidentifier()
    }
    parts = _TemplateBuilder()
    automatic_count = 0
    has_numbered_field = False
    for text, name, spec, conversion in string.Formatter().parse(template):
        parts.texts[-1] += text
        if name is None:
            continue
        has_numbered_field |= name.isdigit()
        index = indexes.get(name or str(automatic_count))
        automatic_count += not name
        if index is None or conversion not in (None, "s", "r") or "{" in (spec or ""):
            return None
        parts.add_field(index, conversion or "", spec or "")
    return None if automatic_count and has_numbered_field else parts.to_list()


def parse_percent_template(template: str) -> list[Any] | None:
    """Parse a `%` template. The conversion "d" truncates a float."""
    parts = _TemplateBuilder()
    start = 0
    for match in _PERCENT.finditer(template):
        parts.texts[-1] += template[start : match.start()]
        start = match.end()
        if match[0] == "%%":
            parts.texts[-1] += "%"
            continue
        if match[0] == "%":
            return None
        key, flags, width, precision, conversion = match.groups("")
        source = key or len(parts.fields)
        is_left_aligned = "-" in flags
        if conversion in "sr":
            parts.add_field(
                source, conversion, f"{'<' if is_left_aligned else '>'}{width}{precision}"
            )
            continue
        align = "<" if is_left_aligned else "0=" if "0" in flags else ">"
        sign = "+" if "+" in flags else " " if " " in flags else ""
        conversion = conversion.replace("i", "d")
        parts.add_field(
            source, "d" if conversion == "d" else "", f"{align}{sign}{width}{precision}{conversion}"
        )
    parts.texts[-1] += template[start:]
    return parts.to_list() if len({type(source) for source, _, _ in parts.fields}) == 1 else None
