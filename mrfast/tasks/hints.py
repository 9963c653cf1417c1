"""Hints for common job errors whose traceback does not show the cause."""

import re

_ITERATOR_HINT = "`values` is an iterator that can be read once; start with `values = list(values)`"
# Matches the failure of a mapper on a file with one of the suffixes in the placeholder.
_FAILED_ON_SUFFIX = r"map failed at [^\n]*\.(?:{})(?:\.\w+)?, "
_TEXT_RECORD = r"\n  record: ['\"]"
# Matches the errors of a mapper that treats a line of text as a parsed row.
_USED_AS_ROW = (
    r"[^\n]*" + _TEXT_RECORD + r".*\n\w+Error: (?:string indices|'str' object has no attribute)"
)
_CSV = _FAILED_ON_SUFFIX.format("csv|tsv")

_HINTS = {
    f"{_CSV}(?:line 1{_TEXT_RECORD}|{_USED_AS_ROW})": (
        "the file was read as lines of text, its header too; `--input-format csv` (in Python,"
        ' input_format="csv") gives each row as a dict'
    ),
    _FAILED_ON_SUFFIX.format("jsonl|ndjson|json") + _USED_AS_ROW: (
        "the file was read as lines of text; `--input-format jsonl` (in Python,"
        ' input_format="jsonl") parses each line'
    ),
    r"\nTypeError: [^\n]*_loops\.Values": _ITERATOR_HINT,
    r"(?:reducer|combiner) failed.*\n(?:ZeroDivisionError|ValueError: m(?:in|ax)\(\)[^\n]*empty)": (
        f"if it reads its values twice, the second pass finds none: {_ITERATOR_HINT}"
    ),
}


def append_hint(message: str) -> str:
    """Return the failure's `message`, followed by the first hint that matches it."""
    for pattern, hint in _HINTS.items():
        if re.search(pattern, message, re.DOTALL | re.IGNORECASE):
            return f"{message}\nHint: {hint}."
    return message
