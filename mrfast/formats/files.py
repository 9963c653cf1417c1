"""Describes input files, and expands the user's paths, directories and globs into them."""

import os
import time
from binascii import crc32
from collections.abc import Iterable, Iterator
from itertools import starmap
from typing import Any, NamedTuple

from mrfast.errors import UsageError
from mrfast.formats.compression.codecs import CODECS, MAX_WINDOW_BYTES, Codec, find_codec
from mrfast.storage import get_file_system
from mrfast.storage.file_system import DirectoryEntry, FileStatus
from mrfast.storage.local_inputs import get_stdin_status

STDIN = "-"
# A checksum covers this many bytes at each end of a file.
_CHECKSUM_BYTES = 4 << 10
# An append sets a file's modification time just before it sets the file's size.
_APPEND_SECONDS = 0.02


class Decoding(NamedTuple):
    """The name of a Python codec and of its error handler."""

    encoding: str
    errors: str


class InputFile(NamedTuple):
    """The fields of a FileStatus, in the same order, followed by how the file is read."""

    name: str  # the path as the user would write it
    path: str  # absolute, since a job may change its working directory; empty for stdin
    size: int
    identity: tuple[int, int]
    mtime_ns: int
    is_stream: bool = False  # a pipe, which only this process can read, and only once
    decoding: Decoding | None = None  # None for strict UTF-8
    compression: str | None = None  # the value of --input-compression; None selects by suffix
    max_window_bytes: int = MAX_WINDOW_BYTES
    checksum: int | None = None  # the CRC-32 of read_ends(), if the file may be appended to
    may_have_signature: bool = True  # False if the head is known to match no magic number

    @property
    def codec(self) -> Codec | None:
        return find_codec(self.name) if self.compression is None else CODECS.get(self.compression)

    @property
    def is_local(self) -> bool:
        return get_file_system(self.path).is_local

    def attach_checksum(self, checksum: int, may_have_signature: bool) -> "InputFile":
        """Return a copy with `checksum` and `may_have_signature` set.

        This method is several times faster than _replace().
        """
        return tuple.__new__(InputFile, (*self[:-2], checksum, may_have_signature))

    def read_ends(self) -> bytes:
        """Read both ends of the first `size` bytes, to distinguish an append from a rewrite."""
        descriptor = os.open(self.path, os.O_RDONLY)
        try:
            byte_count = min(self.size, _CHECKSUM_BYTES)
            head = os.pread(descriptor, byte_count, 0)
            if self.size == byte_count:
                return head
            return head + os.pread(descriptor, byte_count, self.size - byte_count)
        finally:
            os.close(descriptor)

    def has_grown(self) -> bool:
        return self.checksum is not None and os.stat(self.path).st_size > self.size

    def has_changed(self) -> bool:
        """Whether the first `size` bytes may have changed since the file was listed."""
        if self.is_stream:
            return False
        file_system = get_file_system(self.path)
        if file_system.is_unchanged(self.path, self.size, self.identity, self.mtime_ns):
            return False
        return self.checksum is None or not self._is_only_appended_to()

    def _is_only_appended_to(self) -> bool:
        try:
            status = os.stat(self.path)
            if status.st_ino != self.identity[1]:
                return False
            if status.st_size == self.size:
                time.sleep(_APPEND_SECONDS)
            return self.has_grown() and crc32(self.read_ends()) == self.checksum
        except OSError:
            return False


def find_files(source: str | bytes | os.PathLike[Any]) -> list[InputFile]:
    return list(iterate_files(source))


def iterate_files(source: str | bytes | os.PathLike[Any]) -> Iterator[InputFile]:
    """Yield the file `source`, or the files of the directory or glob `source`, sorted by name."""
    try:
        yield from starmap(InputFile, _expand_source(source))
    except OSError as error:
        raise UsageError(f"cannot read the input {error.filename}: {error.strerror}") from None


def _expand_source(source: str | bytes | os.PathLike[Any]) -> Iterable[FileStatus]:
    if isinstance(source, DirectoryEntry):
        return get_file_system(source.path).expand_entry(source)
    if (pattern := os.fsdecode(source)) in (STDIN, "/dev/stdin"):
        return [get_stdin_status()]
    pattern = pattern.removeprefix("file://")
    return get_file_system(pattern).find_files(pattern)
