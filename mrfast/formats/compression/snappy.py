"""Snappy in Hadoop's framing, with the module interface that codecs.Codec requires."""

import io
from typing import Any, BinaryIO

from mrfast.formats.compression.hadoop_codecs import (
    HADOOP_CODECS_BY_NAME,
    CompressingWriter,
    decompress_snappy_chunk,
    read_chunks,
)


class _Reader(io.RawIOBase):
    def __init__(self, file: BinaryIO) -> None:
        self._chunks = read_chunks(decompress_snappy_chunk, file)
        self._chunk = io.BytesIO()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if count := self._chunk.readinto(buffer):
            return count
        self._chunk = io.BytesIO(next(self._chunks, b""))
        return self._chunk.readinto(buffer)


def open(file: BinaryIO, mode: str) -> io.IOBase:
    if mode == "rb":
        return io.BufferedReader(_Reader(file))
    compress = HADOOP_CODECS_BY_NAME["snappy"].compress
    # Hadoop treats an empty block as the end of the file.
    return CompressingWriter(file, lambda data: data and compress(data), bytes)
