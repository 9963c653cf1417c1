"""Assignment to names, items and sequences of targets."""

import ast
from collections.abc import Sequence

from mrfast.compiler import library
from mrfast.compiler.errors import Unsupported
from mrfast.compiler.ir.operands import (
    MISSING,
    NONE,
    Constant,
    Operand,
    Register,
    VirtualObject,
    VirtualTuple,
    get_known_items,
)
from mrfast.compiler.lowering.context import Lowering
from mrfast.compiler.lowering.guards import get_name_holder
from mrfast.compiler.lowering.iteration import build_list, fill_container, is_inlined_iterable
from mrfast.compiler.lowering.operators import get_mangled_name
from mrfast.compiler.lowering.scope import Scope


def bind_name(builder: Lowering, scope: Scope, name: str, node: ast.AST, operand: Operand) -> None:
    """Assign `operand` to `name` in `scope`. `node` is the AST node of the binding."""
    if name not in scope.names.binding_counts:
        if scope.find_owner(name) is not None:
            raise Unsupported(f"assigns the variable {name} of an enclosing function")
        builder.store_persistent(get_name_holder(scope.function, name), name, operand, name)
        return
    if isinstance(operand, VirtualTuple):
        operand = builder.to_register(operand)
    if scope.is_final_binding(name, node):
        scope.known_values[name] = builder.guard_single_iteration(builder.take_snapshot(operand))
    elif isinstance(operand, Register) or not _is_only_binding(scope, name):
        builder.store_local(scope, name, builder.to_register(operand))
        if name in scope.virtual_values:  # an earlier copy of this code bound a virtual operand
            scope.virtual_values[name] = 0, operand
        if isinstance(operand, Constant) and _is_only_binding(scope, name):
            scope.known_values[name] = operand
    else:
        if name in scope.variables:
            raise Unsupported(
                f"{name} is an iterator or function that is used in a later iteration"
            )
        scope.virtual_values[name] = (
            builder.create_bound_bit(),
            builder.guard_single_iteration(operand),
        )


def _is_only_binding(scope: Scope, name: str) -> bool:
    return scope.names.binding_counts[name] == 1 and name not in scope.names.walrus_targets


def lower_assignment(builder: Lowering, target: ast.expr, operand: Operand) -> None:
    if isinstance(target, ast.Name):
        bind_name(builder, builder.scope, target.id, target, operand)
    elif isinstance(target, ast.Tuple | ast.List):
        _unpack_targets(builder, target.elts, operand)
    elif isinstance(target, ast.Attribute):
        value = builder.to_register(operand)
        assign_attribute(builder, builder.lower_expression(target.value), target, value)
    else:
        assert isinstance(target, ast.Subscript)
        value, container, key = (
            builder.to_register(operand),
            builder.lower_value(target.value),
            target.slice,
        )
        if not isinstance(key, ast.Slice):
            builder.emit("vm.set_item", container, builder.lower_value(key), value)
        elif key.step is None:
            start, stop = (
                builder.lower_value(part) if part else NONE for part in (key.lower, key.upper)
            )
            builder.emit("vm.set_slice", container, start, stop, value)
        else:
            raise Unsupported("assignment to a slice with a step is not compiled")


def assign_attribute(
    builder: Lowering, owner: Operand, target: ast.Attribute, value: Register
) -> None:
    name = get_mangled_name(builder, target.attr)
    if isinstance(owner, VirtualObject):
        owner.store_attribute(name, value)
    elif isinstance(owner, Constant) and not library.is_data(owner.value):
        builder.store_persistent(owner.value, name, value, ast.unparse(target))
    elif not (builder.mutability and type(owner) is Register):
        raise Unsupported(f"assigns {ast.unparse(target)}")


def assign_loop_target(builder: Lowering, target: ast.expr, item: Operand) -> None:
    """Assign `item` to the loop's `target`.

    Known values are discarded, since they hold for only one iteration.
    """
    known_values = dict(builder.scope.known_values)
    lower_assignment(builder, target, item)
    for name in builder.scope.known_values.keys() - known_values.keys():
        del builder.scope.known_values[name]


def _unpack_targets(builder: Lowering, targets: Sequence[ast.expr], operand: Operand) -> None:
    star_indexes = [
        index for index, target in enumerate(targets) if isinstance(target, ast.Starred)
    ]
    inner_targets = [
        target.value if isinstance(target, ast.Starred) else target for target in targets
    ]
    items = get_known_items(operand)
    if items is not None and len(items) == len(targets) and not star_indexes:
        # A later item may read an earlier target, as in `a, b = b, a`.
        items = [
            *items[:1],
            *(
                builder.take_snapshot(item) if _may_alias_local(item) else item
                for item in items[1:]
            ),
        ]
    else:
        items = _get_unpack_registers(builder, inner_targets)
        if star_indexes:
            source = (
                build_list(builder, operand)
                if is_inlined_iterable(operand)
                else builder.to_register(operand)
            )
            builder.emit("vm.unpack_starred", source, Constant(star_indexes[0]), *items)
        elif is_inlined_iterable(operand):
            source = fill_container(
                builder, builder.emit("vm.list"), "vm.append_target", operand, Constant(len(items))
            )
            builder.emit("vm.unpack", source, *items)
        else:
            _unpack_value(builder, builder.to_register(operand), items)
    for target, item in zip(inner_targets, items, strict=True):
        lower_assignment(builder, target, item)


def _may_alias_local(operand: Operand) -> bool:
    return isinstance(operand, VirtualTuple) or (
        isinstance(operand, Register) and operand.mask_bit != 0
    )


def _get_unpack_registers(builder: Lowering, targets: Sequence[ast.expr]) -> list[Register]:
    """Return a register for each target: its variable, if all `targets` are local names."""
    scope = builder.scope
    names = [target.id for target in targets if isinstance(target, ast.Name)]
    are_all_locals = len(names) == len(targets) and all(
        name in scope.names.binding_counts for name in names
    )
    registers = [Register() for _ in targets]
    for index, name in enumerate(names if are_all_locals else ()):
        if not scope.is_final_binding(name, targets[index]):
            registers[index] = builder.get_variable(scope, name)
    for register in registers:
        register.is_opaque = True
    return registers


def _unpack_value(builder: Lowering, source: Register, fields: Sequence[Register]) -> None:
    producer = builder.find_producer(source)
    fused = None
    if producer is not None and producer.name == "vm.next_value" and 0 < len(fields) < 128:
        fused = "vm.next_fields", [*fields]
    elif producer is not None and producer.name == ".split" and len(fields) > 1:
        fused = _fuse_split(producer.operands, fields)
    if (
        producer is None
        or fused is None
        or producer.exception_handler is not builder.exception_handler
    ):
        builder.emit("vm.unpack", source, *fields)
        return
    builder.fuse_operation(producer, fused[0], *fused[1])
    with builder.emit_slow_path(producer):
        builder.emit("vm.unpack", source, *fields)


def _fuse_split(
    operands: Sequence[Register], fields: Sequence[Register]
) -> tuple[str, list[Register]] | None:
    text, separator, max_split = operands
    character = separator.value if isinstance(separator, Constant) else None
    if type(character) is not str or len(character) != 1 or not character.isascii():
        return None
    if max_split is MISSING:
        name = "vm.split_in_two" if len(fields) == 2 else "vm.split_fields"
        return name, [text, Constant(ord(character)), *fields]
    if (
        isinstance(max_split, Constant)
        and type(max_split.value) is int
        and max_split.value == len(fields) - 1
    ):
        return "vm.split_first_fields", [text, Constant(ord(character)), *fields]
    return None
