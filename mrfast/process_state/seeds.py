"""Detects whether a job's module-level code seeds `random` or `numpy.random`."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType, ModuleType
from typing import Any

from mrfast.process_state.import_hooks import call_after_import, cancel_import_callback
from mrfast.process_state.module_files import get_library_module

# The modules that have a global generator.
RANDOM_MODULES = "random", "numpy.random"

_recorders: list["SeedRecorder"] = []


def list_random_modules() -> list[ModuleType]:
    """Return the modules in RANDOM_MODULES that are loaded."""
    return list(filter(None, map(get_library_module, RANDOM_MODULES)))


def get_global_state(module: ModuleType) -> Any:
    return module.getstate() if module.__name__ == "random" else module.get_state(legacy=False)


def set_global_state(module: ModuleType, state: Any) -> None:
    (module.setstate if module.__name__ == "random" else module.set_state)(state)


class _SeedFunction:
    """Replaces a module's `seed` while a job file loads. It pickles as the original function."""

    def __init__(self, module: ModuleType, recorder: "SeedRecorder") -> None:
        self.__wrapped__ = module.seed
        self.module = module
        self._recorder = recorder
        self.was_called = self.has_fixed_seed = False
        self.calling_modules: set[str] = set()  # the modules whose top-level code caused a call

    def __call__(self, *args: object, **kwargs: object) -> None:
        self.__wrapped__(*args, **kwargs)
        if self._recorder not in _recorders or os.getpid() != self._recorder.pid:
            # The caller is a task, or code that kept this object through `from random import seed`.
            return
        frames = [sys._getframe(1)]
        while frames[-1].f_code.co_name != "<module>" and (caller := frames[-1].f_back):
            frames.append(caller)
        self.calling_modules.add(frames[-1].f_globals.get("__name__", ""))
        self.was_called = True
        seed = args[0] if args else kwargs.get("a", kwargs.get("seed"))
        self.has_fixed_seed = seed is not None and not self._recorder.is_volatile(seed, frames)

    def __reduce__(self) -> tuple[object, ...]:
        return getattr, (self.module, "seed")


class SeedRecorder:
    def __init__(self) -> None:
        self.pid = os.getpid()
        self._functions: list[_SeedFunction] = []
        self._volatility_cache: dict[
            object, bool
        ] = {}  # by call stack, since a loop may seed often
        self._caller_states = {
            module.__name__: get_global_state(module) for module in list_random_modules()
        }

    def get_seeded_states(self) -> dict[str, Any]:
        """Return the current state of each generator with a fixed seed, by module name."""
        seeded = (function.module for function in self._functions if function.has_fixed_seed)
        return {module.__name__: get_global_state(module) for module in seeded}

    def is_volatile(self, seed: object, frames: list[FrameType]) -> bool:
        """Whether `seed` is volatile. `frames` is the call stack of the seed() call."""
        from mrfast.process_state.seed_origins import SeedOrigins, list_arguments

        stack = tuple((frame.f_code.co_filename, frame.f_lineno) for frame in frames)
        if stack not in self._volatility_cache:
            origins = SeedOrigins(path for path, _ in stack)
            calls = (call for location in stack for call in origins.list_calls(*location))
            self._volatility_cache[stack] = origins.is_volatile(
                [argument for call in calls for argument in list_arguments(call)],
                seed,
                counts_draws=not self.get_seeded_states(),
            )
        return self._volatility_cache[stack]

    def list_seeding_modules(self) -> list[str]:
        return [name for function in self._functions for name in function.calling_modules]

    def wrap_seed(self, module: ModuleType) -> None:
        self._functions.append(function := _SeedFunction(module, self))
        vars(module)["seed"] = function

    def restore_generators(self) -> None:
        for function in self._functions:
            module = function.module
            vars(module)["seed"] = function.__wrapped__
            if function.was_called and module.__name__ in self._caller_states:
                set_global_state(module, self._caller_states[module.__name__])
            elif function.was_called:
                module.seed()


@contextmanager
def record_seeds() -> Iterator[SeedRecorder]:
    """Record the block's calls of `seed`, and undo their effect on the caller afterwards."""
    recorder = SeedRecorder()
    _recorders.append(recorder)
    try:
        for name in RANDOM_MODULES:
            call_after_import(name, recorder.wrap_seed)
        yield recorder
    finally:
        _recorders.remove(recorder)
        for name in RANDOM_MODULES:
            cancel_import_callback(name)
        recorder.restore_generators()


def get_recorded_states() -> dict[str, Any]:
    """Return the seeded states of a script that starts its job while it is still executing."""
    return _recorders[-1].get_seeded_states() if _recorders else {}
