"""Decides whether an output directory may be replaced, and makes the new directory visible."""

import errno
import posixpath
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator

from mrfast.errors import JobError
from mrfast.output import report_file
from mrfast.storage import get_file_system
from mrfast.storage.file_system import SUCCESS_NAME, DirectoryEntry, DirectoryHandle, get_parent
from mrfast.tasks import bad_records

# Maps the relative path of each new file to a function that writes that file at a given path.
OutputContents = dict[str, Callable[[str], None]]

_METADATA_NAMES = SUCCESS_NAME, report_file.FILE_NAME, bad_records.FILE_NAME


class Publisher(ABC):
    """Publishes one directory at `path`, which messages call `name`."""

    def __init__(self, path: str, name: str, overwrite: bool) -> None:
        self._file_system = get_file_system(path)
        self._path = path
        self._name = name
        self._overwrite = overwrite
        # The entry that the last find_conflict() found.
        self._old_root: DirectoryEntry | None = None

    def find_conflict(self) -> str | None:
        """Inspect the output path, and return an error message if it must not be replaced."""
        self._old_root = self._find_old_root()
        if self._old_root is None:
            return None
        if not self._overwrite:
            return f"the output {self._name} exists; choose another path, or pass --overwrite"
        return self._find_overwrite_conflict(self._old_root)

    def list_old_files(self) -> list[DirectoryEntry]:
        """Return the files of the earlier output. find_conflict() must have returned None."""
        return [entry for entry in self._walk_tree(self._old_root) if not entry.is_directory]

    def create_staging(self) -> DirectoryHandle:
        """Create a sibling of the output, since a rename works only within one file system."""
        return self._file_system.create_temporary_directory(get_parent(self._path))

    @abstractmethod
    def publish_directory(self, contents: OutputContents, staging_path: str) -> None:
        """Make all of `contents` visible, or else raise and preserve the earlier output."""

    @abstractmethod
    def _find_old_root(self) -> DirectoryEntry | None:
        """Return the file or directory at the output path, if there is one."""

    @abstractmethod
    def _list_children(self, directory: DirectoryEntry) -> list[DirectoryEntry]:
        """Return the entries of a `directory` of the earlier output, sorted by path."""

    def _recheck_conflict(self) -> None:
        """Raise JobError if the output path has become protected, for example by another job's
        commit.
        """
        if conflict := self.find_conflict():
            raise JobError(conflict) from None

    def _find_overwrite_conflict(self, root: DirectoryEntry) -> str | None:
        is_empty = root.is_directory and not self._list_children(root)
        return None if is_empty else self._find_foreign_file(root, self._name)

    def _find_foreign_file(self, directory: DirectoryEntry, name: str) -> str | None:
        """Return an error message if `directory` contains anything that no job wrote."""
        children = self._list_children(directory) if directory.is_directory else []
        reports = [c for c in children if c.name == report_file.FILE_NAME and not c.is_directory]
        if not reports or (part_names := report_file.load_part_names(reports[0].path)) is None:
            return f"{name} is not an mrfast output, so --overwrite does not replace it"
        for child in children:
            if child.name not in part_names and child.name not in _METADATA_NAMES:
                return describe_foreign_file(name, child.name or "/")
            child_name = posixpath.join(name, child.name)
            if child.is_directory and (conflict := self._find_foreign_file(child, child_name)):
                return conflict
        return None

    def _walk_tree(self, root: DirectoryEntry | None) -> Iterator[DirectoryEntry]:
        """Yield `root` and all entries below it."""
        if root is not None:
            yield root
            for child in self._list_children(root) if root.is_directory else ():
                yield from self._walk_tree(child)


class RenamePublisher(Publisher):
    """Assembles the directory in the staging directory, and renames it to the output path."""

    def __init__(self, path: str, name: str, overwrite: bool) -> None:
        super().__init__(path, name, overwrite)
        # The listings of one find_conflict() call, by path.
        self._listings: dict[str, list[DirectoryEntry]] = {}

    def publish_directory(self, contents: OutputContents, staging_path: str) -> None:
        file_system, new_path = self._file_system, f"{staging_path}/output"
        for directory in sorted({get_parent(f"{new_path}/{name}") for name in contents}):
            file_system.create_directory(directory)
        file_system.run_operations(lambda name: contents[name](f"{new_path}/{name}"), contents)
        self._recheck_conflict()
        if self._old_root is not None:
            file_system.replace_directory(new_path, self._path)
            return
        try:
            file_system.move_path(new_path, self._path)
        except OSError as error:
            if error.errno in (errno.EEXIST, errno.ENOTEMPTY, errno.ENOTDIR):
                self._recheck_conflict()
            raise JobError(f"{self._name}: {error.strerror}") from None

    def _find_old_root(self) -> DirectoryEntry | None:
        self._listings.clear()
        return self._file_system.find_entry(self._path)

    def _list_children(self, directory: DirectoryEntry) -> list[DirectoryEntry]:
        if directory.path not in self._listings:
            self._listings[directory.path] = self._file_system.list_directory(directory.path)
        return self._listings[directory.path]

    def _find_overwrite_conflict(self, root: DirectoryEntry) -> str | None:
        if conflict := super()._find_overwrite_conflict(root):
            return conflict
        # A read-only directory cannot be moved or emptied, and its replacement would get its mode.
        for entry in self._walk_tree(root):
            if entry.is_directory and not self._file_system.is_writable(entry.path):
                return f"cannot overwrite {self._name}: no write permission on {entry.path}"
        return None


def describe_foreign_file(directory_name: str, file_name: str) -> str:
    return (
        f"{directory_name} contains {file_name}, which mrfast did not write, so --overwrite does"
        " not replace the output"
    )
