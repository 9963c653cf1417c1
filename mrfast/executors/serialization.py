"""Serializes a job for a process that does not share the caller's memory."""

import io
import linecache
import marshal
import pickle
import sys
from contextlib import suppress
from functools import cached_property, lru_cache
from operator import attrgetter
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple, TypeVar
from weakref import WeakKeyDictionary

import cloudpickle

from mrfast.compiler.library import LRU_CACHE_WRAPPER
from mrfast.errors import UsageError
from mrfast.job.loader import MODULE_PREFIX
from mrfast.process_state import file_transfer, imports, module_globals, seeds
from mrfast.process_state.file_transfer import FileHandle
from mrfast.process_state.inherited import InheritedState
from mrfast.process_state.module_globals import ModuleChanges

# Linux passes at most 253 descriptors in one message.
MAX_FILES = 240

_Job = TypeVar("_Job")


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Records the job's dependencies, and preserves the `co_filename` that cloudpickle erases."""

    def __init__(self, *, passes_files: bool) -> None:
        self.buffer = io.BytesIO()
        super().__init__(self.buffer)
        self.source_paths: set[str] = set()
        self.modules: set[str] = set()
        self.files: list[FileHandle] = []
        self._passes_files = passes_files
        self._new_cells: dict[int, CellType] = {}  # keyed by the id of the original cell
        # `from random import choice` binds a method of the global generator, which is not copied.
        modules = seeds.list_random_modules()
        self._generator_modules = {id(module.shuffle.__self__): module for module in modules}

    def reducer_override(self, item: object) -> object:
        if isinstance(item, CodeType):
            self.source_paths.add(item.co_filename)
            return marshal.loads, (marshal.dumps(item),)
        if isinstance(item, ModuleType):
            self.modules.add(item.__name__)
        elif isinstance(item, type | FunctionType) and isinstance(item.__module__, str):
            self.modules.add(item.__module__)
        elif type(item) is LRU_CACHE_WRAPPER:
            return self._reduce_cached_function(item)
        elif type(item) is cached_property:  # before Python 3.12, the descriptor holds a lock
            state = {name: value for name, value in vars(item).items() if name != "lock"}
            return cached_property, (item.func,), state
        elif type(item) is WeakKeyDictionary:  # functools.singledispatch has one
            return WeakKeyDictionary, (), None, None, iter(list(item.items()))
        elif id(item) in self._generator_modules:
            return _get_global_generator, (self._generator_modules[id(item)],)
        elif type(item).__module__ == "_csv" and hasattr(item, "writerow"):
            return file_transfer.reduce_csv_writer(item)
        elif isinstance(item, FileHandle) or file_transfer.is_writable_file(item):
            return self._reduce_file(item if isinstance(item, FileHandle) else FileHandle(item))
        reduced = super().reducer_override(item)
        if type(item) is FunctionType and item.__closure__ and reduced is not NotImplemented:
            return self._share_cells(item.__closure__, reduced)
        return reduced

    def _share_cells(self, closure: tuple[CellType, ...], reduced: tuple[Any, ...]) -> object:
        """Make the function in `reduced` share the cells of `closure` with other functions.
        cloudpickle gives each function new cells, which would split a `nonlocal` variable.
        """
        constructor, (*arguments, new_cells), *state = reduced
        cells = tuple(map(self._new_cells.setdefault, map(id, closure), new_cells))
        return constructor, (*arguments, cells), *state

    def _reduce_cached_function(self, function: Any) -> object:
        """Pickle `function` by name if it is importable, or else by value with an empty cache."""
        module = function.__module__
        is_importable = module != "__main__" and not str(module).startswith(MODULE_PREFIX)
        with suppress(AttributeError, KeyError):
            if is_importable and attrgetter(function.__qualname__)(sys.modules[module]) is function:
                self.modules.add(module)
                return NotImplemented
        arguments = function.__wrapped__, function.cache_parameters()
        return _create_cached_function, arguments, vars(function)

    def _reduce_file(self, file: FileHandle) -> object:
        if not self._passes_files:
            raise pickle.PicklingError(f"the file {file.name} is open for writing")
        if len(self.files) == MAX_FILES:
            raise pickle.PicklingError(f"more than {MAX_FILES} files are open for writing")
        self.files.append(file)
        return file.reduce_to_index(len(self.files) - 1)

    def dump_to_bytes(self, job: object) -> bytes:
        """Pickle `job`, with the functions of `__main__`, notebooks and job files by value."""
        for name, module in list(sys.modules.items()):
            if name.startswith(MODULE_PREFIX):
                cloudpickle.register_pickle_by_value(module)
        try:
            self.dump(job)
        except (pickle.PicklingError, TypeError) as error:
            raise UsageError(
                f"the job cannot be sent to its workers: {error}. Open files, locks and connections"
                " belong in mapper_init or reducer_init"
            ) from None
        return self.buffer.getvalue()

    def capture_module_changes(self, scope: imports.ImportScope | None) -> ModuleChanges:
        """Return the changed globals of the modules that the serialized job may use."""
        changes: ModuleChanges = {}
        names = [*self.modules, *(scope.list_modules() if scope else ())]
        for module in module_globals.list_dependencies(names):
            changes[module.__name__] = []
            for path, value in module_globals.list_changes(module):
                # A task that imports the module has its own locks and connections.
                with suppress(Exception):
                    _Pickler(passes_files=self._passes_files).dump_to_bytes(value)
                    changes[module.__name__].append((path, value))
        return changes


def _create_cached_function(function: Any, parameters: dict[str, Any]) -> object:
    return lru_cache(**parameters)(function)


def _get_global_generator(module: ModuleType) -> object:
    return module.shuffle.__self__


class SerializedJob(NamedTuple):
    payload: bytes
    sources: dict[str, list[str]]  # the lines of each file whose code is pickled by value
    modules: set[str]
    files: list[FileHandle]  # their descriptors must accompany `payload`


def serialize_job(
    job: object, inherited: InheritedState, *, is_bundled: bool = False
) -> SerializedJob:
    """Serialize `job`.

    If `is_bundled`, the target is another machine, which shares no files or loggers.
    """
    pickler = _Pickler(passes_files=not is_bundled)
    scope = inherited.scope
    with imports.activate_scope(scope):
        pickler.dump_to_bytes((job, [] if is_bundled else file_transfer.capture_loggers()))
        changes = inherited.module_changes
        # The second pickle shares the first pickle's memo, so shared objects stay shared.
        pickled = pickler.dump_to_bytes(
            pickler.capture_module_changes(scope) if changes is None else changes
        )
        if not is_bundled:
            module_names = [*pickler.modules, *(scope.list_modules() if scope else ())]
            pickler.files += file_transfer.list_module_files(module_names)
            del pickler.files[MAX_FILES:]
        scopes = imports.export_scopes(is_bundled=is_bundled)
    # Tracebacks and the compiler need the source, which may be a notebook cell or on another
    # machine.
    for name in pickler.source_paths:
        linecache.checkcache(name)
    sources = {name: linecache.getlines(name) for name in pickler.source_paths}
    return SerializedJob(
        pickle.dumps((pickled, sources, scopes)), sources, pickler.modules, pickler.files
    )


def deserialize_job(payload: bytes) -> Any:
    pickled, sources, install_scopes = pickle.loads(payload)
    for name, lines in sources.items():
        linecache.cache[name] = sum(map(len, lines)), None, lines, name
    install_scopes()
    unpickler = pickle.Unpickler(io.BytesIO(pickled))
    with file_transfer.redirect_reopened_files():
        job, loggers = unpickler.load()
        module_globals.apply_changes(unpickler.load())
    file_transfer.configure_loggers(loggers)
    return job


class _SnapshotUnpickler(pickle.Unpickler):
    """Substitutes a FileHandle for each writable file."""

    files: list[FileHandle]

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == (file_transfer.__name__, file_transfer.open_received_file.__name__):
            return lambda index, *_: self.files[index]
        return super().find_class(module, name)


def take_snapshot(job: _Job, scope: imports.ImportScope | None) -> tuple[_Job, ModuleChanges]:
    """Copy `job` and its modules' changed globals, to isolate them from later changes."""
    pickler = _Pickler(passes_files=True)
    with imports.activate_scope(scope):
        pickler.dump_to_bytes(job)
        pickled = pickler.dump_to_bytes(pickler.capture_module_changes(scope))
        unpickler = _SnapshotUnpickler(io.BytesIO(pickled))
        unpickler.files = pickler.files
        return unpickler.load(), unpickler.load()
