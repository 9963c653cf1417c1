"""Finds the variables and attributes that a job's code can assign, without running that code.

The scan starts at some functions and follows their globals, closures, defaults and imports, and
from there every reference of an object, class or job module. It over-approximates: each function
that it reaches counts as called, and an assignment to `x.name` counts for any `x`.

Library code is not scanned. It is assumed to assign a job's names only through reflection.
"""

import builtins
import dis
import gc
import os
import sys
from collections import deque
from collections.abc import Iterator, Sequence
from importlib.machinery import PathFinder
from types import (
    BuiltinFunctionType,
    CellType,
    CodeType,
    FunctionType,
    MappingProxyType,
    ModuleType,
)
from typing import Any

from mrfast import context
from mrfast.compiler import library
from mrfast.compiler.errors import raise_if_fatal

# These names let code read or write the local variables of its callers, or replace their code.
FRAME_ACCESS = frozenset(
    ("__code__", "breakpoint", "f_back", "f_locals", "getargvalues", "set_trace")
)
# These names let a function read its local variables without naming them.
LOCALS_ACCESS = ("locals", "vars", "eval", "exec")
# These names let code assign a variable that its bytecode does not name, or run code that the scan
# misses.
_REFLECTION = FRAME_ACCESS | frozenset(
    """__builtins__ __defaults__ __globals__ __import__ __kwdefaults__ __subclasses__ cell_contents
    eval exec exec_module f_builtins f_globals getmodule globals import_module modules patch reload
    run_module run_path""".split()  # noqa: SIM905
)
# These names let code assign any attribute of an object that it reaches.
_ATTRIBUTE_ACCESS = frozenset(
    ("__delattr__", "__dict__", "__setattr__", "delattr", "setattr", "vars")
)
# Disassembly is slow, so it is limited to the code objects that contain one of these instructions.
_SCANNED_OPNAMES = "IMPORT_NAME STORE_ATTR DELETE_ATTR STORE_GLOBAL DELETE_GLOBAL"
_SCANNED_OPCODES = frozenset(dis.opmap[name] for name in _SCANNED_OPNAMES.split())
_CELL_OPCODES = frozenset((dis.opmap["STORE_DEREF"], dis.opmap["DELETE_DEREF"]))
# Reading a reference copies the page that a forked task shares with its parent. Beyond these
# limits the scan skips the data, and scans every global of the job's modules instead.
MAX_CONTAINER_SIZE = 1000
MAX_OBJECT_COUNT = 5000

# These modules of the standard library can load or call code that the scan does not see.
_CODE_LOADERS = library.split_names(
    "ctypes importlib marshal multiprocessing pickle pkgutil pydoc runpy shelve"
)

_CONTAINER_TYPES: tuple[Any, ...] = (dict, list, tuple, set, frozenset, deque)


class ReachableCode:
    """The names that the job's code reachable from `roots` uses and assigns. A root may be None."""

    def __init__(self, *roots: object) -> None:
        self.used_names: set[str] = set()  # including special names in str constants
        self._packages = {library.get_package_name(root) for root in roots if root is not None}
        self._assigned_variables: set[str] = set()  # globals and closure cells
        self._assigned_attributes: set[str] = set()
        # The modules that import statements within functions load.
        self._imported_modules: set[str] = set()
        self._reaches_module = False  # if true, an attribute assignment can set a module's global
        self._has_unknown_code = False
        self._has_skipped_data = False
        self._namespaces: dict[int, dict[str, object]] = {}  # the globals of scanned functions
        self._visited: dict[int, object] = {}
        try:
            self._scan_roots(roots)
        except Exception as error:  # a metaclass can run the job's code, which may raise
            raise_if_fatal(error)
            self._has_unknown_code = True

    def _scan_roots(self, roots: Sequence[object]) -> None:
        self._visit_objects(list(roots))
        expanded_count = 0
        while self._has_skipped_data and expanded_count < len(self._namespaces):
            namespace = list(self._namespaces.values())[expanded_count]
            self._visit_objects(
                [value for name, value in namespace.items() if not _is_dunder(name)]
            )
            expanded_count += 1

    @property
    def is_complete(self) -> bool:
        """False if the code may make assignments that the `may_assign_*` methods do not report."""
        return not (
            self._has_unknown_code
            or self.used_names & _REFLECTION
            or any(map(_is_dunder, self._assigned_attributes))
            or self._namespaces.keys() & self._visited.keys()  # a stored result of globals()
        )

    @property
    def may_call_dependencies(self) -> bool:
        """False if only the job's Python code, mrfast and the standard library can run."""
        if not self.is_complete or self._has_skipped_data:
            return True
        modules = {*self._imported_modules, *map(_get_module_name, self._visited.values())}
        return any(self._is_dependency(name) for name in modules if name is not None)

    def _is_dependency(self, module_name: str) -> bool:
        package = module_name.partition(".")[0]
        if package == "mrfast" or library.is_standard_module(package):
            return package.lstrip("_") in _CODE_LOADERS
        module = sys.modules.get(module_name)
        if type(module) is not ModuleType or self.is_library_module(module_name):
            return True
        return package != "__main__" and not str(vars(module).get("__file__")).endswith(".py")

    def may_assign_variable(self, name: str) -> bool:
        return name in self._assigned_variables or (
            self._reaches_module and self.may_assign_attribute(None, name)
        )

    def may_assign_attribute(self, owner: object, name: str) -> bool:
        return (
            name in self._assigned_attributes
            or not self.used_names.isdisjoint(_ATTRIBUTE_ACCESS)
            or (type(owner) is ModuleType and name in self._assigned_variables)
        )

    def shares_mutable_object(self, other: "ReachableCode") -> bool:
        """Whether both scans have reached the same container or closure cell."""
        shared = (self._visited[key] for key in self._visited.keys() & other._visited.keys())
        return any(type(item) in library.MUTABLES or type(item) is CellType for item in shared)

    def is_library_module(self, name: object) -> bool:
        module = sys.modules.get(str(name))
        path = vars(module).get("__file__") if isinstance(module, ModuleType) else None
        if path is None:
            return module is not None and library.is_standard_module(str(name))
        return self._is_library_file(path, str(name))

    def _is_library_file(self, path: str, module_name: str) -> bool:
        package = module_name.partition(".")[0]
        is_dependency = library.is_installed(path) and package not in self._packages
        return package == "mrfast" or library.is_standard(path) or is_dependency

    def _visit_objects(self, pending: list[object]) -> None:
        for item in pending:  # the list grows during the loop
            if type(item) not in library.SCALARS and id(item) not in self._visited:
                self._visited[id(item)] = item
                pending += self._get_references(item)

    def _get_references(self, item: Any) -> Iterator[object]:
        # Use type(), since isinstance() would run the `__class__` property of a proxy.
        cls = type(item)
        if type(item) is FunctionType:
            yield from self._scan_function(item)
        elif issubclass(cls, ModuleType):
            is_job_module = not self.is_library_module(vars(item).get("__name__"))
            self._reaches_module |= is_job_module or item is builtins
            if is_job_module:
                yield from (value for name, value in vars(item).items() if not _is_dunder(name))
        elif issubclass(cls, type):
            for base in item.__mro__:
                if not self.is_library_module(base.__module__):
                    yield from vars(base).values()
        elif type(item) is BuiltinFunctionType:
            self.used_names.add(item.__name__)
            if type(item.__self__) is not ModuleType:
                yield item.__self__
        elif issubclass(cls, _CONTAINER_TYPES) and self._exceeds_limits(item):
            self._has_skipped_data |= gc.is_tracked(item)
            yield cls
        elif not self._is_library_namespace(item):
            self._has_unknown_code |= item is vars(builtins)
            yield cls
            yield from gc.get_referents(item)

    def _is_library_namespace(self, item: Any) -> bool:
        """Whether `item` is the globals of a library, to which a Cython function refers."""
        return (
            type(item) is dict
            and "__builtins__" in item
            and self.is_library_module(item.get("__name__"))
        )

    def _exceeds_limits(self, container: Any) -> bool:
        base = next(cls for cls in _CONTAINER_TYPES if issubclass(type(container), cls))
        return base.__len__(container) > MAX_CONTAINER_SIZE or len(self._visited) > MAX_OBJECT_COUNT

    def _scan_function(self, function: FunctionType) -> Iterator[object]:
        code, namespace = function.__code__, function.__globals__
        yield from function.__closure__ or ()
        if self._is_library_file(code.co_filename, str(namespace.get("__name__"))):
            self.used_names.add(code.co_name)
        # The methods that `dataclasses` generates only initialize and read their own instance.
        elif not code.co_qualname.startswith("__create_fn__."):
            self._namespaces[id(namespace)] = namespace
            yield from (function.__defaults__, function.__kwdefaults__, vars(function))
            yield from self._scan_code(code, namespace)

    def _scan_code(self, code: CodeType, namespace: dict[str, object]) -> Iterator[object]:
        self.used_names.update(code.co_names)
        for constant in code.co_consts:
            if isinstance(constant, CodeType):
                yield from self._scan_code(constant, namespace)
            elif isinstance(constant, str) and (_is_dunder(constant) or constant == "setattr"):
                self.used_names.add(constant)
        # These are a superset of the globals that `code` loads, since `co_names` includes attribute
        # names.
        yield from (namespace.get(name) for name in code.co_names)
        opcodes = _SCANNED_OPCODES | _CELL_OPCODES if code.co_freevars else _SCANNED_OPCODES
        if opcodes.isdisjoint(code.co_code[::2]):
            return
        for instruction in dis.get_instructions(code):
            action, _, target = instruction.opname.partition("_")
            name = instruction.argval
            if instruction.opname == "IMPORT_NAME":
                yield from self._resolve_import(name)
            elif action in ("STORE", "DELETE") and target == "ATTR":
                self._assigned_attributes.add(name)
            elif action in ("STORE", "DELETE") and (
                target == "GLOBAL" or (target == "DEREF" and name in code.co_freevars)
            ):
                self._assigned_variables.add(name)

    def _resolve_import(self, name: str) -> Iterator[object]:
        """Yield the imported modules. Importing a job module for the first time runs its code."""
        self._imported_modules.add(name)
        package = name.partition(".")[0]
        module = sys.modules.get(name)
        if type(module) is ModuleType and "__path__" not in vars(module):
            yield from (module, sys.modules.get(package))
        elif not self.is_library_module(package):
            spec = PathFinder.find_spec(package) if package else None
            if spec is None or spec.origin is None:
                self._has_unknown_code |= not library.is_standard_module(package)
            else:
                self._has_unknown_code |= not self._is_library_file(spec.origin, package)


def may_read_locals(function: FunctionType) -> bool:
    readers = {id(getattr(builtins, name)) for name in LOCALS_ACCESS}
    return any(
        name in LOCALS_ACCESS or id(function.__globals__.get(name)) in readers
        for name in function.__code__.co_names
    )


def _get_module_name(item: Any) -> str | None:
    """Return the name of the module that is `item`, or that defines the class or function."""
    cls = type(item)
    if issubclass(cls, ModuleType):
        return str(vars(item).get("__name__"))
    if cls is FunctionType:
        return str(item.__globals__.get("__name__"))
    if cls is BuiltinFunctionType:
        return item.__module__  # type: ignore[no-any-return]
    return str(item.__module__) if issubclass(cls, type) else None


def _is_dunder(name: object) -> bool:
    return isinstance(name, str) and name.startswith("__") and name.endswith("__")


class UnknownState:
    """Decides which values an abstract program must treat as unknown.

    An ordinary program treats the current globals and attributes as constants, so its properties
    hold only in one task, until the job assigns one of them. An abstract program loads each value
    that may change through an opcode that is opaque to dataflow analysis. It is analyzed, never
    run.

    Create and use this object before any hook has run, while all tasks have the same state.
    """

    def __init__(self, reachable: ReachableCode) -> None:
        self._reachable = reachable

    def may_change(self, owner: object, name: str | None) -> bool:
        """Whether the variable `name` of `owner` may change.

        Without `name`, the result is whether the value `owner` itself may change.
        """
        if name is None:
            return _is_variable_value(owner)
        reachable = self._reachable
        if type(owner) is CellType:
            return reachable.may_assign_variable(name)
        if type(owner) is dict:
            return reachable.may_assign_variable(name) or self._is_dependency(owner)
        if type(owner) is ModuleType:
            is_unscanned = self._is_dependency(vars(owner))
        else:  # the methods of a library's class can assign its instance's attributes
            is_unscanned = not isinstance(owner, type) and (
                owner is context.current_task or reachable.is_library_module(type(owner).__module__)
            )
        return is_unscanned or reachable.may_assign_attribute(owner, name)

    def _is_dependency(self, namespace: dict[str, object]) -> bool:
        """Whether `namespace` holds the globals of a third-party module, whose code may assign
        them.
        """
        name = str(namespace.get("__name__"))
        is_message_or_raise = library.is_standard_module(name) or name.partition(".")[0] == "mrfast"
        return not is_message_or_raise and self._reachable.is_library_module(name)


def _is_variable_value(value: object) -> bool:
    """Whether `value` is mutable data, or a source of mutable state such as os.environ."""
    if type(value) is tuple:
        return any(map(_is_variable_value, value))
    if library.is_data(value):
        return not library.is_immutable(value)
    if type(value) is FunctionType:
        return value is os.getenv or library.is_settings_reader(value)
    return value is hasattr or value is os.environ or type(value) is MappingProxyType
