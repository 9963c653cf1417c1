"""The exceptions that mrfast raises. Their messages are written for the job's author."""

import os
from typing import NamedTuple

PACKAGE_DIRECTORY = os.path.dirname(__file__) + os.sep


class Diagnostic(NamedTuple):
    """A finding about the job's code. `path` is empty if no source line is the cause."""

    path: str
    line: int
    reason: str

    def __str__(self) -> str:
        location = f"{os.path.basename(self.path)}, line {self.line}: " if self.path else ""
        return location + self.reason


class MrfastError(Exception):
    """The base class of all mrfast errors."""

    def __str__(self) -> str:
        return redact_credentials(super().__str__())


class UsageError(MrfastError, ValueError):
    """The job, its inputs or its options are invalid; no task was run."""


class JobError(MrfastError):
    """The job started and failed. An exception raised by user code is the `__cause__`."""


class JobCancelled(JobError):
    """The job was cancelled and wrote no output."""


class InputError(JobError):
    """The rest of an input is unreadable, so `max_bad_records` cannot skip the error."""

    def __str__(self) -> str:
        return "cannot read {}: {}".format(*self.args) if len(self.args) == 2 else super().__str__()


class RecordError(MrfastError):
    """A record or pair cannot be read, shuffled or written."""


class CorruptDataError(MrfastError):
    """A file that mrfast wrote is corrupt. The message is its path, if known."""


def redact_credentials(text: str) -> str:
    """Replace the passwords and tokens of the URLs in `text` by "..."."""
    if "://" not in text:
        return text
    import re

    for pattern in (
        # A password may contain "/" and "@". Digits before the path are a port.
        r"(://)(?:[^/\s]*:[^/\s]*|[^/\s@:\[]*:(?!\d*/)\S*)(?=@)",
        r"\b((?:https?|s3[an]?|gc?s(?!://anonymous@[^@/]*(?:/|$)))://)[^/\s]+(?=@)",
        r"\b(s3[an]?://)[^/\s]*:\S*(?=@)",
        r"([?&][\w.-]*(?:auth|credential|delegation|key|pass|secret|sig|token)[\w.-]*=)[^&\s'\"]+",
    ):
        text = re.sub(pattern, r"\1...", text, flags=re.IGNORECASE)
    return text


def format_short_repr(item: object, limit: int = 200) -> str:
    """Return `repr(item)`, truncated to `limit` characters for an error message."""
    text = repr(item[:limit] if isinstance(item, str | bytes) else item)
    return text if len(text) <= limit else text[:limit] + "..."


def format_user_traceback(error: BaseException) -> str:
    """Format the traceback of `error` and its causes, with only the frames of user code."""
    import traceback

    internal_prefixes = (PACKAGE_DIRECTORY, "mrfast/_native/", "<frozen ")
    report = traceback.TracebackException.from_exception(error)
    chained: traceback.TracebackException | None = report
    while chained is not None:
        chained.stack[:] = [
            frame for frame in chained.stack if not frame.filename.startswith(internal_prefixes)
        ]
        chained = chained.__cause__ or chained.__context__
    return "".join(report.format()).rstrip()


def format_os_error(error: OSError) -> str:
    """Format `error` as "FILE: CAUSE", like Unix command-line tools."""
    if error.filename is None:
        return error.strerror or str(error)
    return f"{os.fsdecode(error.filename)}: {error.strerror}"


class add_path_to_errors:
    """Adds `path` to an OSError without a file name, such as that of a failed write.

    A new exception is raised, without frames of a library or of contextlib, which
    `format_user_traceback` would classify as user code.
    """

    def __init__(self, path: str) -> None:
        self._path = path

    def __enter__(self) -> None:
        pass

    def __exit__(self, error_type: object, error: BaseException | None, _: object) -> None:
        if isinstance(error, OSError):
            cause = error.strerror or str(error)
            raise OSError(error.errno, cause, error.filename or self._path) from None
