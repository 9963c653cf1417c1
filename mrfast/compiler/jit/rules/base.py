"""The registry of inline implementations of VM opcodes."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

from mrfast.compiler.ir.types import Type

EmitFunction = TypeVar("EmitFunction", bound=Callable[..., Any])


class Rule(NamedTuple):
    """The code for one opcode on operands of the types `parameters`.

    `emit(builder, *operands)` returns the result as a Value of the type `result`; 0 stands for the
    type of the first operand. If `is_variadic`, the last parameter repeats any number of times.

    `outputs` has the type that each output operand receives, or 0 if the operand keeps its value;
    the last type repeats. `emit` then returns the result followed by a Value or None for each
    output.

    `covers_slow_path` means that the instruction's slow path computes the same result.
    """

    emit: Callable[..., Any]
    parameters: tuple[Type, ...]
    result: Type
    outputs: tuple[Type, ...] = ()
    is_variadic: bool = False
    covers_slow_path: bool = False

    def get_parameter_types(self, operand_count: int) -> Sequence[Type] | None:
        """Return one type for each operand, or None if the rule has another arity."""
        extra_count = operand_count - len(self.parameters)
        if self.is_variadic and extra_count >= -1:
            return self.parameters[:-1] + self.parameters[-1:] * (extra_count + 1)
        return None if extra_count else self.parameters


# The rules, by opcode name. The first rule that accepts the operands is used, so narrow types come
# first.
RULES: defaultdict[str, list[Rule]] = defaultdict(list)


def register_rule(
    names: str, *signatures: tuple[Type, ...], result: Type, **options: Any
) -> Callable[[EmitFunction], EmitFunction]:
    """Register the decorated function for each of the space-separated opcode `names`."""

    def register_function(emit: EmitFunction) -> EmitFunction:
        for name in names.split():
            RULES[name] += (Rule(emit, signature, result, **options) for signature in signatures)
        return emit

    return register_function
