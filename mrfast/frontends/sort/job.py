"""Builds the logical plan of `mrfast sort`: each line gets a raw key, by which it is sorted."""

import os
from collections.abc import Sequence
from typing import NamedTuple

from mrfast._native import _core
from mrfast.errors import InputError, RecordError, format_short_repr
from mrfast.formats.base import Split, StreamOutput
from mrfast.formats.files import InputFile, find_files
from mrfast.formats.input.codec_selection import apply_compression
from mrfast.formats.input.signatures import Signature
from mrfast.formats.input.span_format import SpanFormat
from mrfast.formats.input.spans import Span
from mrfast.formats.text import TextInput
from mrfast.frontends.common.key_fields import KeyField, Position, parse_key
from mrfast.options import Options
from mrfast.planner.logical_plan import LogicalPlan, Node, SortOperator, Source
from mrfast.tasks.memory_budget import get_default_memory


class Ordering(NamedTuple):
    """Lines are ordered by `keys`, and then by all their bytes unless the sort is `stable`."""

    keys: tuple[KeyField, ...] = ()
    separator: bytes | None = None
    reverse: bool = False  # applies to the comparison of entire lines
    stable: bool = False
    unique: bool = False

    def add_sort_keys(self, lines: _core.Source) -> _core.Source:
        if not self.keys and not self.reverse:
            return lines
        tie_break = _core.TieBreak.REVERSED_LINE if self.reverse else _core.TieBreak.LINE
        if self.keys and self.stable:
            tie_break = _core.TieBreak.INPUT_ORDER
        return _core.KeyedLineSource(lines, _core.KeyFields(self.keys, self.separator), tie_break)


BY_BYTES = Ordering()


def create_ordering(
    specs: Sequence[str], flags: str, separator: bytes | None, *, stable: bool, unique: bool
) -> Ordering:
    """Interpret -k `specs` and global `flags`, such as "nr", as GNU sort does."""
    keys = tuple(parse_key(spec, flags) for spec in specs or ["1"])
    reverse = "r" in flags
    stable = stable or unique
    if len(keys) == 1 and keys[0] == KeyField(end=keys[0].end, reverse=reverse):
        end = keys[0].end
        is_prefix = end is not None and end == Position(1, end.character or -1)
        # Comparing entire lines gives the same order, and needs no key.
        if end is None or (is_prefix and not stable):
            keys = ()
    return Ordering(keys, separator, reverse, stable, unique)


class Framing(NamedTuple):
    """Each record ends with `terminator`, or has `size` bytes and no terminator."""

    terminator: bytes = b"\n"
    size: int = 0

    def create_input_format(self) -> SpanFormat:
        if self.terminator == b"\n":
            return TextInput(raw_keys=True)
        from mrfast.formats.records import DelimitedInput, FixedInput

        if self.size:
            return FixedInput(size=self.size, raw_keys=True)
        return DelimitedInput(delimiter=self.terminator, raw_keys=True)


LINES = Framing()


def build_sort_plan(
    order: Ordering = BY_BYTES, framing: Framing = LINES, output_path: str | None = None
) -> LogicalPlan:
    records = _KeyedInput(framing.create_input_format(), order, _get_identity(output_path))
    output = _LineOutput(framing.terminator, order.unique)
    has_line_keys = framing == LINES and not order.keys and not order.reverse
    operator = SortOperator(is_unique=order.unique, has_line_keys=has_line_keys)
    return LogicalPlan((Node((Source(),), operator=operator),), records, output)


def _get_identity(path: str | None) -> tuple[int, int] | None:
    """Return the InputFile.identity of `path`, or None if there is no such file."""
    if path is None or not os.path.exists(path):
        return None
    status = os.stat(path)
    return status.st_dev, status.st_ino


def find_disorder(name: str, order: Ordering, framing: Framing, options: Options) -> str | None:
    """Describe the first record that is out of order. A directory's files count as one input."""
    check = _core.OrderCheck(order.unique)
    records = _KeyedInput(framing.create_input_format(), order)
    for file in find_files(name):
        file = apply_compression(
            file, options.input_compression, options.memory or get_default_memory()
        )
        preceding_line_count = check.line_count
        try:
            # Only tasks can map a remote file, so this process reads it as a stream.
            source = records.create_split(
                file._replace(is_stream=file.is_stream or not file.is_local)
            ).open()
            while check.check_batch(source):
                continue
        except RecordError as error:
            raise InputError(file.name, str(error)) from None
        except OSError as error:
            raise InputError(file.name, error.strerror or str(error)) from None
        if check.unsorted_line is not None:
            line = format_short_repr(check.unsorted_line.decode(errors="backslashreplace"))
            return f"{file.name}:{check.line_count - preceding_line_count}: disorder: {line}"
    return None


class _KeyedInput(SpanFormat):
    is_text = False

    def __init__(
        self, lines: SpanFormat, order: Ordering, output_identity: tuple[int, int] | None = None
    ) -> None:
        self._lines = lines
        self._order = order
        self._output_identity = output_identity

    def create_split(self, file: InputFile) -> Split:
        # The output would overwrite appended lines, so an append to that file must fail the job.
        return super().create_split(
            file._replace(checksum=None) if file.identity == self._output_identity else file
        )

    def accepts_binary(self, signature: Signature) -> bool:
        return self._lines.accepts_binary(signature)

    def create_source(self, span: Span, name: str) -> _core.Source:
        return self._order.add_sort_keys(self._lines.create_source(span, name))

    def find_records_end(self, chunk: Span, name: str) -> int:
        return self._lines.find_records_end(chunk, name)


class _LineOutput(StreamOutput):
    def __init__(self, terminator: bytes, unique: bool) -> None:
        self._terminator = terminator
        self._unique = unique

    def create_sink(self, path: str) -> _core.Sink:
        return _core.KeyedLineSink(self.open_stream(path), self._terminator, self._unique)
