"""The schemes without a dedicated Store, through fsspec's single-path operations."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from typing import Any, BinaryIO

import fsspec

from mrfast.errors import UsageError
from mrfast.storage.file_system import UNKNOWN_SIZE, DirectoryEntry
from mrfast.storage.remote.base import ProgressCallback, Store, read_blocks
from mrfast.storage.remote.retry import SHORT_ATTEMPTS

_TIME_FIELDS = "mtime", "modificationTime", "LastModified", "last_modified", "updated"
_SECRET_OPTION = re.compile("key|password|secret|token|credential|connection_string", re.IGNORECASE)


class FsspecStore(Store):
    def __init__(self, base_url: str) -> None:
        super().__init__(base_url)
        scheme = base_url.partition("://")[0]
        if scheme not in (*fsspec.available_protocols(), *fsspec.registry):
            raise UsageError(f"there is no file system for {scheme}://")
        self._secrets = list(_find_secrets(fsspec.config.conf.get(scheme, {})))
        self._fs, root = self._run_with_retries(
            base_url, lambda: fsspec.url_to_fs(f"{base_url}/"), SHORT_ATTEMPTS
        )
        self._root = root.rstrip("/")

    def _get_path(self, url: str) -> str:
        return str(self._root + url.removeprefix(self.base_url) or "/")

    def _stat_entry(self, url: str) -> DirectoryEntry:
        self._fs.invalidate_cache()
        return _make_entry(url, self._fs.info(self._get_path(url)))

    def _list_entries(self, url: str) -> list[DirectoryEntry]:
        self._fs.invalidate_cache()
        entries = []
        for info in self._fs.ls(path := self._get_path(url), detail=True):
            if info["name"].strip("/") != path.strip("/"):
                child_url = f"{url}/{info['name'].rstrip('/').rpartition('/')[2]}"
                # A listing describes a symbolic link, not its target.
                is_link = info["type"] == "link" or info.get("islink")
                entries.append(
                    self._stat_entry(child_url) if is_link else _make_entry(child_url, info)
                )
            elif info["type"] != "directory" and not info["name"].endswith("/"):
                raise NotADirectoryError
        return entries

    def _list_directory(self, url: str) -> list[DirectoryEntry]:
        return self._run_with_retries(url, lambda: self._list_entries(url))

    def get_size(self, url: str) -> int:
        if (size := super().get_size(url)) == UNKNOWN_SIZE:
            raise UsageError(f"cannot read {url}: its file system does not report a file size")
        return size

    def _read_range(self, url: str, start: int, end: int) -> bytes:
        return bytes(self._fs.cat_file(self._get_path(url), start, end))

    def _upload_file(self, source: BinaryIO, url: str, on_progress: ProgressCallback) -> None:
        with self._fs.open(self._get_path(url), "wb") as target:
            for block in read_blocks(source, on_progress):
                target.write(block)

    def copy_file(self, source_url: str, target_url: str) -> None:
        # The file system does not implement cp_file().
        if type(self._fs).cp_file is fsspec.AbstractFileSystem.cp_file:
            super().copy_file(source_url, target_url)
        else:
            self._copy_on_server(source_url, target_url)

    def _copy_on_server(self, source_url: str, target_url: str) -> None:
        paths = self._get_path(source_url), self._get_path(target_url)
        self._run_with_retries(target_url, lambda: self._fs.cp_file(*paths))

    def move_path(self, source_url: str, target_url: str) -> None:
        # The default mv() expands its paths as patterns, and calls isdir() and exists().
        if type(self._fs).mv is fsspec.AbstractFileSystem.mv:
            self._copy_on_server(source_url, target_url)
        else:
            super().move_path(source_url, target_url)

    def _move_path(self, source_url: str, target_url: str) -> None:
        self._fs.mv(self._get_path(source_url), self._get_path(target_url))

    def _create_directory(self, url: str, private: bool) -> None:
        self._fs.makedirs(self._get_path(url), exist_ok=True)

    def _remove_file(self, url: str) -> None:
        self._fs.rm_file(self._get_path(url))

    def _remove_directory(self, url: str) -> None:
        self._fs.invalidate_cache()
        for info in self._fs.ls(path := self._get_path(url), detail=True):
            if (name := info["name"].rstrip("/")).strip("/") != path.strip("/"):
                is_directory = info["type"] == "directory" and not info.get("islink")
                remove = self._remove_directory if is_directory else self._remove_file
                remove(f"{url}/{name.rpartition('/')[2]}")
        with suppress(FileNotFoundError):  # an object store has no empty directories
            self._fs.rmdir(path)


def _make_entry(url: str, info: Mapping[str, Any]) -> DirectoryEntry:
    if info["type"] == "directory":
        return DirectoryEntry(url, True)
    size = UNKNOWN_SIZE if info["size"] is None else info["size"]
    return DirectoryEntry(url, False, size, _get_modified_time(info))


def _find_secrets(options: Mapping[str, Any]) -> Iterator[str]:
    for name, value in options.items():
        if isinstance(value, Mapping):
            yield from _find_secrets(value)
        elif value and isinstance(value, str) and _SECRET_OPTION.search(name):
            yield value


def _get_modified_time(info: Mapping[str, Any]) -> int:
    field = next((name for name in _TIME_FIELDS if info.get(name)), "")
    timestamp = info.get(field)
    if isinstance(timestamp, datetime):
        return int(timestamp.timestamp()) * 1000  # some stores have milliseconds only in listings
    if isinstance(timestamp, int | float):
        return int(timestamp if field == "modificationTime" else timestamp * 1000)
    return 0
