"""Translates Python's regular expressions for PCRE2; csrc/text/host.h has the contract.

The translation uses none of PCRE2's flags or named classes, so nothing depends on its tables.
It also avoids the inputs for which PCRE2 10.47 returns wrong matches:

- The JIT's prefix scan keeps the count 0 of `[...]{0,n}` for the next alternative that it visits,
  and then skips that alternative's matches. `(?:[...]{1,n})?` is emitted instead.
- A class that is stored as a character list loses U+0100 to U+7FFF if one range crosses U+00FF and
  the next starts at U+8000 or above. The negated complement is emitted instead.
- A lookahead can supply the first code unit of a match, and the search for a required code unit
  then skips that position although both may be the same character. `(?=...)` is emitted as
  `(?!(?!...))`, from which the start-of-match optimizations infer nothing.
- Auto-possessification disregards what follows an atomic group with an empty alternative, and
  takes a negated class without a bitmap to be disjoint from an optional class. It is disabled
  for patterns with an atomic group or a negated class.
"""

import re
from typing import Any

from mrfast._native.callbacks import pattern_runs
from mrfast._native.callbacks.pattern_tree import (
    SINGLE_CHARACTER_OPCODES,
    UNBOUNDED,
    Node,
    Ranges,
    UnsupportedPatternError,
    apply_scoped_flags,
    find_matching_ranges,
    parse_pattern,
)

_ASCII_LIMIT = 0x80
_REPEATS = {"MAX_REPEAT": "", "MIN_REPEAT": "?", "POSSESSIVE_REPEAT": "+"}
# PCRE2 stores a class as a character list if at least this many ranges end above U+00FF.
_MIN_CHARACTER_LIST_RANGES = 6


def normalize_pattern(pattern: object, flags: object) -> tuple[str, int] | None:
    """Return the pattern text and flags of these re.search arguments, or None for other types."""
    if not isinstance(flags, int) or not 0 <= flags < 1 << 16:
        return None
    if isinstance(pattern, re.Pattern) and not flags:
        pattern, flags = pattern.pattern, pattern.flags
    return (pattern, int(flags)) if type(pattern) is str else None


def analyze_pattern(
    pattern: str, flags: int
) -> tuple[int, list[tuple[str, int]], pattern_runs.Plan | None] | None:
    """Return the group count, group names and fast-path plan, or None if CPython must match."""
    if flags & re.DEBUG:
        return None
    try:
        compiled = re.compile(pattern, flags)
    except (re.error, ValueError, OverflowError, RecursionError, Warning):
        return None
    try:
        tree = parse_pattern(pattern, flags)
        _Translator(_ASCII_LIMIT).translate_sequence(tree, tree.state.flags)
    except (UnsupportedPatternError, RecursionError):
        return None
    return compiled.groups, list(compiled.groupindex.items()), pattern_runs.build_plan(tree)


def translate_pattern(pattern: str, flags: int, limit: int) -> str:
    tree = parse_pattern(pattern, flags)
    translator = _Translator(limit)
    body = translator.translate_sequence(tree, tree.state.flags)
    options = "" if translator.allows_auto_possess else "(*NO_AUTO_POSSESS)"
    return f"(*LF){options}(?:{body})"


def _remove_surrogates(ranges: Ranges) -> Ranges:
    """PCRE2 rejects surrogates in a pattern, and is never given a subject that has one."""
    return [
        (first, last)
        for low, high in ranges
        for first, last in ((low, min(high, 0xD7FF)), (max(low, 0xE000), high))
        if first <= last
    ]


def _complement_ranges(ranges: Ranges, limit: int) -> Ranges:
    starts = [0, *(high + 1 for _, high in ranges)]
    ends = [*(low - 1 for low, _ in ranges), limit - 1]
    return _remove_surrogates(list(zip(starts, ends, strict=True)))


def _is_miscompiled_class(ranges: Ranges) -> bool:
    """Whether PCRE2 would drop members of a class with these sorted, non-adjacent `ranges`."""
    starts = [low for low, high in ranges if high > 0xFF]
    return len(starts) >= _MIN_CHARACTER_LIST_RANGES and starts[0] <= 0xFF and starts[1] >= 0x8000


def _format_ranges(ranges: Ranges) -> str:
    return "".join(f"\\x{{{low:x}}}" + f"-\\x{{{high:x}}}" * (low < high) for low, high in ranges)


class _Translator:
    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.group_count = 0
        self.allows_auto_possess = True

    def translate_sequence(self, nodes: Any, flags: int) -> str:
        return "".join(self.translate_node(node, flags) for node in nodes)

    def translate_node(self, node: Node, flags: int) -> str:
        opcode, value = node[0].name, node[1]
        if opcode in SINGLE_CHARACTER_OPCODES:
            return self.translate_character(node, flags)
        if opcode in _REPEATS:
            return self.translate_repeat(opcode, *value, flags=flags)
        match opcode:
            case "AT":
                return self.translate_anchor(value.name, flags)
            case "BRANCH":
                return (
                    f"(?:{'|'.join(self.translate_sequence(branch, flags) for branch in value[1])})"
                )
            case "SUBPATTERN":
                group, added, removed, body = value
                self.group_count += group is not None
                inner = self.translate_sequence(body, apply_scoped_flags(flags, added, removed))
                return f"(?:{inner})" if group is None else f"({inner})"
            case "ASSERT" if value[0] > 0:
                return f"(?!(?!{self.translate_without_groups(value[1], flags)}))"
            case "ASSERT" | "ASSERT_NOT":
                behind = "<" if value[0] < 0 else ""
                polarity = "=" if opcode == "ASSERT" else "!"
                return f"(?{behind}{polarity}{self.translate_without_groups(value[1], flags)})"
            case "ATOMIC_GROUP":
                self.allows_auto_possess = False
                return f"(?>{self.translate_without_groups(value, flags)})"
            case "GROUPREF" if not flags & re.IGNORECASE:
                return f"\\g{{{value}}}"
            case "FAILURE":
                return "(?!)"
        raise UnsupportedPatternError

    def translate_without_groups(self, nodes: Any, flags: int) -> str:
        """Translate `nodes`, which must not capture: CPython would keep abandoned captures."""
        initial_group_count = self.group_count
        text = self.translate_sequence(nodes, flags)
        if self.group_count != initial_group_count:
            raise UnsupportedPatternError
        return text

    def translate_repeat(
        self, opcode: str, min_count: int, max_count: int, body: Any, *, flags: int
    ) -> str:
        mode = _REPEATS[opcode]
        counts = f"{{{min_count},{'' if max_count == UNBOUNDED else max_count}}}{mode}"
        if len(body) == 1 and body[0][0].name in SINGLE_CHARACTER_OPCODES:
            character = self.translate_character(body[0], flags)
            if min_count == 0 and 1 < max_count < UNBOUNDED:
                # PCRE2 compiles a possessive group as an atomic group.
                self.allows_auto_possess &= opcode != "POSSESSIVE_REPEAT"
                return f"(?:{character}{{1,{max_count}}}{mode})?{mode}"
            return character + counts
        # CPython and PCRE2 end a loop whose body can match an empty text at different iterations.
        if (
            opcode == "POSSESSIVE_REPEAT"
            or max_count == 0
            or (max_count > 1 and body.getwidth()[0] == 0)
        ):
            raise UnsupportedPatternError
        inner = self.translate_sequence if opcode == "MAX_REPEAT" else self.translate_without_groups
        return f"(?:{inner(body, flags)}){counts}"

    def translate_character(self, node: Node, flags: int) -> str:
        ranges = _remove_surrogates(find_matching_ranges(node, flags, self.limit))
        if _is_miscompiled_class(ranges):
            self.allows_auto_possess = False
            return f"[^{_format_ranges(_complement_ranges(ranges, self.limit))}]"
        # The subject has no code point at or above `limit`, so this class matches nothing.
        empty_class = "\\x{80}" if self.limit == _ASCII_LIMIT else "^\\x{0}-\\x{10ffff}"
        return f"[{_format_ranges(ranges) or empty_class}]"

    def translate_anchor(self, name: str, flags: int) -> str:
        is_multiline = flags & re.MULTILINE
        match name:
            case "AT_BEGINNING" if is_multiline:
                return r"(?<![^\n])"
            case "AT_BEGINNING" | "AT_BEGINNING_STRING":
                return r"\A"
            case "AT_END":
                return r"(?![^\n])" if is_multiline else r"(?=\n?\z)"
            case "AT_END_STRING":
                return r"\z"
            case "AT_BOUNDARY":
                return self.translate_boundary(flags)
            case "AT_NON_BOUNDARY":
                # Before Python 3.14, \B does not match an empty text.
                return f"(?!{self.translate_boundary(flags)})" + (
                    "" if re.match(r"\B", "") else r"(?!\A\z)"
                )
        raise UnsupportedPatternError

    def translate_boundary(self, flags: int) -> str:
        if self.limit == _ASCII_LIMIT or flags & re.ASCII:
            return r"\b"
        word = self.translate_character(parse_pattern(r"\w", 0)[0], re.UNICODE)
        return f"(?(?<={word})(?!{word})|(?={word}))"
