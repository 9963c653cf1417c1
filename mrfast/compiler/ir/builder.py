"""The nodes of the IR, and a builder that tracks which locals are bound at each point."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from mrfast.compiler.errors import Unsupported
from mrfast.compiler.ir.opcodes import OPCODES, Opcode
from mrfast.compiler.ir.operands import Constant, Label, Register

# Inlining duplicates function and loop bodies, so the IR can grow much faster than the source.
MAX_OPERATIONS = 20_000


class Operation:
    """One IR instruction, which writes its result to `out`.

    If `opcode` cannot handle its operands, the nodes in `slow_path` run instead, and control
    continues at `resume_label` (by default, the next node). The operation jumps to `target` if the
    truth of its result equals `jump_when`. `body_label` marks the next node if this is a loop
    header.
    """

    __slots__ = (
        "body_label",
        "exception_handler",
        "jump_when",
        "opcode",
        "operands",
        "out",
        "resume_label",
        "slow_path",
        "target",
    )

    def __init__(
        self,
        opcode: Opcode,
        out: Register,
        operands: Sequence[Register],
        exception_handler: Label | None,
    ) -> None:
        self.opcode = opcode
        self.out = out
        self.operands = operands
        self.exception_handler = exception_handler
        self.target: Label | None = None
        self.jump_when = False
        self.slow_path: list[IrNode] = []
        self.resume_label: Label | None = None
        self.body_label: Label | None = None

    @property
    def name(self) -> str:
        return self.opcode.name

    def copy(self) -> "Operation":
        duplicate = Operation(self.opcode, self.out, self.operands, self.exception_handler)
        duplicate.target, duplicate.jump_when, duplicate.slow_path = (
            self.target,
            self.jump_when,
            self.slow_path,
        )
        return duplicate

    def redirect_output(self, old: Register, new: Register) -> None:
        """Replace the output register `old` by `new`, including in the slow path."""
        if self.out is old:
            self.out = new
        for node in self.slow_path:
            if isinstance(node, Operation):
                node.redirect_output(old, new)


class UnbindLocals:
    """At function entry, resets the `registers` that may be read before assignment."""

    def __init__(self) -> None:
        self.registers: list[Register] = []


IrNode = Operation | Label | UnbindLocals


class IrBuilder:
    """Appends to `nodes`, and drops operations that are unreachable."""

    def __init__(self) -> None:
        self.nodes: list[IrNode] = []
        # The `mask_bit` of each bound local; None in unreachable code.
        self.bound_mask: int | None = 0
        self.operation_count = 0

    @property
    def exception_handler(self) -> Label | None:
        """The label that an exception jumps to at this point, or None for a fallback."""
        raise NotImplementedError

    def add_operation(self, operation: Operation) -> Operation:
        if self.bound_mask is not None:
            self.operation_count += 1
            if self.operation_count > MAX_OPERATIONS and operation.name != "vm.fallback":
                raise Unsupported(
                    f"the function exceeds {MAX_OPERATIONS} operations after inlining"
                )
            self.nodes.append(operation)
            if operation.target is not None:
                self.add_edge(operation.target)
        return operation

    def create_operation(
        self, name: str, *operands: Register, out: Register | None = None
    ) -> Operation:
        """Chain the overloads of `name` as slow paths, without adding the result to `nodes`."""
        out = out or Register()
        return chain_slow_paths(
            [Operation(opcode, out, operands, self.exception_handler) for opcode in OPCODES[name]]
        )

    def emit(self, name: str, *operands: Register, out: Register | None = None) -> Register:
        result = self.add_operation(self.create_operation(name, *operands, out=out)).out
        result.is_single_use = out is None
        return result

    def create_cpython_call(
        self,
        function: object,
        arguments: Sequence[Register],
        out: Register,
        keywords: tuple[str, ...] = (),
    ) -> Operation:
        """Return, without emitting it, an operation that calls `function` in CPython.

        `function` is a pure function or a method name.
        """
        names = Constant(keywords or None)
        return self.create_operation("vm.call", Constant(function), names, *arguments, out=out)

    def emit_or_call_cpython(self, name: str, function: object, *operands: Register) -> Register:
        """Emit the overloads of `name`, with `function(*operands)` as the last slow path."""
        out = Register()
        out.is_single_use = True
        native = [
            Operation(opcode, out, operands, self.exception_handler)
            for opcode in OPCODES.get(name, ())
        ]
        self.add_operation(
            chain_slow_paths([*native, self.create_cpython_call(function, operands, out)])
        )
        return out

    @contextmanager
    def emit_slow_path(self, operation: Operation) -> Iterator[None]:
        """Redirect the nodes that the `with` block emits to the slow path of `operation`."""
        outer_nodes, self.nodes = self.nodes, operation.slow_path
        try:
            yield
        finally:
            self.nodes = outer_nodes

    def find_producer(self, register: Register) -> Operation | None:
        """Return the last operation if it defines the single-use `register`, otherwise None."""
        last = (
            self.nodes[-1]
            if register.is_single_use and self.nodes and self.bound_mask is not None
            else None
        )
        return last if isinstance(last, Operation) and last.out is register else None

    def fuse_operation(self, first: Operation, name: str, *operands: Register) -> None:
        """Turn `first` into the fused opcode `name`; its original form starts the slow path."""
        first.slow_path = [first.copy()]
        first.opcode, first.operands, first.out = OPCODES[name][0], operands, Register()

    def emit_move(self, value: Register, destination: Register) -> None:
        if (producer := self.find_producer(value)) is not None:
            producer.redirect_output(value, destination)
        elif value is not destination:
            self.emit("vm.move", value, out=destination)

    def add_edge(self, label: Label) -> None:
        """Record that control can flow from the current point to `label`."""
        if self.bound_mask is not None:
            label.bound_mask = (
                self.bound_mask if label.bound_mask is None else label.bound_mask & self.bound_mask
            )

    def emit_label(self, label: Label) -> None:
        if label.bound_mask is not None:
            self.add_edge(label)
            self.bound_mask = label.bound_mask
            self.nodes.append(label)

    def emit_loop_header(self, label: Label) -> None:
        """Emit `label` as the target of later backward jumps."""
        self.add_edge(label)
        self.emit_label(label)

    def emit_jump(self, label: Label) -> None:
        operation = self.create_operation("vm.jump")
        operation.target = label
        self.add_operation(operation)
        self.bound_mask = None

    def emit_fallback(self) -> None:
        self.emit("vm.fallback")
        self.bound_mask = None

    def emit_branch(self, value: Register, label: Label, when: bool) -> None:
        """Jump to `label` if the truth of `value` equals `when`."""
        if isinstance(value, Constant) and value.is_literal:
            if bool(value.value) == when:
                self.emit_jump(label)
            return
        test = self.find_producer(value)
        if test is None or not test.opcode.can_branch or test.target is not None:
            test = self.find_producer(self.emit_or_call_cpython("bool", bool, value))
        if test is None:
            return
        self._set_branch_target(test, label, when)
        if test.slow_path:
            truth_test = self.create_operation("bool", test.out)
            truth_test.slow_path = [
                self.create_cpython_call(bool, [test.out], test.out),
                truth_test.copy(),
            ]
            for operation in (truth_test, truth_test.slow_path[1]):
                self._set_branch_target(operation, label, when)
            test.slow_path = [*test.slow_path, truth_test]

    def _set_branch_target(self, test: IrNode, label: Label, when: bool) -> None:
        assert isinstance(test, Operation)
        test.target, test.jump_when = label, when
        self.add_edge(label)


def chain_slow_paths(operations: Sequence[Operation]) -> Operation:
    """Make each of `operations` the slow path of its predecessor, and return the first."""
    for index in range(1, len(operations)):
        operations[index - 1].slow_path = [operations[index]]
    return operations[0]
