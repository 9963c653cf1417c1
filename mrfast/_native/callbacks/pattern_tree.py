"""CPython's parse tree of a regular expression, and the code points that its nodes match."""

import re
import sys
from array import array
from functools import cache
from typing import Any

# These modules are private, but no public API gives the exact parse tree. A pattern with an unknown
# node type is matched by CPython.
_parser: Any = re._parser  # type: ignore[attr-defined]
_compiler: Any = re._compiler  # type: ignore[attr-defined]

Node = tuple[Any, Any]
Ranges = list[tuple[int, int]]

UNBOUNDED: int = _parser.MAXREPEAT
SINGLE_CHARACTER_OPCODES = {"LITERAL", "NOT_LITERAL", "ANY", "IN", "CATEGORY"}


class UnsupportedPatternError(Exception):
    """The pattern uses a feature for which a native matcher would differ from CPython."""


def parse_pattern(pattern: str, flags: int) -> Any:
    """Return a sequence of nodes, whose `state` has `flags`, `groups` and `groupdict`."""
    return _parser.parse(pattern, flags)


def apply_scoped_flags(flags: int, added: int, removed: int) -> int:
    """Return the flags in effect inside a group such as (?i:...)."""
    # CPython's search skips ahead using the outer flags, so a scoped ASCII or UNICODE flag does not
    # have its documented effect.
    if added & (re.ASCII | re.UNICODE):
        raise UnsupportedPatternError
    return (flags | added) & ~removed


@cache
def _build_code_point_text(limit: int) -> str:
    return str(array("I", range(limit)), f"utf-32-{sys.byteorder[0]}e", "surrogatepass")


_range_cache: dict[tuple[str, int, int], Ranges] = {}


def find_matching_ranges(node: Node, flags: int, limit: int) -> Ranges:
    """Return the code points below `limit` that `node` matches, as inclusive ranges.

    CPython's matcher runs over every code point, so \\w, IGNORECASE and similar features are exact.
    """
    opcode, value = node
    if opcode.name == "LITERAL" and not flags & re.IGNORECASE:
        return [(value, value)] if value < limit else []
    key = repr(node), flags, limit
    if key not in _range_cache:
        state = _parser.State()
        state.flags = flags
        run = _parser.MAX_REPEAT, (1, UNBOUNDED, _parser.SubPattern(state, [node]))
        runs = _compiler.compile(_parser.SubPattern(state, [run])).finditer(
            _build_code_point_text(limit)
        )
        _range_cache[key] = [(match.start(), match.end() - 1) for match in runs]
    return _range_cache[key]
