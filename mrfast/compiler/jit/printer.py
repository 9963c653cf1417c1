"""Formats the IR of a function for `mrfast explain --ir`; docs/ir.md describes the notation."""

from collections.abc import Iterator, Sequence
from types import BuiltinFunctionType, FunctionType

from mrfast._native import _core
from mrfast.compiler.codegen.assembler import Assembly
from mrfast.compiler.ir import types
from mrfast.compiler.ir.graph import ConstantValue, Graph, Instruction
from mrfast.compiler.ir.types import Type
from mrfast.compiler.jit.profile import Profile
from mrfast.compiler.jit.selection import Assumptions, select_code
from mrfast.errors import format_short_repr


def format_ir(assembly: Assembly, vm: _core.Vm) -> Iterator[str]:
    """Yield the basic blocks of the fast path with their static types, and then the slow paths."""
    length = assembly.fast_path_length
    constants = [ConstantValue(1 << bit, header, None) for bit, header, _ in vm.get_constants()]
    instructions = Graph(assembly.instructions, assembly.variable_count, constants).instructions
    # The jump back from each slow path would start a block after nearly every instruction.
    fast_path = Graph(
        [(*code[:5], -1, code[6]) for code in assembly.instructions[:length]],
        assembly.variable_count,
        constants,
    )
    variable_types = _infer_register_types(fast_path)[: assembly.variable_count]
    names = ["key", "values" if fast_path.is_reducer else "value"]
    names += (f"r{register}" for register in range(2, assembly.variable_count))
    names += "missing", *map(_format_constant, assembly.constants)
    for block in fast_path.blocks.values():
        yield f"block {block.index}:"
        for entry in block.instructions:
            yield _format_instruction(instructions[entry.index], names, variable_types)
    if instructions[length:]:
        yield "slow paths:"
    for instruction in instructions[length:]:
        yield _format_instruction(instruction, names, [types.UNKNOWN] * len(variable_types))


def _format_constant(value: object) -> str:
    """The repr of a function contains its address, which differs between runs."""
    if isinstance(value, type | FunctionType | BuiltinFunctionType):
        return value.__qualname__
    return format_short_repr(value)


def _infer_register_types(graph: Graph) -> list[Type]:
    """Return for each register the union of the types that any instruction writes to it."""
    register_types = [types.UNKNOWN] * 2 + [0] * (graph.variable_count - 2)
    register_types += (constant.type for constant in graph.constants.values())
    previous_types: list[Type] = []
    while register_types != previous_types:
        previous_types = register_types.copy()
        for instruction in graph.instructions:
            for register, new_type in _infer_definitions(instruction, register_types):
                if register < graph.variable_count:
                    register_types[register] = types.join_types(register_types[register], new_type)
    return register_types


def _infer_definitions(
    instruction: Instruction, register_types: Sequence[Type]
) -> list[tuple[int, Type]]:
    """Return each register that `instruction` writes, with the type of the value."""
    operand_types = [register_types[register] for register in instruction.operands]
    if not (instruction.definitions and all(operand_types[: instruction.opcode.first_output])):
        return []
    # The VM initializes every variable to None.
    initialized_types = tuple(operand_type or types.NONE for operand_type in operand_types)
    # Without a profile, a rule of the JIT is selected only if it needs no guard.
    variants = select_code(instruction, initialized_types, Assumptions(Profile())).variants
    definitions = [
        (register, variants[0].get_output_type(index) if variants else types.UNKNOWN)
        for index, register in enumerate(instruction.output_operands)
    ]
    if instruction.out in instruction.definitions:
        result_type = (
            variants[0].result_type if variants else types.from_tags(instruction.opcode.result_tags)
        )
        definitions.append((instruction.out, result_type))
    return definitions


def _format_instruction(
    instruction: Instruction, names: Sequence[str], variable_types: Sequence[Type]
) -> str:
    def format_definition(register: int) -> str:
        register_type = variable_types[register]
        is_known = register_type and not types.is_subtype(types.UNKNOWN, register_type)
        return names[register] + (f": {types.format_type(register_type)}" if is_known else "")

    opcode = instruction.opcode
    definitions = [index for index in instruction.definitions if index < len(variable_types)]
    inputs = instruction.operands[: None if opcode.reads_outputs else opcode.first_output]
    text = f"{opcode.name}({', '.join(names[register] for register in inputs)})"
    if definitions:
        text = f"{', '.join(map(format_definition, definitions))} = {text}"
    if instruction.target is not None:
        text += f" -> {instruction.target}"
        if instruction.next is not None:
            text += f" if {str(instruction.jump_when).lower()}"
    if instruction.slow_path is not None:
        text += f" slow {instruction.slow_path}"
    if instruction.exception_handler is not None:
        text += f" except {instruction.exception_handler}"
    return f"{instruction.index:5}  {text}"
