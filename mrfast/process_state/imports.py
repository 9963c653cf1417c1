"""Gives each job directory its own versions of the modules in it.

An ImportScope owns the modules that a job file imports from its directory, or from a directory that
it adds to sys.path. They are in sys.modules only while the scope is active: while the file loads,
while the job is analyzed or pickled, and in its tasks. A module that the caller has imported from
the same file is shared with the job, unless it has been edited since.

A scope's package is *published*, which leaves it in the caller's sys.modules, if the caller would
import the same file, or if it has received instances of the package's classes and the name is free.
"""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from itertools import takewhile
from types import ModuleType
from typing import TYPE_CHECKING

from mrfast.process_state import import_hooks, module_files
from mrfast.process_state.module_files import find_location, get_spec
from mrfast.process_state.scope_lock import hold_lock, share_lock_with_new_threads

if TYPE_CHECKING:
    from mrfast.process_state.data_files import DataFiles

TOKEN_BYTES = 8
# A job's files never shadow these standard modules, even for the job's own imports. They are the
# compiler's dependencies and, under the `mrfast` command, click's, whether or not click is loaded.
_RESERVED_MODULES = "ast", "copy", "opcode", "token"
_COMMAND_RESERVED_MODULES = (
    *("__future__", "datetime", "difflib", "dis", "gettext", "heapq", "inspect", "linecache"),
    *("locale", "math", "platform", "tokenize", "uuid"),
)

_active: "ImportScope | None" = None
_scopes: dict[bytes, "ImportScope"] = {}  # keyed by token; a job result may refer to any scope
_latest: dict[str, "ImportScope"] = {}  # keyed by job directory
_publishers: dict[str, "ImportScope"] = {}  # keyed by top-level name
# Every top-level name that a scope has owned. While it is empty, no pickle needs a scope's token.
scoped_packages: set[str] = set()


class ImportScope:
    def __init__(self, token: bytes, directories: list[str], sources: dict[str, bytes]) -> None:
        self.token = token
        self.directories = directories
        # The directories that precede the caller's sys.path; site-packages must not precede the
        # stdlib.
        self.leading_path = [p for p in directories if not module_files.is_library_path(p + os.sep)]
        self.sources = sources  # by path
        self.packages: set[str] = set()  # the top-level names that this scope owns
        self.job_version = ""
        self.is_reusable = True
        self.is_loading = False  # true while a job file loads, in a process that may run more jobs
        self._data_files: DataFiles | None = None
        self._modules: dict[str, ModuleType] = {}
        # The packages that other scopes have published and that are also on this scope's path.
        self._shared: set[str] = set()
        self._resolved: dict[tuple[str, ImportScope | None], ModuleType] = {}  # by active scope
        self._outer_path: list[str] = []
        _scopes[token] = self

    def __reduce__(self) -> tuple[object, ...]:
        return get_scope, (self.token,)

    @contextmanager
    def activate_modules(self, *, detect_conflicts: bool = False) -> Iterator[None]:
        with hold_lock():
            if _active is self:
                yield
                return
            outer, outer_path = _active, sys.path
            hidden: dict[str, ModuleType] = {}
            try:
                hidden = self.install_modules(detect_conflicts=detect_conflicts)
                yield
            finally:
                self._collect_modules()
                sys.modules.update(hidden)
                sys.path = outer_path
                _set_active(outer)

    def install_modules(self, *, detect_conflicts: bool = False) -> dict[str, ModuleType]:
        """Activate the scope without restoring the previous one. Return the hidden modules."""
        # A new list, since an import in another thread may be iterating over the current one.
        self._outer_path = sys.path
        sys.path = list(dict.fromkeys([*self.leading_path, *sys.path, *self.directories]))
        if detect_conflicts:
            self._detect_conflicts()
        scoped_packages.update(self.packages)
        foreign = {*_publishers, *(_active.packages if _active else ())} - self._shared
        hidden = _pop_packages(self.packages | foreign)
        for name in self.packages & hidden.keys():
            # The caller may have imported more submodules of a published package.
            if hidden[name] is self._modules.get(name):
                self._modules.update(_select_packages(hidden, {name}))
        sys.modules.update(self._modules)
        _set_active(self)
        return hidden

    def _detect_conflicts(self) -> None:
        """Take ownership of each loaded name that must resolve to another module in this scope."""
        for directory in self.directories:  # a finder caches its listing until the mtime changes
            sys.path_importer_cache.pop(directory, None)
        same_file = set()
        for name, loaded in module_files.list_user_packages():
            location = find_location(name)
            if not self._contains_location(location):
                if location == loaded:
                    self._shared.add(name)
            elif location != loaded or name in _publishers:
                self.packages.add(name)
            else:
                same_file.add(name)
        modules = _select_packages(sys.modules, same_file)
        # Take ownership of all these modules or none, since they may import each other.
        edited = list(map(import_hooks.is_edited_since_import, modules.values()))
        if any(edited):
            self.packages |= same_file - _find_native_packages(modules)

    def _contains_location(self, location: str | None) -> bool:
        directories = map(os.path.realpath, self._list_directories())
        return location is not None and os.path.dirname(location) in directories

    def _list_directories(self) -> list[str]:
        """Return the scope's directories and those that the job has added, in the order of
        sys.path.
        """
        entries = (p for p in sys.path if p in self.directories or p not in self._outer_path)
        return list(dict.fromkeys([*entries, *self.directories]))

    def find_spec(self, name: str, path: Sequence[str] | None) -> ModuleSpec | None:
        package = name.partition(".")[0]
        if path is None:
            is_candidate = PathFinder.find_spec(name, self._list_directories())
            if not is_candidate or not self._contains_location(find_location(name)):
                return None
            self.packages.add(name)
            scoped_packages.add(name)
        elif package not in self.packages:
            return None
        spec = PathFinder.find_spec(name, path)
        if spec is not None and spec.origin and type(spec.loader) is SourceFileLoader:
            from mrfast.process_state.recording_loader import RecordingLoader

            data_files = self._get_data_files() if self.is_loading else None
            spec.loader = RecordingLoader(name, spec.origin, self.sources, data_files)
        return spec

    def _get_data_files(self) -> "DataFiles":
        from mrfast.process_state.data_files import DataFiles

        self._data_files = self._data_files or DataFiles()
        return self._data_files

    def is_outdated(self) -> bool:
        """Whether the sources of the scope's modules, or the data read at import, have changed."""
        return any(
            module_files.read_source(path) != source for path, source in self.sources.items()
        ) or (self._data_files is not None and self._data_files.has_changed())

    def list_modules(self) -> list[str]:
        """Return the names of the scope's loaded modules. The scope must be active."""
        return list(_select_packages(sys.modules, self.packages))

    def _collect_modules(self) -> None:
        self.directories = self._list_directories()
        self.leading_path = list(takewhile(self.directories.__contains__, sys.path))
        self.packages -= _find_native_packages(_select_packages(sys.modules, self.packages))
        self._modules = _pop_packages(self.packages)

    def publish_package(self, package: str, *, only_if_importable: bool) -> None:
        module = self._modules.get(package)
        if module is None or (_active is not None and package in _active.packages):
            return
        if package in sys.modules and package not in _publishers:
            return
        spec = PathFinder.find_spec(package)
        location = module_files.get_location(get_spec(module))
        if module_files.get_location(spec) == location or not (spec or only_if_importable):
            _pop_packages({package})
            sys.modules.update(_select_packages(self._modules, {package}))
            _publishers[package] = self

    def resolve_module(self, name: str) -> ModuleType:
        """Return the module that `name` meant in this scope's job, for unpickling."""
        if (module := self._resolved.get((name, _active))) is None:
            package = name.partition(".")[0]
            with hold_lock():
                location = find_location(package, self.directories)
                # A job that imports the same file expects instances of its own classes.
                if (location is None and package not in self._modules) or (
                    _active and location == find_location(package)
                ):
                    module = import_module(name)
                else:
                    with self.activate_modules(detect_conflicts=package not in self._modules):
                        module = import_module(name)
                    self.publish_package(package, only_if_importable=False)
                self._resolved[name, _active] = module
        return module


def _set_active(scope: ImportScope | None) -> None:
    global _active
    _active = scope
    import_hooks.set_spec_finder(scope.find_spec if scope else None)


def _select_packages(modules: dict[str, ModuleType], packages: set[str]) -> dict[str, ModuleType]:
    if packages.isdisjoint(modules):
        return {}
    return {name: item for name, item in modules.copy().items() if name.split(".")[0] in packages}


def _pop_packages(packages: set[str]) -> dict[str, ModuleType]:
    return {name: sys.modules.pop(name) for name in _select_packages(sys.modules, packages)}


def _find_native_packages(modules: dict[str, ModuleType]) -> set[str]:
    """Return the packages in `modules` that contain an extension module.

    A process can load an extension module only once, so no scope owns such a package.
    """
    specs = filter(None, map(get_spec, modules.values()))
    return {spec.name.partition(".")[0] for spec in specs if (spec.origin or "").endswith(".so")}


def get_scope(token: bytes) -> ImportScope | None:
    return _scopes.get(token)


def get_active_scope() -> ImportScope | None:
    return _active


def activate_scope(scope: ImportScope | None) -> AbstractContextManager[object]:
    """Activate `scope` for the block.

    If `scope` is None, only prevent other threads from activating their scopes.
    """
    return scope.activate_modules() if scope else hold_lock()


def find_scope_in(pickled: bytes) -> ImportScope | None:
    """Return the scope that owns a loaded package whose name occurs in `pickled`."""
    for name in _active.packages if _active else ():
        if name.encode() in pickled:
            return _active
    for name in tuple(_publishers):
        if name.encode() in pickled:
            return _publishers.get(name)
    return None


def _select_scope(job_path: str, job_version: str) -> ImportScope:
    """Return the scope for the job file `job_path`.

    The scope of the last job in the same directory is reused unless that scope is outdated.
    """
    directory = os.path.dirname(os.path.realpath(job_path))
    import_hooks.reserve_standard_modules(_RESERVED_MODULES)
    with hold_lock():
        for name, publisher in list(_publishers.items()):
            if sys.modules.get(name) is not publisher._modules.get(name):
                del _publishers[name]  # the caller has deleted or replaced the module
        scope = _latest.get(directory)
        if (
            scope is None
            or scope.is_outdated()
            or (len(scope.directories) > 1 and scope.job_version != job_version)
        ):
            scope = ImportScope(os.urandom(TOKEN_BYTES), [directory], {})
        elif not scope.is_reusable:
            scope = ImportScope(scope.token, [directory], {})
        scope.job_version = job_version
        _latest[directory] = scope
        return scope


def install_scope(job_path: str) -> ImportScope:
    """Activate the scope of a job file for the rest of the process, which runs no other job."""
    import_hooks.reserve_standard_modules(_COMMAND_RESERVED_MODULES)
    scope = _select_scope(job_path, "")
    scope.install_modules()
    return scope


@contextmanager
def load_in_scope(job_path: str, job_version: str) -> Iterator[ImportScope]:
    """Activate the scope of a job file while the block executes the file."""
    with hold_lock():
        scope = _select_scope(job_path, job_version)
        with scope.activate_modules(detect_conflicts=True), share_lock_with_new_threads():
            scope.is_loading = True
            try:
                yield scope
            finally:
                scope.is_loading = False
        for package in scope.packages:
            scope.publish_package(package, only_if_importable=True)


def export_scopes(*, is_bundled: bool) -> Callable[[], None]:
    """Return a picklable function that lets another process import the job's modules.

    If `is_bundled`, that process has copies of the job's modules, and cannot access the caller's
    other files.
    """
    token = _active.token if _active else None
    if is_bundled:
        return partial(_install_exported_scopes, {}, {}, token, [], {})
    return partial(
        _install_exported_scopes,
        {scope.token: scope.directories for scope in _scopes.values()},
        {name: scope.token for name, scope in _publishers.items()},
        token,
        _active.leading_path if _active else [],
        dict(_active.sources) if _active else {},
    )


def _install_exported_scopes(
    directories: dict[bytes, list[str]],  # keyed by token
    published: dict[str, bytes],
    active_token: bytes | None,
    leading_path: list[str],
    sources: dict[str, bytes],
) -> None:
    """Recreate the exported scopes in this process.

    An active scope without directories has its modules in sys.path[0].
    """
    sys.path_importer_cache.clear()
    for token, paths in directories.items():
        ImportScope(token, paths, {})
    if active_token is None:
        for name, token in published.items():
            _publishers[name] = _scopes[token]
            scoped_packages.add(name)
            sys.path += directories[token]
    else:
        scope = ImportScope(active_token, directories.get(active_token, sys.path[:1]), sources)
        scope.leading_path = leading_path or scope.leading_path
        scope.install_modules()
