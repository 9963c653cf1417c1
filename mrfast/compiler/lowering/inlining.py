"""Inlines calls of the job's functions, and of the Python replacements of library functions."""

import ast
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from types import FunctionType

from mrfast.compiler import library
from mrfast.compiler.errors import Unsupported
from mrfast.compiler.ir.operands import (
    MISSING,
    NONE,
    Constant,
    Consumer,
    InlinedFunction,
    InlinedIterator,
    Operand,
    Register,
    StarredArgument,
    VirtualTuple,
)
from mrfast.compiler.lowering.context import Lowering
from mrfast.compiler.lowering.iteration import unpack_starred_argument
from mrfast.compiler.lowering.registry import Rule, register_intrinsic, register_rule
from mrfast.compiler.lowering.scope import Scope, get_symbol_table
from mrfast.compiler.lowering.source import Definition, find_definition

# Each level of inlining takes about a dozen frames of the compiler's Python stack.
MAX_INLINE_DEPTH = 12


def create_inlined_function(builder: Lowering, function: FunctionType) -> InlinedFunction:
    path = function.__code__.co_filename
    is_job_function = not library.is_installed(path) or library.get_package_name(function) in (
        builder.package,
        "mrfast",
    )
    if library.is_standard(path) or not is_job_function:
        raise Unsupported(f"calls {function.__module__}.{function.__qualname__}")
    builder.guards.add_guard(getattr, function, "__code__")
    node = find_definition(function)
    defaults = builder.guards.add_guard(getattr, function, "__defaults__") or ()
    assert isinstance(defaults, tuple)
    names = reversed([item.arg for item in (*node.args.posonlyargs, *node.args.args)])
    values = dict(zip(names, reversed(defaults), strict=False))
    if node.args.kwonlyargs:
        values |= builder.guards.read_items(
            builder.guards.add_guard(getattr, function, "__kwdefaults__")
        )
    operands = {name: builder.load_object(value) for name, value in values.items()}
    return _create_callable(builder, node, None, function, operands)


def inline_replacement(
    function: Callable[..., object], builder: Lowering, *arguments: Operand
) -> Operand:
    """Inline `function`, a replacement of library code.

    An exception in the call causes a fallback.
    """
    # Materialize a tuple once, instead of at each use.
    operands = [
        builder.to_snapshot_register(operand) if isinstance(operand, VirtualTuple) else operand
        for operand in arguments
    ]
    with builder.enter_frame(exception_handler=None):
        return builder.lower_call(
            Constant(function), *(NONE if operand is MISSING else operand for operand in operands)
        )


def register_replacement(name: str, parameters: str) -> Callable[[Rule], Rule]:
    """Inline the decorated function for calls of `name`; an omitted argument is None."""

    def add_to_registry(function: Rule) -> Rule:
        register_intrinsic(name, parameters)(partial(inline_replacement, function))
        return function

    return add_to_registry


@register_rule(ast.Lambda)
def lower_local_function(builder: Lowering, node: Definition) -> InlinedFunction:
    parameters = node.args
    positional = [*parameters.posonlyargs, *parameters.args]
    named = positional[len(positional) - len(parameters.defaults) :] + parameters.kwonlyargs
    defaults: dict[str, Operand] = {
        parameter.arg: builder.to_snapshot_register(builder.lower_expression(default))
        for parameter, default in zip(
            named, parameters.defaults + parameters.kw_defaults, strict=True
        )
        if default is not None
    }
    inlined = _create_callable(builder, node, builder.scope, builder.scope.function, defaults)
    if isinstance(node, ast.Lambda) and not get_symbol_table(node).binding_counts:
        inlined.body = node.body
    return inlined


def _create_callable(
    builder: Lowering,
    node: Definition,
    parent: Scope | None,
    function: FunctionType,
    defaults: Mapping[str, Operand],
) -> InlinedFunction:
    names = get_symbol_table(node)

    def emit_call(arguments: Sequence[Operand], keywords: Mapping[str, Operand]) -> Operand:
        if node in builder.frame.calls or len(builder.frame.calls) >= MAX_INLINE_DEPTH:
            raise Unsupported("a recursive call is not compiled")
        calls = (*builder.frame.calls, node)
        bound_arguments = {
            **defaults,
            **_bind_arguments(builder, node, arguments, keywords, defaults),
        }
        # The caller's variables cannot change during a call, so only escaping arguments are copied.
        arguments_escape = names.is_generator or names.has_closures
        bound_arguments = {
            name: builder.guard_single_iteration(
                builder.take_snapshot(operand) if arguments_escape else _mark_multi_use(operand)
            )
            for name, operand in bound_arguments.items()
        }

        def lower_body(on_yield: Consumer | None) -> Operand:
            scope = Scope(names, parent, function)
            with builder.enter_frame(
                scope=scope, calls=calls, on_yield=on_yield, catches_generator_exit=False
            ):
                return _lower_function_body(builder, node, bound_arguments)

        return InlinedIterator(lower_body) if names.is_generator else lower_body(None)

    return InlinedFunction(emit_call)


def _mark_multi_use(operand: Operand) -> Operand:
    if isinstance(operand, Register):
        operand.is_single_use = False
    for item in operand.items if isinstance(operand, VirtualTuple) else ():
        _mark_multi_use(item)
    return operand


def _bind_arguments(
    builder: Lowering,
    node: Definition,
    arguments: Sequence[Operand],
    keywords: Mapping[str, Operand],
    defaults: Mapping[str, Operand],
) -> dict[str, Operand]:
    """Map each parameter name of `node` to the operand that the call passes."""
    parameters = node.args
    positional = [item.arg for item in (*parameters.posonlyargs, *parameters.args)]
    named = [item.arg for item in (*parameters.args, *parameters.kwonlyargs)]
    if arguments and isinstance(last := arguments[-1], StarredArgument) and not parameters.vararg:
        arguments = [
            *arguments[:-1],
            *unpack_starred_argument(builder, last, len(positional) - len(arguments) + 1),
        ]
    bound_arguments = dict(zip(positional, arguments, strict=False))
    if (
        (len(arguments) > len(positional) and not parameters.vararg)
        or any(isinstance(argument, StarredArgument) for argument in arguments)
        or any(name in bound_arguments or name not in named for name in keywords)
        or not {*positional, *named} <= {*bound_arguments, *keywords, *defaults}
    ):
        raise Unsupported(
            "the arguments of the call cannot be matched to parameters at compile time"
        )
    if parameters.vararg:
        bound_arguments[parameters.vararg.arg] = VirtualTuple(arguments[len(positional) :])
    if parameters.kwarg:
        bound_arguments[parameters.kwarg.arg] = builder.take_snapshot(builder.emit("vm.dict"))
    return bound_arguments | dict(keywords)


def _lower_function_body(
    builder: Lowering, node: Definition, bound_arguments: Mapping[str, Operand]
) -> Operand:
    scope = builder.scope
    builder.nodes.append(scope.unbind_node)
    for name, operand in bound_arguments.items():
        if scope.is_final_binding(name, node):
            scope.known_values[name] = operand
        else:
            builder.store_local(scope, name, builder.to_register(operand))
    if isinstance(node, ast.Lambda):
        return builder.lower_expression(node.body)

    *body, last = node.body
    if scope.names.return_count == 1 and isinstance(last, ast.Return):
        builder.lower_block(body, is_body=True)
        with builder.fall_back_if_unsupported(last):
            return builder.lower_expression(last.value) if last.value else NONE
        return NONE

    has_result = scope.names.return_count > 0 and not scope.names.is_generator
    result, done = Register(is_variable=True), builder.create_label()

    def on_return(operand: Operand) -> None:
        if has_result:
            builder.emit_move(builder.to_register(operand), result)
        builder.emit_loop_exit(done)

    with builder.enter_frame(on_return=on_return):
        builder.lower_block(node.body, is_body=True)
    if has_result:
        builder.emit_move(NONE, result)
    builder.emit_label(done)
    return result if has_result else NONE
