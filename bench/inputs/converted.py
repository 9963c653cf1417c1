"""Converted inputs: compressed, re-encoded, split into many files, or written as SequenceFiles."""

import gzip
import os
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import BinaryIO

import mrfast
from bench.inputs import Input
from mrfast.formats.compression.codecs import CODECS

BLOCK_BYTES = 1 << 20

Convert = Callable[[Path, Path], None]  # converts a file to a new file or directory


@dataclass(frozen=True, kw_only=True)
class ConvertedInput(Input):
    """The result of applying `convert` to `original`. `megabytes` is the size of `original`."""

    original: Input
    convert: Convert

    def ensure_file(self, directory: Path, scale: float, seed: int) -> Path:
        path = directory / f"{self.name}-{self.megabytes * scale:g}MB-seed{seed}{self.suffix}"
        if not path.exists():
            partial_path = directory / f"{path.name}.{os.getpid()}.part"
            self.convert(
                self.original.with_size(self.megabytes).ensure_file(directory, scale, seed),
                partial_path,
            )
            os.sync()  # keeps write-back out of the timed runs
            partial_path.replace(path)
        return path


def convert_input(original: Input, label: str, suffix: str, convert: Convert) -> ConvertedInput:
    name = original.name + label
    return ConvertedInput(
        name, original.megabytes, original.write, suffix, original=original, convert=convert
    )


def open_writer(codec: str | None, file: BinaryIO) -> BinaryIO | gzip.GzipFile:
    """Use the gzip command's settings for gzip, and those of --compress for other codecs."""
    if codec == "gzip":
        return gzip.GzipFile("", "wb", 6, file, mtime=0)
    return CODECS[codec].open_writer(file) if codec else file


def get_suffix(original: Input, codec: str | None) -> str:
    return original.suffix + (CODECS[codec].suffixes[0] if codec else "")


def compress_input(original: Input, codec: str) -> Input:
    def compress_file(source: Path, target: Path) -> None:
        with (
            source.open("rb") as lines,
            target.open("wb") as file,
            open_writer(codec, file) as writer,
        ):
            shutil.copyfileobj(lines, writer, BLOCK_BYTES)

    return convert_input(original, "", get_suffix(original, codec), compress_file)


def split_into_files(original: Input, count: int, codec: str | None = None) -> Input:
    """Define a directory of up to `count` files, split at line boundaries."""

    def split_file(source: Path, target: Path) -> None:
        target.mkdir()
        with source.open("rb") as lines:
            lines_per_file = -(-sum(1 for _ in lines) // count)
            lines.seek(0)
            for index, data in enumerate(
                iter(lambda: b"".join(islice(lines, lines_per_file)), b"")
            ):
                path = target / f"{index:06}{get_suffix(original, codec)}"
                with path.open("wb") as file, open_writer(codec, file) as writer:
                    writer.write(data)

    return convert_input(original, f"-{count}-{codec or 'plain'}-files", "", split_file)


def encode_input(original: Input, encoding: str) -> Input:
    def encode_file(source: Path, target: Path) -> None:
        with source.open(encoding="utf-8") as text, target.open("w", encoding=encoding) as writer:
            shutil.copyfileobj(text, writer, BLOCK_BYTES)

    return convert_input(original, f"-{encoding}", original.suffix, encode_file)


def _write_sequence_files(codec: str | None, source: Path, target: Path) -> None:
    job = mrfast.Job(input_format=mrfast.formats.KeyValueInput(separator=";"))
    mrfast.run(job, source, output=target, output_format="sequencefile", compress=codec)


def to_sequence_files(original: Input, codec: str | None = None) -> Input:
    """Define SequenceFiles that hold the `key;value` lines of `original` as pairs of Text."""
    label = f"-{codec or 'plain'}-sequence"
    return convert_input(original, label, "", partial(_write_sequence_files, codec))
