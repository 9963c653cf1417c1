"""Finds the job's classes that may be the type of a key or value."""

import gc
import sys
from collections import deque
from collections.abc import Iterable
from functools import cached_property, partial
from types import FunctionType, MappingProxyType, MethodType, ModuleType, SimpleNamespace
from typing import Any

from mrfast.compiler.library import get_dictionary
from mrfast.process_state.code_objects import walk_code
from mrfast.process_state.module_files import is_library_path

# Each nesting level of a container is searched for classes and functions, up to this many items.
MAX_SEARCHED_ITEMS = 10_000
MAX_SEARCHED_LEVELS = 10
_CONTAINERS = dict, list, tuple, set, frozenset, deque, MappingProxyType, SimpleNamespace


def find_value_classes(functions: Iterable[object]) -> list[type]:
    """Return the user's classes that `functions` reference, directly or through helpers."""
    pending: list[Any] = list(functions)
    user_files = {
        element.__code__.co_filename for element in map(_unwrap_method, pending) if element
    }
    job_objects = {id(element.__self__) for element in pending if type(element) is MethodType}
    visited: dict[int, object] = {}
    names = {"__call__", "__getattr__", "__getitem__"}
    # The namespaces of modules and instances, which are searched for `names`.
    namespaces: list[Any] = []
    classes = []
    while pending:
        item = pending.pop()
        if id(item) not in visited:
            visited[id(item)] = item
            cls = type(item)
            if cls is FunctionType:
                path = item.__code__.co_filename
                if path in user_files or not is_library_path(path):
                    used = {name for code in walk_code(item.__code__) for name in code.co_names}
                    names |= used
                    pending += _list_captured_objects(item, used)
            elif issubclass(cls, type):
                if _is_user_class(item, user_files):
                    classes.append(item)
                    pending += (element for base in item.__mro__ for element in vars(base).values())
            elif issubclass(cls, ModuleType):
                if not is_library_path(get_dictionary(item).get("__file__") or "<frozen "):
                    namespaces.append(get_dictionary(item))
            elif _is_user_class(cls, user_files):
                namespaces += (vars(base) for base in cls.__mro__)
                namespaces.append(get_dictionary(item))
                pending += [] if id(item) in job_objects else [cls]
            pending += _list_wrapped_callables(item)
        if not pending:
            members = (element[name] for element in namespaces for name in names & element.keys())
            pending = [element for element in members if id(element) not in visited]
    return classes


def _unwrap_method(function: Any) -> FunctionType | None:
    function = function.__func__ if type(function) is MethodType else function
    return function if type(function) is FunctionType else None


def _is_user_class(cls: type, user_files: set[str]) -> bool:
    if cls.__module__.partition(".")[0] in sys.stdlib_module_names:
        return False
    path = getattr(sys.modules.get(cls.__module__), "__file__", None) or ""
    return path in user_files or not is_library_path(path)


def _list_captured_objects(function: FunctionType, names: set[str]) -> list[object]:
    captured = [function.__globals__[name] for name in names & function.__globals__.keys()]
    captured += (sys.modules[name] for name in names & sys.modules.keys())  # a local import
    for cell in function.__closure__ or ():
        try:
            captured.append(cell.cell_contents)
        except ValueError:  # the cell is empty
            continue
    return [*captured, *(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]


def _list_wrapped_callables(item: Any) -> list[object]:
    cls = type(item)
    if cls is MethodType:
        return [item.__func__, item.__self__]
    if cls is partial:
        return [item.func, *item.args, *item.keywords.values()]
    if issubclass(cls, _CONTAINERS):
        return _search_container(item)
    if cls in (property, cached_property):
        return [item.fget if cls is property else item.func]
    is_wrapper = cls is FunctionType or cls.__module__ in ("builtins", "functools")
    return [item.__wrapped__] if is_wrapper and hasattr(item, "__wrapped__") else []


def _search_container(container: object) -> list[object]:
    """Return the callables in `container`, and the classes of its other items, at any level."""
    candidates: list[object] = []
    level = [container]
    for _ in range(MAX_SEARCHED_LEVELS):
        items = gc.get_referents(*level)[:MAX_SEARCHED_ITEMS]
        candidates += (
            *filter(callable, items),
            *{id(type(element)): type(element) for element in items}.values(),
        )
        level = [element for element in items if issubclass(type(element), _CONTAINERS)]
    return candidates
