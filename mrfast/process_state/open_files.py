"""Gives the job's open files in a task the behavior that they have in a Python process.

The caller flushes its files before each fork, so no buffered data is inherited and written twice.
The task flushes them again when it ends, and closes the files that it opened itself. Finding file
objects requires a scan of the heap, which is skipped unless a writable descriptor is open.
"""

import atexit
import fcntl
import gc
import io
import os
import stat
import sys
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from typing import Any

# Classes that buffer data for a file but are not io classes. The keys are module names, and outer
# wrappers come first.
_WRAPPER_CLASSES = {"logging": "Handler", "shelve": "Shelf", "zipfile": "ZipFile"}
_COMPRESSOR_CLASSES = {
    "gzip": "GzipFile",
    "bz2": "BZ2File",
    "lzma": "LZMAFile",
    "compression.zstd": "ZstdFile",
}
# The built-in classes are only virtual subclasses of io.IOBase, so its __subclasses__() omits them.
_IO_CLASSES = (
    io.TextIOWrapper,
    io.BufferedWriter,
    io.BufferedRandom,
    io.BufferedRWPair,
    io.FileIO,
    io.BytesIO,
    io.StringIO,
    io.IOBase,
)
_COPY_BYTES = 1 << 20

# These are mrfast's own writable descriptors, which do not require a scan of the heap.
internal_descriptors: set[int] = set()


def _list_descriptors() -> Iterator[tuple[int, int]]:
    """Yield the number and flags of each open descriptor except stdin, stdout and stderr."""
    for descriptor in map(int, os.listdir("/proc/self/fd")):
        if descriptor > 2 and descriptor not in internal_descriptors:
            try:
                flags = fcntl.fcntl(descriptor, fcntl.F_GETFL)
            except OSError:  # the descriptor of listdir() itself is already closed
                continue
            yield descriptor, flags


def _has_writable_descriptor() -> bool:
    return any(
        stat.S_IFMT(os.fstat(descriptor).st_mode) in (stat.S_IFREG, stat.S_IFIFO, stat.S_IFCHR)
        for descriptor, flags in _list_descriptors()
        if flags & (os.O_WRONLY | os.O_RDWR)
    )


def _get_loaded_classes(names: dict[str, str]) -> tuple[type, ...]:
    classes = (getattr(sys.modules.get(module), name, None) for module, name in names.items())
    return tuple(filter(None, classes))


def _find_writers() -> list[Any]:
    """Return the open writers among the objects that are not frozen, outermost first."""
    layers: tuple[type | tuple[type, ...], ...] = (
        *_get_loaded_classes(_WRAPPER_CLASSES),
        io.TextIOWrapper,
        _get_loaded_classes(_COMPRESSOR_CLASSES),
    )
    classes: set[type] = set()
    pending = [*_IO_CLASSES, *_get_loaded_classes(_WRAPPER_CLASSES)]
    while pending:
        classes.add(cls := pending.pop())
        pending += type.__subclasses__(cls)
    classes -= {io.BytesIO, io.StringIO, io.FileIO}
    objects = gc.get_objects()
    try:
        matches = [item for item in objects if type(item) in classes]
    except TypeError:  # a metaclass has made a class unhashable
        class_ids = set(map(id, classes))
        matches = [item for item in objects if id(type(item)) in class_ids]

    def get_depth(writer: object) -> int:
        depths = (depth for depth, layer in enumerate(layers) if isinstance(writer, layer))
        return next(depths, len(layers) + isinstance(writer, io.BufferedWriter | io.BufferedRandom))

    return sorted(filter(_is_open_writer, matches), key=get_depth)


def _is_open_writer(item: Any) -> bool:
    with suppress(Exception):  # the stream is detached, or its constructor failed
        return not isinstance(item, _IO_CLASSES) or (not item.closed and item.writable())
    return False


def _is_standard_stream(writer: Any) -> bool:
    with suppress(AttributeError, OSError, ValueError):  # the writer has no descriptor
        return writer.fileno() in (1, 2)
    return False


def _call_writer(writer: Any, method: str) -> None:
    if _is_open_writer(writer) and hasattr(writer, method):
        try:
            getattr(writer, method)()
        except OSError as error:
            error.filename = error.filename or getattr(writer, "name", None)
            raise
        except ValueError:  # the underlying file has been closed
            return


def is_positioned_for_reading(descriptor: int) -> bool:
    """Whether each task needs its own file offset for `descriptor`.

    Writing tasks share one offset, so that they append.
    """
    flags, status = fcntl.fcntl(descriptor, fcntl.F_GETFL), os.fstat(descriptor)
    if flags & (os.O_WRONLY | os.O_PATH) or not stat.S_ISREG(status.st_mode):
        return False
    return not flags & os.O_RDWR or os.lseek(descriptor, 0, os.SEEK_CUR) < status.st_size


def unshare_offset(descriptor: int) -> None:
    with suppress(OSError):  # the descriptor is closed, or the file's permissions have changed
        flags = fcntl.fcntl(descriptor, fcntl.F_GETFL) & (os.O_ACCMODE | os.O_APPEND)
        offset = os.lseek(descriptor, 0, os.SEEK_CUR)
        copy = os.open(f"/proc/self/fd/{descriptor}", flags)
        os.lseek(copy, offset, os.SEEK_SET)
        os.dup2(copy, descriptor, inheritable=os.get_inheritable(descriptor))
        os.close(copy)


class InheritedFiles:
    """The files that are open in the caller when it forks the first task of a job.

    Tasks cannot share a compressor's state, so their writes to a compressed file go to a spool
    file in `spool_directory`, which the caller copies into its own file object.
    """

    def __init__(self, spool_directory: str) -> None:
        self._spool_directory = spool_directory
        self._writers = _find_writers() if _has_writable_descriptor() else []
        compressors = _get_loaded_classes(_COMPRESSOR_CLASSES)
        self._compressors: list[Any] = [w for w in self._writers if isinstance(w, compressors)]
        self._writers = [w for w in self._writers if not isinstance(w, compressors)]
        self._compressor_offsets: list[int] = []
        self.flush_before_fork()
        self._read_descriptors = [
            fd for fd, _ in _list_descriptors() if is_positioned_for_reading(fd)
        ]

    def flush_before_fork(self) -> None:
        for writer in self._writers:
            # A flush error in one of the caller's files does not fail the job; tasks skip that
            # file.
            try:
                _call_writer(writer, "flush")
            except Exception:
                self._writers = [other for other in self._writers if other is not writer]

    def _get_spool_path(self, pid: int, index: int) -> str:
        return os.path.join(self._spool_directory, f"spool-{pid}-{index}")

    def attach_to_task(self) -> None:
        for descriptor in self._read_descriptors:
            unshare_offset(descriptor)
        for index, compressor in enumerate(self._compressors):
            self._compressor_offsets.append(-1 if compressor.closed else compressor.tell())
            if not compressor.closed:
                spool = open(self._get_spool_path(os.getpid(), index), "wb")  # noqa: SIM115
                vars(compressor).update(write=spool.write, flush=spool.flush, close=spool.flush)

    def flush_in_task(self) -> None:
        for writer in self._writers:
            _call_writer(writer, "flush")

    def check_compressors(self) -> None:
        for compressor, offset in zip(self._compressors, self._compressor_offsets, strict=True):
            if offset >= 0 and compressor.tell() != offset:
                raise OSError(
                    f"a task wrote to {compressor!r} through a method that was bound before the"
                    " task started; call write() on the file object"
                )

    def copy_spools(self, pid: int) -> None:
        """Append what the task `pid` wrote to the caller's compressed files."""
        for index, compressor in enumerate(self._compressors):
            with suppress(FileNotFoundError), open(self._get_spool_path(pid, index), "rb") as spool:
                os.unlink(spool.name)
                while chunk := spool.read(_COPY_BYTES):
                    compressor.write(chunk)


def initialize_task_files(inherited: InheritedFiles | None, event_pipe: int) -> None:
    """Set up the files of a new worker process, after its parent's objects have been frozen."""
    atexit._clear()  # the parent runs its own handlers
    internal_descriptors.add(event_pipe)
    if inherited is not None:
        inherited.attach_to_task()


def finalize_task_files(inherited: InheritedFiles | None) -> None:
    """Run the atexit handlers and close files, as the interpreter does. Raise if a write fails."""
    atexit._run_exitfuncs()
    if inherited is None:
        return close_writers()
    try:
        inherited.flush_in_task()
        inherited.check_compressors()
    finally:
        close_writers()
    return inherited.flush_in_task()  # a writer that the task opened may wrap an inherited file


def close_writers() -> None:
    """Close each writer that is not frozen, even if an earlier one fails."""
    with ExitStack() as stack:
        for writer in reversed(_find_writers()) if _has_writable_descriptor() else ():
            if not _is_standard_stream(writer):
                stack.callback(_call_writer, writer, "close")
            stack.callback(_call_writer, writer, "flush")
