"""Divides a byte stream into chunks of complete records, in one fixed-size buffer."""

import mmap
from collections.abc import Iterator
from typing import IO, BinaryIO, NamedTuple

from mrfast._native import _core
from mrfast.errors import InputError
from mrfast.formats.input.spans import Span, SpanReader

# The chunk size grows with the stream, so that a short stream is still distributed to many tasks. A
# chunk of the maximum size is still in the CPU cache when it is read.
MIN_CHUNK_BYTES = 128 << 10
MAX_CHUNK_BYTES = 1 << 20
# Only the pages of the buffer that have been written are resident.
BUFFER_BYTES = 4 << 20
# If this many bytes contain no record boundary, the first record exceeds the size limit with any
# delimiter.
MAX_SCAN_BYTES = _core.MAX_RECORD_BYTES + MAX_CHUNK_BYTES

_PADDING = bytes(_core.PADDING)


class BufferedChunk(NamedTuple):
    format: SpanReader
    span: Span  # valid until the next chunk is requested

    def write_to(self, target: BinaryIO) -> None:
        if self.span.buffer is not None:
            target.write(self.span.buffer)
            return
        with open(self.span.path, "rb") as source:
            for offset in range(0, self.span.end, MAX_CHUNK_BYTES):
                target.write(source.read(min(MAX_CHUNK_BYTES, self.span.end - offset)))


class RecordChunker:
    """Accumulates blocks and yields chunks. Data that exceeds the buffer spills to `directory`."""

    def __init__(self, format: SpanReader, name: str, decoded: bool, directory: str | None) -> None:
        self._format = format
        self._name = name
        self._directory = directory
        self._span = Span(b"", 0, 0, is_decoded=decoded)
        self._size = 0
        self._scan_threshold = MIN_CHUNK_BYTES
        self._buffer = mmap.mmap(-1, BUFFER_BYTES + len(_PADDING), mmap.MAP_PRIVATE)
        self._overflow_file: IO[bytes] | None = None

    def close(self) -> None:
        if self._overflow_file is not None:
            self._overflow_file.close()

    def _make_span(self, end: int) -> Span:
        """Return a span of the first `end` bytes. Padding overwrites the next buffered bytes."""
        if self._overflow_file is not None:
            self._overflow_file.flush()
            path = b"/proc/self/fd/%d" % self._overflow_file.fileno()
            return self._span._replace(path=path, end=end, max_size=end)
        self._buffer[end : end + len(_PADDING)] = _PADDING
        return self._span._replace(end=end, buffer=memoryview(self._buffer)[:end])

    def add_block(self, block: bytes | memoryview) -> Iterator[BufferedChunk]:
        self._append_block(block)
        size = self._size
        if size < self._scan_threshold:
            return
        if records_end := self._format.find_records_end(self._make_span(size), self._name):
            yield from self._emit_chunk(records_end)
        elif size < MAX_SCAN_BYTES:
            self._scan_threshold = min(2 * size, MAX_SCAN_BYTES)
        else:
            location = f"the record at byte {self._span.offset}"
            raise InputError(self._name, f"{location} {_core.RECORD_TOO_LARGE}")

    def _append_block(self, block: bytes | memoryview) -> None:
        size = self._size + len(block)
        if self._overflow_file is None and size > BUFFER_BYTES:
            from tempfile import TemporaryFile

            self._overflow_file = TemporaryFile(dir=self._directory)  # noqa: SIM115
            self._overflow_file.write(memoryview(self._buffer)[: self._size])
        if self._overflow_file is None:
            self._buffer[self._size : size] = block
        else:
            self._overflow_file.write(block)
        self._size = size

    def _emit_chunk(self, records_end: int) -> Iterator[BufferedChunk]:
        overwritten = self._buffer[records_end : records_end + len(_PADDING)]
        span = self._make_span(records_end)
        yield BufferedChunk(self._format, span)
        if span.offset == 0:
            self._format = self._format.get_continuation_format(span, self._name)
        offset = span.offset + records_end
        self._span = self._span._replace(offset=offset, line_offset=self._count_lines_to_end(span))
        self._scan_threshold = min(max(offset // 4, MIN_CHUNK_BYTES), MAX_CHUNK_BYTES)
        if self._overflow_file is None:
            self._buffer[records_end : records_end + len(overwritten)] = overwritten
            self._size -= records_end
            self._buffer.move(0, records_end, self._size)
            return
        with self._overflow_file as remainder:
            self._overflow_file, self._size = None, 0
            remainder.seek(records_end)
            while block := remainder.read(MAX_CHUNK_BYTES):
                yield from self.add_block(block)

    def _count_lines_to_end(self, span: Span) -> int:
        return span.line_offset + _core.MappedFile(span).count_lines(span.end, self._format.is_text)

    def get_line_number(self) -> int:
        """Return the 1-based number of the line at the end of the data added so far."""
        return self._count_lines_to_end(self._make_span(self._size)) + 1

    def emit_last_chunk(self, append_watch: tuple[bytes, int]) -> BufferedChunk:
        return BufferedChunk(
            self._format, self._make_span(self._size)._replace(append_watch=append_watch)
        )
