"""Google Cloud Storage and native HDFS, through pyarrow.fs."""

from typing import Any, BinaryIO

from pyarrow.fs import FileSelector, FileSystem, FileType

from mrfast.storage.file_system import DirectoryEntry
from mrfast.storage.remote.base import ProgressCallback, Store, read_blocks
from mrfast.storage.remote.retry import SHORT_ATTEMPTS


class ArrowStore(Store):
    def __init__(self, base_url: str) -> None:
        super().__init__(base_url)
        self._fs, root = self._run_with_retries(
            base_url, lambda: FileSystem.from_uri(f"{base_url}/"), SHORT_ATTEMPTS
        )
        self._root = root.rstrip("/")
        self.renames_directories = self._fs.type_name != "gcs"

    def _get_path(self, url: str) -> str:
        return str(self._root + url.removeprefix(self.base_url) or "/")

    def _stat_entry(self, url: str) -> DirectoryEntry:
        info = self._fs.get_file_info(self._get_path(url))
        if info.type != FileType.NotFound:
            return _make_entry(url, info)
        # Arrow's HDFS client reports any I/O error as NotFound, so the parent directory is checked
        # for confirmation.
        parent_url = url.rpartition("/")[0]
        if self.renames_directories and (
            url == self.base_url
            or any(entry.path == url for entry in self._list_entries(parent_url))
        ):
            raise OSError("the file exists, but the request for its status failed")
        raise FileNotFoundError

    def _list_entries(self, url: str) -> list[DirectoryEntry]:
        if not self._stat_entry(url).is_directory:
            raise NotADirectoryError
        infos = self._fs.get_file_info(FileSelector(self._get_path(url)))
        return [
            _make_entry(f"{url}/{info.path.rstrip('/').rpartition('/')[2]}", info) for info in infos
        ]

    def _list_directory(self, url: str) -> list[DirectoryEntry]:
        return self._run_with_retries(url, lambda: self._list_entries(url))

    def _read_range(self, url: str, start: int, end: int) -> bytes:
        with self._fs.open_input_file(self._get_path(url)) as file:
            return bytes(file.read_at(end - start, start))

    def _upload_file(self, source: BinaryIO, url: str, on_progress: ProgressCallback) -> None:
        with self._fs.open_output_stream(self._get_path(url), compression=None) as target:
            for block in read_blocks(source, on_progress):
                target.write(block)

    def copy_file(self, source_url: str, target_url: str) -> None:
        paths = self._get_path(source_url), self._get_path(target_url)
        self._run_with_retries(target_url, lambda: self._fs.copy_file(*paths))

    def move_path(self, source_url: str, target_url: str) -> None:
        (super().move_path if self.renames_directories else self.copy_file)(source_url, target_url)

    def _move_path(self, source_url: str, target_url: str) -> None:
        self._fs.move(self._get_path(source_url), self._get_path(target_url))

    def _create_directory(self, url: str, private: bool) -> None:
        # On an object store, create_dir() would write a marker object for each ancestor.
        if self.renames_directories:
            self._fs.create_dir(self._get_path(url), recursive=True)

    def _remove_file(self, url: str) -> None:
        self._stat_entry(url)
        self._fs.delete_file(self._get_path(url))

    def _remove_directory(self, url: str) -> None:
        self._stat_entry(url)
        self._fs.delete_dir(self._get_path(url))


def _make_entry(url: str, info: Any) -> DirectoryEntry:
    if info.type == FileType.Directory:
        return DirectoryEntry(url, True)
    return DirectoryEntry(url, False, info.size, (info.mtime_ns or 0) // 10**9 * 1000)
