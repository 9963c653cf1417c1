"""Identifies a file's content by magic number, so that errors can name the actual format.

Text must never match, so a short or printable magic number has a second check.
"""

from collections.abc import Callable
from contextlib import suppress
from enum import Enum, auto
from typing import NamedTuple

# The size of a tar header, which is the most that any signature check reads.
HEAD_BYTES = 512

# This set excludes whitespace and ESC, which occur in logs.
_CONTROL_BYTES = frozenset(range(32)) - frozenset(b"\t\n\v\f\r\x1b")


class Category(Enum):
    CODEC = auto()  # the signature's name is a key of codecs.CODECS
    FORMAT = auto()  # the signature's name is that of an input format
    ENCODING = auto()  # the signature's name is that of a Python codec
    UNSUPPORTED = auto()


class Signature(NamedTuple):
    name: str
    category: Category
    description: str  # completes "the input is ..."
    hint: str
    magic_numbers: tuple[bytes, ...]
    verify: Callable[[bytes], bool] = bool

    @property
    def is_weak(self) -> bool:
        """Whether the signature may also match binary records, such as small integers."""
        return self.name in ("deflate", "snappy", "compress", "lzma", "orc", "arrow")

    @property
    def message(self) -> str:
        """The cause for an InputError."""
        return f"the input is {self.description}; {self.hint}"


def is_binary(head: bytes) -> bool:
    """Whether `head` has over 3 distinct control bytes.

    Text from Hive or `find -print0` has at most 3.
    """
    return len(_CONTROL_BYTES.intersection(head)) > 3


def is_plain_text(head: bytes) -> bool:
    """Whether `head` is text, as opposed to the start of truncated or corrupt compressed data."""
    if signature := identify_content(head):
        return signature.category is Category.ENCODING
    if not head or head[0] in _CONTROL_BYTES or 0 in head or is_binary(head):
        return False
    return b"\n" in head or head.isascii()


def _is_wide_text(head: bytes) -> bool:
    """Whether a UTF-16 BOM is genuine: UTF-16 line ends contain a zero byte, unlike UTF-8's."""
    return 0 in head or b"\n" not in head


def _is_orc(head: bytes) -> bool:
    return is_binary(head) and not _CONTROL_BYTES.isdisjoint(head[3:8])


def _is_zlib(head: bytes) -> bool:
    import zlib

    inflater = zlib.decompressobj()
    with suppress(zlib.error):
        inflater.decompress(head)
        # The end of a stream has a checksum. A longer stream fills the head.
        return inflater.eof or (len(head) == HEAD_BYTES and is_binary(head))
    return False


def _is_hadoop_snappy(head: bytes) -> bool:
    """Match a block size, the first chunk's size, and the block size again as a Snappy varint."""
    block_size, chunk_size = int.from_bytes(head[:4]), int.from_bytes(head[4:8])
    shifts = range(0, block_size.bit_length(), 7)
    varint = bytes(block_size >> bits & 127 | (block_size >> bits > 127) << 7 for bits in shifts)
    max_chunk_size = 32 + block_size + block_size // 6
    return block_size // 32 < chunk_size <= max_chunk_size and head.startswith(varint or b"-", 8)


def _is_arrow_stream(head: bytes) -> bool:
    """Match the continuation marker, the padded schema size and the root table's offset."""
    size, root = int.from_bytes(head[4:8], "little"), int.from_bytes(head[8:12], "little")
    return size % 8 == 0 and 0 < root < 64 and root < size < 1 << 26


def _is_tar(head: bytes) -> bool:
    """Match the header's checksum, since the oldest tar variant has no magic number."""
    digits = head[148:156].strip(b"\0 ")
    return digits.isdigit() and digits.lstrip(b"0") == b"%o" % sum(head[:148] + head[156:], 8 * 32)


def _is_spreadsheet(head: bytes) -> bool:
    """Match the name of the first zip member."""
    members = (b"[Content_Types].xml", b"_rels/", b"docProps/", b"xl/", b"mimetypeapplication/vnd.")
    return head.startswith(members, 30)


def _make_ascii_line_check(encoding: str) -> Callable[[bytes], bool]:
    """Return a check for UTF-16 or UTF-32 with no BOM, which is valid UTF-8 with zero bytes."""

    def has_ascii_line(head: bytes) -> bool:
        line, line_end, _ = head.decode(encoding, "replace").replace("\r", "\n").partition("\n")
        is_complete = bool(line_end) or len(head) == HEAD_BYTES
        return is_complete and len(line) > 1 and line.isascii() and line.expandtabs().isprintable()

    return has_ascii_line


def _make_codec_signature(
    name: str, suffix: str, *magic_numbers: bytes, verify: Callable[[bytes], bool] = bool
) -> Signature:
    hint = (
        f"add the suffix {suffix} to the file name, or pass --input-compression {name} (auto if"
        " the inputs differ)"
    )
    return Signature(name, Category.CODEC, f"{name} data", hint, magic_numbers, verify)


def _make_format_signature(
    name: str, description: str, magic_number: bytes, verify: Callable[[bytes], bool] = bool
) -> Signature:
    hint = f"read it with mrfast run --input-format {name}"
    if name == "sequencefile":
        hint += ", or with mrfast streaming -inputformat SequenceFileInputFormat"
    return Signature(name, Category.FORMAT, description, hint, (magic_number,), verify)


def _make_encoding_signature(
    name: str, *byte_order_marks: bytes, verify: Callable[[bytes], bool] = bool
) -> Signature:
    description, hint = f"{name.upper()} text", f"pass --encoding {name}"
    verify = verify if byte_order_marks else _make_ascii_line_check(name)
    return Signature(name, Category.ENCODING, description, hint, byte_order_marks or (b"",), verify)


def _make_unsupported_signature(
    name: str,
    description: str,
    hint: str,
    *magic_numbers: bytes,
    verify: Callable[[bytes], bool] = bool,
) -> Signature:
    return Signature(name, Category.UNSUPPORTED, description, hint, magic_numbers, verify)


_EXTRACT_HINT = "extract it, and pass the directory of its members"
_DECOMPRESS_HINT = "decompress it first, since mrfast does not support this codec"
_WHOLE_FILE_HINT = "read it with mrfast run --input-format whole --input-option binary=true"
_EXPORT_HINT = "export its rows as CSV, JSON Lines or Parquet"
_BZIP2_MAGIC_NUMBERS = [
    b"BZh%d%b" % (level, block) for level in range(1, 10) for block in (b"1AY&SY", b"\x17rE8P\x90")
]

TAR = _make_unsupported_signature("tar", "a tar archive", _EXTRACT_HINT, b"", verify=_is_tar)

# The first matching signature is used.
SIGNATURES = (
    _make_codec_signature("gzip", ".gz", b"\x1f\x8b\x08"),
    _make_codec_signature("bzip2", ".bz2", *_BZIP2_MAGIC_NUMBERS),
    _make_codec_signature("xz", ".xz", b"\xfd7zXZ\0"),
    # The second magic number is the skippable frame with which pzstd output starts.
    _make_codec_signature("zstd", ".zst", b"\x28\xb5\x2f\xfd", b"P*M\x18\x04\0\0\0"),
    _make_codec_signature("lz4", ".lz4", b"\x04\x22\x4d\x18"),
    _make_codec_signature(
        "deflate", ".deflate", b"x\x01", b"x^", b"x\x9c", b"x\xda", verify=_is_zlib
    ),
    _make_codec_signature("snappy", ".snappy", b"\0", verify=_is_hadoop_snappy),
    _make_format_signature("parquet", "a Parquet file", b"PAR1\x15"),
    _make_format_signature("arrow", "an Arrow IPC file", b"ARROW1\0\0"),
    _make_format_signature("arrow", "an Arrow IPC stream", b"\xff\xff\xff\xff", _is_arrow_stream),
    _make_format_signature("sequencefile", "a Hadoop SequenceFile", b"SEQ\x06"),
    _make_unsupported_signature(
        "xlsx",
        "an Office document (xlsx, ods or similar)",
        _EXPORT_HINT,
        b"PK\x03\x04",
        verify=_is_spreadsheet,
    ),
    _make_unsupported_signature(
        "xls", "an Office document (xls or similar)", _EXPORT_HINT, b"\xd0\xcf\x11\xe0\xa1"
    ),
    _make_unsupported_signature(
        "zip", "a zip archive", _EXTRACT_HINT, b"PK\x03\x04", b"PK\x05\x06", b"PK\x07\x08"
    ),
    _make_unsupported_signature("7z", "a 7z archive", _EXTRACT_HINT, b"7z\xbc\xaf\x27\x1c"),
    _make_unsupported_signature("rar", "a RAR archive", _EXTRACT_HINT, b"Rar!\x1a\x07"),
    _make_unsupported_signature(
        "compress", "compress (.Z) data", _DECOMPRESS_HINT, b"\x1f\x9d\x90"
    ),
    _make_unsupported_signature(
        "lzip", "lzip data", _DECOMPRESS_HINT, b"LZIP\x01", verify=is_binary
    ),
    _make_unsupported_signature(
        "lzma", "legacy LZMA data", _DECOMPRESS_HINT, b"]\0\0", verify=is_binary
    ),
    _make_unsupported_signature("lzop", "lzop data", _DECOMPRESS_HINT, b"\x89LZO\0\r\n\x1a\n"),
    _make_unsupported_signature(
        "lz4-legacy", "legacy LZ4 data", _DECOMPRESS_HINT, b"\x02\x21\x4c\x18"
    ),
    _make_unsupported_signature(
        "snappy-framed",
        "Snappy data in a framing other than Hadoop's",
        _DECOMPRESS_HINT,
        b"\xff\x06\0\0sNaPpY",
        b"\x82SNAPPY\0",
    ),
    _make_unsupported_signature("avro", "an Avro file", _EXPORT_HINT, b"Obj\x01", verify=is_binary),
    _make_unsupported_signature("orc", "an ORC file", _EXPORT_HINT, b"ORC", verify=_is_orc),
    _make_unsupported_signature("sqlite", "an SQLite database", _EXPORT_HINT, b"SQLite format 3\0"),
    _make_unsupported_signature("hdf5", "an HDF5 file", _EXPORT_HINT, b"\x89HDF\r\n\x1a\n"),
    _make_unsupported_signature("npy", "a NumPy array file", "pass numpy.load(path)", b"\x93NUMPY"),
    _make_unsupported_signature("png", "a PNG image", _WHOLE_FILE_HINT, b"\x89PNG\r\n\x1a\n"),
    _make_unsupported_signature(
        "jpeg", "a JPEG image", _WHOLE_FILE_HINT, b"\xff\xd8\xff", verify=is_binary
    ),
    TAR,
    _make_encoding_signature("utf-32", b"\xff\xfe\0\0", b"\0\0\xfe\xff"),
    _make_encoding_signature("utf-16", b"\xff\xfe", b"\xfe\xff", verify=_is_wide_text),
    _make_encoding_signature("utf-8", b"\xef\xbb\xbf"),
    *map(_make_encoding_signature, ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be")),
)
_MAGIC_NUMBERS = tuple(
    magic for signature in SIGNATURES for magic in signature.magic_numbers if magic
)


def identify_content(head: bytes) -> Signature | None:
    """Return the signature that matches `head`, the first HEAD_BYTES of a file or fewer."""
    # The signatures with no magic number all contain a zero byte.
    if 0 not in head and not head.startswith(_MAGIC_NUMBERS):
        return None
    for signature in SIGNATURES:
        if head.startswith(signature.magic_numbers) and signature.verify(head):
            return signature
    return None
