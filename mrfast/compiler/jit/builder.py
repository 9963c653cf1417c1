"""Writes the LLVM IR of one function as text, so that only the back end imports llvmlite.

An LLVM operand is a str such as "%t7", or an int. All text is generated from numbers and fixed
names: no string from the job enters the IR. csrc/vm/jit/runtime.h defines the frame and its
helpers.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from typing import NamedTuple

from mrfast._native import _core
from mrfast.compiler.ir import types
from mrfast.compiler.ir.types import Type

Operand = str | int

LAYOUT: dict[str, int] = _core.get_jit_layout()
VALUE_BYTES = 16
SIZE_SHIFT = 32
ASCII_HEADER = _core.Tag.STR | LAYOUT["ascii_flag"]

# Memory of one class never overlaps memory of another between two calls of a helper, which lets
# LLVM keep fields in registers across stores. "constant" memory does not change at all.
_ALIAS_CLASSES = ("state", "register", "value", "items", "size", "capacity", "range", "text")
_ALIAS_METADATA = {
    name: f"!tbaa !{2 * index + 11}" for index, name in enumerate(_ALIAS_CLASSES)
} | {"constant": "!invariant.load !1"}
METADATA = [
    '!0 = !{!"mrfast"}',
    "!1 = !{}",
    '!2 = !{!"branch_weights", i32 2000, i32 1}',
    *(
        f'!{node} = !{{!"{name}", !0, i64 0}}\n!{node + 1} = !{{!{node}, !{node}, i64 0}}'
        for node, name in zip(count(10, 2), _ALIAS_CLASSES)
    ),
]


class Value(NamedTuple):
    """The two words of a VM value. `bits` is an int only if it is a compile-time constant."""

    type: Type
    header: Operand
    bits: Operand


def get_tag(value_type: Type) -> int:
    """Return the tag of a type that has only one bit set and does not refine a tag."""
    return value_type.bit_length() - 1


def make_scalar(value_type: Type, bits: Operand) -> Value:
    return Value(value_type, get_tag(value_type), bits)


NONE_VALUE = make_scalar(types.NONE, 0)


class Builder:
    """Appends instructions to the current block. `%state` and `%frame` are always in scope.

    A rule may branch to `failure_label` until its first side effect, and to `exhausted_label` if
    it implements an iterator.
    """

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.declarations: dict[str, None] = {}
        self.label = "entry"
        self.failure_label = self.exhausted_label = ""
        self.instruction_index = 0
        self._name_numbers = count()

    def append_line(self, line: str) -> None:
        self.lines.append(line)

    def emit_instruction(self, expression: str) -> str:
        """Append the LLVM instruction `expression`, and return the name of its result."""
        name = f"%t{next(self._name_numbers)}"
        self.lines.append(f"{name} = {expression}")
        return name

    def create_label(self) -> str:
        return f"b{next(self._name_numbers)}"

    def start_block(self, label: str) -> None:
        self.lines.append(f"{label}:")
        self.label = label

    def jump(self, label: str) -> None:
        self.lines.append(f"br label %{label}")

    def branch(self, condition: Operand, true_label: str, false_label: str) -> None:
        self.lines.append(f"br i1 {condition}, label %{true_label}, label %{false_label}")

    def emit_exit_check(self, condition: Operand, label: str, *, is_rare: bool = True) -> None:
        """Branch to `label` if `condition` is false, and else continue in a new block."""
        next_label = self.create_label()
        weights = ", !prof !2" if is_rare else ""
        self.lines.append(f"br i1 {condition}, label %{next_label}, label %{label}{weights}")
        self.start_block(next_label)

    def emit_guard(self, condition: Operand) -> None:
        """Emit a guard that fails unless `condition` is true."""
        self.emit_exit_check(condition, self.failure_label)

    @contextmanager
    def emit_unless(self, condition: Operand) -> Iterator[None]:
        """The code that is emitted in this context runs only if `condition` is false."""
        body, end = self.create_label(), self.create_label()
        self.lines.append(f"br i1 {condition}, label %{end}, label %{body}, !prof !2")
        self.start_block(body)
        yield
        self.jump(end)
        self.start_block(end)

    @contextmanager
    def emit_loop(self, iteration_count: Operand) -> Iterator[str]:
        """Yield the index of a loop whose body is the code that is emitted in this context."""
        budget = self.emit_binary(
            "sub", self.emit_instruction("load i64, ptr %budget"), iteration_count
        )
        self.append_line(f"store i64 {budget}, ptr %budget")
        start, header, latch, end = self.label, *(self.create_label() for _ in range(3))
        self.jump(header)
        self.start_block(header)
        index = self.emit_instruction(f"phi i64 [0, %{start}], [%{latch}.index, %{latch}]")
        self.emit_exit_check(self.compare("ult", index, iteration_count), end, is_rare=False)
        yield index
        self.jump(latch)
        self.start_block(latch)
        self.append_line(f"%{latch}.index = add i64 {index}, 1")
        self.jump(header)
        self.start_block(end)

    def emit_binary(
        self, operation: str, left: Operand, right: Operand, llvm_type: str = "i64"
    ) -> str:
        """Emit a binary instruction such as "add", "icmp slt" or "fmul"."""
        return self.emit_instruction(f"{operation} {llvm_type} {left}, {right}")

    def compare(self, predicate: str, left: Operand, right: Operand) -> str:
        return self.emit_binary(f"icmp {predicate}", left, right)

    def test_all(self, first: Operand, *others: Operand) -> Operand:
        for condition in others:
            first = self.emit_binary("and", first, condition, "i1")
        return first

    def negate(self, condition: Operand) -> str:
        return self.emit_binary("xor", condition, "true", "i1")

    def select(
        self, condition: Operand, if_true: Operand, if_false: Operand, llvm_type: str = "i64"
    ) -> str:
        return self.emit_instruction(
            f"select i1 {condition}, {llvm_type} {if_true}, {llvm_type} {if_false}"
        )

    def cast(self, operation: str, operand: Operand, source_type: str, target_type: str) -> str:
        return self.emit_instruction(f"{operation} {source_type} {operand} to {target_type}")

    def call_intrinsic(self, name: str, llvm_type: str, *arguments: Operand) -> str:
        """Call an intrinsic whose arguments and result all have `llvm_type`."""
        function = f"{llvm_type} @llvm.{name}.{'f64' if llvm_type == 'double' else llvm_type}"
        self.declarations[f"declare {function}({', '.join(llvm_type for _ in arguments)})"] = None
        typed_arguments = ", ".join(f"{llvm_type} {argument}" for argument in arguments)
        return self.emit_instruction(f"call {function}({typed_arguments})")

    def apply_checked(self, operation: str, left: Operand, right: Operand) -> str:
        """Emit "add", "sub" or "mul" with a guard against signed overflow."""
        function = f"{{i64, i1}} @llvm.s{operation}.with.overflow.i64"
        self.declarations[f"declare {function}(i64, i64)"] = None
        result = self.emit_instruction(f"call {function}(i64 {left}, i64 {right})")
        self.emit_guard(self.negate(self.emit_instruction(f"extractvalue {{i64, i1}} {result}, 1")))
        return self.emit_instruction(f"extractvalue {{i64, i1}} {result}, 0")

    def make_bool(self, condition: Operand) -> Value:
        return make_scalar(types.BOOL, self.cast("zext", condition, "i1", "i64"))

    def make_float(self, number: Operand) -> Value:
        return make_scalar(types.FLOAT, self.cast("bitcast", number, "double", "i64"))

    def to_double(self, number: Value) -> str:
        operation = "bitcast" if number.type == types.FLOAT else "sitofp"
        return self.cast(operation, number.bits, "i64", "double")

    def to_pointer(self, address: Operand) -> str:
        return self.cast("inttoptr", address, "i64", "ptr")

    def to_address(self, pointer: str) -> str:
        return self.cast("ptrtoint", pointer, "ptr", "i64")

    def get_size(self, value: Value) -> Operand:
        """Return the size field of the header of `value`."""
        if isinstance(value.header, int):
            return value.header >> SIZE_SHIFT
        return self.emit_binary("lshr", value.header, SIZE_SHIFT)

    def make_header(self, tag_and_flags: Operand, size: Operand) -> Operand:
        if isinstance(tag_and_flags, int) and isinstance(size, int):
            return tag_and_flags | size << SIZE_SHIFT
        return self.emit_binary("or", self.emit_binary("shl", size, SIZE_SHIFT), tag_and_flags)

    def test_type(self, value: Value, expected: Type) -> Operand:
        """Emit a test of whether `value` has the type `expected`."""
        expected &= value.type
        if expected == value.type:
            return "true"
        has_only_ascii = expected & types.ASCII and value.type & ~expected & types.UNICODE
        tags = expected & (types.ASCII - 1)
        tags |= types.NESTED_TUPLE if expected & types.FLAT_TUPLE else 0
        tags |= types.DICT if expected & types.ROW else 0
        tags |= types.UNICODE if expected & types.ASCII and not has_only_ascii else 0
        tag = self.emit_binary("and", value.header, 0xFF)
        if tags.bit_count() == 1:
            has_tag = self.compare("eq", tag, get_tag(tags))
        else:
            has_tag = self.cast("trunc", self.emit_binary("lshr", tags, tag), "i64", "i1")
        if not has_only_ascii:
            return has_tag
        tag_and_flag = self.emit_binary("and", value.header, 0xFF | ASCII_HEADER)
        return self.emit_binary("or", has_tag, self.compare("eq", tag_and_flag, ASCII_HEADER), "i1")

    def offset_pointer(self, pointer: str, index: Operand, stride: int = 1) -> str:
        if index == 0:
            return pointer
        return self.emit_instruction(f"getelementptr [{stride} x i8], ptr {pointer}, i64 {index}")

    def load(self, llvm_type: str, pointer: str, offset: Operand, alias_class: str) -> str:
        address = self.offset_pointer(pointer, offset)
        metadata = _ALIAS_METADATA[alias_class]
        return self.emit_instruction(f"load {llvm_type}, ptr {address}, align 1, {metadata}")

    def load_unsigned(self, llvm_type: str, pointer: str, offset: Operand, alias_class: str) -> str:
        """Load a narrow integer and extend it to 64 bits."""
        return self.cast(
            "zext", self.load(llvm_type, pointer, offset, alias_class), llvm_type, "i64"
        )

    def store(
        self, llvm_type: str, value: Operand, pointer: str, offset: Operand, alias_class: str
    ) -> None:
        address = self.offset_pointer(pointer, offset)
        metadata = _ALIAS_METADATA[alias_class]
        self.lines.append(f"store {llvm_type} {value}, ptr {address}, align 1, {metadata}")

    def load_value(self, array: str, index: Operand, alias_class: str = "value") -> Value:
        pointer = self.offset_pointer(array, index, VALUE_BYTES)
        header, bits = (self.load("i64", pointer, offset, alias_class) for offset in (0, 8))
        return Value(types.UNKNOWN, header, bits)

    def store_value(
        self, value: Value, array: str, index: Operand, alias_class: str = "value"
    ) -> None:
        pointer = self.offset_pointer(array, index, VALUE_BYTES)
        self.store("i64", value.header, pointer, 0, alias_class)
        self.store("i64", value.bits, pointer, 8, alias_class)

    def load_state(self, field: str, llvm_type: str = "ptr") -> str:
        return self.load(llvm_type, "%state", LAYOUT[f"state.{field}"], "state")

    def store_state(self, field: str, pointer: str) -> None:
        self.store("ptr", pointer, "%state", LAYOUT[f"state.{field}"], "state")

    def load_frame(self, field: str, llvm_type: str = "ptr") -> str:
        """Load a field of the frame that is constant while the generated function runs."""
        return self.load(llvm_type, "%frame", LAYOUT[f"frame.{field}"], "constant")

    def call_helper(self, name: str, *arguments: Operand) -> str:
        """Call a helper with the frame and 64-bit `arguments`, and return its 64-bit result."""
        typed_arguments = "".join(f", i64 {argument}" for argument in arguments)
        return self.emit_instruction(
            f"call i64 {self.load_frame(name)}(ptr %frame{typed_arguments})"
        )

    def call_fallible_helper(self, name: str, *arguments: Operand) -> str:
        """Like call_helper(), for a helper that returns 0 after it has caught an exception."""
        result = self.call_helper(name, *arguments)
        self.emit_exit_check(self.compare("ne", result, 0), "fallback")
        return result

    def allocate(self, byte_count: Operand) -> str:
        """Allocate `byte_count` bytes, a multiple of 8, in the record's arena."""
        start = self.to_address(self.load_state("arena_next"))
        available = self.emit_binary("sub", self.to_address(self.load_state("arena_end")), start)
        with self.emit_unless(self.compare("uge", available, byte_count)):
            self.call_fallible_helper("reserve_bytes", byte_count)
        pointer = self.load_state("arena_next")
        self.store_state("arena_next", self.offset_pointer(pointer, byte_count))
        return pointer
