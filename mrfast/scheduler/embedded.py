"""An in-process scheduler for the jobs of `mrfast.submit`, used if the machine has none.

It runs in a thread that exits when its last job has finished.
"""

import asyncio
import os
import socket
import threading

from mrfast.scheduler.policies import select_fair
from mrfast.scheduler.pool import Pool, get_default_slot_count
from mrfast.scheduler.protocol import Connection
from mrfast.scheduler.server import Server
from mrfast.system import machine
from mrfast.tasks.memory_budget import get_default_memory

_lock = threading.Lock()
# The schedulers are stored by process id, since fork() does not copy their thread.
_schedulers: dict[int, "_EmbeddedScheduler"] = {}


class _EmbeddedScheduler:
    def __init__(self) -> None:
        memory = get_default_memory()
        self._server = Server(
            Pool(get_default_slot_count(machine.get_core_count(), memory), select_fair), memory
        )
        self._loop = asyncio.new_event_loop()
        self._client_count = 0
        threading.Thread(target=self._run_event_loop, name="mrfast scheduler", daemon=True).start()

    def _run_event_loop(self) -> None:
        try:
            self._loop.run_forever()
        finally:
            self._loop.close()

    def add_client(self, client_socket: socket.socket) -> None:
        self._client_count += 1
        asyncio.run_coroutine_threadsafe(self._serve_client(client_socket), self._loop)

    async def _serve_client(self, client_socket: socket.socket) -> None:
        try:
            await self._server.serve_socket(client_socket)
        finally:
            with _lock:
                self._client_count -= 1
                if not self._client_count:
                    del _schedulers[os.getpid()]
                    self._loop.call_soon(self._loop.stop)  # runs after the socket's cleanup


def connect_embedded_scheduler() -> Connection:
    job_socket, server_socket = socket.socketpair()
    with _lock:
        if os.getpid() not in _schedulers:
            _schedulers[os.getpid()] = _EmbeddedScheduler()
        _schedulers[os.getpid()].add_client(server_socket)
    return Connection(job_socket)
