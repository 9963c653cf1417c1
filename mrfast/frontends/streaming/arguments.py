"""The arguments of `hadoop jar hadoop-streaming.jar`, parsed by Hadoop's rules."""

import re
from collections.abc import Sequence
from itertools import takewhile

from mrfast.errors import UsageError
from mrfast.frontends.common.properties import get_current_name

_SINGLE_VALUE_OPTIONS = frozenset(
    """output mapper combiner reducer numReduceTasks inputformat outputformat partitioner io fs dfs
    jt files archives libjars cacheFile cacheArchive cmdenv D jobconf conf additionalconfspec
    tokenCacheFile mapdebug reducedebug""".split()  # noqa: SIM905
)
_MULTI_VALUE_OPTIONS = frozenset(("input", "file"))
_FLAG_OPTIONS = frozenset(("verbose", "debug", "background"))
_UNSUPPORTED_OPTIONS = {
    "inputreader": "-inputreader is not supported; set textinputformat.record.delimiter instead",
    "lazyOutput": "-lazyOutput is not supported: every task writes its part, even an empty one",
}
_SUPPORTED_VALUE_PATTERNS = {
    "io": "text",
    "fs": "local|file:/*",
    "dfs": "local|file:/*",
    "jt": "local",
}


class Arguments:
    """The parsed arguments.

    `unknown_arguments` are the arguments that Hadoop does not define. `properties` uses the current
    property names, not the deprecated names.
    """

    def __init__(self, words: Sequence[str]) -> None:
        self._values: dict[str, list[str]] = {}
        self.unknown_arguments: list[str] = []
        remaining = list(words)
        while remaining:
            word = remaining.pop(0)
            name = re.sub("^--?", "", word) if word.startswith("-") else ""
            if word.startswith("-D") and name != "D":
                name, remaining = "D", [word[2:], *remaining]
            if name in _UNSUPPORTED_OPTIONS:
                raise UsageError(_UNSUPPORTED_OPTIONS[name])
            if name in _SINGLE_VALUE_OPTIONS | _MULTI_VALUE_OPTIONS | _FLAG_OPTIONS:
                self._consume_values(name, remaining)
            else:
                self.unknown_arguments.append("--help" if name in ("help", "info") else word)
        for name, pattern in _SUPPORTED_VALUE_PATTERNS.items():
            if (value := self.get_value(name)) and not re.fullmatch(pattern, value, re.IGNORECASE):
                raise UsageError(f"-{name} {value} is not supported")
        self.properties = self._collect_properties()

    def _consume_values(self, name: str, remaining: list[str]) -> None:
        values = self._values.setdefault(name, [])
        if name in _FLAG_OPTIONS:
            return
        consumed = remaining[:1]
        if name in _MULTI_VALUE_OPTIONS:
            consumed = list(
                takewhile(lambda word: word == "-" or not word.startswith("-"), remaining)
            )
        if not consumed:
            raise UsageError(f"-{name} needs a value")
        values += consumed
        del remaining[: len(consumed)]

    def has_option(self, name: str) -> bool:
        return name in self._values

    def get_values(self, *names: str) -> list[str]:
        return [value for name in names for value in self._values.get(name, ())]

    def get_value(self, name: str) -> str | None:
        values = self.get_values(name)
        if len(set(values)) > 1:
            raise UsageError(f"-{name} is given twice: {values[0]!r} and {values[-1]!r}")
        return values[0] if values else None

    def get_assignments(self, *names: str) -> list[tuple[str, str]]:
        pairs = [text.partition("=") for text in self.get_values(*names)]
        for key, equals, _ in pairs:
            if not key or not equals:
                raise UsageError(f"-{names[0]} {key!r} is not of the form NAME=VALUE")
        return [(key, value) for key, _, value in pairs]

    def _collect_properties(self) -> dict[str, str]:
        pairs = [
            pair
            for path in self.get_values("conf", "additionalconfspec")
            for pair in _read_configuration(path)
        ]
        pairs += self.get_assignments("D", "jobconf")
        return {get_current_name(name.strip()): value for name, value in pairs}


def _read_configuration(path: str) -> list[tuple[str, str]]:
    from xml.etree import ElementTree

    try:
        elements = ElementTree.parse(path).iter("property")
    except (OSError, ElementTree.ParseError) as error:
        cause = getattr(error, "strerror", error)
        raise UsageError(f"cannot read the configuration {path}: {cause}") from None
    return [(element.findtext("name", ""), element.findtext("value", "")) for element in elements]


def split_command(command: str) -> list[str]:
    """Split at spaces outside quotes. There are no escapes, and a quote also ends a word."""
    matches = re.findall(r"""'([^']*)'?|"([^"]*)"?|([^ '"]+)""", command)
    return [word for groups in matches if (word := "".join(groups))]
