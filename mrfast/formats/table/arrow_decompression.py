"""Decompresses an Arrow message that exceeds the decode memory into a spill file, block by block.

In a compressed message, each buffer starts with its decompressed size, or with -1 if it is stored
uncompressed. The copy has -1 throughout, so pyarrow reads its buffers in place.
"""

import struct
from collections.abc import Collection, Iterator
from typing import Any

import pyarrow as pa

from mrfast.formats.input.decode_memory import SpillFile
from mrfast.formats.table.arrow_messages import RECORD_BATCH, Message, get_batch_table, parse_header
from mrfast.formats.table.mapped_input import MappedInput

_BLOCK_BYTES = 1 << 20
_BUFFER = struct.Struct("<qq")  # offset in the body, size
_INT64 = struct.Struct("<q")
_UNCOMPRESSED = -1
# Reading a buffer's size makes the kernel map 64 KiB around it.
_BUFFERS_PER_RELEASE = 64


class CompressedMessage:
    """A compressed message. In a record batch, only the fields in `field_indices` are read."""

    def __init__(
        self, file: MappedInput, message: Message, schema: Any, field_indices: Collection[int]
    ) -> None:
        self._file = file
        self._message = message
        self._header = parse_header(file.read(message.offset, message.body_offset))
        self._batch = get_batch_table(self._header)
        self._entries = self._batch.find_items(2, _BUFFER.size)
        self._selected_entries: list[int] = list(self._entries)
        if message.message_type == RECORD_BATCH and len(field_indices) < len(schema):
            self._select_fields(schema, set(field_indices))

    def _select_fields(self, schema: Any, field_indices: set[int]) -> None:
        items = self._batch.find_items(4, _INT64.size)
        variadic_counts = (_INT64.unpack_from(self._header.data, item)[0] for item in items)
        selected: list[int] = []
        start = 0
        for index, field in enumerate(schema):
            end = start + _count_buffers(field.type, variadic_counts)
            if index in field_indices:
                selected += self._entries[start:end]
            start = end
        if start == len(self._entries):  # unions had one more buffer before Arrow 1.0
            self._selected_entries = selected

    def _iter_buffers(self) -> Iterator[tuple[int, int, Any]]:
        """Yield each non-empty buffer's entry offset in the header, size prefix and data."""
        body = self._file.buffer[self._message.body_offset : self._message.end]
        for count, entry in enumerate(self._selected_entries, 1):
            offset, size = _BUFFER.unpack_from(self._header.data, entry)
            if size:
                if not 0 <= offset < offset + size <= body.size:
                    raise struct.error("a buffer is outside the message body")
                buffer = body[offset : offset + size]
                yield entry, _INT64.unpack_from(buffer)[0], buffer[_INT64.size :]
            if count % _BUFFERS_PER_RELEASE == 0:
                self._file.release_pages()

    def estimate_memory(self) -> int:
        """Return the bytes that pyarrow would allocate and map to decompress the message."""
        return sum(max(size, 0) + data.size for _, size, data in self._iter_buffers())

    def decompress_to(self, spill: SpillFile) -> None:
        header, output = bytearray(self._header.data), spill.file
        codec = ("lz4", "zstd")[self._batch.get_table(3).get_number(0, "?")]
        for entry in self._entries:
            _BUFFER.pack_into(header, entry, 0, 0)
        output.seek(len(header))
        for entry, size, data in self._iter_buffers():
            start = output.tell()
            output.write(_INT64.pack(_UNCOMPRESSED))
            source = pa.BufferReader(data)
            if size > 0:
                source = pa.CompressedInputStream(source, codec)
            written_bytes = 0
            while size and (block := source.read(_BLOCK_BYTES)):
                written_bytes += output.write(block)
                self._file.release_pages()
            if size not in (written_bytes, _UNCOMPRESSED):
                raise pa.ArrowInvalid(
                    f"a buffer decompresses to {written_bytes} bytes; expected {size}"
                )
            _BUFFER.pack_into(header, entry, start - len(header), _INT64.size + written_bytes)
            output.write(bytes(-written_bytes % 8))
        _INT64.pack_into(header, self._header.find_field(3), output.tell() - len(header))
        output.seek(0)
        output.write(header)


def _count_buffers(data_type: Any, variadic_counts: Iterator[int]) -> int:
    """Return the number of buffers for an array of `data_type` and its descendants."""
    data_type = getattr(data_type, "storage_type", data_type)
    count: int = data_type.num_buffers
    types = pa.types
    if types.is_null(data_type) or types.is_union(data_type) or types.is_run_end_encoded(data_type):
        count -= 1  # these types have no validity bitmap
    elif types.is_string_view(data_type) or types.is_binary_view(data_type):
        count += next(variadic_counts, 0)
    children = (data_type.field(index).type for index in range(data_type.num_fields))
    return count + sum(_count_buffers(child, variadic_counts) for child in children)
