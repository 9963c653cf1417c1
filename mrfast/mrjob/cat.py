"""Reads a file object, or an iterable of bytes, as decompressed chunks."""

import zlib
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any


def is_compressed(path: str) -> bool:
    return path.endswith((".gz", ".bz2"))


def to_chunks(readable: Any, bufsize: int = 1024) -> Iterator[bytes]:
    if not hasattr(readable, "read"):
        yield from readable
        return
    while chunk := readable.read(bufsize):
        yield chunk


def gunzip_stream(fileobj: Any, bufsize: int = 1024) -> Iterator[bytes]:
    create_decompressor = partial(zlib.decompressobj, wbits=16 + zlib.MAX_WBITS)  # gzip framing
    return _decompress_members(to_chunks(fileobj, bufsize), create_decompressor)


def bunzip2_stream(fileobj: Any, bufsize: int = 1024) -> Iterator[bytes]:
    import bz2

    return _decompress_members(to_chunks(fileobj, bufsize), bz2.BZ2Decompressor)


def decompress(readable: Any, path: str, bufsize: int = 1024) -> Iterable[bytes]:
    """The suffix of `path` selects the codec. An uncompressed iterable is returned unchanged."""
    if is_compressed(path):
        return (gunzip_stream if path.endswith(".gz") else bunzip2_stream)(readable, bufsize)
    return readable if isinstance(readable, Iterable) else to_chunks(readable, bufsize)


def _decompress_members(
    chunks: Iterable[bytes], create_decompressor: Callable[[], Any]
) -> Iterator[bytes]:
    decompressor = None
    for chunk in chunks:
        remaining = chunk
        while remaining:
            decompressor = decompressor or create_decompressor()
            if data := decompressor.decompress(remaining):
                yield data
            remaining = decompressor.unused_data
            if decompressor.eof:
                decompressor = None
    if decompressor is not None:
        raise EOFError("the compressed stream ends before its end-of-stream marker")
