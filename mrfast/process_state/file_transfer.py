"""Passes writable files and logging handlers to tasks that the fork server starts.

A file is passed as a descriptor, so tasks share it with the caller as they would after a fork.
"""

import builtins
import gc
import io
import os
import pickle
import sys
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from types import ModuleType
from typing import Any, NamedTuple

from mrfast.process_state import open_files
from mrfast.process_state.import_hooks import call_after_import
from mrfast.process_state.module_files import get_loaded_location

_DIALECT_FIELDS = (
    "delimiter",
    "doublequote",
    "escapechar",
    "lineterminator",
    "quotechar",
    "quoting",
    "skipinitialspace",
)

# In a task: the descriptors that came with the job, and the files that have been opened on them.
received_descriptors: list[int] = []
_received_files: list[object] = []


def is_writable_file(item: object) -> bool:
    """Whether `item` is what open() returns for writing, other than stdout or stderr."""
    if type(item) not in (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom, io.FileIO):
        return False
    file: Any = item
    if file is sys.stdout or file is sys.stderr or file.closed or not file.writable():
        return False
    return type(_get_raw_file(file)) is io.FileIO


def _get_raw_file(file: Any) -> Any:
    binary = getattr(file, "buffer", file)
    return getattr(binary, "raw", binary)


class FileHandle:
    """A duplicate of a writable file's descriptor, which outlives the caller's close()."""

    def __init__(self, file: Any) -> None:
        file.flush()
        self.descriptor = os.dup(file.fileno())
        weakref.finalize(self, os.close, self.descriptor)
        is_text = isinstance(file, io.TextIOWrapper)
        self._options: dict[str, Any] = {
            "mode": ("r+" if file.readable() else "w") + ("" if is_text else "b")
        }
        if is_text:
            buffering = 1 if file.line_buffering else -1
            self._options.update(encoding=file.encoding, errors=file.errors, buffering=buffering)
        self.name = file.name
        self._needs_private_offset = open_files.is_positioned_for_reading(self.descriptor)

    def write(self, data: object) -> int:
        """Exists because csv.writer requires `write` on the handle in a snapshot.

        Only tasks write.
        """
        raise io.UnsupportedOperation(f"{self.name} is writable only in a task")

    def reduce_to_index(self, index: int) -> tuple[object, ...]:
        """Return a reduce value that opens `received_descriptors[index]`."""
        return open_received_file, (index, self._options, self.name, self._needs_private_offset)


def open_received_file(
    index: int, options: dict[str, Any], name: str, needs_private_offset: bool
) -> Any:
    if needs_private_offset:
        open_files.unshare_offset(received_descriptors[index])
    file = open(received_descriptors[index], **options)  # noqa: SIM115
    _get_raw_file(file).name = name
    _received_files.append(file)
    return file


def list_module_files(module_names: Iterable[str]) -> list[FileHandle]:
    """Return handles of the writable files in the globals of the user modules in `module_names`."""
    modules = [sys.modules[name] for name in module_names if get_loaded_location(name)]
    values = (value for module in modules for value in list(vars(module).values()))
    return [FileHandle(value) for value in values if is_writable_file(value)]


@contextmanager
def redirect_reopened_files() -> Iterator[None]:
    """Prevent modules that a task imports again from truncating or rewriting the caller's files.

    Within the block, opening a received file for writing opens the null device. Afterwards the
    file object refers to the received descriptor.
    """
    original_open = builtins.open
    reopened: list[tuple[Any, int]] = []

    def open_file(file: Any, mode: str = "r", *args: Any, **kwargs: Any) -> Any:
        if "r" not in mode and not isinstance(file, int) and os.path.isfile(file):
            for descriptor in received_descriptors:
                if os.path.samestat(os.stat(file), os.fstat(descriptor)):
                    stream = original_open(os.devnull, mode.replace("x", "w"), *args, **kwargs)
                    _get_raw_file(stream).name = os.fspath(file)
                    reopened.append((stream, descriptor))
                    return stream
        return original_open(file, mode, *args, **kwargs)

    if received_descriptors:
        vars(builtins)["open"] = vars(io)["open"] = open_file
    try:
        yield
    finally:
        vars(builtins)["open"] = vars(io)["open"] = original_open
    for stream, descriptor in reopened:
        if not stream.closed:
            stream.flush()
            os.dup2(descriptor, stream.fileno(), inheritable=False)


def reduce_csv_writer(writer: Any) -> tuple[object, ...]:
    import csv

    # A writer has no attribute for its file, but refers to the file's bound `write` method.
    methods = (item for item in gc.get_referents(writer) if hasattr(item, "__self__"))
    if (method := next(methods, None)) is None:
        raise pickle.PicklingError("cannot find the file of a csv.writer")
    dialect = {name: getattr(writer.dialect, name) for name in _DIALECT_FIELDS}
    return partial(csv.writer, **dialect), (method.__self__,)


class LoggerConfiguration(NamedTuple):
    name: str
    level: int
    propagate: bool
    handlers: list[tuple[object, int, bytes]]  # each handler's stream, level and pickled formatter


def capture_loggers() -> list[LoggerConfiguration]:
    """Describe the levels of the loggers, and their standard stream and file handlers."""
    if (logging := sys.modules.get("logging")) is None:
        return []
    configurations = []
    for logger in (logging.root, *logging.root.manager.loggerDict.copy().values()):
        if not isinstance(logger, logging.Logger):
            continue
        handlers = []
        for handler in logger.handlers:
            stream = getattr(handler, "stream", None)
            is_standard = type(handler).__module__ in ("logging", "logging.handlers")
            is_transferable = stream in (sys.stdout, sys.stderr) or is_writable_file(stream)
            if is_standard and is_transferable and not handler.filters:
                with suppress(pickle.PicklingError, AttributeError, TypeError):
                    handlers.append((stream, handler.level, pickle.dumps(handler.formatter)))
        if handlers or logger.level:
            name = "" if logger is logging.root else logger.name
            configurations.append(
                LoggerConfiguration(name, logger.level, logger.propagate, handlers)
            )
    return configurations


def configure_loggers(configurations: list[LoggerConfiguration]) -> None:
    """Apply `configurations` in a task, if and when it imports `logging`."""

    def apply_configurations(logging: ModuleType) -> None:
        for name, level, propagate, handlers in configurations:
            logger = logging.getLogger(name)
            logger.setLevel(level)
            if handlers:  # replaces the handlers that the job's imports have added
                logger.handlers, logger.propagate = [], propagate
            for stream, handler_level, formatter in handlers:
                handler = logging.StreamHandler(stream)
                handler.setLevel(handler_level)
                # Unpickling fails if the formatter's class is defined in the caller's script.
                with suppress(ImportError, AttributeError):
                    handler.setFormatter(pickle.loads(formatter))
                logger.addHandler(handler)

    call_after_import("logging", apply_configurations)
