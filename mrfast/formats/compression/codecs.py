"""Compression codecs by name and by suffix. Each library is imported on first use."""

import importlib
import io
import sys
from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import Any, BinaryIO, NamedTuple

# The number of compressed bytes that are read at a time.
_READ_BYTES = 128 << 10
# This threshold is larger than a SequenceFile block, and larger than a stream's block in any
# encoding.
_MMAP_THRESHOLD_BYTES = 3 << 19


# The largest window of zstd. An xz dictionary has at most 1.5 GiB.
MAX_WINDOW_BYTES = 2 << 30
# The window of xz's default preset and of zstd's level 19.
SMALL_WINDOW_BYTES = 8 << 20


class WindowLimit(NamedTuple):
    """The window limit of a codec whose data declares how much earlier output the decompressor must
    keep.
    """

    # Takes the codec's module and the limit in bytes.
    make_options: Callable[[Any, int], dict[str, Any]]
    error_text: str  # identifies the limit error, which has no exception class


def _make_zstd_options(module: Any, max_window_bytes: int) -> dict[str, Any]:
    return {
        "options": {module.DecompressionParameter.window_log_max: max_window_bytes.bit_length() - 1}
    }


def _make_xz_options(module: Any, max_window_bytes: int) -> dict[str, Any]:
    # The limit also counts the decoder's state, which is about 64 KiB.
    return {"memlimit": max_window_bytes + (1 << 20)}


class Codec(NamedTuple):
    name: str
    suffixes: tuple[str, ...]  # outputs use the first suffix
    module: str  # the name of a module with an `open` function like gzip.open
    write_options: Mapping[str, Any] = {}
    # The name of the decompressor class, for modules whose `open` silently stops at an invalid
    # member.
    decompressor: str | None = None

    window_limit: WindowLimit | None = None

    def open_reader(self, file: BinaryIO, max_window_bytes: int = MAX_WINDOW_BYTES) -> BinaryIO:
        """Return a reader of all members of `file`, which raises EOFError on truncation."""
        module = importlib.import_module(self.module)
        limit = self.window_limit
        options = (
            limit.make_options(module, min(max_window_bytes, MAX_WINDOW_BYTES)) if limit else {}
        )
        if self.decompressor is not None:
            make_decompressor = partial(getattr(module, self.decompressor), **options)
            return io.BufferedReader(_MultiMemberReader(file, make_decompressor))
        reader: BinaryIO = module.open(file, "rb", **options)
        return reader

    def exceeds_window(self, error: Exception) -> bool:
        """Whether a reader raised `error` because of its `max_window_bytes`."""
        return self.window_limit is not None and self.window_limit.error_text in str(error)

    def measure_window(self, head: bytes) -> int:
        """Return the window size of the member that starts with `head`, as a power of two.

        The size is rounded up. The result is 0 if the window fits every task's budget.
        """
        size = SMALL_WINDOW_BYTES
        while size < MAX_WINDOW_BYTES:
            try:
                self.open_reader(io.BytesIO(head), size).read(1)
                break
            except Exception as error:  # each codec raises different exception types
                if not self.exceeds_window(error):
                    break
            size *= 2
        return 0 if size == SMALL_WINDOW_BYTES else size

    def open_writer(self, file: BinaryIO) -> BinaryIO:
        """Return a writer into `file`; its close() ends the member and leaves `file` open."""
        module = importlib.import_module(self.module)
        writer: BinaryIO = module.open(file, "wb", **self.write_options)
        return writer


_ZSTD = "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"

CODECS = {
    codec.name: codec
    for codec in (
        Codec("gzip", (".gz", ".gzip"), "isal.igzip"),
        Codec("bzip2", (".bz2", ".bzip2"), "bz2", decompressor="BZ2Decompressor"),
        # The default preset takes 94 MB for each file; preset 1 takes 9 MB.
        Codec(
            "xz",
            (".xz",),
            "lzma",
            {"preset": 1},
            "LZMADecompressor",
            WindowLimit(_make_xz_options, "Memory usage limit"),
        ),
        Codec(
            "zstd",
            (".zst", ".zstd"),
            _ZSTD,
            window_limit=WindowLimit(_make_zstd_options, "requires too much memory"),
        ),
        Codec("lz4", (".lz4",), "lz4.frame", {"content_checksum": True}),
        Codec(
            "deflate",
            (".deflate",),
            "mrfast.formats.compression.deflate",
            decompressor="Decompressor",
        ),
        Codec("snappy", (".snappy",), "mrfast.formats.compression.snappy"),
    )
}
# The values of --input-compression that are not codecs.
AUTO, NONE = "auto", "none"
_BY_SUFFIX = {suffix: codec for codec in CODECS.values() for suffix in codec.suffixes}


@cache
def raise_mmap_threshold() -> None:
    """Make glibc reuse the blocks that codecs free, instead of returning them to the kernel.

    glibc retains up to twice the largest block that was freed; see M_MMAP_THRESHOLD in mallopt(3).
    """
    bytes(_MMAP_THRESHOLD_BYTES)


def get_suffix(path: str) -> str:
    """Return `path` from its last dot. os.path.splitext would take as long as a stat()."""
    return path[path.rfind(".") :]


def find_codec(path: str) -> Codec | None:
    """Return the codec for the suffix of `path`, ignoring case."""
    return _BY_SUFFIX.get(get_suffix(path).lower())


class _MultiMemberReader(io.RawIOBase):
    """Decompresses concatenated members. Only zero padding may follow a member."""

    def __init__(self, file: BinaryIO, make_decompressor: Callable[[], Any]) -> None:
        self._file = file
        self._make_decompressor = make_decompressor
        self._member: Any = None
        self._unread = b""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = b""
        while not data and (self._member is not None or self._start_member()):
            compressed, self._unread = self._unread, b""
            if self._member.needs_input and not (
                compressed := compressed or self._file.read(_READ_BYTES)
            ):
                raise EOFError("the last compressed member is truncated")
            data = self._member.decompress(compressed, len(buffer))
            if self._member.eof:
                self._unread, self._member = self._member.unused_data, None
        buffer[: len(data)] = data
        return len(data)

    def _start_member(self) -> bool:
        while not (remainder := self._unread.lstrip(b"\0")):
            self._unread = self._file.read(_READ_BYTES)
            if not self._unread:
                return False
        self._unread, self._member = remainder, self._make_decompressor()
        return True
