"""The file that marks a directory on an object store while a commit replaces its contents.

The directory is incomplete exactly if it has this marker and no _SUCCESS. The marker names the
backup of the earlier output. mrfast/output/object_publisher.py describes the protocol.
"""

import io
import json
from collections.abc import Collection, Iterable
from contextlib import suppress
from typing import NamedTuple

from mrfast.errors import UsageError
from mrfast.storage.file_system import SUCCESS_NAME, DirectoryEntry
from mrfast.storage.remote.stores import get_store

MARKER_NAME = "_COMMITTING.json"


class CommitMarker(NamedTuple):
    backup_url: str | None  # None if there was no earlier output
    file_names: list[str]  # the relative paths that the earlier and the new output use


def is_incomplete(entry_names: Collection[str]) -> bool:
    return MARKER_NAME in entry_names and SUCCESS_NAME not in entry_names


def write_marker(directory_url: str, marker: CommitMarker) -> None:
    content = json.dumps({"backup_url": marker.backup_url, "file_names": marker.file_names})
    get_store(directory_url).upload_file(
        io.BytesIO(content.encode()), f"{directory_url}/{MARKER_NAME}"
    )


def read_marker(directory_url: str) -> CommitMarker:
    url = f"{directory_url}/{MARKER_NAME}"
    with get_store(url).open_reader(url) as file:
        content = file.read()
    try:
        fields = json.loads(content)
        backup_url = fields["backup_url"] and str(fields["backup_url"])
        return CommitMarker(backup_url, list(map(str, fields["file_names"])))
    except (ValueError, LookupError, TypeError):
        raise UsageError(f"{directory_url} is incomplete, and {url} is corrupt") from None


def describe_incomplete(directory_url: str, backup_url: str | None) -> str:
    message = f"{directory_url} is incomplete, because a job has not finished committing it"
    return f"{message}; the earlier output is intact in {backup_url}" if backup_url else message


def check_input_directory(url: str, entries: Iterable[DirectoryEntry]) -> None:
    """Raise UsageError if the directory's `entries` may be a mixture of two outputs."""
    if is_incomplete({entry.name for entry in entries}):
        raise UsageError(f"the input {describe_incomplete(url, read_marker(url).backup_url)}")


def resolve_committed_url(directory_url: str) -> str:
    """Return the URL of the last committed output: `directory_url`, or its backup."""
    store = get_store(directory_url)
    if store.renames_directories:
        return directory_url
    with suppress(FileNotFoundError, NotADirectoryError):
        store.get_size(f"{directory_url}/{SUCCESS_NAME}")
        return directory_url
    with suppress(FileNotFoundError, NotADirectoryError):
        backup_url = read_marker(directory_url).backup_url
        if backup_url is None or not backup_url.startswith(f"{store.base_url}/"):
            raise UsageError(describe_incomplete(directory_url, backup_url))
        return backup_url
    return directory_url
