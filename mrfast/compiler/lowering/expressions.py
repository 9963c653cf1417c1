"""The lowering rules for all expressions except calls."""

import ast
from collections.abc import Callable, Sequence
from functools import partial

from mrfast._native._core import SetOrder
from mrfast.compiler import library
from mrfast.compiler.errors import Unsupported
from mrfast.compiler.ir.operands import (
    NONE,
    Constant,
    Consumer,
    InlinedIterator,
    Label,
    Operand,
    Register,
    VirtualTuple,
)
from mrfast.compiler.lowering import operators
from mrfast.compiler.lowering.assignment import assign_loop_target, bind_name
from mrfast.compiler.lowering.constant_folding import fold_constants
from mrfast.compiler.lowering.context import Lowering
from mrfast.compiler.lowering.iteration import (
    build_list,
    emit_loop,
    fill_container,
    is_inlined_iterable,
    to_iterator,
)
from mrfast.compiler.lowering.registry import register_rule
from mrfast.compiler.lowering.scope import Comprehension, Scope, get_symbol_table

INSERTION_ORDER = Constant(SetOrder.INSERTION_ORDER.value)
UNKNOWN_ORDER = Constant(SetOrder.UNKNOWN_ORDER.value)
_CONVERSIONS = {ord("s"): str, ord("r"): repr, ord("a"): ascii}


@register_rule(ast.Constant)
def _lower_constant(builder: Lowering, node: ast.Constant) -> Operand:
    return Constant(node.value)


@register_rule(ast.Name)
def _lower_name(builder: Lowering, node: ast.Name) -> Operand:
    if node.id.startswith("__") and not node.id.endswith("__"):
        raise Unsupported(f"the private name {node.id} is not compiled")
    return builder.load_name(node.id)


@register_rule(ast.NamedExpr)
def _lower_named_expression(builder: Lowering, node: ast.NamedExpr) -> Operand:
    scope = builder.scope
    while scope.is_comprehension and scope.parent is not None:
        scope = scope.parent
    value = builder.to_snapshot_register(builder.lower_expression(node.value))
    bind_name(builder, scope, node.target.id, node.target, value)
    return value


@register_rule(ast.Attribute)
def _lower_attribute(builder: Lowering, node: ast.Attribute) -> Operand:
    return operators.lower_attribute(builder, builder.lower_expression(node.value), node.attr)


@register_rule(ast.Subscript)
def _lower_subscript(builder: Lowering, node: ast.Subscript) -> Operand:
    container, key = lower_lookup_container(builder, node.value), node.slice
    if not isinstance(key, ast.Slice):
        return operators.lower_subscript(builder, container, builder.lower_expression(key))
    bounds = [
        builder.lower_expression(part) if part else NONE
        for part in (key.lower, key.upper, key.step)
    ]
    return operators.lower_slice(builder, container, *bounds)


@register_rule(ast.BinOp)
def _lower_binary_operator(builder: Lowering, node: ast.BinOp) -> Operand:
    operands = builder.lower_expression(node.left), builder.lower_expression(node.right)
    return operators.lower_operator(builder, operators.NAMES[type(node.op)], *operands)


@register_rule(ast.UnaryOp)
def _lower_unary_operator(builder: Lowering, node: ast.UnaryOp) -> Operand:
    if isinstance(node.op, ast.Not):
        return operators.emit_negation(
            builder, partial(lower_condition, builder, node.operand, when=True)
        )
    return operators.lower_operator(
        builder, operators.NAMES[type(node.op)], builder.lower_expression(node.operand)
    )


def lower_condition(builder: Lowering, node: ast.expr, label: Label, when: bool) -> None:
    """Jump to `label` if the truth of `node` equals `when`."""
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
        lower_condition(builder, node.operand, label, not when)
    elif isinstance(node, ast.BoolOp):
        short_circuit_value = isinstance(node.op, ast.Or)
        short_circuit_label = label if short_circuit_value == when else builder.create_label()
        for part in node.values:
            is_last = part is node.values[-1]
            with builder.fall_back_if_unsupported(part):
                lower_condition(
                    builder,
                    part,
                    label if is_last else short_circuit_label,
                    when if is_last else short_circuit_value,
                )
        if short_circuit_label is not label:
            builder.emit_label(short_circuit_label)
    elif isinstance(node, ast.Compare):
        false_label = builder.create_label() if when else label
        builder.emit_branch(
            *_get_branch_arguments(
                _lower_comparison_chain(
                    builder, node, partial(_jump_if_false, builder, false_label)
                ),
                label,
                when,
            )
        )
        if when:
            builder.emit_label(false_label)
    else:
        builder.emit_branch(builder.lower_value(node), label, when)


def _get_branch_arguments(
    comparison: tuple[Register, bool], label: Label, when: bool
) -> tuple[Register, Label, bool]:
    return comparison[0], label, when != comparison[1]


def _jump_if_false(builder: Lowering, label: Label, comparison: tuple[Register, bool]) -> None:
    builder.emit_branch(*_get_branch_arguments(comparison, label, False))


def _lower_comparison_chain(
    builder: Lowering, node: ast.Compare, on_link: Callable[[tuple[Register, bool]], None]
) -> tuple[Register, bool]:
    """Return the last comparison of the chain `node`, and pass the earlier comparisons to
    `on_link`.
    """
    left = builder.lower_expression(node.left)
    for operator_node, operand in zip(node.ops[:-1], node.comparators, strict=False):
        right = builder.lower_expression(operand)
        on_link(operators.lower_comparison(builder, operator_node, left, right))
        left = right
    operator_node, operand = node.ops[-1], node.comparators[-1]
    is_membership_test = isinstance(operator_node, ast.In | ast.NotIn)
    right = (
        lower_lookup_container(builder, operand)
        if is_membership_test
        else builder.lower_expression(operand)
    )
    return operators.lower_comparison(builder, operator_node, left, right)


@register_rule(ast.Compare)
def _lower_compare(builder: Lowering, node: ast.Compare) -> Operand:
    def to_result(comparison: tuple[Register, bool]) -> Register:
        value, is_negated = comparison
        return (
            operators.emit_negation(builder, partial(builder.emit_branch, value, when=True))
            if is_negated
            else value
        )

    def emit_link(comparison: tuple[Register, bool]) -> None:
        builder.emit_move(to_result(comparison), result)
        builder.emit_branch(result, done, when=False)

    result, done = Register(is_variable=True), builder.create_label()
    last = to_result(_lower_comparison_chain(builder, node, emit_link))
    if len(node.ops) == 1:
        return last
    builder.emit_move(last, result)
    builder.emit_label(done)
    return result


@register_rule(ast.BoolOp)
def _lower_boolean_operator(builder: Lowering, node: ast.BoolOp) -> Operand:
    result, done = Register(is_variable=True), builder.create_label()
    for part in node.values:
        with builder.fall_back_if_unsupported(part):
            builder.emit_move(builder.lower_value(part), result)
        if part is not node.values[-1]:
            builder.emit_branch(result, done, when=isinstance(node.op, ast.Or))
    builder.emit_label(done)
    return result


@register_rule(ast.IfExp)
def _lower_conditional(builder: Lowering, node: ast.IfExp) -> Operand:
    result, else_label, done = (
        Register(is_variable=True),
        builder.create_label(),
        builder.create_label(),
    )
    lower_condition(builder, node.test, else_label, when=False)
    with builder.fall_back_if_unsupported(node.body):
        builder.emit_move(builder.lower_value(node.body), result)
    builder.emit_jump(done)
    builder.emit_label(else_label)
    with builder.fall_back_if_unsupported(node.orelse):
        builder.emit_move(builder.lower_value(node.orelse), result)
    builder.emit_label(done)
    return result


@register_rule(ast.JoinedStr)
def _lower_f_string(builder: Lowering, node: ast.JoinedStr) -> Operand:
    parts = [builder.lower_value(part) for part in node.values]
    if len(parts) == 1:
        return parts[0]
    return fold_constants(_concatenate_strings, parts) or builder.emit("vm.concatenate", *parts)


def _concatenate_strings(*parts: str) -> str:
    return "".join(parts)


@register_rule(ast.FormattedValue)
def _lower_formatted_value(builder: Lowering, node: ast.FormattedValue) -> Operand:
    value = builder.lower_expression(node.value)
    spec = [builder.lower_expression(node.format_spec)] if node.format_spec else []
    if node.conversion in _CONVERSIONS:
        value = builder.lower_call(Constant(_CONVERSIONS[node.conversion]), value)
    return builder.lower_call(Constant(format), value, *spec)


def lower_lookup_container(builder: Lowering, node: ast.expr) -> Operand:
    """Lower a container that is only searched. A display of literals becomes a constant."""
    display, convert = node, None
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id == "set":
        has_one_argument = len(node.args) == 1 and not node.keywords
        if has_one_argument and getattr(builder.load_name("set"), "value", None) is set:
            display, convert = node.args[0], set
    if isinstance(display, ast.List | ast.Set | ast.Dict) and all(
        isinstance(part, ast.Constant | ast.UnaryOp | ast.Tuple | ast.expr_context)
        for part in ast.iter_child_nodes(display)
    ):
        try:
            table = ast.literal_eval(display)
        except (ValueError, TypeError):
            return builder.lower_expression(node)
        if all(map(library.is_immutable, table.values() if type(table) is dict else table)):
            return Constant(convert(table) if convert else table)
    return builder.lower_expression(node)


def lower_extend(builder: Lowering, container: Register, method: str, iterable: Operand) -> None:
    """Lower `container.extend(iterable)` or `container.update(iterable)`, as `method` selects."""
    if not is_inlined_iterable(iterable) and (iterable is not builder.values or method == "extend"):
        builder.emit(f".{method}", container, builder.to_register(iterable))
        return
    container = builder.to_snapshot_register(container)
    builder.emit(f".{method}", container, Constant(()))  # checks the container's type
    fill_container(
        builder, container, ".append" if method == "extend" else "vm.update_with_item", iterable
    )


def _fill_display(
    builder: Lowering, container: Register, items: Sequence[ast.expr], methods: tuple[str, str]
) -> Register:
    container = builder.to_snapshot_register(container)
    for item in items:
        if isinstance(item, ast.Starred):
            lower_extend(builder, container, methods[1], builder.lower_expression(item.value))
        else:
            builder.emit(f".{methods[0]}", container, builder.lower_value(item))
    return container


@register_rule(ast.List)
def _lower_list(builder: Lowering, node: ast.List | ast.Tuple) -> Register:
    if any(isinstance(item, ast.Starred) for item in node.elts):
        return _fill_display(builder, builder.emit("vm.list"), node.elts, ("append", "extend"))
    return builder.emit("vm.list", *map(builder.lower_value, node.elts))


@register_rule(ast.Tuple)
def _lower_tuple(builder: Lowering, node: ast.Tuple) -> Operand:
    if any(isinstance(item, ast.Starred) for item in node.elts):
        return builder.emit("tuple", _lower_list(builder, node))
    items = [builder.lower_expression(item) for item in node.elts]
    constants = [item for item in items if isinstance(item, Constant)]
    if len(constants) < len(items):
        return VirtualTuple(items)
    return Constant(
        tuple(item.value for item in constants), all(item.is_literal for item in constants)
    )


@register_rule(ast.Set)
def _lower_set(builder: Lowering, node: ast.Set) -> Operand:
    # CPython builds a display of constants from a frozenset, which can change the order.
    is_constant = not any(isinstance(part, ast.Name) for part in ast.walk(node))
    empty = builder.emit("vm.set", UNKNOWN_ORDER if is_constant else INSERTION_ORDER)
    return _fill_display(builder, empty, node.elts, ("add", "update"))


@register_rule(ast.Dict)
def _lower_dict(builder: Lowering, node: ast.Dict) -> Operand:
    entries = list(zip(node.keys, node.values, strict=True))
    if all(node.keys):
        return builder.emit(
            "vm.dict", *(builder.lower_value(part) for entry in entries for part in entry if part)
        )
    result = builder.to_snapshot_register(builder.emit("vm.dict"))
    for key, value in entries:
        if key is None:
            builder.emit(
                ".update", result, builder.emit("vm.require_mapping", builder.lower_value(value))
            )
        else:
            builder.emit(
                "vm.set_item", result, builder.lower_value(key), builder.lower_value(value)
            )
    return result


def _create_comprehension_iterator(
    builder: Lowering, node: Comprehension, lower_item: Callable[[], Operand]
) -> InlinedIterator:
    outer = builder.scope
    calls = builder.frame.calls
    first = to_iterator(builder, builder.lower_expression(node.generators[0].iter))

    def emit_clause(depth: int, iterable: Operand, body: Consumer) -> None:
        clause = node.generators[depth]

        def visit_item(element: Operand) -> None:
            skip = builder.create_label()
            assign_loop_target(builder, clause.target, element)
            for condition in clause.ifs:
                lower_condition(builder, condition, skip, when=False)
            if clause is node.generators[-1]:
                body(lower_item())
            else:
                emit_clause(
                    depth + 1, builder.lower_expression(node.generators[depth + 1].iter), body
                )
            builder.emit_label(skip)

        if clause.is_async:
            raise Unsupported("`async` is not compiled")
        emit_loop(builder, iterable, visit_item)

    def push_items(body: Consumer) -> None:
        scope = Scope(get_symbol_table(node), outer, outer.function)
        scope.is_comprehension = True
        if len(node.generators) > 1:  # a single target is always bound before it is read
            builder.nodes.append(scope.unbind_node)
        with builder.enter_frame(scope=scope, calls=calls):
            emit_clause(0, first, body)

    return InlinedIterator(push_items)


@register_rule(ast.GeneratorExp, ast.ListComp, ast.SetComp)
def _lower_comprehension(
    builder: Lowering, node: ast.GeneratorExp | ast.ListComp | ast.SetComp
) -> Operand:
    items = _create_comprehension_iterator(
        builder, node, lambda: builder.lower_expression(node.elt)
    )
    if isinstance(node, ast.SetComp):
        return fill_container(builder, builder.emit("vm.set", INSERTION_ORDER), ".add", items)
    return build_list(builder, items) if isinstance(node, ast.ListComp) else items


@register_rule(ast.DictComp)
def _lower_dict_comprehension(builder: Lowering, node: ast.DictComp) -> Operand:
    if node.value is None:
        raise Unsupported("`**` in a comprehension is not compiled")
    pairs = _create_comprehension_iterator(
        builder,
        node,
        lambda: VirtualTuple([builder.lower_value(node.key), builder.lower_value(node.value)]),
    )
    return build_dict(builder, pairs)


def build_dict(builder: Lowering, pairs: Operand) -> Register:
    result = builder.to_snapshot_register(builder.emit("vm.dict"))

    def store_pair(pair: Operand) -> None:
        if isinstance(pair, VirtualTuple) and len(pair.items) == 2:
            builder.emit("vm.set_item", result, *map(builder.to_register, pair.items))
        else:
            builder.emit("vm.update_with_item", result, builder.to_register(pair))

    emit_loop(builder, pairs, store_pair)
    return result
