"""Exact arithmetic on the Decimals of csrc/value/decimal.h: `bits / 10 ** size`.

The scale of a column or of a constant is known at compile time, so LLVM folds the rescaling.
"""

from functools import partial

from mrfast.compiler.ir.types import BOOL, DECIMAL, INT
from mrfast.compiler.jit.builder import LAYOUT, Builder, Operand, Value, get_tag
from mrfast.compiler.jit.rules.base import register_rule
from mrfast.compiler.jit.rules.comparisons import PREDICATES

_MAX_UNITS = 10 ** LAYOUT["max_decimal_digits"] - 1
_MAX_SCALE = LAYOUT["max_decimal_scale"]
_PAIRS = (DECIMAL, DECIMAL), (DECIMAL, INT), (INT, DECIMAL)
_POWERS_OF_TEN = (
    f"@powers_of_ten = private unnamed_addr constant [{_MAX_SCALE + 1} x i64] "
    f"[{', '.join(f'i64 {10**exponent}' for exponent in range(_MAX_SCALE + 1))}]"
)


def make_decimal(builder: Builder, units: Operand, scale: Operand) -> Value:
    builder.emit_guard(
        builder.compare("ule", builder.emit_binary("add", units, _MAX_UNITS), 2 * _MAX_UNITS)
    )
    return Value(DECIMAL, builder.make_header(get_tag(DECIMAL), scale), units)


def _align_scales(builder: Builder, *numbers: Value) -> tuple[str, str, str]:
    """Return the units of two numbers at the larger of their scales, and that scale."""
    scales = list(map(builder.get_size, numbers))
    scale = builder.call_intrinsic("umax", "i64", *scales)
    builder.declarations[_POWERS_OF_TEN] = None
    units = []
    for number, old_scale in zip(numbers, scales, strict=True):
        entry = builder.offset_pointer(
            "@powers_of_ten", builder.emit_binary("sub", scale, old_scale), 8
        )
        factor = builder.load("i64", entry, 0, "constant")
        units.append(builder.apply_checked("mul", number.bits, factor))
    return units[0], units[1], scale


def _emit_sum(operation: str, builder: Builder, left: Value, right: Value) -> Value:
    left_units, right_units, scale = _align_scales(builder, left, right)
    return make_decimal(builder, builder.apply_checked(operation, left_units, right_units), scale)


def _emit_product(builder: Builder, left: Value, right: Value) -> Value:
    units = builder.apply_checked("mul", left.bits, right.bits)
    has_negative_factor = builder.compare(
        "slt", builder.emit_binary("or", left.bits, right.bits), 0
    )
    is_negative_zero = builder.test_all(builder.compare("eq", units, 0), has_negative_factor)
    builder.emit_guard(builder.negate(is_negative_zero))
    scale = builder.emit_binary("add", builder.get_size(left), builder.get_size(right))
    builder.emit_guard(builder.compare("ule", scale, _MAX_SCALE))
    return make_decimal(builder, units, scale)


def _emit_comparison(predicate: str, builder: Builder, left: Value, right: Value) -> Value:
    return builder.make_bool(builder.compare(predicate, *_align_scales(builder, left, right)[:2]))


for _operation, _emit in (
    ("add", partial(_emit_sum, "add")),
    ("sub", partial(_emit_sum, "sub")),
    ("mul", _emit_product),
):
    _names = f"operator.{_operation} operator.i{_operation}"
    register_rule(_names, *_PAIRS, result=DECIMAL)(_emit)
for _name, (_predicate, _) in PREDICATES.items():
    register_rule(_name, *_PAIRS, result=BOOL)(partial(_emit_comparison, _predicate))
