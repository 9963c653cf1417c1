"""The passes that specialize a graph for its assumptions, in the order of `PASSES`."""

import heapq
from collections.abc import Callable, Iterator

from mrfast.compiler.ir import types
from mrfast.compiler.ir.graph import BasicBlock, Graph, Instruction
from mrfast.compiler.ir.types import Type
from mrfast.compiler.jit.selection import (
    CONTROL_OPCODES,
    Assumptions,
    RowEscapeError,
    Selection,
    select_code,
)

_Edge = tuple[int | None, list[Type]]


class Specialization:
    """A graph, and what the passes derive from it, by instruction index.

    `selections` has the reachable instructions. `live_across` has the variables that are live
    while an instruction that can move objects runs.
    """

    def __init__(self, graph: Graph, assumptions: Assumptions) -> None:
        self.graph = graph
        self.assumptions = assumptions
        self.selections: dict[int, Selection] = {}
        self.live_across: dict[int, frozenset[int]] = {}

    def get_instructions(self, block: BasicBlock) -> list[Instruction]:
        """Return the instructions of `block` up to the first that always restarts."""
        return [entry for entry in block.instructions if entry.index in self.selections]

    def get_successors(self, instruction: Instruction) -> list[int]:
        selection = self.selections[instruction.index]
        if selection.has_call and selection.column is None:
            return instruction.successors + instruction.failure_successors
        is_compiled = selection.variants or selection.has_call
        return instruction.successors if is_compiled or is_control(instruction) else []


def is_control(instruction: Instruction) -> bool:
    return instruction.opcode.name in CONTROL_OPCODES


def infer_types(specialization: Specialization) -> None:
    """Propagate types forward to a fixed point, and select each instruction's code on the way."""
    graph = specialization.graph
    has_columns = specialization.assumptions.columns is not None
    parameters = [types.INT, types.ROW] if has_columns else [types.UNKNOWN] * 2
    for block in graph.blocks.values():
        block.entry_types, block.live_in = None, frozenset()
    graph.blocks[0].entry_types = parameters + [types.NONE] * (graph.variable_count - 2)
    pending = [0]
    while pending:
        for index, exit_types in _trace_block(specialization, graph.blocks[heapq.heappop(pending)]):
            block = graph.blocks[index]
            joined = list(map(types.join_types, block.entry_types or exit_types, exit_types))
            if joined != block.entry_types:
                block.entry_types = joined
                if index not in pending:
                    heapq.heappush(pending, index)


def _trace_block(
    specialization: Specialization, block: BasicBlock
) -> Iterator[tuple[int, list[Type]]]:
    """Yield the types on each edge that leaves `block`."""
    graph, current = specialization.graph, block.entry_types
    for instruction in block.instructions:
        if current is None:
            specialization.selections.pop(instruction.index, None)
            continue
        operand_types = tuple(
            current[register] if register < len(current) else graph.constants[register].type
            for register in instruction.operands
        )
        selection = Selection(operand_types)
        if not is_control(instruction):
            selection = select_code(instruction, operand_types, specialization.assumptions)
        specialization.selections[instruction.index] = selection
        edges, current = list(_compute_edges(instruction, selection, current)), None
        for index, edge_types in edges:
            if index in graph.blocks:
                yield index, edge_types
            elif index is not None:
                current = list(map(types.join_types, current or edge_types, edge_types))


def _compute_edges(
    instruction: Instruction, selection: Selection, before: list[Type]
) -> Iterator[_Edge]:
    if is_control(instruction):
        yield instruction.target, before
    for variant in selection.variants:
        guarded = before.copy()
        for register, guarded_type in zip(instruction.operands, variant.operand_types, strict=True):
            if register < len(guarded):
                guarded[register] &= guarded_type
        after = guarded.copy()
        for output_index, register in enumerate(instruction.output_operands):
            if output_type := variant.get_output_type(output_index):
                after[register] = output_type
        if not instruction.is_test:
            after[instruction.out] = variant.result_type
        # An exhausted iterator writes nothing.
        yield instruction.target, after if instruction.jump_when else guarded
        is_exhausted = instruction.target is not None and instruction.jump_when
        yield instruction.next, guarded if is_exhausted else after
    if selection.has_call:
        yield from _compute_call_edges(instruction, selection, before)


def _compute_call_edges(
    instruction: Instruction, selection: Selection, before: list[Type]
) -> Iterator[_Edge]:
    if selection.column is None and any(
        before[register] & types.ROW for register in instruction.uses if register < len(before)
    ):
        raise RowEscapeError
    after, failed = before.copy(), before.copy()
    for register in instruction.definitions:
        if register < len(before):
            after[register] = types.UNKNOWN
            if register in instruction.modified_inputs:
                failed[register] = types.UNKNOWN
    if instruction.opcode.can_branch and not instruction.is_test:
        after[instruction.out] = types.BOOL
    for index in instruction.successors:
        yield index, after
    if selection.column is None:
        for index in instruction.failure_successors:
            yield index, failed


def compute_liveness(specialization: Specialization) -> None:
    """Propagate the uses of variables backward to a fixed point."""
    graph = specialization.graph
    has_changed = True
    while has_changed:
        has_changed = False
        for block in reversed(graph.get_reachable_blocks()):
            live: frozenset[int] = frozenset()
            for instruction in reversed(specialization.get_instructions(block)):
                live = _compute_live_before(specialization, instruction, live)
            has_changed |= live != block.live_in
            block.live_in = live


def _compute_live_before(
    specialization: Specialization, instruction: Instruction, live_in_block: frozenset[int]
) -> frozenset[int]:
    graph = specialization.graph
    on_success = set(live_in_block)
    on_failure: set[int] = set()
    for index in specialization.get_successors(instruction):
        if index in graph.blocks:
            if index in instruction.successors:
                on_success |= graph.blocks[index].live_in
            if index in instruction.failure_successors:
                on_failure |= graph.blocks[index].live_in
    live = frozenset(
        (on_success - set(instruction.definitions))
        | on_failure
        | set(graph.select_variables(instruction.uses))
    )
    if instruction.opcode.moves_objects and graph.is_reducer:
        specialization.live_across[instruction.index] = live
    return live


def verify_graph(specialization: Specialization) -> None:
    """Check the invariants on which the code generator relies."""
    graph = specialization.graph
    register_count = graph.variable_count + len(graph.constants)
    for block in graph.get_reachable_blocks():
        for instruction in specialization.get_instructions(block):
            selection = specialization.selections[instruction.index]
            successors = specialization.get_successors(instruction)
            invariants = {
                "an operand is not a register": max(instruction.operands, default=0)
                < register_count,
                "the result is not a variable": instruction.out < graph.variable_count,
                "an operand has no type": all(selection.operand_types),
                "a successor is unreachable": all(
                    index in specialization.selections for index in successors
                ),
                "a branch target is inside a block": all(
                    index in graph.blocks or index == instruction.next for index in successors
                ),
                "a guard widens a type": all(
                    all(map(types.is_subtype, variant.operand_types, selection.operand_types))
                    for variant in selection.variants
                ),
            }
            for violation, is_valid in invariants.items():
                if not is_valid:
                    name = instruction.opcode.name
                    raise ValueError(f"instruction {instruction.index} ({name}): {violation}")


PASSES: tuple[Callable[[Specialization], None], ...] = infer_types, compute_liveness, verify_graph


def specialize_graph(graph: Graph, assumptions: Assumptions) -> Specialization:
    """Run all passes. If the row escapes, the result takes materialized records instead."""
    specialization = Specialization(graph, assumptions)
    try:
        for run_pass in PASSES:
            run_pass(specialization)
    except RowEscapeError:
        return specialize_graph(graph, assumptions._replace(columns=None))
    return specialization
