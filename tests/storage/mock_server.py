"""An HTTP server on loopback that keeps files in memory, logs requests and injects faults.

It runs in its own process, since its threads would keep a job from forking its tasks directly.
"""

import multiprocessing
import re
import socket
import threading
import time
from collections import Counter
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from multiprocessing.managers import BaseManager
from typing import NamedTuple
from urllib.parse import parse_qsl, unquote

FAULT_TYPES = "403", "503", "drop_before_reply", "drop_mid_body", "lost_reply"
_RANDOM_NAME = re.compile(r"(?<=\.mrfast-)[0-9a-f]{16}[0-9a-f-]*|(?<=\.old-)[0-9a-f]{8}")
_VOLATILE_PARAMETERS = "uploadId", "excludedatanodes", "user.name"


class Request(NamedTuple):
    method: str
    path: str
    query: dict
    headers: object
    body: bytes


class Reply(NamedTuple):
    status: int
    body: bytes = b""
    headers: tuple = ()
    framing: str = "length"  # "length", "chunked" or "close"


class Fault(NamedTuple):
    """Fails requests whose signature matches the regular expression `pattern`.

    From match number `occurrence` on, `mode` fails one request ("once"), every other request with
    that signature ("alternate"), all matches ("persistent"), or all requests ("outage").
    """

    type: str
    pattern: str
    mode: str = "persistent"
    occurrence: int = 1
    seconds: float = float("inf")  # the duration of an outage


class MockServer:
    """The base class of mock servers. Subclasses implement build_reply() and make_error()."""

    def __init__(self):
        self._lock = threading.RLock()
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.mock = self
        self.reset_state()
        threading.Thread(target=self._server.serve_forever, daemon=True).start()

    def get_port(self):
        return self._server.server_port

    def reset_state(self, files=(), **options):
        with self._lock:
            self.files = dict(files)
            self.options = options
            self.inject_fault(None)

    def inject_fault(self, fault):
        with self._lock:
            self._fault, self._log, self._counts = fault, [], Counter()
            self._fault_count, self._outage_start = 0, None

    def get_files(self):
        with self._lock:
            return dict(self.files)

    def put_file(self, path, content):
        self.files[path] = content

    def get_log(self):
        """Return the signature and the occurrence of each request since inject_fault()."""
        return self._log

    def get_fault_count(self):
        return self._fault_count

    def interrupt_upload(self, request):
        """Handle a request whose connection was dropped in the middle of its body."""

    def handle_request(self, request):
        """Return the reply, or None to drop the connection; and whether to truncate the reply."""
        with self._lock:
            fault_type = self._select_fault(request)
            self._fault_count += fault_type is not None
            if fault_type in ("403", "503"):
                return self.make_error(int(fault_type)), False
            if fault_type == "drop_before_reply":
                return None, False
            if fault_type == "drop_mid_body" and request.body:
                self.interrupt_upload(request._replace(body=request.body[: len(request.body) // 2]))
                return None, False
            reply = self.build_reply(request)
            is_truncated = fault_type == "drop_mid_body"
            has_body = reply.body and request.method != "HEAD"
            is_lost = fault_type == "lost_reply" or (is_truncated and not has_body)
            return None if is_lost else reply, is_truncated

    def _select_fault(self, request):
        query = [f"{k}={v}" for k, v in request.query.items() if k not in _VOLATILE_PARAMETERS]
        fields = request.method, request.path, *sorted(query), request.headers.get("Range", "")
        signature = _RANDOM_NAME.sub("X", " ".join(filter(None, fields)))
        self._counts[signature] += 1
        self._log.append((signature, count := self._counts[signature]))
        if not (fault := self._fault):
            return None
        if self._outage_start is not None:
            return fault.type if time.monotonic() - self._outage_start < fault.seconds else None
        if not re.fullmatch(fault.pattern, signature) or count < fault.occurrence:
            return None
        if fault.mode == "outage":
            self._outage_start = time.monotonic()
        is_exempt = {"once": count > fault.occurrence, "alternate": count % 2 == 0}
        return None if is_exempt.get(fault.mode) else fault.type


def make_range_reply(content, byte_range, headers=()):
    if not byte_range:
        return Reply(200, content, headers)
    first, last = map(int, byte_range.removeprefix("bytes=").split("-"))
    if first >= len(content):
        return Reply(416, b"", (("Content-Range", f"bytes */{len(content)}"),))
    body = content[first : last + 1]
    content_range = f"bytes {first}-{first + len(body) - 1}/{len(content)}"
    return Reply(206, body, (*headers, ("Content-Range", content_range)))


class _Server(ThreadingHTTPServer):
    request_queue_size = 128

    def handle_error(self, request, client_address):
        """Ignore the error, since clients close connections whose replies they do not need."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def _read_body(self):
        if self.headers.get("Transfer-Encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        chunks = []
        while not chunks or chunks[-1]:
            chunks.append(self.rfile.read(int(self.rfile.readline(), 16) + 2)[:-2])
        return b"".join(chunks)

    def _serve_request(self):
        path, _, query = self.path.partition("?")
        parameters = dict(parse_qsl(query, keep_blank_values=True))
        request = Request(self.command, unquote(path), parameters, self.headers, self._read_body())
        reply, is_truncated = self.server.mock.handle_request(request)
        if reply is not None:
            self._send_reply(reply, is_truncated)
        if reply is None or is_truncated or reply.framing == "close":
            self.close_connection = True
            self.connection.shutdown(socket.SHUT_RDWR)

    def _send_reply(self, reply, is_truncated):
        body = reply.body
        self.send_response(reply.status)
        for name, value in reply.headers:
            self.send_header(name, value)
        if reply.framing == "length":
            self.send_header("Content-Length", len(body))
        elif reply.framing == "chunked":
            self.send_header("Transfer-Encoding", "chunked")
            body = (b"%x\r\n%s\r\n" % (len(body), body) if body else b"") + b"0\r\n\r\n"
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body[: len(body) // 2] if is_truncated else body)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = _serve_request


@contextmanager
def start_server(server_class):
    """Yield a proxy for a `server_class` instance in a child process."""

    class Manager(BaseManager):
        pass

    Manager.register("create_server", server_class)
    with Manager(ctx=multiprocessing.get_context("fork")) as manager:
        yield manager.create_server()
