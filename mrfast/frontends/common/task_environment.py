"""The working directory and the environment variables that Hadoop and mrjob give a task.

Each attempt has its own directory, with symlinks to the job's cache files. The first task that
needs those files copies them, so that no program can modify the user's originals.
"""

import fcntl
import os
import stat
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import NamedTuple

from mrfast import context
from mrfast.errors import UsageError
from mrfast.formats.base import Split
from mrfast.frontends.common.properties import to_environment
from mrfast.frontends.common.substitution import expand_values
from mrfast.storage import get_file_system
from mrfast.tasks.failure import TaskError, TaskFailure, add_error_context
from mrfast.tasks.phases import PhaseContext


class CacheFile(NamedTuple):
    """A file or directory that tasks find under `name`. An archive is extracted to a directory."""

    name: str
    path: str
    is_archive: bool = False


def to_local_path(uri: str) -> str:
    for scheme in ("file://localhost/", "file:///", "file:/"):
        if uri.startswith(scheme):
            return uri[len(scheme) - 1 :]
    return uri


def parse_cache_file(spec: str, *, is_archive: bool = False) -> CacheFile:
    """Parse `spec`, which is PATH or PATH#NAME."""
    path, _, name = to_local_path(spec).partition("#")
    if not os.path.exists(path):
        raise UsageError(f"cannot ship {path} to the tasks: there is no such local file")
    name = name.rstrip("/") or os.path.basename(os.path.abspath(path))
    if "/" in name or name in (os.curdir, os.pardir):
        raise UsageError(f"{spec}: the name after # is {name!r}; expected a file name, not a path")
    return CacheFile(name, os.path.abspath(path), is_archive)


def deduplicate_cache_files(cache_files: Iterable[CacheFile]) -> tuple[CacheFile, ...]:
    by_name: dict[str, CacheFile] = {}
    for cache_file in cache_files:
        if (other := by_name.setdefault(cache_file.name, cache_file)) != cache_file:
            raise UsageError(
                f"{other.path} and {cache_file.path} are both shipped as {cache_file.name};"
                " rename one with PATH#NAME"
            )
    return tuple(by_name.values())


class TaskEnvironment(NamedTuple):
    job_id: str
    cache_files: tuple[CacheFile, ...]
    properties: Mapping[str, str]
    variables: Mapping[str, str]
    # True for Hadoop's file:/a/b; false for mrjob's file://b, which has the user's path.
    has_absolute_uris: bool
    # These paths are also linked, unless a cache file has the same name.
    linked_paths: tuple[str, ...] = ()
    # Whether ${name} is expanded in `properties` and `variables`, as in Hadoop.
    expands_references: bool = False

    def enter_phase(self, phase_context: PhaseContext) -> None:
        """Change this process's working directory and environment variables."""
        directory = _get_task_directory(phase_context)
        if phase_context.role != "combiner":  # a combiner reuses the directory of its mapper
            with add_error_context("shipping the job's files"):
                self._create_task_directory(directory, phase_context.spill_directory)
        properties = {**self.properties, **self._get_task_properties(phase_context)}
        variables = self.variables
        if self.expands_references:
            variables = expand_values(variables, properties)
            properties = expand_values(properties, properties)
        os.chdir(directory)
        os.environ.update(to_environment(properties))
        os.environ.update(PWD=directory, TMPDIR=f"{directory}.tmp")
        os.environ.update(variables)

    def list_task_variables(self, phase_context: PhaseContext) -> list[str]:
        """Return the environment variables of enter_phase() that may differ between tasks."""
        return list(to_environment(self._get_task_properties(phase_context)))

    def check_side_files(self, phase_context: PhaseContext) -> None:
        """Fail the task if the phase wrote files that Hadoop would add to the output."""
        if names := os.listdir(f"{_get_task_directory(phase_context)}.side"):
            raise TaskError(
                TaskFailure(
                    f"the {phase_context.role} wrote {min(names)} into mapreduce_task_output_dir,"
                    " but only its stdout is part of the output"
                )
            )

    def _get_input_uri(self, split: Split) -> str:
        file = getattr(split, "file", None)
        if not get_file_system(split.name).is_local:
            return split.name
        if file and self.has_absolute_uris:
            return f"file:{os.path.normpath(file.path)}"
        return f"file://{split.name}"

    def _create_task_directory(self, directory: str, job_directory: str) -> None:
        for suffix in ("", ".tmp", ".side"):
            os.mkdir(directory + suffix)
        copies = _populate_cache(self.cache_files, job_directory) if self.cache_files else []
        for path in (*copies, *self.linked_paths):
            with suppress(FileExistsError):
                os.symlink(path, os.path.join(directory, os.path.basename(path)))

    def _get_task_properties(self, phase_context: PhaseContext) -> dict[str, str]:
        is_map, directory = phase_context.role != "reducer", _get_task_directory(phase_context)
        task_id = f"{self.job_id}_{'m' if is_map else 'r'}_{phase_context.task_number:06d}"
        properties = {
            "job.id": f"job_{self.job_id}",
            "job.local.dir": directory,
            "task.id": f"task_{task_id}",
            "task.attempt.id": f"attempt_{task_id}_{context.current_task.attempt - 1}",
            "task.ismap": str(is_map).lower(),
            "task.partition": str(phase_context.task_number),
            "task.output.dir": f"{directory}.side",
        }
        for split in phase_context.splits[:1]:
            span = getattr(split, "span", None)
            properties["map.input.file"] = self._get_input_uri(split)
            properties["map.input.start"] = str(span.offset + span.start if span else 0)
            properties["map.input.length"] = str(split.size)
        return {f"mapreduce.{name}": value for name, value in properties.items()}


def generate_job_id() -> str:
    return f"local{int.from_bytes(os.urandom(3))}_0001"


def _get_task_directory(phase_context: PhaseContext) -> str:
    return f"{phase_context.spill_path}.task"


def _populate_cache(cache_files: Iterable[CacheFile], job_directory: str) -> list[str]:
    """Copy `cache_files` unless another task has copied them. Return the paths of the copies."""
    cache_directory = os.path.join(job_directory, "shipped")
    with open(f"{cache_directory}.lock", "wb") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not os.path.exists(cache_directory):
            staging_directory = f"{cache_directory}.{os.urandom(4).hex()}"
            os.mkdir(staging_directory)
            for cache_file in cache_files:
                _copy_cache_file(cache_file, os.path.join(staging_directory, cache_file.name))
            _set_cache_permissions(staging_directory)
            os.rename(staging_directory, cache_directory)
    return [os.path.join(cache_directory, cache_file.name) for cache_file in cache_files]


def _copy_cache_file(cache_file: CacheFile, destination: str) -> None:
    import shutil

    if os.path.isdir(cache_file.path):
        # The job's temporary directories may be inside `cache_file.path`.
        shutil.copytree(cache_file.path, destination, ignore=shutil.ignore_patterns(".mrfast-*"))
    elif cache_file.is_archive:
        try:
            extract_archive(cache_file.path, destination)
        except shutil.ReadError as error:
            raise TaskError(TaskFailure(str(error))) from None
    else:
        shutil.copyfile(cache_file.path, destination)


def extract_archive(path: str, directory: str) -> None:
    import shutil
    import tarfile
    import zipfile

    if tarfile.is_tarfile(path):
        with tarfile.open(path) as archive:
            # The "data" filter would reject the symlinks of a packed virtual environment.
            # Tar_filter exists from Python 3.11.4 on.
            archive.extraction_filter = getattr(tarfile, "tar_filter", None)
            archive.extractall(directory)
    elif zipfile.is_zipfile(path):
        shutil.unpack_archive(path, directory, "zip")
    else:
        raise shutil.ReadError(f"the archive {path} is neither a tar nor a zip file")


def _set_cache_permissions(directory: str) -> None:
    """Make each file executable, since it may be a program, and read-only, since it is shared."""
    for parent, directory_names, file_names in os.walk(directory):
        for name in (*directory_names, *file_names):
            if not os.path.islink(path := os.path.join(parent, name)):
                os.chmod(path, stat.S_IRWXU if os.path.isdir(path) else stat.S_IRUSR | stat.S_IXUSR)
