"""Decompress files to stdout, for a peer that lacks the codec. Usage: CODEC FILE-OR-PATTERN."""

import glob
import shutil
import sys

from mrfast.formats.compression.codecs import CODECS

BLOCK_BYTES = 256 << 10


def main(codec: str, pattern: str) -> None:
    for path in sorted(glob.glob(pattern)):
        with open(path, "rb") as file:
            shutil.copyfileobj(CODECS[codec].open_reader(file), sys.stdout.buffer, BLOCK_BYTES)


if __name__ == "__main__":
    main(*sys.argv[1:])
