"""Proves properties of a program by following each register to the operations that define it."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from types import CellType
from typing import Any

from mrfast._native import _core
from mrfast.compiler import library
from mrfast.compiler.analysis.reachability import ReachableCode
from mrfast.compiler.ir.builder import IrNode, Operation
from mrfast.compiler.ir.operands import MISSING, Constant, Register
from mrfast.compiler.program import Program

# These names let code change the library state that compiled code guards.
_LIBRARY_STATE_NAMES = library.split_names(
    """basicConfig disable environ field_size_limit getcontext register register_dialect setLevel
    setcontext tzset"""
)

# The items of a container usually have one type, so a sample suffices.
SAMPLED_ITEM_COUNT = 16

# Returns the operands on which a property of an operation's result depends, or None if the property
# does not hold.
DependencyRule = Callable[[Operation], Iterable[Register] | None]


def iter_operations(nodes: Sequence[IrNode]) -> Iterator[Operation]:
    """Yield the operations of the fast path. A slow path has the same semantics."""
    return (node for node in nodes if isinstance(node, Operation))


def _holds_for_registers(
    program: Program,
    registers: Iterable[Register],
    holds_for_constant: Callable[[Constant], bool],
    get_dependencies: DependencyRule,
) -> bool:
    """Whether a property holds for every value that any of `registers` can have."""
    writers = defaultdict(list)
    for operation in iter_operations(program.nodes):
        writers[operation.out].append(operation)
    pending, visited = list(registers), {MISSING}
    while pending:
        if (register := pending.pop()) in visited:
            continue
        visited.add(register)
        if register.is_opaque or (
            isinstance(register, Constant) and not holds_for_constant(register)
        ):
            return False
        for operation in writers[register]:
            if (operands := get_dependencies(operation)) is None:
                return False
            pending += operands
    return True


def _has_only_known_fallbacks(program: Program) -> bool:
    return not program.has_fallback_only_code and all(
        site.is_message_or_raise for site in program.fallback_sites
    )


def is_complete(program: Program) -> bool:
    """Whether the IR of `program` contains every effect of its function."""
    return _has_only_known_fallbacks(program) and not program.has_unknown_fallback_effects


def yields_only_ints(mapper: Program) -> bool:
    """Whether the abstract program `mapper` yields only int values, even in a fallback."""

    def get_dependencies(operation: Operation) -> Iterable[Register] | None:
        if operation.opcode.returns_int:
            return ()
        return operation.operands if operation.opcode.preserves_ints else None

    emits = [item for item in iter_operations(mapper.nodes) if item.opcode.emits]
    return (
        _has_only_known_fallbacks(mapper)
        and all(emit.name in ("vm.emit", "vm.emit_each") for emit in emits)
        and _holds_for_registers(
            mapper,
            (emit.operands[1] for emit in emits),
            lambda constant: constant.is_literal and type(constant.value) is int,
            get_dependencies,
        )
    )


def creates_sets(program: Program) -> bool:
    set_mask = 1 << _core.Tag.SET
    return any(item.opcode.result_tags == set_mask for item in iter_operations(program.nodes))


def _may_return_first_operand(operation: Operation) -> bool:
    return operation.opcode.is_in_place or operation.name == "vm.move"


def _may_mutate_first_operand(operation: Operation) -> bool:
    return operation.opcode.is_in_place or operation.opcode.mutates_first_operand


def _is_scalar(constant: Constant) -> bool:
    return type(constant.value) in library.SCALARS


def may_change_constants(program: Program) -> bool:
    """Whether a fallback could mutate an object that `program` treats as a constant."""

    def get_dependencies(operation: Operation) -> Iterable[Register] | None:
        if _may_return_first_operand(operation):
            return operation.operands[:1]
        return () if operation.opcode.returns_new_object else None

    changed = []
    for operation in iter_operations(program.nodes):
        if _may_mutate_first_operand(operation):
            changed.append(operation.operands[0])
        for operand in operation.operands[operation.name == "vm.call" :]:
            if isinstance(operand, Constant) and not library.is_data(operand.value):
                return True
    return not is_complete(program) or not _holds_for_registers(
        program, changed, _is_scalar, get_dependencies
    )


def find_mutated_containers(program: Program) -> list[object]:
    """Return the job's containers that `program` probably mutates, directly or through an item.

    The result may be incomplete: a record that mutates any other container falls back.
    """
    sources: dict[Register, list[tuple[Register, bool]]] = defaultdict(list)
    pending: list[tuple[Register, bool]] = []
    containers: list[object] = []
    for operation in iter_operations(program.nodes):
        if not operation.operands or operation.opcode.returns_new_object:
            continue
        first, *others = operation.operands
        is_nested = not _may_return_first_operand(operation)
        for result in (operation.out, *(other for other in others if other.is_opaque)):
            sources[result].append((first, is_nested))
        if _may_mutate_first_operand(operation):
            pending.append((first, False))
        elif operation.opcode.inserts_default and isinstance(first, Constant):
            containers += [first.value] if type(first.value) is defaultdict else []
    visited = set(pending)
    for register, is_nested in pending:
        if isinstance(register, Constant) and _is_mutable_at_depth(register.value, is_nested):
            containers.append(register.value)
        predecessors = {
            (source, is_nested or is_nested_step) for source, is_nested_step in sources[register]
        } - visited
        visited |= predecessors
        pending += predecessors
    return containers


def _is_mutable_at_depth(container: Any, is_nested: bool) -> bool:
    if not is_nested or type(container) not in library.CONTAINERS:
        return type(container) in library.MUTABLES
    items = islice(
        container.values() if isinstance(container, dict) else container, SAMPLED_ITEM_COUNT
    )
    return any(type(item) in library.MUTABLES for item in items)


def may_invalidate(
    function: Callable[..., object], mapper: Program, constants: Sequence[object]
) -> bool:
    """Whether the combiner or partitioner `function` may change the `constants` of `mapper`.

    `function` runs while the mapper's pairs are written, where the VM checks no guards. Three
    proofs that `function` changes no constant are tried, cheapest first.
    """
    if not _may_reach_constants(ReachableCode(function), mapper, constants):
        return False
    if not may_change_constants(Program(function, is_reducer=True)):
        return False
    from mrfast.compiler.analysis.effects.proof import find_possible_effect

    return find_possible_effect(function) is not None


def _may_reach_constants(
    reachable: ReachableCode, mapper: Program, constants: Sequence[object]
) -> bool:
    if not reachable.is_complete or reachable.used_names & _LIBRARY_STATE_NAMES:
        return True
    reads = mapper.guards.list_reads()
    arguments = [argument for read, _ in reads for argument in read]
    if any(
        reachable.may_assign_variable(name) or reachable.may_assign_attribute(None, name)
        for name in arguments
        if type(name) is str
    ):
        return True
    values = (*constants, *(value for _, value in reads))
    roots = [value for value in values if type(value) in library.CONTAINERS]
    roots += (argument for argument in arguments if type(argument) is CellType)
    return reachable.shares_mutable_object(ReachableCode(*roots))
