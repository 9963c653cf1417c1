"""Moves, truth tests, comparisons of numbers and dates, and the steps of min() and max()."""

from functools import partial

from mrfast.compiler.ir import types
from mrfast.compiler.ir.types import ANY, BOOL, DATE, DATETIME, FLOAT, INT, MISSING, NONE
from mrfast.compiler.jit.builder import Builder, Value, make_scalar
from mrfast.compiler.jit.rules.base import register_rule
from mrfast.compiler.jit.rules.numbers import FLOAT_PAIRS, INT_PAIRS, require_exact_double

# The LLVM predicates of each operator, for integers and for floats. Only `!=` holds for a NaN.
PREDICATES = {
    "operator.eq": ("eq", "oeq"),
    "operator.ne": ("ne", "une"),
    "operator.lt": ("slt", "olt"),
    "operator.le": ("sle", "ole"),
    "operator.gt": ("sgt", "ogt"),
    "operator.ge": ("sge", "oge"),
}


@register_rule("vm.move", (ANY | types.ROW,), result=0)
def _emit_move(_builder: Builder, value: Value) -> Value:
    return value


@register_rule("bool", (BOOL,), (INT,), (NONE | types.INTEGER,), result=BOOL)
def _emit_int_truth(builder: Builder, value: Value) -> Value:
    return builder.make_bool(builder.compare("ne", value.bits, 0))


@register_rule("bool", (FLOAT,), result=BOOL)
def _emit_float_truth(builder: Builder, value: Value) -> Value:
    return builder.make_bool(
        builder.emit_binary("fcmp une", builder.to_double(value), "0.0", "double")
    )


@register_rule("vm.is_bound", (ANY | types.ROW,), result=BOOL)
def _emit_is_bound(builder: Builder, value: Value) -> Value:
    return builder.make_bool(builder.negate(builder.test_type(value, MISSING)))


@register_rule("vm.is", (ANY | types.ROW, NONE), result=BOOL)
def _emit_is_none(builder: Builder, value: Value, _none: Value) -> Value:
    return builder.make_bool(builder.test_type(value, NONE))


def _emit_int_comparison(predicate: str, builder: Builder, left: Value, right: Value) -> Value:
    return builder.make_bool(builder.compare(predicate, left.bits, right.bits))


def _emit_float_comparison(predicate: str, builder: Builder, left: Value, right: Value) -> Value:
    require_exact_double(builder, left)
    require_exact_double(builder, right)
    operands = builder.to_double(left), builder.to_double(right)
    return builder.make_bool(builder.emit_binary(f"fcmp {predicate}", *operands, "double"))


for _name, (_int_predicate, _float_predicate) in PREDICATES.items():
    register_rule(_name, *INT_PAIRS, (DATE, DATE), (DATETIME, DATETIME), result=BOOL)(
        partial(_emit_int_comparison, _int_predicate)
    )
    register_rule(_name, *FLOAT_PAIRS, result=BOOL)(
        partial(_emit_float_comparison, _float_predicate)
    )


def _emit_extremum(operator: str, builder: Builder, best: Value, item: Value) -> Value:
    """Return `item` if `operator(item, best)` holds or `best` is omitted, and else `best`."""
    if best.type == MISSING:
        return item
    int_predicate, float_predicate = PREDICATES[operator]
    if best.type == item.type == INT:
        is_better = builder.compare(int_predicate, item.bits, best.bits)
        return make_scalar(INT, builder.select(is_better, item.bits, best.bits))
    comparison = _emit_float_comparison(float_predicate, builder, item, best)
    is_better = builder.compare("ne", comparison.bits, 0)
    if best.type == item.type:
        operands = builder.to_double(item), builder.to_double(best)
        return builder.make_float(builder.select(is_better, *operands, "double"))
    header = builder.select(is_better, item.header, best.header)
    return Value(INT | FLOAT, header, builder.select(is_better, item.bits, best.bits))


for _name, _operator in (("vm.min", "operator.lt"), ("vm.max", "operator.gt")):
    _emit = partial(_emit_extremum, _operator)
    register_rule(_name, (INT, INT), (MISSING, INT), result=INT)(_emit)
    register_rule(_name, (FLOAT, FLOAT), (MISSING, FLOAT), result=FLOAT)(_emit)
    register_rule(_name, (INT, FLOAT), (FLOAT, INT), result=INT | FLOAT)(_emit)
