"""Lowers `finally` and `with contextlib.suppress(...)` in terms of `try` and `except`."""

import ast

from mrfast.compiler import library
from mrfast.compiler.errors import Unsupported
from mrfast.compiler.ir.operands import Operand
from mrfast.compiler.lowering.context import Lowering
from mrfast.compiler.lowering.registry import register_rule


def lower_try_finally(builder: Lowering, node: ast.Try) -> None:
    """Emit the `finally` block on each exit edge.

    An exception that propagates through the block causes a fallback.
    """
    outer, exits, done = (
        builder.frame,
        (builder.create_label(), builder.create_label()),
        builder.create_label(),
    )

    is_block_emitted = False

    def emit_finally_block() -> None:
        nonlocal is_block_emitted
        is_block_emitted |= builder.bound_mask is not None
        with builder.enter_frame(outer, exit_handler_depth=builder.frame.exit_handler_depth):
            builder.lower_block(node.finalbody)

    def on_return(operand: Operand) -> None:
        assert outer.on_return is not None
        result = builder.take_snapshot(operand)
        emit_finally_block()
        outer.on_return(result)

    inner_try = ast.copy_location(ast.Try(node.body, node.handlers, node.orelse, []), node)
    with builder.enter_frame(
        exception_handler=None, loop=exits, on_return=on_return, catches_generator_exit=True
    ):
        builder.lower_block([inner_try] if node.handlers else node.body)
    emit_finally_block()
    builder.emit_jump(done)
    for inner_label, outer_label in zip(exits, outer.loop or (), strict=False):
        builder.emit_label(inner_label)
        emit_finally_block()
        builder.emit_loop_exit(outer_label)
    builder.has_fallback_only_code |= not is_block_emitted
    builder.emit_label(done)


@register_rule(ast.With)
def _lower_with(builder: Lowering, node: ast.With) -> None:
    item, *others = node.items
    call = item.context_expr
    if others or item.optional_vars or not isinstance(call, ast.Call) or call.keywords:
        raise Unsupported("`with` is compiled only for contextlib.suppress")
    if (
        library.get_public_name(getattr(builder.lower_expression(call.func), "value", None))
        != "contextlib.suppress"
    ):
        raise Unsupported("`with` is compiled only for contextlib.suppress")
    handler = ast.ExceptHandler(ast.Tuple(call.args, ast.Load()), None, [])
    builder.lower_block([ast.copy_location(ast.Try(node.body, [handler], [], []), node)])
