"""Estimates, in nanoseconds, what machine code saves and what its compilation costs."""

from collections.abc import Mapping

from mrfast.compiler.ir import types
from mrfast.compiler.ir.graph import Graph
from mrfast.compiler.jit.passes import specialize_graph
from mrfast.compiler.jit.selection import (
    CONTROL_OPCODES,
    FIELD_OPCODES,
    Assumptions,
    select_code,
)
from mrfast.compiler.jit.trigger import INLINE_SAVING, SAVING_PER_COLUMN, VECTORIZED_INLINE_SAVING

# The overhead of calling a handler from machine code. It is higher against vectorized execution,
# which amortizes the dispatch.
CALL_OVERHEAD, VECTORIZED_CALL_OVERHEAD = 2.0, 4.0
# Loading LLVM, and optimizing each instruction.
BASE_COMPILE_TIME, COMPILE_TIME_PER_INSTRUCTION = 100e6, 1.5e6
# LLVM's time and memory grow faster than linearly beyond this size.
MAX_INSTRUCTION_COUNT = 1500


def estimate_saving(
    graph: Graph, assumptions: Assumptions, frequencies: Mapping[int, float], is_vectorized: bool
) -> float:
    """Return the time that machine code saves for each dispatch of the VM; it may be negative."""
    inline_saving = VECTORIZED_INLINE_SAVING if is_vectorized else INLINE_SAVING
    call_overhead = VECTORIZED_CALL_OVERHEAD if is_vectorized else CALL_OVERHEAD
    columns = assumptions.columns
    if columns is not None:
        # The passes reject the columns if the row escapes.
        columns = specialize_graph(graph, assumptions).assumptions.columns
    saving = SAVING_PER_COLUMN * len(set((columns or {}).values())) * frequencies.get(0, 0)
    for index, frequency in frequencies.items():
        instruction = graph.instructions[index]
        name, operands = instruction.opcode.name, instruction.operands
        if name in FIELD_OPCODES and operands[1] in (columns or ()):
            saving += frequency * inline_saving
            continue
        operand_types = (types.UNKNOWN,) * len(operands)
        is_inlined = (
            name in CONTROL_OPCODES or select_code(instruction, operand_types, assumptions).variants
        )
        saving += frequency * (inline_saving if is_inlined else -call_overhead)
    return saving


def estimate_compile_time(assumptions: Assumptions) -> float:
    instruction_count = len(assumptions.profile.samples)
    if instruction_count > MAX_INSTRUCTION_COUNT:
        return float("inf")
    return BASE_COMPILE_TIME + COMPILE_TIME_PER_INSTRUCTION * instruction_count
