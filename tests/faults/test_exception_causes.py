"""`JobError.__cause__` has the class name and message of the exception that the job raised."""

import json
import subprocess
import threading
import urllib.error

import pytest

import mrfast


class FormattedError(Exception):
    def __init__(self, line_number):
        super().__init__(f"bad line {line_number}")


class FieldError(ValueError):
    def __init__(self, field, *, reason):
        super().__init__(f"{field}: {reason}")
        self.field = field


class LockError(KeyError):
    def __init__(self):
        self.lock = threading.Lock()

    def __str__(self):
        return f"locked: {self.lock.locked()}"


class PathError(OSError):
    def __init__(self, path):
        super().__init__(2, "missing", path)


class UnreducibleError(Exception):
    def __reduce__(self):
        raise RuntimeError


@pytest.mark.parametrize(
    "run_job", [mrfast.run, lambda *arguments: mrfast.submit(*arguments).result()]
)
@pytest.mark.parametrize(
    "create_error",
    [
        lambda: FormattedError(3),
        lambda: FieldError("age", reason="negative"),
        LockError,
        lambda: PathError("x"),
        lambda: UnreducibleError("text"),
        lambda: ValueError(type("Value", (), {"__repr__": lambda _: "v", "__reduce__": None})()),
        lambda: ExceptionGroup("several", [FieldError("age", reason="negative")]),
        lambda: json.JSONDecodeError("bad", "{", 0),
        lambda: urllib.error.HTTPError("url", 404, "Not Found", {}, None),
        lambda: subprocess.CalledProcessError(returncode=1, cmd="false"),
    ],
)
def test_cause_has_class_and_message(run_job, create_error):
    def mapper(key, value):
        raise create_error()

    with pytest.raises(mrfast.JobError) as raised:
        run_job(mrfast.Job(mapper=mapper), [(1, 2)])
    cause, expected = raised.value.__cause__, create_error()
    assert (type(cause).__name__, str(cause)) == (type(expected).__name__, str(expected))
    assert isinstance(cause, type(expected))
    assert getattr(cause, "field", None) == getattr(expected, "field", None)
