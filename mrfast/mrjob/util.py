"""The helpers of `mrjob.util` that jobs and their drivers use."""

import os
import shlex
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, chdir, contextmanager, suppress
from itertools import filterfalse
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from datetime import timedelta

_Item = TypeVar("_Item")

shlex_split = shlex.split


def cmd_line(args: Iterable[object]) -> str:
    return shlex.join(map(str, args))


def expand_path(path: str | None) -> str | None:
    return path and os.path.expanduser(os.path.expandvars(path))


def file_ext(filename: str) -> str:
    """Return the complete extension: `.tar.gz` for `a.tar.gz`."""
    return "".join(filename.lstrip(".").partition(".")[1:])


def to_lines(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Yield the lines in `chunks`, with their terminators. An empty chunk marks end of file."""
    fragments: list[bytes] = []
    for chunk in chunks:
        *line_ends, remainder = chunk.split(b"\n")
        for end in line_ends:
            yield b"".join((*fragments, end, b"\n"))
            fragments.clear()
        if remainder:
            fragments.append(remainder)
        elif fragments and not chunk:
            yield b"".join(fragments)
            fragments.clear()
    if fragments:
        yield b"".join(fragments)


def log_to_stream(
    name: str | None = None,
    stream: Any = None,
    format: str | None = None,
    level: int | None = None,
    debug: bool = False,
) -> None:
    import logging

    handler = logging.StreamHandler(stream)
    handler.setFormatter(logging.Formatter(format))
    logger = logging.getLogger(name)
    logger.addHandler(handler)
    logger.setLevel(level if level is not None else logging.DEBUG if debug else logging.INFO)


def log_to_null(name: str | None = None) -> None:
    import logging

    logging.getLogger(name).addHandler(logging.NullHandler())


def random_identifier() -> str:
    """Return 16 random hexadecimal digits."""
    return os.urandom(8).hex()


def safeeval(
    expr: str | bytes, globals: dict[str, Any] | None = None, locals: dict[str, Any] | None = None
) -> Any:
    """Call eval() with no builtins but `set` and `range`. This is not a sandbox."""
    return eval(expr, {"__builtins__": {"set": set, "range": range}, **(globals or {})}, locals)


def strip_microseconds(delta: "timedelta") -> "timedelta":
    return delta - delta.resolution * delta.microseconds


def unique(items: Iterable[_Item]) -> Iterator[_Item]:
    """Lazily yield the first occurrence of each item."""
    seen: set[_Item] = set()
    for item in filterfalse(seen.__contains__, items):
        seen.add(item)
        yield item


def which(cmd: str, path: str | None = None) -> str | None:
    import shutil

    return shutil.which(cmd, path=path)


def unarchive(archive_path: str, dest: str) -> None:
    """Extract a tar or zip file into the directory `dest`."""
    from mrfast.frontends.common.task_environment import extract_archive

    extract_archive(archive_path, dest)


def zip_dir(
    dir: str, out_path: str, filter: Callable[[str], object] | None = None, prefix: str = ""
) -> None:
    """Archive the files whose path relative to `dir` passes `filter`. Follows symbolic links."""
    import zipfile

    if not os.path.isdir(dir):
        raise NotADirectoryError(f"{dir!r} is not a directory")
    paths = (
        os.path.relpath(os.path.join(parent, name), dir)
        for parent, _, names in os.walk(dir, followlinks=True)
        for name in names
    )
    with zipfile.ZipFile(out_path, "w", zipfile.ZIP_DEFLATED) as archive:
        for path in paths:
            if filter is None or filter(path):
                archive.write(os.path.join(dir, path), os.path.join(prefix, path))


@contextmanager
def save_current_environment() -> Iterator[None]:
    saved = dict(os.environ)
    with ExitStack() as on_exit:
        on_exit.callback(os.environ.update, saved)
        on_exit.callback(os.environ.clear)
        yield


def save_cwd() -> AbstractContextManager[None]:
    return chdir(os.curdir)


def save_sys_path() -> AbstractContextManager[None]:
    return _restore_sys_attributes(path=sys.path.copy())


@contextmanager
def save_sys_std() -> Iterator[None]:
    """Restore the standard streams on exit, and flush them on entry and on exit."""
    with _restore_sys_attributes(stdin=sys.stdin, stdout=sys.stdout, stderr=sys.stderr):
        _flush_output_streams()
        yield
        _flush_output_streams()


@contextmanager
def _restore_sys_attributes(**attributes: object) -> Iterator[None]:
    try:
        yield
    finally:
        vars(sys).update(attributes)


def _flush_output_streams() -> None:
    for stream in (sys.stdout, sys.stderr):
        with suppress(AttributeError, OSError, ValueError):  # a replacement may be closed or None
            stream.flush()


def __getattr__(name: str) -> Any:
    if name != "NullHandler":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    import logging

    return logging.NullHandler
