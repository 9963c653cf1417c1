"""Shares one machine among jobs by granting them task slots, like make's jobserver.

    job --requested and released slots, progress--> server --> pool --> policy
    job <------------granted slots, kill----------- server

Every run imports this module to find a scheduler, and the other modules only if one is running.
"""

import os

from mrfast.executors.base import SOCKET_VARIABLE


def get_socket_path() -> str:
    """Return the path of the scheduler's socket, or "" if the user has disabled scheduling."""
    return os.environ.get(SOCKET_VARIABLE, get_default_socket_path())


def get_default_socket_path() -> str:
    # $XDG_RUNTIME_DIR and $TMPDIR are unsuitable, since they differ between a login and a cron job.
    return f"/tmp/mrfast-scheduler-{os.getuid()}"


def find_socket() -> str | None:
    path = get_socket_path()
    try:
        owner_uid = os.lstat(path).st_uid
    except OSError:
        return None
    # Any user can create a file in /tmp, so another user's socket must be specified explicitly.
    return path if owner_uid == os.getuid() or SOCKET_VARIABLE in os.environ else None
