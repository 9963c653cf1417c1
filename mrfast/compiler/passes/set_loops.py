"""Relaxes the order of loops such as `for word in set(words): yield word, 1` before a shuffle.

Only CPython can compute the order in which it iterates over a set, and that call costs more than
the loop. If each item yields one pair with a distinct key and has no other effect, the order is
unobservable.
"""

from collections.abc import Callable, Sequence

from mrfast.compiler.analysis.dataflow import iter_operations, may_change_constants
from mrfast.compiler.ir.builder import IrNode, Operation
from mrfast.compiler.ir.operands import Constant, Register
from mrfast.compiler.program import Program


def relax_set_loop_order(nodes: Sequence[IrNode]) -> None:
    starts = {node.out: node for node in iter_operations(nodes) if node.name == "vm.iterate"}
    for index, header in enumerate(nodes):
        if (
            not isinstance(header, Operation)
            or header.name != "vm.next"
            or header.body_label is None
        ):
            continue
        ends = (
            end for end in range(index, len(nodes)) if _get_target(nodes[end]) is header.body_label
        )
        end, start = next(ends, index), starts.get(header.operands[0])
        others = [*iter_operations(nodes[:index]), *iter_operations(nodes[end + 1 :])]
        used_registers = {register for operation in others for register in operation.operands}
        # The iterator must have no other consumer.
        if (
            start
            and start.out not in used_registers
            and _is_order_independent(header.out, nodes[index + 1 : end], used_registers)
        ):
            start.operands = [*start.operands, Constant(True)]


def ignores_key_order(combiner: Callable[..., object]) -> bool:
    """Whether `combiner` has no side effect and yields only under the key that it receives."""
    program = Program(combiner, is_reducer=True)
    return (
        not program.fallback_sites
        and not may_change_constants(program)
        and all(
            operation.name != "vm.count"
            and (operation.name != "vm.emit_copy" or operation.operands[0] is program.parameters[0])
            for operation in iter_operations(program.nodes)
        )
    )


def _get_target(node: IrNode) -> object:
    return node.target if isinstance(node, Operation) else None


def _is_order_independent(
    item: Register, body: Sequence[IrNode], used_outside: set[Register]
) -> bool:
    operations = list(iter_operations(body))
    emits = [operation for operation in operations if operation.opcode.emits]
    written = {operation.out for operation in operations}
    if len(emits) != 1 or item in written or not used_outside.isdisjoint({item, *written}):
        return False
    # The loop must have no loop-carried dependency.
    unassigned, has_branched = {register for register in written if register.is_variable}, False
    for operation in operations:
        exits_loop = operation.target is not None and operation.target not in body
        if (
            exits_loop
            or operation.exception_handler is not None
            or not unassigned.isdisjoint(operation.operands)
        ):
            return False
        if not operation.opcode.is_pure and operation is not emits[0]:
            return False
        has_branched |= operation.target is not None
        if not has_branched:
            unassigned.discard(operation.out)
    key = emits[0].operands[0]
    key_definitions = [operation for operation in operations if operation.out is key]
    is_tuple = (
        len(key_definitions) == 1
        and key_definitions[0].name == "vm.tuple"
        and item in key_definitions[0].operands
    )
    return key is item or is_tuple
