"""A single-threaded interpreter that forks worker processes for a multithreaded caller.

    caller --socket--> fork server --fork--> worker

The server starts once, imports mrfast, and exits with the caller. It never unpickles a job. Each
worker receives the caller's current working directory, environment, import path and streams. The
server replies with the worker's process id, and later with its wait status.
"""

import atexit
import importlib
import os
import pickle
import select
import signal
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from typing import NamedTuple

from mrfast._native import _core
from mrfast.errors import JobError
from mrfast.executors import serialization, worker
from mrfast.executors.base import Attempt
from mrfast.process_state import file_transfer
from mrfast.process_state.module_files import STDLIB_PREFIX
from mrfast.system.garbage_collection import configure_gc
from mrfast.tasks import function_runner
from mrfast.tasks.base import JobContext

_SERVER_SCRIPT = (
    f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import run_server; run_server()"
)
_REPLY_BYTES = 4
_MAX_REQUEST_DESCRIPTORS = 6 + serialization.MAX_FILES

_lock = threading.Lock()
# The fork server and its socket, by the caller's process id.
_servers: dict[int, tuple[subprocess.Popen[bytes], socket.socket]] = {}


class ProcessEnvironment(NamedTuple):
    working_directory: str
    variables: dict[str, str]
    import_path: list[str]
    cores: set[int]


def capture_environment() -> ProcessEnvironment:
    return ProcessEnvironment(os.getcwd(), dict(os.environ), sys.path, os.sched_getaffinity(0))


def launch_worker(
    environment: ProcessEnvironment, payload: bytes, attempt: bytes, pipes: list[int]
) -> worker.ProcessHandle:
    """Start a worker from the serialized JobContext `payload` and the pickled `attempt`.

    `pipes` are the event and command descriptors, followed by those of the job's open files.
    """
    reply_socket, server_socket = socket.socketpair()
    with server_socket, open(_core.create_memory_file("mrfast-task"), "wb") as request:
        pickle.dump((environment, payload, attempt), request)
        request.seek(0)
        with _lock:
            descriptors = [server_socket.fileno(), request.fileno(), 1, 2, *pipes]
            socket.send_fds(_get_connection(), [b"."], descriptors)
    pid = reply_socket.recv(_REPLY_BYTES, socket.MSG_WAITALL)
    if not pid:
        reply_socket.close()
        raise JobError(f"could not start a worker with {sys.executable}")

    def wait_for_exit() -> int:
        with reply_socket:
            reply_socket.shutdown(socket.SHUT_WR)
            status = reply_socket.recv(_REPLY_BYTES, socket.MSG_WAITALL)
        if not status:
            raise ChildProcessError
        return int.from_bytes(status)

    return int.from_bytes(pid), wait_for_exit


def _get_connection() -> socket.socket:
    process, connection = _servers.get(os.getpid(), (None, None))
    if process is None or connection is None or process.poll() is not None:
        connection, server_socket = socket.socketpair()
        # The standard library comes first, so that no file of a job shadows the server's imports.
        import_path = sorted(
            map(os.path.abspath, sys.path),
            key=lambda path: (
                not f"{path}{os.sep}".startswith(STDLIB_PREFIX) or path.endswith("-packages")
            ),
        )
        with server_socket:
            process = subprocess.Popen(
                [sys.executable, "-c", _SERVER_SCRIPT, *import_path],
                stdin=server_socket.fileno(),
                stdout=subprocess.DEVNULL,
                process_group=0,
            )
        _stop_server()
        _servers[os.getpid()] = process, connection
    return connection


@atexit.register
def _stop_server() -> None:
    if server := _servers.pop(os.getpid(), None):
        process, connection = server
        connection.close()
        process.kill()  # a fork of the caller may hold the socket open
        process.wait()


def run_server() -> None:
    function_runner.load_compiler()
    importlib.import_module("mrfast.formats.text")  # almost every task needs this module
    configure_gc()
    _ForkServer().run()


class _ForkServer:
    def __init__(self) -> None:
        self._caller = socket.socket(fileno=0)
        self._worker_pids: dict[int, int] = {}  # keyed by reply socket
        self._released: set[int] = set()  # the reply sockets of the workers that may be reaped
        self._wakeup_reader, self._wakeup_writer = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        self._poller = select.poll()
        for descriptor in (self._caller, self._wakeup_reader):
            self._poller.register(descriptor, select.POLLIN)
        signal.set_wakeup_fd(self._wakeup_writer)
        signal.signal(signal.SIGCHLD, lambda *_: None)

    def run(self) -> None:
        while True:
            for ready, _ in self._poller.poll():
                if ready == self._wakeup_reader:
                    os.read(ready, 1 << 16)
                elif ready in self._worker_pids:
                    self._release_worker(ready)
                elif descriptors := socket.recv_fds(self._caller, 1, _MAX_REQUEST_DESCRIPTORS)[1]:
                    self._fork_worker(*descriptors)
                else:
                    return
            self._reap_workers()

    def _fork_worker(
        self, reply_socket: int, request: int, stdout: int, stderr: int, *pipes: int
    ) -> None:
        try:
            pid = os.fork()
        except OSError:
            os.close(reply_socket)  # the caller detects the failure by EOF
        else:
            if pid == 0:
                os.dup2(stdout, 1)
                os.dup2(stderr, 2)
                server_descriptors = self._wakeup_reader, self._wakeup_writer, *self._worker_pids
                for descriptor in (reply_socket, stdout, stderr, *server_descriptors):
                    os.close(descriptor)
                for pipe in pipes:
                    os.set_inheritable(pipe, False)
                file_transfer.received_descriptors[:] = pipes[2:]
                worker.run_worker(pipes, lambda: _load_request(request))
            self._worker_pids[reply_socket] = pid
            self._poller.register(reply_socket, select.POLLIN)
            _send_reply(reply_socket, pid)
        for descriptor in (request, stdout, stderr, *pipes):
            os.close(descriptor)

    def _release_worker(self, reply_socket: int) -> None:
        """Allow the worker of `reply_socket` to be reaped.

        Until then its pid stays reserved, so the caller can safely signal the worker.
        """
        self._poller.unregister(reply_socket)
        self._released.add(reply_socket)
        # A stopped worker cannot detect that the caller has exited.
        os.kill(self._worker_pids[reply_socket], signal.SIGCONT)

    def _reap_workers(self) -> None:
        for reply_socket in list(self._released):
            pid, status = os.waitpid(self._worker_pids[reply_socket], os.WNOHANG)
            if pid:
                _send_reply(reply_socket, status)
                os.close(reply_socket)
                self._released.remove(reply_socket)
                del self._worker_pids[reply_socket]


def _send_reply(reply_socket: int, number: int) -> None:
    with suppress(OSError):  # the caller has exited
        os.write(reply_socket, number.to_bytes(_REPLY_BYTES))


def _load_request(request: int) -> tuple[JobContext, Attempt]:
    with open(request, "rb") as file:
        (working_directory, variables, path, cores), payload, attempt = pickle.load(file)
    os.chdir(working_directory)
    os.environ.clear()
    os.environ.update(variables)
    sys.path[:] = path
    os.sched_setaffinity(0, cores)
    return serialization.deserialize_job(payload), pickle.loads(attempt)
