"""Estimates the memory that pyarrow needs to decode Parquet columns, without importing pyarrow.

For each column that it reads, pyarrow holds one compressed page, one decompressed page and the
decoded dictionary. Only the page headers record those sizes. The field IDs below are those of
https://github.com/apache/parquet-format/blob/master/src/main/thrift/parquet.thrift.
"""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import BinaryIO, NamedTuple

from mrfast.formats.table.thrift import ThriftReader

# The footer ends with its own size and the magic number.
TRAILER_BYTES = 8
# A parsed footer takes this many times its size in the file.
FOOTER_EXPANSION = 12
# A column's decoders, level buffers and codec state, and the pages that the kernel maps ahead.
COLUMN_OVERHEAD_BYTES = 192 << 10
# A dictionary of strings is copied and indexed, twice if the column stays dictionary-encoded.
STRING_DICTIONARY_COPIES = 3
STRING_DICTIONARY_ENTRY_BYTES = 32
# The maximum memory per uncompressed byte of a chunk; see ColumnChunk.memory_upper_bound.
MAX_CHUNK_EXPANSION = 3 + STRING_DICTIONARY_COPIES + STRING_DICTIONARY_ENTRY_BYTES // 4
# The sample consists of a dictionary page and two data pages.
SAMPLE_PAGE_COUNT = 3
# Each sampled page is one request to remote storage.
_SAMPLE_COLUMN_COUNT = 3
# This size is enough for the schema and the first row group of 10,000 columns.
_MAX_SAMPLE_FOOTER_BYTES = 4 << 20
# Nearly all page headers fit the first size; the last is pyarrow's limit.
_PAGE_HEADER_BYTES = (1 << 10, 64 << 10, 16 << 20)
_ROW_GROUPS_FIELD = 4
_DICTIONARY_PAGE = 2
_BYTE_ARRAY = 6

# Returns the bytes of the file from a start offset up to an end offset.
ReadRange = Callable[[int, int], bytes]


class ColumnChunk(NamedTuple):
    data_page_offset: int
    dictionary_page_offset: int | None
    compressed_size: int
    uncompressed_size: int
    value_count: int
    holds_strings: bool

    @property
    def start(self) -> int:
        """The offset of the first page. Some writers store 0 as the offset of an absent page."""
        return min(filter(None, (self.data_page_offset, self.dictionary_page_offset)), default=0)

    @property
    def end(self) -> int:
        return self.start + self.compressed_size

    @property
    def memory_upper_bound(self) -> int:
        """The memory that the chunk would need if it were a single dictionary page."""
        size = self.uncompressed_size
        dictionary = self._estimate_dictionary(size, min(self.value_count, size // 4))
        return COLUMN_OVERHEAD_BYTES + self.compressed_size + size + dictionary

    def estimate_memory(self, read: ReadRange, max_page_count: int | None = None) -> int:
        max_page_bytes = dictionary = 0
        for page_type, size, compressed_size, value_count in islice(
            self._iter_pages(read), max_page_count
        ):
            max_page_bytes = max(max_page_bytes, size + compressed_size)
            if page_type == _DICTIONARY_PAGE:
                dictionary = self._estimate_dictionary(size, value_count)
        return COLUMN_OVERHEAD_BYTES + max_page_bytes + dictionary

    def _estimate_dictionary(self, size: int, entry_count: int) -> int:
        if not self.holds_strings:
            return size
        return STRING_DICTIONARY_COPIES * size + STRING_DICTIONARY_ENTRY_BYTES * entry_count

    def _iter_pages(self, read: ReadRange) -> Iterator[tuple[int, int, int, int]]:
        """Yield each page's type, size, compressed size and dictionary entry count.

        Stops at a malformed header, which pyarrow reports when it reads that page.
        """
        offset = self.start
        while 0 < offset < self.end:
            for header_size in _PAGE_HEADER_BYTES:
                reader = ThriftReader(read(offset, min(self.end, offset + header_size)))
                try:
                    header = reader.read_struct()
                    page = header[1], int(header[2]), int(header[3]), header.get(7, {1: 0})[1]
                    break
                except IndexError:
                    continue
                except (ValueError, KeyError, TypeError, RecursionError):
                    return
            else:
                return
            yield page
            offset += reader.offset + max(page[2], 0)


def read_footer_size(read: ReadRange, file_size: int) -> int:
    return int.from_bytes(read(file_size - TRAILER_BYTES, file_size - 4), "little")


def sample_min_memory(
    file: BinaryIO, select_columns: Callable[[list[str]], Sequence[str]], available_bytes: int
) -> int:
    """Return the memory for the footer and the largest selected column of the first row group.

    Columns that are certain to fit `available_bytes` are not examined.
    Returns 0 for a malformed file, so that the task that reads it reports pyarrow's error.
    """
    read = partial(_read_range, file)
    file_size = file.seek(0, os.SEEK_END)
    if file_size < TRAILER_BYTES or read(file_size - 4, file_size) != b"PAR1":
        return 0
    footer_size = read_footer_size(read, file_size)
    if (start := file_size - TRAILER_BYTES - footer_size) < 0:
        return 0
    footer = read(start, start + min(footer_size, _MAX_SAMPLE_FOOTER_BYTES))
    try:
        columns = _parse_first_row_group(footer)
        selected = [columns[name] for name in select_columns(list(columns))]
        selected.sort(key=lambda chunks: -sum(chunk.memory_upper_bound for chunk in chunks))
    except (LookupError, ValueError, TypeError, AttributeError, RecursionError):
        return 0
    footer_memory, max_column_memory = FOOTER_EXPANSION * footer_size, 0
    for chunks in selected[:_SAMPLE_COLUMN_COUNT]:
        if footer_memory + sum(chunk.memory_upper_bound for chunk in chunks) > available_bytes:
            size = sum(chunk.estimate_memory(read, SAMPLE_PAGE_COUNT) for chunk in chunks)
            max_column_memory = max(max_column_memory, size)
    return footer_memory + max_column_memory


def _read_range(file: BinaryIO, start: int, end: int) -> bytes:
    file.seek(start)
    return file.read(end - start)


def _parse_first_row_group(footer: bytes) -> dict[str, list[ColumnChunk]]:
    """Return the chunks of each top-level column."""
    reader = ThriftReader(footer)
    columns = defaultdict(list)
    for field_id, type_code in reader.iter_fields():
        if field_id != _ROW_GROUPS_FIELD:
            reader.read_value(type_code)
            continue
        row_group_count, _ = reader.read_list_header()
        for column in reader.read_struct()[1] if row_group_count else ():
            fields = column[3]
            holds_strings = fields[1] == _BYTE_ARRAY
            chunk = ColumnChunk(
                fields[9], fields.get(11), fields[7], fields[6], fields[5], holds_strings
            )
            columns[fields[3][0].decode()].append(chunk)
        break
    return columns
