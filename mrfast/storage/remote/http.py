"""Files on a web server, read-only: by byte ranges if it supports them, and else as streams.

fsspec's client reports every failed request as a missing file, and an unknown size as None.
"""

import errno
import io
import os
import re
import ssl
import zlib
from collections.abc import Iterator
from html.parser import HTMLParser
from typing import Any
from urllib.parse import urldefrag, urljoin

import fsspec
import requests

from mrfast.storage.file_system import UNKNOWN_SIZE, DirectoryEntry
from mrfast.storage.remote.base import (
    TIMEOUT_SECONDS,
    RangeReader,
    SeekableReader,
    Store,
    make_status_error,
)

_STREAM_BLOCK_BYTES = 256 << 10


class HttpStore(Store):
    wildcards = "*["  # "?" starts a query

    def __init__(self, base_url: str) -> None:
        super().__init__(base_url)
        self._session = requests.Session()
        # The default is certifi's bundle, without the system's private authorities.
        self._session.verify = ssl.get_default_verify_paths().cafile or True
        # Byte ranges and sizes must refer to the file, not to a compressed representation.
        self._session.headers["Accept-Encoding"] = "identity"
        for scheme in ("http", "https"):
            options = fsspec.config.conf.get(scheme, {})
            for source in (options.get("client_kwargs", {}), options):
                self._session.headers.update(source.get("headers", {}))
                self._secrets += source.get("headers", {}).values()

    def _send_get(self, url: str, byte_range: str | None = None) -> Any:
        headers = {"Range": f"bytes={byte_range}"} if byte_range else {}
        reply = self._session.get(url, headers=headers, stream=True, timeout=TIMEOUT_SECONDS)
        if (status := reply.status_code) not in ((200, 206, 416) if byte_range else (200,)):
            reply.close()
            raise make_status_error(status, f"the server replied {status} {reply.reason}")
        return reply

    def _stat_entry(self, url: str) -> DirectoryEntry:
        # Unlike HEAD and Accept-Ranges, this request shows whether the server supports ranges.
        with self._send_get(url, "0-0") as reply:
            headers = reply.headers
        if reply.history and reply.url == f"{reply.history[0].url}/":
            return DirectoryEntry(url, True)
        size_match = re.fullmatch(r"bytes [^/]+/(\d+)", headers.get("Content-Range", ""))
        if reply.status_code == 200 or not size_match or _get_encoding(reply, url):
            return DirectoryEntry(url, False, UNKNOWN_SIZE)
        # Replicas of one file often differ in their ETag and modification time, so neither is
        # reported.
        return DirectoryEntry(url, False, int(size_match[1]))

    def _list_directory(self, url: str) -> list[DirectoryEntry]:
        """Return the children to which the directory's HTML index links."""

        def read_index() -> list[DirectoryEntry]:
            with self._send_get(f"{url}/") as reply:
                if "html" not in reply.headers.get("Content-Type", "html"):
                    raise NotADirectoryError
                parser = _LinkParser()
                parser.feed(reply.content.decode(errors="replace"))
            links = {urldefrag(urljoin(reply.url, link)).url for link in parser.links}
            names = {link.removeprefix(reply.url) for link in links}
            return [
                DirectoryEntry(f"{url}/{name.removesuffix('/')}", name.endswith("/"), UNKNOWN_SIZE)
                for name in names
                if re.fullmatch(r"[^/?]+/?", name) and name not in links
            ]

        return self._run_with_retries(url, read_index)

    def _read_range(self, url: str, start: int, end: int) -> bytes:
        with self._send_get(url, f"{start}-{end - 1}") as reply:
            is_partial = reply.headers.get("Content-Range", "").startswith(f"bytes {start}-")
            if not is_partial and (start or reply.status_code != 200):
                raise OSError(f"the server did not return the requested bytes {start} to {end}")
            return bytes(reply.raw.read(end - start))

    def _open_raw(self, url: str) -> io.RawIOBase:
        size = self.get_size(url)
        return _StreamReader(self, url) if size == UNKNOWN_SIZE else RangeReader(self, url, size)

    def stream_blocks(self, url: str) -> Iterator[bytes]:
        """Yield the file's blocks.

        After a failure, request the file again and skip the bytes already yielded.
        """
        reply: Any = None
        size = checksum = 0

        def read_raw(count: int) -> bytes:
            return bytes(reply.raw.read(count, decode_content=bool(_get_encoding(reply, url))))

        def reopen_stream() -> None:
            nonlocal reply
            reply = self._send_get(url)
            if _get_encoding(reply, url) not in (None, "gzip", "x-gzip", "deflate"):
                raise NotImplementedError(
                    f"unsupported Content-Encoding: {_get_encoding(reply, url)}"
                )
            remaining, skipped_checksum = size, 0
            while remaining and (block := read_raw(min(remaining, _STREAM_BLOCK_BYTES))):
                remaining -= len(block)
                skipped_checksum = zlib.crc32(block, skipped_checksum)
            if remaining or skipped_checksum != checksum:
                raise OSError(errno.EINVAL, "the content changed after an interrupted transfer")

        def read_block() -> bytes:
            nonlocal reply
            try:
                if reply is None:
                    reopen_stream()
                return read_raw(_STREAM_BLOCK_BYTES)
            except Exception:
                if reply is not None:
                    reply.close()
                reply = None
                raise

        try:
            while block := self._run_with_retries(url, read_block):
                size, checksum = size + len(block), zlib.crc32(block, checksum)
                yield block
        finally:
            if reply is not None:
                reply.close()


def _get_encoding(reply: Any, url: str) -> str | None:
    """Return the Content-Encoding to decode. For a .gz file, gzip is the file format."""
    encoding: str = reply.headers.get("Content-Encoding", "identity").lower()
    is_file_format = encoding.endswith("gzip") and url.endswith((".gz", ".gzip", ".tgz"))
    return None if encoding == "identity" or is_file_format else encoding


class _LinkParser(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.links: list[str] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag == "a" and (link := dict(attrs).get("href")):
            self.links.append(link)


class _StreamReader(SeekableReader):
    """A seekable HTTP stream.

    It seeks backward by restarting the transfer, and seeks to the end by reading all remaining
    bytes.
    """

    def __init__(self, store: HttpStore, url: str) -> None:
        super().__init__(UNKNOWN_SIZE)
        self._store = store
        self._url = url
        self._restart_transfer()

    def _restart_transfer(self) -> None:
        self._blocks = self._store.stream_blocks(self._url)
        self._block, self._block_offset = b"", 0

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if whence == os.SEEK_END and self._size == UNKNOWN_SIZE:
            self._size = sum(map(len, self._store.stream_blocks(self._url)))
        return super().seek(offset, whence)

    def readinto(self, buffer: Any) -> int:
        if self._offset < self._block_offset:
            self._restart_transfer()
        while self._offset >= self._block_offset + len(self._block):
            if not (block := next(self._blocks, b"")):
                return 0
            self._block, self._block_offset = block, self._block_offset + len(self._block)
        data = memoryview(self._block)[self._offset - self._block_offset :][: len(buffer)]
        buffer[: len(data)] = data
        self._offset += len(data)
        return len(data)
