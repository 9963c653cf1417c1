"""Hadoop's default codec, a zlib stream, with the module interface that codecs.Codec requires."""

import zlib
from functools import partial
from typing import Any

from isal import igzip_lib

from mrfast.formats.compression.hadoop_codecs import DEFLATE_LEVEL, CompressingWriter

Decompressor = partial(igzip_lib.IgzipDecompressor, flag=igzip_lib.DECOMP_ZLIB)


def open(file: Any, mode: str) -> CompressingWriter:
    assert mode == "wb"
    compressor = zlib.compressobj(DEFLATE_LEVEL)
    return CompressingWriter(file, compressor.compress, compressor.flush)
