"""The VM's opcode table, and the binding of call arguments to an opcode's parameters.

csrc/vm/builtin.h describes the opcode names and the notation for parameters.
"""

from collections.abc import Mapping, Sequence
from functools import cache
from operator import attrgetter

from mrfast._native import _core
from mrfast.compiler.ir.operands import MISSING, Constant, Operand

# The fields of `InstructionSpec` in csrc/vm/program.h: opcode index, output register, operand
# registers, jump target, jump condition, slow path and exception handler (-1 for none).
EncodedInstruction = tuple[int, int, list[int], int, bool, int, int]


class _EffectFlag:
    """A boolean attribute of Opcode that tests the bit of the same name in its `effects`."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._mask = _core.EFFECTS[name]

    def __get__(self, opcode: "Opcode", owner: type) -> bool:
        return opcode.effects & self._mask != 0


class Opcode:
    """An entry of the opcode table.

    If `first_output` is set, the opcode writes to its operands from that index on. `effects` holds
    for all overloads of `name`; `enum Effect` in csrc/vm/builtin.h defines each flag. `result_tags`
    is the mask of the tags that this overload can return, or 0 if they are unknown.
    """

    __slots__ = (
        "can_branch",
        "effects",
        "first_output",
        "has_float_function",
        "index",
        "name",
        "parameters",
        "rank",
        "result_tags",
    )

    is_terminator = _EffectFlag()
    ends_record = _EffectFlag()
    reads_outputs = _EffectFlag()
    moves_objects = _EffectFlag()
    emits = _EffectFlag()
    is_scalar_only = _EffectFlag()
    mutates_first_operand = _EffectFlag()
    is_in_place = _EffectFlag()
    inserts_default = _EffectFlag()
    is_pure = _EffectFlag()
    returns_new_object = _EffectFlag()
    returns_item = _EffectFlag()
    returns_int = _EffectFlag()
    preserves_ints = _EffectFlag()
    hashes_keys = _EffectFlag()

    def __init__(self, index: int, fields: tuple[str, str, bool, int, int, int, bool, int]) -> None:
        self.index = index
        self.name, self.parameters, self.can_branch, self.rank, self.effects = fields[:5]
        self.first_output = None if fields[5] < 0 else fields[5]
        self.has_float_function, self.result_tags = fields[6:]


def _group_overloads() -> dict[str, list[Opcode]]:
    """Group the table by name, and give each overload the effects that any of them declares."""
    opcodes: dict[str, list[Opcode]] = {}
    for opcode in sorted(OPCODE_TABLE, key=attrgetter("rank")):
        overloads = opcodes.setdefault(opcode.name, [])
        for overload in overloads:
            overload.effects = opcode.effects = overload.effects | opcode.effects
        overloads.append(opcode)
    return opcodes


OPCODE_TABLE = [Opcode(*entry) for entry in enumerate(_core.list_builtins())]
# The overloads of each opcode name, in the order in which they are tried.
OPCODES = _group_overloads()


class Signature:
    def __init__(self, parameters: str) -> None:
        tokens = [token.strip() for token in parameters.split(",") if token]
        self.has_varargs = "*rest" in tokens
        self.has_kwargs = "**names" in tokens
        named = [token for token in tokens if token != "/" and not token.startswith("*")]
        self.names = [token.strip("[]=") for token in named]
        self.is_optional = [token.endswith("=") for token in named]
        self.iterable_indexes = [
            index for index, token in enumerate(named) if token.startswith("[")
        ]
        self.positional_only_count = tokens.index("/") if "/" in tokens else 0
        self.positional_count = tokens.index("*") - ("/" in tokens) if "*" in tokens else len(named)

    def bind_arguments(
        self, arguments: Sequence[Operand], keywords: Mapping[str, Operand]
    ) -> list[Operand] | None:
        """Return an operand for each parameter, followed by the variadic operands.

        Return None if the arguments do not match the parameters.
        """
        if len(arguments) > self.positional_count and not self.has_varargs:
            return None
        bound = list(arguments[: self.positional_count])
        remaining = dict(keywords)
        for index in range(len(bound), len(self.names)):
            if index >= self.positional_only_count and self.names[index] in remaining:
                bound.append(remaining.pop(self.names[index]))
            elif self.is_optional[index]:
                bound.append(MISSING)
            else:
                return None
        bound += arguments[self.positional_count :]
        if self.has_kwargs:
            return [*bound, *remaining.values(), Constant(tuple(remaining))]
        return None if remaining else bound


parse_signature = cache(Signature)
