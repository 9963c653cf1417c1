"""Finds the globals of the user's modules that have changed since the modules were imported.

A task that imports these modules itself needs those values. A fingerprint runs none of the user's
code and keeps no object alive. It covers the start of a large value, and the value's length.
"""

import sys
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib import import_module
from itertools import chain, islice
from types import FunctionType, GetSetDescriptorType, ModuleType, SimpleNamespace
from typing import Any
from weakref import WeakKeyDictionary

from mrfast.process_state.module_files import is_library_path

MAX_FINGERPRINT_OBJECTS = 1000

# A global's name, followed by an attribute's name if the global is a class.
AttributePath = tuple[str, ...]
ModuleChanges = dict[str, list[tuple[AttributePath, object]]]  # keyed by module name

# The fingerprints of each user module's attributes, recorded after its import.
initial_fingerprints: WeakKeyDictionary[ModuleType, dict[AttributePath, int]] = WeakKeyDictionary()

_SCALAR_TYPE_IDS = set(map(id, (int, float, bool, str, bytes, type(None))))
_DEFINITION_TYPE_IDS = set(map(id, (FunctionType, ModuleType, type, property)))
_SEQUENCE_TYPES: tuple[Any, ...] = list, tuple, set, deque


def list_attributes(module: ModuleType) -> Iterator[tuple[AttributePath, object]]:
    """Yield the globals of `module`, and the attributes of the classes that it defines."""
    for name, value in list(vars(module).items()):
        if type(name) is str and not name.startswith("__"):
            yield (name,), value
            if not issubclass(type(value), type):
                continue
            namespace = type.__dict__["__dict__"].__get__(value)
            if namespace.get("__module__") == module.__name__:
                for key, item in list(namespace.items()):
                    # Skip dunder and enum attributes.
                    if type(key) is str and not key.endswith("_"):
                        yield (name, key), item


def record_fingerprints(module: ModuleType) -> None:
    attributes = list_attributes(module)
    initial_fingerprints[module] = {path: compute_fingerprint(value) for path, value in attributes}


def compute_fingerprint(value: object) -> int:
    if id(type(value)) in _DEFINITION_TYPE_IDS:  # most globals are definitions
        return id(value)
    pending: list[Any] = [value]
    parts: list[object] = []
    for item in pending:  # the list grows during the loop
        cls = type(item)
        if id(cls) in _SCALAR_TYPE_IDS:
            parts += id(cls), hash(item), cls in (int, float) and item == -1  # hash(-1) == hash(-2)
            continue
        parts.append(id(item))
        length, children = _get_children(item)
        parts.append(length)
        with suppress(RuntimeError):  # another thread has resized the container
            pending += islice(children, MAX_FINGERPRINT_OBJECTS - len(pending))
    return hash(tuple(parts))


def _get_children(item: Any) -> tuple[int, Any]:
    cls = type(item)
    if issubclass(cls, dict):
        return dict.__len__(item), chain.from_iterable(dict.items(item))
    for base in _SEQUENCE_TYPES:
        if issubclass(cls, base):
            return base.__len__(item), base.__iter__(item)
    if cls is SimpleNamespace or _is_user_data_instance(item):
        return _get_children(object.__getattribute__(item, "__dict__"))
    return 0, ()


def _is_user_data_instance(item: object) -> bool:
    """Whether `item` has an ordinary `__dict__` and is data, unlike a logger or a function."""
    cls = type(item)
    if issubclass(cls, type | ModuleType):
        return False
    path = getattr(sys.modules.get(str(cls.__module__)), "__file__", None)
    descriptors = (vars(base)["__dict__"] for base in cls.__mro__ if "__dict__" in vars(base))
    is_user_class = isinstance(path, str) and not is_library_path(path)
    return is_user_class and type(next(descriptors, None)) is GetSetDescriptorType


def list_changes(module: ModuleType) -> Iterator[tuple[AttributePath, object]]:
    """Yield each attribute that has been assigned or mutated since the import of `module`."""
    if (fingerprints := initial_fingerprints.get(module)) is not None:
        for path, value in list_attributes(module):
            is_submodule = type(value) is ModuleType and value.__name__.endswith(f".{path[0]}")
            if not is_submodule and fingerprints.get(path) != compute_fingerprint(value):
                yield path, value


def list_dependencies(module_names: Iterable[str]) -> list[ModuleType]:
    """Return the recorded modules in `module_names`, and those that their globals refer to."""
    modules: dict[str, ModuleType] = {}
    pending = list(module_names)
    for name in pending:  # the list grows during the loop
        module = sys.modules.get(name)
        if name not in modules and type(module) is ModuleType and module in initial_fingerprints:
            modules[name] = module
            for value in list(vars(module).values()):
                if type(value) is ModuleType:
                    pending.append(value.__name__)
                elif issubclass(type(value), type | FunctionType):
                    pending.append(str(value.__module__))
                else:
                    pending.append(str(type(value).__module__))
    return list(modules.values())


def apply_changes(changes: ModuleChanges) -> None:
    """Apply `changes` to the globals of their modules.

    All the modules are imported first, since a later import could repeat a change to another
    module.
    """
    for name in changes if any(changes.values()) else ():
        with suppress(ModuleNotFoundError):  # a bundle has only the modules that tasks refer to
            import_module(name)
    for name in changes.keys() & sys.modules.keys():
        namespace = vars(sys.modules[name])
        for path, value in changes[name]:
            if len(path) == 1:
                namespace[path[0]] = value
            else:  # a metaclass may reject assignments, although the value was mutated in place
                type.__setattr__(namespace[path[0]], path[1], value)
