"""The retry policy of all stores: exponential backoff with jitter."""

import errno
import os
import time
from collections.abc import Callable
from itertools import count
from typing import TypeVar

from mrfast.errors import UsageError

ATTEMPTS_VARIABLE = "MRFAST_STORAGE_ATTEMPTS"
BACKOFF_VARIABLE = "MRFAST_STORAGE_BACKOFF"
# The delays add up to between 13 and 19 s, which covers a restart or a failover of a server.
DEFAULT_ATTEMPTS = 8
DEFAULT_BACKOFF_SECONDS = 0.1
MAX_BACKOFF_SECONDS = 30
# This limit applies to cleanup, and to errors that are rarely transient, so that wrong credentials
# fail quickly.
SHORT_ATTEMPTS = 3

_DEFINITIVE_ERRORS = frozenset((errno.ENOENT, errno.ENOTDIR, errno.EEXIST))
_RARELY_TRANSIENT_ERRORS = frozenset((errno.EACCES, errno.EINVAL))

_Result = TypeVar("_Result")


def call_with_retries(operation: Callable[[], _Result], max_attempts: int | None = None) -> _Result:
    """Call the idempotent `operation` until it raises no OSError.

    After `max_attempts` failures, raise the last error.
    """
    limit = max_attempts or _read_setting(ATTEMPTS_VARIABLE, DEFAULT_ATTEMPTS)
    delay = _read_setting(BACKOFF_VARIABLE, DEFAULT_BACKOFF_SECONDS)
    attempts = count(1)
    while True:
        try:
            return operation()
        except OSError as error:
            attempt = next(attempts)
            is_permanent = error.errno in _RARELY_TRANSIENT_ERRORS and attempt >= SHORT_ATTEMPTS
            if error.errno in _DEFINITIVE_ERRORS or is_permanent or attempt >= limit:
                raise
        # The jitter does not use the `random` module, whose state belongs to the job.
        time.sleep(min(delay, MAX_BACKOFF_SECONDS) * (1 + os.urandom(1)[0] / 512))
        delay *= 2


def _read_setting(variable: str, default: float) -> float:
    text = os.environ.get(variable) or str(default)
    if not (text.isascii() and text.replace(".", "", 1).isdecimal()):
        raise UsageError(f"{variable} is {text!r}; expected a non-negative decimal number")
    return float(text)
