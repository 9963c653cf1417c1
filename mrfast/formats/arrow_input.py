"""Arrow IPC input: the file format (Feather) and the stream format.

A task passes pyarrow a stream of only the required messages: the schema, the dictionaries, and the
record batches that contain the task's rows.
"""

import struct
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from mrfast.errors import InputError
from mrfast.formats.input.decode_memory import SpillFile, get_decode_memory, get_memory_pool
from mrfast.formats.table.arrow_messages import (
    DICTIONARY_BATCH,
    Message,
    Stream,
    find_streams,
)
from mrfast.formats.table.columnar import ColumnarInput, Rows
from mrfast.formats.table.mapped_input import MappedInput


class ArrowInput(ColumnarInput):
    """Reads (row number, dict by column name) pairs. ColumnarInput describes the options."""

    signature_name = "arrow"

    def read_rows(self, file: MappedInput, by_row: bool) -> Rows:
        streams = find_streams(file)
        row_counts = [sum(message.row_count for message in stream.messages) for stream in streams]
        start, end = file.get_row_range(sum(row_counts))
        first_row = 0
        for stream, row_count in zip(streams, row_counts, strict=True):
            schema = _read_schema(bytes(stream.schema_message), file.name)
            projection = self.make_projection(schema, row_count, file.name)
            reader = _StreamReader(file, stream, schema, projection.stored_names)
            for batch, row_index in reader.read_rows(start - first_row, end - first_row, by_row):
                progress = (first_row + row_index + batch.num_rows - start) / (end - start)
                yield projection.project_batch(batch, row_index), first_row + row_index, progress
            first_row += row_count


def _read_schema(message: bytes, file_name: str) -> Any:
    import pyarrow as pa

    # pyarrow would apply a registered extension type to a dictionary's indices, not to its values.
    renamed = message.replace(b"pandas.", b"pandas_")
    for field in pa.ipc.open_stream(renamed).schema if renamed != message else ():
        extension_name = (field.metadata or {}).get(b"ARROW:extension:name", b"")
        if pa.types.is_dictionary(field.type) and extension_name.startswith(b"pandas_"):
            raise InputError(
                file_name,
                f"column {field.name!r} is a categorical of pandas Periods or Intervals, which"
                " pyarrow cannot read back; write it with astype(str)",
            )
    return pa.ipc.open_stream(message).schema


class _StreamReader:
    def __init__(
        self, file: MappedInput, stream: Stream, schema: Any, names: Sequence[str]
    ) -> None:
        self._file = file
        self._stream = stream
        self._schema = schema
        self._field_indices = sorted(map(schema.get_field_index, names)) or [0][: len(schema)]
        # The previous batch is still referenced while the next is decompressed.
        self._max_bytes = get_decode_memory() // 3
        # By dictionary ID, so that a replaced dictionary frees its memory or its spill file.
        self._dictionary_sizes: dict[int, int] = {}
        self._dictionary_spills: dict[int, SpillFile] = {}
        self._batch_spills: list[SpillFile] = []

    def read_rows(self, start: int, end: int, by_row: bool) -> Iterator[tuple[Any, int]]:
        """Yield slices of the rows from `start` up to `end`, each with its first row's index."""
        from pyarrow import ipc

        from mrfast.formats.table.arrow_slices import iter_slices

        messages, first_rows, row_index = [], [], 0
        for message in self._stream.messages:
            if row_index >= end:
                break
            if message.message_type == DICTIONARY_BATCH:
                messages.append(message)
            elif message.row_count and start < row_index + message.row_count:
                messages.append(message)
                first_rows.append(row_index)
            row_index += message.row_count
        if not first_rows or start == end:
            return
        options = ipc.IpcReadOptions(included_fields=self._field_indices, use_threads=False)
        source = _BufferSequence(self._iter_buffers(messages))
        reader = ipc.open_stream(source, options=options, memory_pool=get_memory_pool())
        for first_row in first_rows:
            batch = reader.read_next_batch()
            rows = range(max(start - first_row, 0), min(end - first_row, batch.num_rows))
            for batch_slice, offset in iter_slices(batch, rows, self._release_pages, by_row):
                yield batch_slice, first_row + offset

    def _release_pages(self) -> None:
        self._file.release_pages()
        for spill in (*self._dictionary_spills.values(), *self._batch_spills):
            spill.release_pages()

    def _iter_buffers(self, messages: Iterable[Message]) -> Iterator[memoryview]:
        yield memoryview(self._stream.schema_message)
        content = memoryview(self._file.buffer)
        for message in messages:
            self._batch_spills.clear()
            # pyarrow copies a delta into its dictionary, and then frees the delta like a batch.
            if message.message_type == DICTIONARY_BATCH and not message.is_delta:
                spill = self._replace_dictionary(message)
            elif spill := self._spill_large_message(message, self._max_bytes)[0]:
                self._batch_spills.append(spill)
            yield memoryview(spill.map_buffer()) if spill else content[message.offset : message.end]

    def _replace_dictionary(self, message: Message) -> SpillFile | None:
        self._dictionary_sizes.pop(message.dictionary_id, None)
        self._dictionary_spills.pop(message.dictionary_id, None)
        free_bytes = self._max_bytes - sum(self._dictionary_sizes.values())
        spill, size = self._spill_large_message(message, free_bytes)
        if spill:
            self._dictionary_spills[message.dictionary_id] = spill
        elif size:
            self._dictionary_sizes[message.dictionary_id] = size
        return spill

    def _spill_large_message(
        self, message: Message, max_bytes: int
    ) -> tuple[SpillFile | None, int]:
        """Return a spill file if decompression exceeds `max_bytes`, and the estimated memory."""
        if message.max_decode_bytes <= max_bytes:
            return None, message.max_decode_bytes
        from mrfast.formats.table.arrow_decompression import CompressedMessage

        try:
            compressed = CompressedMessage(self._file, message, self._schema, self._field_indices)
            if (size := compressed.estimate_memory()) <= max_bytes:
                return None, size
            compressed.decompress_to(spill := SpillFile())
        except struct.error:
            cause = f"the Arrow message at byte {message.offset} is corrupt"
            raise InputError(self._file.name, cause) from None
        return spill, size


class _BufferSequence:
    """A zero-copy, read-only file over `buffers`. A read must not span two buffers."""

    closed = False

    def __init__(self, buffers: Iterator[memoryview]) -> None:
        self._buffers = buffers
        self._unread = memoryview(b"")

    def read(self, size: int) -> memoryview:
        if size and not self._unread:
            self._unread = next(self._buffers, self._unread)
        data, self._unread = self._unread[:size], self._unread[size:]
        return data

    def close(self) -> None:
        self.closed = True
