"""The typed IR: a control-flow graph over the instructions of an assembled program.

Registers and instructions keep the indexes that they have in the VM, so the VM's profile applies
directly, and machine code can call the VM's handler of any instruction. A block has one entry, but
any instruction can exit the block to its slow path or its exception handler.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from mrfast.compiler.ir.opcodes import OPCODE_TABLE, EncodedInstruction, Opcode
from mrfast.compiler.ir.types import Type


class ConstantValue(NamedTuple):
    """A constant in the VM's format. `bits` is None for a pointer, which differs by process."""

    type: Type
    header: int
    bits: int | None


class Instruction:
    """One VM instruction. `target`, `slow_path` and `exception_handler` are indexes or None."""

    def __init__(self, index: int, encoded: EncodedInstruction) -> None:
        opcode_index, self.out, operands, target, self.jump_when, slow_path, handler = encoded
        self.index = index
        self.opcode: Opcode = OPCODE_TABLE[opcode_index]
        self.operands = tuple(operands)
        self.target = None if target < 0 or self.opcode.ends_record else target
        self.slow_path = None if slow_path < 0 else slow_path
        self.exception_handler = None if handler < 0 else handler

    @property
    def next(self) -> int | None:
        """The index of the instruction to which this instruction falls through."""
        return None if self.opcode.is_terminator else self.index + 1

    @property
    def is_test(self) -> bool:
        """Whether the instruction branches on its result instead of storing the result."""
        return self.target is not None and self.opcode.can_branch

    @property
    def failure_successors(self) -> list[int]:
        return [index for index in (self.slow_path, self.exception_handler) if index is not None]

    @property
    def successors(self) -> list[int]:
        return [index for index in (self.next, self.target) if index is not None]

    @property
    def output_operands(self) -> tuple[int, ...]:
        first_output = self.opcode.first_output
        return () if first_output is None else self.operands[first_output:]

    @property
    def definitions(self) -> tuple[int, ...]:
        """The registers that the instruction can write."""
        has_result = not (self.is_test or self.opcode.is_terminator)
        return (self.out, *self.output_operands) if has_result else self.output_operands

    @property
    def modified_inputs(self) -> tuple[int, ...]:
        """The operands that the instruction updates in place, even in case of a failure."""
        return self.output_operands if self.opcode.reads_outputs else ()

    @property
    def uses(self) -> tuple[int, ...]:
        """The registers that the instruction reads, or can leave unchanged on success."""
        if self.target is not None:
            return (*self.operands, *self.definitions)
        return self.operands[: None if self.opcode.reads_outputs else self.opcode.first_output]


class BasicBlock:
    """`entry_types` has the type of each variable, or is None while the block is unreachable."""

    def __init__(self, instructions: list[Instruction]) -> None:
        self.instructions = instructions
        self.entry_types: list[Type] | None = None
        self.live_in: frozenset[int] = frozenset()

    @property
    def index(self) -> int:
        return self.instructions[0].index


class Graph:
    """The variables are the registers below `variable_count`; the first two are the parameters."""

    def __init__(
        self,
        code: Sequence[EncodedInstruction],
        variable_count: int,
        constants: Sequence[ConstantValue],
    ) -> None:
        self.instructions = [Instruction(*entry) for entry in enumerate(code)]
        self.is_reducer = any(entry.opcode.name == "vm.end_group" for entry in self.instructions)
        self.variable_count = variable_count
        self.constants = dict(enumerate(constants, variable_count))
        self.blocks = {block.index: block for block in self._split_blocks()}

    def _split_blocks(self) -> Iterator[BasicBlock]:
        leaders = {0}
        for instruction in self.instructions:
            leaders.update(instruction.failure_successors)
            if instruction.target is not None or instruction.next is None:
                leaders.update((instruction.index + 1, *instruction.successors))
        starts = sorted(leaders - {len(self.instructions)})
        for start, end in zip(starts, [*starts[1:], None], strict=True):
            yield BasicBlock(self.instructions[start:end])

    def get_reachable_blocks(self) -> list[BasicBlock]:
        """Return the blocks that type inference has reached."""
        return [block for block in self.blocks.values() if block.entry_types is not None]

    def select_variables(self, registers: Sequence[int]) -> list[int]:
        return [register for register in dict.fromkeys(registers) if register < self.variable_count]
