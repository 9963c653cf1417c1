"""The C++ headers under csrc/ state the contracts of these objects."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from mrfast._native.callbacks.column_types import ColumnType
from mrfast._native.callbacks.runs import Run

class Source:
    def next(self) -> list[tuple[Any, Any]]: ...
    def get_location(self, index: int, /) -> str: ...
    def get_cheap_location(self, index: int, /) -> str: ...
    @property
    def rejected_record(self) -> bytes | None: ...
    @property
    def bytes_read(self) -> int: ...

class Sink:
    def close(self) -> None: ...

class Groups: ...

def encode_key(key: object, /) -> bytes: ...
def encode_key_element(key: object, /) -> bytes: ...
def encode_value(value: object, /) -> bytes: ...
def encode_json(value: object, /) -> bytes: ...
def kill_group_on_pipe_close(pipe: int, /) -> None: ...
def connect_fetcher(socket: int, folder: bytes, /) -> None: ...
def create_memory_file(name: str) -> int: ...
def remove_tree(path: bytes, /) -> bool: ...
def exchange_paths(a: bytes, b: bytes, /) -> None: ...

MAX_RECORD_BYTES: int
PADDING: int
RECORD_TOO_LARGE: str

class RecordMode:
    TEXT: RecordMode
    BYTES: RecordMode
    RAW_KEYS: RecordMode

_Span = tuple[bytes, int, int, int, int, bool, memoryview | None, int | None, tuple[bytes, int]]

def read_head(path: bytes, max_size: int, /) -> bytes: ...

class MappedFile:
    def __init__(self, span: _Span, /) -> None: ...
    def release_pages(self) -> None: ...
    def read(self, start: int, end: int, /) -> bytes: ...
    def read_arrow_message(
        self, offset: int, /
    ) -> tuple[int, int, int, int, int, int, int, bool] | None: ...
    def count_lines(self, end: int, text: bool, /) -> int: ...
    def skip_lines(self, start: int, count: int, /) -> int: ...
    def find_complete_lines_end(self, text: bool, /) -> int: ...
    def find_complete_delimited_end(self, delimiter: bytes, /) -> int: ...
    def find_complete_rows_end(self, layout: object, /) -> int: ...

class LineSource(Source):
    def __init__(self, span: _Span, mode: RecordMode, /) -> None: ...

class KeyValueSource(Source):
    def __init__(self, span: _Span, separator: bytes, /) -> None: ...

class DelimitedSource(Source):
    def __init__(self, span: _Span, mode: RecordMode, delimiter: bytes, /) -> None: ...

class FixedSource(Source):
    def __init__(self, span: _Span, mode: RecordMode, size: int, key_size: int, /) -> None: ...

class WholeFileSource(Source):
    def __init__(self, span: _Span, mode: RecordMode, name: bytes, /) -> None: ...

class CsvSource(Source):
    def __init__(self, span: _Span, layout: object, /) -> None: ...

class JsonLinesSource(Source):
    def __init__(self, span: _Span, loads: Callable[[str], object], /) -> None: ...

class RowShape:
    ABSENT: RowShape
    SINGLE: RowShape
    TUPLE: RowShape
    DICT: RowShape

class ArrowSource(Source):
    def __init__(
        self,
        capsules: tuple[object, object],
        key: RowShape,
        key_columns: int,
        value: RowShape,
        for_mapper: bool,
        first_row: int,
        start: int,
        end: int,
        fallback: Callable[[int, int, int], list[Any]],
        /,
    ) -> None: ...

class LimitedSource(Source):
    def __init__(self, source: Source, count: int, size: int, /) -> None: ...

class ChainedSource(Source):
    def __init__(self, sources: Iterable[tuple[Source, int]], /) -> None: ...

class OutputStream:
    """`compress(bytes, last)` gives what the file gets in their place."""

    def __init__(self, path: bytes, compress: Callable[[bytes, bool], bytes] | None, /) -> None: ...

class TextSink(Sink):
    def __init__(
        self, outlet: OutputStream, checks_fields: bool = True, multiline: bool = False
    ) -> None: ...
    @property
    def traits(self) -> list[str]:
        """The names of the TextTraits that hold; see csrc/formats/text/text_sink.h."""

class PairSource(Source):
    def __init__(self, run: Run, /) -> None: ...

class PairSink(Sink):
    def __init__(self, path: bytes, /) -> None: ...
    @property
    def run(self) -> Run: ...

class AggregateSpec:
    """Each field is (0 add, 1 min, 2 max or 3 add only ints; a start value or None)."""

    def __init__(
        self,
        fields: Sequence[tuple[int, float | None]],
        shape: type[tuple[Any, ...]] | type[list[Any]] | None,
        /,
    ) -> None: ...

class Partitioner: ...

class SpillSink(Sink):
    """With 0 `partitions`, keys carry none. Without `choose`, they go by their hash."""

    def __init__(
        self,
        path: bytes,
        memory: int,
        partitions: int,
        choose: Partitioner | Callable[[Any], int] | None,
        raw_keys: bool,
        /,
    ) -> None: ...
    @property
    def runs(self) -> list[Run]: ...
    @property
    def wrap_count(self) -> int: ...

class Collector(Sink):
    def __init__(
        self,
        out: SpillSink,
        memory: int,
        combine: Callable[[Groups, Sink], None] | None,
        /,
    ) -> None: ...
    def enable_aggregation(self, fold: AggregateSpec, /) -> None: ...
    @property
    def grouped_pair_count(self) -> int: ...
    @property
    def combined_value_count(self) -> int: ...

def enable_spill_compression() -> None: ...
def merge_runs(
    runs: Iterable[Run], path: bytes, on_progress: Callable[[int], object], /
) -> Run: ...

class MergedGroups(Groups):
    def __init__(
        self,
        runs: Iterable[Run],
        lower: bytes,
        upper: bytes | None,
        partitioned: bool,
        window_bytes: int,
        /,
    ) -> None: ...
    @property
    def bytes_read(self) -> int: ...
    @property
    def heavy_keys(self) -> list[tuple[Any, int]]: ...

class SortedGroups(Groups):
    def __init__(
        self, groups: Groups, path: bytes, memory: int, window_bytes: int, fan_in: int, /
    ) -> None: ...

class RawMergeSource(Source):
    def __init__(self, runs: Iterable[Run], lower: bytes, upper: bytes | None, /) -> None: ...

class Router(Sink):
    def __init__(self, main: Sink, mark: str, named: dict[str, Sink], /) -> None: ...
    @property
    def pair_counts(self) -> list[int]: ...

class TypeInferringSink(PairSink):
    @property
    def pair_type(self) -> ColumnType: ...

def merge_types(shapes: Iterable[ColumnType], /) -> ColumnType: ...
def finalize_type(shape: ColumnType, /) -> ColumnType: ...
def infer_next_batch_type(source: Source, /) -> ColumnType: ...
def copy_while_type_matches(source: Source, shape: ColumnType, sink: Sink, /) -> ColumnType:
    """Returns the widened shape. Other threads run meanwhile."""

class ColumnSplitter:
    def __init__(self, pairs: ColumnType, key_side: int, value_side: int, /) -> None: ...

class CsvSink(Sink):
    def __init__(
        self,
        outlet: OutputStream,
        columns: ColumnSplitter,
        header: Sequence[str],
        separator: str,
        for_spreadsheet: bool,
        /,
    ) -> None: ...

class JsonLinesSink(Sink):
    def __init__(
        self,
        outlet: OutputStream,
        columns: ColumnSplitter,
        names: Sequence[str],
        record_side: int | None,
        /,
    ) -> None: ...

class ArrowSink(Sink):
    """`receive` gets an "arrow_array" capsule for each batch, and then None."""

    def __init__(
        self, columns: ColumnSplitter, batch_bytes: int, receive: Callable[[object], object], /
    ) -> None: ...

class KeyFields:
    """`fields` are KeyFields of mrfast.frontends.common.key_fields; `separator` is one byte."""

    def __init__(self, fields: Iterable[object], separator: bytes | None, /) -> None: ...

class TieBreak:
    INPUT_ORDER: TieBreak
    LINE: TieBreak
    REVERSED_LINE: TieBreak

class KeyedLineSource(Source):
    def __init__(self, lines: Source, fields: KeyFields, tie_break: TieBreak, /) -> None: ...

class KeyedLineSink(Sink):
    def __init__(self, outlet: OutputStream, terminator: bytes, unique: bool, /) -> None: ...

class DuplicateFilter(Sink):
    def __init__(self, out: Sink, /) -> None: ...

class SortedPartition(Source):
    MAX_FILE_BYTES: int
    BYTES_PER_LINE: int
    def __init__(
        self, path: bytes, size: int, index: int, count: int, memory: int, unique: bool, /
    ) -> None: ...

class OrderCheck:
    def __init__(self, strict: bool, /) -> None: ...
    def check_batch(self, source: Source, /) -> bool: ...
    @property
    def line_count(self) -> int: ...
    @property
    def unsorted_line(self) -> bytes | None: ...

def list_builtins() -> list[tuple[str, str, bool, int]]:
    """The name, parameters, whether it can jump, and rank of each entry in the evaluator."""

def list_exceptions() -> dict[str, int]:
    """The number of each exception that the evaluator raises by itself."""

class Vm:
    def __init__(
        self,
        code: Sequence[tuple[int, int, list[int], int, bool, int, int]],
        variables: int,
        constants: list[object],
        hooks: object,
        bindings: int,
        replays_may_write: bool,
        memory_limit: int,
        lanes_path: list[int],
        keeping: object,
        /,
    ) -> None: ...
    def store_state(self) -> None:
        """Bring the job's own objects up to date with the state that records have changed."""
    @property
    def record_counts(self) -> tuple[int, int, int]:
        """The records that ran natively, that called out to CPython, and that replayed."""
    @property
    def lane_record_count(self) -> int:
        """How many of the native records ran in lanes."""

class Transform: ...

class TransformedSource(Source):
    def __init__(self, source: Source, transform: Transform, /) -> None: ...

class TransformedSink(Sink):
    def __init__(self, sink: Sink, transform: Transform, /) -> None: ...

class UniversalLines(Transform):
    def __init__(self, drop_bom: bool, /) -> None: ...

class LineSplitter(Transform):
    def __init__(self, separator: bytes, count: int, lossless: bool, /) -> None: ...

class LineJoiner(Transform):
    def __init__(self, separator: bytes, /) -> None: ...

class ByteKeys(Transform):
    def __init__(self, comparator: KeyFields | None, /) -> None: ...

class UngroupedSource(Source):
    def __init__(self, groups: Groups, /) -> None: ...
    @property
    def group_count(self) -> int: ...

def make_hadoop_partitioner(partitions: int, fields: KeyFields | None, /) -> Partitioner: ...

class CommandSource(Source):
    def __init__(self, lines: Source, command: object, /) -> None: ...
    @property
    def input_line_count(self) -> int: ...

class Protocol:
    def __init__(
        self, notation: int, keyed: bool, read: Callable[..., Any], write: Callable[..., Any], /
    ) -> None: ...

class OutputMode:
    LINES: OutputMode
    PAIRS: OutputMode
    SHUFFLE: OutputMode

class ProtocolSource(Source):
    def __init__(self, lines: Source, protocol: Protocol, /) -> None: ...

class ProtocolWriter(Transform):
    def __init__(self, protocol: Protocol, passage: OutputMode, /) -> None: ...

class ProtocolGroups(Groups):
    def __init__(self, groups: Groups, protocol: Protocol, from_lines: bool, /) -> None: ...

class SequenceSource(Source):
    def __init__(
        self, name: str, path: bytes, body: int, start: int, end: int, layout: object, form: int, /
    ) -> None: ...

class SequenceSink(Sink):
    def __init__(
        self, path: bytes, begin: Callable[..., object], refuse: Callable[[Any, bool], None], /
    ) -> None: ...

def format_java_double(number: float, /) -> bytes: ...
