"""Seeded inputs, made on first use and cached by name, size and seed."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO


@dataclass(frozen=True)
class Input:
    name: str  # a maker whose bytes change needs a new name, or caches go stale
    megabytes: float
    # Given the file, about how many bytes, and the seed.
    write: Callable[[BinaryIO, int, int], None]
    suffix: str = ".txt"

    def sized(self, megabytes: float) -> "Input":
        return replace(self, megabytes=megabytes)

    def path(self, folder: Path, scale: float, seed: int) -> Path:
        megabytes = self.megabytes * scale
        path = folder / f"{self.name}-{megabytes:g}MB-seed{seed}{self.suffix}"
        if not path.exists():
            folder.mkdir(parents=True, exist_ok=True)
            unfinished = folder / f"{path.name}.{os.getpid()}.part"
            try:
                with unfinished.open("wb") as file:
                    self.write(file, int(megabytes * 1e6), seed)
                    file.flush()
                    os.fsync(file.fileno())  # or the write-back would fall into the timings
                unfinished.replace(path)
            finally:
                unfinished.unlink(missing_ok=True)
        return path
