"""Reads the globals, cells and attributes that become constants, and records a guard for each."""

from collections import namedtuple
from collections.abc import Callable
from types import (
    BuiltinFunctionType,
    ClassMethodDescriptorType,
    FunctionType,
    MemberDescriptorType,
    MethodDescriptorType,
    MethodType,
    ModuleType,
    WrapperDescriptorType,
)
from typing import Any

from mrfast.compiler.errors import Unsupported

ABSENT = object()
# Two reads can return distinct but equal objects of these types.
_COMPARED_BY_VALUE = (MethodType, BuiltinFunctionType, str, int)
# The `__get__` of these descriptors runs none of the job's code.
_SAFE_DESCRIPTORS = (
    FunctionType,
    staticmethod,
    classmethod,
    MemberDescriptorType,
    MethodDescriptorType,
    ClassMethodDescriptorType,
    type(vars(namedtuple("Fields", "one"))["one"]),
)


def get_class_attribute(cls: type, name: str) -> object:
    return next((vars(base)[name] for base in cls.__mro__ if name in vars(base)), ABSENT)


def get_name_holder(function: FunctionType, name: str) -> Any:
    """Return the cell or the globals dict that holds the non-local `name` of `function`."""
    cells = function.__code__.co_freevars
    if name in cells:
        return (function.__closure__ or ())[cells.index(name)]
    return function.__globals__


class Guards:
    def __init__(self) -> None:
        self._guards: dict[object, tuple[Callable[..., object], tuple[object, ...], object]] = {}

    def __len__(self) -> int:
        return len(self._guards)

    def add_guard(self, reader: Callable[..., object], *arguments: object) -> object:
        """Return the pure `reader(*arguments)`, and require the same result in check_guards()."""
        key = reader, *map(id, arguments)
        if key not in self._guards:
            self._guards[key] = reader, arguments, reader(*arguments)
        return self._guards[key][2]

    def read_items(self, mapping: Any) -> dict[str, object]:
        """Return a copy of the dict `mapping` (or {} for None), and guard each of its items."""
        if mapping is None:
            return {}
        self.add_guard(len, mapping)
        return {name: self.add_guard(dict.get, mapping, name, ABSENT) for name in mapping}

    def list_reads(self) -> list[tuple[tuple[object, ...], object]]:
        """Return the arguments and the expected result of each guard."""
        return [guard[1:] for guard in self._guards.values()]

    def check_guards(self) -> bool:
        for reader, arguments, expected in self._guards.values():
            actual = reader(*arguments)
            if actual is not expected and not (
                type(actual) is type(expected)
                and type(actual) in _COMPARED_BY_VALUE
                and actual == expected
            ):
                return False
        return True

    def read_outer_name(self, function: FunctionType, name: str) -> object:
        """Return and guard the value of the cell, global or builtin `name` in `function`."""
        holder = get_name_holder(function, name)
        if holder is not function.__globals__:
            value = self.add_guard(read_cell, holder)
        else:
            value = self.add_guard(dict.get, holder, name, ABSENT)
            if value is ABSENT:
                builtins = getattr(function, "__builtins__", {})
                value = self.add_guard(dict.get, builtins, name, ABSENT)
        if value is ABSENT:
            raise Unsupported(f"{name} is not set before the first record")
        return value

    def find_attribute(self, owner: object, name: str) -> object:
        """Return and guard the attribute `name` of `owner`, or ABSENT if it is not set."""
        if type(owner) is ModuleType:
            return self.add_guard(dict.get, vars(owner), name, ABSENT)
        require_stored_attribute(owner, name)
        return self.add_guard(_get_stored_attribute, owner, name)

    def read_attribute(self, owner: object, name: str) -> object:
        if (value := self.find_attribute(owner, name)) is ABSENT:
            raise Unsupported(f"the attribute {name} is not set before the first record")
        return value


def read_cell(cell: object) -> object:
    try:
        return cell.cell_contents  # type: ignore[attr-defined]
    except ValueError:
        return ABSENT


def _get_stored_attribute(owner: object, name: str) -> object:
    """Like getattr(), but without `__getattr__`, which would run the job's code."""
    try:
        return type(owner).__getattribute__(owner, name)
    except AttributeError:
        return ABSENT


def require_stored_attribute(owner: object, name: str) -> None:
    """Raise Unsupported if reading the attribute `name` of `owner` may run the job's code."""
    cls = type(owner)
    holders = (cls, owner) if isinstance(owner, type) else (cls,)
    class_attributes = (get_class_attribute(holder, name) for holder in holders)
    if not isinstance(get_class_attribute(cls, "__getattribute__"), WrapperDescriptorType) or any(
        hasattr(type(item), "__get__") and not isinstance(item, _SAFE_DESCRIPTORS)
        for item in class_attributes
    ):
        raise Unsupported(f"the attribute {name} of a {cls.__name__} is computed")
