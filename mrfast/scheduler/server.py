"""Serves a Pool to clients on Unix sockets. The server parses only JSON and runs no job code."""

import asyncio
import json
import pwd
import socket
import struct
import time
from contextlib import suppress
from dataclasses import dataclass, field

from mrfast.errors import UsageError
from mrfast.scheduler.pool import JobAllocation, Pool
from mrfast.scheduler.protocol import (
    MAX_NAME_LENGTH,
    MAX_REQUEST_BYTES,
    TIMEOUT_SECONDS,
    Message,
    encode_message,
)

# A job that reads its socket never has more than a few unread lines.
MAX_UNREAD_BYTES = 64 << 10
_CREDENTIALS = struct.Struct("iII")  # the layout of struct ucred


@dataclass
class _Client:
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter
    pid: int
    uid: int

    async def read_message(self, timeout: float) -> object:
        async with asyncio.timeout(timeout):
            return json.loads(await self.reader.readuntil())

    def send_message(self, message: Message) -> None:
        if self.writer.transport.get_write_buffer_size() > MAX_UNREAD_BYTES:
            self.writer.transport.abort()
        elif not self.writer.is_closing():
            self.writer.write(encode_message(message))


@dataclass
class _Job:
    client: _Client
    allocation: JobAllocation
    name: str
    phase: str = ""
    fraction_done: float = 0.0
    is_killed: bool = False
    join_time: float = field(default_factory=time.monotonic)
    exit_event: asyncio.Event = field(default_factory=asyncio.Event)

    def get_state(self) -> str:
        if self.is_killed:
            return "stopping"
        if self.allocation.is_stalled:
            return "stalled"
        return "running" if self.allocation.held_count else "waiting"

    def to_message(self) -> Message:
        user = str(self.client.uid)
        with suppress(KeyError):
            user = pwd.getpwuid(self.client.uid).pw_name
        return {
            "id": self.allocation.job_id,
            "name": self.name,
            "user": user,
            "pid": self.client.pid,
            "state": self.get_state(),
            "queue": self.allocation.queue.name,
            "slots": self.allocation.held_count,
            "wanted": self.allocation.requested_count,
            "phase": self.phase,
            "progress": self.fraction_done,
            "seconds": round(time.monotonic() - self.join_time, 3),
        }


class Server:
    """Serves scheduler clients. All methods must run on the same event loop."""

    def __init__(self, pool: Pool, memory: int, timeout: float = TIMEOUT_SECONDS) -> None:
        self._pool = pool
        self._slot_memory = memory // pool.slots
        self._timeout = timeout
        self._jobs: dict[int, _Job] = {}

    async def serve_forever(self, listener: socket.socket) -> None:
        server = await asyncio.start_unix_server(
            self._serve_client, sock=listener, limit=MAX_REQUEST_BYTES, backlog=socket.SOMAXCONN
        )
        try:
            await asyncio.Event().wait()
        finally:
            server.close()

    async def serve_socket(self, client_socket: socket.socket) -> None:
        """Serve `client_socket`, which is one end of a socket pair."""
        await self._serve_client(*await asyncio.open_unix_connection(sock=client_socket))

    async def _serve_client(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        peer = writer.get_extra_info("socket")
        pid, uid, _ = _CREDENTIALS.unpack(
            peer.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
        )
        client = _Client(reader, writer, pid, uid)
        try:
            await self._handle_request(client, await client.read_message(self._timeout))
        except UsageError as error:
            client.send_message({"error": str(error)})
        except (ValueError, RecursionError, asyncio.LimitOverrunError):
            client.send_message(
                {"error": "malformed request; client and scheduler versions may differ"}
            )
        except (OSError, EOFError, asyncio.CancelledError):
            pass  # the client has disconnected, or the scheduler is shutting down
        finally:
            writer.close()

    async def _handle_request(self, client: _Client, request: object) -> None:
        match request:
            case {"op": "list"}:
                jobs = [job.to_message() for job in self._jobs.values()]
                client.send_message({"slots": self._pool.slots, "jobs": jobs})
            case {"op": "kill", "job": int(job_id)}:
                await self._kill_job(client, job_id)
                client.send_message({})
            case {"op": "join", "name": str(name), "queue": str() | None as queue}:
                await self._serve_job(
                    _Job(client, self._pool.add_job(queue), name[:MAX_NAME_LENGTH])
                )
            case _:
                raise ValueError

    async def _kill_job(self, client: _Client, job_id: int) -> None:
        if (job := self._jobs.get(job_id)) is None:
            raise UsageError(f"unknown job {job_id}; `mrfast jobs` lists the job IDs")
        if job.client.uid != client.uid:
            raise UsageError(f"job {job_id} belongs to {job.to_message()['user']}")
        job.is_killed = True
        job.client.send_message({"kill": True})
        await job.exit_event.wait()

    async def _serve_job(self, job: _Job) -> None:
        job_id = job.allocation.job_id
        self._jobs[job_id] = job
        try:
            reply = {"job": job_id, "slots": self._pool.slots, "slot_memory": self._slot_memory}
            job.client.send_message(reply)
            while True:
                try:
                    self._apply_status(job, await job.client.read_message(self._timeout))
                except TimeoutError:
                    job.allocation.is_stalled = True
                self._grant_slots()
        finally:
            del self._jobs[job_id]
            self._pool.remove_job(job.allocation)
            job.exit_event.set()
            self._grant_slots()

    @staticmethod
    def _apply_status(job: _Job, message: object) -> None:
        allocation = job.allocation
        match message:
            case {
                "wanted": int(requested_count),
                "returned": int(released_count),
                "phase": str(phase),
                "done": float(fraction_done),
            } if (
                requested_count >= 0
                and allocation.released_count <= released_count <= allocation.granted_count
                and 0 <= fraction_done <= 1
            ):
                allocation.requested_count, allocation.released_count, allocation.is_stalled = (
                    requested_count,
                    released_count,
                    False,
                )
                job.phase, job.fraction_done = phase[:MAX_NAME_LENGTH], fraction_done
            case _:
                raise ValueError

    def _grant_slots(self) -> None:
        for job_id in {allocation.job_id for allocation in self._pool.grant_slots()}:
            job = self._jobs[job_id]
            job.client.send_message({"lent": job.allocation.granted_count})
