"""Records the files and environment variables that a job's modules read while they are imported.

An audit hook would observe more reads, but a hook cannot be removed and slows every call of id().
So `open` is wrapped, and string constants approximate the paths that native code or a listing
reads.
"""

import builtins
import io
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from types import CodeType
from typing import Any

from mrfast.process_state.code_objects import walk_code
from mrfast.process_state.module_files import is_library_path

# Longer constants are not treated as paths or variable names.
_MAX_CONSTANT_LENGTH = 255
_VIRTUAL_DIRECTORIES = "/dev/", "/proc/", "/sys/"


class _OpenFunction:
    """Replaces `open`.

    Unlike a Python function, an instance is not bound as a method in a class body.
    """

    def __init__(self, listener: Callable[[str, str], None]) -> None:
        self.__wrapped__: Callable[..., Any] = builtins.open
        self.listener: Callable[[str, str], None] | None = listener

    def __call__(self, file: Any, mode: str = "r", *args: Any, **kwargs: Any) -> Any:
        if self.listener is not None and isinstance(file, str | bytes | os.PathLike):
            self.listener(os.fsdecode(file), mode)
        return self.__wrapped__(file, mode, *args, **kwargs)

    def __reduce__(self) -> tuple[object, ...]:
        return getattr, (builtins, "open")


class DataFiles:
    def __init__(self) -> None:
        # Relative paths stay relative, so that another working directory counts as a change.
        self._signatures: dict[str, object] = {}
        self._written_paths: set[str] = set()
        self._variables: dict[str, str | None] = {}

    @contextmanager
    def record_reads(self, code: CodeType) -> Iterator[None]:
        """Record the reads of the `with` block, which executes the module code `code`."""
        self._add_constants(code)
        function, io_open = _OpenFunction(self._add_opened_file), io.open
        vars(builtins)["open"] = vars(io)["open"] = function
        try:
            yield
        finally:
            function.listener = None
            vars(builtins)["open"], vars(io)["open"] = function.__wrapped__, io_open

    def _add_constants(self, code: CodeType) -> None:
        codes = list(walk_code(code))
        reads_environment = any({"environ", "getenv"} & {*nested.co_names} for nested in codes)
        for text in {item for nested in codes for item in nested.co_consts if type(item) is str}:
            if len(text) > _MAX_CONSTANT_LENGTH or not text.isprintable():
                continue
            if reads_environment:
                self._variables.setdefault(text, os.environ.get(text))
            path = os.path.dirname(text.partition("*")[0]) if "*" in text else text
            if path.strip("./"):
                for candidate in (path, os.path.join(os.path.dirname(code.co_filename), path)):
                    if os.path.exists(candidate):
                        self._add_path(candidate)

    def _add_opened_file(self, path: str, mode: str) -> None:
        if "r" in mode:
            self._add_path(path)
        else:
            self._written_paths.add(os.path.abspath(path))

    def _add_path(self, path: str) -> None:
        if not is_library_path(path) and not path.startswith(_VIRTUAL_DIRECTORIES):
            self._signatures.setdefault(path, _read_signature(path))

    def has_changed(self) -> bool:
        return any(os.environ.get(name) != value for name, value in self._variables.items()) or any(
            _read_signature(path) != signature
            for path, signature in self._signatures.items()
            if os.path.abspath(path) not in self._written_paths
        )


def _read_signature(path: str) -> object:
    with suppress(OSError, ValueError):
        status = os.stat(path)
        return status.st_dev, status.st_ino, status.st_size, status.st_ctime_ns
    return None
