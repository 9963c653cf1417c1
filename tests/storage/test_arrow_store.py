"""The store for hdfs:// and gs://, with Arrow's local file system instead of a server."""

import io
from types import SimpleNamespace

import pytest
from pyarrow.fs import FileInfo, FileType, LocalFileSystem

from mrfast.storage.remote import arrow_store

ROOT = "hdfs://mock"


@pytest.fixture
def store(tmp_path, monkeypatch):
    factory = SimpleNamespace(from_uri=lambda _: (LocalFileSystem(), str(tmp_path)))
    monkeypatch.setattr(arrow_store, "FileSystem", factory)
    return arrow_store.ArrowStore(ROOT)


def test_files_are_written_listed_and_removed(store, tmp_path):
    store.create_directory(f"{ROOT}/a/b")
    store.upload_file(io.BytesIO(b"content"), f"{ROOT}/a/b/x.gz")
    store.copy_file(f"{ROOT}/a/b/x.gz", f"{ROOT}/a/y")
    store.move_path(f"{ROOT}/a", f"{ROOT}/c")
    assert [file.path for file in store.walk_files(ROOT)] == [f"{ROOT}/c/b/x.gz", f"{ROOT}/c/y"]
    assert store.read_range(f"{ROOT}/c/b/x.gz", 1, 4) == b"ont"
    assert store.find_entry(f"{ROOT}/a/b") is None
    with pytest.raises(FileExistsError):
        store.replace_file(f"{ROOT}/c/y", f"{ROOT}/c/b/x.gz")
    for _ in range(2):
        store.remove_file(f"{ROOT}/c/y")
        store.remove_directory(f"{ROOT}/c")
    assert list(tmp_path.iterdir()) == []


def test_error_that_arrow_reports_as_not_found_is_an_error(store, write_file):
    path, local = str(write_file("out", "data")), LocalFileSystem()
    store._fs = SimpleNamespace(
        get_file_info=lambda name: (
            FileInfo(path, FileType.NotFound)
            if isinstance(name, str) and name == path
            else local.get_file_info(name)
        )
    )
    with pytest.raises(OSError, match="the request for its status failed"):
        store.find_entry(f"{ROOT}/out")
