"""Makes `import mrjob` resolve to `mrfast.mrjob`, in a process that runs a script unchanged."""

import importlib
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType

SUBMODULES = ("cat", "compat", "conf", "job", "parse", "protocol", "py2", "step", "util")
_MODULES = {f"mrjob.{name}" for name in SUBMODULES}


class _Finder:
    """Resolves each `mrjob` submodule to its `mrfast.mrjob` equivalent on first import."""

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in _MODULES else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = importlib.import_module(f"mrfast.{module.__name__}")


def create_submodule_getter(package_name: str) -> Callable[[str], ModuleType]:
    """Return a `__getattr__` for the package, which imports a submodule on first access.

    Importing mrjob's own `mrjob.job` loads all of SUBMODULES, and scripts rely on that.
    """

    def get_submodule(name: str) -> ModuleType:
        if name not in SUBMODULES:
            raise AttributeError(f"module {package_name!r} has no attribute {name!r}")
        return importlib.import_module(f"{package_name}.{name}")

    return get_submodule


def install_aliases() -> None:
    if _is_installed():
        return
    package = sys.modules["mrjob"] = ModuleType("mrjob")
    # An installed mrjob provides the modules that mrfast does not replace, such as its examples.
    installed_spec = PathFinder.find_spec("mrjob")
    package.__path__ = (
        list(installed_spec.submodule_search_locations or ()) if installed_spec else []
    )
    package.__spec__ = ModuleSpec("mrjob", None)
    package.__spec__.submodule_search_locations = package.__path__
    vars(package).update(__version__="0.7.4", __getattr__=create_submodule_getter("mrjob"))
    sys.meta_path.insert(0, _Finder())


def _is_installed() -> bool:
    return any(isinstance(finder, _Finder) for finder in sys.meta_path)


class AliasInstaller:
    """Unpickling this installs the aliases, if they were installed where it was pickled."""

    def __reduce__(self) -> tuple[object, ...]:
        return install_aliases if _is_installed() else AliasInstaller, ()
