"""The file system of all URLs. It delegates requests to the Store of each URL's scheme."""

import io
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import BinaryIO

from mrfast.errors import UsageError, format_os_error
from mrfast.storage.file_system import DirectoryEntry, FileStatus, FileSystem
from mrfast.storage.remote import inputs
from mrfast.storage.remote.commit_marker import check_input_directory, resolve_committed_url
from mrfast.storage.remote.concurrency import run_concurrently
from mrfast.storage.remote.stores import check_url, get_store
from mrfast.storage.remote.temporary_directory import RemoteTemporaryDirectory


class RemoteFileSystem(FileSystem):
    is_local = False

    def normalize_path(self, path: str) -> str:
        return check_url(path)

    def to_absolute(self, path: str) -> str:
        return path

    def to_uri(self, path: str) -> str:
        return path

    def split_root(self, path: str) -> tuple[str, str]:
        scheme, _, rest = path.partition("://")
        authority, _, key = rest.partition("/")
        return f"{scheme}://{authority}/", key

    def resolve_output_path(self, name: str) -> str:
        url = check_url(name)
        if not self.split_root(url)[1]:
            raise UsageError(f"the output {url} is the root of its store; expected a path below it")
        return url

    def find_entry(self, path: str) -> DirectoryEntry | None:
        return get_store(path).find_entry(path)

    def open_reader(self, path: str, buffering: int = -1) -> BinaryIO:
        # An object key may end in a slash.
        url = check_url(path) + path[len(path.rstrip("/")) :]
        return get_store(url).open_reader(url, max(buffering, 0))

    def list_directory(self, path: str) -> list[DirectoryEntry]:
        url = check_url(path)
        check_input_directory(url, entries := get_store(url).list_directory(url))
        return entries

    def find_files(self, pattern: str) -> Iterator[FileStatus]:
        return inputs.find_files(pattern)

    def expand_entry(self, entry: DirectoryEntry) -> Iterator[FileStatus]:
        return inputs.expand_entry(entry)

    def is_unchanged(self, path: str, size: int, identity: tuple[int, int], mtime_ns: int) -> bool:
        return inputs.has_status(path, size, identity[1], mtime_ns)

    def get_file_key(self, path: str, size: int, identity: tuple[int, int] | None) -> Hashable:
        # The key omits the host, since one store may have several host names.
        return self.split_root(path)[1], size

    def get_hosts(self, path: str, start: int, end: int) -> set[str]:
        return get_store(path).get_hosts(path, start, end)

    def resolve_output(self, path: str) -> str:
        try:
            return resolve_committed_url(path)
        except OSError as error:
            raise UsageError(f"cannot read {format_os_error(error)}") from None

    def is_readable(self, path: str) -> bool:
        return bool(get_store(path).stat(path))

    def can_rename_directories(self, path: str) -> bool:
        return get_store(path).renames_directories

    def is_writable(self, path: str) -> bool:
        return True  # a store reports a denial only in its reply to a write

    def write_file(self, path: str, source: BinaryIO) -> None:
        get_store(path).upload_file(source, path)

    def create_if_absent(self, path: str) -> bool:
        if is_absent := self.find_entry(path) is None:
            self.write_file(path, io.BytesIO())
        return is_absent

    def move_from_local(self, local_path: str, path: str) -> None:
        with open(local_path, "rb") as file:
            self.write_file(path, file)

    def remove_temporary_file(self, path: str) -> None:
        get_store(path).discard_path(path)

    def create_directory(self, path: str) -> None:
        get_store(path).create_directory(path)

    def create_temporary_directory(self, parent: str) -> RemoteTemporaryDirectory:
        return RemoteTemporaryDirectory(parent)

    def discard_directory(self, path: str) -> None:
        get_store(path).discard_path(path, is_directory=True)

    def move_path(self, source: str, target: str) -> None:
        get_store(target).move_path(source, target)

    def run_operations(self, operation: Callable[[str], object], names: Iterable[str]) -> None:
        run_concurrently(operation, names)

    def publish_file(self, local_path: str, target: str, staging_path: str) -> None:
        store = get_store(target)
        if store.has_atomic_upload:
            self.move_from_local(local_path, target)
            return
        self.move_from_local(local_path, staged_url := f"{staging_path}/output")
        if store.renames_directories and store.find_entry(target):
            store.copy_permissions(target, staged_url)
        try:
            store.replace_file(staged_url, target)
        except FileExistsError:
            self._replace_by_renames(staged_url, target)

    def replace_directory(self, source: str, target: str) -> None:
        get_store(target).copy_permissions(target, source)
        self._replace_by_renames(source, target)
