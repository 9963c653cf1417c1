"""Arithmetic on int, bool and float. A result that does not fit in 64 bits fails a guard."""

from functools import partial

from mrfast.compiler.ir.opcodes import OPCODE_TABLE
from mrfast.compiler.ir.types import BOOL, FLOAT, INT, INTEGER, MISSING
from mrfast.compiler.jit.builder import LAYOUT, Builder, Value, make_scalar
from mrfast.compiler.jit.rules.base import register_rule

INT_PAIRS = (INT, INT), (INT, BOOL), (INTEGER, INTEGER)
FLOAT_PAIRS = (FLOAT, FLOAT), (FLOAT, INT), (INT, FLOAT), (FLOAT, INTEGER), (INTEGER, FLOAT)
MAX_EXACT_INT = 1 << 53
MIN_INT = -(1 << 63)
MAX_INLINE_EXPONENT = 8
_INFINITY = "0x7FF0000000000000"


def require_exact_double(builder: Builder, number: Value) -> None:
    """Guard that converting `number` to a float does not round it."""
    if number.type != FLOAT:
        biased = builder.emit_binary("add", number.bits, MAX_EXACT_INT)
        builder.emit_guard(builder.compare("ule", biased, 2 * MAX_EXACT_INT))


def test_finite(builder: Builder, number: str) -> str:
    magnitude = builder.call_intrinsic("fabs", "double", number)
    return builder.emit_binary("fcmp olt", magnitude, _INFINITY, "double")


def _emit_int_arithmetic(operation: str, builder: Builder, left: Value, right: Value) -> Value:
    return make_scalar(INT, builder.apply_checked(operation, left.bits, right.bits))


def _emit_float_arithmetic(operation: str, builder: Builder, left: Value, right: Value) -> Value:
    operands = builder.to_double(left), builder.to_double(right)
    return builder.make_float(builder.emit_binary(f"f{operation}", *operands, "double"))


for _operation in ("add", "sub", "mul"):
    _names = f"operator.{_operation} operator.i{_operation}"
    register_rule(_names, *INT_PAIRS, result=INT)(partial(_emit_int_arithmetic, _operation))
    register_rule(_names, *FLOAT_PAIRS, result=FLOAT)(partial(_emit_float_arithmetic, _operation))


@register_rule("operator.truediv", *INT_PAIRS, *FLOAT_PAIRS, result=FLOAT)
def _emit_division(builder: Builder, dividend: Value, divisor: Value) -> Value:
    if FLOAT not in (dividend.type, divisor.type):
        require_exact_double(builder, dividend)
        require_exact_double(builder, divisor)
    builder.emit_guard(builder.emit_binary("fcmp une", builder.to_double(divisor), "0.0", "double"))
    return _emit_float_arithmetic("div", builder, dividend, divisor)


def _emit_divmod(builder: Builder, dividend: Value, divisor: Value) -> tuple[str, str]:
    """Return the floored quotient and the remainder, which has the sign of `divisor`."""
    left, right = dividend.bits, divisor.bits
    if isinstance(right, int) and right > 0 and right.bit_count() == 1:
        shift = right.bit_length() - 1
        return builder.emit_binary("ashr", left, shift), builder.emit_binary("and", left, right - 1)
    if isinstance(right, int) and right > 0:
        # Unsigned division by a constant is cheaper. For a negative dividend, the floored quotient
        # is `~(~dividend // divisor)`.
        start_label = builder.label
        magnitude = builder.emit_binary("udiv", builder.emit_binary("and", left, ~MIN_INT), right)
        with builder.emit_unless(builder.compare("sge", left, 0)):
            inverse = builder.emit_binary("udiv", builder.emit_binary("xor", left, -1), right)
            floored, negative_label = builder.emit_binary("xor", inverse, -1), builder.label
        quotient = builder.emit_instruction(
            f"phi i64 [{magnitude}, %{start_label}], [{floored}, %{negative_label}]"
        )
        return quotient, builder.emit_binary(
            "sub", left, builder.emit_binary("mul", quotient, right)
        )
    builder.emit_guard(builder.compare("ne", right, 0))
    builder.emit_guard(builder.compare("ne", left, MIN_INT))
    quotient, remainder = (
        builder.emit_binary("sdiv", left, right),
        builder.emit_binary("srem", left, right),
    )
    # -1 if the truncated quotient is too large, and else 0.
    has_other_sign = builder.emit_binary("ashr", builder.emit_binary("xor", remainder, right), 63)
    correction = builder.select(builder.compare("ne", remainder, 0), has_other_sign, 0)
    return (
        builder.emit_binary("add", quotient, correction),
        builder.emit_binary("add", remainder, builder.emit_binary("and", correction, right)),
    )


@register_rule("operator.floordiv", *INT_PAIRS, result=INT)
def _emit_floor_division(builder: Builder, dividend: Value, divisor: Value) -> Value:
    return make_scalar(INT, _emit_divmod(builder, dividend, divisor)[0])


@register_rule("operator.mod", *INT_PAIRS, result=INT)
def _emit_modulo(builder: Builder, dividend: Value, divisor: Value) -> Value:
    return make_scalar(INT, _emit_divmod(builder, dividend, divisor)[1])


_PRODUCT_TYPES = (INT, INT, INT, INT), (INTEGER, INTEGER, INTEGER, INT)


@register_rule("vm.mask_product", *_PRODUCT_TYPES, result=INT)
def _emit_masked_product(
    builder: Builder, left: Value, right: Value, addend: Value, mask: Value
) -> Value:
    low_bits = builder.emit_binary(
        "add", builder.emit_binary("mul", left.bits, right.bits), addend.bits
    )
    return make_scalar(INT, builder.emit_binary("and", low_bits, mask.bits))


@register_rule("vm.mod_product", *_PRODUCT_TYPES, result=INT)
def _emit_product_modulo(
    builder: Builder, left: Value, right: Value, addend: Value, modulus: Value
) -> Value:
    """Emit `(left * right + addend) % modulus`.

    If the product overflows, the guard fails, and the recompiled code calls the VM's handler.
    """
    product = builder.apply_checked("mul", left.bits, right.bits)
    total = make_scalar(INT, builder.apply_checked("add", product, addend.bits))
    return _emit_modulo(builder, total, modulus)


@register_rule("operator.invert", (INT,), result=INT)
def _emit_inversion(builder: Builder, number: Value) -> Value:
    return make_scalar(INT, builder.emit_binary("xor", number.bits, -1))


@register_rule("operator.pow pow", (INTEGER, INT), result=INT)
def _emit_int_power(builder: Builder, base: Value, exponent: Value) -> Value:
    builder.emit_guard(builder.compare("ule", exponent.bits, MAX_INLINE_EXPONENT))
    is_constant = isinstance(exponent.bits, int)
    result = make_scalar(INT, 1)
    for index in range(min(int(exponent.bits) if is_constant else 64, MAX_INLINE_EXPONENT)):
        factor = builder.select(builder.compare("sgt", exponent.bits, index), base.bits, 1)
        result = make_scalar(INT, builder.apply_checked("mul", result.bits, factor))
    return result


def _emit_bitwise(operation: str, builder: Builder, left: Value, right: Value) -> Value:
    result_type = BOOL if left.type == right.type == BOOL else INT
    return make_scalar(result_type, builder.emit_binary(operation, left.bits, right.bits))


for _operation, _name in (("and", "and_"), ("or", "or_"), ("xor", "xor")):
    _names, _emit = f"operator.{_name} operator.i{_operation}", partial(_emit_bitwise, _operation)
    register_rule(_names, (INT, INT), (INT, INTEGER), (INTEGER, INT), result=INT)(_emit)
    register_rule(_names, (BOOL, BOOL), result=BOOL)(_emit)


@register_rule("operator.lshift", (INT, INT), result=INT)
def _emit_left_shift(builder: Builder, number: Value, shift: Value) -> Value:
    builder.emit_guard(builder.compare("ult", shift.bits, 64))
    result = builder.emit_binary("shl", number.bits, shift.bits)
    builder.emit_guard(
        builder.compare("eq", builder.emit_binary("ashr", result, shift.bits), number.bits)
    )
    return make_scalar(INT, result)


@register_rule("operator.rshift", (INT, INT), result=INT)
def _emit_right_shift(builder: Builder, number: Value, shift: Value) -> Value:
    builder.emit_guard(builder.compare("ult", shift.bits, 64))
    return make_scalar(INT, builder.emit_binary("ashr", number.bits, shift.bits))


@register_rule("operator.neg", (INTEGER,), result=INT)
def _emit_int_negation(builder: Builder, number: Value) -> Value:
    return make_scalar(INT, builder.apply_checked("sub", 0, number.bits))


@register_rule("operator.neg", (FLOAT,), result=FLOAT)
def _emit_float_negation(builder: Builder, number: Value) -> Value:
    return builder.make_float(builder.emit_instruction(f"fneg double {builder.to_double(number)}"))


@register_rule("abs", (INTEGER,), result=INT)
def _emit_int_abs(builder: Builder, number: Value) -> Value:
    negated = builder.apply_checked("sub", 0, number.bits)
    return make_scalar(INT, builder.call_intrinsic("smax", "i64", number.bits, negated))


@register_rule("abs", (FLOAT,), result=FLOAT)
@register_rule("math.fabs", (FLOAT,), (INTEGER,), result=FLOAT)
def _emit_float_abs(builder: Builder, number: Value) -> Value:
    return builder.make_float(builder.call_intrinsic("fabs", "double", builder.to_double(number)))


@register_rule("float", (FLOAT,), (INTEGER,), result=FLOAT)
def _emit_to_float(builder: Builder, number: Value) -> Value:
    return builder.make_float(builder.to_double(number))


def _emit_to_int(rounding: str, builder: Builder, number: Value, *_: Value) -> Value:
    if number.type != FLOAT:
        return make_scalar(INT, number.bits)
    argument = builder.to_double(number)
    magnitude = builder.call_intrinsic("fabs", "double", argument)
    builder.emit_guard(builder.emit_binary("fcmp olt", magnitude, f"{-MIN_INT}.0", "double"))
    rounded = builder.call_intrinsic(rounding, "double", argument)
    return make_scalar(INT, builder.cast("fptosi", rounded, "double", "i64"))


for _names, _rounding in (
    ("int math.trunc", "trunc"),
    ("math.floor", "floor"),
    ("math.ceil", "ceil"),
):
    register_rule(_names, (FLOAT,), (INTEGER,), result=INT)(partial(_emit_to_int, _rounding))
register_rule("round", (FLOAT, MISSING), (INTEGER, MISSING), result=INT)(
    partial(_emit_to_int, "nearbyint")
)


@register_rule("math.sqrt", (FLOAT,), (INTEGER,), result=FLOAT)
def _emit_square_root(builder: Builder, number: Value) -> Value:
    argument = builder.to_double(number)
    builder.emit_guard(builder.emit_binary("fcmp oge", argument, "0.0", "double"))
    return builder.make_float(builder.call_intrinsic("sqrt", "double", argument))


def _emit_float_function(builder: Builder, *operands: Value) -> Value:
    """Call the `float_function` of the opcode table, which applies if all numbers are finite."""
    arguments = list(map(builder.to_double, operands))
    offset = builder.instruction_index * LAYOUT["stub_bytes"] + LAYOUT["stub.float_function"]
    function = builder.load("ptr", builder.load_frame("stubs"), offset, "constant")
    result = builder.emit_instruction(
        f"call double {function}(double {arguments[0]}, double {arguments[-1]}) memory(none)"
    )
    finite_tests = (test_finite(builder, number) for number in (result, *arguments))
    builder.emit_guard(builder.test_all(*finite_tests))
    return builder.make_float(result)


register_rule("operator.pow pow", *FLOAT_PAIRS, result=FLOAT)(_emit_float_function)
for _opcode in OPCODE_TABLE:
    _is_inlined = _opcode.name in ("math.fabs", "math.sqrt")
    if _opcode.name.startswith("math.") and _opcode.has_float_function and not _is_inlined:
        _is_unary = _opcode.parameters.count(",") == 1
        _signatures = ((FLOAT,), (INTEGER,)) if _is_unary else (*FLOAT_PAIRS, (INTEGER, INTEGER))
        register_rule(_opcode.name, *_signatures, result=FLOAT)(_emit_float_function)
