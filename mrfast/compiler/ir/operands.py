"""The compile-time results of lowering an expression, and the labels of the IR.

Only a Register exists at run time. The other operands are virtual: the rule that consumes a virtual
operand emits its code, so that tuples, iterators and functions need not be allocated.
"""

import ast
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from mrfast.compiler.errors import Unsupported


class Operand:
    __slots__ = ()


class Register(Operand):
    """A run-time value.

    `is_variable`: the register may be reassigned, so a consumer that retains it must copy it.
    `is_single_use`: exactly one consumer reads it, which may therefore rewrite its producer.
    `is_opaque`: an operation writes it as an operand, so dataflow analysis treats it as unknown.
    `is_persistent_item`: it is an item of a container that outlives the call.
    """

    __slots__ = ("is_opaque", "is_persistent_item", "is_single_use", "is_variable", "mask_bit")

    def __init__(self, *, is_variable: bool = False, is_opaque: bool = False) -> None:
        self.is_variable = is_variable
        self.is_opaque = is_opaque
        self.is_single_use = self.is_persistent_item = False
        self.mask_bit = 0  # a local variable's bit in `IrBuilder.bound_mask`


class Constant(Register):
    """A compile-time value. If `is_literal`, it depends only on the source text."""

    __slots__ = ("is_literal", "value")

    def __init__(self, value: object, is_literal: bool = True) -> None:
        super().__init__()
        self.value = value
        self.is_literal = is_literal


MISSING = Register()  # an omitted argument or an unbound variable
NONE = Constant(None)


class VirtualTuple(Operand):
    """A tuple that is not allocated unless it is converted to a register."""

    __slots__ = ("items",)

    def __init__(self, items: Sequence[Operand]) -> None:
        self.items = items


class VirtualNamedTuple(Operand):
    """A namedtuple that is only read by field or index. The VM cannot allocate one."""

    __slots__ = ("cls", "items")

    def __init__(self, cls: Any, items: Sequence[Operand]) -> None:
        self.cls = cls
        self.items = items


class VirtualObject(Operand):
    """An object that is not allocated; its methods lower each attribute access."""

    __slots__ = ()

    def load_attribute(self, name: str) -> Operand:
        raise NotImplementedError

    def load_method(self, name: str) -> Operand:
        """Load the attribute `name` for an immediate call."""
        return self.load_attribute(name)

    def store_attribute(self, name: str, value: Register) -> None:
        raise Unsupported(f"assignment to the attribute {name} is not compiled")

    def to_register(self) -> Register:
        """Emit the code that allocates the object at run time."""
        raise NotImplementedError


class Label:
    """A jump target. A jump to a label that is never emitted is a fallback.

    `bound_mask` has the bits of the locals that are bound on all incoming edges; it is None while
    there is no edge. `exit_handler_depth` is copied from the Frame that created the label.
    """

    __slots__ = ("bound_mask", "exit_handler_depth")

    def __init__(self, exit_handler_depth: int = 0) -> None:
        self.bound_mask: int | None = None
        self.exit_handler_depth = exit_handler_depth


Consumer = Callable[[Operand], object]


class InlinedIterator(Operand):
    """An iterator whose loop is emitted at its consumer.

    `push(body)` emits the loop, and calls `body(item)` to emit the code for an item. The optional
    `pull(done)` emits code that produces the next item or jumps to `done`.
    """

    __slots__ = ("pull", "push")

    def __init__(
        self, push: Callable[[Consumer], object], pull: Callable[[Label], Operand] | None = None
    ) -> None:
        self.push = push
        self.pull = pull


class VirtualStringIO(InlinedIterator):
    """The lines of an io.StringIO. Reading them eagerly has no side effect."""

    __slots__ = ()


class DictView(Operand):
    """The keys, values or items of a dict."""

    __slots__ = ("mapping", "part")

    def __init__(self, mapping: Register, part: str) -> None:
        self.mapping = mapping
        self.part = part


class InlinedFunction(Operand):
    """A function whose body `call(arguments, keywords)` emits at the call site.

    `body` is the expression of a lambda without parameters, and otherwise None.
    """

    __slots__ = ("body", "call")

    def __init__(self, call: Callable[[Sequence[Operand], Mapping[str, Operand]], Operand]) -> None:
        self.call = call
        self.body: ast.expr | None = None


class BoundMethod(Operand):
    """`receiver.name`, not yet called."""

    __slots__ = ("name", "receiver")

    def __init__(self, receiver: Register, name: str) -> None:
        self.receiver = receiver
        self.name = name


class StarredArgument(Operand):
    """`*iterable` among the arguments of a call."""

    __slots__ = ("iterable",)

    def __init__(self, iterable: Operand) -> None:
        self.iterable = iterable


def is_none(operand: Operand) -> bool:
    return operand is MISSING or (isinstance(operand, Constant) and operand.value is None)


def get_known_items(operand: Operand) -> Sequence[Operand] | None:
    """Return the items of `operand` if it is a tuple of known length, otherwise None."""
    if isinstance(operand, Constant) and type(operand.value) is tuple:
        return [Constant(item, operand.is_literal) for item in operand.value]
    return operand.items if isinstance(operand, VirtualTuple | VirtualNamedTuple) else None
