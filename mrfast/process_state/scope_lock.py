"""Serializes the activation of import scopes, which changes sys.modules and sys.path.

A thread holds the lock while it executes a job file. That file may start threads that run jobs and
wait for them, so the executing thread and its descendant threads share a nested lock in the
meantime.
"""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import wraps


class _LockLevel:
    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.owner_id = threading.get_ident()
        self.descendants: list[threading.Thread] = []

    def has_current_thread(self) -> bool:
        thread_id = threading.get_ident()
        return thread_id == self.owner_id or any(
            thread.ident == thread_id and thread.is_alive() for thread in self.descendants
        )


_root = _LockLevel()
_levels: list[_LockLevel] = []  # one for each job file that is executing, outermost first


@contextmanager
def hold_lock() -> Iterator[None]:
    while True:
        level = next(filter(_LockLevel.has_current_thread, _levels[::-1]), _root)
        with level.lock:
            # Otherwise the level's job file finished during the wait.
            if level is _root or level in _levels:
                yield
                return


@contextmanager
def share_lock_with_new_threads() -> Iterator[None]:
    """Give threads started in the block a nested lock. The caller must hold the lock."""
    level = _LockLevel()
    with ExitStack() as cleanup:
        if not _levels:
            _track_threads(cleanup)
        try:
            _levels.append(level)
            yield
        finally:
            with level.lock:
                _levels.remove(level)


def _track_threads(cleanup: ExitStack) -> None:
    """Wrap `Thread.start` until `cleanup`, since Python does not record a thread's parent."""
    original_start = threading.Thread.start

    @wraps(original_start)
    def start(thread: threading.Thread) -> None:
        for level in filter(_LockLevel.has_current_thread, _levels[:]):
            level.descendants.append(thread)
        original_start(thread)

    def restore_start() -> None:
        if threading.Thread.start is start:  # the job file may have added another wrapper
            threading.Thread.start = original_start  # type: ignore[method-assign]

    cleanup.callback(restore_start)
    threading.Thread.start = start  # type: ignore[assignment, method-assign]
