"""The state that the lowering rules share.

Calls are inlined, and iteration is push-based: the loop of a generator is emitted around the code
of its consumer. Emission therefore alternates between the Frames of producer and consumer.
"""

import ast
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple, Protocol

from mrfast.compiler.errors import FallbackSite, Unsupported, get_native_exceptions
from mrfast.compiler.ir.builder import IrBuilder, Operation
from mrfast.compiler.ir.operands import (
    MISSING,
    BoundMethod,
    Constant,
    Consumer,
    DictView,
    InlinedFunction,
    InlinedIterator,
    Label,
    Operand,
    Register,
    VirtualNamedTuple,
    VirtualObject,
    VirtualStringIO,
    VirtualTuple,
)
from mrfast.compiler.library import FACTORIES
from mrfast.compiler.lowering.guards import Guards, get_name_holder
from mrfast.compiler.lowering.registry import find_rule
from mrfast.compiler.lowering.scope import Scope

MAX_DEFAULT_FACTORY_ID = 255  # the VM stores a defaultdict's factory id in one byte


class Frame(NamedTuple):
    """The control-flow context of the code that is being lowered."""

    scope: Scope | None = None
    calls: tuple[ast.AST, ...] = ()  # the definitions that are being inlined
    exception_handler: Label | None = None
    loop: tuple[Label, Label] | None = None  # for `continue` and `break`
    on_return: Consumer | None = None
    on_yield: Consumer | None = None
    # Inside an iterator, a StopIteration does not propagate unchanged to the consumer's handlers.
    in_iterator: bool = False
    # Whether an enclosing handler would catch the GeneratorExit from a consumer that stops early.
    catches_generator_exit: bool = False
    # The number of suspended generators with such a handler. A jump out of such a generator causes
    # a fallback.
    exit_handler_depth: int = 0


class StateVariables(Protocol):
    """Numbers the variables that outlive a call. See passes/persistent_state.py."""

    has_unset_variables: bool

    def find_index(self, owner: object, name: str | None) -> int | None: ...

    def add_variable(
        self, guards: Guards, owner: object, name: str, value: Operand, display_name: str
    ) -> int: ...

    def read(self) -> list[object]: ...


class MutabilityAnalysis(Protocol):
    """Determines which values may differ between calls. See analysis/reachability.py."""

    def may_change(self, owner: object, name: str | None) -> bool: ...


class Lowering(IrBuilder):
    """Lowers AST nodes. `lower_call(self, callee, arguments, keywords)` is the rule for calls."""

    def __init__(
        self,
        lower_call: Callable[..., Operand],
        package: str,
        persistent_state: StateVariables | None,
        mutability: MutabilityAnalysis | None,
    ) -> None:
        super().__init__()
        self.persistent_state = persistent_state  # if None, a change to the job's state falls back
        self.mutability = mutability  # set for an abstract program, which is only analyzed
        self.mutates_state = False
        self._lower_call = lower_call
        self.package = package  # the job's package, which is inlined even if it is installed
        self.frame = Frame()
        self.guards = Guards()
        self.fallback_sites: list[FallbackSite] = []
        self.cpython_calls: list[FallbackSite] = []  # the calls of functions that have no opcode
        self.has_unknown_fallback_effects = False  # for example, because of eval()
        # The arguments of messages and exceptions, which only a fallback uses.
        self.fallback_arguments: list[Operand] = []
        self.has_fallback_only_code = False  # the IR lacks code that a fallback may run
        self.values: Register | None = None  # the `values` parameter of a reducer
        self.source_location = "", 0
        self._last_default_factory_id = len(FACTORIES)
        self._bit_count = 0

    @property
    def exception_handler(self) -> Label | None:
        handler, depth = self.frame.exception_handler, self.frame.exit_handler_depth
        return handler if handler is not None and handler.exit_handler_depth == depth else None

    @property
    def scope(self) -> Scope:
        assert self.frame.scope is not None
        return self.frame.scope

    @contextmanager
    def enter_frame(self, frame: Frame | None = None, **changes: Any) -> Iterator[None]:
        outer = self.frame
        self.frame = (frame or outer)._replace(**changes)
        try:
            yield
        finally:
            self.frame = outer

    def add_operation(self, operation: Operation) -> Operation:
        first = operation.operands[0] if operation.operands else MISSING
        is_stateless = self.persistent_state is None and self.mutability is None
        if is_stateless and (isinstance(first, Constant) or first.is_persistent_item):
            if operation.opcode.mutates_first_operand:
                type_name = (
                    type(first.value).__name__ if isinstance(first, Constant) else "container"
                )
                self.mutates_state = True
                raise Unsupported(f"mutates a {type_name} that outlives the call")
            operation.out.is_persistent_item = operation.opcode.returns_item
        return super().add_operation(operation)

    def load_object(self, value: object) -> Register:
        """Return a register for the job's object `value`: a persistent container or a constant."""
        return self.load_persistent(value, None) or Constant(value, is_literal=False)

    def load_persistent(self, holder: object, name: str | None) -> Register | None:
        """Load the variable `name` of `holder`, or `holder` itself if `name` is None.

        Return None if the variable is not persistent.
        """
        if self.mutability is not None and self.mutability.may_change(holder, name):
            return self.emit("vm.load_persistent", Constant(0))
        index = self.persistent_state.find_index(holder, name) if self.persistent_state else None
        return None if index is None else self.emit("vm.load_persistent", Constant(index))

    def store_persistent(
        self, holder: object, name: str, value: Operand, display_name: str
    ) -> None:
        if self.persistent_state is None and self.mutability is None:
            self.mutates_state = True
            raise Unsupported(f"assigns {display_name}, which outlives the call")
        index = (
            self.persistent_state.add_variable(self.guards, holder, name, value, display_name)
            if self.persistent_state
            else 0
        )
        self.emit("vm.store_persistent", Constant(index), self.to_register(value))

    def allocate_default_factory_id(self) -> int:
        """Return a new id for the factory of a defaultdict."""
        if self._last_default_factory_id == MAX_DEFAULT_FACTORY_ID:
            raise Unsupported(
                f"the number of defaultdict factories exceeds {MAX_DEFAULT_FACTORY_ID}"
            )
        self._last_default_factory_id += 1
        return self._last_default_factory_id

    def create_label(self) -> Label:
        return Label(self.frame.exit_handler_depth)

    def emit_loop_exit(self, label: Label) -> None:
        """Jump to `label`, or fall back if that abandons a generator that catches GeneratorExit."""
        if label.exit_handler_depth == self.frame.exit_handler_depth:
            self.emit_jump(label)
        else:
            self.add_edge(label)
            self.emit_fallback()

    def lower_call(
        self, callee: Operand, *arguments: Operand, keywords: Mapping[str, Operand] | None = None
    ) -> Operand:
        return self._lower_call(self, callee, arguments, keywords or {})

    def lower_expression(self, node: ast.expr) -> Operand:
        try:
            result: Operand = self._get_rule(node)(self, node)
        except Unsupported as error:
            error.location = error.location or self._get_location(node)
            raise
        return result

    def lower_value(self, node: ast.expr) -> Register:
        return self.to_register(self.lower_expression(node))

    def lower_block(self, statements: Sequence[ast.stmt], *, is_body: bool = False) -> None:
        known_values = None if is_body else dict(self.scope.known_values)
        for node in statements:
            if self.bound_mask is not None:
                self.source_location = self._get_location(node)
                with self.fall_back_if_unsupported(node):
                    self._get_rule(node)(self, node)
        if known_values is not None:
            self.scope.known_values = known_values

    @contextmanager
    def fall_back_if_unsupported(self, node: ast.stmt | ast.expr) -> Iterator[None]:
        """Emit a fallback if the `with` block raises Unsupported; other paths stay native."""
        was_reachable = self.bound_mask is not None
        try:
            yield
        except Unsupported as error:
            if self.bound_mask is not None:
                self.fallback_sites.append(
                    FallbackSite(*(error.location or self._get_location(node)), str(error))
                )
            else:  # `node` may have branched to a label that is now never emitted
                self.has_fallback_only_code |= was_reachable
            self.emit_fallback()

    def emit_raise(self, exception_type: type[Exception]) -> None:
        self.emit("vm.raise", Constant(get_native_exceptions()[exception_type]))
        self.bound_mask = None

    def emit_known_fallback(self, reason: str) -> None:
        """Emit a fallback that mutates nothing. Later code is still lowered, for analysis."""
        self.fallback_sites.append(
            FallbackSite(*self.source_location, reason, is_message_or_raise=True)
        )
        self.emit("vm.fallback")

    def _get_rule(self, node: ast.AST) -> Callable[..., Any]:
        if (rule := find_rule(type(node))) is None:
            raise Unsupported(f"`{ast.unparse(node).splitlines()[0][:40]}` is not compiled")
        return rule

    def _get_location(self, node: ast.stmt | ast.expr) -> tuple[str, int]:
        function = self.scope.function
        # Code in an inlined library function is reported at the job's line that calls it.
        if function.__globals__.get("__package__") == "mrfast.compiler.intrinsics":
            return self.source_location
        return function.__code__.co_filename, node.lineno

    def to_register(self, operand: Operand) -> Register:
        """Materialize `operand` as a run-time value, or raise Unsupported."""
        if isinstance(operand, Register):
            return operand
        if isinstance(operand, VirtualTuple):
            return self.emit("vm.tuple", *map(self.to_register, operand.items))
        if isinstance(operand, VirtualObject):
            return operand.to_register()
        if isinstance(operand, BoundMethod):
            return self.emit_or_call_cpython(
                f"@{operand.name}", lambda item: getattr(item, operand.name), operand.receiver
            )
        descriptions = {
            InlinedIterator: "an iterator",
            VirtualStringIO: "a StringIO",
            VirtualNamedTuple: "a namedtuple",
            DictView: "a dict view",
            InlinedFunction: "a function",
        }
        raise Unsupported(
            f"{descriptions.get(type(operand), 'a starred argument')} is used as a value"
        )

    def create_variable(self, value: Register) -> Register:
        """Return a new variable that is initialized to `value`."""
        variable = Register(is_variable=True)
        self.emit_move(value, variable)
        return variable

    def take_snapshot(self, operand: Operand) -> Operand:
        """Return an operand with the current value of `operand`, which can be read repeatedly."""
        if isinstance(operand, VirtualTuple):
            return VirtualTuple([self.take_snapshot(item) for item in operand.items])
        return self.to_snapshot_register(operand) if isinstance(operand, Register) else operand

    def to_snapshot_register(self, operand: Operand) -> Register:
        value = self.to_register(operand)
        if value.is_variable:
            value = self.emit("vm.move", value)
        value.is_single_use = False
        return value

    def guard_single_iteration(self, operand: Operand) -> Operand:
        """Wrap the iterators in `operand` so that a second loop over one of them falls back."""
        if isinstance(operand, VirtualTuple):
            return VirtualTuple([self.guard_single_iteration(item) for item in operand.items])
        if not isinstance(operand, InlinedIterator):
            return operand
        is_unconsumed = self.create_variable(Constant(True))

        def push_items(body: Consumer) -> None:
            self.emit_branch(is_unconsumed, Label(), when=False)
            self.emit_move(Constant(False), is_unconsumed)
            operand.push(partial(consume_item, body))

        def consume_item(body: Consumer, item: Operand) -> None:
            was_reachable = self.bound_mask is not None
            body(item)
            # If `body` always leaves the loop, the code after the yield is not lowered. A second
            # loop runs that code in CPython.
            self.has_fallback_only_code |= was_reachable and self.bound_mask is None

        return type(operand)(push_items)

    def to_opaque_register(self, operand: Operand) -> Register:
        """Copy `operand` to a register that dataflow analysis treats as unknown."""
        value = self.emit("vm.move", self.to_register(operand))
        value.is_opaque, value.is_single_use = True, False
        return value

    def _allocate_bit(self) -> int:
        self._bit_count += 1
        return 1 << self._bit_count

    def create_bound_bit(self) -> int:
        """Return a new bit of `bound_mask` that is set wherever the current point dominates."""
        bit = self._allocate_bit()
        if self.bound_mask is not None:
            self.bound_mask |= bit
        return bit

    def get_variable(self, scope: Scope, name: str) -> Register:
        if name not in scope.variables:
            scope.variables[name] = Register(is_variable=True)
            scope.variables[name].mask_bit = self._allocate_bit()
        return scope.variables[name]

    def store_local(self, scope: Scope, name: str, value: Register) -> None:
        variable = self.get_variable(scope, name)
        self.emit_move(value, variable)
        if self.bound_mask is not None:
            self.bound_mask |= variable.mask_bit

    def load_name(self, name: str) -> Operand:
        scope = self.scope.find_owner(name)
        if scope is None:
            function = self.scope.function
            return self.load_persistent(get_name_holder(function, name), name) or self.load_object(
                self.guards.read_outer_name(function, name)
            )
        if name in scope.known_values:
            return scope.known_values[name]
        if name in scope.virtual_values:
            bit, operand = scope.virtual_values[name]
            if self.bound_mask is not None and not self.bound_mask & bit:
                raise Unsupported(f"{name} is an iterator, function or object from another branch")
            return operand
        if scope.names.exception_binding_counts.get(name) == scope.names.binding_counts[name]:
            self.emit_known_fallback("reads an exception object")
        variable = self.get_variable(scope, name)
        if self.bound_mask is not None and not self.bound_mask & variable.mask_bit:
            if variable not in scope.unbind_node.registers:
                scope.unbind_node.registers.append(variable)
            self.emit_branch(self.emit("vm.is_bound", variable), Label(), when=False)
            self.bound_mask |= variable.mask_bit
        # The target of a `:=` can be reassigned in the middle of an expression.
        return self.take_snapshot(variable) if name in scope.names.walrus_targets else variable

    def emit_branch_if_bound(self, value: Register, label: Label, when: bool) -> None:
        """Jump to `label` if `value is not MISSING` equals `when`."""
        self.emit_branch(self.emit("vm.is_bound", value), label, when)

    def create_unbound_variable(self) -> Register:
        return self.create_variable(MISSING)
