"""Reads the field of a table row directly from the buffers of an Arrow column.

csrc/pipeline/columns.h describes the buffers. A column that no rule reads has converted cells.
The formats are those of the Arrow C data interface.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from mrfast.compiler.ir import types
from mrfast.compiler.ir.types import Type
from mrfast.compiler.jit.builder import LAYOUT, NONE_VALUE, Builder, Value, make_scalar
from mrfast.compiler.jit.rules.base import Rule
from mrfast.compiler.jit.rules.decimals import make_decimal
from mrfast.compiler.jit.rules.strings import slice_text

_INTEGER_BYTES = {"c": 1, "s": 2, "i": 4, "l": 8}
_DICTIONARY_PREFIX = "dictionary:"


class Column(NamedTuple):
    position: int
    format: str


class _Cell:
    """The current row's element in `column`."""

    def __init__(self, builder: Builder, column: Column) -> None:
        self.builder = builder
        self._view_offset = column.position * LAYOUT["column_bytes"]
        self.row = builder.emit_instruction("load i64, ptr %row")
        self.index = builder.emit_binary("add", self.row, self.load_field("offset", "i64"))

    def load_field(self, name: str, llvm_type: str = "ptr") -> str:
        offset = self._view_offset + LAYOUT[f"column.{name}"]
        return self.builder.load(llvm_type, self.builder.load_frame("columns"), offset, "constant")

    def load_element(self, llvm_type: str, stride: int, offset: int = 0) -> str:
        pointer = self.builder.offset_pointer(self.load_field("values"), self.index, stride)
        return self.builder.load(llvm_type, pointer, offset, "constant")

    def load_integer(self, integer_format: str) -> str:
        byte_count = _INTEGER_BYTES[integer_format.lower()]
        llvm_type = f"i{8 * byte_count}"
        number = self.load_element(llvm_type, byte_count)
        if byte_count < 8:
            extension = "sext" if integer_format.islower() else "zext"
            return self.builder.cast(extension, number, llvm_type, "i64")
        if integer_format.isupper():
            self.builder.emit_guard(self.builder.compare("sge", number, 0))
        return number

    def test_bit(self, bitmap: str) -> str:
        builder = self.builder
        byte = builder.load_unsigned(
            "i8", bitmap, builder.emit_binary("lshr", self.index, 3), "constant"
        )
        shifted = builder.emit_binary("lshr", byte, builder.emit_binary("and", self.index, 7))
        return builder.cast("trunc", shifted, "i64", "i1")

    def test_absent(self, field: str) -> str:
        return self.builder.emit_binary("icmp eq", self.load_field(field), "null", "ptr")


def _read_integer(value_type: Type, integer_format: str, cell: _Cell) -> Value:
    return make_scalar(value_type, cell.load_integer(integer_format))


def _read_bool(cell: _Cell) -> Value:
    return cell.builder.make_bool(cell.test_bit(cell.load_field("values")))


def _read_float32(cell: _Cell) -> Value:
    number = cell.builder.cast("fpext", cell.load_element("float", 4), "float", "double")
    return cell.builder.make_float(number)


def _read_float64(cell: _Cell) -> Value:
    return make_scalar(types.FLOAT, cell.load_element("i64", 8))


def _read_decimal(scale: int, bit_width: int, cell: _Cell) -> Value:
    if bit_width < 128:
        return make_decimal(cell.builder, cell.load_integer("i" if bit_width == 32 else "l"), scale)
    low, high = (cell.load_element("i64", 16, offset) for offset in (0, 8))
    cell.builder.emit_guard(
        cell.builder.compare("eq", cell.builder.emit_binary("ashr", low, 63), high)
    )
    return make_decimal(cell.builder, low, scale)


def _read_ascii(offset_bytes: int, cell: _Cell) -> Value:
    llvm_type = f"i{8 * offset_bytes}"
    start, end = (cell.load_element(llvm_type, offset_bytes, step) for step in (0, offset_bytes))
    builder = cell.builder
    if offset_bytes < 8:
        start, end = (builder.cast("zext", offset, llvm_type, "i64") for offset in (start, end))
    data = Value(types.ASCII, 0, cell.load_field("data", "i64"))
    return slice_text(builder, data, start, builder.emit_binary("sub", end, start))


def _read_dictionary_entry(index_format: str, cell: _Cell) -> Value:
    return cell.builder.load_value(
        cell.load_field("data"), cell.load_integer(index_format), "constant"
    )


_Reader = tuple[Callable[[_Cell], Value], Type]
_READERS: dict[str, _Reader] = {
    **{name: (partial(_read_integer, types.INT, name), types.INT) for name in "cCsSiIlL"},
    **{
        _DICTIONARY_PREFIX + name: (partial(_read_dictionary_entry, name), types.UNKNOWN)
        for name in "cCsSiIlL"
    },
    "b": (_read_bool, types.BOOL),
    "f": (_read_float32, types.FLOAT),
    "g": (_read_float64, types.FLOAT),
    "tdD": (partial(_read_integer, types.DATE, "i"), types.DATE),
    "tsu:": (partial(_read_integer, types.DATETIME, "l"), types.DATETIME),
    "u": (partial(_read_ascii, 4), types.ASCII),
    "U": (partial(_read_ascii, 8), types.ASCII),
}


def _find_reader(column_format: str) -> _Reader | None:
    if not column_format.startswith("d:"):
        return _READERS.get(column_format)
    _precision, scale, bit_width, *_ = *map(int, column_format[2:].split(",")), 128
    return partial(_read_decimal, scale, bit_width), types.DECIMAL


def load_cell(builder: Builder, column: Column) -> Value:
    """Load the current row's converted value, with a guard that the window has converted cells."""
    cell = _Cell(builder, column)
    builder.emit_guard(builder.negate(cell.test_absent("cells")))
    return builder.load_value(cell.load_field("cells"), cell.row, "value")


def may_have_cells(column: Column) -> bool:
    """Whether valid data can keep a window of `column` from being read in place."""
    return column.format in ("", "u", "U") or column.format.startswith(_DICTIONARY_PREFIX)


def _emit_value(
    column: Column, read: Callable[[_Cell], Value], builder: Builder, *_: Value
) -> Value:
    cell = _Cell(builder, column)
    builder.emit_guard(cell.test_absent("cells"))
    with builder.emit_unless(cell.test_absent("validity")):
        builder.emit_guard(cell.test_bit(cell.load_field("validity")))
    return read(cell)


def _emit_null(column: Column, builder: Builder, *_: Value) -> Value:
    cell = _Cell(builder, column)
    builder.emit_guard(builder.negate(cell.test_absent("validity")))
    builder.emit_guard(builder.negate(cell.test_bit(cell.load_field("validity"))))
    return NONE_VALUE


def create_column_rules(column: Column, observed: Type) -> list[Rule]:
    """Return the rules for `row[name]` or `row.get(name)`, given the `observed` result types."""
    reader = _find_reader(column.format)
    if reader is None:
        return []
    parameters = types.ROW, types.ANY
    rules = [Rule(partial(_emit_value, column, reader[0]), parameters, reader[1], is_variadic=True)]
    if observed & types.NONE:
        rules.append(Rule(partial(_emit_null, column), parameters, types.NONE, is_variadic=True))
    return rules
