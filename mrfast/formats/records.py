"""Record formats other than lines: delimited, fixed-length, and one record per file."""

from mrfast._native import _core
from mrfast.errors import UsageError
from mrfast.formats.base import Split
from mrfast.formats.files import InputFile
from mrfast.formats.input import settings
from mrfast.formats.input.signatures import Signature
from mrfast.formats.input.span_format import SpanFormat
from mrfast.formats.input.spans import Span, SpanSplit


def _get_record_mode(*, is_text: bool, raw_keys: bool = False) -> _core.RecordMode:
    if raw_keys:
        return _core.RecordMode.RAW_KEYS
    return _core.RecordMode.TEXT if is_text else _core.RecordMode.BYTES


class _RecordInput(SpanFormat):
    """The base of the record formats. Unlike lines, binary records may start with any bytes."""

    def accepts_binary(self, signature: Signature) -> bool:
        return signature.is_weak or super().accepts_binary(signature)


class DelimitedInput(_RecordInput):
    """Reads a (byte offset, str) pair per record that ends with `delimiter`; bytes if `binary`."""

    def __init__(
        self, *, delimiter: str | bytes, binary: bool | str = False, raw_keys: bool = False
    ) -> None:
        self.delimiter = settings.parse_separator("delimiter", delimiter)
        self.is_text = not (settings.parse_bool("binary", binary) or raw_keys)
        self.raw_keys = raw_keys

    def create_source(self, span: Span, name: str) -> _core.Source:
        mode = _get_record_mode(is_text=self.is_text, raw_keys=self.raw_keys)
        return _core.DelimitedSource(span, mode, self.delimiter)

    def find_records_end(self, chunk: Span, name: str) -> int:
        return _core.MappedFile(chunk).find_complete_delimited_end(self.delimiter)


class FixedInput(_RecordInput):
    """Reads (byte offset, `size` bytes) pairs, or (first `key_size` bytes, remainder) pairs."""

    is_text = False

    def __init__(self, *, size: int | str, key_size: int | str = 0, raw_keys: bool = False) -> None:
        self.size = settings.parse_int("size", size, 1)
        self.key_size = settings.parse_int("key_size", key_size, 0)
        self.raw_keys = raw_keys
        if self.size > _core.MAX_RECORD_BYTES:
            raise UsageError(f"size: {size} {_core.RECORD_TOO_LARGE}")
        if self.key_size > self.size:
            raise UsageError(f"key_size: expected at most the record size {size}, got {key_size}")

    def create_source(self, span: Span, name: str) -> _core.Source:
        mode = _get_record_mode(is_text=False, raw_keys=self.raw_keys)
        return _core.FixedSource(span, mode, self.size, self.key_size)

    def find_records_end(self, chunk: Span, name: str) -> int:
        return chunk.end - chunk.end % self.size


class WholeFileInput(SpanFormat):
    """Reads one (file name, content) pair per file. The content is str, or bytes if `binary`."""

    def __init__(self, *, binary: bool | str = False) -> None:
        self.is_text = not settings.parse_bool("binary", binary)

    def create_source(self, span: Span, name: str) -> _core.Source:
        key = name.encode("utf-8", "surrogatepass")
        return _core.WholeFileSource(span, _get_record_mode(is_text=self.is_text), key)

    @property
    def allows_append(self) -> bool:
        return False

    def accepts_binary(self, signature: Signature) -> bool:
        return True

    def find_records_end(self, chunk: Span, name: str) -> int:
        return 0

    def create_span_split(self, file: InputFile, span: Span) -> Split:
        return _WholeFileSplit(self, file, span)


class _WholeFileSplit(SpanSplit):
    def split_at(self, size: int) -> None:
        return None
