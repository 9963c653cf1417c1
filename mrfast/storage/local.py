"""The file system of this machine."""

import errno
import os
import stat
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import suppress
from typing import BinaryIO

from mrfast._native import _core
from mrfast.errors import add_path_to_errors
from mrfast.storage import local_inputs
from mrfast.storage.file_system import UNKNOWN_SIZE, DirectoryEntry, FileStatus, FileSystem
from mrfast.storage.temporary_directory import TemporaryDirectory, remove_tree

_COPY_BYTES = 1 << 20


class LocalFileSystem(FileSystem):
    is_local = True

    def normalize_path(self, path: str) -> str:
        return os.path.expanduser(path)

    def to_absolute(self, path: str) -> str:
        return os.path.abspath(path)

    def to_uri(self, path: str) -> str:
        return f"file:{os.path.abspath(path)}"

    def split_root(self, path: str) -> tuple[str, str]:
        return "/" if path.startswith("/") else "", path.lstrip("/")

    def resolve_output_path(self, name: str) -> str:
        return os.path.realpath(name)

    def find_entry(self, path: str) -> DirectoryEntry | None:
        try:
            status = os.stat(path)
        except OSError:
            # Ignore errors, as os.path.exists() does; creating `path` reports the cause.
            return None
        return DirectoryEntry(path, stat.S_ISDIR(status.st_mode), status.st_size)

    def open_reader(self, path: str, buffering: int = -1) -> BinaryIO:
        return open(path, "rb", buffering)

    def list_directory(self, path: str) -> list[DirectoryEntry]:
        with os.scandir(path) as entries:
            return sorted(
                DirectoryEntry(entry.path, entry.is_dir(), UNKNOWN_SIZE) for entry in entries
            )

    def find_files(self, pattern: str) -> Iterator[FileStatus]:
        return local_inputs.find_files(pattern)

    def expand_entry(self, entry: DirectoryEntry) -> Iterator[FileStatus]:
        return local_inputs.walk_files(entry.path, os.getcwd())

    def is_unchanged(self, path: str, size: int, identity: tuple[int, int], mtime_ns: int) -> bool:
        return local_inputs.has_status(path, size, identity[1], mtime_ns)

    def get_file_key(self, path: str, size: int, identity: tuple[int, int] | None) -> Hashable:
        return identity or local_inputs.get_identity(os.stat(path))

    def get_hosts(self, path: str, start: int, end: int) -> set[str]:
        return set()

    def resolve_output(self, path: str) -> str:
        return path

    def is_readable(self, path: str) -> bool:
        return os.access(path, os.R_OK)

    def can_rename_directories(self, path: str) -> bool:
        return True

    def is_writable(self, path: str) -> bool:
        return os.access(path, os.W_OK)

    def write_file(self, path: str, source: BinaryIO) -> None:
        with add_path_to_errors(path), open(path, "xb") as file:
            while block := source.read(_COPY_BYTES):
                file.write(block)

    def create_if_absent(self, path: str) -> bool:
        with suppress(FileExistsError), open(path, "xb"):
            return True
        return False

    def move_from_local(self, local_path: str, path: str) -> None:
        os.rename(local_path, path)

    def remove_temporary_file(self, path: str) -> None:
        os.unlink(path)

    def create_directory(self, path: str) -> None:
        os.mkdir(path)

    def create_temporary_directory(self, parent: str) -> TemporaryDirectory:
        os.makedirs(parent, exist_ok=True)
        return TemporaryDirectory(parent)

    def discard_directory(self, path: str) -> None:
        remove_tree(path)

    def move_path(self, source: str, target: str) -> None:
        os.rename(source, target)

    def run_operations(self, operation: Callable[[str], object], names: Iterable[str]) -> None:
        for name in names:
            operation(name)

    def publish_file(self, local_path: str, target: str, staging_path: str) -> None:
        if os.path.exists(target):
            from mrfast.storage.local_permissions import read_permissions, sync_path

            sync_path(local_path, read_permissions(target))
        os.replace(local_path, target)

    def replace_directory(self, source: str, target: str) -> None:
        from mrfast.storage.local_permissions import match_permissions, sync_path

        for path, permissions in match_permissions(source, target):
            sync_path(path, permissions)
        try:
            _core.exchange_paths(os.fsencode(source), os.fsencode(target))
        except OSError as error:
            if error.errno not in (errno.EINVAL, errno.ENOSYS):
                raise
            self._replace_by_renames(source, target)  # NFS has no atomic exchange
        sync_path(os.path.dirname(target))
