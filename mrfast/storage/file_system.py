"""The interface through which the engine accesses inputs, outputs and temporary files.

Unless a method says otherwise, a failure raises an OSError whose `filename` is the path or URL.
"""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import BinaryIO, NamedTuple, Protocol

from mrfast.errors import JobError, format_os_error

UNKNOWN_SIZE = -1
# The empty file that marks an output directory as complete.
SUCCESS_NAME = "_SUCCESS"


class DirectoryEntry(NamedTuple):
    path: str  # a local path or a URL; do not normalize it, since an object key may contain "//"
    is_directory: bool
    size: int = 0  # UNKNOWN_SIZE if the listing has no sizes, or the file is a stream
    mtime_ms: int = 0  # 0 if the file system reports no modification time
    etag: str = ""

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    def __fspath__(self) -> str:
        return self.path


class FileStatus(NamedTuple):
    """An input file. These are also the first fields of InputFile."""

    name: str  # used in messages; relative if the user's path was relative
    path: str  # absolute, since a job may change the working directory
    size: int
    identity: tuple[int, int]  # the device and the inode, or 0 and a hash of the ETag
    mtime_ns: int
    is_stream: bool  # whether the file can only be read sequentially, such as a pipe


class DirectoryHandle(Protocol):
    """A temporary directory on any file system."""

    path: str

    def cleanup(self) -> None:
        """Remove the directory and its contents, and ignore errors."""


def get_parent(path: str) -> str:
    """Return the parent of the absolute `path`. Unlike os.path.dirname(), this preserves "//"."""
    return path.rpartition("/")[0] or "/"


def is_hidden(name: str) -> bool:
    """Return whether directories and patterns omit the file `name`, as they do in Hadoop."""
    return name.startswith(("_", "."))


class FileSystem(ABC):
    """The operations on files.

    Implementations are stateless: each method takes a complete path or URL.
    """

    # Whether the paths are those of this machine's kernel, which any process can open and map.
    is_local: bool

    # Paths. These methods send no request to a store.

    @abstractmethod
    def normalize_path(self, path: str) -> str:
        """Return the canonical form of the user's `path`, or raise UsageError if it is invalid."""

    @abstractmethod
    def to_absolute(self, path: str) -> str: ...

    @abstractmethod
    def to_uri(self, path: str) -> str:
        """Return `path` as Hadoop formats it, such as file:/data/a or s3://bucket/a."""

    @abstractmethod
    def split_root(self, path: str) -> tuple[str, str]:
        """Return the root, which is empty or ends with a slash, and the rest of `path`."""

    @abstractmethod
    def resolve_output_path(self, name: str) -> str:
        """Return the absolute path at which to publish the output `name`, or raise UsageError."""

    # Reading

    @abstractmethod
    def find_entry(self, path: str) -> DirectoryEntry | None:
        """Return the file or directory `path`, or None if it does not exist."""

    @abstractmethod
    def open_reader(self, path: str, buffering: int = -1) -> BinaryIO: ...

    @abstractmethod
    def list_directory(self, path: str) -> list[DirectoryEntry]:
        """Return the entries of the directory `path`, hidden ones included, sorted by path.

        Raises FileNotFoundError or NotADirectoryError if `path` is not a directory, and UsageError
        if `path` is an output whose commit is unfinished.
        """

    @abstractmethod
    def find_files(self, pattern: str) -> Iterator[FileStatus]:
        """Yield the input files of a file name, a directory name or a glob, sorted by name.

        A name that exists is not a glob. Raises UsageError if a glob matches nothing.
        """

    @abstractmethod
    def expand_entry(self, entry: DirectoryEntry) -> Iterator[FileStatus]:
        """Like find_files(), for an `entry` from list_directory(), whose metadata is reused."""

    @abstractmethod
    def is_unchanged(self, path: str, size: int, identity: tuple[int, int], mtime_ns: int) -> bool:
        """Return whether the file `path` still has these values of its FileStatus."""

    @abstractmethod
    def get_file_key(self, path: str, size: int, identity: tuple[int, int] | None) -> Hashable:
        """Return a key that is equal for all paths of one file. `identity` saves a system call."""

    @abstractmethod
    def get_hosts(self, path: str, start: int, end: int) -> set[str]:
        """Return the hosts that store the middle of this byte range, if they are known."""

    @abstractmethod
    def resolve_output(self, path: str) -> str:
        """Return the last committed version of the output `path`: `path` itself, or its backup.

        Raises UsageError on any failure.
        """

    @abstractmethod
    def is_readable(self, path: str) -> bool:
        """Return whether this process can access `path`. A failed request raises OSError."""

    # Writing

    @abstractmethod
    def can_rename_directories(self, path: str) -> bool:
        """Return whether move_path() renames a directory at `path` atomically."""

    @abstractmethod
    def is_writable(self, path: str) -> bool:
        """Return False if writes to the existing `path` are known to be denied."""

    @abstractmethod
    def write_file(self, path: str, source: BinaryIO) -> None:
        """Copy the seekable `source`, which is at offset 0, to the new file `path`."""

    @abstractmethod
    def create_if_absent(self, path: str) -> bool:
        """Create the empty file `path`, or return False if it exists.

        The operation is atomic only if `is_local`.
        """

    @abstractmethod
    def move_from_local(self, local_path: str, path: str) -> None:
        """Make the local file `local_path` available at `path`. The source may remain."""

    @abstractmethod
    def remove_temporary_file(self, path: str) -> None:
        """Remove `path`. If a remote request fails, the file is removed with its directory."""

    @abstractmethod
    def create_directory(self, path: str) -> None:
        """Create the new directory `path`, whose parent exists."""

    @abstractmethod
    def create_temporary_directory(self, parent: str) -> DirectoryHandle:
        """Create a private directory in `parent`, and remove directories left by killed jobs."""

    @abstractmethod
    def discard_directory(self, path: str) -> None:
        """Remove the directory `path` and its contents, and ignore errors."""

    @abstractmethod
    def move_path(self, source: str, target: str) -> None:
        """Rename `source` to the new path `target`. An object store may keep the source."""

    @abstractmethod
    def run_operations(self, operation: Callable[[str], object], names: Iterable[str]) -> None:
        """Call `operation` with each of `names`, concurrently if requests have a high latency."""

    @abstractmethod
    def publish_file(self, local_path: str, target: str, staging_path: str) -> None:
        """Create or replace the file `target`, all or nothing, without widening its permissions.

        `staging_path` is a temporary directory in the parent of `target`.
        """

    @abstractmethod
    def replace_directory(self, source: str, target: str) -> None:
        """Rename `source` over the existing `target`, without widening its permissions.

        Requires can_rename_directories(). `source` must be in a temporary directory, which receives
        the replaced files.
        """

    def _replace_by_renames(self, source: str, target: str) -> None:
        """Replace `target` by two renames.

        Between the renames, the old directory has a name that no cleanup removes.
        """
        backup = f"{target}.old-{os.urandom(4).hex()}"
        try:
            self.move_path(target, backup)
            self.move_path(source, target)
        except BaseException as error:
            cause = format_os_error(error) if isinstance(error, OSError) else "interrupted"
            try:
                # On HDFS, a rename onto an existing directory would move the backup into it.
                if self.find_entry(backup):
                    if self.find_entry(target):
                        raise FileExistsError
                    self.move_path(backup, target)
            except OSError:
                raise JobError(
                    f"{cause}; the rollback failed too, so the earlier output is intact in"
                    f" {backup} if that exists, and else in {target}"
                ) from None
            raise
        try:
            # In the temporary directory, a later job removes the backup if this job cannot.
            self.move_path(backup, f"{source}.old")
        except OSError:
            self.discard_directory(backup)
