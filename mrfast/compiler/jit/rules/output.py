"""Yields of pairs that need no copy; csrc/vm/ops/emit.cpp has the general case."""

from mrfast.compiler.ir.types import FLAT_TUPLE, FLOAT, INTEGER, NONE, SCALAR
from mrfast.compiler.jit.builder import LAYOUT, NONE_VALUE, VALUE_BYTES, Builder, Operand, Value
from mrfast.compiler.jit.rules.base import register_rule
from mrfast.compiler.jit.rules.sequences import emit_tuple

_IMMUTABLE = SCALAR | FLAT_TUPLE
# A reducer's strings can point into a group that is released before the pair is written.
_SELF_CONTAINED = NONE | INTEGER | FLOAT


def emit_heartbeat(builder: Builder, has_capacity: Operand = "true") -> None:
    """Report progress and reserve a pair if the budget is used up or `has_capacity` is false."""
    has_budget = builder.compare("sgt", builder.emit_instruction("load i64, ptr %budget"), 0)
    with builder.emit_unless(builder.test_all(has_capacity, has_budget)):
        builder.call_fallible_helper("reserve_pair")
        builder.append_line(f"store i64 {LAYOUT['heartbeat_iterations']}, ptr %budget")


@register_rule("vm.emit", (_IMMUTABLE, _IMMUTABLE), result=NONE)
@register_rule("vm.emit_copy", (_SELF_CONTAINED, _SELF_CONTAINED), result=NONE)
def _emit_pair(builder: Builder, key: Value, value: Value) -> Value:
    pointers = builder.load_state("next_pair"), builder.load_state("capacity_end")
    emit_heartbeat(builder, builder.emit_binary("icmp ne", *pointers, "ptr"))
    pair = builder.load_state("next_pair")
    builder.store_value(key, pair, 0)
    builder.store_value(value, pair, 1)
    builder.store_state("next_pair", builder.offset_pointer(pair, 2 * VALUE_BYTES))
    return NONE_VALUE


@register_rule(
    "vm.emit_tuple2 vm.emit_tuple3 vm.emit_tuple4",
    (_IMMUTABLE, SCALAR),
    result=NONE,
    is_variadic=True,
    covers_slow_path=True,
)
def _emit_tuple_pair(builder: Builder, key: Value, *items: Value) -> Value:
    return _emit_pair(builder, key, emit_tuple(builder, *items))
