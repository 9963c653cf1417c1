"""Intercepts imports: callbacks after the execution of a module, and a replaceable finder.

The source and the globals of each user module are recorded at its import, to detect later changes.

mrfast imports most modules lazily, when a job's directory may already lead sys.path. A file there
such as platform.py does not shadow a standard module for mrfast and the libraries that it calls.
"""

import os
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from importlib.machinery import ModuleSpec, PathFinder
from types import FrameType, ModuleType
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from mrfast.process_state import module_files

if TYPE_CHECKING:
    from importlib.abc import Loader

SpecFinder = Callable[[str, Sequence[str] | None], ModuleSpec | None]

_IMPORT_TIME_NS = time.time_ns()
# The source that each user module executed; None if the file has changed since.
_imported_sources: WeakKeyDictionary[ModuleType, bytes | None] = WeakKeyDictionary()


class _MetaPathFinder:
    def __init__(self) -> None:
        self.callbacks: dict[str, Callable[[ModuleType], None]] = {}  # keyed by module name
        self.reserved_names: set[str] = set()
        self.delegate: SpecFinder | None = None

    def add_to_meta_path(self) -> None:
        # The finder is never removed, since an import in another thread would then skip a finder.
        if self not in sys.meta_path:
            sys.meta_path.insert(sys.meta_path.index(PathFinder), self)

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = None
        if name in sys.stdlib_module_names and (
            name in self.reserved_names or _is_imported_for_mrfast(name, sys._getframe())
        ):
            spec = module_files.find_library_spec(name)
        if name in self.callbacks:
            library_spec = spec or PathFinder.find_spec(name, path)
            if not module_files.is_shadowing_spec(library_spec):
                return _call_after_execution(library_spec, self._run_callback)
        if spec is not None:
            return spec
        spec = self.delegate(name, path) if self.delegate else None
        spec = spec or module_files.find_user_spec(name, path)
        if spec is None or not spec.origin or not spec.origin.endswith(".py"):
            return spec
        callback = partial(_record_import, source=module_files.read_source(spec.origin))
        return _call_after_execution(spec, callback)

    def _run_callback(self, module: ModuleType) -> None:
        if callback := self.callbacks.pop(module.__name__, None):
            callback(module)


def _is_imported_for_mrfast(name: str, frame: FrameType | None) -> bool:
    """Whether mrfast, or a library that it calls, imports `name` in `frame` for mrfast's own use.

    The result is False if no caller's code contains `name`, as during unpickling, since `name` may
    then refer to a job's module.
    """
    is_named_in_code = False
    while frame is not None:
        code = frame.f_code
        if not module_files.is_library_path(code.co_filename):
            return False
        # The frames of a library's `<module>` include the imports of its extension modules.
        is_named_in_code |= code.co_name == "<module>" or any(
            used_name.partition(".")[0] == name for used_name in code.co_names
        )
        if code.co_filename.startswith(module_files.MRFAST_PREFIX) and code.co_filename != __file__:
            return is_named_in_code
        frame = frame.f_back
    return False


def _call_after_execution(
    spec: ModuleSpec | None, callback: Callable[[ModuleType], None]
) -> ModuleSpec | None:
    if spec is not None and spec.loader is not None:
        vars(spec.loader)["exec_module"] = partial(_execute_module, spec.loader, callback)
    return spec


def _execute_module(
    loader: "Loader", callback: Callable[[ModuleType], None], module: ModuleType
) -> None:
    vars(loader).pop("exec_module", None)
    loader.exec_module(module)
    callback(module)


_finder = _MetaPathFinder()


def observe_user_modules() -> None:
    """Record the user modules that are loaded now, and all others when they are imported."""
    _record_loaded_modules()
    _finder.add_to_meta_path()


def set_spec_finder(find_spec: SpecFinder | None) -> None:
    """Consult `find_spec` before the standard search of sys.path."""
    _finder.add_to_meta_path()
    _finder.delegate = find_spec


def reserve_standard_modules(names: Iterable[str]) -> None:
    """Resolve `names` to the standard modules for every importer, as if they were loaded."""
    _finder.reserved_names.update(names)


def call_after_import(name: str, callback: Callable[[ModuleType], None]) -> None:
    """Call `callback` with the library module `name`, now if it is loaded or after its import."""
    if module := module_files.get_library_module(name):
        callback(module)
    else:
        _finder.add_to_meta_path()
        _finder.callbacks[name] = callback


def cancel_import_callback(name: str) -> None:
    _finder.callbacks.pop(name, None)


def _record_import(module: ModuleType, source: bytes | None) -> None:
    _imported_sources[module] = source
    _record_globals(module)


def _record_globals(module: ModuleType) -> None:
    from mrfast.process_state.module_globals import record_fingerprints

    record_fingerprints(module)


def _record_loaded_modules() -> None:
    """Record the globals of the user's modules that were imported before mrfast."""
    executing_names = set()
    frame = sys._getframe().f_back
    while frame is not None:
        executing_names.add(frame.f_globals.get("__name__"))
        frame = frame.f_back
    for name, module in list(sys.modules.items()):
        package = name.partition(".")[0]
        if package in sys.stdlib_module_names or package in ("mrfast", "__main__"):
            continue
        if name not in executing_names and type(module) is ModuleType:
            path = vars(module).get("__file__")
            if (
                isinstance(path, str)
                and path.endswith(".py")
                and not module_files.is_library_path(path)
            ):
                _record_globals(module)


def is_edited_since_import(module: ModuleType) -> bool:
    from mrfast.process_state.module_globals import initial_fingerprints

    spec = module_files.get_spec(module)
    if not issubclass(type(module), ModuleType) or not (spec and spec.origin and spec.cached):
        return False
    source = module_files.read_source(spec.origin)
    if module not in _imported_sources:  # imported before mrfast, or by another finder
        _imported_sources[module] = source
        with suppress(OSError):
            status = os.stat(spec.origin)
            was_loaded_first = module in initial_fingerprints
            if (was_loaded_first and status.st_ctime_ns > _IMPORT_TIME_NS) or (
                status.st_mtime_ns > os.stat(spec.cached).st_mtime_ns
            ):
                _imported_sources[module] = None
        if module not in initial_fingerprints and type(module) is ModuleType:  # skips lazy modules
            _record_globals(module)
    return _imported_sources[module] != source
