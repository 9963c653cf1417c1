"""Finds the columns that a mapper reads, from its IR, in which helper functions are inlined.

The result must also hold for a record that falls back, in any task. The program is therefore
abstract, and must contain all code that CPython could run with the row.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from mrfast.compiler.analysis.dataflow import is_complete, iter_operations
from mrfast.compiler.analysis.reachability import LOCALS_ACCESS, ReachableCode, UnknownState
from mrfast.compiler.ir.builder import IrNode, Operation
from mrfast.compiler.ir.operands import Constant, Operand, Register, VirtualTuple
from mrfast.compiler.program import Program

# The first operand of these opcodes is a mapping, and the second is the only key that they read.
LOOKUP_OPCODES = ("vm.field", "operator.getitem", ".get", "operator.contains")
# The results of these opcodes do not depend on the items of a dict.
_CONTENT_INDEPENDENT_OPCODES = ("vm.is", "vm.is_bound", "vm.test_tag")


def find_mapper_columns(
    mapper: Callable[..., object], reachable: ReachableCode
) -> frozenset[str] | None:
    """Return the constant names that `mapper` looks up in its row, or None if it may read others.

    `reachable` covers all functions of the map task. Call this function before any hook has run.
    """
    if not reachable.is_complete or not reachable.used_names.isdisjoint(LOCALS_ACCESS):
        return None
    program = Program(mapper, is_reducer=False, mutability=UnknownState(reachable))
    if not is_complete(program):
        return None
    jump_targets = {
        node.target for node in iter_operations(program.nodes) if node.name == "vm.jump"
    }
    # A jump to an unplaced label is a fallback, and the code that follows it has not been lowered.
    if not jump_targets.issubset(program.nodes):
        return None
    rows = _find_aliases(program.nodes, program.parameters[1])
    if any(_may_contain_row(operand, rows) for operand in program.fallback_arguments):
        return None
    names = set()
    for operation in _iter_row_uses(program.nodes, rows):
        if operation.name == "vm.move" or operation.name in _CONTENT_INDEPENDENT_OPCODES:
            continue
        if operation.name not in LOOKUP_OPCODES or not rows.isdisjoint(operation.operands[1:]):
            return None
        key = operation.operands[1]
        if not isinstance(key, Constant) or type(key.value) is not str:
            return None
        names.add(key.value)
    return frozenset(names)


def _find_aliases(nodes: Sequence[IrNode], row: Register) -> set[Register]:
    """Return `row` and each register to which a chain of moves can copy it."""
    destinations = defaultdict(list)
    for operation in _iter_with_slow_paths(nodes):
        if operation.name == "vm.move":
            destinations[operation.operands[0]].append(operation.out)
    aliases = [row]
    for alias in aliases:  # the list grows during the loop
        aliases += destinations.pop(alias, ())
    return set(aliases)


def _iter_with_slow_paths(nodes: Sequence[IrNode]) -> Iterator[Operation]:
    for operation in iter_operations(nodes):
        yield operation
        yield from _iter_with_slow_paths(operation.slow_path)


def _iter_row_uses(nodes: Sequence[IrNode], rows: set[Register]) -> Iterator[Operation]:
    """Yield the operations that read one of `rows`, but not their equivalent slow paths."""
    for operation in iter_operations(nodes):
        if rows.isdisjoint(operation.operands):
            yield from _iter_row_uses(operation.slow_path, rows)
        else:
            yield operation


def _may_contain_row(operand: Operand, rows: set[Register]) -> bool:
    if isinstance(operand, VirtualTuple):
        return any(_may_contain_row(item, rows) for item in operand.items)
    return operand in rows or not isinstance(operand, Register)
