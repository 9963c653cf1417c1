"""Headers that repeat within a CSV file, as in files that were joined with `cat`."""

from collections.abc import Iterable, Sequence

from mrfast import context
from mrfast._native import _core
from mrfast.errors import InputError, format_short_repr
from mrfast.formats.input.spans import Span

REPEATED_HEADERS_COUNTER = "CSV_REPEATED_HEADERS"


def list_spellings(header: Sequence[str], quote: bytes) -> list[bytes]:
    """List the encodings of the header's names, for a comparison that ignores ASCII case.

    csrc/formats/csv/csv_source.h uses them to find the rows that may repeat the header.
    """
    names = {*header, *map(str.strip, header)}
    for name in [name for name in names if not name.isascii()]:
        names.update((name.lower(), name.upper(), name.title(), name.capitalize()))
    unquoted = [name.encode("utf-8", "surrogatepass") for name in names]
    unquoted += [b" " + name for name in unquoted]
    return unquoted + [quote + name.replace(quote, 2 * quote) + quote for name in unquoted]


def check_repeated_header(
    header: Sequence[str], span: Span, name: str, offset: int, row: list[bytes], has_bom: bool
) -> bool:
    """Whether `row`, at `offset` in `span`, repeats `header`. A repeat increments a counter.

    Raises InputError if `row` has the header's names in another order. That is not a bad record,
    since skipping the row would put the values of all later rows into the wrong columns.
    """
    expected = _normalize_names(header)
    # Ordinary rows can equal a single name, or the column numbers that pandas writes as names.
    if not has_bom and (len(header) == 1 or all(map(str.isdigit, filter(None, expected)))):
        return False
    fields = [field.decode("utf-8", "surrogatepass") for field in row]
    actual = _normalize_names(fields)
    if actual == expected:
        context.count(REPEATED_HEADERS_COUNTER)
        return True
    if sorted(actual) != sorted(expected):
        return False
    line_number = span.line_offset + _core.MappedFile(span).count_lines(offset, True) + 1
    raise InputError(
        f"{name}, line {line_number}",
        f"the row {format_short_repr(fields)} has the header's names in another order. If files"
        " were joined, pass them as separate inputs; if the row is data, pass --input-option"
        " keep_repeated_headers=true",
    )


def _normalize_names(fields: Iterable[str]) -> list[str]:
    names = [field.strip().casefold() for field in fields]
    while names and not names[-1]:  # drop a spreadsheet's unused columns
        names.pop()
    return names
