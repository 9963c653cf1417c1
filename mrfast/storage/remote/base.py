"""The client of one remote server or bucket, on which RemoteFileSystem is built.

Public methods take and return URLs, retry transient failures, and raise an OSError that names the
URL and contains no credentials. They are idempotent, since a request whose reply is lost may have
taken effect. Subclasses implement the underscored primitives, each of which must raise on failure.
That excludes the libraries' glob, walk, exists, isdir and recursive copy and delete, which report
a failed request as a missing file.
"""

import errno
import io
import os
import re
import shutil
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any, BinaryIO, TypeVar

from mrfast.errors import redact_credentials
from mrfast.storage.file_system import DirectoryEntry
from mrfast.storage.remote.retry import SHORT_ATTEMPTS, call_with_retries

# This size is large enough to amortize the latency of a request.
TRANSFER_BYTES = 8 << 20
# The connect and read timeout, which equals that of Hadoop's and Amazon's clients.
TIMEOUT_SECONDS = 60

# Libraries also quote request paths without their scheme. The query may contain a token.
_QUERY = re.compile(r"(?<=\?)[\w.%-]+=\S*")

ProgressCallback = Callable[[], object]
_Result = TypeVar("_Result")


def make_status_error(status: int, message: str) -> OSError:
    """Return the OSError subclass for an HTTP status, which selects the retry policy."""
    codes = {401: errno.EACCES, 403: errno.EACCES, 404: errno.ENOENT, 410: errno.ENOENT}
    is_transient = status >= 500 or status in (408, 409, 429)
    return OSError(codes.get(status, errno.EIO if is_transient else errno.EINVAL), message)


class Store(ABC):
    renames_directories = False
    # Whether upload_file() changes its target only on success, and in one step.
    has_atomic_upload = False
    wildcards = "*?["

    def __init__(self, base_url: str) -> None:
        self.base_url = base_url
        self._secrets: list[str] = []

    def stat(self, url: str) -> DirectoryEntry:
        return self._run_with_retries(url, lambda: self._stat_entry(url))

    def get_size(self, url: str) -> int:
        """Return the size of `url`, which is known to be a file."""
        return self.stat(url).size

    def find_entry(self, url: str) -> DirectoryEntry | None:
        """Return the entry of `url`, or None only if the store has reported `url` as missing."""
        with suppress(FileNotFoundError, NotADirectoryError):
            return self.stat(url)
        return None

    def list_directory(self, url: str) -> list[DirectoryEntry]:
        """Return all entries, sorted by URL. As in a local path, "//" is equivalent to "/"."""
        entries: list[DirectoryEntry] = []
        for entry in sorted(self._list_directory(url)):
            is_unnamed = entry.is_directory and not entry.name
            entries += self.list_subdirectory(entry.path) if is_unnamed else [entry]
        return entries

    def list_subdirectory(self, url: str) -> list[DirectoryEntry]:
        """Like list_directory(), for a directory that stat() or its parent's listing has shown."""
        return self.list_directory(url)

    def walk_files(
        self, url: str, include: Callable[[DirectoryEntry], bool] = bool
    ) -> Iterator[DirectoryEntry]:
        """Yield the files below the directory `url`. `include` also prunes directories."""
        for entry in filter(include, self.list_subdirectory(url)):
            yield from self.walk_files(entry.path, include) if entry.is_directory else [entry]

    def read_range(self, url: str, start: int, end: int) -> bytes:
        """Return exactly the bytes from `start` to `end`."""

        def read_and_verify() -> bytes:
            data = self._read_range(url, start, end)
            if len(data) != end - start:
                raise OSError(f"requested bytes {start} to {end}, but received {len(data)} bytes")
            return data

        return self._run_with_retries(url, read_and_verify)

    def open_reader(self, url: str, buffer_size: int = 0) -> BinaryIO:
        return io.BufferedReader(self._open_raw(url), buffer_size or TRANSFER_BYTES)

    def download_file(self, url: str, path: str) -> None:
        with self.open_reader(url) as source, open(path, "wb") as target:
            shutil.copyfileobj(source, target, TRANSFER_BYTES)

    def upload_file(self, source: BinaryIO, url: str, on_progress: ProgressCallback = int) -> None:
        """Write all of the seekable `source` to `url`.

        Without `has_atomic_upload`, a failure may leave a truncated file, because the libraries'
        output streams commit their data when they are closed, also after an exception.
        """
        size = source.seek(0, os.SEEK_END)

        def upload_and_verify() -> None:
            self._upload_file(source, url, on_progress)
            if (stored_size := self._stat_entry(url).size) != size:
                raise OSError(f"uploaded {size} bytes, but the stored file has {stored_size}")

        self._run_with_retries(url, upload_and_verify)

    def copy_file(self, source_url: str, target_url: str) -> None:
        with tempfile.TemporaryFile() as file, self.open_reader(source_url) as source:
            shutil.copyfileobj(source, file, TRANSFER_BYTES)
            self.upload_file(file, target_url)

    def move_path(self, source_url: str, target_url: str) -> None:
        """Rename `source_url`; an object store copies it, and may keep the source.

        With `renames_directories`, `target_url` must not exist. Otherwise it is replaced.
        """
        self._retry_rename(self._move_path, source_url, target_url)

    def replace_file(self, source_url: str, target_url: str) -> None:
        """Like move_path(), but replace the target in one step, or else raise FileExistsError."""
        if self.renames_directories and self.find_entry(target_url):
            raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), target_url)
        self.move_path(source_url, target_url)

    def create_directory(self, url: str, *, private: bool = False) -> None:
        """Create `url` and its ancestors. `private` applies only if the store has permissions."""
        self._run_with_retries(url, lambda: self._create_directory(url, private))

    def copy_permissions(self, source_url: str, target_url: str) -> None:  # noqa: B027
        """Give the tree `target_url` no wider access than `source_url`, if the store has modes."""

    def remove_file(self, url: str, max_attempts: int | None = None) -> None:
        """Remove the file `url` if it exists."""
        with suppress(FileNotFoundError):
            self._run_with_retries(url, lambda: self._remove_file(url), max_attempts)

    def remove_directory(self, url: str, max_attempts: int | None = None) -> None:
        """Remove the directory `url` and its contents if it exists."""
        with suppress(FileNotFoundError):
            self._run_with_retries(url, lambda: self._remove_directory(url), max_attempts)

    def discard_path(self, url: str, *, is_directory: bool = False) -> None:
        """Try to remove the temporary `url`.

        No result depends on the removal, so a failure is ignored.
        """
        with suppress(OSError):
            (self.remove_directory if is_directory else self.remove_file)(url, SHORT_ATTEMPTS)

    def get_hosts(self, url: str, start: int, end: int) -> set[str]:
        """Return the hosts that store the middle of this range, if the store reports them."""
        return set()

    def _run_with_retries(
        self, url: str, operation: Callable[[], _Result], max_attempts: int | None = None
    ) -> _Result:
        def call_operation() -> _Result:
            try:
                return operation()
            except (ImportError, MemoryError):
                raise
            except Exception as error:  # each library has its own exception classes
                converted = self._convert_error(error, url)
            # The error is raised outside the handler, so that __context__ does not keep the
            # unredacted exception.
            raise converted

        return call_with_retries(call_operation, max_attempts)

    def _retry_rename(
        self, rename: Callable[[str, str], None], source_url: str, target_url: str
    ) -> None:
        """Call `rename` with retries.

        If a reply was lost, a missing `source_url` shows that the rename took effect.
        """
        may_have_run = False

        def attempt_rename() -> None:
            nonlocal may_have_run
            try:
                rename(source_url, target_url)
            except Exception as error:
                may_have_run |= not isinstance(error, FileNotFoundError | FileExistsError)
                if (
                    not may_have_run
                    or self._path_exists(source_url)
                    or not self._path_exists(target_url)
                ):
                    raise

        self._run_with_retries(target_url, attempt_rename)

    def _path_exists(self, url: str) -> bool:
        with suppress(FileNotFoundError):
            return bool(self._stat_entry(url))
        return False

    def _convert_error(self, error: Exception, url: str) -> OSError:
        for error_type, code in (
            (FileNotFoundError, errno.ENOENT),
            (NotADirectoryError, errno.ENOTDIR),
        ):
            if isinstance(error, error_type):
                return OSError(code, os.strerror(code), url)
        if isinstance(error, PermissionError):
            code = errno.EACCES
        elif isinstance(error, OSError) and error.errno in (errno.EINVAL, errno.EEXIST):
            code = error.errno
        else:
            code = errno.EINVAL if isinstance(error, NotImplementedError) else errno.EIO
        message = str(getattr(error, "strerror", None) or error)
        for secret in self._secrets:
            # Each line is redacted separately, since a library may quote the secret with its line
            # breaks escaped.
            for line in filter(None, secret.splitlines()):
                message = message.replace(line, "...")
        message = message.strip().partition("\n")[0] or type(error).__name__
        return OSError(code, _QUERY.sub("...", redact_credentials(message)), url)

    def _open_raw(self, url: str) -> io.RawIOBase:
        return RangeReader(self, url, self.get_size(url))

    @abstractmethod
    def _stat_entry(self, url: str) -> DirectoryEntry: ...

    @abstractmethod
    def _list_directory(self, url: str) -> Sequence[DirectoryEntry]:
        """List the directory `url`.

        Unlike the other primitives, this method calls _run_with_retries() itself, for each page.
        """

    @abstractmethod
    def _read_range(self, url: str, start: int, end: int) -> bytes: ...

    def _reject_write(self) -> None:
        raise NotImplementedError(f"{self.base_url.partition(':')[0]}:// URLs are read-only")

    def _upload_file(self, source: BinaryIO, url: str, on_progress: ProgressCallback) -> None:
        self._reject_write()

    def _move_path(self, source_url: str, target_url: str) -> None:
        self._reject_write()

    def _create_directory(self, url: str, private: bool) -> None:
        self._reject_write()

    def _remove_file(self, url: str) -> None:
        self._reject_write()

    def _remove_directory(self, url: str) -> None:
        self._reject_write()


def read_blocks(source: BinaryIO, on_progress: ProgressCallback) -> Iterator[bytes]:
    """Yield `source` from its start, in blocks small enough for regular heartbeats."""
    source.seek(0)
    while block := source.read(1 << 20):
        yield block
        on_progress()


class SeekableReader(io.RawIOBase):
    """The position of a read-only file of `size` bytes. Subclasses read at `_offset`."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._offset = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._offset = offset + (0, self._offset, self._size)[whence]
        return self._offset


class RangeReader(SeekableReader):
    def __init__(self, store: Store, url: str, size: int) -> None:
        super().__init__(size)
        self._store = store
        self._url = url

    def readinto(self, buffer: Any) -> int:
        count = max(0, min(len(buffer), self._size - self._offset))
        if count:
            buffer[:count] = self._store.read_range(self._url, self._offset, self._offset + count)
        self._offset += count
        return count
