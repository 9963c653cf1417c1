"""The destinations of a job's output. No part is visible at a destination until all parts are
complete.

Tasks write parts into a staging directory. DirectoryOutput has one commit protocol for all file
systems: check the existing output, stage the parts, list the new contents, check again, and
publish. Only its Publisher depends on whether the file system can rename a directory.
"""

import errno
import io
import os
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from typing import Any, BinaryIO

from mrfast._native.callbacks.runs import Run
from mrfast.errors import JobError, UsageError, add_path_to_errors, format_os_error
from mrfast.formats.base import OutputFormat
from mrfast.formats.files import InputFile
from mrfast.formats.pairs import PairOutput
from mrfast.job.spec import MAIN_OUTPUT
from mrfast.output import report_file
from mrfast.output.concatenation import concatenate_in_place, concatenate_to_stream
from mrfast.output.publisher import OutputContents, Publisher, RenamePublisher
from mrfast.output.report_file import JobSummary
from mrfast.output.results import OutputManifest
from mrfast.storage import get_file_system
from mrfast.storage.file_system import SUCCESS_NAME, DirectoryHandle, get_parent
from mrfast.storage.temporary_directory import TemporaryDirectory
from mrfast.tasks import bad_records
from mrfast.tasks.base import OutputPart


class Destination(ABC):
    """The driver calls setup_job(), commit_job() if the job succeeds, and always cleanup_job()."""

    concatenates_parts = True

    def __init__(self) -> None:
        self._staging_directories: list[DirectoryHandle] = []

    def select_formats(self, requested: dict[str, OutputFormat]) -> Mapping[str, OutputFormat]:
        """Return the format that tasks write for each output name in `requested`."""
        if self.concatenates_parts and len(requested) > 1:
            raise UsageError("a job with named_outputs needs an output directory; pass one with -o")
        return requested

    def setup_job(self, inputs: Sequence[InputFile], tmp_dir: str) -> str:
        """Validate the destination, and return the directory in which tasks write their parts.

        `tmp_dir` is the local directory for temporary files. Raises UsageError.
        """
        return self._register_staging(TemporaryDirectory(tmp_dir))

    @abstractmethod
    def commit_job(self, parts: Sequence[OutputPart], summary: JobSummary) -> None:
        """Publish the output. `parts` are those of the main output."""

    def cleanup_job(self) -> None:
        self.remove_staging()

    def remove_staging(self) -> None:
        for directory in reversed(self._staging_directories):
            directory.cleanup()
        self._staging_directories = []

    def _register_staging(self, directory: DirectoryHandle) -> str:
        """Keep `directory` until remove_staging(), and return its path."""
        self._staging_directories.append(directory)
        return directory.path


class TemporaryOutput(Destination):
    """Runs of typed pairs for a Result. They last until remove_staging() or garbage collection."""

    concatenates_parts = False

    def __init__(self) -> None:
        super().__init__()
        self.runs: list[Run] = []
        self.named_runs: dict[str, list[Run]] = {}
        self.directory = ""

    def select_formats(self, requested: dict[str, OutputFormat]) -> Mapping[str, OutputFormat]:
        return dict.fromkeys(requested, PairOutput())

    def commit_job(self, parts: Sequence[OutputPart], summary: JobSummary) -> None:
        for name, manifest in summary.outputs.items():
            self.named_runs[name] = [part.run for part in manifest.parts if part.run is not None]
        self.runs = self.named_runs.pop(MAIN_OUTPUT)
        self.directory = os.path.dirname(parts[0].path)
        if summary.bad_record_paths:
            bad_records.save_entries(summary.bad_record_paths, self.directory)

    def cleanup_job(self) -> None:
        if not self.runs:
            self.remove_staging()


class StreamOutput(Destination):
    """Concatenates the parts to an open `file`, such as stdout. The commit closes `file`."""

    def __init__(self, file: BinaryIO, name: str = "stdout") -> None:
        super().__init__()
        self._file = file
        self._name = name

    def commit_job(self, parts: Sequence[OutputPart], summary: JobSummary) -> None:
        # From Python 3.13 on, a failed flush is reported a second time if the file stays open.
        with add_path_to_errors(self._name), self._file:
            concatenate_to_stream((part.path for part in parts), self._file)


class _PathOutput(Destination):
    """An output at the local path or URL `name`, which is staged on the same file system."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self._name = name
        self._file_system = get_file_system(name)
        self._path = self._file_system.resolve_output_path(name)
        self._staging_path = self._tmp_dir = ""  # set by setup_job()

    def setup_job(self, inputs: Sequence[InputFile], tmp_dir: str) -> str:
        self._tmp_dir = tmp_dir
        try:
            self._check_existing(inputs)
        except OSError as error:
            raise UsageError(f"cannot write {format_os_error(error)}") from None
        try:
            self._staging_path = self._register_staging(self._create_staging())
        except OSError as error:
            raise UsageError(f"cannot write {self._name}: {error.strerror}") from None
        return self._staging_path

    @abstractmethod
    def _check_existing(self, inputs: Sequence[InputFile]) -> None:
        """Raise UsageError if the output path exists and must not be replaced."""

    @abstractmethod
    def _create_staging(self) -> DirectoryHandle: ...

    def _create_local_staging(self) -> str:
        """Return a directory on this machine from which files can be moved to the output."""
        if self._file_system.is_local:
            return self._staging_path
        return self._register_staging(TemporaryDirectory(self._tmp_dir))


class FileOutput(_PathOutput):
    """Concatenates the parts into one regular file, which may replace any file, even an input."""

    def setup_job(self, inputs: Sequence[InputFile], tmp_dir: str) -> str:
        super().setup_job(inputs, tmp_dir)
        return self._create_local_staging()

    def _check_existing(self, inputs: Sequence[InputFile]) -> None:
        if (existing := self._file_system.find_entry(self._path)) is None:
            return
        if existing.is_directory or not self._file_system.is_writable(self._path):
            code = errno.EISDIR if existing.is_directory else errno.EACCES
            raise UsageError(f"cannot write {self._name}: {os.strerror(code)}")

    def _create_staging(self) -> DirectoryHandle:
        return self._file_system.create_temporary_directory(get_parent(self._path))

    def commit_job(self, parts: Sequence[OutputPart], summary: JobSummary) -> None:
        first_path, *other_paths = (part.path for part in parts)
        try:
            concatenate_in_place(first_path, other_paths)
        except OSError as error:
            raise JobError(f"{self._name}: {error.strerror}") from None
        self._file_system.publish_file(first_path, self._path, self._staging_path)


class DirectoryOutput(_PathOutput):
    """A directory with part-00000 and so on, _report.json and _SUCCESS.

    Each named output has its own subdirectory of that form, so that no reader mixes their parts.
    """

    concatenates_parts = False

    def __init__(self, name: str, overwrite: bool) -> None:
        super().__init__(name)
        self._overwrite = overwrite

    @cached_property
    def _publisher(self) -> Publisher:
        if self._file_system.can_rename_directories(self._path):
            return RenamePublisher(self._path, self._name, self._overwrite)
        from mrfast.output.object_publisher import ObjectPublisher

        return ObjectPublisher(self._path, self._name, self._overwrite)

    def _check_existing(self, inputs: Sequence[InputFile]) -> None:
        if conflict := self._publisher.find_conflict():
            raise UsageError(conflict)
        get_key = self._file_system.get_file_key
        old_keys = {get_key(old.path, old.size, None) for old in self._publisher.list_old_files()}
        for file in inputs if old_keys else ():
            if get_key(file.path, file.size, file.identity) in old_keys:
                raise UsageError(f"the output {self._name} contains the input {file.name}")

    def _create_staging(self) -> DirectoryHandle:
        return self._publisher.create_staging()

    def commit_job(self, parts: Sequence[OutputPart], summary: JobSummary) -> None:
        self._publisher.publish_directory(self._list_contents(summary), self._staging_path)

    def _list_contents(self, summary: JobSummary) -> OutputContents:
        if len(summary.outputs) == 1:
            contents = self._list_output(summary, summary.outputs[MAIN_OUTPUT])
        else:
            contents = self._list_metadata(summary, list(summary.outputs), {"named": True})
            for output_name, manifest in summary.outputs.items():
                for name, write_file in self._list_output(summary, manifest).items():
                    contents[f"{output_name}/{name}"] = write_file
        if summary.bad_record_paths:
            directory = self._create_local_staging()
            bad_records.save_entries(summary.bad_record_paths, directory)
            path = os.path.join(directory, bad_records.FILE_NAME)
            contents[bad_records.FILE_NAME] = partial(self._file_system.move_from_local, path)
        return contents

    def _list_output(self, summary: JobSummary, manifest: OutputManifest) -> OutputContents:
        parts: OutputContents = {
            f"part-{index:05d}{manifest.suffix}": partial(self._file_system.move_path, part.path)
            for index, part in enumerate(manifest.parts)
        }
        return parts | self._list_metadata(summary, list(parts), manifest.metadata)

    def _list_metadata(
        self, summary: JobSummary, part_names: Sequence[str], metadata: Mapping[str, Any]
    ) -> OutputContents:
        report = report_file.serialize_report(summary, part_names, metadata)
        return {
            report_file.FILE_NAME: partial(self._file_system.write_file, source=io.BytesIO(report)),
            SUCCESS_NAME: partial(self._file_system.write_file, source=io.BytesIO()),
        }
