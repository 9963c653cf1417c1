"""Selects an input file's codec, and describes decompression errors."""

import os

from mrfast.errors import InputError
from mrfast.formats.compression.codecs import AUTO, Codec, find_codec
from mrfast.formats.files import InputFile
from mrfast.formats.input.signatures import HEAD_BYTES, Category, identify_content, is_plain_text
from mrfast.storage import open_reader

# The part of --memory that the coordinator and one task's interpreter need.
_BASE_MEMORY = 44 << 20
_AUTO_HINT = "pass --input-compression auto to choose each file's codec by its content"


def read_head(file: InputFile) -> bytes:
    """Read the first HEAD_BYTES of `file`, which must not be a pipe. Runs in the coordinator."""
    try:
        with open_reader(file.path, HEAD_BYTES) as stream:
            return stream.read(HEAD_BYTES)
    except OSError as error:
        raise InputError(file.name, error.strerror or str(error)) from None


def detect_compression(file: InputFile, head: bytes | None = None) -> InputFile:
    """Return `file` with the codec of its content. A pipe stays AUTO until `head` is passed."""
    if head is None:
        if file.is_stream:
            return file._replace(compression=AUTO)
        head = read_head(file)
    signature = identify_content(head)
    if signature is not None and signature.category is Category.CODEC:
        return file._replace(compression=signature.name)
    # Unidentified data with a codec's suffix is corrupt; decompression reports the error.
    codec = None if signature or is_plain_text(head) else find_codec(file.name)
    return file._replace(compression=codec.name if codec else AUTO)


def apply_compression(file: InputFile, compression: str | None, memory: int) -> InputFile:
    """Return `file` with the values of --input-compression and --memory applied."""
    file = file._replace(compression=compression, max_window_bytes=memory - _BASE_MEMORY)
    return detect_compression(file) if compression == AUTO else file


def check_not_empty(file: InputFile, codec: Codec, head: bytes) -> None:
    """Reject an empty or all-zero `head`, as after a failed download.

    Decompressors would read such a file as zero members, without an error.
    """
    if head.strip(b"\0"):
        return
    # Snappy has no header. For a part without records, Hadoop writes an empty block, and mrfast
    # writes an empty file.
    is_part = os.path.basename(file.name).startswith("part-")
    if codec.name == "snappy" and (len(head) in (4, 8) or (is_part and not head)):
        return
    content = "starts with zero bytes" if head else "has 0 bytes"
    raise InputError(file.name, f"the {codec.name} data is missing: the file {content}")


def describe_failure(file: InputFile, codec: Codec, head: bytes, error: Exception) -> str:
    """Describe `error`, which `codec` raised for the `file` that starts with `head`."""
    signature = identify_content(head)
    if is_plain_text(head):
        return f"the input is uncompressed text, not {codec.name} data; {_AUTO_HINT}"
    if codec.exceeds_window(error):
        limit, window = file.max_window_bytes, codec.measure_window(head)
        size = f" of up to {window >> 20} MiB" if window > limit else ""
        required = f"{(window + _BASE_MEMORY) >> 20}M or more" if size else "more"
        return (
            f"the {codec.name} window{size} does not fit in --memory"
            f" {(limit + _BASE_MEMORY) >> 20}M; pass {required}, or decompress the file first"
        )
    if signature is not None and signature.name != codec.name:
        hint = signature.hint if signature.category is Category.UNSUPPORTED else _AUTO_HINT
        return f"the input is {signature.description}, not {codec.name} data; {hint}"
    state = "truncated" if isinstance(error, EOFError) else f"corrupt ({error})"
    return f"the {codec.name} data is {state}"
