"""Finds the messages of Arrow IPC data, and reads their sizes without decoding their bodies.

pyarrow has no API to skip a batch of a stream, to continue after the end of one, or to read a
batch's size before decompressing it. The field indices below are those of Message.fbs and File.fbs
in https://github.com/apache/arrow/tree/main/format.
"""

import struct
from collections.abc import Iterator
from struct import unpack_from
from typing import Any, NamedTuple

from mrfast.errors import InputError
from mrfast.formats.table.mapped_input import MappedInput, check_not_concatenated

FILE_MAGIC = b"ARROW1"
CONTINUATION_MARKER = b"\xff\xff\xff\xff"
END_OF_STREAM, SCHEMA, DICTIONARY_BATCH, RECORD_BATCH = range(4)
# Reading a header makes the kernel map 64 KiB around it.
_MESSAGES_PER_RELEASE = 64
_BLOCK = struct.Struct("<qi4xq")


class FlatTable:
    """A table of a FlatBuffer. Raises struct.error if it is malformed."""

    __slots__ = ("_field_offsets", "data", "offset")

    def __init__(self, data: bytes, reference_offset: int = 0) -> None:
        self.data = data
        self.offset: int = reference_offset + unpack_from("<I", data, reference_offset)[0]
        vtable = self.offset - unpack_from("<i", data, self.offset)[0]
        field_count = unpack_from("<H", data, vtable)[0] // 2 - 2
        self._field_offsets: tuple[int, ...] = unpack_from(f"<{field_count}H", data, vtable + 4)

    def find_field(self, index: int) -> int:
        """Return the field's offset in `data`, or 0 if the field is absent."""
        relative_offset = self._field_offsets[index] if index < len(self._field_offsets) else 0
        return relative_offset and self.offset + relative_offset

    def get_number(self, index: int, format: str) -> int:
        offset = self.find_field(index)
        return offset and unpack_from(format, self.data, offset)[0]

    def get_table(self, index: int) -> "FlatTable":
        if not (offset := self.find_field(index)):
            raise struct.error(f"required field {index} is absent")
        return FlatTable(self.data, offset)

    def find_items(self, index: int, item_size: int) -> range:
        """Return the offsets of the items of the vector in field `index`."""
        if not (offset := self.find_field(index)):
            return range(0)
        start = offset + unpack_from("<I", self.data, offset)[0] + 4
        item_count = unpack_from("<I", self.data, start - 4)[0]
        if start + item_size * item_count > len(self.data):
            raise struct.error("a vector is out of range")
        return range(start, start + item_size * item_count, item_size)


class Message(NamedTuple):
    offset: int
    body_offset: int
    end: int
    message_type: int
    row_count: int  # 0 unless the message is a record batch
    # An upper bound on the memory for decompression: 0 if the body is uncompressed, and 2**64 - 1
    # if the body is large, since measuring the body would load its pages.
    max_decode_bytes: int
    dictionary_id: int
    # Whether a dictionary message extends the previous dictionary instead of replacing it.
    is_delta: bool


class Stream(NamedTuple):
    schema_message: Any  # a bytes-like object
    messages: list[Message]  # dictionaries and record batches


def parse_header(header: bytes) -> FlatTable:
    """Return the Message table in `header`. Arrow before 0.15 wrote no continuation marker."""
    return FlatTable(header, 8 if header.startswith(CONTINUATION_MARKER) else 4)


def get_batch_table(message: FlatTable) -> FlatTable:
    """Return the RecordBatch table of a record batch or dictionary message."""
    content = message.get_table(2)
    return content.get_table(1) if message.get_number(1, "B") == DICTIONARY_BATCH else content


def find_streams(file: MappedInput) -> list[Stream]:
    """List the streams of `file`.

    The IPC file format has one stream; the stream format has one or more.
    """
    if file.read(0, len(FILE_MAGIC)) != FILE_MAGIC:
        return list(_iter_streams(file))
    if file.read(file.size - len(FILE_MAGIC), file.size) != FILE_MAGIC:
        raise InputError(
            file.name, "the Arrow file has no footer; it is truncated or has extra bytes"
        )
    try:
        return [_read_footer(file)]
    except struct.error:
        raise InputError(file.name, "the footer of the Arrow file is corrupt") from None


def _iter_streams(file: MappedInput) -> Iterator[Stream]:
    stream, offset = None, 0
    while offset < file.size:
        message = _read_message(file, offset)
        # A schema also ends a stream, since the end-of-stream marker is optional.
        if message.message_type > SCHEMA and stream is not None:
            stream.messages.append(message)
            if len(stream.messages) % _MESSAGES_PER_RELEASE == 0:
                file.release_pages()
        elif message.message_type == SCHEMA:
            stream = Stream(file.buffer[offset : message.end], [])
            yield stream
        elif stream is not None:
            stream = None
        else:
            raise InputError(file.name, f"expected the schema of an Arrow stream at byte {offset}")
        offset = message.end


def _read_message(file: MappedInput, offset: int) -> Message:
    if (fields := file.mapping.read_arrow_message(offset)) is None:
        cause = f"no complete Arrow message at byte {offset}; the data is truncated or corrupt"
        raise InputError(file.name, cause)
    return Message._make(fields)


def _read_footer(file: MappedInput) -> Stream:
    """Read the stream from the footer, since Polars writes no valid stream before the footer."""
    footer_end = file.size - len(FILE_MAGIC) - 4
    footer_offset = footer_end - int.from_bytes(file.read(footer_end, footer_end + 4), "little")
    footer = FlatTable(file.read(footer_offset, footer_end))
    blocks = [
        _BLOCK.unpack_from(footer.data, item)
        for field_index in (2, 3)  # the dictionaries, then the record batches
        for item in footer.find_items(field_index, _BLOCK.size)
    ]
    check_not_concatenated(file, footer_offset - max(map(sum, blocks), default=0), FILE_MAGIC)
    messages = []
    for offset, _, _ in blocks:
        message = _read_message(file, offset)
        if message.message_type <= SCHEMA:
            raise struct.error("a block holds no batch")
        messages.append(message)
        if len(messages) % _MESSAGES_PER_RELEASE == 0:
            file.release_pages()
    return Stream(_make_schema_message(footer), messages)


def _make_schema_message(footer: FlatTable) -> bytes:
    """Build a schema message that points into a copy of `footer`, preserving dictionary IDs."""
    root_offset, vtable = 16, struct.pack("<5H2x", 10, 12, 8, 10, 4)
    # The table holds its distance from the vtable, followed by the fields header, version and
    # header_type.
    schema_distance = 12 + footer.get_table(1).offset
    table = struct.pack("<iIhB5x", 12, schema_distance, footer.get_number(0, "<h"), SCHEMA)
    content = struct.pack("<I", root_offset) + vtable + table + footer.data
    content += bytes(-len(content) % 8)
    return CONTINUATION_MARKER + struct.pack("<i", len(content)) + content
