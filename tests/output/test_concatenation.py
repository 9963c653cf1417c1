"""Concatenation of parts, with and without kernel support for sendfile()."""

import errno
import os
import random

import pytest

from mrfast.output import concatenation


def fail_with_einval(*_):
    raise OSError(errno.EINVAL, "sendfile is not supported")


@pytest.mark.parametrize("sendfile", [os.sendfile, fail_with_einval])
def test_concatenate_in_place_appends_parts_of_any_size(write_file, monkeypatch, sendfile):
    monkeypatch.setattr(concatenation, "_CHUNK_BYTES", 1000)
    monkeypatch.setattr(os, "sendfile", sendfile)
    contents = [random.Random(size).randbytes(size) for size in (7, 0, 999, 1000, 20_001, 1)]
    first_path, *other_paths = (
        write_file(f"part-{index}", data) for index, data in enumerate(contents)
    )
    concatenation.concatenate_in_place(first_path, other_paths)
    assert first_path.read_bytes() == b"".join(contents)
