"""Hadoop's compression codecs, for the records and blocks of a SequenceFile.

Hadoop does not use the stream formats of the Snappy and LZ4 libraries. A block is its big-endian
uncompressed size followed by chunks; a chunk is its big-endian size and raw compressed bytes.
"""

import zlib
from collections.abc import Callable, Iterator
from functools import partial
from io import BytesIO, RawIOBase
from typing import Any, BinaryIO, NamedTuple

from mrfast.formats.compression.codecs import CODECS

# Hadoop's chunk buffer has 256 KiB, including a margin for incompressible data.
_CHUNK_BYTES = 192 << 10
# This limit is far above any Hadoop buffer size, so a larger chunk size indicates corruption.
_MAX_CHUNK_BYTES = 64 << 20
_MAX_BLOCK_BYTES = 512 << 20
# This level takes half the time of zlib's default level, for a few percent more bytes.
DEFLATE_LEVEL = 3

_Transform = Callable[[bytes], bytes]
_ChunkDecompressor = Callable[[bytes, int], bytes]  # takes a chunk and its maximum output size


class CompressingWriter(RawIOBase):
    """Compresses into `file`. close() writes the result of `finish` and leaves `file` open."""

    def __init__(self, file: BinaryIO, compress: _Transform, finish: Callable[[], bytes]) -> None:
        self._file = file
        self._compress = compress
        self._finish = finish

    def write(self, data: Any) -> int:
        self._file.write(self._compress(data))
        return len(data)

    def close(self) -> None:
        if not self.closed:
            super().close()
            self._file.write(self._finish())


class HadoopCodec(NamedTuple):
    name: str
    java_name: str  # the class name in org.apache.hadoop.io.compress
    compress: _Transform
    decompress: _Transform


def _compress_stream(name: str, data: bytes) -> bytes:
    buffer = BytesIO()
    with CODECS[name].open_writer(buffer) as writer:
        writer.write(data)
    return buffer.getvalue()


def _decompress_stream(name: str, data: bytes) -> bytes:
    return CODECS[name].open_reader(BytesIO(data)).read()


def _make_stream_codec(name: str, java_name: str) -> HadoopCodec:
    return HadoopCodec(
        name, java_name, partial(_compress_stream, name), partial(_decompress_stream, name)
    )


def _compress_chunks(compress_chunk: _Transform, data: bytes) -> bytes:
    framed = []
    for start in range(0, len(data) or 1, _CHUNK_BYTES):
        chunk = data[start : start + _CHUNK_BYTES]
        compressed = compress_chunk(chunk)
        framed += [len(chunk).to_bytes(4), len(compressed).to_bytes(4), compressed]
    return b"".join(framed) if data else bytes(4)


def _read_exactly(file: BinaryIO, size: int) -> bytes:
    data = b""
    while len(data) < size:
        if not (block := file.read(min(size - len(data), _MAX_CHUNK_BYTES))):
            raise EOFError(f"truncated block: expected {size} bytes, got {len(data)}")
        data += block
    return data


def read_chunks(decompress_chunk: _ChunkDecompressor, file: BinaryIO) -> Iterator[bytes]:
    while first_byte := file.read(1):
        remaining_bytes = int.from_bytes(first_byte + _read_exactly(file, 3))
        while remaining_bytes > 0:
            size = int.from_bytes(_read_exactly(file, 4))
            if not 0 < size <= _MAX_CHUNK_BYTES or remaining_bytes > _MAX_BLOCK_BYTES:
                raise ValueError(
                    f"invalid Hadoop framing: chunk size {size}, block size {remaining_bytes}"
                )
            chunk = decompress_chunk(
                _read_exactly(file, size), min(remaining_bytes, _MAX_CHUNK_BYTES)
            )
            remaining_bytes -= len(chunk)
            yield chunk


def _decompress_chunks(decompress_chunk: _ChunkDecompressor, data: bytes) -> bytes:
    return b"".join(read_chunks(decompress_chunk, BytesIO(data)))


def _compress_snappy_chunk(chunk: bytes) -> bytes:
    from cramjam import snappy

    return bytes(snappy.compress_raw(chunk))


def decompress_snappy_chunk(chunk: bytes, max_size: int) -> bytes:
    from cramjam import snappy

    if (size := snappy.decompress_raw_len(chunk)) > max_size:
        raise ValueError(f"a chunk decompresses to {size} bytes; expected at most {max_size}")
    return bytes(snappy.decompress_raw(chunk))


def _compress_lz4_chunk(chunk: bytes) -> bytes:
    from lz4 import block

    return bytes(block.compress(chunk, store_size=False))


def _decompress_lz4_chunk(chunk: bytes, max_size: int) -> bytes:
    from lz4 import block

    return bytes(block.decompress(chunk, uncompressed_size=max_size))


def _make_chunked_codec(
    name: str, java_name: str, compress_chunk: _Transform, decompress_chunk: _ChunkDecompressor
) -> HadoopCodec:
    return HadoopCodec(
        name,
        java_name,
        partial(_compress_chunks, compress_chunk),
        partial(_decompress_chunks, decompress_chunk),
    )


_DEFLATE = HadoopCodec(
    "deflate", "DefaultCodec", partial(zlib.compress, level=DEFLATE_LEVEL), zlib.decompress
)
HADOOP_CODECS = {
    codec.java_name: codec
    for codec in (
        _DEFLATE._replace(java_name="DeflateCodec"),
        _DEFLATE,
        _make_stream_codec("gzip", "GzipCodec"),
        _make_stream_codec("bzip2", "BZip2Codec"),
        _make_stream_codec("zstd", "ZStandardCodec"),
        _make_chunked_codec(
            "snappy", "SnappyCodec", _compress_snappy_chunk, decompress_snappy_chunk
        ),
        _make_chunked_codec("lz4", "Lz4Codec", _compress_lz4_chunk, _decompress_lz4_chunk),
    )
}
HADOOP_CODECS_BY_NAME = {codec.name: codec for codec in HADOOP_CODECS.values()}
