"""Expands URLs of files, directories and globs into input files, like local_inputs.py."""

import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import cache

from mrfast.errors import UsageError
from mrfast.storage.file_system import UNKNOWN_SIZE, DirectoryEntry, FileStatus, is_hidden
from mrfast.storage.remote.commit_marker import check_input_directory
from mrfast.storage.remote.stores import check_url, get_store

_ListDirectory = Callable[[str], list[DirectoryEntry]]


def find_files(pattern: str) -> Iterator[FileStatus]:
    """Yield the files of a file, directory or pattern. Raises OSError if any request fails."""
    url = check_url(pattern)
    list_directory = cache(get_store(url).list_subdirectory)
    for entry in _resolve_pattern(url, list_directory, is_directory=pattern.endswith("/")):
        yield from _walk_files(entry, list_directory)


def expand_entry(entry: DirectoryEntry) -> Iterator[FileStatus]:
    """Yield the files of an entry from a directory listing."""
    return _walk_files(_fetch_size(entry), get_store(entry.path).list_subdirectory)


def has_status(url: str, size: int, etag_hash: int, mtime_ns: int) -> bool:
    """Return whether the file `url` exists and has this `size`, `etag_hash` and `mtime_ns`.

    A failed request raises an exception.
    """
    entry = get_store(url).find_entry(url)
    if entry is None or entry.is_directory:
        return False
    # Some stores report the time or the ETag only in listings, or only in single-file requests.
    versions = (entry.mtime_ms * 10**6, mtime_ns), (_hash_etag(entry), etag_hash)
    return entry.size == size and not any(new and old and new != old for new, old in versions)


def _hash_etag(entry: DirectoryEntry) -> int:
    return zlib.crc32(entry.etag.encode())


def _walk_files(entry: DirectoryEntry, list_directory: _ListDirectory) -> Iterator[FileStatus]:
    if entry.is_directory:
        children = list_directory(entry.path)
        check_input_directory(entry.path, children)
        for child in children:
            if not is_hidden(child.name):
                yield from _walk_files(_fetch_size(child), list_directory)
    else:
        is_stream = entry.size == UNKNOWN_SIZE
        size, identity = max(entry.size, 0), (0, _hash_etag(entry))
        yield FileStatus(entry.path, entry.path, size, identity, entry.mtime_ms * 10**6, is_stream)


def _fetch_size(entry: DirectoryEntry) -> DirectoryEntry:
    """Return `entry` with its size, which costs a request if the listing had no sizes."""
    is_complete = entry.is_directory or entry.size != UNKNOWN_SIZE
    return entry if is_complete else get_store(entry.path).stat(entry.path)


def _resolve_pattern(
    url: str, list_directory: _ListDirectory, *, is_directory: bool
) -> list[DirectoryEntry]:
    """Return the entry of `url` if it exists, and else the entries that match it as a glob."""
    store = get_store(url)
    components = url.removeprefix(store.base_url).split("/")
    wildcard_indexes = [i for i, part in enumerate(components) if set(part) & set(store.wildcards)]
    if is_directory:
        # An object store may have a file and a directory of the same name.
        with suppress(FileNotFoundError, NotADirectoryError):
            if list_directory(url):
                return [DirectoryEntry(url, True)]
    if not wildcard_indexes:
        return [store.stat(url)]
    if entry := store.find_entry(url):
        return [entry]
    root_url = store.base_url + "/".join(components[: wildcard_indexes[0]])
    pattern = [component for component in components[wildcard_indexes[0] :] if component]
    try:
        list_directory(root_url)
    except (FileNotFoundError, NotADirectoryError):
        matches = set()
    else:
        matches = set(_match_components(root_url, pattern, list_directory))
    if "**" in pattern:  # the files of these directories are matches too
        matches = {entry for entry in matches if not entry.is_directory}
    if not matches:
        raise UsageError(f"no input file matches {url}")
    return [_fetch_size(entry) for entry in sorted(matches)]


def _match_components(
    url: str, pattern: Sequence[str], list_directory: _ListDirectory
) -> Iterator[DirectoryEntry]:
    """Yield the entries below the directory `url` that match the components in `pattern`."""
    component, remainder = pattern[0], pattern[1:]
    if component == "**":
        yield from _match_components(url, remainder or ["*"], list_directory)
        for entry in list_directory(url):
            if entry.is_directory and not is_hidden(entry.name):
                yield from _match_components(entry.path, pattern, list_directory)
        return
    if not remainder:
        check_input_directory(url, list_directory(url))
    for entry in list_directory(url):
        # Only a component that starts like a hidden name matches a hidden name.
        if fnmatchcase(entry.name, component) and is_hidden(entry.name) == is_hidden(component):
            if not remainder:
                yield entry
            elif entry.is_directory:
                yield from _match_components(entry.path, remainder, list_directory)
