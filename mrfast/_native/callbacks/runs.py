"""The Python descriptor of a sorted run; csrc/shuffle/run/run.h has its format."""

import os
from collections.abc import Callable
from typing import NamedTuple


class Run(NamedTuple):
    path: bytes
    start: int
    end: int  # offset of the end of the records; the index follows
    record_count: int
    max_block_bytes: int
    samples: tuple[tuple[bytes, int], ...]  # the first key and the offset of some blocks
    saved_bytes: int = 0  # the bytes saved by compression

    @property
    def stored_bytes(self) -> int:
        return self.end - self.start

    @property
    def uncompressed_bytes(self) -> int:
        return self.stored_bytes + self.saved_bytes

    def relocate_files(self, map_path: Callable[[str], str]) -> "Run":
        return self._replace(path=os.fsencode(map_path(os.fsdecode(self.path))))
