"""Reads the parts of an output directory, with the types that its report records."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import islice, repeat
from typing import TYPE_CHECKING, Any, BinaryIO

from mrfast._native._core import ColumnMapping, TypeId
from mrfast._native.callbacks.column_types import ColumnType
from mrfast.errors import MrfastError, UsageError
from mrfast.formats.compression.codecs import find_codec
from mrfast.formats.table.schema import TableSchema, get_column_types, to_arrow_type
from mrfast.output.stored_layout import parse_layout
from mrfast.storage import open_reader

if TYPE_CHECKING:
    import pyarrow as pa

# The number of rows that are converted to Python objects at a time.
BATCH_ROWS = 4096
# pyarrow's CSV reader rejects a row that is longer than its block size.
CSV_BLOCK_BYTES = 32 << 20

_CONTAINER_TYPES = TypeId.TUPLE, TypeId.LIST, TypeId.DICT, TypeId.MAP
_CSV_TEXT_TYPES = (*_CONTAINER_TYPES, TypeId.STR, TypeId.JSON, TypeId.DURATION)


class OutputReader:
    """Reads the parts at `paths`. `metadata` is the `output` entry of their report."""

    def __init__(self, paths: Sequence[str], metadata: Mapping[str, Any]) -> None:
        self._paths = paths
        self._metadata = metadata
        self.format: str = metadata["format"]

    @property
    def is_arrow(self) -> bool:
        """Whether the parts store Arrow types, so that their values are read back unchanged."""
        return self.format in ("parquet", "arrow")

    @property
    def columns(self) -> tuple[str, ...] | None:
        return tuple(self.schema.names) if "layout" in self._metadata else None

    @property
    def schema(self) -> TableSchema:
        return parse_layout(self._metadata)

    def read_pairs(self) -> Iterator[tuple[Any, Any]]:
        readers: dict[str, Callable[[BinaryIO], Iterator[tuple[Any, Any]]]] = {
            "text": self._read_text_pairs,
            "jsonl": self._read_json_pairs,
        }
        readers |= dict.fromkeys(("csv", "spreadsheet"), self._read_csv_pairs)
        read_part = self._read_arrow_pairs if self.is_arrow else readers.get(self.format)
        if read_part is None:
            raise UsageError(
                f"{self._paths[0]} has the format {self.format}, which can be read only as a"
                " job's input"
            )
        for path in self._paths:
            with _open_part(path) as file:
                yield from read_part(file)

    def read_table(self) -> "pa.Table":
        """Return all parts as one table. Requires `is_arrow`."""
        import pyarrow as pa

        tables = []
        for path in self._paths:
            with _open_part(path) as file:
                tables.append(
                    pa.Table.from_batches(self._read_batches(file), self.schema.to_arrow())
                )
        return pa.concat_tables(tables)

    def _read_batches(self, file: BinaryIO) -> Iterator["pa.RecordBatch"]:
        from pyarrow import ipc, parquet

        if self.format == "parquet":
            # Parquet renames the item field of a list.
            arrow_schema = self.schema.to_arrow()
            yield from (
                batch.cast(arrow_schema) for batch in parquet.ParquetFile(file).iter_batches()
            )
        else:
            reader = ipc.open_file(file)
            yield from map(reader.get_batch, range(reader.num_record_batches))

    def _read_arrow_pairs(self, file: BinaryIO) -> Iterator[tuple[Any, Any]]:
        schema = self.schema
        for batch in self._read_batches(file):
            for start in range(0, batch.num_rows, BATCH_ROWS):
                columns = batch.slice(start, BATCH_ROWS).columns
                yield from _assemble_pairs(
                    schema, map(to_python_values, columns, schema.column_types)
                )

    def _read_text_pairs(self, file: BinaryIO) -> Iterator[tuple[Any, Any]]:
        split_line = _choose_line_splitter(self._metadata.get("text_traits", ()))
        for line in file:
            key, tab, value = split_line(line.removesuffix(b"\n"))
            yield _decode_field(key), _decode_field(value) if tab else None

    def _read_json_pairs(self, file: BinaryIO) -> Iterator[tuple[Any, Any]]:
        read_key, read_value = _make_side_readers(self.schema)
        for row in map(json.loads, file):
            yield read_key(row), read_value(row)

    def _read_csv_pairs(self, file: BinaryIO) -> Iterator[tuple[Any, Any]]:
        import pyarrow as pa
        from pyarrow import csv

        schema, settings = self.schema, self._metadata["settings"]
        types = [
            pa.string() if column_type.type_id in _CSV_TEXT_TYPES else to_arrow_type(column_type)
            for column_type in schema.column_types
        ]
        if not file.peek(1):  # type: ignore[attr-defined]
            return
        batches = csv.open_csv(
            file,
            csv.ReadOptions(
                use_threads=False,
                block_size=CSV_BLOCK_BYTES,
                column_names=None if settings["header"] else schema.names,
            ),
            csv.ParseOptions(delimiter=settings["separator"], newlines_in_values=True),
            csv.ConvertOptions(
                column_types=dict(zip(schema.names, types, strict=True)),
                null_values=[""],
                strings_can_be_null=True,
                # A row whose only cell is None is written as "", since readers skip an empty line.
                quoted_strings_can_be_null=len(types) == 1 and types[0] != pa.string(),
            ),
        )
        for batch in batches:
            yield from _assemble_pairs(
                schema, map(_convert_csv_column, batch.columns, schema.column_types)
            )


@contextmanager
def _open_part(path: str) -> Iterator[BinaryIO]:
    codec = find_codec(path)
    try:
        with open_reader(path) as file:
            yield codec.open_reader(file) if codec else file
    except Exception as error:  # each library has its own exception classes
        raise MrfastError(f"cannot read {path}: {error}") from error


def _choose_line_splitter(traits: Sequence[str]) -> Callable[[bytes], tuple[bytes, bytes, bytes]]:
    """Return a function like `bytes.partition` that finds the tab between the key and the value.

    `traits` names the TextTraits (csrc/formats/text/text_sink.h) that hold for the output. Raises
    ValueError if the output's lines are ambiguous.
    """
    if "line_feed" in traits:
        cause = "a key or value contains a line break"
    elif "tab_in_lone_value" in traits:
        cause = "a value whose key is None contains a tab"
    elif "tab_in_lone_key" in traits:
        if "two_fields" not in traits:
            return lambda line: (line, b"", b"")
        cause = "a key whose value is None contains a tab, and other keys have values"
    elif "tab_in_key" not in traits:
        return lambda line: line.partition(b"\t")
    elif "tab_in_value" not in traits:
        return lambda line: line.rpartition(b"\t") if b"\t" in line else (line, b"", b"")
    else:
        cause = "both keys and values contain tabs"
    raise ValueError(
        f"the pairs of this text output cannot be recovered from its lines, because {cause}; write"
        " it with the output format jsonl or parquet, or read its lines as the input of a job"
    )


def _decode_field(field: bytes) -> str | bytes:
    try:
        return field.decode()
    except UnicodeDecodeError:
        return field


def _assemble_pairs(schema: TableSchema, columns: Iterable[list[Any]]) -> Iterator[tuple[Any, Any]]:
    remaining = iter(columns)
    side_values: list[Iterable[Any]] = []
    for column_type, side in zip(schema.pair_type.children, schema.sides, strict=True):
        if side != ColumnMapping.FLATTENED:
            side_values.append(next(remaining) if side == ColumnMapping.SINGLE else repeat(None))
            continue
        rows = zip(*islice(remaining, len(column_type.children)), strict=True)
        names = column_type.names
        side_values.append([dict(zip(names, row, strict=True)) for row in rows] if names else rows)
    return zip(*side_values, strict=False)


def to_python_values(column: "pa.Array | pa.ChunkedArray", column_type: ColumnType) -> list[Any]:
    values: list[Any] = column.to_pylist()
    if column_type.type_id in _CONTAINER_TYPES or column_type.type_id == TypeId.JSON:
        return [_restore_value(column_type, value, from_arrow=True) for value in values]
    return values


def _make_side_readers(schema: TableSchema) -> Iterator[Callable[[Any], Any]]:
    """Yield the functions that extract the key and the value from a parsed line of JSON."""
    column_names = iter(schema.names)
    for index, (column_type, side) in enumerate(
        zip(schema.pair_type.children, schema.sides, strict=True)
    ):
        names = list(islice(column_names, len(get_column_types(column_type, side))))
        if index == schema.record_side:
            yield partial(_restore_value, column_type, from_arrow=False)
        elif side == ColumnMapping.DROPPED:
            yield lambda _: None
        elif side == ColumnMapping.SINGLE:
            yield partial(_read_single_column, column_type, names[0])
        else:
            field_names = dict(zip(names, column_type.names or names, strict=True))
            yield partial(_read_field_columns, column_type, field_names, schema.null_names[index])


def _read_single_column(column_type: ColumnType, column_name: str, row: dict[str, Any]) -> Any:
    return _restore_value(column_type, row[column_name], from_arrow=False)


def _read_field_columns(
    column_type: ColumnType, field_names: Mapping[str, str], null_name: str, row: dict[str, Any]
) -> Any:
    """Read a key or value from the columns of `row`.

    `field_names` maps each of its column names to a field name.
    """
    if null_name in row:
        return None
    fields = {field_names[name]: value for name, value in row.items() if name in field_names}
    return _restore_value(
        column_type, fields if column_type.names else fields.values(), from_arrow=False
    )


def _convert_csv_column(column: "pa.Array", column_type: ColumnType) -> list[Any]:
    values: list[Any] = column.to_pylist()
    if column_type.type_id in _CONTAINER_TYPES:
        parsed = (json.loads(text) if text else None for text in values)
        return [_restore_value(column_type, value, from_arrow=False) for value in parsed]
    return values


def _restore_value(column_type: ColumnType, value: Any, *, from_arrow: bool) -> Any:
    """Convert the stored `value` to the Python types of `column_type`.

    Arrow returns a tuple as a dict, a map as a list and JSON as text. JSON has lists for tuples.
    """
    if value is None or not (column_type.children or column_type.type_id == TypeId.JSON):
        return value

    def restore_items(children: Iterable[ColumnType], items: Iterable[Any]) -> list[Any]:
        return [
            _restore_value(child, item, from_arrow=from_arrow)
            for child, item in zip(children, items, strict=False)
        ]

    if column_type.type_id == TypeId.TUPLE:
        return tuple(restore_items(column_type.children, value.values() if from_arrow else value))
    if column_type.type_id == TypeId.DICT:
        fields = dict(value)  # in JSON, only the keys that the job yielded, in its order
        for name, child in zip(column_type.names, column_type.children, strict=True):
            if name in fields:
                fields[name] = _restore_value(child, fields[name], from_arrow=from_arrow)
        return fields
    if column_type.type_id == TypeId.LIST:
        return restore_items(repeat(column_type.children[0]), value)
    if not from_arrow:
        return value
    if column_type.type_id == TypeId.MAP:
        entries = (restore_items(column_type.children, entry) for entry in value)
        return {_make_hashable(key): item for key, item in entries}
    return json.loads(value)


def _make_hashable(key: Any) -> Any:
    """Convert `key` to a hashable value.

    A dict key that is read as a list or a dict was written as a tuple or a named tuple.
    """
    if isinstance(key, list | tuple | dict):
        return tuple(map(_make_hashable, key.values() if isinstance(key, dict) else key))
    return key
