"""The steps of sum(); csrc/vm/builtins/sums.cpp describes the compensation register."""

from mrfast.compiler.ir.types import FLOAT, INT, INTEGER
from mrfast.compiler.jit.builder import Builder, Value, make_scalar
from mrfast.compiler.jit.rules.base import register_rule
from mrfast.compiler.jit.rules.numbers import test_finite


@register_rule("vm.sum_start", (INT,), (FLOAT,), result=0)
def _emit_start(_builder: Builder, start: Value) -> Value:
    return make_scalar(start.type, 0)


@register_rule("vm.sum_step", (INT, INT, INT, INT), (INT, INTEGER, INT, INT), result=INT)
def _emit_int_step(builder: Builder, total: Value, item: Value, *_: Value) -> Value:
    return make_scalar(INT, builder.apply_checked("add", total.bits, item.bits))


@register_rule("vm.sum_step", (INT, FLOAT, INT, INT), result=FLOAT, outputs=(FLOAT, 0))
def _emit_first_float_step(
    builder: Builder, total: Value, item: Value, *_: Value
) -> tuple[Value, Value, None]:
    result = builder.emit_binary(
        "fadd", builder.to_double(total), builder.to_double(item), "double"
    )
    return builder.make_float(result), make_scalar(FLOAT, 0), None


@register_rule(
    "vm.sum_step",
    (FLOAT, FLOAT, FLOAT, INT),
    (FLOAT, INTEGER, FLOAT, INT),
    result=FLOAT,
    outputs=(FLOAT, 0),
)
def _emit_float_step(
    builder: Builder, total: Value, item: Value, compensation: Value, mode: Value
) -> tuple[Value, Value, None]:
    left, right = builder.to_double(total), builder.to_double(item)
    result = builder.emit_binary("fadd", left, right, "double")
    if int(mode.bits) >= (1 if item.type == FLOAT else 2):
        magnitudes = (builder.call_intrinsic("fabs", "double", number) for number in (left, right))
        is_left_larger = builder.emit_instruction("fcmp oge double " + ", ".join(magnitudes))
        larger = builder.select(is_left_larger, left, right, "double")
        smaller = builder.select(is_left_larger, right, left, "double")
        error = builder.emit_binary(
            "fadd", builder.emit_binary("fsub", larger, result, "double"), smaller, "double"
        )
        compensation = builder.make_float(
            builder.emit_binary("fadd", builder.to_double(compensation), error, "double")
        )
    return builder.make_float(result), compensation, None


@register_rule("vm.sum_end", (INT, INT), result=INT)
def _emit_int_end(_builder: Builder, total: Value, _compensation: Value) -> Value:
    return total


@register_rule("vm.sum_end", (FLOAT, FLOAT), result=FLOAT)
def _emit_float_end(builder: Builder, total: Value, compensation: Value) -> Value:
    number, error = builder.to_double(total), builder.to_double(compensation)
    is_nonzero = builder.emit_binary("fcmp une", error, "0.0", "double")
    is_applied = builder.test_all(is_nonzero, test_finite(builder, error))
    corrected = builder.emit_binary("fadd", number, error, "double")
    return builder.make_float(builder.select(is_applied, corrected, number, "double"))
