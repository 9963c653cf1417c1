"""Reads `jobconf` by a property's old or new name, and compares Hadoop versions."""

import os
import re
from collections.abc import Mapping
from typing import Any, TypeVar

from mrfast.frontends.common.properties import get_all_names, get_current_name, to_variable_name

_Value = TypeVar("_Value")


def jobconf_from_env(variable: str, default: Any = None) -> Any:
    """Return the value of the property `variable` in the running task, or `default`."""
    names = map(to_variable_name, get_all_names(variable))
    return next((os.environ[name] for name in names if name in os.environ), default)


def jobconf_from_dict(jobconf: Mapping[str, Any], name: str, default: Any = None) -> Any:
    return next((jobconf[alias] for alias in get_all_names(name) if alias in jobconf), default)


def translate_jobconf(variable: str, version: str) -> str:
    """Return the name that the property `variable` has in Hadoop `version`."""
    new_name = get_current_name(variable)
    old_name = get_all_names(new_name)[-1]
    # Hadoop 1 descends from 0.20, which precedes the renaming.
    return map_version(
        version, {"0.20": old_name, "0.21": new_name, "1.0": old_name, "2.0": new_name}
    )


def translate_jobconf_for_all_versions(variable: str) -> list[str]:
    return sorted(get_all_names(variable))


def translate_jobconf_dict(
    jobconf: Mapping[str, Any], hadoop_version: str | None = None
) -> dict[str, Any]:
    """Return `jobconf` with each property also under its name in `hadoop_version`.

    Without `hadoop_version`, each property is added under all its names.
    """
    aliases = {
        alias: value
        for name, value in jobconf.items()
        for alias in (
            [translate_jobconf(name, hadoop_version)] if hadoop_version else get_all_names(name)
        )
    }
    return {**aliases, **jobconf}


def map_version(version: str, version_map: Mapping[str, _Value]) -> _Value:
    """Return the value of the latest key that is at most `version`, or else of the earliest key."""
    if not version_map:
        raise ValueError("version_map is empty; expected at least one version")
    keys = sorted(version_map, key=_parse_version)
    return version_map[next((key for key in reversed(keys) if version_gte(version, key)), keys[0])]


def uses_yarn(version: str) -> bool:
    return map_version(version, {"0": False, "0.23": True, "1": False, "2": True})


def version_gte(version: str, cmp_version_str: str) -> bool:
    return _parse_version(version) >= _parse_version(cmp_version_str)


def _parse_version(version: str) -> list[int | str]:
    return [int(part) if part.isdecimal() else part for part in re.findall(r"\d+|[^\d.]+", version)]
