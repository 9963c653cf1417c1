"""The scheduler's wire protocol: one JSON object per line.

    request                                             reply
    {"op": "list"}                                      {"slots", "jobs": [...]}
    {"op": "kill", "job"}                               {}, after the job has disconnected
    {"op": "join", "name", "queue"}                     {"job", "slots", "slot_memory"}
      then, at least once per second:                   then, at any time:
      {"wanted", "returned", "phase", "done"}           {"lent"} or {"kill": true}

"wanted" is the number of requested slots. "lent" and "returned" are the cumulative numbers of
granted and released slots. An error reply is {"error": text}. A job deregisters by closing its
connection, so a crashed job is deregistered too.
"""

import json
import socket
from collections import deque
from typing import Any

from mrfast.errors import MrfastError, UsageError
from mrfast.executors.base import SOCKET_VARIABLE
from mrfast.scheduler import find_socket, get_socket_path

Message = dict[str, Any]

# A request holds at most a job name and a queue name.
MAX_REQUEST_BYTES = 16 << 10
MAX_NAME_LENGTH = 200
# A running peer responds within milliseconds. The margin is for a machine that is swapping.
TIMEOUT_SECONDS = 10.0


def encode_message(message: Message) -> bytes:
    return json.dumps(message).encode() + b"\n"


class Connection:
    """A client connection. A disconnect or a malformed reply raises OSError."""

    def __init__(self, connected_socket: socket.socket) -> None:
        self._socket = connected_socket
        self._partial_line = b""
        self._lines: deque[bytes] = deque()

    @classmethod
    def open(cls, path: str) -> "Connection":
        with socket.socket(socket.AF_UNIX) as client:
            client.settimeout(TIMEOUT_SECONDS)
            client.connect(path)
            return cls(client.dup())

    def fileno(self) -> int:
        return self._socket.fileno()

    def send_message(self, message: Message) -> None:
        self._socket.settimeout(TIMEOUT_SECONDS)
        self._socket.sendall(encode_message(message), socket.MSG_NOSIGNAL)

    def receive_message(self, timeout: float) -> Message | None:
        """Return the next message, or None if none arrives within `timeout` seconds."""
        self._socket.settimeout(timeout)
        while not self._lines:
            try:
                data = self._socket.recv(1 << 16)
            except (BlockingIOError, TimeoutError):
                return None
            if not data:
                raise ConnectionError("the connection was closed")
            *lines, self._partial_line = (self._partial_line + data).split(b"\n")
            self._lines += lines
        try:
            return dict(json.loads(self._lines.popleft()))
        except (TypeError, ValueError):
            raise ConnectionError(
                "the reply is not a JSON object; expected an mrfast scheduler"
            ) from None

    def send_request(self, request: Message, timeout: float = TIMEOUT_SECONDS) -> Message:
        self.send_message(request)
        if (reply := self.receive_message(timeout)) is None:
            raise TimeoutError(f"no reply within {timeout:g} s")
        if "error" in reply:
            raise UsageError(reply["error"])
        return reply

    def close(self) -> None:
        # close() alone would not disconnect, since forked processes hold the socket too.
        with self._socket:
            if self._socket.fileno() >= 0:
                self._socket.shutdown(socket.SHUT_RDWR)


def query_scheduler(request: Message, timeout: float = TIMEOUT_SECONDS) -> Message:
    """Send `request` on a new connection. Raise MrfastError if no scheduler is running."""
    try:
        if (path := find_socket()) is None:
            raise FileNotFoundError
        connection = Connection.open(path)
        try:
            return connection.send_request(request, timeout)
        finally:
            connection.close()
    except (FileNotFoundError, ConnectionRefusedError):
        raise MrfastError(
            f"no scheduler listens at {get_socket_path()!r}; start `mrfast scheduler`,"
            f" or set its socket path in {SOCKET_VARIABLE}"
        ) from None
    except OSError as error:
        raise MrfastError(f"the scheduler at {path}: {error.strerror or error}") from None
