"""The intrinsic for io.StringIO, which jobs use to pass one line to the csv module."""

import ast

from mrfast.compiler.ir.operands import (
    Constant,
    Consumer,
    Label,
    Operand,
    VirtualStringIO,
)
from mrfast.compiler.lowering import operators
from mrfast.compiler.lowering.context import Lowering
from mrfast.compiler.lowering.registry import register_intrinsic


@register_intrinsic("io.StringIO", "text, /")
def _lower_string_io(builder: Lowering, text: Operand) -> VirtualStringIO:
    """Lower `io.StringIO(text)`.

    A `text` that is not a str, or that contains a newline, causes a fallback.
    """
    line = builder.to_snapshot_register(text)
    with builder.enter_frame(exception_handler=None):
        builder.emit_branch(
            builder.to_register(builder.lower_call(Constant(isinstance), line, Constant(str))),
            Label(),
            when=False,
        )
        has_newline, _ = operators.lower_comparison(builder, ast.In(), Constant("\n"), line)
        builder.emit_branch(has_newline, Label(), when=True)

    def push_items(body: Consumer) -> None:
        empty = builder.create_label()
        builder.emit_branch(line, empty, when=False)
        body(line)
        builder.emit_label(empty)

    return VirtualStringIO(push_items)
