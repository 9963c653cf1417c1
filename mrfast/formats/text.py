"""Text input (one record per line) and text output (key TAB value lines)."""

from typing import Self

from mrfast._native import _core
from mrfast.formats.base import StreamOutput
from mrfast.formats.input.span_format import SpanFormat
from mrfast.formats.input.spans import Span


class TextInput(SpanFormat):
    """Reads (byte offset, line) pairs from UTF-8; with `raw_keys`, (line as bytes, None) pairs."""

    has_fixed_schema = True

    def __init__(self, *, raw_keys: bool = False) -> None:
        self.is_text = not raw_keys

    def create_source(self, span: Span, name: str) -> _core.Source:
        mode = _core.RecordMode.TEXT if self.is_text else _core.RecordMode.RAW_KEYS
        return _core.LineSource(span, mode)


class TextOutput(StreamOutput):
    """Writes key TAB value LF. A line break in a key or value is an error unless `multiline`."""

    name = "text"
    _checks_fields = True

    def __init__(self, *, multiline: bool = False) -> None:
        self.multiline = multiline

    def without_checks(self) -> Self:
        """Return a copy that writes bytes unchecked, for front ends that emulate other tools."""
        import copy

        unchecked = copy.copy(self)
        unchecked._checks_fields = False
        return unchecked

    def create_sink(self, path: str) -> _core.Sink:
        return _core.TextSink(self.open_stream(path), self._checks_fields, self.multiline)
