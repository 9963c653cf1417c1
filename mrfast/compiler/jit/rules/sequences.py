"""Creating, indexing, unpacking and modifying lists and tuples."""

from collections.abc import Callable

from mrfast.compiler.ir import types
from mrfast.compiler.ir.types import ANY, INT, LIST, MISSING, NONE, TUPLE, UNKNOWN
from mrfast.compiler.jit.builder import (
    LAYOUT,
    NONE_VALUE,
    VALUE_BYTES,
    Builder,
    Operand,
    Value,
    get_tag,
    make_scalar,
)
from mrfast.compiler.jit.rules.base import register_rule

# Most lists are created empty and then appended to; this capacity avoids their first reallocations.
MIN_LIST_CAPACITY = 16
# Keeps the byte count of an allocation within the arena's 31 bits.
MAX_GENERATED_LENGTH = 1 << 26

_SIZED_TYPES = (LIST,), (TUPLE,), (types.HASH_TABLE,)


def load_length(builder: Builder, value: Value) -> Operand:
    """Return the item count of a container, or the byte count of a string."""
    if not value.type & (LIST | types.HASH_TABLE):
        return builder.get_size(value)
    offset = LAYOUT["list.size" if value.type == LIST else "dict.size"]
    return builder.load_unsigned("i32", builder.to_pointer(value.bits), offset, "size")


def load_items(builder: Builder, sequence: Value) -> str:
    pointer = builder.to_pointer(sequence.bits)
    if sequence.type == LIST:
        return builder.load("ptr", pointer, LAYOUT["list.items"], "items")
    return pointer


def resolve_index(builder: Builder, index: Value, length: Operand) -> Operand:
    """Return the offset of a possibly negative `index`, with a guard that it is in range."""
    if isinstance(index.bits, int):
        offset = index.bits if index.bits >= 0 else builder.emit_binary("add", length, index.bits)
        builder.emit_guard(builder.compare("ult", offset, length))
        return offset
    # One comparison suffices for a non-negative index, which is the common case.
    start_label = builder.label
    with builder.emit_unless(builder.compare("ult", index.bits, length)):
        wrapped = builder.emit_binary("add", index.bits, length)
        builder.emit_guard(builder.compare("ult", wrapped, length))
        wrapped_label = builder.label
    return builder.emit_instruction(
        f"phi i64 [{index.bits}, %{start_label}], [{wrapped}, %{wrapped_label}]"
    )


def _store_length(builder: Builder, list_pointer: str, length: Operand) -> None:
    narrow_length = builder.cast("trunc", length, "i64", "i32")
    builder.store("i32", narrow_length, list_pointer, LAYOUT["list.size"], "size")


def _require_mutable(builder: Builder, list_value: Value) -> None:
    """Guard that the list is neither a constant nor persistent state, which have flags set."""
    builder.emit_guard(builder.compare("eq", list_value.header, get_tag(LIST)))


@register_rule("len", *_SIZED_TYPES, (types.ASCII,), (types.BYTES,), result=INT)
def _emit_length(builder: Builder, value: Value) -> Value:
    return make_scalar(INT, load_length(builder, value))


@register_rule("bool", *_SIZED_TYPES, (types.STR,), (types.BYTES,), result=types.BOOL)
def _emit_is_nonempty(builder: Builder, value: Value) -> Value:
    return builder.make_bool(builder.compare("ne", load_length(builder, value), 0))


@register_rule("vm.tuple", (ANY,), result=types.NESTED_TUPLE, is_variadic=True)
@register_rule("vm.tuple", (types.SCALAR,), result=types.FLAT_TUPLE, is_variadic=True)
def emit_tuple(builder: Builder, *items: Value) -> Value:
    pointer = builder.allocate(len(items) * VALUE_BYTES)
    for index, item in enumerate(items):
        builder.store_value(item, pointer, index)
    header = builder.make_header(get_tag(types.NESTED_TUPLE), len(items))
    return Value(TUPLE, header, builder.to_address(pointer))


def _allocate_list(builder: Builder, length: Operand, capacity: Operand) -> tuple[Value, str]:
    """Return a list and the pointer to its `length` uninitialized items."""
    item_bytes = builder.emit_binary("mul", capacity, VALUE_BYTES)
    pointer = builder.allocate(builder.emit_binary("add", item_bytes, LAYOUT["list_bytes"]))
    array = builder.offset_pointer(pointer, LAYOUT["list_bytes"])
    builder.store("ptr", array, pointer, LAYOUT["list.items"], "items")
    narrow_capacity = builder.cast("trunc", capacity, "i64", "i32")
    builder.store("i32", narrow_capacity, pointer, LAYOUT["list.capacity"], "capacity")
    _store_length(builder, pointer, length)
    return make_scalar(LIST, builder.to_address(pointer)), array


def generate_list(builder: Builder, length: Operand, emit_item: Callable[[str], Value]) -> Value:
    """Emit a new list whose item at each index below `length` is `emit_item(index)`."""
    builder.emit_guard(builder.compare("ule", length, MAX_GENERATED_LENGTH))
    list_value, array = _allocate_list(builder, length, length)
    with builder.emit_loop(length) as index:
        builder.store_value(emit_item(index), array, index)
    return list_value


@register_rule("vm.list", (ANY,), result=LIST, is_variadic=True)
def _emit_list(builder: Builder, *items: Value) -> Value:
    list_value, array = _allocate_list(builder, len(items), max(len(items), MIN_LIST_CAPACITY))
    for index, item in enumerate(items):
        builder.store_value(item, array, index)
    return list_value


@register_rule("operator.mul", (LIST, INT), result=LIST)
def _emit_repetition(builder: Builder, list_value: Value, count: Value) -> Value:
    """Emit `[item] * count`."""
    builder.emit_guard(builder.compare("eq", load_length(builder, list_value), 1))
    item = builder.load_value(load_items(builder, list_value), 0)
    length = builder.call_intrinsic("smax", "i64", count.bits, 0)
    return generate_list(builder, length, lambda _index: item)


@register_rule("operator.getitem", (LIST, INT), (TUPLE, INT), result=UNKNOWN)
def _emit_get_item(builder: Builder, sequence: Value, index: Value) -> Value:
    offset = resolve_index(builder, index, load_length(builder, sequence))
    return builder.load_value(load_items(builder, sequence), offset)


@register_rule("vm.set_item", (LIST, INT, ANY), result=NONE)
def _emit_set_item(builder: Builder, list_value: Value, index: Value, item: Value) -> Value:
    _require_mutable(builder, list_value)
    offset = resolve_index(builder, index, load_length(builder, list_value))
    builder.store_value(item, load_items(builder, list_value), offset)
    return NONE_VALUE


@register_rule(".append", (LIST, ANY), result=NONE)
def _emit_append(builder: Builder, list_value: Value, item: Value) -> Value:
    _require_mutable(builder, list_value)
    pointer, length = builder.to_pointer(list_value.bits), load_length(builder, list_value)
    capacity = builder.load_unsigned("i32", pointer, LAYOUT["list.capacity"], "capacity")
    with builder.emit_unless(builder.compare("ult", length, capacity)):
        builder.call_fallible_helper("grow_list", list_value.bits)
    builder.store_value(item, load_items(builder, list_value), length)
    _store_length(builder, pointer, builder.emit_binary("add", length, 1))
    return NONE_VALUE


@register_rule(".pop", (LIST, MISSING), result=UNKNOWN)
def _emit_pop(builder: Builder, list_value: Value, _index: Value) -> Value:
    _require_mutable(builder, list_value)
    offset = resolve_index(builder, make_scalar(INT, -1), load_length(builder, list_value))
    _store_length(builder, builder.to_pointer(list_value.bits), offset)
    return builder.load_value(load_items(builder, list_value), offset)


@register_rule(
    "vm.unpack vm.split_pair",
    (TUPLE, ANY),
    (LIST, ANY),
    result=NONE,
    outputs=(UNKNOWN,),
    is_variadic=True,
)
def _emit_unpack(builder: Builder, sequence: Value, *targets: Value) -> tuple[Value, ...]:
    builder.emit_guard(builder.compare("eq", load_length(builder, sequence), len(targets)))
    items = load_items(builder, sequence)
    return NONE_VALUE, *(builder.load_value(items, index) for index in range(len(targets)))
