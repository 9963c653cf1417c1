"""The Python form of the ColumnType of csrc/formats/table/column_type.h."""

from collections.abc import Sequence
from typing import NamedTuple

from mrfast._native._core import TypeId


class ColumnType(NamedTuple):
    type_id: TypeId = TypeId.NONE
    children: Sequence["ColumnType"] = ()
    names: Sequence[str] = ()
    scale: int = 0
    integer_digits: int = 0
    max_dict_size: int = 0
    has_inexact_int: bool = False
