"""The temporary directories of one job."""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from typing import NamedTuple

from mrfast.errors import UsageError
from mrfast.formats.files import InputFile
from mrfast.output.committer import Destination
from mrfast.storage import get_file_system
from mrfast.storage.file_system import DirectoryHandle
from mrfast.system import machine


class JobDirectories(NamedTuple):
    local_directory: str  # on this machine
    spill_directory: str  # `local_directory`, unless --tmp-dir is a URL
    commit_directory: str  # the destination commits the parts in this directory
    # Tasks write parts here. This directory equals `commit_directory`, unless only the spills are
    # remote.
    staging_directory: str


def create_job_directories(
    tmp_dir: str | None, destination: Destination, inputs: Sequence[InputFile], cleanup: ExitStack
) -> JobDirectories:
    """Create the directories, set up `destination`, and register their removal with `cleanup`."""
    local = create_local_temporary_directory(tmp_dir)
    cleanup.callback(local.cleanup)
    cleanup.callback(destination.cleanup_job)
    commit_path = destination.setup_job(inputs, os.path.dirname(local.path))
    if not tmp_dir or get_file_system(tmp_dir).is_local:
        return JobDirectories(local.path, local.path, commit_path, commit_path)
    spills = _create_temporary_directory(tmp_dir)
    cleanup.callback(spills.cleanup)
    staging_path = spills.path if get_file_system(commit_path).is_local else commit_path
    return JobDirectories(local.path, spills.path, commit_path, staging_path)


def create_local_temporary_directory(tmp_dir: str | None) -> DirectoryHandle:
    """Create a directory in `tmp_dir`, or in the default location if that is None or a URL."""
    if not tmp_dir or not get_file_system(tmp_dir).is_local:
        tmp_dir = machine.find_spill_directory()
    return _create_temporary_directory(tmp_dir)


def _create_temporary_directory(parent: str) -> DirectoryHandle:
    try:
        return get_file_system(parent).create_temporary_directory(parent)
    except OSError as error:
        raise UsageError(f"cannot write temporary files in {parent}: {error.strerror}") from None
