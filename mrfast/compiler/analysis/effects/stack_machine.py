"""Follows the control flow of one frame, with an abstract stack and locals for each instruction.

An opcode without a handler raises ProofFailure.
"""

import dis
from collections.abc import Callable, Sequence
from typing import Any

from mrfast.compiler.analysis.effects.frames import DecodedBytecode, Frame
from mrfast.compiler.analysis.effects.heap import Heap, ProofFailure
from mrfast.compiler.analysis.effects.values import (
    ITEMS,
    ONLY_IMMUTABLE,
    Immutable,
    Local,
    Values,
    to_set,
)

# The NULL slot that CPython pushes next to a callable or an iterator.
NULL = to_set(Immutable())
Handler = Callable[[Any], None]
_HANDLERS: dict[str, Handler] = {}
_TERMINATORS = frozenset(("RAISE_VARARGS", "RERAISE", "RETURN_CONST", "RETURN_VALUE"))
_UNCONDITIONAL_JUMPS = frozenset(("JUMP_BACKWARD", "JUMP_BACKWARD_NO_INTERRUPT", "JUMP_FORWARD"))
_JUMPS = frozenset(dis.hasjrel)
UNEXPECTED_BYTECODE = "has bytecode that cannot be analyzed"

State = tuple[tuple[Values, ...], dict[str, Values]]  # the stack and the local variables


def register_handler(opnames: str) -> Callable[[Handler], Handler]:
    """Register a method of a subclass of StackMachine for the space-separated `opnames`."""

    def add_to_registry(handler: Handler) -> Handler:
        _HANDLERS.update(dict.fromkeys(opnames.split(), handler))
        return handler

    return add_to_registry


class StackMachine:
    """Runs one frame until no instruction's state grows. `raised` holds all raised exceptions."""

    def __init__(self, heap: Heap, frame: Frame, bytecode: DecodedBytecode, raised: Local) -> None:
        self._heap = heap
        self._frame = frame
        self._bytecode = bytecode
        self._raised = raised
        self._states: dict[int, State] = {}
        self._pending: set[int] = set()
        self._stack: list[Values] = []
        self._variables: dict[str, Values] = {}
        self._keyword_names: Sequence[str] = ()
        self._instruction = bytecode.instructions[0]

    def run(self) -> None:
        parameters = {name: frozenset(values) for name, values in self._frame.parameters.items()}
        self._merge_state(0, (), parameters)
        while self._pending:
            self._pending.remove(index := min(self._pending))
            stack, variables = self._states[index]
            self._stack, self._variables = list(stack), dict(variables)
            while self._execute_instruction(index):
                index += 1
                if index in self._bytecode.jump_targets:
                    self._merge_state(index, self._stack, self._variables)
                    break

    def _merge_state(
        self, index: int, stack: Sequence[Values], variables: dict[str, Values]
    ) -> None:
        old = self._states.get(index)
        new = tuple(stack), dict(variables)
        if old is not None:
            if len(old[0]) != len(stack):
                raise ProofFailure(UNEXPECTED_BYTECODE)
            merged = {name: values | old[1].get(name, values) for name, values in variables.items()}
            new = tuple(map(frozenset.union, old[0], stack)), old[1] | merged
        if new != old:
            self._states[index] = new
            self._pending.add(index)

    def _execute_instruction(self, index: int) -> bool:
        """Interpret the instruction at `index`. Return whether control may fall through."""
        self._instruction = instruction = self._bytecode.instructions[index]
        self._frame.line = self._bytecode.lines[index]
        self._heap.site = self._frame, index
        self._heap.call_site = self._bytecode, index
        self._heap.charge_work(4)
        if (entry := self._bytecode.handlers.get(index)) is not None:
            exception = self._heap.read_fields(self._raised, [ITEMS])
            saved = [ONLY_IMMUTABLE, exception] if entry.pushes_offset else [exception]
            retained = [*self._stack, *[NULL] * entry.depth][: entry.depth]
            self._merge_state(entry.target, [*retained, *saved], self._variables)
        handler = _HANDLERS.get(instruction.opname)
        if handler is None:
            raise ProofFailure(f"uses the opcode {instruction.opname}, which cannot be analyzed")
        depth = len(self._stack)
        if instruction.opcode in _JUMPS:
            stack = list(self._stack)
            handler(self)
            stack = self._stack if instruction.opname == "SEND" else stack
            size = depth + dis.stack_effect(instruction.opcode, instruction.arg, jump=True)
            # After a SEND, the result of the subgenerator is on top.
            top = stack[-1:] if instruction.opname == "SEND" else []
            stack = [*[*stack, ONLY_IMMUTABLE][: size - len(top)], *top]
            self._merge_state(self._bytecode.indexes[instruction.argval], stack, self._variables)
            return instruction.opname not in _UNCONDITIONAL_JUMPS
        handler(self)
        return instruction.opname not in _TERMINATORS

    @property
    def _effect(self) -> int:
        return dis.stack_effect(self._instruction.opcode, self._instruction.arg, jump=False)

    @property
    def _argument(self) -> int:
        return self._instruction.arg or 0

    def _pop_slots(self, count: int) -> list[Values]:
        start = len(self._stack) - count
        if start < 0:
            raise ProofFailure(UNEXPECTED_BYTECODE)
        popped, self._stack[start:] = self._stack[start:], []
        return popped

    def _pop_values(self, count: int) -> list[Values]:
        """Pop `count` values. A NULL among them indicates an unexpected stack layout."""
        if NULL in (popped := self._pop_slots(count)):
            raise ProofFailure(UNEXPECTED_BYTECODE)
        return popped

    def _pop_operand(self) -> Values:
        return self._pop_values(1)[0]

    def _pop_operands(self) -> list[Values]:
        """Pop the operands of an instruction that pushes one result."""
        return self._pop_values(1 - self._effect)

    def _push_values(self, values: Values, slot_count: int = 1) -> None:
        self._stack += [values, *[NULL] * (slot_count - 1)]

    def _push_constant(self, constant: object) -> None:
        self._push_values(to_set(self._heap.get_shared_value(constant)))
