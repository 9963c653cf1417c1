"""Plans the first path through a regular expression, for csrc/text/regex/regex_runs.h."""

import re
from itertools import pairwise
from typing import Any

from mrfast._native.callbacks.pattern_tree import (
    SINGLE_CHARACTER_OPCODES,
    UNBOUNDED,
    Node,
    UnsupportedPatternError,
    apply_scoped_flags,
    find_matching_ranges,
)

_MAX_LITERAL_BYTES = 8  # the size of a 64-bit word

# The characters of a class, its minimum and maximum repeat counts, and the literal that follows.
Step = tuple[str, int, int, str]


def build_plan(tree: Any) -> "Plan | None":
    try:
        return Plan(tree)
    except UnsupportedPatternError:
        return None


def _list_ascii_members(node: Node, flags: int) -> str:
    ranges = find_matching_ranges(node, flags, 0x80)
    return "".join(chr(point) for low, high in ranges for point in range(low, high + 1))


def _get_first_characters(step: Step) -> str | None:
    """Return the characters that `step` can begin with, or None if it can match an empty text."""
    members, min_count, _, literal = step
    if min_count:
        return members
    return members + literal[0] if literal else None


class Plan:
    """The fields of RegexRuns."""

    def __init__(self, tree: Any) -> None:
        nodes, flags = list(tree), tree.state.flags
        anchors = [value.name if opcode.name == "AT" else "" for opcode, value in nodes] or [""]
        is_single_line = not flags & re.MULTILINE
        self.is_start_anchored = is_single_line and anchors[0] == "AT_BEGINNING"
        self.is_end_anchored = is_single_line and anchors[-1] == "AT_END"
        self.steps: list[Step] = []
        self.is_failure_final = True
        self._has_open_lazy_run = False  # the last run is lazy and has no terminating literal yet
        self._marks = {0: (0, 0)}
        self._add_nodes(nodes[self.is_start_anchored : len(nodes) - self.is_end_anchored], flags)
        self._marks[1] = self._get_current_mark()
        first = _get_first_characters(self.steps[0]) if self.steps else None
        if first is None or self._has_open_lazy_run or len(self._marks) != 2 * tree.state.groups:
            raise UnsupportedPatternError
        self.first_bytes = first
        self.marks = [mark for _, mark in sorted(self._marks.items())]
        self.is_failure_final &= not self._can_backtrack()
        _, _, max_count, literal = self.steps[0]
        is_unconstrained = self.is_failure_final and not (
            literal or self.is_start_anchored or self.is_end_anchored
        )
        self.is_single_run = is_unconstrained and len(self.steps) == 1 and max_count == UNBOUNDED

    def _can_backtrack(self) -> bool:
        for (members, min_count, max_count, literal), next_step in pairwise(
            [*self.steps, ("", 1, 1, "")]
        ):
            next_characters = literal[:1] or _get_first_characters(next_step)
            if min_count < max_count and (
                next_characters is None or not set(members).isdisjoint(next_characters)
            ):
                return True
        return False

    def _get_current_mark(self) -> tuple[int, int]:
        return len(self.steps), len(self.steps[-1][3]) if self.steps else 0

    def _add_nodes(self, nodes: Any, flags: int) -> None:
        for node in nodes:
            opcode, value = node[0].name, node[1]
            if opcode in SINGLE_CHARACTER_OPCODES:
                self._add_character(_list_ascii_members(node, flags))
            elif opcode in ("MAX_REPEAT", "MIN_REPEAT"):
                self._add_repeat(opcode == "MIN_REPEAT", *value, flags=flags)
            elif opcode == "SUBPATTERN":
                group, added, removed, body = value
                start = self._get_current_mark()
                self._add_nodes(body, apply_scoped_flags(flags, added, removed))
                if group is not None:
                    self._marks.update({2 * group: start, 2 * group + 1: self._get_current_mark()})
            elif opcode == "BRANCH":
                self._add_first_alternative(value[1][0], flags)
            else:
                raise UnsupportedPatternError

    def _add_first_alternative(self, nodes: Any, flags: int) -> None:
        # Another alternative could start a match earlier, or end a lazy run earlier.
        if (
            self._has_open_lazy_run
            or not self.steps
            or _get_first_characters(self.steps[0]) is None
        ):
            raise UnsupportedPatternError
        self.is_failure_final = False
        self._add_nodes(nodes, flags)

    def _add_repeat(
        self, is_lazy: bool, min_count: int, max_count: int, body: Any, *, flags: int
    ) -> None:
        if len(body) == 1 and body[0][0].name in SINGLE_CHARACTER_OPCODES:
            members = _list_ascii_members(body[0], flags)
            if is_lazy and min_count:
                self._add_run(members, min_count, min_count)
                min_count, max_count = (
                    0,
                    max_count if max_count == UNBOUNDED else max_count - min_count,
                )
            self._add_run(members, min_count, max_count)
            self._has_open_lazy_run = is_lazy
        elif max_count == 1 and not is_lazy:
            self._add_first_alternative(body, flags)
        else:
            raise UnsupportedPatternError

    def _add_run(self, members: str, min_count: int, max_count: int) -> None:
        if self._has_open_lazy_run:
            raise UnsupportedPatternError
        self.steps.append((members, min_count, max_count, ""))

    def _add_character(self, members: str) -> None:
        if len(members) != 1:
            return self._add_run(members, 1, 1)
        if not self.steps or len(self.steps[-1][3]) == _MAX_LITERAL_BYTES:
            self._add_run("", 0, 0)
        run, min_count, max_count, literal = self.steps[-1]
        if self._has_open_lazy_run:
            # A lazy run first stops at the first occurrence of the literal's first character.
            self.is_failure_final &= members not in run
            self._has_open_lazy_run = False
            run = run.replace(members, "")
        self.steps[-1] = run, min_count, max_count, literal + members
        return None
