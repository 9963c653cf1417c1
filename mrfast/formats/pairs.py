"""Typed pairs in temporary files: between steps, and for results that Python reads."""

import os
from bisect import bisect_left
from collections.abc import Callable
from typing import Self

from mrfast._native import _core
from mrfast._native.callbacks.runs import Run
from mrfast.formats.base import OutputFormat, Split


class PairOutput(OutputFormat):
    def create_sink(self, path: str) -> _core.Sink:
        return _core.PairSink(os.fsencode(path))


class PairSplit(Split):
    def __init__(self, name: str, run: Run) -> None:
        self._name = name
        self.run = run

    @property
    def name(self) -> str:
        return self._name

    @property
    def size(self) -> int:
        return self.run.uncompressed_bytes

    def open(self) -> _core.Source:
        return _core.PairSource(self.run)

    def relocate_files(self, map_path: Callable[[str], str]) -> Self:
        return type(self)(self.name, self.run.relocate_files(map_path))

    def split_at(self, size: int) -> tuple[Self, Self] | None:
        samples = self.run.samples
        index = bisect_left(samples, self.run.start + size, key=lambda sample: sample[1])
        if index == len(samples):
            return None
        middle = samples[index][1]
        return (
            type(self)(self.name, self.run._replace(end=middle, samples=samples[:index])),
            type(self)(self.name, self.run._replace(start=middle, samples=samples[index:])),
        )
