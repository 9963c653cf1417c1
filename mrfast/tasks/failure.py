"""Converts an exception in a task to a picklable failure, with a message for the job's author."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, NamedTuple

from mrfast.errors import (
    CorruptDataError,
    InputError,
    JobError,
    RecordError,
    format_os_error,
    format_short_repr,
    format_user_traceback,
)

if TYPE_CHECKING:
    from mrfast.tasks.exception_transfer import SerializedException


class TaskFailure(NamedTuple):
    message: str
    cause: "SerializedException | None" = None  # the exception that the user's code raised
    corrupt_path: bytes | None = None  # an unreadable temporary file; b"" if its path is unknown

    def to_job_error(self) -> JobError:
        from mrfast.tasks.hints import append_hint

        error = JobError(append_hint(self.message))
        error.__cause__ = self.cause.to_exception() if self.cause else None
        return error


class TaskError(Exception):
    """A failure whose location is known. Enclosing error contexts propagate it unchanged."""

    def __init__(self, failure: TaskFailure) -> None:
        self.failure = failure


@contextmanager
def add_error_context(subject: str, format_location: Callable[[], str] = str) -> Iterator[None]:
    """Convert an exception to a TaskError that names `subject` and `format_location()`."""
    try:
        yield
    except (TaskError, CorruptDataError):
        raise
    except BaseException as error:
        raise TaskError(create_failure(error, f"{subject} failed{format_location()}")) from None


def format_key_location(key: tuple[object, ...]) -> str:
    return f" on key {format_short_repr(key[0])}" if key else ""


def create_failure(error: BaseException, heading: str) -> TaskFailure:
    if isinstance(error, TaskError):
        return error.failure
    if isinstance(error, CorruptDataError):
        subject = f"the temporary file {error}" if str(error) else "a temporary file"
        return TaskFailure(f"{subject} is corrupt or missing", corrupt_path=os.fsencode(str(error)))
    if isinstance(error, InputError):
        return TaskFailure(str(error))
    if isinstance(error, RecordError):
        return TaskFailure(_insert_cause(heading, str(error)))
    try:
        trace = format_user_traceback(error)
    except (OSError, MemoryError):  # with no descriptor or memory left, nothing can be imported
        trace = repr(error)
    if isinstance(error, OSError) and not trace.startswith("Traceback"):
        return TaskFailure(_insert_cause(heading, format_os_error(error)))
    cause = None
    with suppress(OSError, MemoryError):
        from mrfast.tasks.exception_transfer import serialize_exception

        cause = serialize_exception(error)
    return TaskFailure(f"{heading}\n{trace}", cause)


def _insert_cause(heading: str, cause: str) -> str:
    """Append `cause` to the first line of `heading`, before the lines that show the record."""
    first, newline, rest = heading.partition("\n")
    return f"{first}: {cause}{newline}{rest}"
