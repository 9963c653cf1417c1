"""Lowers a whole mapper, combiner or reducer, with its loop over records."""

from collections.abc import Callable
from functools import partial

from mrfast.compiler.errors import FallbackSite, Unsupported, raise_if_fatal
from mrfast.compiler.intrinsics import builtin_functions  # noqa: F401 (registers intrinsics)
from mrfast.compiler.ir.opcodes import OPCODES
from mrfast.compiler.ir.operands import (
    NONE,
    Constant,
    Label,
    Operand,
    Register,
    VirtualTuple,
    get_known_items,
    is_none,
)
from mrfast.compiler.library import are_decimals_exact, get_package_name
from mrfast.compiler.lowering import (
    calls,
    statements,  # noqa: F401 (registers rules)
)
from mrfast.compiler.lowering.context import Lowering, MutabilityAnalysis, StateVariables
from mrfast.compiler.lowering.iteration import emit_loop


class Program(Lowering):
    """The IR that calls `function` on each record, or on each group if `is_reducer`.

    With `persistent_state`, changes to the job's state are compiled. With `mutability`, the program
    is abstract: it is valid in every task, and is only analyzed. If lowering fails, `nodes` is
    empty.
    """

    def __init__(
        self,
        function: Callable[..., object],
        *,
        is_reducer: bool,
        persistent_state: StateVariables | None = None,
        mutability: MutabilityAnalysis | None = None,
    ) -> None:
        super().__init__(calls.lower_call, get_package_name(function), persistent_state, mutability)
        self.parameters = Register(is_opaque=True), Register(is_opaque=True)
        self.values = self.parameters[1] if is_reducer else None
        start = Label()
        self.emit_loop_header(start)
        try:
            self._emit_pairs(
                self.lower_call(Constant(function, is_literal=False), *self.parameters)
            )
            end = self.create_operation(
                "vm.end_group" if is_reducer else "vm.end_record", out=self.parameters[0]
            )
            end.target = None if is_reducer else start
            self.add_operation(end)
        # Inspecting the job's objects can run the job's code; an exception must not fail the job.
        except Exception as error:
            is_expected = isinstance(error, Unsupported | RecursionError)
            if not is_expected:
                raise_if_fatal(error)
            path, line = getattr(error, "location", None) or _get_definition_location(function)
            reason = str(error) if is_expected else f"the compiler failed: {error!r}"
            self.fallback_sites.append(FallbackSite(path, line, reason))
            self.nodes.clear()
        # This check is last, since lowering an import statement may have loaded `decimal`.
        self.guard_decimal_context()

    def guard_decimal_context(self) -> None:
        """If Decimal arithmetic is exact now, let compiled code assume that it stays exact."""
        if are_decimals_exact():
            self.guards.add_guard(are_decimals_exact)

    def _emit_pairs(self, pairs: Operand) -> None:
        if is_none(pairs):
            return
        done = Label()
        if isinstance(pairs, Register) and pairs is not self.values:
            self.emit_branch(self.emit("vm.is", pairs, NONE), done, when=True)
        emit_loop(self, pairs, self._emit_pair)
        self.emit_label(done)

    def _emit_pair(self, pair: Operand) -> None:
        items = get_known_items(pair)
        if items is None or len(items) != 2:
            parts = Register(is_opaque=True), Register(is_opaque=True)
            self.emit("vm.split_pair", self.to_register(pair), *parts)
            items = parts
        key, value = self.to_register(items[0]), items[1]
        emit = partial(self.emit, "vm.emit" if self.values is None else "vm.emit_copy", key)
        if (
            isinstance(value, VirtualTuple)
            and self.values is None
            and f"vm.emit_tuple{len(value.items)}" in OPCODES
        ):
            fields = [self.to_register(item) for item in value.items]
            with self.emit_slow_path(
                self.add_operation(
                    self.create_operation(f"vm.emit_tuple{len(fields)}", key, *fields)
                )
            ):
                emit(self.to_register(VirtualTuple(fields)))
        else:
            emit(self.to_register(value))


def _get_definition_location(function: object) -> tuple[str, int]:
    code = getattr(function, "__code__", None)
    return (code.co_filename, code.co_firstlineno) if code else ("", 0)
