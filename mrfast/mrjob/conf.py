"""Helpers that scripts use to extend the results of `jobconf()` and `files()`."""

import glob
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from mrfast.mrjob.util import expand_path, shlex_split


def combine_dicts(*dicts: Mapping[Any, Any] | None) -> dict[Any, Any]:
    """Merge `dicts`; a later value overrides an earlier one. None is treated as empty."""
    return {key: value for mapping in dicts for key, value in (mapping or {}).items()}


def combine_lists(*lists: Any) -> list[Any]:
    """Concatenate `lists`. None is treated as empty, and any other non-sequence as one item."""
    combined: list[Any] = []
    for items in lists:
        if hasattr(items, "__iter__") and not isinstance(items, str | bytes | dict):
            combined += items
        elif items is not None:
            combined.append(items)
    return combined


def combine_values(*values: Any) -> Any:
    """Return the last value that is not None."""
    return next((value for value in reversed(values) if value is not None), None)


def combine_cmds(*cmds: str | Iterable[str] | None) -> list[str] | None:
    """Return the last command as a list of arguments."""
    command = combine_values(*cmds)
    if isinstance(command, str):
        return shlex_split(command)
    return None if command is None else list(command)


def combine_envs(*envs: Mapping[str, str] | None) -> dict[str, str]:
    """As combine_dicts, but a later value of a variable named *PATH is prepended."""
    combined: dict[str, str] = {}
    for name, value in (item for env in envs for item in (env or {}).items()):
        previous = name.endswith("PATH") and combined.get(name)
        combined[name] = f"{value}:{previous}" if previous else value
    return combined


combine_local_envs = combine_envs  # the local path separator is ":" too


def combine_jobconfs(*jobconfs: Mapping[str, Any] | None) -> dict[str, str]:
    """As combine_dicts, with the values formatted as Java strings. None removes a property."""
    return {
        name: str(value).lower() if isinstance(value, bool) else str(value)
        for name, value in combine_dicts(*jobconfs).items()
        if value is not None
    }


def combine_paths(*paths: str | None) -> str | None:
    return expand_path(combine_values(*paths))


def combine_path_lists(*path_seqs: Any) -> list[str]:
    """As combine_lists, with `~`, variables and globs expanded. An unmatched glob is kept."""
    patterns = [expand_path(path) or "" for path in combine_lists(*path_seqs)]
    return [path for pattern in patterns for path in sorted(glob.glob(pattern)) or [pattern]]


def combine_opts(
    combiners: Mapping[str, Callable[..., Any]], *opts_list: Mapping[str, Any] | None
) -> dict[str, Any]:
    """Combine each option's values with its function in `combiners`, or with combine_values."""
    return {
        name: (combiners.get(name) or combine_values)(
            *(options[name] for options in opts_list if options and name in options)
        )
        for name in combine_dicts(*opts_list)
    }
