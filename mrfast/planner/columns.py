"""Finds the columns that a mapper reads, so that a format need not decode the others.

The mapper's IR gives the answer. The bytecode of the function alone is examined if the IR lacks
some of its code, and for a batch_mapper, which has no IR.
"""

import dis
import sys
from collections.abc import Mapping, Sequence
from types import FunctionType, MethodType

from mrfast.compiler.analysis.reachability import FRAME_ACCESS, ReachableCode, may_read_locals
from mrfast.job.spec import Step

_CALLS = ("PRECALL", "CALL")
_LOADS_CONSTANT = ("LOAD_CONST", "LOAD_SMALL_INT", "LOAD_COMMON_CONSTANT")


def find_used_columns(step: Step, params: Mapping[str, object]) -> frozenset[str] | None:
    """Return the columns that the mapper or batch_mapper of `step` may read; None means all."""
    reachable = ReachableCode(*step.map_functions, step.combiner, params)
    if step.batch_mapper is None and step.mapper is not None:
        from mrfast.compiler.analysis.columns import find_mapper_columns

        if (columns := find_mapper_columns(step.mapper, reachable)) is not None:
            return columns
    if reachable.used_names & FRAME_ACCESS:
        return None
    if step.batch_mapper is not None:
        return _find_bytecode_columns(step.batch_mapper, 0)
    return _find_bytecode_columns(step.mapper, 1)


def _find_bytecode_columns(function: object, index: int) -> frozenset[str] | None:
    """Return the names that `function` looks up in its argument number `index`.

    Returns None unless the argument's only uses are row["name"], row.get("name"[, constant]) or
    batch.column("name").
    """
    if isinstance(function, MethodType):
        function, index = function.__func__, index + 1
    if not isinstance(function, FunctionType):
        return None
    code = function.__code__
    if index >= code.co_argcount or may_read_locals(function):
        return None
    row = code.co_varnames[index]
    if row in code.co_cellvars:
        return None
    instructions = [
        instruction
        for instruction in dis.get_instructions(code)
        if instruction.opname != "EXTENDED_ARG"
    ]
    names = set()
    for position, instruction in enumerate(instructions):
        # From Python 3.13 on, one instruction may name two variables.
        variables = (
            instruction.argval if isinstance(instruction.argval, tuple) else (instruction.argval,)
        )
        if instruction.opcode not in dis.haslocal or row not in variables:
            continue
        loads_row_last = (
            "LOAD_FAST" in instruction.opname and variables.index(row) == len(variables) - 1
        )
        name = (
            _get_looked_up_name(instructions[position + 1 : position + 5])
            if loads_row_last
            else None
        )
        if name is None:
            return None
        names.add(name)
    return frozenset(names)


def _loads_method(instruction: dis.Instruction) -> bool:
    """Whether `instruction` loads an attribute in order to call it, and not as a value."""
    if sys.version_info < (3, 12):
        return instruction.opname == "LOAD_METHOD"
    return instruction.opname == "LOAD_ATTR" and bool((instruction.arg or 0) & 1)


def _get_looked_up_name(instructions: Sequence[dis.Instruction]) -> str | None:
    if len(instructions) < 3:
        return None
    first, second, *rest = instructions
    if first.opname == "LOAD_CONST":
        name, is_lookup = first.argval, second.opname == "BINARY_SUBSCR" or second.argrepr == "[]"
    else:
        if rest[0].opname in _LOADS_CONSTANT:  # the constant is the default argument of get()
            rest = rest[1:]
        name = second.argval
        is_method = _loads_method(first) and first.argval in ("get", "column")
        is_lookup = (
            is_method and second.opname == "LOAD_CONST" and bool(rest) and rest[0].opname in _CALLS
        )
    return name if is_lookup and isinstance(name, str) else None
