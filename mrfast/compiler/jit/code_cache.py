"""The directory in which tasks and jobs share machine code.

An entry is a file with a 32-byte BLAKE2b checksum of its name and payload, and then the payload.
Since entries are executed, they are read only from a directory that no other user can write.
"""

import fcntl
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from hashlib import blake2b

DIRECTORY_VARIABLE = "MRFAST_CACHE_DIR"
MAX_CACHE_BYTES = 32 << 20
# A lock file or a short entry still occupies a file-system block.
MIN_FILE_BYTES = 4096
CHECKSUM_BYTES = 32


def compute_checksum(data: bytes) -> bytes:
    return blake2b(data, digest_size=CHECKSUM_BYTES).digest()


def _is_private(status: os.stat_result) -> bool:
    return status.st_uid == os.geteuid() and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


def _get_user_directory() -> str | None:
    if directory := os.environ.get(DIRECTORY_VARIABLE):
        return directory
    # For a user without a home directory, expanduser() returns the relative path "~/.cache".
    cache_homes = os.environ.get("XDG_CACHE_HOME", ""), os.path.expanduser("~/.cache")
    return next((os.path.join(home, "mrfast") for home in cache_homes if os.path.isabs(home)), None)


class CodeCache:
    """All operations are relative to `descriptor`, so the directory cannot be swapped after its
    owner was checked. An operation that fails acts as a cache miss.
    """

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor

    def _open_file(self, name: str, flags: int) -> int:
        flags |= os.O_NOFOLLOW | os.O_NONBLOCK
        return os.open(name, flags, 0o600, dir_fd=self._descriptor)

    def read_entry(self, key: str) -> bytes | None:
        with suppress(OSError), open(key, "rb", opener=self._open_file) as file:
            if _is_private(os.fstat(file.fileno())):
                checksum, payload = file.read(CHECKSUM_BYTES), file.read(MAX_CACHE_BYTES)
                if checksum == compute_checksum(key.encode() + payload):
                    os.utime(file.fileno())
                    return payload
        return None

    def write_entry(self, key: str, payload: bytes) -> None:
        """Replace the entry atomically. The caller must hold the lock of `key`."""
        directory, temporary_name = self._descriptor, f"{key}.tmp"
        with suppress(OSError):
            with open(temporary_name, "wb", opener=self._open_file) as file:
                file.write(compute_checksum(key.encode() + payload) + payload)
            os.replace(temporary_name, key, src_dir_fd=directory, dst_dir_fd=directory)
        with suppress(OSError):
            self._evict_entries()

    def _evict_entries(self) -> None:
        """Delete the least recently used files that exceed MAX_CACHE_BYTES."""
        with os.scandir(self._descriptor) as entries:
            files = [(entry.stat(follow_symlinks=False), entry.name) for entry in entries]
        total_bytes = 0
        for status, name in sorted(files, key=lambda file: -file[0].st_mtime_ns):
            total_bytes += max(status.st_size, MIN_FILE_BYTES)
            if total_bytes > MAX_CACHE_BYTES:
                os.unlink(name, dir_fd=self._descriptor)

    @contextmanager
    def try_lock_entry(self, key: str) -> Iterator[bool]:
        """Yield False if another process is compiling `key`, and else True."""
        descriptor, is_free = None, True
        try:
            descriptor = self._open_file(f"{key}.lock", os.O_WRONLY | os.O_CREAT)
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            is_free = not isinstance(error, BlockingIOError)
        try:
            yield is_free
        finally:
            if descriptor is not None:
                os.close(descriptor)


@contextmanager
def open_code_cache(job_directory: str | None) -> Iterator[CodeCache | None]:
    """Open the user's cache, or a cache in `job_directory` if the user's is not private and
    writable.
    """
    for parent in filter(None, (_get_user_directory(), job_directory)):
        path = os.path.join(parent, "machine-code")
        try:
            os.makedirs(path, 0o700, exist_ok=True)
            descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
        except OSError:
            continue
        try:
            if _is_private(os.fstat(descriptor)) and os.access(path, os.W_OK):
                yield CodeCache(descriptor)
                return
        finally:
            os.close(descriptor)
    yield None
