"""Compiles the state that a function changes and that outlives the call; see csrc/vm/state_store.h.

The state is a numbered list of persistent variables: the globals, cells and attributes that the
function assigns, and the containers that it mutates. Lowering discovers them, so lowering is
repeated until it finds no new variable.
"""

import ast
import gc
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from types import (
    CellType,
    FunctionType,
    MappingProxyType,
    MemberDescriptorType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any

from mrfast import context
from mrfast.compiler import library
from mrfast.compiler.analysis.dataflow import find_mutated_containers, may_change_constants
from mrfast.compiler.errors import Unsupported
from mrfast.compiler.intrinsics.builtin_functions import describe_default_factory
from mrfast.compiler.ir.builder import Operation
from mrfast.compiler.ir.operands import Constant, Operand, Register
from mrfast.compiler.lowering.guards import (
    ABSENT,
    Guards,
    get_class_attribute,
    read_cell,
    require_stored_attribute,
)
from mrfast.compiler.lowering.source import find_definition, parse_module
from mrfast.compiler.program import Program

# A variable is a holder (dict, cell, class or object with slots) with a name in that holder, or a
# container with None.
Variable = tuple[Any, str | None]

# A variable from one pass can make more code reachable in the next; few passes suffice in practice.
MAX_LOWERING_PASSES = 8

_TIME_ZONE_PACKAGES = ("datetime", "dateutil", "pytz", "zoneinfo")
_DEFAULT_SETTERS = [
    get_class_attribute(cls, "__setattr__") for cls in (object, type, SimpleNamespace)
]


class PersistentState:
    """The persistent variables of one function. Its methods are also called from C++."""

    program: Program

    def __init__(self) -> None:
        self.variables: list[Variable] = []
        self.has_unset_variables = False  # if true, the first records will assign the variables
        self.constant_dicts: list[object] = []  # the state must not contain these dicts
        self.seen_objects: dict[int, object] = {}  # the job's objects, by id
        self._indexes: dict[tuple[int, str | None], int] = {}
        self._defaults: dict[object, tuple[object, ...]] = {}

    def find_index(self, owner: object, name: str | None) -> int | None:
        self.seen_objects[id(owner)] = owner
        return self._indexes.get((id(_get_holder(owner, name)), name))

    def get_or_add_index(self, owner: object, name: str | None) -> int:
        holder = _get_holder(owner, name)
        index = self._indexes.setdefault((id(holder), name), len(self.variables))
        if index == len(self.variables):
            self.variables.append((holder, name))
        return index

    def add_variable(
        self, guards: Guards, owner: object, name: str, value: Operand, display_name: str
    ) -> int:
        """Return the index of the variable `name` of `owner`, which is assigned `value`."""
        if type(owner) not in (dict, CellType) and not _is_direct_assignment(owner, name):
            raise Unsupported(
                f"assigns {display_name}, which is not a stored attribute of a job object"
            )
        # A pattern or function compiles better as a constant, after a fallback and a recompilation.
        if (
            isinstance(value, Constant)
            and not value.is_literal
            and _is_best_as_constant(value.value)
        ):
            raise Unsupported(f"assigns a {type(value.value).__name__} to {display_name}")
        if not guards.add_guard(_is_set, _get_holder(owner, name), name):
            self.has_unset_variables = True
            raise Unsupported(f"assigns {display_name} for the first time")
        return self.get_or_add_index(owner, name)

    def read(self) -> list[object]:
        return [_read_variable(*variable) for variable in self.variables]

    def write(self, values: Sequence[object]) -> None:
        for (holder, name), value in zip(self.variables, values, strict=True):
            if name is None:
                continue
            if type(holder) is dict:
                holder[name] = value
            else:
                setattr(holder, "cell_contents" if type(holder) is CellType else name, value)

    def describe_default_factory(self, factory: object) -> tuple[object, ...]:
        """Return the factory id and the default value for `factory`, or () if it is unsupported."""
        if not isinstance(factory, FunctionType):
            return ()
        key = factory.__code__, id(factory.__globals__)
        if key not in self._defaults:
            self._defaults[key] = self._evaluate_factory(factory)
        return self._defaults[key]

    def _evaluate_factory(self, factory: FunctionType) -> tuple[object, ...]:
        def resolve_name(name: str) -> object:
            is_persistent = self.find_index(factory.__globals__, name) is not None
            return None if is_persistent else self.program.guards.read_outer_name(factory, name)

        if factory.__code__.co_varnames or factory.__closure__:
            return ()
        try:
            node = find_definition(factory)
            default = describe_default_factory(
                node.body if isinstance(node, ast.Lambda) else None, resolve_name
            )
            return self.program.allocate_default_factory_id(), default
        except Unsupported:
            return ()


def lower_with_state(
    function: Callable[..., object],
    is_reducer: bool,
    interleaved_functions: Sequence[Callable[..., object]],
) -> Program:
    """Lower `function` with its state in the VM.

    Raises Unsupported if other code could observe that the Python objects are stale.
    """
    persistent_state = PersistentState()
    for _ in range(MAX_LOWERING_PASSES):
        variable_count = len(persistent_state.variables)
        program = persistent_state.program = Program(
            function, is_reducer=is_reducer, persistent_state=persistent_state
        )
        for container in find_mutated_containers(program):
            # This test excludes containers that the compiler creates in each pass.
            if id(container) in persistent_state.seen_objects:
                persistent_state.get_or_add_index(container, None)
        if variable_count == len(persistent_state.variables):
            break
    else:
        raise Unsupported(f"lowering still finds new variables after {MAX_LOWERING_PASSES} passes")
    if any(_shares_state(other, persistent_state) for other in interleaved_functions):
        raise Unsupported("the combiner or partitioner may use the same variables")
    if _is_visible_to_library(persistent_state):
        raise Unsupported("a library function may read the variables")
    arguments = [item for read, _ in program.guards.list_reads() for item in read]
    if any(map(_tests_identity, {parse_module(item) for item in _filter_job_functions(arguments)})):
        raise Unsupported("an `is` test could distinguish a stored value from its copy")
    for holder, name in persistent_state.variables:
        if isinstance(holder, type) and _has_other_holders(persistent_state, holder, name):
            raise Unsupported(f"{name} is assigned on a class and accessed through another object")
    holders = [holder for holder, name in persistent_state.variables if name is not None]
    proxied = gc.get_referents(*(item for item in arguments if type(item) is MappingProxyType))
    namespaces = map(partial(_get_holder, name=""), (*arguments, *holders, *proxied))
    persistent_state.constant_dicts = [item for item in namespaces if isinstance(item, dict)]
    _insert_prefetches(program)
    return program


def _insert_prefetches(program: Program) -> None:
    """Prefetch the hash slots of a persistent container before an update() or a lookup loop."""
    nodes = program.nodes
    containers: dict[Register, Register] = {}  # maps each loaded container to its variable index
    # The index of the loop header, and the loop's source register.
    loop: tuple[int, Register] | None = None
    program.nodes = []
    for node in nodes:
        if isinstance(node, Operation):
            if node.name == "vm.load_persistent":
                containers[node.out] = node.operands[0]
            elif node.name == "vm.next":
                loop = (len(program.nodes), node.operands[0]) if node.body_label else None
            elif node.operands and node.operands[0] in containers:
                insertion = (
                    (len(program.nodes), node.operands[1]) if node.name == ".update" else loop
                )
                if insertion is not None and node.opcode.hashes_keys:
                    container = program.create_operation(
                        "vm.load_persistent", containers[node.operands[0]]
                    )
                    fetch = program.create_operation(
                        "vm.prefetch_keys", container.out, insertion[1]
                    )
                    program.nodes[insertion[0] : insertion[0]], loop = (container, fetch), None
        program.nodes.append(node)


def _get_holder(owner: object, name: str | None) -> Any:
    """Return the canonical holder of the variable `name` of `owner`.

    A global and the equivalent module attribute have the same holder.
    """
    cls = type(owner)
    if name is None or isinstance(owner, type) or not cls.__dictoffset__:
        return owner
    if library.is_data(owner) or isinstance(get_class_attribute(cls, name), MemberDescriptorType):
        return owner
    return object.__getattribute__(owner, "__dict__")


def _read_variable(holder: Any, name: str | None) -> object:
    if name is None:
        return holder
    if type(holder) is CellType:
        return read_cell(holder)
    if type(holder) is dict or isinstance(holder, type):
        return (holder if type(holder) is dict else vars(holder)).get(name, ABSENT)
    return getattr(holder, name, ABSENT)


def _is_set(holder: object, name: str) -> bool:
    return _read_variable(holder, name) is not ABSENT


def _is_direct_assignment(owner: object, name: str) -> bool:
    cls = owner if isinstance(owner, type) else type(owner)
    if type(owner) is ModuleType:
        return not library.is_standard(getattr(owner, "__file__", None) or "<frozen ")
    if owner is context.current_task or (
        library.get_public_name(cls) and type(owner) is not SimpleNamespace
    ):
        return False
    require_stored_attribute(owner, name)
    class_attribute = get_class_attribute(cls, name)
    is_slot = isinstance(class_attribute, MemberDescriptorType) and cls is not owner
    is_descriptor = hasattr(type(class_attribute), "__get__") or hasattr(
        type(class_attribute), "__set__"
    )
    return (
        get_class_attribute(type(owner), "__setattr__") in _DEFAULT_SETTERS
        and (is_slot or not is_descriptor)
        and not hasattr(type(owner), "__getattr__")
    )


def _is_best_as_constant(value: object) -> bool:
    return not library.is_data(value) or library.get_public_name(type(value)) == "re.Pattern"


def _has_other_holders(persistent_state: PersistentState, holder: type, name: str | None) -> bool:
    reads = [read for read, _ in persistent_state.program.guards.list_reads() if len(read) > 1]
    return any(
        read[0] is not holder and isinstance(read[1], str) and read[1] == name
        for read in (*reads, *persistent_state.variables)
    )


def _shares_state(function: Callable[..., object], persistent_state: PersistentState) -> bool:
    program = Program(function, is_reducer=True)
    names = {name for _, name in persistent_state.variables if name is not None}
    cells = {id(holder) for holder, _ in persistent_state.variables if type(holder) is CellType}
    return may_change_constants(program) or any(
        (type(value) in library.CONTAINERS and not library.is_immutable(value))
        or any(id(item) in cells or (type(item) is str and item in names) for item in read)
        for read, value in program.guards.list_reads()
    )


def _is_visible_to_library(persistent_state: PersistentState) -> bool:
    """Whether a CPython call could read the job's objects while they are stale."""
    containers = {id(holder) for holder, name in persistent_state.variables if name is None}
    # Methods of a datetime call those of its tzinfo, which may be the job's code.
    time_zones = (
        getattr(item, "tzinfo", None)
        for item in persistent_state.seen_objects.values()
        if library.is_data(item)
    )
    return not containers.isdisjoint(map(id, library.get_pure_module_globals())) or any(
        zone is not None and library.get_package_name(type(zone)) not in _TIME_ZONE_PACKAGES
        for zone in time_zones
    )


def _filter_job_functions(items: Sequence[object]) -> Iterator[FunctionType]:
    functions = (item for item in items if isinstance(item, FunctionType))
    return (function for function in functions if library.get_package_name(function) != "mrfast")


def _tests_identity(module: ast.Module) -> bool:
    """Whether `module` has an `is` test that could detect a copy of a str, number or tuple."""

    def is_singleton(node: ast.expr) -> bool:
        if isinstance(node, ast.Call):
            return isinstance(node.func, ast.Name) and node.func.id == "type"
        return isinstance(node, ast.Constant) and isinstance(node.value, bool | None)

    return any(
        isinstance(operator_node, ast.Is | ast.IsNot)
        and not is_singleton(left)
        and not is_singleton(right)
        for node in ast.walk(module)
        if isinstance(node, ast.Compare)
        for operator_node, left, right in zip(
            node.ops, (node.left, *node.comparators), node.comparators, strict=False
        )
    )
