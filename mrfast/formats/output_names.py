"""The format and the codec that an output's name specifies, as in `sales.jsonl.zst`."""

import os
from typing import NamedTuple

from mrfast.formats.compression.codecs import find_codec

_FORMATS = {
    ".csv": "csv",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "jsonl",
    ".parquet": "parquet",
    ".pq": "parquet",
    ".arrow": "arrow",
    ".feather": "arrow",
    ".ipc": "arrow",
    ".seq": "sequencefile",
}
# Formats and codecs that mrfast does not write. Readers would misinterpret text with such a suffix.
_UNSUPPORTED_SUFFIXES = (
    *(".avro", ".orc", ".xls", ".xlsx"),
    *(".7z", ".br", ".lzma", ".lzo", ".tar", ".tgz", ".zip"),
)


class OutputName(NamedTuple):
    format_name: str | None = None
    codec: str | None = None
    unsupported_suffix: str | None = None


def parse_output_name(output: str) -> OutputName:
    """Parse the suffixes of the path or URL `output`, in any letter case."""
    name = os.path.basename(output.rstrip("/")).lower()
    if codec := find_codec(name):
        name = name.rpartition(".")[0]
    stem, suffix = os.path.splitext(name)
    format_name = _FORMATS.get(suffix)
    if format_name == "parquet":  # Spark puts the codec first, as in `sales.zstd.parquet`
        codec = codec or find_codec(stem)
    unsupported_suffix = suffix if suffix in _UNSUPPORTED_SUFFIXES else None
    return OutputName(format_name, codec.name if codec else None, unsupported_suffix)
