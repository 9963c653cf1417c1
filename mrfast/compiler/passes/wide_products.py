"""Fuses `(a * b + c) % modulus` and `(a * b + c) & mask` into one operation; `+ c` is optional.

Hash functions and random number generators reduce a product that often exceeds 64 bits. Separate
operations would compute it in CPython.
"""

from collections.abc import Sequence

from mrfast.compiler.ir.builder import IrNode, Operation
from mrfast.compiler.ir.opcodes import OPCODES
from mrfast.compiler.ir.operands import Constant, Register

_FUSED_NAMES = {
    "operator.mod": "vm.mod_product",
    "operator.and_": "vm.mask_product",
    "operator.iand": "vm.mask_product",
}


def fuse_wide_products(nodes: Sequence[IrNode]) -> list[IrNode]:
    result: list[IrNode] = []
    for node in nodes:
        result.append(node)
        if isinstance(node, Operation) and node.name in _FUSED_NAMES:
            for count in (3, 2):
                if fused := _fuse_operations(result[-count:], node):
                    result[-count:] = [fused]
                    break
    return result


def _fuse_operations(nodes: Sequence[IrNode], reduction: Operation) -> Operation | None:
    """Return the operation that replaces `nodes`, which end with `reduction`, or None."""
    operations = [node for node in nodes if isinstance(node, Operation) and _is_linear(node)]
    dividend, limit = reduction.operands
    is_limit_valid = (
        isinstance(limit, Constant) and type(limit.value) is int and 0 < limit.value < 1 << 63
    )
    if len(nodes) < 2 or len(operations) < len(nodes) or not is_limit_valid:
        return None
    product, *sums, _ = operations
    if product.name not in ("operator.mul", "operator.imul") or dividend is not operations[-2].out:
        return None
    # No later code may read an intermediate result.
    if not all(step.out.is_single_use or step.out is reduction.out for step in operations[:-1]):
        return None
    addends: list[Register] = [Constant(0)]
    for addition in sums:
        addends = [operand for operand in addition.operands if operand is not product.out]
        if addition.name not in ("operator.add", "operator.iadd") or len(addends) != 1:
            return None
    opcode = OPCODES[_FUSED_NAMES[reduction.name]][0]
    fused = Operation(opcode, reduction.out, (*product.operands, addends[0], limit), None)
    fused.slow_path = list(operations)
    return fused


def _is_linear(operation: Operation) -> bool:
    return operation.target is None and not (operation.resume_label or operation.body_label)
