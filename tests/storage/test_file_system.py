"""The contract of FileSystem, for a local path and for a URL of the same directory."""

import io
import os
import sys

import pytest

from mrfast.storage import get_file_system
from tests.support import run_command

LOCAL_JOB = """
import sys, mrfast
for _ in range(2):
    mrfast.run(mrfast.Job(), "in/*", output="out", overwrite=True)
list(mrfast.read("out"))
print([name for name in sys.modules if name.startswith("mrfast.storage.remote")])
"""


@pytest.fixture(params=["", "local://"], ids=["local", "remote"])
def root(request, tmp_path):
    return f"{request.param}{tmp_path}"


@pytest.mark.parametrize(
    ("path", "is_local"),
    [("a/b", True), ("", True), ("://a", True), ("a/s3://b", True), ("undefined://a", False)],
)
def test_scheme_selects_the_file_system_without_a_connection(path, is_local):
    assert get_file_system(path).is_local == is_local


def test_local_job_does_not_import_remote_storage(write_file, tmp_path):
    write_file("in/a", "a\n")
    process = run_command(sys.executable, "-c", LOCAL_JOB, cwd=tmp_path)
    assert (process.stdout, process.stderr) == (b"[]\n", "")


def test_listing_includes_hidden_files_and_expansion_omits_them(root, write_file):
    for name in ("b/2", "b/_3", "a", ".4"):
        write_file(name, "content")
    file_system = get_file_system(root)
    entries = file_system.list_directory(root)
    assert [(entry.name, entry.is_directory) for entry in entries] == [
        (".4", False),
        ("a", False),
        ("b", True),
    ]
    assert [file.path for file in file_system.find_files(root)] == [f"{root}/a", f"{root}/b/2"]
    assert [file.size for file in file_system.expand_entry(entries[2])] == [len("content")]


def test_resized_or_removed_file_is_changed(root, write_file):
    local_path, file_system = write_file("a", "old"), get_file_system(root)
    (file,) = file_system.find_files(f"{root}/a")
    status = file.path, file.size, file.identity, file.mtime_ns
    assert file_system.is_unchanged(*status)
    local_path.write_text("longer")
    assert not file_system.is_unchanged(*status)
    local_path.unlink()
    assert not file_system.is_unchanged(*status)


def test_create_if_absent_preserves_an_existing_file(root):
    file_system = get_file_system(root)
    file_system.write_file(f"{root}/a", io.BytesIO(b"content"))
    assert [file_system.create_if_absent(f"{root}/{name}") for name in "abb"] == [
        False,
        True,
        False,
    ]
    with file_system.open_reader(f"{root}/a") as file:
        assert file.read() == b"content"


def test_temporary_directory_is_removed_with_its_contents(root, tmp_path):
    file_system = get_file_system(root)
    directory = file_system.create_temporary_directory(f"{root}/parent")
    file_system.write_file(f"{directory.path}/a", io.BytesIO())
    assert file_system.find_entry(directory.path).is_directory
    directory.cleanup()
    assert os.listdir(tmp_path / "parent") == []
