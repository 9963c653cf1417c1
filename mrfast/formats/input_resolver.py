"""Resolves the user's inputs (paths, results and Python objects) to splits."""

import os
import time
from binascii import crc32
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache, cached_property
from itertools import chain, islice
from typing import TYPE_CHECKING, Any

from mrfast import formats
from mrfast.errors import UsageError
from mrfast.formats.base import InputFormat, Split, SplitProvider
from mrfast.formats.compression.codecs import MAX_WINDOW_BYTES, Codec, find_codec, get_suffix
from mrfast.formats.files import Decoding, InputFile, find_files, iterate_files
from mrfast.formats.input.signatures import HEAD_BYTES, identify_content
from mrfast.formats.input.span_format import SpanFormat

if TYPE_CHECKING:
    from mrfast.formats.table.columnar_discovery import ColumnarDiscovery

_PATH_TYPES = (str, bytes, os.PathLike)
_NATIVE_DECODINGS = (Decoding("utf-8", "strict"), Decoding("utf-8-sig", "strict"))
# A checksum allows a file to be appended to, but the coordinator must read the file to compute it.
# Every recently modified file is checksummed, since it is usually in the page cache. Idle files,
# which would be read from disk one at a time, are checksummed up to this count.
MAX_IDLE_CHECKSUMS = 1000
_RECENT_NANOSECONDS = 3600 * 10**9
# The formats that a file's suffix selects. Other files default to text.
_FORMATS_BY_SUFFIX = {
    **dict.fromkeys((".parquet", ".parq", ".pq"), "parquet"),
    **dict.fromkeys((".arrow", ".arrows", ".feather", ".ipc"), "arrow"),
}
# These suffixes are not file codecs: pandas users name Parquet files after their page codec.
_PAGE_CODEC_SUFFIXES = (".br", ".brotli")


class InputResolver:
    """Creates splits in the format `name_or_format`.

    `get_used_columns` returns the argument of InputFormat.with_used_columns().

    `compression` and `memory` are as for apply_compression(). `on_file` receives each file.
    """

    def __init__(
        self,
        name_or_format: object,
        format_options: Mapping[str, Any],
        decoding: Decoding,
        get_used_columns: Callable[[], Collection[str] | None],
        *,
        compression: str | None = None,
        memory: int = MAX_WINDOW_BYTES,
        on_file: Callable[[InputFile], None] = lambda _: None,
    ) -> None:
        self._compression = compression
        self._memory = memory
        self._idle_file_count = 0
        self.empty_directories: list[str] = []
        self._name_or_format = name_or_format
        self._format_options = format_options
        self._get_used_columns = get_used_columns
        self._get_format = cache(self._make_format)
        self._decoding = None if decoding in _NATIVE_DECODINGS else decoding
        self._on_file = on_file
        self._has_files = False
        if name_or_format is not None:
            self._get_format(None)  # rejects an invalid format name even if there are no files

    def _make_format(self, suffix_format_name: str | None) -> InputFormat:
        format = formats.create_input_format(
            self._name_or_format or suffix_format_name, self._format_options
        )
        return format.with_used_columns(self._get_used_columns()) if format.has_columns else format

    def iter_splits(self, inputs: Iterable[Any]) -> Iterator[Split]:
        for item in inputs:
            if isinstance(item, _PATH_TYPES):
                path = os.fsdecode(item)
                yield from (self._create_file_split(file, path) for file in self._find_files(item))
            elif isinstance(item, SplitProvider):
                yield from item.get_splits()
            elif _is_input_list(item):
                yield from self._iter_list_splits(item)
            else:
                yield from self._iter_object_splits(item)

    def _find_files(self, path: str | bytes | os.PathLike[Any]) -> Iterator[InputFile]:
        name, files = os.fsdecode(path), iterate_files(path)
        first = list(islice(files, 1))
        if not first and not _is_job_output(name):
            self.empty_directories.append(name)
        return chain(first, files)

    def _iter_list_splits(self, items: Sequence[Any]) -> Iterator[Split]:
        try:
            yield from self.iter_splits(items)
        except UsageError as error:
            if self._has_files or not isinstance(items[0], str):
                raise
            hint = "a list of str holds paths; to map the strings themselves, pass iter(strings)"
            raise UsageError(f"{error} ({hint})") from None

    def _create_file_split(self, file: InputFile, input_path: str) -> Split:
        self._has_files = True
        if self._decoding is not None:
            file = file._replace(decoding=self._decoding)
        suffix_codec, format_name = _parse_suffixes(file.name)
        if self._compression or file.is_stream or suffix_codec:
            from mrfast.formats.input.codec_selection import apply_compression

            file = apply_compression(file, self._compression, self._memory)
        format = self._get_format(format_name if self._name_or_format is None else None)
        if isinstance(format, SpanFormat):
            if format.allows_append:
                file = self._add_checksum(file)
            if format.needs_random_access:
                format = self._columnar_discovery.add_file(format, file, input_path)
        self._on_file(file)  # pass the split's own InputFile, so that only one copy stays in memory
        return format.create_split(file)

    @cached_property
    def _columnar_discovery(self) -> "ColumnarDiscovery":
        from mrfast.formats.table.columnar_discovery import ColumnarDiscovery

        return ColumnarDiscovery()

    def _add_checksum(self, file: InputFile) -> InputFile:
        if file.is_stream or not file.is_local:
            return file
        if time.time_ns() - file.mtime_ns > _RECENT_NANOSECONDS:
            self._idle_file_count += 1
            if self._idle_file_count > MAX_IDLE_CHECKSUMS:
                return file
        try:
            ends = file.read_ends()
        except OSError:  # the task that reads the file reports the error
            return file
        has_signature = identify_content(ends[:HEAD_BYTES]) is not None
        return file.attach_checksum(crc32(ends), has_signature)

    def _iter_object_splits(self, item: Any) -> Iterator[Split]:
        from mrfast.formats.objects.splits import create_object_split

        name = f"the {type(item).__name__}"
        if isinstance(item, Iterator) and not hasattr(item, "__arrow_c_stream__"):
            first = list(islice(item, 1))
            item = chain(first, item)
            # A list of paths, such as the result of Path.glob().
            if first and isinstance(first[0], os.PathLike):
                yield from self.iter_splits(item)
                return
        yield create_object_split(name, item, self._get_used_columns())


def _parse_suffixes(file_name: str) -> tuple[Codec | None, str | None]:
    """Return the codec and the name of the format that the suffixes of `file_name` select."""
    codec, suffix = find_codec(file_name), get_suffix(file_name)
    if codec or suffix.lower() in _PAGE_CODEC_SUFFIXES:
        suffix = get_suffix(file_name.removesuffix(suffix))
    return codec, _FORMATS_BY_SUFFIX.get(suffix.lower())


def _is_job_output(directory: str) -> bool:
    """Whether `directory` has a _SUCCESS marker, which may be all that an empty output has."""
    with suppress(UsageError):
        return bool(find_files(os.path.join(directory, "_SUCCESS")))
    return False


def _is_input_list(item: object) -> bool:
    """Whether `item` is a list of paths or results. Any other list holds records."""
    if not isinstance(item, list | tuple):
        return False
    return all(isinstance(element, (*_PATH_TYPES, SplitProvider)) for element in item)
