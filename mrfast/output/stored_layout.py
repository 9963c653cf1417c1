"""The form in which `_report.json` stores the schema of a table output.

    layout = [column type of the pairs, [side of the key, side of the value], column names]
    column type = [type number, [child column types], field names,
                   scale, integer digits, maximum dict size, 1 if it has an inexact int]

The numbers and the positions belong to stored format version 1. They are written out here, so that
a change to `TypeId`, `ColumnMapping` or `ColumnType` does not change them.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from mrfast._native._core import ColumnMapping, TypeId
from mrfast._native.callbacks.column_types import ColumnType
from mrfast.formats.table.schema import TableSchema

# The index of each member is its stored number.
_STORED_TYPE_IDS = (
    TypeId.NONE,
    TypeId.BOOL,
    TypeId.INT,
    TypeId.FLOAT,
    TypeId.STR,
    TypeId.BYTES,
    TypeId.DATE,
    TypeId.DATETIME,
    TypeId.TUPLE,
    TypeId.LIST,
    TypeId.DICT,
    TypeId.DECIMAL,
    TypeId.ZONED,
    TypeId.DURATION,
    TypeId.MAP,
    TypeId.JSON,
)
_STORED_SIDES = ColumnMapping.DROPPED, ColumnMapping.SINGLE, ColumnMapping.FLATTENED


def serialize_layout(schema: TableSchema) -> dict[str, Any]:
    """Return the entries that a table adds to the report's `output`."""
    sides = list(map(_STORED_SIDES.index, schema.sides))
    return {
        "layout": [_serialize_column_type(schema.pair_type), sides, list(schema.names)],
        "record_side": schema.record_side,
    }


def parse_layout(output: Mapping[str, Any]) -> TableSchema:
    pair_type, sides, names = output["layout"]
    return TableSchema(
        pair_type=_parse_column_type(pair_type),
        sides=[_STORED_SIDES[number] for number in sides],
        names=names,
        record_side=output.get("record_side"),  # absent from the reports of 0.1.0
    )


def _serialize_column_type(column_type: ColumnType) -> list[Any]:
    return [
        _STORED_TYPE_IDS.index(column_type.type_id),
        list(map(_serialize_column_type, column_type.children)),
        list(column_type.names),
        column_type.scale,
        column_type.integer_digits,
        column_type.max_dict_size,
        int(column_type.has_inexact_int),
    ]


def _parse_column_type(fields: Sequence[Any]) -> ColumnType:
    number, children, names, scale, integer_digits, max_dict_size, has_inexact_int = fields
    return ColumnType(
        type_id=_STORED_TYPE_IDS[number],
        children=list(map(_parse_column_type, children)),
        names=names,
        scale=scale,
        integer_digits=integer_digits,
        max_dict_size=max_dict_size,
        has_inexact_int=bool(has_inexact_int),
    )
