"""Resolves `-input` values to paths with Hadoop's glob rules, for local paths and URLs.

Each path component is matched against a directory listing, so `**` equals `*` and a component
matches an entry at most once. Only a `{...}` group that contains a slash is expanded beforehand.
"""

import os
import posixpath
import re
from collections.abc import Iterator, Sequence

from mrfast.errors import UsageError
from mrfast.storage import get_file_system, list_directory
from mrfast.storage.file_system import DirectoryEntry, is_hidden

_ESCAPE = re.compile(r"\\(.)", re.DOTALL)
# One character, or one escape sequence.
_TOKEN = re.compile(r"\\?.", re.DOTALL)
_WILDCARDS = frozenset("*?[{")


def split_paths(paths: str) -> list[str]:
    """Split `paths` at the commas that are outside `{...}`."""
    return [path for path in _split_alternatives(paths) if path]


def resolve_glob(pattern: str) -> Sequence[str | DirectoryEntry]:
    """Return the sorted paths that `pattern` matches. Raises UsageError if there are none.

    A match is returned as its DirectoryEntry, which saves a remote request for its metadata.
    """
    if _WILDCARDS.isdisjoint(pattern) and "\\" not in pattern:
        return [pattern]
    try:
        if pattern.startswith(("http://", "https://")):
            # HTTP has no directory listing, and `?` starts a query.
            return list(_expand_groups(pattern, separator=","))
        matches = [
            entry
            for flat_pattern in _expand_groups(os.path.expanduser(pattern), separator="/")
            for entry in _find_matches(flat_pattern)
            if not is_hidden(entry.name)
        ]
    except re.error as error:
        raise UsageError(f"-input {pattern} is not a valid glob: {error.msg}") from None
    except OSError as error:
        raise UsageError(f"cannot list the input {error.filename}: {error.strerror}") from None
    if not matches:
        raise UsageError(f"no input file matches {pattern}")
    return sorted(matches, key=os.fspath)


def _split_alternatives(text: str) -> list[str]:
    alternatives, depth = [""], 0
    for token in _TOKEN.findall(text):
        depth = max(0, depth + (token == "{") - (token == "}"))
        if token == "," and depth == 0:
            alternatives.append("")
        else:
            alternatives[-1] += token
    return alternatives


def _expand_groups(pattern: str, separator: str) -> Iterator[str]:
    """Yield `pattern` once for each alternative of the groups that contain `separator`."""
    depth = start = 0
    for token in _TOKEN.finditer(pattern):
        if token[0] == "{":
            start = start if depth else token.start()
            depth += 1
        elif token[0] == "}" and depth:
            depth -= 1
            if depth == 0 and separator in (body := pattern[start + 1 : token.start()]):
                for alternative in _split_alternatives(body):
                    # Hadoop removes one level of escapes here.
                    middle = _remove_escapes(alternative)
                    expanded = pattern[:start] + middle + pattern[token.end() :]
                    yield from _expand_groups(expanded, separator)
                return
    yield pattern


def _remove_escapes(text: str) -> str:
    return _ESCAPE.sub(r"\1", text)


def _find_matches(pattern: str) -> list[DirectoryEntry]:
    root, pattern = get_file_system(pattern).split_root(pattern)
    *parents, name = posixpath.normpath(pattern).lstrip("/").split("/")
    directories = [root]
    for component in parents:
        if _WILDCARDS.isdisjoint(_TOKEN.findall(component)):
            directories = [posixpath.join(path, _remove_escapes(component)) for path in directories]
        else:
            entries = _match_component(directories, component)
            directories = [entry.path for entry in entries if entry.is_directory]
    return _match_component(directories, name)


def _match_component(directories: list[str], component: str) -> list[DirectoryEntry]:
    regex = _compile_component(component)
    matches = []
    for directory in directories:
        try:
            entries = list_directory(directory or os.curdir)
        except (FileNotFoundError, NotADirectoryError):
            continue
        matches += [
            entry if directory else entry._replace(path=entry.name)
            for entry in entries
            if regex.fullmatch(entry.name)
        ]
    return matches


def _compile_component(component: str) -> re.Pattern[str]:
    r"""Compile one path `component` of a glob.

    Hadoop passes character classes and escapes to its regex engine, so `[^a]` and `\d*` work.
    """
    tokens = _TOKEN.findall(component)
    if tokens[-1:] == ["\\"]:
        raise re.error("a backslash has no character to escape")
    if _WILDCARDS.isdisjoint(tokens):
        return re.compile(re.escape(_remove_escapes(component)))
    source, depth, in_class = "", 0, False
    for previous, token in zip(["", *tokens], tokens, strict=False):
        match token:
            case "*":
                source += ".*"
            case "?":
                source += "."
            case "{":
                source, depth = source + "(?:", depth + 1
            case "," if depth:
                source += "|"
            case "}" if depth:
                source, depth = source + ")", depth - 1
            case "[" if in_class:
                raise re.error("a character class contains an unescaped [")
            case "[" | "]":
                source, in_class = source + token, token == "["
            case "!" | "^" if previous == "[":
                source += "^"
            case _:
                source += token if token == "-" or len(token) == 2 else re.escape(token)
    if depth or in_class:
        raise re.error(f"a {'{' if depth else '['} is not closed")
    return re.compile(source, re.DOTALL | re.ASCII)
