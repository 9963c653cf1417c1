"""The lowering rules for statements."""

import ast
import importlib
import sys

from mrfast.compiler import library
from mrfast.compiler.errors import Unsupported, get_native_exceptions
from mrfast.compiler.ir.operands import NONE, Constant, Label, Operand
from mrfast.compiler.lowering.assignment import (
    assign_attribute,
    assign_loop_target,
    bind_name,
    lower_assignment,
)
from mrfast.compiler.lowering.context import Lowering
from mrfast.compiler.lowering.expressions import lower_condition, lower_lookup_container
from mrfast.compiler.lowering.inlining import lower_local_function
from mrfast.compiler.lowering.iteration import emit_loop
from mrfast.compiler.lowering.operators import (
    lower_attribute,
    lower_augmented_operator,
    lower_subscript,
)
from mrfast.compiler.lowering.registry import register_rule


@register_rule(ast.Pass, ast.Global, ast.Nonlocal)
def _lower_no_op(builder: Lowering, node: ast.stmt) -> None:
    pass


@register_rule(ast.Expr)
def _lower_expression_statement(builder: Lowering, node: ast.Expr) -> None:
    value = node.value
    if isinstance(value, ast.Yield):
        _lower_yield(builder, builder.lower_expression(value.value) if value.value else NONE)
    elif isinstance(value, ast.YieldFrom):
        emit_loop(
            builder, builder.lower_expression(value.value), lambda item: _lower_yield(builder, item)
        )
    else:
        builder.lower_expression(value)


def _lower_yield(builder: Lowering, item: Operand) -> None:
    frame = builder.frame
    assert frame.on_yield is not None
    with builder.enter_frame(
        exit_handler_depth=frame.exit_handler_depth + frame.catches_generator_exit
    ):
        frame.on_yield(item)


@register_rule(ast.Assign, ast.AnnAssign)
def _lower_assign(builder: Lowering, node: ast.Assign | ast.AnnAssign) -> None:
    if node.value is None:
        return
    targets = node.targets if isinstance(node, ast.Assign) else [node.target]
    first, names = targets[0], builder.scope.names
    if len(targets) > 1:
        operand: Operand = builder.to_snapshot_register(builder.lower_expression(node.value))
    elif isinstance(first, ast.Name) and first.id not in names.escaping_names:
        operand = lower_lookup_container(builder, node.value)
    else:
        operand = builder.lower_expression(node.value)
    for target in targets:
        lower_assignment(builder, target, operand)


@register_rule(ast.AugAssign)
def _lower_augmented_assign(builder: Lowering, node: ast.AugAssign) -> None:
    target = node.target
    if isinstance(target, ast.Name):
        old = builder.to_register(builder.load_name(target.id))
        lower_assignment(
            builder,
            target,
            lower_augmented_operator(builder, node.op, old, builder.lower_value(node.value)),
        )
        return
    if isinstance(target, ast.Attribute):
        owner = builder.lower_expression(target.value)
        old = builder.to_register(lower_attribute(builder, owner, target.attr))
        assign_attribute(
            builder,
            owner,
            target,
            lower_augmented_operator(builder, node.op, old, builder.lower_value(node.value)),
        )
        return
    if isinstance(target.slice, ast.Slice):
        raise Unsupported("an augmented assignment to a slice is not compiled")
    container, key = builder.lower_value(target.value), builder.lower_value(target.slice)

    def emit_unfused_operations() -> None:
        old = builder.to_register(lower_subscript(builder, container, key, may_fold=False))
        builder.emit(
            "vm.set_item",
            container,
            key,
            lower_augmented_operator(builder, node.op, old, builder.lower_value(node.value)),
        )

    # A name or literal has no side effect, so it may be evaluated before the item is read.
    if isinstance(node.op, ast.Add) and isinstance(node.value, ast.Name | ast.Constant):
        fused = builder.add_operation(
            builder.create_operation(
                "vm.add_to_item", container, key, builder.lower_value(node.value)
            )
        )
        with builder.emit_slow_path(fused):
            emit_unfused_operations()
    else:
        emit_unfused_operations()


@register_rule(ast.Delete)
def _lower_delete(builder: Lowering, node: ast.Delete) -> None:
    for target in node.targets:
        if not isinstance(target, ast.Subscript):
            raise Unsupported("`del` is compiled only for items and slices")
        if isinstance(target.slice, ast.Slice):
            lower_assignment(builder, target, Constant(()))
        else:
            builder.emit(
                "vm.delete_item",
                builder.lower_value(target.value),
                builder.lower_value(target.slice),
            )


@register_rule(ast.If)
def _lower_if(builder: Lowering, node: ast.If) -> None:
    else_label, done = builder.create_label(), builder.create_label()
    lower_condition(builder, node.test, else_label, when=False)
    builder.lower_block(node.body)
    if node.orelse:
        builder.emit_jump(done)
    builder.emit_label(else_label)
    builder.lower_block(node.orelse)
    builder.emit_label(done)


def _lower_loop_body(builder: Lowering, node: ast.For | ast.While, done: Label) -> None:
    continue_label = builder.create_label()
    with builder.enter_frame(loop=(continue_label, done)):
        builder.lower_block(node.body)
    builder.emit_label(continue_label)


@register_rule(ast.For)
def _lower_for(builder: Lowering, node: ast.For) -> None:
    def lower_body(item: Operand) -> None:
        assign_loop_target(builder, node.target, item)
        _lower_loop_body(builder, node, done)

    done = builder.create_label()
    emit_loop(builder, builder.lower_expression(node.iter), lower_body)
    builder.lower_block(node.orelse)
    builder.emit_label(done)


@register_rule(ast.While)
def _lower_while(builder: Lowering, node: ast.While) -> None:
    start, else_label, done = builder.create_label(), builder.create_label(), builder.create_label()
    builder.emit_loop_header(start)
    lower_condition(builder, node.test, else_label, when=False)
    _lower_loop_body(builder, node, done)
    builder.emit_jump(start)
    builder.emit_label(else_label)
    builder.lower_block(node.orelse)
    builder.emit_label(done)


@register_rule(ast.Continue, ast.Break)
def _lower_loop_jump(builder: Lowering, node: ast.Continue | ast.Break) -> None:
    assert builder.frame.loop is not None
    builder.emit_loop_exit(builder.frame.loop[isinstance(node, ast.Break)])


@register_rule(ast.Return)
def _lower_return(builder: Lowering, node: ast.Return) -> None:
    assert builder.frame.on_return is not None
    builder.frame.on_return(builder.lower_expression(node.value) if node.value else NONE)


def _resolve_caught_classes(
    builder: Lowering, clause: ast.ExceptHandler
) -> tuple[type[BaseException], ...]:
    if clause.type is None:
        return (BaseException,)
    parts = clause.type.elts if isinstance(clause.type, ast.Tuple) else [clause.type]
    classes: list[type[BaseException]] = []
    for part in parts:
        is_name = isinstance(part, ast.Name | ast.Attribute)
        value = getattr(builder.lower_expression(part), "value", None) if is_name else None
        for item in value if type(value) is tuple and part is clause.type else (value,):
            if type(item) is not type or not issubclass(item, BaseException):
                raise Unsupported("`except` is compiled only for constant exception classes")
            classes.append(item)
    return tuple(classes)


@register_rule(ast.Try)
def _lower_try(builder: Lowering, node: ast.Try) -> None:
    if node.finalbody:
        from mrfast.compiler.lowering.cleanup import lower_try_finally

        lower_try_finally(builder, node)
        return
    clauses = [(clause, _resolve_caught_classes(builder, clause)) for clause in node.handlers]
    catches_exit = builder.frame.catches_generator_exit or any(
        issubclass(GeneratorExit, item) for _, item in clauses
    )
    exception_handler, done = builder.create_label(), builder.create_label()
    is_reachable = builder.bound_mask is not None
    builder.add_edge(exception_handler)
    with builder.enter_frame(
        exception_handler=exception_handler, in_iterator=False, catches_generator_exit=catches_exit
    ):
        builder.lower_block(node.body)
    builder.lower_block(node.orelse)
    builder.emit_jump(done)
    builder.emit_label(exception_handler)
    for clause, classes in clauses:
        next_clause = builder.create_label()
        builder.has_fallback_only_code |= is_reachable and builder.bound_mask is None
        if not issubclass(Exception, classes):
            bits = (
                issubclass(cls, classes) << number
                for cls, number in get_native_exceptions().items()
            )
            caught = builder.emit("vm.match_exception", Constant(sum(bits)), Constant(classes))
            builder.emit_branch(caught, next_clause, when=False)
        with builder.fall_back_if_unsupported(node):
            _lower_handler(builder, clause)
        builder.emit_jump(done)
        builder.emit_label(next_clause)
    with builder.enter_frame(
        exception_handler=None if builder.frame.in_iterator else builder.frame.exception_handler
    ):
        builder.emit("vm.reraise")
    builder.bound_mask = None
    builder.emit_label(done)


def _lower_handler(builder: Lowering, clause: ast.ExceptHandler) -> None:
    # `clause.name` is never assigned, so a record that reads it falls back.
    names = builder.scope.names
    if (
        clause.name
        and names.binding_counts.get(clause.name) != names.exception_binding_counts[clause.name]
    ):
        raise Unsupported(f"{clause.name} is bound both by `except ... as` and elsewhere")
    builder.lower_block(clause.body)


@register_rule(ast.Raise)
def _lower_raise(builder: Lowering, node: ast.Raise) -> None:
    call = node.exc if isinstance(node.exc, ast.Call) else None
    raised = call.func if call else node.exc
    cls = getattr(builder.lower_expression(raised), "value", None) if raised else None
    # JSONDecodeError requires arguments, and a generator converts StopIteration to RuntimeError.
    native_classes = [error for error in get_native_exceptions() if error.__module__ == "builtins"]
    native_classes.remove(StopIteration)
    if node.cause or (call and call.keywords) or (raised and not isinstance(cls, type)):
        raise Unsupported("this form of `raise` is not compiled")
    builder.fallback_arguments += map(builder.lower_expression, call.args if call else ())
    if isinstance(cls, type) and cls in native_classes:
        builder.emit_raise(cls)
    elif isinstance(cls, type) and library.get_public_name(cls) is None:
        raise Unsupported(f"raises {cls.__name__}")
    else:
        builder.emit_known_fallback("raises an exception")
    builder.bound_mask = None


@register_rule(ast.Assert)
def _lower_assert(builder: Lowering, node: ast.Assert) -> None:
    if not sys.flags.optimize:
        passed = builder.create_label()
        lower_condition(builder, node.test, passed, when=True)
        with builder.fall_back_if_unsupported(node):
            if node.msg is not None:
                builder.fallback_arguments.append(builder.lower_expression(node.msg))
        builder.emit_fallback()
        builder.emit_label(passed)


@register_rule(ast.FunctionDef)
def _lower_function_definition(builder: Lowering, node: ast.FunctionDef) -> None:
    annotations = [
        node.returns,
        *(getattr(part, "annotation", None) for part in ast.walk(node.args)),
    ]
    for annotation in filter(None, annotations):
        if any(isinstance(part, ast.Call | ast.NamedExpr) for part in ast.walk(annotation)):
            raise Unsupported("an annotation runs code")
    if node.decorator_list:
        raise Unsupported("a decorator is not compiled")
    bind_name(builder, builder.scope, node.name, node, lower_local_function(builder, node))


def _resolve_module(builder: Lowering, name: str) -> object:
    # Only pure modules are imported at compile time; others could have side effects.
    if name not in sys.modules and library.is_pure_module(name):
        importlib.import_module(name)
    if (module := builder.guards.add_guard(dict.get, sys.modules, name)) is None:
        raise Unsupported(f"imports {name}")
    return module


@register_rule(ast.Import, ast.ImportFrom)
def _lower_import(builder: Lowering, node: ast.Import | ast.ImportFrom) -> None:
    for alias in node.names:
        name = alias.asname or alias.name.partition(".")[0]
        if isinstance(node, ast.Import):
            module = _resolve_module(builder, alias.name)
            value: Operand = builder.load_object(
                module if alias.asname else _resolve_module(builder, name)
            )
        elif node.level or node.module is None:
            raise Unsupported("a relative import is not compiled")
        else:
            module = _resolve_module(builder, node.module)
            value = builder.load_persistent(module, alias.name) or builder.load_object(
                builder.guards.read_attribute(module, alias.name)
            )
        bind_name(builder, builder.scope, name, alias, value)
