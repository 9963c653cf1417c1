"""Creates the scheduler's socket, and sets its permissions before any client can connect."""

import grp
import os
import socket
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from mrfast.errors import UsageError


@contextmanager
def create_listener(path: str, group: str | None) -> Iterator[socket.socket]:
    """Yield a socket at `path` that this user and `group` can access, and remove it on exit."""
    gid = -1 if group is None else _get_group_id(group)
    with socket.socket(socket.AF_UNIX) as listener:
        socket_status = None
        try:
            try:
                _remove_stale_socket(path)
                listener.bind(path)
                socket_status = os.lstat(path)
                os.chown(path, -1, gid)
                os.chmod(path, 0o600 if group is None else 0o660)
                listener.listen()  # after chmod(), since bind() applies only the umask
            except OSError as error:
                raise UsageError(f"cannot listen at {path}: {error.strerror or error}") from None
            yield listener
        finally:
            with suppress(FileNotFoundError):
                if socket_status is not None and os.path.samestat(socket_status, os.lstat(path)):
                    os.unlink(path)


def _get_group_id(group: str) -> int:
    try:
        return int(group) if group.isdecimal() else grp.getgrnam(group).gr_gid
    except KeyError:
        raise UsageError(f"--group: unknown group {group!r}") from None


def _remove_stale_socket(path: str) -> None:
    """Remove `path` if it is the socket of a killed scheduler. Reject any other file."""
    if not os.path.lexists(path):
        return
    if not stat.S_ISSOCK(os.lstat(path).st_mode):
        raise UsageError(f"cannot listen at {path}: it exists and is not a socket")
    with socket.socket(socket.AF_UNIX) as probe:
        probe.setblocking(False)
        try:
            probe.connect(path)
        except ConnectionRefusedError:
            os.unlink(path)
        else:
            raise UsageError(f"a scheduler already listens at {path}")
