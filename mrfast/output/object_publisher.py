"""Replaces a directory on a store that cannot rename one, without endangering the earlier output.

No sequence of single-object requests replaces several objects atomically. So a commit is a
transaction with an undo log:

1. Copy the earlier output to a backup directory.
2. Rewrite its _SUCCESS files in place, to confirm that a rollback could restore them.
3. Write a commit marker, which names the backup, into each directory.
4. Remove _SUCCESS. From here on, no reader accepts the directory.
5. Overwrite the other files, and remove the obsolete ones. A failed write changes nothing.
6. Write _SUCCESS, which is the commit point.
7. Remove the markers and the backup.

If steps 4 to 6 fail, the files that changed are restored from the backup. If that fails too, or the
process is killed, the markers and the backup remain: mrfast.read opens the backup, and the next
commit reuses it instead of running steps 1 and 2.
"""

import posixpath
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from itertools import filterfalse, groupby

from mrfast.errors import JobError, format_os_error
from mrfast.output.publisher import OutputContents, Publisher, describe_foreign_file
from mrfast.storage.file_system import SUCCESS_NAME, DirectoryEntry, DirectoryHandle, get_parent
from mrfast.storage.remote.commit_marker import (
    MARKER_NAME,
    CommitMarker,
    describe_incomplete,
    is_incomplete,
    read_marker,
    write_marker,
)
from mrfast.storage.remote.concurrency import run_concurrently
from mrfast.storage.remote.stores import get_store
from mrfast.storage.shared_names import TEMPORARY_PREFIX


def _list_output_files(url: str) -> dict[str, DirectoryEntry]:
    """Return the files below `url` by relative path, without jobs' temporary directories."""

    def is_content(entry: DirectoryEntry) -> bool:
        return not (entry.is_directory and entry.name.startswith(TEMPORARY_PREFIX))

    store = get_store(url)
    try:
        entries = list(filter(is_content, store.list_directory(url)))
    except FileNotFoundError:
        return {}
    return {
        file.path.removeprefix(f"{url}/"): file
        for entry in entries
        for file in (store.walk_files(entry.path) if entry.is_directory else [entry])
    }


class ObjectPublisher(Publisher):
    """Writes the files one by one at the output URL, in an _ObjectTransaction."""

    def __init__(self, path: str, name: str, overwrite: bool) -> None:
        super().__init__(path, name, overwrite)
        # The files that the last find_conflict() listed.
        self._old_files: Mapping[str, DirectoryEntry] = {}
        self._staging_parent = get_parent(path)

    def create_staging(self) -> DirectoryHandle:
        try:
            return super().create_staging()
        except PermissionError:  # the permission may cover only the output's own prefix
            self._staging_parent = self._path
            return self._file_system.create_temporary_directory(self._path)

    def publish_directory(self, contents: OutputContents, staging_path: str) -> None:
        self._recheck_conflict()
        _ObjectTransaction(self._path, self._staging_parent).run(
            self._old_files, sorted(contents), lambda name: contents[name](f"{self._path}/{name}")
        )

    def _find_old_root(self) -> DirectoryEntry | None:
        """Return the entry at the output path, or None.

        An empty directory is ignored, since few object store tools show empty directories.
        """
        self._old_files = {}
        # The permission for the prefix "out/" does not cover the key "out", which is not modified.
        with suppress(PermissionError):
            if (root := self._file_system.find_entry(self._path)) is None or not root.is_directory:
                return root
        self._old_files = _list_output_files(self._path)
        return DirectoryEntry(self._path, is_directory=True) if self._old_files else None

    def _list_children(self, directory: DirectoryEntry) -> list[DirectoryEntry]:
        """Derive the entries from `_old_files`, without the commit markers."""
        prefix, children = f"{directory.path}/", set()
        for file in self._old_files.values():
            if file.path.startswith(prefix) and file.name != MARKER_NAME:
                name, slash, _ = file.path.removeprefix(prefix).partition("/")
                children.add(DirectoryEntry(prefix + name, is_directory=True) if slash else file)
        return sorted(children)

    def _find_overwrite_conflict(self, root: DirectoryEntry) -> str | None:
        if not is_incomplete(self._old_files):
            return super()._find_overwrite_conflict(root)
        # The report may belong to either output of the unfinished commit; the marker lists both.
        known_names = set(read_marker(self._path).file_names)
        for name in _exclude_markers(self._old_files):
            if name not in known_names:
                return describe_foreign_file(self._name, name)
        return None


class _ObjectTransaction:
    """One commit to `url`. The backup is a child of `backup_parent_url`."""

    def __init__(self, url: str, backup_parent_url: str) -> None:
        self._url = url
        self._store = get_store(url)
        self._backup_name = f"{TEMPORARY_PREFIX}backup-{posixpath.basename(url)}"
        self._new_backup_url = f"{backup_parent_url}/{self._backup_name}"
        self._backup_url: str | None = None
        self._unchanged: Mapping[str, DirectoryEntry] = {}  # files that equal their backup

    def run(
        self,
        old_files: Mapping[str, DirectoryEntry],
        new_names: Collection[str],
        write_file: Callable[[str], None],
    ) -> None:
        """Replace `old_files`. `write_file` writes the new file with the given relative path."""
        old_names = _exclude_markers(old_files)
        names = sorted({*old_names, *new_names})
        directories = sorted({posixpath.dirname(name) for name in (*names, *old_files)})
        is_recovery = is_incomplete(old_files)
        try:
            if is_recovery:
                self._reuse_backup()
            elif old_names:
                self._create_backup(old_names)
            for directory in directories:
                self._write_marker(directory, names)
        except BaseException:
            if not is_recovery:
                self._remove_markers_and_backup(directories)
            raise
        try:
            self._replace_files(old_names, new_names, write_file)
        except BaseException as error:
            cause = format_os_error(error) if isinstance(error, OSError) else "interrupted"
            try:
                self._roll_back()
            except OSError:
                state = describe_incomplete(self._url, self._backup_url)
                raise JobError(f"{cause}; the rollback failed too, so {state}") from None
            self._remove_markers_and_backup(directories)
            raise
        self._remove_markers_and_backup(directories)

    def _create_backup(self, names: Collection[str]) -> None:
        backup_url = self._backup_url = self._new_backup_url
        self._store.remove_directory(backup_url)
        for directory in {posixpath.dirname(name) for name in names}:
            self._store.create_directory(_join_url(backup_url, directory))
        run_concurrently(
            lambda name: self._store.copy_file(f"{self._url}/{name}", f"{backup_url}/{name}"), names
        )
        # On other stores a failed copy could truncate its target, which no marker protects yet.
        if self._store.has_atomic_upload:
            run_concurrently(self._restore_file, filter(_is_success_file, names))
        self._unchanged = _list_output_files(self._url)

    def _reuse_backup(self) -> None:
        backup_url = read_marker(self._url).backup_url
        # The backup is removed later, so accept only the locations that a commit uses.
        parents = self._url, get_parent(self._url)
        if backup_url in [f"{parent}/{self._backup_name}" for parent in parents]:
            self._backup_url = backup_url

    def _write_marker(self, directory: str, names: list[str]) -> None:
        prefix = f"{directory}/" if directory else ""
        marker = CommitMarker(
            self._backup_url and _join_url(self._backup_url, directory),
            [name.removeprefix(prefix) for name in names if name.startswith(prefix)],
        )
        self._store.create_directory(_join_url(self._url, directory))
        write_marker(_join_url(self._url, directory), marker)

    def _replace_files(
        self,
        old_names: Collection[str],
        new_names: Collection[str],
        write_file: Callable[[str], None],
    ) -> None:
        def remove_file(name: str) -> None:
            self._store.remove_file(f"{self._url}/{name}")

        for names in reversed(_group_by_depth(filter(_is_success_file, old_names))):
            run_concurrently(remove_file, names)
        run_concurrently(write_file, filterfalse(_is_success_file, new_names))
        run_concurrently(remove_file, filterfalse(_is_success_file, {*old_names} - {*new_names}))
        for names in _group_by_depth(filter(_is_success_file, new_names)):
            run_concurrently(write_file, names)

    def _roll_back(self) -> None:
        """Restore only the files that changed, since a write that failed may fail again."""
        current = _list_output_files(self._url)
        backup = _list_output_files(self._backup_url) if self._backup_url else {}
        changed = {
            name
            for name in _exclude_markers({*current, *backup})
            if name not in current or current[name] != self._unchanged.get(name)
        }
        if not all(map(_is_success_file, changed)):
            # A new _SUCCESS has the size and the ETag of the old _SUCCESS, and possibly its
            # modification time.
            changed |= set(filter(_is_success_file, current))
        self._replace_files(changed & current.keys(), changed & backup.keys(), self._restore_file)

    def _restore_file(self, name: str) -> None:
        self._store.copy_file(f"{self._backup_url}/{name}", f"{self._url}/{name}")

    def _remove_markers_and_backup(self, directories: Iterable[str]) -> None:
        for directory in directories:
            self._store.discard_path(f"{_join_url(self._url, directory)}/{MARKER_NAME}")
        if self._backup_url:
            self._store.discard_path(self._backup_url, is_directory=True)


def _join_url(url: str, directory: str) -> str:
    return f"{url}/{directory}" if directory else url


def _exclude_markers(names: Iterable[str]) -> list[str]:
    return [name for name in names if posixpath.basename(name) != MARKER_NAME]


def _is_success_file(name: str) -> bool:
    return posixpath.basename(name) == SUCCESS_NAME


def _group_by_depth(names: Iterable[str]) -> list[list[str]]:
    """Return the deepest paths first, so that a named output is committed before its parent."""

    def get_depth(name: str) -> int:
        return name.count("/")

    deepest_first = sorted(names, key=get_depth, reverse=True)
    return [list(group) for _, group in groupby(deepest_first, get_depth)]
