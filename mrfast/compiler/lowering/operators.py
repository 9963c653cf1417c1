"""Lowers operators, subscripts and attribute reads."""

import ast
import operator
import os
import sys
from abc import get_cache_token
from collections.abc import Callable
from types import MappingProxyType, UnionType
from typing import Any

from mrfast.compiler import library
from mrfast.compiler.errors import Unsupported
from mrfast.compiler.ir.opcodes import OPCODES
from mrfast.compiler.ir.operands import (
    BoundMethod,
    Constant,
    DictView,
    Label,
    Operand,
    Register,
    VirtualNamedTuple,
    VirtualObject,
    VirtualTuple,
    is_none,
)
from mrfast.compiler.lowering.constant_folding import fold_constants, fold_decimal_arithmetic
from mrfast.compiler.lowering.context import Lowering
from mrfast.compiler.lowering.guards import ABSENT, get_class_attribute
from mrfast.compiler.lowering.iteration import emit_search, is_inlined_iterable

NAMES: dict[type, str] = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.Div: "truediv",
    ast.FloorDiv: "floordiv",
    ast.Mod: "mod",
    ast.Pow: "pow",
    ast.LShift: "lshift",
    ast.RShift: "rshift",
    ast.BitAnd: "and_",
    ast.BitOr: "or_",
    ast.BitXor: "xor",
    ast.MatMult: "matmul",
    ast.USub: "neg",
    ast.UAdd: "pos",
    ast.Invert: "invert",
    ast.Eq: "eq",
    ast.NotEq: "ne",
    ast.Lt: "lt",
    ast.LtE: "le",
    ast.Gt: "gt",
    ast.GtE: "ge",
}


def lower_operator(builder: Lowering, name: str, *operands: Operand) -> Register:
    function = getattr(operator, name)
    classes = [operand.value for operand in operands if isinstance(operand, Constant)]
    if name == "or_" and len(classes) == 2 and {*map(type, classes)} <= {type, UnionType}:
        return Constant(function(*classes), is_literal=False)
    return (
        fold_constants(function, operands)
        or fold_decimal_arithmetic(name, operands)
        or builder.emit_or_call_cpython(
            f"operator.{name}", function, *map(builder.to_register, operands)
        )
    )


def lower_augmented_operator(
    builder: Lowering, operator_node: ast.operator, old: Register, operand: Register
) -> Register:
    name = NAMES[type(operator_node)]
    in_place = f"operator.i{name.rstrip('_')}"
    if in_place not in OPCODES:
        return lower_operator(builder, name, old, operand)

    def apply_if_immutable(left: object, right: object) -> object:
        is_mutable = isinstance(left, list | dict | set)
        return NotImplemented if is_mutable else getattr(operator, name)(left, right)

    return builder.emit_or_call_cpython(in_place, apply_if_immutable, old, operand)


def lower_comparison(
    builder: Lowering, operator_node: ast.cmpop, left: Operand, right: Operand
) -> tuple[Register, bool]:
    """Return a register, and whether the result of the comparison is its negation."""
    if isinstance(operator_node, ast.In | ast.NotIn):
        return _lower_membership_test(builder, right, left), isinstance(operator_node, ast.NotIn)
    if isinstance(operator_node, ast.Is | ast.IsNot) or (
        isinstance(operator_node, ast.Eq | ast.NotEq) and _is_type_test(builder, left, right)
    ):
        return _lower_identity_test(builder, left, right), isinstance(
            operator_node, ast.IsNot | ast.NotEq
        )
    return lower_operator(builder, NAMES[type(operator_node)], left, right), False


def _is_type_test(builder: Lowering, left: Operand, right: Operand) -> bool:
    """Whether the comparison has the form `type(x) == int`."""
    producer = builder.find_producer(left) if isinstance(left, Register) else None
    is_class = isinstance(right, Constant) and type(right.value) is type
    return is_class and producer is not None and producer.name == "vm.lookup_by_tag"


def _lower_identity_test(builder: Lowering, left: Operand, right: Operand) -> Register:
    if is_none(right) and not isinstance(left, Register | BoundMethod):
        return Constant(False)
    if isinstance(left, Constant) and isinstance(right, Constant) and is_none(right):
        return Constant(left.value is None, left.is_literal and right.is_literal)
    return builder.emit("vm.is", builder.to_register(left), builder.to_register(right))


def _lower_membership_test(builder: Lowering, container: Operand, item: Operand) -> Register:
    if (setting := look_up_setting(builder, container, item)) is not None:
        return Constant(setting.value is not ABSENT, is_literal=False)
    if isinstance(container, DictView) and container.part == "keys":
        container = container.mapping
    if not is_inlined_iterable(container):
        return lower_operator(builder, "contains", container, item)
    if isinstance(container, DictView) and container.part == "items":
        raise Unsupported("`in` on dict.items() is not compiled")
    searched_item = builder.to_snapshot_register(item)
    return emit_search(
        builder,
        container,
        lambda element: lower_operator(builder, "contains", VirtualTuple([element]), searched_item),
        True,
    )


def is_settings(operand: Operand) -> bool:
    """Whether `operand` is the job's params or os.environ."""
    return isinstance(operand, Constant) and (
        type(operand.value) is MappingProxyType or operand.value is os.environ
    )


def look_up_setting(builder: Lowering, mapping: Operand, key: Operand) -> Constant | None:
    """Return the value (or ABSENT) of a constant `key` in params or os.environ, otherwise None."""
    if is_settings(mapping) and isinstance(key, Constant) and type(key.value) is str:
        assert isinstance(mapping, Constant)
        return Constant(
            builder.guards.add_guard(_get_item, mapping.value, key.value), is_literal=False
        )
    return None


def _get_item(mapping: Any, key: str) -> object:
    return mapping.get(key, ABSENT)


def lower_subscript(
    builder: Lowering, container: Operand, key: Operand, *, may_fold: bool = True
) -> Operand:
    if isinstance(key, Constant) and may_fold:
        if isinstance(container, VirtualTuple | VirtualNamedTuple) and type(key.value) is int:
            if -len(container.items) <= key.value < len(container.items):
                return container.items[key.value]
        elif (
            isinstance(container, Constant)
            and type(container.value) is dict
            and type(key.value) is str
        ):
            item = builder.guards.add_guard(_get_item, container.value, key.value)
            if item is not ABSENT:
                return builder.load_object(item)
        elif (setting := look_up_setting(builder, container, key)) is not None:
            if setting.value is ABSENT:
                raise Unsupported(f"{key.value} is not set")
            return setting
    if isinstance(key, Constant) and type(key.value) is str:
        value = builder.to_register(container)
        load_field = builder.add_operation(builder.create_operation("vm.field", value, key))
        with builder.emit_slow_path(load_field):
            builder.emit_move(
                builder.emit_or_call_cpython("operator.getitem", operator.getitem, value, key),
                load_field.out,
            )
        load_field.out.is_single_use = True
        return load_field.out
    return lower_operator(builder, "getitem", container, key)


def lower_slice(
    builder: Lowering, sequence: Operand, start: Operand, stop: Operand, step: Operand
) -> Register:
    operands = sequence, start, stop, step
    return fold_constants(_get_slice, operands) or builder.emit_or_call_cpython(
        "vm.slice", _get_slice, *map(builder.to_register, operands)
    )


def _get_slice(sequence: Any, start: Any, stop: Any, step: Any) -> object:
    return sequence[start:stop:step]


def lower_attribute(builder: Lowering, owner: Operand, name: str) -> Operand:
    name = get_mangled_name(builder, name)
    if isinstance(owner, VirtualObject):
        return owner.load_attribute(name)
    if isinstance(owner, VirtualNamedTuple) and name in owner.cls._fields:
        return owner.items[int(owner.cls._fields.index(name))]
    if isinstance(owner, Constant) and not is_settings(owner):
        if not library.is_data(owner.value):
            if (variable := builder.load_persistent(owner.value, name)) is not None:
                return variable
            getter = get_class_attribute(type(owner.value), name)
            if type(getter) is property and getter.fget is not None:
                builder.guards.add_guard(get_class_attribute, type(owner.value), name)
                return builder.lower_call(Constant(getter.fget, is_literal=False), owner)
            return builder.load_object(builder.guards.read_attribute(owner.value, name))
        if (field := fold_constants(getattr, (owner, Constant(name)))) is not None:
            return field
    receiver = builder.to_register(owner)
    if any(hasattr(cls, name) for cls in (str, list, dict, set)) or f".{name}" in OPCODES:
        return load_method(builder, receiver, name)
    return builder.to_register(BoundMethod(receiver, name))


def load_method(builder: Lowering, receiver: Register, name: str) -> BoundMethod:
    """Lower `receiver.name`, which raises AttributeError here rather than at the call."""
    receiver = builder.to_snapshot_register(receiver)
    if isinstance(receiver, Constant) and hasattr(receiver.value, name):
        return BoundMethod(receiver, name)
    tag_table = Constant(library.build_tag_table(lambda cls: hasattr(cls, name)))
    exists, exists_label = (
        builder.add_operation(builder.create_operation("vm.test_tag", receiver, tag_table)),
        builder.create_label(),
    )
    with builder.emit_slow_path(exists):
        # The VM cannot convert a match object for a CPython call of hasattr().
        is_match_attribute = "re" in sys.modules and hasattr(sys.modules["re"].Match, name)
        has_attribute = (
            Constant(True)
            if is_match_attribute
            else builder.emit_or_call_cpython("", hasattr, receiver, Constant(name))
        )
        builder.emit_move(has_attribute, exists.out)
    builder.emit_branch(exists.out, exists_label, when=True)
    builder.emit_raise(AttributeError)
    builder.emit_label(exists_label)
    return BoundMethod(receiver, name)


def get_mangled_name(builder: Lowering, name: str) -> str:
    """Return the attribute `name` after private name mangling, which applies to names such as
    `__parse`.
    """
    if not name.startswith("__") or name in ("__name__", "__init__"):
        return name
    code = builder.scope.function.__code__
    mangled = [
        candidate for candidate in code.co_names if candidate.endswith(name) and candidate != name
    ]
    if name.endswith("__") or len(mangled) != 1 or name in code.co_names:
        raise Unsupported(f"the attribute {name} is not compiled")
    return mangled[0]


def emit_negation(builder: Lowering, jump_if_true: Callable[[Label], object]) -> Register:
    """Return a bool register that is False if the code from `jump_if_true(label)` jumps."""
    result, is_true = builder.create_variable(Constant(False)), builder.create_label()
    jump_if_true(is_true)
    builder.emit_move(Constant(True), result)
    builder.emit_label(is_true)
    return result


def build_tag_test(builder: Lowering, classes: Any) -> Constant:
    """Return the operand of `vm.test_tag` that tests for instances of `classes`."""
    if any(type(cls) is not type for cls in (classes if type(classes) is tuple else (classes,))):
        builder.guards.add_guard(get_cache_token)  # ABCMeta.register() can change the result
    return Constant(library.build_tag_table(lambda cls: issubclass(cls, classes)))
