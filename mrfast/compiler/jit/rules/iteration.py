"""Loops over lists, tuples, ranges and strings; csrc/vm/ops/loops.cpp describes their registers."""

from mrfast.compiler.ir import types
from mrfast.compiler.ir.types import ANY, ASCII, INT, LIST, MISSING, RANGE, STR, TUPLE, UNKNOWN
from mrfast.compiler.jit.builder import (
    LAYOUT,
    VALUE_BYTES,
    Builder,
    Operand,
    Value,
    get_tag,
    make_scalar,
)
from mrfast.compiler.jit.rules.base import register_rule
from mrfast.compiler.jit.rules.sequences import generate_list, load_items, load_length
from mrfast.compiler.jit.rules.strings import load_byte, slice_text

_Step = tuple[Value, Value, Value | None]


@register_rule("range", (INT, MISSING, MISSING), (INT, INT, MISSING), (INT, INT, INT), result=RANGE)
def _emit_range(builder: Builder, start: Value, stop: Value, step: Value) -> Value:
    if stop.type == MISSING:
        start, stop = make_scalar(INT, 0), start
    if step.type == MISSING:
        step = make_scalar(INT, 1)
    builder.emit_guard(builder.compare("ne", step.bits, 0))
    pointer = builder.allocate(3 * VALUE_BYTES)
    for index, field in enumerate((start, stop, step)):
        builder.store_value(field, pointer, index, "range")
    return Value(RANGE, builder.make_header(get_tag(RANGE), 3), builder.to_address(pointer))


def _load_range_field(builder: Builder, range_value: Value, index: int) -> Operand:
    return builder.load_value(builder.to_pointer(range_value.bits), index, "range").bits


def _load_range(builder: Builder, source: Value) -> tuple[Operand, Operand, Operand]:
    """Return the start, the step and the length of the range `source`."""
    start, stop, step = (_load_range_field(builder, source, index) for index in range(3))
    is_ascending = builder.compare("sgt", step, 0)
    low, high = builder.select(is_ascending, start, stop), builder.select(is_ascending, stop, start)
    stride = builder.select(is_ascending, step, builder.emit_binary("sub", 0, step))
    distance = builder.emit_binary("sub", builder.emit_binary("sub", high, low), 1)
    count = builder.emit_binary("add", builder.emit_binary("udiv", distance, stride), 1)
    return start, step, builder.select(builder.compare("slt", low, high), count, 0)


@register_rule("vm.iterate", (RANGE, ANY, ANY), result=RANGE, outputs=(INT, INT))
def _emit_range_start(builder: Builder, source: Value, *_: Value) -> _Step:
    start, _step, length = _load_range(builder, source)
    return source, make_scalar(INT, start), make_scalar(INT, length)


@register_rule("list", (RANGE,), result=LIST)
def _emit_range_list(builder: Builder, source: Value) -> Value:
    start, step, length = _load_range(builder, source)

    def emit_item(index: str) -> Value:
        distance = builder.emit_binary("mul", index, step)
        return make_scalar(INT, builder.emit_binary("add", start, distance))

    return generate_list(builder, length, emit_item)


@register_rule(
    "vm.iterate",
    *((source_type, ANY, ANY) for source_type in (LIST, TUPLE, ASCII, STR, types.BYTES)),
    result=0,
    outputs=(INT, 0),
)
def _emit_sequence_start(_builder: Builder, source: Value, *_: Value) -> _Step:
    return source, make_scalar(INT, 0), None


def _emit_exhaustion_check(builder: Builder, has_item: str) -> None:
    builder.emit_exit_check(has_item, builder.exhausted_label, is_rare=False)


def _advance_position(builder: Builder, position: Value, distance: Operand) -> Value:
    return make_scalar(INT, builder.emit_binary("add", position.bits, distance))


@register_rule("vm.next", (RANGE, INT, INT), result=INT, outputs=(INT, INT))
def _emit_range_step(builder: Builder, source: Value, position: Value, remaining: Value) -> _Step:
    _emit_exhaustion_check(builder, builder.compare("ne", remaining.bits, 0))
    step = _load_range_field(builder, source, 2)
    return (
        position,
        _advance_position(builder, position, step),
        _advance_position(builder, remaining, -1),
    )


@register_rule("vm.next", (LIST, INT, ANY), (TUPLE, INT, ANY), result=UNKNOWN, outputs=(INT, 0))
def _emit_sequence_step(builder: Builder, source: Value, position: Value, _: Value) -> _Step:
    _emit_exhaustion_check(
        builder, builder.compare("ult", position.bits, load_length(builder, source))
    )
    item = builder.load_value(load_items(builder, source), position.bits)
    return item, _advance_position(builder, position, 1), None


@register_rule("vm.next", (ASCII, INT, ANY), result=ASCII, outputs=(INT, 0))
def _emit_ascii_step(builder: Builder, text: Value, position: Value, _: Value) -> _Step:
    _emit_exhaustion_check(builder, builder.compare("ult", position.bits, builder.get_size(text)))
    return (
        slice_text(builder, text, position.bits, 1),
        _advance_position(builder, position, 1),
        None,
    )


@register_rule("vm.next", (types.BYTES, INT, ANY), result=INT, outputs=(INT, 0))
def _emit_bytes_step(builder: Builder, data: Value, position: Value, _: Value) -> _Step:
    _emit_exhaustion_check(builder, builder.compare("ult", position.bits, builder.get_size(data)))
    byte = make_scalar(INT, load_byte(builder, data, position.bits))
    return byte, _advance_position(builder, position, 1), None


@register_rule("vm.next", (STR, INT, ANY), result=STR, outputs=(INT, 0))
def _emit_utf8_step(builder: Builder, text: Value, position: Value, _: Value) -> _Step:
    _emit_exhaustion_check(builder, builder.compare("ult", position.bits, builder.get_size(text)))
    lead_byte = load_byte(builder, text, position.bits)
    size: Operand = 1
    for first_lead_byte, sequence_size in ((0xC0, 2), (0xE0, 3), (0xF0, 4)):
        size = builder.select(
            builder.compare("uge", lead_byte, first_lead_byte), sequence_size, size
        )
    flag = builder.select(builder.compare("ult", lead_byte, 0x80), LAYOUT["ascii_flag"], 0)
    header = builder.make_header(builder.emit_binary("or", flag, get_tag(types.UNICODE)), size)
    character = Value(STR, header, builder.emit_binary("add", text.bits, position.bits))
    return character, _advance_position(builder, position, size), None
