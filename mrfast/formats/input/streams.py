"""Input that can only be read sequentially: pipes, compressed files and other encodings.

The decoded bytes are divided into chunks of complete records, each with its offset in the stream. A
chunk is read like a regular file. Either one task creates and reads the chunks in memory, one at a
time, or the coordinator writes them to disk for many tasks.
"""

import codecs
import fcntl
import io
import os
import select
import sys
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, suppress
from functools import cached_property, partial
from typing import Any, BinaryIO, cast

from mrfast import context
from mrfast._native import _core
from mrfast.errors import InputError, add_path_to_errors
from mrfast.formats.base import Chunk, Chunking, Split, make_chunk_path
from mrfast.formats.compression.codecs import AUTO, Codec, raise_mmap_threshold
from mrfast.formats.files import Decoding, InputFile
from mrfast.formats.input.codec_selection import (
    check_not_empty,
    describe_failure,
    detect_compression,
    read_head,
)
from mrfast.formats.input.record_chunker import BufferedChunk, RecordChunker
from mrfast.formats.input.signatures import HEAD_BYTES
from mrfast.formats.input.spans import Span, SpanReader, make_append_watch
from mrfast.storage import open_reader

# Bytes are decompressed, decoded and written while they are in the L2 cache.
BLOCK_BYTES = 256 << 10
# The timeout for polling a pipe, so that an idle pipe does not block the coordinator.
PIPE_TIMEOUT_MILLISECONDS = 20
# The assumed compression ratio of text, which is used only for load balancing.
ASSUMED_COMPRESSION_RATIO = 4

_Block = bytes | memoryview | None  # a block is None if a pipe has no data yet


class _UndecodableError(Exception):
    """Raised after all the text before the invalid bytes has been yielded."""


class StreamSplit(Split):
    def __init__(self, format: SpanReader, file: InputFile) -> None:
        self._format = format
        self.file = file
        self.loads_arrow = format.needs_random_access
        self.has_fixed_schema = format.has_fixed_schema and not file.decoding
        self._bytes_read = 0  # in the units of `size`

    @property
    def name(self) -> str:
        return self.file.name

    @property
    def size(self) -> int:
        return self.file.size * self._compression_ratio

    @property
    def _compression_ratio(self) -> int:
        return ASSUMED_COMPRESSION_RATIO if self.file.codec else 1

    @property
    def chunking(self) -> Chunking:
        is_required = (
            self.file.is_stream or self._format.defines_tasks or self._format.needs_random_access
        )
        return Chunking.REQUIRED if is_required else Chunking.OPTIONAL

    def has_changed(self) -> bool:
        return self.file.has_changed()

    @cached_property
    def window_bytes(self) -> int:
        file = self.file
        if not (file.codec and file.codec.window_limit) or file.is_stream or not file.is_local:
            return 0
        return file.codec.measure_window(read_head(file))

    def open(self) -> _core.Source:
        chunks = filter(None, self._iter_chunks(context.temporary_directory))
        return _core.ChainedSource(
            (format.create_source(span, self.name), self._bytes_read) for format, span in chunks
        )

    def write_chunks(self, directory: str, worker_count: int) -> Iterator[Chunk | None]:
        if not self._format.needs_random_access:
            for chunk in self._iter_chunks(directory):
                yield chunk and self._write_chunk(chunk, make_chunk_path(directory))
            return
        path = make_chunk_path(directory)
        with add_path_to_errors(path), open(path, "wb") as file:
            for block in self._iter_blocks():
                file.write(block or b"")
                yield None
            file.flush()
            yield self._make_chunk(self._format, Span(b"", 0, file.tell()), path)

    def _write_chunk(self, chunk: BufferedChunk, path: str) -> Chunk:
        with add_path_to_errors(path), open(path, "wb") as file:
            chunk.write_to(file)
        return self._make_chunk(chunk.format, chunk.span, path)

    def _make_chunk(self, format: SpanReader, span: Span, path: str) -> Chunk:
        file = self.file._replace(is_stream=True)  # a chunk is unaffected by changes to the file
        span = span._replace(path=os.fsencode(path), buffer=None)
        return Chunk(format.create_span_split(file, span), path)

    def _iter_chunks(self, directory: str | None) -> Iterator[BufferedChunk | None]:
        decoding = self.file.decoding if self._format.is_text else None
        chunker = RecordChunker(self._format, self.name, decoding is not None, directory)
        with (
            add_path_to_errors(directory or "a temporary file"),
            closing(chunker),
            closing(self._iter_blocks()) as blocks,
        ):
            try:
                for block in (
                    blocks if decoding is None else _transcode_blocks(blocks, decoding, self.file)
                ):
                    yield from (None,) if block is None else chunker.add_block(block)
            except _UndecodableError as error:
                raise InputError(
                    f"{self.name}, line {chunker.get_line_number()}", str(error)
                ) from None
            yield chunker.emit_last_chunk(make_append_watch(self.file))

    def _iter_blocks(self) -> Generator[_Block, None, None]:
        raise_mmap_threshold()
        file = self.file
        try:
            with open_reader(file.path, 0) if file.path else open(os.dup(0), "rb", 0) as raw:
                is_ready = (
                    _make_pipe_poller(raw) if file.is_stream and file.is_local else lambda: True
                )
                source = _RawInput(raw, None if file.is_stream else file.size)
                while not (is_ready() and source.extend_head()):
                    yield None
                if file.is_stream and file.compression == AUTO:
                    file = detect_compression(file, source.head)
                blocks = (
                    _decompress_blocks(file, file.codec, source)
                    if file.codec
                    else _read_blocks(source, is_ready)
                )
                is_first = True
                for block in blocks:
                    if is_first and block is not None:
                        self._format.check_content(file, bytes(block[:HEAD_BYTES]))
                        is_first = False
                    self._bytes_read = (
                        0 if file.is_stream else source.position * self._compression_ratio
                    )
                    yield block
        except OSError as error:
            raise InputError(file.name, error.strerror or str(error)) from None
        if self.has_changed():
            raise InputError(self.name, "the file changed while the job was reading it")


class _RawInput(io.RawIOBase):
    """Reads the first `size` bytes of `file`, or all bytes if `size` is None.

    `head` can be read before the other bytes.
    """

    def __init__(self, file: Any, size: int | None) -> None:
        self._file = file
        self._size = sys.maxsize if size is None else size
        self.head = b""
        self.position = 0

    def extend_head(self) -> bool:
        """Issue one read, and return whether `head` is complete."""
        head_size = min(HEAD_BYTES, self._size)
        data = self._file.read(head_size - len(self.head))
        self.head += data
        if not data:  # a terminal would wait for a second end of file
            self._size = len(self.head)
        return not data or len(self.head) == head_size

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        view = memoryview(buffer)[: self._size - self.position]
        if data := self.head[self.position : self.position + len(view)]:
            view[: len(data)] = data
        count: int = len(data) if data or not view else self._file.readinto(view)
        self.position += count
        return count


def _read_blocks(reader: Any, is_ready: Callable[[], object]) -> Iterator[_Block]:
    buffer = memoryview(bytearray(BLOCK_BYTES))
    count = reader.readinto(buffer)  # a pipe's head has been read already
    while count != 0:
        yield None if count is None else buffer[:count]
        count = reader.readinto(buffer) if is_ready() else None


def _decompress_blocks(file: InputFile, codec: Codec, source: _RawInput) -> Iterator[_Block]:
    check_not_empty(file, codec, source.head)
    try:
        yield from _read_blocks(
            codec.open_reader(cast(BinaryIO, source), file.max_window_bytes), lambda: True
        )
    except (MemoryError, ImportError):
        raise
    except Exception as error:  # each codec raises different exception types
        cause = getattr(error, "strerror", None) or describe_failure(
            file, codec, source.head, error
        )
        raise InputError(file.name, cause) from None


def _make_pipe_poller(pipe: BinaryIO) -> Callable[[], object]:
    with suppress(OSError):  # the file is not a pipe, or the user's pipe buffer limit is reached
        fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, 4 * BLOCK_BYTES)
    poller = select.poll()
    poller.register(pipe, select.POLLIN)
    return partial(poller.poll, PIPE_TIMEOUT_MILLISECONDS)


def _transcode_blocks(
    blocks: Iterator[_Block], decoding: Decoding, file: InputFile
) -> Iterator[_Block]:
    decoder = codecs.getincrementaldecoder(decoding.encoding)(decoding.errors)

    def transcode_block(block: bytes, is_final: bool = False) -> Iterator[bytes]:
        state = decoder.getstate()
        try:
            yield decoder.decode(block, is_final).encode("utf-8", "surrogatepass")
        except UnicodeError as error:
            reason = str(error)
            if isinstance(error, UnicodeDecodeError):
                reason, valid_size = error.reason, len(block) - (len(error.object) - error.start)
                decoder.setstate(state)
                with suppress(UnicodeError):
                    yield decoder.decode(block[: max(valid_size, 0)]).encode(
                        "utf-8", "surrogatepass"
                    )
            raise _UndecodableError(
                f"the line is not valid {decoding.encoding} ({reason}); check --encoding, or pass"
                " --encoding-errors replace"
            ) from None

    for block in blocks:
        yield from (None,) if block is None else transcode_block(bytes(block))
    if not file.has_grown():  # in a file that has grown, the last character may be incomplete
        yield from transcode_block(b"", is_final=True)
