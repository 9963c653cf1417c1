"""One file-system interface for local paths and URLs.

get_file_system() selects the implementation. RemoteFileSystem is imported only for a URL.
"""

import os
from typing import BinaryIO

from mrfast.storage.file_system import DirectoryEntry, FileSystem
from mrfast.storage.local import LocalFileSystem

_LOCAL_FILE_SYSTEM = LocalFileSystem()


def get_file_system(path: str) -> FileSystem:
    """Return the file system of the local path or URL `path`. This opens no connection."""
    if "://" not in path or path.startswith("://") or "/" in path.partition("://")[0]:
        return _LOCAL_FILE_SYSTEM
    from mrfast.storage.remote.file_system import RemoteFileSystem

    return RemoteFileSystem()


def open_reader(path: str, buffering: int = -1) -> BinaryIO:
    return get_file_system(path).open_reader(path, buffering)


def list_directory(path: str) -> list[DirectoryEntry]:
    return get_file_system(path).list_directory(path)


def resolve_output(path: str) -> str:
    return get_file_system(path).resolve_output(path)


def remove_temporary_file(path: str | bytes) -> None:
    path = os.fsdecode(path)
    get_file_system(path).remove_temporary_file(path)
