"""Locates the files of modules, and distinguishes user modules from library modules."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType

MRFAST_PREFIX = os.path.dirname(os.path.dirname(__file__)) + os.sep
STDLIB_PREFIX = os.path.dirname(os.__file__) + os.sep
_LIBRARY_PREFIXES = STDLIB_PREFIX, MRFAST_PREFIX, "<frozen "

_library_modules: dict[str, object] = {}  # a cache for list_user_packages(), by name


def is_library_path(path: str) -> bool:
    """Whether `path` is in the standard library, an installed package or mrfast."""
    return path.startswith(_LIBRARY_PREFIXES) or f"-packages{os.sep}" in path


def get_spec(module: object) -> ModuleSpec | None:
    """Return the `__spec__` of an entry of sys.modules, without triggering a lazy loader."""
    try:
        return object.__getattribute__(module, "__dict__").get("__spec__")  # type: ignore[no-any-return]
    except AttributeError:
        return None


def get_location(spec: ModuleSpec | None) -> str | None:
    """Return the file of a user's module or the directory of a package; None for a library."""
    if spec is None or (spec.origin and is_library_path(spec.origin)):
        return None
    if spec.submodule_search_locations is None:
        path = spec.origin if spec.has_location else None
    else:
        path = next(iter(spec.submodule_search_locations), None)
    if path is None or is_library_path(path + os.sep):
        return None
    return os.path.join(os.path.realpath(os.path.dirname(path)), os.path.basename(path))


def find_location(name: str, directories: list[str] | None = None) -> str | None:
    """Return the location of the top-level module `name` in `directories`, or on sys.path."""
    return get_location(PathFinder.find_spec(name, directories))


def get_loaded_location(name: str) -> str | None:
    return get_location(get_spec(sys.modules.get(name)))


def is_shadowing_spec(spec: ModuleSpec | None) -> bool:
    """Whether `spec` is that of a user's module with the name of a standard module."""
    return spec is not None and spec.name in sys.stdlib_module_names and bool(get_location(spec))


def get_library_module(name: str) -> ModuleType | None:
    """Return the loaded library module `name`, or None if it is not loaded or is shadowed."""
    module = sys.modules.get(name)
    return None if is_shadowing_spec(get_spec(module)) else module


def list_user_packages() -> Iterator[tuple[str, str]]:
    """Yield the name and location of each loaded top-level module that is the user's."""
    for name, module in sys.modules.copy().items():
        if "." not in name and _library_modules.get(name) is not module and name != "__main__":
            if location := get_location(get_spec(module)):
                yield name, location
            else:
                _library_modules[name] = module


def read_source(path: str) -> bytes | None:
    with suppress(OSError), open(path, "rb") as file:
        return file.read()
    return None


def find_library_spec(name: str) -> ModuleSpec | None:
    """Search for the top-level module `name` without the user's directories of sys.path."""
    return PathFinder.find_spec(name, [p for p in sys.path if is_library_path(f"{p}{os.sep}")])


def find_user_spec(name: str, path: Sequence[str] | None) -> ModuleSpec | None:
    """Return the standard spec of `name` if that is a user module with a source file."""
    if name in sys.stdlib_module_names or (path and is_library_path(next(iter(path)) + os.sep)):
        return None
    spec = PathFinder.find_spec(name, path)
    is_source = spec is not None and type(spec.loader) is SourceFileLoader
    return spec if spec and is_source and not is_library_path(spec.origin or "") else None
