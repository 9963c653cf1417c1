"""A task's memory limit for decoding Parquet or Arrow input, and spill files for the excess."""

import sys
from typing import Any

from mrfast import context

MIB = 1 << 20
# pyarrow's default allocator is faster, but retains tens of megabytes that it no longer needs.
MIN_DEFAULT_POOL_BYTES = 128 * MIB

_decode_memory = _max_column_memory = sys.maxsize


def get_decode_memory() -> int:
    return _decode_memory


def get_max_column_memory() -> int:
    return _max_column_memory


def set_decode_memory(size: int, max_column_memory: int) -> None:
    """Set the limits at the start of a map task. A process runs one task at a time."""
    global _decode_memory, _max_column_memory
    _decode_memory, _max_column_memory = size, max_column_memory


def get_memory_pool() -> Any:
    import pyarrow as pa

    is_constrained = _decode_memory < MIN_DEFAULT_POOL_BYTES
    return pa.system_memory_pool() if is_constrained else pa.default_memory_pool()


class SpillFile:
    """An unlinked file for decoded data. Write to `file`, then read through map_buffer()."""

    def __init__(self) -> None:
        import tempfile

        self.file = tempfile.TemporaryFile(dir=context.temporary_directory)  # noqa: SIM115

    def map_buffer(self) -> Any:
        """Close `file` and return its content as a pyarrow.Buffer, which owns the disk space."""
        import mmap

        import pyarrow as pa

        with self.file:
            self.file.flush()
            self._mapping = mmap.mmap(self.file.fileno(), 0, prot=mmap.PROT_READ)
        return pa.py_buffer(self._mapping)

    def release_pages(self) -> None:
        """Drop the resident pages of the mapping. They are loaded again on access."""
        import mmap

        self._mapping.madvise(mmap.MADV_DONTNEED)
