"""Typed access to a Streaming job's properties, and the classification of the unread properties."""

import os
import re
from collections.abc import Mapping
from typing import TypeVar

from mrfast.errors import UsageError
from mrfast.frontends.common.key_fields import KeyField, parse_key

_Choice = TypeVar("_Choice")

# Ignoring a property that matches this pattern would change the result.
_AFFECTS_RESULT = re.compile(
    r"""stream\.(?!tmpdir|jobconf\.truncate|minRecWritten|joindelay|jobLog|num\.reduce\.input).*
    | map(red|reduce)\.(input|output|partition|fieldsel|totalorderpartitioner|aggregate)\..*
    | map(red|reduce)\.(?!framework|shuffle|.*\.shuffle\.).*\.class
    | mapreduce\.(map|reduce)\.(skip\.max.*|failures\.maxpercent)
    | mapreduce\.job\.cache\..* | (total\.order|aggregate|fixedlengthinputformat)\..*
    | mapred\.data\.field\.separator | (map|reduce)\.output\.key\.value\.fields\.spec""",
    re.VERBOSE,
)
# Hadoop Streaming also ignores these properties, or they enable behavior that mrfast always has.
_SAFE_TO_IGNORE = re.compile(
    r"mapreduce\.input\.fileinputformat\.(split\.(maxsize|minsize\.per.*)|list-status.*"
    r"|input\.dir\.recursive)"
)
_TUNING = re.compile(r"(mapred|mapreduce|stream|yarn|dfs|fs|io|ipc|hadoop|tez|min\.num)\..*")


class Settings:
    """Records which properties were read."""

    def __init__(self, properties: Mapping[str, str]) -> None:
        self._properties = properties
        self._unread = set(properties)

    def get_text(self, name: str) -> str | None:
        self._unread.discard(name)
        return self._properties.get(name)

    def get_separator(self, name: str, *, may_be_empty: bool = False) -> bytes:
        value = self.get_text(name)
        if value == "" and not may_be_empty:
            raise UsageError(f"{name} is empty")
        return os.fsencode("\t" if value is None else value)

    def get_integer(self, name: str, default: int, minimum: int = 0) -> int:
        value = self.get_text(name)
        return default if value is None else parse_integer(name, value, minimum)

    def get_boolean(self, name: str, default: bool) -> bool:
        return self.get_choice(name, {"true": True, "false": False}, default)

    def get_choice(self, name: str, choices: Mapping[str, _Choice], default: _Choice) -> _Choice:
        value = self.get_text(name)
        return default if value is None else parse_choice(name, value, choices)

    def get_key_fields(self, name: str) -> tuple[KeyField, ...]:
        """Parse the options of KeyFieldBasedComparator or KeyFieldBasedPartitioner."""
        options = (self.get_text(name) or "").strip()
        specs = re.findall(r"-k\s*(\S*)", options)
        flags = re.sub(r"-k\s*\S*", "", options).split()
        if unknown := set(flags) - {"-n", "-r", "-nr", "-rn"}:
            raise UsageError(f"{name}: {min(unknown)!r} is none of -k, -n, -r and -nr")
        default_flags = "".join(flags).replace("-", "")
        try:
            return tuple(
                parse_key(spec, default_flags, "nr") for spec in specs or "1" * bool(options)
            )
        except UsageError as error:
            raise UsageError(f"{name}: {error}") from None

    def list_ignored_properties(self) -> list[str]:
        """Return the unread tuning properties.

        Raises UsageError if an unread property affects the result.
        """
        unread = sorted(self._unread)
        for name in unread:
            is_disabled = self._properties[name].strip() == "0"
            if (
                _AFFECTS_RESULT.fullmatch(name)
                and not _SAFE_TO_IGNORE.fullmatch(name)
                and not is_disabled
            ):
                raise UsageError(f"the property {name} is not supported, and may change the result")
        return [name for name in unread if _TUNING.fullmatch(name)]


def parse_integer(option_name: str, value: str, minimum: int = 0) -> int:
    if not value.strip().isdecimal() or int(value) < minimum:
        raise UsageError(f"{option_name}: {value!r} is not an integer of at least {minimum}")
    return int(value)


def parse_choice(option_name: str, value: str, choices: Mapping[str, _Choice]) -> _Choice:
    """Look up `value` in `choices`, ignoring case and the package of a Hadoop class."""
    short_name = re.sub(r"^org\.apache\.hadoop\.(\w+\.)*", "", value.strip()).lower()
    for name, choice in choices.items():
        if name.lower() == short_name:
            return choice
    raise UsageError(
        f"{option_name}: {value} is not supported; expected one of {', '.join(choices)}"
    )
