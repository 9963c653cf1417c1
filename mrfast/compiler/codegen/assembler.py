"""Encodes the IR as VM instructions: the fast path first, then the slow paths."""

from collections.abc import Sequence

from mrfast.compiler.ir.builder import IrNode, Operation, UnbindLocals
from mrfast.compiler.ir.opcodes import OPCODES, EncodedInstruction
from mrfast.compiler.ir.operands import MISSING, Constant, Label, Register

_JUMP, _MOVE, _FALLBACK = (OPCODES[f"vm.{name}"][0] for name in ("jump", "move", "fallback"))
# The register columns of a longer path would not fit in the L1 cache.
MAX_LANES_PATH_LENGTH = 48


class Assembly:
    """The encoded `nodes`.

    Registers are numbered in this order: `parameters`, variables, MISSING, constants.
    """

    def __init__(self, nodes: Sequence[IrNode], parameters: Sequence[Register]) -> None:
        self._operations: list[Operation] = []
        self._label_indexes: dict[Label, int] = {}
        self._slow_path_indexes: dict[int, int] = {}
        self._scratch = Register()
        self._append_nodes(nodes)
        self._fallback_index = len(self._operations)
        self._operations.append(Operation(_FALLBACK, self._scratch, (), None))
        self.fast_path_length = len(self._operations)
        self._add_slow_paths()

        used_registers = dict.fromkeys(parameters)
        for operation in self._operations:
            used_registers[operation.out] = None
            used_registers.update(dict.fromkeys(operation.operands))
        used_registers.pop(MISSING, None)
        variables = [register for register in used_registers if not isinstance(register, Constant)]
        constants = [register for register in used_registers if isinstance(register, Constant)]
        self._register_indexes = {
            item: index for index, item in enumerate((*variables, MISSING, *constants))
        }
        self.variable_count = len(variables)
        self.constants = [constant.value for constant in constants]
        self.instructions = [
            self._encode_operation(index) for index in range(len(self._operations))
        ]

    def _append_nodes(self, nodes: Sequence[IrNode]) -> None:
        operations = self._operations
        for node in nodes:
            if isinstance(node, Operation):
                operations.append(node)
                if node.body_label is not None:
                    self._label_indexes[node.body_label] = len(operations)
            elif isinstance(node, UnbindLocals):
                operations += (Operation(_MOVE, name, (MISSING,), None) for name in node.registers)
            else:
                self._label_indexes[node] = len(operations)

    def _add_slow_paths(self) -> None:
        # The list grows during the loop, since a slow path can have slow paths.
        for index, operation in enumerate(self._operations):
            if operation.slow_path:
                self._slow_path_indexes[index] = len(self._operations)
                self._append_nodes(operation.slow_path)
                jump_back = Operation(_JUMP, self._scratch, (), None)
                jump_back.target = operation.resume_label
                if jump_back.target is None:
                    jump_back.target = Label()
                    self._label_indexes[jump_back.target] = index + 1
                self._operations.append(jump_back)

    def _resolve_label(self, label: Label | None) -> int:
        return -1 if label is None else self._label_indexes.get(label, self._fallback_index)

    def _encode_operation(self, index: int) -> EncodedInstruction:
        operation = self._operations[index]
        if operation.opcode is _JUMP:
            target = self._operations[self._resolve_label(operation.target)]
            operation = target if target.opcode.ends_record else operation
        return (
            operation.opcode.index,
            self._register_indexes[operation.out],
            [self._register_indexes[operand] for operand in operation.operands],
            self._resolve_label(operation.target),
            operation.jump_when,
            self._slow_path_indexes.get(index, -1),
            self._resolve_label(operation.exception_handler),
        )

    def can_reach_end(self, *, skips_loops: bool = True) -> bool:
        """Whether a path without an exception or a fallback reaches the end of the record.

        If `skips_loops` is false, the exit of a loop before its first iteration does not count.
        """
        pending, visited = [0], {-1}
        while pending:
            if (index := pending.pop()) not in visited:
                visited.add(index)
                operation = self._operations[index]
                if operation.opcode.ends_record:
                    return True
                if skips_loops or operation.body_label is None:
                    pending.append(self._resolve_label(operation.target))
                if not operation.opcode.is_terminator:
                    pending.append(index + 1)
        return False

    def find_lanes_path(self) -> list[int]:
        """Return the indexes of a mapper's fast path if it can run in lanes, otherwise []."""
        path: list[int] = []
        reached = {0}
        for index, operation in enumerate(self._operations):
            if index not in reached or operation.opcode.is_scalar_only:
                continue
            path.append(index)
            if operation.opcode.ends_record:
                continue
            if operation.target is not None:
                if self._resolve_label(operation.target) <= index:
                    return []
                reached.add(self._resolve_label(operation.target))
            if not operation.opcode.is_terminator:
                reached.add(index + 1)
        opcodes = [self._operations[index].opcode for index in path]
        emit_count = sum(opcode.emits for opcode in opcodes)
        has_end = any(opcode.ends_record for opcode in opcodes)
        is_short_path = has_end and len(path) <= MAX_LANES_PATH_LENGTH
        return path if is_short_path and emit_count == 1 else []
