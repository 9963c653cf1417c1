"""A memory-mapped Parquet or Arrow file, as one task reads it."""

from mrfast._native import _core, _loops
from mrfast.errors import InputError
from mrfast.formats.input.spans import Span

_SEARCH_BLOCK_BYTES = 1 << 20
# No valid Parquet or Arrow footer is smaller.
_MIN_FOOTER_BYTES = 16


class MappedInput:
    def __init__(self, span: Span, name: str) -> None:
        import pyarrow as pa

        self.span = span
        self.name = name
        self.mapping = _core.MappedFile(span)
        self.buffer = pa.py_buffer(self.mapping)
        self.size: int = self.buffer.size

    def read(self, start: int, end: int) -> bytes:
        """Return the bytes from `start` up to `end`; empty if `start` is outside the file."""
        return self.mapping.read(start, end) if 0 <= start < min(end, self.size) else b""

    def release_pages(self) -> None:
        """Drop the resident pages, which are loaded again on access, and send a heartbeat."""
        self.mapping.release_pages()
        _loops.report_progress()

    def get_row_range(self, row_count: int) -> tuple[int, int]:
        """Return the range of the file's `row_count` rows that is proportional to the span."""
        return row_count * self.span.start // self.size, row_count * self.span.end // self.size


def check_not_concatenated(file: MappedInput, gap_size: int, magic: bytes) -> None:
    """Reject files joined with `cat`, whose last footer would be applied to the first one's data.

    `gap_size` is the distance from the end of the data that the footer describes to the footer. It
    is at least the size of all earlier files, each of which ends with a footer size and `magic`.
    """
    boundary = 2 * magic
    for start in range(0, gap_size + 1, _SEARCH_BLOCK_BYTES):
        end = min(gap_size, start + _SEARCH_BLOCK_BYTES) + len(boundary)
        block, index = file.read(start, end), -1
        while (index := block.find(boundary, index + 1)) >= 0:
            offset = start + index
            if (
                _MIN_FOOTER_BYTES
                <= int.from_bytes(file.read(offset - 4, offset), "little")
                < offset
            ):
                raise InputError(
                    file.name,
                    f"a second file starts at byte {offset + len(magic)}; files with a footer"
                    " cannot be concatenated, so pass them as separate inputs",
                )
        if start:
            file.release_pages()
