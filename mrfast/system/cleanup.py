"""Repeats a job's cleanup after an interrupt.

`with` and `finally` do not suffice: KeyboardInterrupt can be raised after a resource is acquired
and before its block is entered, or inside the cleanup code itself.
"""

import threading
from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")


class _ThreadState(threading.local):
    # The callbacks of the job that the thread is running.
    callbacks: list[Callable[[], object]] | None = None


_thread_state = _ThreadState()


def register_cleanup(callback: Callable[[], object]) -> None:
    """Call the idempotent `callback` if the job that this thread runs is interrupted."""
    if (callbacks := _thread_state.callbacks) is not None:
        callbacks.append(callback)


def clean_up_on_interrupt(run: Callable[_Parameters, _Result]) -> Callable[_Parameters, _Result]:
    """Decorate `run` so that KeyboardInterrupt calls the callbacks registered during the call."""

    @wraps(run)
    def run_with_cleanup(*args: _Parameters.args, **kwargs: _Parameters.kwargs) -> _Result:
        callbacks: list[Callable[[], object]] = []
        outer_callbacks = _thread_state.callbacks
        try:
            _thread_state.callbacks = callbacks
            return run(*args, **kwargs)
        except KeyboardInterrupt:
            for callback in reversed(callbacks):
                callback()
            raise
        finally:
            _thread_state.callbacks = outer_callbacks

    return run_with_cleanup
