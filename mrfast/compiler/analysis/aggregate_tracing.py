"""Derives the aggregate that a combiner computes, by symbolic execution of its IR.

Helper functions, methods and the different forms of a sum therefore need no separate cases.
"""

import sys
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from mrfast._native import _core
from mrfast._native._core import AggregateOperation
from mrfast.compiler.intrinsics.builtin_functions import SUM_COMPENSATION
from mrfast.compiler.ir.builder import IrNode, Operation
from mrfast.compiler.ir.operands import MISSING, Constant, Label, Register
from mrfast.compiler.library import DECIMAL_SCALE, are_decimals_exact
from mrfast.compiler.program import Program

_SUM_OPERATIONS = {
    "operator.add": AggregateOperation.ADD,
    "operator.iadd": AggregateOperation.ADD,
    # If sum() uses compensated summation for floats, only ints and Decimals can be aggregated.
    "vm.sum_step": AggregateOperation.ADD_INTS
    if SUM_COMPENSATION.value
    else AggregateOperation.ADD,
}
# For each comparison of a value with the state: the operation that selects the value if the result
# is true, the operation that selects the value if the result is false, and the comparison with
# swapped operands.
_COMPARISONS = {
    "operator.lt": (AggregateOperation.MIN, AggregateOperation.SELECT_NOT_LT, "operator.gt"),
    "operator.gt": (AggregateOperation.MAX, AggregateOperation.SELECT_NOT_GT, "operator.lt"),
    "operator.le": (AggregateOperation.SELECT_LE, AggregateOperation.SELECT_NOT_LE, "operator.ge"),
    "operator.ge": (AggregateOperation.SELECT_GE, AggregateOperation.SELECT_NOT_GE, "operator.le"),
}
# min(a, b) is `b if b < a else a`.
_EXTREMUM_COMPARISONS = {"vm.min": "operator.lt", "vm.max": "operator.gt"}
_KEY, _STREAM, _LIST = "key", "stream", "list of all values"
_EACH_INDEX = "the index of the current column of zip(*values)"

_Symbols = dict[Register, object]


class _Field(NamedTuple):
    tuple_index: int | str | None  # None for the whole value


class _Step(NamedTuple):
    operation: AggregateOperation
    state: Register
    field: _Field


class _Aggregate(NamedTuple):
    operation: AggregateOperation
    start: object
    field: _Field


class _Column(NamedTuple):
    """The tuple of one field of all values."""

    field: _Field


class _ColumnResults(NamedTuple):
    """A sequence that has `item` for each column of zip(*values)."""

    container_type: Any
    item: _Aggregate | _Column


class _NotAggregatable(Exception):
    pass


def _require_aggregatable(condition: object) -> None:
    if not condition:
        raise _NotAggregatable


def derive_aggregate_spec(combiner: Program) -> _core.AggregateSpec | None:
    try:
        return _SymbolicExecutor(combiner).derive_aggregate_spec()
    except _NotAggregatable:
        return None


class _SymbolicExecutor:
    """A register without a symbol is its own symbol: a constant, or a loop's accumulator."""

    def __init__(self, program: Program) -> None:
        self._nodes = program.nodes
        self._symbols: _Symbols = dict(zip(program.parameters, (_KEY, _STREAM), strict=True))
        self._emitted: list[list[object]] = []
        self._is_stream_consumed = False
        self._exhausted_cursors: set[Register] = set()
        self._unpack_lengths: set[int] = set()
        self._field_indexes: set[int | str | None] = set()  # of the fields that are read

    def derive_aggregate_spec(self) -> _core.AggregateSpec:
        self._trace_nodes(self._nodes)
        _require_aggregatable(len(self._emitted) == 1 and self._emitted[0][0] is _KEY)
        value = self._emitted[0][1]
        indexes: Sequence[int | str | None]
        fields: Sequence[object]
        if isinstance(value, _ColumnResults):
            container_type, fields, indexes = value.container_type, [value.item], [_EACH_INDEX]
            _require_aggregatable(not self._unpack_lengths)
        elif type(value) is list:
            container_type, fields, indexes = value[0], value[1:], range(len(value) - 1)
        else:
            container_type, fields, indexes = None, [value], [None]
        aggregates = [item for item in fields if isinstance(item, _Aggregate)]
        _require_aggregatable([item.field.tuple_index for item in aggregates] == [*indexes])
        _require_aggregatable(
            fields and self._unpack_lengths <= {len(fields)} and self._field_indexes == set(indexes)
        )
        return _core.AggregateSpec(
            [(item.operation, item.start) for item in aggregates],
            container_type,
            is_variadic=isinstance(value, _ColumnResults),
            are_decimals_exact=are_decimals_exact,
        )

    def _get_symbol(self, register: Register) -> object:
        return self._symbols.get(register, register)

    def _trace_nodes(self, nodes: Sequence[IrNode]) -> None:
        position = 0
        while position < len(nodes):
            node = nodes[position]
            position += 1
            if not isinstance(node, Operation):
                continue
            operands = [*map(self._get_symbol, node.operands)]
            if node.body_label is not None:
                end = _find_label_position(nodes, position, node.body_label)
                if node.name == "vm.next_column":
                    self._trace_column_loop(node, nodes[position:end])
                else:
                    self._trace_loop(node, nodes[position:end])
                position = end + 1
            elif (
                node.name == "vm.is_bound"
                and isinstance(operands[0], _Aggregate)
                and node.jump_when
            ):
                position = _find_label_position(nodes, position, node.target)
            elif node.name == "vm.emit_copy":
                _require_aggregatable(nodes is self._nodes)
                self._emitted.append(operands)
            elif node.name == "vm.unpack" and isinstance(operands[0], _ColumnResults):
                self._unpack_columns(operands[0].item, node.operands[1:])
            elif node.name not in ("vm.sum_start", "vm.end_group"):
                _require_aggregatable(node.target is None)
                self._symbols[node.out] = self._evaluate_operation(node.name, operands)

    def _evaluate_operation(self, name: str, operands: list[object]) -> object:
        if name in ("vm.tuple", "vm.list"):
            return [tuple if name == "vm.tuple" else list, *operands]
        first = operands[0] if operands else None
        if name in ("list", "tuple") and isinstance(first, _ColumnResults):
            return first._replace(container_type=tuple if name == "tuple" else list)
        if name in ("list", "tuple"):
            self._consume_source(first)
            return _LIST
        is_iterable = first is _STREAM or first is _LIST or isinstance(first, _Column)
        _require_aggregatable(
            name in ("vm.move", "vm.sum_end") or (name == "vm.iterate" and is_iterable)
        )
        return first

    def _consume_source(self, source: object) -> None:
        _require_aggregatable(
            source is _LIST or (source is _STREAM and not self._is_stream_consumed)
        )
        self._is_stream_consumed = True

    def _exhaust_cursor(self, header: Operation) -> None:
        """A second loop over one iterator has no iterations."""
        _require_aggregatable(header.operands[1] not in self._exhausted_cursors)
        self._exhausted_cursors.add(header.operands[1])

    def _trace_column_loop(self, header: Operation, body: Sequence[IrNode]) -> None:
        """Trace a loop over zip(*values) that ends by appending one result to an empty list."""
        self._consume_source(self._get_symbol(header.operands[0]))
        self._exhaust_cursor(header)
        operations = [node for node in body if isinstance(node, Operation)]
        _require_aggregatable(operations and operations[-1].name in (".append", "vm.append_target"))
        results, item_register = operations[-1].operands[:2]
        # A register that the body writes has no known value before and after one iteration.
        written: _Symbols = dict.fromkeys(node.out for node in (header, *operations))
        self._symbols |= written
        _require_aggregatable(self._get_symbol(results) == [list])
        self._symbols[header.out] = _Column(_Field(_EACH_INDEX))
        self._trace_nodes(body[: body.index(operations[-1])])
        item = self._get_symbol(item_register)
        if not isinstance(item, _Aggregate | _Column) or item.field.tuple_index != _EACH_INDEX:
            raise _NotAggregatable
        self._symbols |= written
        # Other symbols that contain the list are outdated, and no list is an aggregate while empty.
        self._symbols[results] = _ColumnResults(list, item)

    def _unpack_columns(self, item: _Aggregate | _Column, targets: Sequence[Register]) -> None:
        self._unpack_lengths.add(len(targets))
        if isinstance(item, _Aggregate):
            self._field_indexes = self._field_indexes - {_EACH_INDEX} | {*range(len(targets))}
        for index, target in enumerate(targets):
            self._symbols[target] = item._replace(field=_Field(index))

    def _trace_loop(self, header: Operation, body: Sequence[IrNode]) -> None:
        _require_aggregatable(header.name in ("vm.next", "vm.next_value", "vm.next_fields"))
        source: object = _STREAM
        if header.name == "vm.next":
            source = self._get_symbol(header.operands[0])
            if source is not _STREAM:
                self._exhaust_cursor(header)
        if not isinstance(source, _Column):
            self._consume_source(source)
        item = source.field if isinstance(source, _Column) else _Field(None)
        loop_symbols: _Symbols = {header.out: item}
        if header.name == "vm.next_fields":
            self._unpack_fields(header.operands, loop_symbols)
        reduce_state, body = _split_reduce_prologue(header.out, body)
        nodes = iter(body)
        for node in nodes:
            if isinstance(node, Operation) and node.target is not None:
                self._trace_selection(node, nodes, loop_symbols)
            elif isinstance(node, Operation):
                self._trace_step(node, loop_symbols)
        finished = {
            register: self._finish_step(symbol)
            for register, symbol in loop_symbols.items()
            if isinstance(symbol, _Step) and symbol.state is register
        }
        if reduce_state is not None:  # reduce() does not run the loop body for the first value
            _require_aggregatable(header.name != "vm.next_fields" and [*finished] == [reduce_state])
            _require_aggregatable(finished[reduce_state][1:] == (None, item))
        self._symbols |= dict.fromkeys(loop_symbols) | finished

    def _unpack_fields(self, targets: Sequence[Register], loop_symbols: _Symbols) -> None:
        self._unpack_lengths.add(len(targets))
        loop_symbols.update((target, _Field(position)) for position, target in enumerate(targets))

    def _trace_step(self, node: Operation, loop_symbols: _Symbols) -> None:
        first, second, *_ = (*(loop_symbols.get(item, item) for item in node.operands), None, None)
        if node.name == "vm.move":
            loop_symbols[node.out] = first
        elif node.name == "vm.unpack" and first == _Field(None):
            self._unpack_fields(node.operands[1:], loop_symbols)
        elif node.name == "operator.getitem" and first == _Field(None):
            _require_aggregatable(isinstance(second, Constant) and type(second.value) is int)
            loop_symbols[node.out] = _Field(getattr(second, "value", None))
            self._field_indexes.add(getattr(second, "value", None))
        elif node.name in _EXTREMUM_COMPARISONS:
            operation = _find_selection(_EXTREMUM_COMPARISONS[node.name], second, first, second)
            loop_symbols[node.out] = self._create_step(operation, first, second)
        else:
            _require_aggregatable(node.name in _SUM_OPERATIONS)
            operation = _SUM_OPERATIONS[node.name]
            _require_aggregatable(operation == AggregateOperation.ADD or isinstance(second, _Field))
            loop_symbols[node.out] = self._create_step(operation, first, second)

    def _trace_selection(
        self, test: Operation, nodes: Iterator[IrNode], loop_symbols: _Symbols
    ) -> None:
        """Trace a comparison of a value with the state, whose branches select one of the two."""
        _require_aggregatable(test.name in _COMPARISONS)
        out, *choices = _read_conditional_move(test, nodes)
        left, right, if_true, if_false = (
            loop_symbols.get(item, item) for item in (*test.operands, *choices)
        )
        _require_aggregatable((if_true, if_false) in ((left, right), (right, left)))
        operation = _find_selection(test.name, left, right, if_true)
        loop_symbols[out] = self._create_step(operation, left, right)

    def _create_step(self, operation: AggregateOperation, first: object, second: object) -> _Step:
        state, field = (second, first) if isinstance(first, _Field) else (first, second)
        if not isinstance(state, Register) or not isinstance(field, _Field):
            raise _NotAggregatable
        step = _Step(operation, state, field)
        self._finish_step(step)
        return step

    def _finish_step(self, step: _Step) -> _Aggregate:
        start = self._get_symbol(step.state)
        self._field_indexes.add(step.field.tuple_index)
        if start is MISSING:
            return _Aggregate(step.operation, None, step.field)
        value = start.value if isinstance(start, Constant) else None
        _require_aggregatable(_is_native_number(value))
        # Partial results are aggregated again, so a nonzero start value would be added twice.
        _require_aggregatable(value == 0 or step.operation not in _SUM_OPERATIONS.values())
        return _Aggregate(step.operation, value, step.field)


def _is_native_number(value: Any) -> bool:
    """Whether `value` is a float, a 64-bit int, or a Decimal zero that the core can represent."""
    if type(value) is getattr(sys.modules.get("decimal"), "Decimal", None):
        sign, digits, exponent = value.as_tuple()
        return (sign, digits) == (0, (0,)) and exponent in range(-DECIMAL_SCALE, 1)
    return type(value) is float or (type(value) is int and value.bit_length() <= 63)


def _find_label_position(nodes: Sequence[IrNode], start: int, label: Label | None) -> int:
    """Return the position of the first node from `start` that is `label` or jumps to it."""
    for position, node in enumerate(nodes[start:], start):
        if getattr(node, "target", node) is label:
            return position
    raise _NotAggregatable


def _find_selection(
    comparison: str, left: object, right: object, if_true: object
) -> AggregateOperation:
    """Return the operation that selects `if_true` if `comparison` holds, else the other operand."""
    if isinstance(right, _Field):
        comparison = _COMPARISONS[comparison][2]
    select_if_true, select_if_false, _ = _COMPARISONS[comparison]
    return select_if_true if isinstance(if_true, _Field) else select_if_false


def _require_operation(node: IrNode | None, name: str) -> Operation:
    if not isinstance(node, Operation) or node.name != name:
        raise _NotAggregatable
    return node


def _read_conditional_move(
    test: Operation, nodes: Iterator[IrNode]
) -> tuple[Register, Register, Register]:
    """Consume the nodes of `if test: out = a`, or of `out = a if test else b`.

    Return `out`, and the registers that it receives if `test` is true and if it is false.
    """
    move = _require_operation(next(nodes, None), "vm.move")
    if_taken = move.out
    if (node := next(nodes, None)) is not test.target:
        jump = _require_operation(node, "vm.jump")
        _require_aggregatable(next(nodes, None) is test.target)
        other_move = _require_operation(next(nodes, None), "vm.move")
        _require_aggregatable(other_move.out is move.out and next(nodes, None) is jump.target)
        if_taken = other_move.operands[0]
    if test.jump_when:
        return move.out, if_taken, move.operands[0]
    return move.out, move.operands[0], if_taken


def _split_reduce_prologue(
    item: Register, body: Sequence[IrNode]
) -> tuple[Register | None, Sequence[IrNode]]:
    """Match the start of reduce()'s loop body: `if state is unbound: state = item; continue`.

    Return the state and the rest of `body`, or None and `body` if it has no such prologue.
    """
    if len(body) < 5 or not isinstance(test := body[0], Operation) or test.name != "vm.is_bound":
        return None, body
    move, jump = _require_operation(body[1], "vm.move"), _require_operation(body[2], "vm.jump")
    _require_aggregatable(test.jump_when and body[3] is test.target and body[-1] is jump.target)
    _require_aggregatable(move.out is test.operands[0] and move.operands[0] is item)
    return move.out, body[4:]
