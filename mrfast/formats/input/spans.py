"""Byte ranges of an input, their splits, and the interface that parses their records."""

import os
from abc import abstractmethod
from collections.abc import Callable, Collection
from typing import NamedTuple, Self

from mrfast._native import _core
from mrfast.errors import InputError
from mrfast.formats.base import InputFormat, Split
from mrfast.formats.compression.codecs import NONE, get_suffix
from mrfast.formats.files import InputFile
from mrfast.formats.input.signatures import HEAD_BYTES, TAR, Category, Signature, identify_content
from mrfast.storage import get_file_system

_COMPRESSED_TAR_SUFFIXES = (".tgz", ".tbz", ".tbz2", ".txz", ".tzst")


class Span(NamedTuple):
    """The records that start at an offset in [`start`, `end`); see csrc/io/span_source.h."""

    path: bytes
    start: int
    end: int
    # For a chunk of a stream: the bytes and lines before the chunk, and whether it was transcoded
    # to UTF-8 and so may contain lone surrogates.
    offset: int = 0
    line_offset: int = 0
    is_decoded: bool = False
    buffer: memoryview | None = None  # the content, instead of `path`; see csrc/io/mapped_file.h
    max_size: int | None = None  # the file is read as if it ended here
    append_watch: tuple[bytes, int] = (b"", 0)  # see make_append_watch()


def make_append_watch(file: InputFile) -> tuple[bytes, int]:
    """Return the path and the size for AppendWatch in csrc/io/span_source.h."""
    return (b"", 0) if file.checksum is None else (os.fsencode(file.path), file.size)


class SpanReader(InputFormat):
    """Parses the records of a span. SpanSplit and StreamSplit read through this interface."""

    is_text = True
    needs_random_access = False  # a stream must be copied completely before it is read
    defines_tasks = False  # the splits implement get_task_splits()
    has_fixed_schema = False  # see Split.has_fixed_schema; does not apply to transcoded input

    @abstractmethod
    def create_source(self, span: Span, name: str) -> _core.Source: ...

    @property
    def allows_append(self) -> bool:
        """Whether a file's first records stay valid when more bytes follow them."""
        return not self.needs_random_access

    def accepts_binary(self, signature: Signature) -> bool:
        """Whether a file with `signature` may consist of valid records of this binary format."""
        return self.needs_random_access or signature.category is Category.ENCODING

    def check_content(self, file: InputFile, head: bytes) -> None:
        """Raise InputError if `head`, after decompression, is the start of another format."""
        signature = identify_content(head)
        if signature is None:
            return
        if not self.is_text:
            if file.compression == NONE or self.accepts_binary(signature):
                return
        elif signature.category is Category.ENCODING and _matches_encoding(file, head, signature):
            return
        if signature.category is Category.CODEC:
            if file.codec:
                cause = f"the {file.codec.name} data contains {signature.description}"
                raise InputError(file.name, f"{cause}; decompress the file once first")
            if get_suffix(file.name).lower() in _COMPRESSED_TAR_SUFFIXES:
                signature = TAR
        raise InputError(file.name, signature.message)

    def find_records_end(self, chunk: Span, name: str) -> int:
        """Return the end offset of the records in `chunk` that later bytes cannot extend."""
        return _core.MappedFile(chunk).find_complete_lines_end(self.is_text)

    def get_continuation_format(self, first_chunk: Span, name: str) -> Self:
        """Return the format of the chunks that follow a stream's `first_chunk`."""
        return self

    def create_span_split(self, file: InputFile, span: Span) -> Split:
        return SpanSplit(self, file, span)


def _matches_encoding(file: InputFile, head: bytes, signature: Signature) -> bool:
    encoding = file.decoding.encoding if file.decoding else "utf-8"
    if encoding.removesuffix("-sig") == signature.name:
        return True
    return encoding.startswith(signature.name) and head.startswith("\ufeff".encode(encoding))


class SpanSplit(Split):
    def __init__(self, format: SpanReader, file: InputFile, span: Span) -> None:
        self.format = format
        self.file = file
        self.span = span
        self.has_fixed_schema = format.has_fixed_schema and not span.is_decoded

    @property
    def name(self) -> str:
        return self.file.name

    @property
    def size(self) -> int:
        return self.span.end - self.span.start

    def check_content(self) -> None:
        """Check the file's head in every split, so that no split fails first with a wrong cause."""
        # A stream is checked before it is divided into chunks.
        if (
            self.file.may_have_signature
            and not self.file.is_stream
            and not self.format.needs_random_access
        ):
            self.format.check_content(self.file, _core.read_head(self.span.path, HEAD_BYTES))

    def open(self) -> _core.Source:
        self.check_content()
        return self.format.create_source(self.span, self.name)

    def with_range(self, start: int, end: int) -> Self:
        return type(self)(self.format, self.file, self.span._replace(start=start, end=end))

    def split_at(self, size: int) -> tuple[Self, Self] | None:
        middle = self.span.start + size
        return self.with_range(self.span.start, middle), self.with_range(middle, self.span.end)

    def relocate_files(self, map_path: Callable[[str], str]) -> Self:
        file = self.file._replace(path=map_path(self.file.path))
        span = self.span._replace(path=os.fsencode(map_path(os.fsdecode(self.span.path))))
        return type(self)(self.format, file, span)

    def get_hosts(self) -> Collection[str]:
        if self.file.is_stream:
            return ()
        path = self.file.path
        return get_file_system(path).get_hosts(path, self.span.start, self.span.end)

    def has_changed(self) -> bool:
        return self.file.has_changed()

    def __str__(self) -> str:
        start, end = self.span.offset + self.span.start, self.span.offset + self.span.end
        return f"{self.name}, bytes {start} to {end}"
