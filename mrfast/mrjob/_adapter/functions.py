"""Runs a phase's functions in CPython, for the cases that the native loops do not support."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any, BinaryIO

from mrfast.formats.compression.codecs import find_codec
from mrfast.job.spec import Function

_Pairs = Iterable[tuple[Any, Any]]


def reduce_adjacent_pairs(reducer: Function | None, pairs: _Pairs) -> Iterator[Any]:
    """Call `reducer` for each run of adjacent pairs with equal keys.

    A `reducer` of None is the identity.
    """
    if reducer is None:
        yield from pairs
        return
    for key, group in groupby(pairs, itemgetter(0)):
        yield from reducer(key, map(itemgetter(1), group)) or ()


def run_phase(step: Any, role: str, pairs: _Pairs, paths: Sequence[str] = ()) -> Iterator[Any]:
    """Run one phase of an MRStep with its hooks. `paths` are the arguments of `mapper_raw`."""
    if init := step[f"{role}_init"]:
        yield from init() or ()
    if role != "mapper":
        yield from reduce_adjacent_pairs(step[role], pairs)
    elif step["mapper_raw"]:
        yield from step["mapper_raw"](*paths) or ()
    else:
        for pair in pairs:
            yield from (step[role](*pair) or ()) if step[role] else [pair]
    if final := step[f"{role}_final"]:
        yield from final() or ()


def read_lines(paths: Sequence[str], stdin: Iterable[bytes]) -> Iterator[bytes]:
    for path in paths or ["-"]:
        if path == "-":
            yield from stdin
        else:
            with open(path, "rb") as file:
                yield from open_decompressed(file, path)


def open_decompressed(file: BinaryIO, path: str) -> BinaryIO:
    codec = find_codec(path)
    return codec.open_reader(file) if codec else file
