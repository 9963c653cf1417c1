"""Line formats other than plain text: bytes, key-value pairs, and N lines per task."""

from collections.abc import Iterator
from typing import Self

from mrfast._native import _core
from mrfast.formats.base import Split
from mrfast.formats.files import InputFile
from mrfast.formats.input import settings
from mrfast.formats.input.span_format import SpanFormat
from mrfast.formats.input.spans import Span, SpanSplit
from mrfast.formats.text import TextInput


class BytesInput(SpanFormat):
    """Reads (byte offset, bytes) pairs. Only LF ends a line, and nothing is decoded."""

    is_text = False

    def create_source(self, span: Span, name: str) -> _core.Source:
        return _core.LineSource(span, _core.RecordMode.BYTES)


class KeyValueInput(SpanFormat):
    """Reads (key, value) pairs by dividing each line at its first `separator`.

    The value is "" if the line has no separator.
    """

    def __init__(self, *, separator: str = "\t") -> None:
        self.separator = settings.parse_separator("separator", separator)

    def create_source(self, span: Span, name: str) -> _core.Source:
        return _core.KeyValueSource(span, self.separator)


class NLinesInput(TextInput):
    """Reads (byte offset, line) pairs, with `lines` lines per map task."""

    defines_tasks = True

    def __init__(self, *, lines: int | str = 1) -> None:
        super().__init__()
        self.lines = settings.parse_int("lines", lines, 1)

    def iter_task_ends(self, span: Span) -> Iterator[int]:
        """Yield the end offset of each task's lines."""
        file, offset = _core.MappedFile(span), span.start
        while offset < (offset := file.skip_lines(offset, self.lines)):
            yield offset

    def find_records_end(self, chunk: Span, name: str) -> int:
        file = _core.MappedFile(chunk)
        line_count = file.count_lines(file.find_complete_lines_end(True), True)
        return file.skip_lines(0, line_count - line_count % self.lines)

    def create_span_split(self, file: InputFile, span: Span) -> Split:
        return _NLinesSplit(self, file, span)


class _NLinesSplit(SpanSplit):
    format: NLinesInput

    def get_task_splits(self) -> list[Self]:
        ends = list(self.format.iter_task_ends(self.span))
        return list(map(self.with_range, [self.span.start, *ends], ends))
