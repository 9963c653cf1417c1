"""Private temporary directories that do not outlive their process, however it ends.

A process holds one locked file per file system, and each of its directories has a hard link to that
file, so any number of directories costs one descriptor. The kernel releases the lock when the
process and its forks have exited. Creating a directory first removes its unlocked siblings. On a
network file system a lock may be local to one machine, so there the name identifies the owner.
"""

import fcntl
import os
import re
import weakref
from contextlib import suppress

from mrfast._native import _core
from mrfast.storage import shared_names
from mrfast.system import machine
from mrfast.system.cleanup import register_cleanup
from mrfast.system.interrupts import DeferredInterrupts

# The names of version 0.1.0 have no suffix. That version locks the directory itself, and must not
# match the newer names.
_NAME_PATTERN = r"\.mrfast-[0-9a-f]{16}(-2)?"
_LOCK_NAME = ".lock"

# The lock files, by process id and device.
_lock_files: "weakref.WeakValueDictionary[tuple[int, int], _LockFile]"
_lock_files = weakref.WeakValueDictionary()
_live_paths: set[str] = set()  # this process's directories, whose locks need no test


class TemporaryDirectory:
    """A new directory in `parent`. Garbage collection of this object also removes it."""

    def __init__(self, parent: str) -> None:
        parent = os.path.abspath(parent)
        _remove_abandoned_directories(parent)
        is_shared = machine.is_network_file_system(parent)
        with DeferredInterrupts():
            descriptor = None
            while descriptor is None:  # another job may remove the directory before it is locked
                name = (
                    shared_names.generate_name()
                    if is_shared
                    else f".mrfast-{os.urandom(8).hex()}-2"
                )
                self.path = os.path.join(parent, name)
                os.mkdir(self.path, 0o700)
                descriptor = _lock_path(self.path, is_owner=True)
            locks: list[_LockFile] = []
            self._finalizer = weakref.finalize(
                self, _release_directory, self.path, locks, os.getpid()
            )
            register_cleanup(self.cleanup)
            _live_paths.add(self.path)
            try:
                if not is_shared:
                    locks.append(_link_lock_file(self.path))
            finally:
                os.close(descriptor)

    def cleanup(self) -> None:
        with DeferredInterrupts():
            self._finalizer()


class _LockFile:
    """A new file at `path`, which stays locked until the last reference to this object is gone."""

    def __init__(self, path: str) -> None:
        self.descriptor = os.open(path, os.O_RDONLY | os.O_CREAT | os.O_EXCL, 0o600)
        weakref.finalize(self, os.close, self.descriptor).atexit = False
        with suppress(OSError):  # without lock support, no other job removes the directory
            fcntl.flock(self.descriptor, fcntl.LOCK_EX)


def _link_lock_file(directory: str) -> _LockFile:
    path, key = os.path.join(directory, _LOCK_NAME), (os.getpid(), os.stat(directory).st_dev)
    if lock := _lock_files.get(key):
        # The file system has no hard links, the file has too many, or it was deleted.
        with suppress(OSError):
            # With a dir_fd, which an absolute path ignores, os.link follows the /proc symlink.
            os.link(f"/proc/self/fd/{lock.descriptor}", path, src_dir_fd=lock.descriptor)
            return lock
    lock = _lock_files[key] = _LockFile(path)
    return lock


def _lock_path(path: str, *, is_owner: bool = False) -> int | None:
    """Return a descriptor that locks `path`, or None if `path` is already locked or missing."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    except FileNotFoundError:
        return None
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        is_locked = os.path.exists(path)
    except BlockingIOError:
        is_locked = False
    except OSError:  # no lock support: use a new directory, but never remove another job's
        is_locked = is_owner
    if is_locked:
        return descriptor
    os.close(descriptor)
    return None


def _release_directory(path: str, locks: list[_LockFile], owner_pid: int) -> None:
    if os.getpid() == owner_pid:  # a forked task holds a copy of the coordinator's objects
        remove_tree(path)
        _live_paths.discard(path)
        locks.clear()


def remove_tree(path: str) -> None:
    """Remove the directory `path` and its contents, and ignore errors."""
    if not _core.remove_tree(os.fsencode(path)):
        import shutil

        shutil.rmtree(path, ignore_errors=True)


def _remove_unlocked_directory(directory: str) -> None:
    # The owner locks the directory itself until the lock file is linked.
    if (descriptor := _lock_path(directory)) is None:
        return
    try:
        if os.path.exists(lock_path := os.path.join(directory, _LOCK_NAME)):
            if (lock := _lock_path(lock_path)) is None:
                return
            os.close(lock)
        remove_tree(directory)
    finally:
        os.close(descriptor)


def _remove_abandoned_directories(parent: str) -> None:
    names: list[str] = []
    with suppress(PermissionError):
        names = os.listdir(parent)
    for name in names:
        if not name.startswith(shared_names.TEMPORARY_PREFIX):
            continue
        if re.fullmatch(_NAME_PATTERN, name) or shared_names.is_abandoned(name):
            path = os.path.join(parent, name)
            with suppress(OSError):
                if path not in _live_paths and os.lstat(path).st_uid == os.getuid():
                    _remove_unlocked_directory(path)
