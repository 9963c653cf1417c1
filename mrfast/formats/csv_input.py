"""CSV input: detects the dialect and header. csrc/formats/csv/csv_source.h parses the rows."""

import copy
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import NamedTuple, Self

from mrfast._native import _core
from mrfast.errors import InputError, RecordError, UsageError, format_short_repr
from mrfast.formats import csv_headers
from mrfast.formats.base import select_columns
from mrfast.formats.input import settings
from mrfast.formats.input.span_format import SpanFormat
from mrfast.formats.input.spans import Span

SEPARATORS = (b",", b";", b"\t", b"|")
# This many rows are enough to reach the header below a title of a few lines.
SAMPLE_ROWS = 8
# A separator is a candidate only if it occurs within this many bytes.
HEAD_BYTES = 16 << 10
# This byte never occurs in UTF-8.
_NO_QUOTE = b"\xff"


class _DefaultQuote(str):
    """Distinguishes the default of `quote` from the same character given explicitly."""


class CsvLayout(NamedTuple):
    """See CsvLayout in csrc/formats/csv/csv_source.h."""

    separator: bytes
    quote: bytes
    first_row: int = 0
    header: bool = False
    width: int = 0
    padded_width: int = 0
    as_dicts: bool = False
    columns: Sequence[tuple[int, bytes]] = ()
    keep_empty_rows: bool = False
    skip_initial_space: bool = False
    escape: bytes = b""
    ambiguous_width: int = 0
    header_names: Sequence[bytes] = ()
    is_header: Callable[[int, list[bytes], bool], bool] | None = None
    header_fields: Sequence[str] = ()  # empty if a repeated header is a record


class _Sample(NamedTuple):
    """The first rows of a file, parsed with one candidate separator."""

    layout: CsvLayout  # layout.first_row is the offset of rows[0]
    rows: list[list[str]]
    location: str  # the line of rows[0], for error messages
    has_bad_row: bool  # whether a malformed row follows `rows`

    @property
    def score(self) -> tuple[bool, bool, int]:
        width = len(self.rows[0])
        return (
            width > 1,
            not self.has_bad_row and all(len(row) == width for row in self.rows),
            width,
        )


class CsvInput(SpanFormat):
    """Reads (byte offset, dict of str by column name) pairs; lists of str if there are no names.

    `separator` and `skip_initial_space` are detected from the header by default. `skip` is the
    number of lines before the header. `names` replaces the header's names, or supplies them if
    header=False. `columns` selects columns. `quote=""` disables quoting. `keep_empty_rows` keeps
    rows that contain only separators, and `keep_repeated_headers` keeps rows that repeat the
    header. `escape` makes the next character literal. A row whose lines could each be a row is a
    bad record, unless `quote` is passed or the header starts with a quote.
    """

    has_columns = True
    has_fixed_schema = True

    def __init__(
        self,
        *,
        separator: str | None = None,
        header: bool | str = True,
        skip: int | str = 0,
        names: Iterable[str] | str | None = None,
        columns: Iterable[str] | str | None = None,
        quote: str | None = _DefaultQuote('"'),
        escape: str | None = None,
        keep_empty_rows: bool | str = False,
        keep_repeated_headers: bool | str = False,
        skip_initial_space: bool | str | None = None,
    ) -> None:
        self.separator = None if separator is None else _parse_character("separator", separator)
        self.header = settings.parse_bool("header", header)
        self.skip = settings.parse_int("skip", skip, 0)
        self.names = settings.parse_column_names("names", names)
        self.columns = settings.parse_column_names("columns", columns)
        self.quote = _parse_character("quote", quote) if quote else _NO_QUOTE
        self.rejects_ambiguous_rows = isinstance(quote, _DefaultQuote)
        self.escape = _parse_character("escape", escape) if escape else b""
        self.keep_repeated_headers = settings.parse_bool(
            "keep_repeated_headers", keep_repeated_headers
        )
        self.keep_empty_rows = settings.parse_bool("keep_empty_rows", keep_empty_rows)
        self.skip_initial_space = (
            None
            if skip_initial_space is None
            else settings.parse_bool("skip_initial_space", skip_initial_space)
        )
        self._cached_layout: CsvLayout | None = None
        if self.separator == self.quote:
            raise UsageError(f"separator and quote must differ, but both are {separator!r}")
        if self.escape in (self.separator, self.quote):
            raise UsageError(f"escape must differ from separator and quote, got {escape!r}")
        if self.columns is not None and not self.header and self.names is None:
            raise UsageError("the columns option requires header=true or the names option")

    def create_source(self, span: Span, name: str) -> _core.Source:
        layout = self._detect_layout(span, name)
        if layout is None:
            return _core.ChainedSource(())
        is_header = partial(csv_headers.check_repeated_header, layout.header_fields, span, name)
        return _core.CsvSource(span, layout._replace(is_header=is_header))

    def find_records_end(self, chunk: Span, name: str) -> int:
        file = _core.MappedFile(chunk)
        if (
            self._cached_layout is None
            and file.count_lines(chunk.end, True) <= self.skip + SAMPLE_ROWS
        ):
            return 0
        layout = self._detect_layout(chunk, name)
        return (
            end if layout and (end := file.find_complete_rows_end(layout)) > layout.first_row else 0
        )

    def get_continuation_format(self, first_chunk: Span, name: str) -> Self:
        continuation, layout = copy.copy(self), self._detect_layout(first_chunk, name)
        continuation._cached_layout = layout and layout._replace(first_row=0, header=False)
        return continuation

    def _detect_layout(self, span: Span, name: str) -> CsvLayout | None:
        """Return the dialect and columns of the file, or None if it has no rows."""
        if self._cached_layout is not None:
            return self._cached_layout
        sample = self._choose_sample(span, name)
        if sample is None:
            return None
        location = f"{name}, {sample.location}"
        first_row = sample.rows[0]
        names: Sequence[str] | None = self.names
        if names is not None and len(names) != len(first_row):
            raise InputError(
                location,
                f"the row has {len(first_row)} fields, but the names option has {len(names)}",
            )
        if names is None and self.header:
            names = _parse_header_names(first_row, location)
        if names is None:
            columns = [(index, b"") for index in range(len(first_row))]
        else:
            column_indices = {column: index for index, column in enumerate(names)}
            selected = select_columns(names, self.columns, self.used_columns, location)
            columns = [
                (column_indices[column], column.encode("utf-8", "surrogatepass"))
                for column in selected
            ]
        header_fields = first_row if self.header and not self.keep_repeated_headers else []
        checks_ambiguity = self.rejects_ambiguous_rows and not self._has_quoted_header(span, sample)
        return sample.layout._replace(
            ambiguous_width=len(first_row) if checks_ambiguity else 0,
            header_names=csv_headers.list_spellings(header_fields, self.quote),
            header_fields=header_fields,
            header=self.header,
            width=len(names or first_row),
            padded_width=len(first_row),
            as_dicts=names is not None,
            columns=columns,
            keep_empty_rows=self.keep_empty_rows,
        )

    def _has_quoted_header(self, span: Span, sample: _Sample) -> bool:
        """Whether the header starts with a quote, which shows that the writer quotes fields."""
        start = sample.layout.first_row
        return self.header and _core.MappedFile(span).read(start, start + 1) == self.quote

    def _choose_sample(self, span: Span, name: str) -> _Sample | None:
        file = _core.MappedFile(span)
        start = file.skip_lines(0, self.skip)
        separators = [
            candidate for candidate in SEPARATORS if candidate not in (self.quote, self.escape)
        ]
        head = file.read(start, start + HEAD_BYTES)
        # Excel declares the separator in a first line such as `sep=;`.
        line = head.removeprefix(b"\xef\xbb\xbf")[:6].rstrip(b"\r\n")
        if len(line) == 5 and line.startswith(b"sep=") and line[4:] in separators:
            start, separators = file.skip_lines(start, 1), [line[4:]]
        if self.separator is not None:
            separators = [self.separator]
        elif head.strip():
            separators = [
                candidate
                for candidate in separators
                if candidate in head or candidate == separators[0]
            ]
        samples, errors = [], []
        for separator in separators:
            try:
                layout = CsvLayout(separator, self.quote, start, escape=self.escape)
                samples.append(self._sample_with_space_detection(span, name, layout))
            except InputError as error:
                errors.append(error)
        if not samples:
            raise errors[0]
        # If a sample is empty, the file has only rows that consist of that separator.
        if not all(sample.rows for sample in samples):
            return None
        return self._select_best_sample(samples, name)

    def _sample_with_space_detection(self, span: Span, name: str, layout: CsvLayout) -> _Sample:
        """Read a sample, skipping initial spaces if a space follows each header separator."""
        skips_space = self.skip_initial_space
        if not skips_space:
            sample = _read_sample(span, name, layout)
            later_fields = (
                sample.rows[0][1:] if sample.rows and self.header and skips_space is None else ()
            )
            if not later_fields or not all(field.startswith(" ") for field in later_fields):
                return sample
        return _read_sample(
            span, name, layout._replace(skip_initial_space=layout.separator != b" ")
        )

    def _select_best_sample(self, samples: list[_Sample], name: str) -> _Sample:
        best, *other_samples = sorted(samples, key=lambda sample: sample.score, reverse=True)
        location, first_row = f"{name}, {best.location}", best.rows[0]
        if self.names is None and not any(first_row[1:]):
            for sample in samples if len(first_row) == 1 else [best]:
                multi_field_rows = [row for row in sample.rows[1:] if any(row[1:])]
                if multi_field_rows and (
                    sample.layout.separator == b"," or 2 * len(multi_field_rows) >= len(sample.rows)
                ):
                    raise InputError(
                        location,
                        f"{format_short_repr(first_row[0])} has one field and the rows below have"
                        " more. If that row is a title, pass --input-option skip=N for the N lines"
                        " above the header; if there is one column, pass --input-option"
                        " separator=C with an unused character",
                    )
        if len(first_row) > 1 and other_samples and other_samples[0].score == best.score:
            best_separator, other_separator = (
                repr(sample.layout.separator.decode()) for sample in (best, other_samples[0])
            )
            raise InputError(
                location,
                f"the separator is ambiguous: {best_separator} and {other_separator} both match"
                " the first rows; pass --input-option separator=C",
            )
        return best


def _parse_character(option: str, value: str) -> bytes:
    byte = settings.parse_separator(option, value)
    if len(byte) != 1 or not byte.isascii() or byte in b"\0\r\n":
        raise UsageError(f"{option}: expected one ASCII character, got {value!r}")
    return byte


def _read_sample(span: Span, name: str, layout: CsvLayout) -> _Sample:
    source = _core.CsvSource(span._replace(start=0, end=1 << 62), layout)
    rows: list[list[str]] = []
    location, has_bad_row = "", False
    try:
        while len(rows) < SAMPLE_ROWS and (pairs := source.next()):
            if not rows:
                layout, location = layout._replace(first_row=pairs[0][0]), source.get_location(0)
            rows += [row for _, row in pairs]
    except RecordError as error:  # the task that reads a later bad row reports it
        if not rows:
            raise InputError(f"{name}, {source.get_location(0)}", str(error)) from None
        has_bad_row = True
    return _Sample(layout, rows, location, has_bad_row)


def _parse_header_names(header: list[str], location: str) -> list[str]:
    names = list(header)
    while len(names) > 1 and not names[-1]:  # drop a spreadsheet's unused columns
        names.pop()
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise InputError(
            location,
            f"the header has {count} columns named {name!r}. Pass --input-option names=A,B,C to"
            " name them, header=false if this row is data, or skip=N if it precedes the header",
        )
    return names
