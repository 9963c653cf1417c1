"""Hadoop's substitution of `${name}` in property values."""

import os
import re
from collections.abc import Mapping

from mrfast.errors import UsageError
from mrfast.frontends.common.properties import get_current_name

# Hadoop's limit on substitutions in one value, which also terminates reference cycles.
MAX_SUBSTITUTIONS = 20

_REFERENCE = re.compile(r"\$\{([^}$ ]+)\}")
# env.NAME, env.NAME-default or env.NAME:-default
_ENVIRONMENT_REFERENCE = re.compile(r"env\.(?=.)([^-]*?)(?:(:?-)(.*))?", re.DOTALL)
_CONSTANT_SYSTEM_PROPERTIES = {"file.separator": "/", "path.separator": ":", "line.separator": "\n"}


def expand_values(values: Mapping[str, str], properties: Mapping[str, str]) -> dict[str, str]:
    return {name: expand_references(value, properties) for name, value in values.items()}


def expand_references(text: str, properties: Mapping[str, str]) -> str:
    """Substitute the references in `text` from the left, up to the first undefined name.

    Returns `text` unchanged if it leads to a property whose value refers to itself.
    """
    expanded = text
    for _ in range(MAX_SUBSTITUTIONS):
        reference = _REFERENCE.search(expanded)
        if reference is None or (value := _get_variable(reference[1], properties)) is None:
            return expanded
        if reference[0] in value:
            return text
        expanded = expanded[: reference.start()] + value + expanded[reference.end() :]
    raise UsageError(
        f"the value {text!r} needs {MAX_SUBSTITUTIONS} or more substitutions of ${{name}};"
        " check the properties for a cycle"
    )


def _get_variable(name: str, properties: Mapping[str, str]) -> str | None:
    if reference := _ENVIRONMENT_REFERENCE.fullmatch(name):
        variable, operator, default = reference.groups()
        value = os.environ.get(variable)
        if value is None or (operator == ":-" and not value):
            value = default
    else:
        value = _get_system_property(name)
    return properties.get(get_current_name(name)) if value is None else value


def _get_system_property(name: str) -> str | None:
    """Return the JVM system property `name`, if that property has a meaning without a JVM."""
    match name:
        case "user.dir":
            return os.getcwd()
        case "java.io.tmpdir":
            return "/tmp"
        case "os.name":
            return os.uname().sysname
        case "user.name" | "user.home":
            import pwd

            try:
                user = pwd.getpwuid(os.getuid())
            except KeyError:  # a container's user may have no passwd entry
                return None
            return user.pw_name if name == "user.name" else user.pw_dir
    return _CONSTANT_SYSTEM_PROPERTIES.get(name)
