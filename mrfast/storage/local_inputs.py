"""Expands local paths, directories and globs into input files, with one stat() call per file."""

import os
import stat
from collections.abc import Iterator

from mrfast.errors import UsageError
from mrfast.storage.file_system import FileStatus, is_hidden

_READABLE_BY_ALL = stat.S_IRUSR | stat.S_IRGRP | stat.S_IROTH

# The identities of the directories that are being traversed.
_Ancestors = tuple[tuple[int, int], ...]


def find_files(pattern: str) -> Iterator[FileStatus]:
    working_directory = os.getcwd()
    if not os.path.lexists(pattern):
        pattern = os.path.expanduser(pattern)
    if os.path.lexists(pattern) or not any(wildcard in pattern for wildcard in "*?["):
        yield from walk_files(pattern, working_directory)
        return
    matches = sorted(set(_match_pattern(pattern)))
    if not is_hidden(os.path.basename(pattern)):
        matches = [match for match in matches if not is_hidden(match.rpartition("/")[2])]
    if "**" in pattern:  # the files of these directories are matches too
        matches = [match for match in matches if not os.path.isdir(match)]
    if not matches:
        raise UsageError(f"no input file matches {pattern}")
    for match in matches:
        yield from walk_files(match, working_directory)


def walk_files(name: str, working_directory: str) -> Iterator[FileStatus]:
    """Yield the file or pipe `name`, or the files below the directory `name`."""
    # Concatenation is several times faster than os.path.join(), which matters for a glob with many
    # matches.
    path = name if name.startswith("/") else f"{working_directory.removesuffix('/')}/{name}"
    status = os.stat(name)
    if stat.S_ISDIR(status.st_mode):
        yield from _walk_directory(name, path, _extend_ancestors((), name, status))
        return
    if stat.S_ISREG(status.st_mode):
        _check_readable(name, status)
    yield _make_file_status(name, path, status)


def get_stdin_status() -> FileStatus:
    """Return stdin as a regular file if it is a file at offset 0, or else as a stream."""
    try:
        status = os.fstat(0)
    except OSError as error:
        raise UsageError(f"cannot read stdin: {error.strerror}") from None
    if stat.S_ISREG(status.st_mode) and os.lseek(0, 0, os.SEEK_CUR) == 0:
        file = _make_file_status("stdin", "/dev/stdin", status)
        if not file.is_stream:
            return file
    return FileStatus("stdin", "", 0, get_identity(status), 0, is_stream=True)


def get_identity(status: os.stat_result) -> tuple[int, int]:
    return status.st_dev, status.st_ino


def has_status(path: str, size: int, inode: int, mtime_ns: int) -> bool:
    """Return whether `path` exists and has this `size`, `inode` and `mtime_ns`."""
    try:
        status = os.stat(path)
    except OSError:
        return False
    return (status.st_size, status.st_ino, status.st_mtime_ns) == (size, inode, mtime_ns)


def _walk_directory(name: str, path: str, ancestors: _Ancestors) -> Iterator[FileStatus]:
    name_prefix, path_prefix = os.path.join(name, ""), os.path.join(path, "")
    for child in sorted(os.listdir(name_prefix)):
        if is_hidden(child):
            continue
        status = os.stat(child_name := name_prefix + child)
        if stat.S_ISREG(status.st_mode):
            _check_readable(child_name, status)
            yield _make_file_status(child_name, path_prefix + child, status)
        elif stat.S_ISDIR(status.st_mode):
            child_ancestors = _extend_ancestors(ancestors, child_name, status)
            yield from _walk_directory(child_name, path_prefix + child, child_ancestors)
        else:
            raise UsageError(
                f"the input {child_name} is not a regular file; to read a pipe, pass its own path"
                " instead of its directory"
            )


def _check_readable(name: str, status: os.stat_result) -> None:
    """Report an unreadable file before any task starts.

    Only open() applies all permission rules.
    """
    if status.st_mode & _READABLE_BY_ALL != _READABLE_BY_ALL:
        os.close(os.open(name, os.O_RDONLY))


def _make_file_status(name: str, path: str, status: os.stat_result) -> FileStatus:
    size, identity, mtime_ns = status.st_size, (status.st_dev, status.st_ino), status.st_mtime_ns
    if stat.S_ISREG(status.st_mode):
        if not path.startswith(("/dev/", "/proc/", "/sys/")):
            return FileStatus(name, path, size, identity, mtime_ns, False)
        # /dev/fd/3 is another file in a task's process, and procfs and sysfs report no sizes.
        real_path = os.path.realpath(path)
        is_virtual = real_path.startswith(("/proc/", "/sys/"))
        if not is_virtual and has_status(real_path, size, status.st_ino, mtime_ns):
            return FileStatus(name, real_path, size, identity, mtime_ns, is_stream=False)
    return FileStatus(name, path, 0, identity, mtime_ns, is_stream=True)


def _match_pattern(pattern: str) -> Iterator[str]:
    """Match `pattern` like glob.glob(recursive=True).

    glob itself is not used, since it follows a symlink cycle up to the kernel's limit.
    """
    import glob

    components = pattern.split("/")
    if "**" not in components:
        yield from glob.iglob(pattern)
        return
    index = components.index("**")
    prefix = "/".join([*components[:index], ""])
    remainder = "/".join(components[index + 1 :] or ["*"])
    for root in glob.iglob(prefix) if prefix else [""]:
        for directory in _list_directories(root, ()):
            yield from _match_pattern(glob.escape(directory) + remainder)


def _list_directories(directory: str, ancestors: _Ancestors) -> Iterator[str]:
    """Yield `directory`, which is empty or ends with a slash, and the directories below it."""
    ancestors = _extend_ancestors(ancestors, directory.rstrip("/"), os.stat(directory or "."))
    yield directory
    with os.scandir(directory or ".") as entries:
        names = [entry.name for entry in entries if entry.name[0] != "." and entry.is_dir()]
    for name in names:
        yield from _list_directories(f"{directory}{name}/", ancestors)


def _extend_ancestors(ancestors: _Ancestors, name: str, status: os.stat_result) -> _Ancestors:
    """Append the directory `name` to `ancestors`.

    If the directory is its own ancestor, report the symlink in `name`.
    """
    if (identity := get_identity(status)) not in ancestors:
        return (*ancestors, identity)
    link = name
    while os.path.dirname(link) != link and not os.path.islink(link):
        link = os.path.dirname(link)
    raise UsageError(f"the input {link or name} is a symlink to one of its parent directories")
