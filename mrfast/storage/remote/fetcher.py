"""The fetcher process of a task, which fills sparse local copies of remote files on demand.

csrc/io/remote.h describes the protocol. The read-ahead grows with the length of a sequential read,
and uses several connections. So a header costs one block, and a long scan does not wait.
"""

import errno
import os
import socket
import struct
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import groupby
from typing import NoReturn

from mrfast._native import _core
from mrfast.errors import format_os_error
from mrfast.storage.remote.concurrency import CONNECTION_COUNT
from mrfast.storage.remote.stores import get_store

# Below this size, latency dominates the duration of a request.
BLOCK_BYTES = 256 << 10
# The reply to each request is buffered in memory.
MAX_REQUEST_BLOCKS = 8
MAX_READ_AHEAD_BLOCKS = 2 * CONNECTION_COUNT * MAX_REQUEST_BLOCKS

_REQUEST = struct.Struct("qQQ")
_REPLY = struct.Struct("qQQ")
_MAX_URL_BYTES = 64 << 10


class _SparseCopy:
    def __init__(self, url: str, path: str, pool: ThreadPoolExecutor) -> None:
        self._url = url
        self._path = path
        self._pool = pool
        self._size = get_store(url).get_size(url)
        self._blocks: dict[int, Future[None]] = {}
        self._sequential_blocks = range(0)  # the blocks of the current sequential read
        with open(path, "wb") as file:
            file.truncate(self._size)

    def fetch_range(self, offset: int, size: int) -> tuple[int, int]:
        """Wait for `size` bytes at `offset`. Return the start and end offsets of their blocks."""
        block_count = -(-self._size // BLOCK_BYTES)
        first_block = offset // BLOCK_BYTES
        end = min(block_count, -(-(offset + size) // BLOCK_BYTES))
        previous = self._sequential_blocks
        is_sequential = previous.start <= first_block <= previous.stop
        self._sequential_blocks = range(previous.start if is_sequential else first_block, end)
        read_ahead = min(MAX_READ_AHEAD_BLOCKS, len(self._sequential_blocks) // 2)
        # Align the end of the read-ahead; otherwise each call would request one more block.
        alignment = max(1, min(read_ahead, MAX_REQUEST_BLOCKS))
        read_ahead_end = max(end, (end + read_ahead) // alignment * alignment)
        self._request_blocks(range(first_block, min(block_count, read_ahead_end)))
        for block in range(first_block, end):
            self._blocks[block].result()
        return first_block * BLOCK_BYTES, min(self._size, end * BLOCK_BYTES)

    def _request_blocks(self, block_range: range) -> None:
        for (is_requested, _), group in groupby(
            block_range, lambda block: (block in self._blocks, block // MAX_REQUEST_BLOCKS)
        ):
            if not is_requested:
                blocks = list(group)
                future = self._pool.submit(self._download_blocks, blocks[0], blocks[-1] + 1)
                self._blocks.update(dict.fromkeys(blocks, future))

    def _download_blocks(self, first_block: int, end: int) -> None:
        start = first_block * BLOCK_BYTES
        data = get_store(self._url).read_range(self._url, start, min(self._size, end * BLOCK_BYTES))
        with open(self._path, "r+b") as file:
            file.seek(start)
            file.write(data)


@contextmanager
def run_fetcher(directory: str, on_failure: Callable[[str], None]) -> Iterator[None]:
    """Enable URLs in the native core. `on_failure` receives an error message, and ends the task."""
    task_socket, fetcher_socket = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with fetcher_socket:
        if (fetcher_pid := os.fork()) == 0:
            task_socket.close()
            _run_fetcher_process(fetcher_socket, directory, on_failure)
    with task_socket:
        _core.connect_fetcher(task_socket.fileno(), os.fsencode(directory))
        yield
        task_socket.shutdown(socket.SHUT_RDWR)
        with suppress(ChildProcessError):
            os.waitpid(fetcher_pid, 0)


def _run_fetcher_process(
    connection: socket.socket, directory: str, on_failure: Callable[[str], None]
) -> NoReturn:
    try:
        _serve_requests(connection, directory)
    except Exception as error:
        on_failure(format_os_error(error) if isinstance(error, OSError) else str(error))
    finally:
        os._exit(0)


def _serve_requests(connection: socket.socket, directory: str) -> None:
    pool = ThreadPoolExecutor(CONNECTION_COUNT)
    copies: list[_SparseCopy] = []
    file_indexes: dict[bytes, int] = {}
    while request := connection.recv(_REQUEST.size + _MAX_URL_BYTES):
        file_index, offset, size = _REQUEST.unpack_from(request)
        if file_index >= 0:
            connection.send(_REPLY.pack(file_index, *copies[file_index].fetch_range(offset, size)))
            continue
        url = request[_REQUEST.size :]
        if url not in file_indexes:
            with suppress(FileNotFoundError):
                copies.append(
                    _SparseCopy(os.fsdecode(url), os.path.join(directory, str(len(copies))), pool)
                )
                file_indexes[url] = len(copies) - 1
        connection.send(_REPLY.pack(file_indexes.get(url, -errno.ENOENT), 0, 0))
