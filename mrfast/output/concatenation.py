"""Concatenates local files with sendfile(), so that their bytes do not pass through Python."""

import errno
import os
from collections.abc import Iterable
from typing import BinaryIO

_CHUNK_BYTES = 32 << 20


def concatenate_to_stream(paths: Iterable[str], target: BinaryIO) -> None:
    """Write the files at `paths` to `target`, and remove them."""
    for path in paths:
        with open(path, "rb") as file:
            _copy_remainder(file, target)
        os.unlink(path)


def concatenate_in_place(first_path: str, other_paths: Iterable[str]) -> None:
    """Append the files at `other_paths` to `first_path`, and truncate them.

    Each file is moved from its end, so that a chunk reuses the pages and disk blocks that the
    previous chunk has freed.
    """
    with open(first_path, "r+b") as target:
        for path in other_paths:
            start = os.fstat(target.fileno()).st_size
            with open(path, "r+b", buffering=0) as file:
                for offset in reversed(range(0, os.path.getsize(path), _CHUNK_BYTES)):
                    os.lseek(target.fileno(), start + file.seek(offset), os.SEEK_SET)
                    _copy_remainder(file, target)
                    file.truncate(offset)


def _copy_remainder(file: BinaryIO, target: BinaryIO) -> None:
    try:
        while os.sendfile(target.fileno(), file.fileno(), None, _CHUNK_BYTES):
            pass
    except OSError as error:
        if error.errno != errno.EINVAL:  # `target` is a terminal, or is in append mode
            raise
        import shutil

        shutil.copyfileobj(file, target)
        target.flush()
