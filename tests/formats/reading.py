"""Reads an input through a format in this process, split as the planner would split it."""

import gzip
import io
import os
from unittest import mock

from mrfast import formats
from mrfast.errors import RecordError
from mrfast.formats.compression.codecs import CODECS
from mrfast.formats.files import find_files
from mrfast.formats.input import record_chunker, streams


def compress_members(codec, *members):
    file = io.BytesIO()
    for member in members:
        with CODECS[codec].open_writer(file) as writer:
            writer.write(member)
    return file.getvalue()


def drain_source(source):
    """Return the pairs of `source`, with ("bad", location) for each rejected record."""
    pairs = []
    while True:
        try:
            batch = source.next()
        except RecordError:
            pairs.append(("bad", source.get_location(0)))
            continue
        if not batch:
            return pairs
        pairs += batch


def read_input(path, format, split_size=1 << 40, **options):
    (file,) = find_files(path)
    remainder, pairs = formats.create_input_format(format, options).create_split(file), []
    while remainder.size > split_size and (parts := remainder.split_at(split_size)):
        first, remainder = parts
        pairs += drain_source(first.open())
    return pairs + drain_source(remainder.open())


def read_as_stream(path, format, block_size, **options):
    """Read a gzip copy of `path` in the smallest chunks that `block_size` allows."""
    gzip_path = f"{path}.gz"
    with open(path, "rb") as source, open(gzip_path, "wb") as file:
        file.write(gzip.compress(source.read(), 1))
    size_patch = mock.patch.multiple(
        record_chunker,
        MIN_CHUNK_BYTES=block_size,
        MAX_CHUNK_BYTES=block_size,
        BUFFER_BYTES=8 * block_size,
    )
    with size_patch, mock.patch.object(streams, "BLOCK_BYTES", block_size):
        pairs = read_input(gzip_path, format, **options)
    os.unlink(gzip_path)
    return pairs


def get_values(pairs):
    return [value for _, value in pairs]
