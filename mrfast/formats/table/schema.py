"""Maps the types of pairs to the columns of a table. docs/output-formats.md has the rules."""

from collections.abc import Container, Iterable, Sequence
from itertools import product
from typing import TYPE_CHECKING, NamedTuple

from mrfast._native import _core
from mrfast._native._core import ColumnMapping, TypeId
from mrfast._native.callbacks.column_types import ColumnType
from mrfast.errors import UsageError

if TYPE_CHECKING:
    import pyarrow as pa

_SIDE_NAMES = "key", "value"


class TableSchema(NamedTuple):
    pair_type: ColumnType  # a resolved type, whose children are the key and the value
    sides: Sequence[ColumnMapping]
    names: Sequence[str]
    # 0 if the keys are complete records, or 1 if the values are. That is the case if some items on
    # that side are dicts, the other side is always None, and `columns` was not passed. JSON Lines
    # writes such records unwrapped.
    record_side: int | None = None

    @property
    def column_types(self) -> list[ColumnType]:
        """The type of each column."""
        types_and_sides = zip(self.pair_type.children, self.sides, strict=True)
        return [
            column
            for column_type, side in types_and_sides
            for column in get_column_types(column_type, side)
        ]

    @property
    def null_names(self) -> list[str]:
        """The JSON Lines field names for a None key or value that spans several columns."""
        return [_make_unique_name(name, name, self.names) for name in _SIDE_NAMES]

    def to_native(self) -> _core.ColumnSplitter:
        return _core.ColumnSplitter(self.pair_type, *self.sides)

    def to_arrow(self) -> "pa.Schema":
        import pyarrow as pa

        return pa.schema(zip(self.names, map(to_arrow_type, self.column_types), strict=True))


def get_column_types(column_type: ColumnType, side: int) -> Sequence[ColumnType]:
    return (
        ()
        if side == ColumnMapping.DROPPED
        else [column_type]
        if side == ColumnMapping.SINGLE
        else column_type.children
    )


def check_columns(columns: Iterable[str] | None) -> tuple[str, ...] | None:
    if columns is None:
        return None
    names = () if isinstance(columns, str) else tuple(columns)
    if not all(isinstance(name, str) for name in names) or not 0 < len(set(names)) == len(names):
        raise UsageError(f"columns must be a list of distinct names, not {columns!r}")
    return names


def infer_schema(
    pair_types: Iterable[ColumnType], columns: Sequence[str] | None = None
) -> TableSchema:
    """Return the schema for all `pair_types`. Raises UsageError if `columns` does not match it."""
    merged = _core.merge_types(pair_types)
    pair_type = _core.finalize_type(merged)
    if all(column_type.type_id == TypeId.NONE for column_type in pair_type.children):
        if columns is None:
            return TableSchema(pair_type, (ColumnMapping.SINGLE, ColumnMapping.SINGLE), _SIDE_NAMES)
        empty_type = ColumnType(
            TypeId.TUPLE, [ColumnType(), ColumnType(TypeId.TUPLE, [ColumnType()] * len(columns))]
        )
        return TableSchema(empty_type, (ColumnMapping.DROPPED, ColumnMapping.FLATTENED), columns)
    side_options = list(product(*map(_list_side_options, pair_type.children)))
    default_schema = TableSchema(
        pair_type, side_options[0], _make_column_names(pair_type, side_options[0])
    )
    if columns is None:
        return default_schema._replace(record_side=_find_record_side(merged))
    for sides in side_options:
        if len((schema := TableSchema(pair_type, sides, columns)).column_types) == len(columns):
            return schema
    raise UsageError(
        f"columns has {len(columns)} names, but the pairs have {len(default_schema.names)}"
        f" columns: {', '.join(default_schema.names)}"
    )


def _find_record_side(unresolved_type: ColumnType) -> int | None:
    key, value = unresolved_type.children
    if key.type_id == TypeId.NONE and value.max_dict_size:
        return 1
    return 0 if value.type_id == TypeId.NONE and key.max_dict_size else None


def _list_side_options(column_type: ColumnType) -> tuple[ColumnMapping, ...]:
    """Return the possible mappings of `column_type` to columns. The first is the default."""
    if column_type.type_id in (TypeId.TUPLE, TypeId.DICT):
        return ColumnMapping.FLATTENED, ColumnMapping.SINGLE
    return (
        (ColumnMapping.DROPPED, ColumnMapping.SINGLE)
        if column_type.type_id == TypeId.NONE
        else (ColumnMapping.SINGLE,)
    )


def _make_column_names(pair_type: ColumnType, sides: Sequence[ColumnMapping]) -> list[str]:
    names: dict[str, None] = {}
    for prefix, column_type, side in zip(_SIDE_NAMES, pair_type.children, sides, strict=True):
        field_names = column_type.names or [
            f"{prefix}_{index}" for index in range(len(column_type.children))
        ]
        for name in (
            ()
            if side == ColumnMapping.DROPPED
            else [prefix]
            if side == ColumnMapping.SINGLE
            else field_names
        ):
            names[_make_unique_name(name, prefix, names)] = None
    return list(names)


def _make_unique_name(name: str, prefix: str, used_names: Container[str]) -> str:
    while name in used_names:
        name = f"{prefix}_{name}"
    return name


def to_arrow_type(column_type: ColumnType) -> "pa.DataType":
    """Return the Arrow type of `column_type`. csrc/formats/table/arrow_column.cpp builds arrays of
    exactly these types.
    """
    import pyarrow as pa

    children = [to_arrow_type(child) for child in column_type.children]
    names = column_type.names or [str(index) for index in range(len(children))]
    return {
        TypeId.NONE: pa.null,
        TypeId.BOOL: pa.bool_,
        TypeId.INT: pa.int64,
        TypeId.FLOAT: pa.float64,
        TypeId.STR: pa.string,
        TypeId.BYTES: pa.binary,
        TypeId.DATE: pa.date32,
        TypeId.DATETIME: lambda: pa.timestamp("us"),
        TypeId.TUPLE: lambda: pa.struct(zip(names, children, strict=True)),
        TypeId.LIST: lambda: pa.list_(*children),
        TypeId.DICT: lambda: pa.struct(zip(names, children, strict=True)),
        TypeId.DECIMAL: lambda: pa.decimal128(38, column_type.scale),
        TypeId.ZONED: lambda: pa.timestamp("us", "UTC"),
        TypeId.DURATION: lambda: pa.duration("us"),
        TypeId.MAP: lambda: pa.map_(*children),
        TypeId.JSON: pa.json_,
    }[column_type.type_id]()
