"""Proves that a mapper has no effect for any row of a group, from the statistics of its columns.

The IR is interpreted over the intervals of value_ranges.py, along each path that a row could take.
A path succeeds if it reaches the end of the record. Every opcode that this module does not list
ends the proof, and that includes each emit, counter, store, call and fallback.

A mapper without effects leaves the job's state unchanged. The constants that are current before
the group's first row therefore hold for all of its rows, whatever earlier rows and hooks have done.
"""

import operator
from collections.abc import Callable, Mapping, Sequence
from functools import partial

from mrfast.compiler.analysis import value_ranges
from mrfast.compiler.analysis.columns import LOOKUP_OPCODES
from mrfast.compiler.analysis.value_ranges import Unprovable
from mrfast.compiler.ir.builder import Operation, UnbindLocals
from mrfast.compiler.ir.operands import MISSING, Constant, Label, Register
from mrfast.compiler.program import Program

# The number of paths can be exponential. This many nodes take about as long as decoding 1 MB.
MAX_INTERPRETED_NODES = 2000

# For each column, constants and ValueRanges that together cover the values of all rows. A column
# that may be missing, or whose values are unknown, raises KeyError.
ColumnValues = Mapping[str, Sequence[object]]
# The abstract value of each register, and of each column that the path has read, by its name.
_State = dict[Register | str, object]

_ROW = object()
_EVALUATORS: dict[str, Callable[..., Sequence[object]]] = {
    **{
        f"operator.{name}": partial(value_ranges.compare_values, getattr(operator, name))
        for name in ("eq", "ne", "lt", "le", "gt", "ge")
    },
    "operator.contains": value_ranges.evaluate_membership,
    "bool": value_ranges.evaluate_truth,
    "int": value_ranges.evaluate_int,
    "vm.is": value_ranges.evaluate_identity,
    "vm.move": lambda value: (value,),
    "@year": value_ranges.evaluate_year,
    ".startswith": value_ranges.evaluate_prefix_test,
}
_BINARY_OPCODES = ("operator.", "vm.is", ".startswith")


def ignores_rows(mapper: Program, columns: ColumnValues) -> bool:
    """Whether `mapper` has no effect and raises no exception for any row within `columns`."""
    try:
        _interpret_paths(mapper, columns)
    except Unprovable:
        return False
    return mapper.guards.check_guards()


def _interpret_paths(mapper: Program, columns: ColumnValues) -> None:
    nodes = mapper.nodes
    pending: list[tuple[int, _State]] = [(0, {mapper.parameters[1]: _ROW})]
    for _ in range(MAX_INTERPRETED_NODES):
        if not pending:
            return
        index, state = pending.pop()
        if index >= len(nodes):
            raise Unprovable
        node = nodes[index]
        if isinstance(node, UnbindLocals):
            state = {key: value for key, value in state.items() if key not in node.registers}
        if not isinstance(node, Operation):
            pending.append((index + 1, state))
        elif node.name == "vm.jump":
            pending.append((_find_label(mapper, node.target), state))
        elif node.name != "vm.end_record":
            for successor in _interpret_operation(node, state, columns):
                if node.target is None:
                    pending.append((index + 1, successor))
                    continue
                for truth in value_ranges.evaluate_truth(successor[node.out]):
                    is_taken = truth == node.jump_when
                    target = _find_label(mapper, node.target) if is_taken else index + 1
                    pending.append((target, successor))
    raise Unprovable


def _find_label(mapper: Program, label: Label | None) -> int:
    if label is None or label not in mapper.nodes:  # a jump to an unplaced label is a fallback
        raise Unprovable
    return mapper.nodes.index(label)


def _read_register(register: Register, state: _State) -> object:
    if isinstance(register, Constant):
        return register.value
    if register not in state:
        raise Unprovable
    return state[register]


def _interpret_operation(
    operation: Operation, state: _State, columns: ColumnValues
) -> list[_State]:
    """Return a state for each result that `operation` can have."""
    name, registers = operation.name, list(operation.operands)
    while registers and registers[-1] is MISSING:  # omitted arguments
        registers.pop()
    operands = [_read_register(register, state) for register in registers]
    if name in LOOKUP_OPCODES and operands[0] is _ROW:
        column = operands[1]
        if type(column) is not str or column not in columns:
            raise Unprovable
        if name == "operator.contains":
            return [{**state, operation.out: True}]
        values = [state[column]] if column in state else columns[column]
        return [{**state, column: value, operation.out: value} for value in values]
    if name not in _EVALUATORS or len(operands) != 1 + name.startswith(_BINARY_OPCODES):
        raise Unprovable
    return [{**state, operation.out: result} for result in _EVALUATORS[name](*operands)]
