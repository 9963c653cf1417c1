"""Seeded generators of regular expressions, each with matching and almost matching subjects.

Every generated pattern is in the subset that compiles to native code.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

ASCII_ALPHABET = "aabbcAB1 \n-"
UNICODE_ALPHABET = "aabAk1 \néÿĀŁſK中，😀"
CLASSES = [".", r"\w", r"\W", r"\s", r"\S", r"\d", r"\D", "[ab]", "[a-c]", "[aA]", "[^a]", "[^ab]"]
UNICODE_CLASSES = ["[é-Ł]", "[^é]", "[^Ā]", "[中，😀]", "[^！（），：；？]", r"[\s\S]"]
ANCHORS = ["^", "$", r"\b", r"\B", r"\A", r"\Z"]
REPEAT_BOUNDS = [(0, None), (1, None), (0, 1)] * 3 + [
    *[(0, 2), (0, 3), (1, 2), (1, 3), (2, 3), (2, 4), (2, None), (3, None), (1, 1), (2, 2), (3, 3)]
]
# Code points at which the UTF-8 length or PCRE2's class representation changes.
CODE_POINT_BOUNDARIES = [0x80, 0x100, 0x800, 0x8000, 0xD800, 0xE000, 0x10000, 0x110000]
# This limit bounds the time of exponential backtracking.
MAX_SUBJECT_LENGTH = 20


class Fragment(NamedTuple):
    source: str
    generate_text: Callable[[], str]  # matches `source`, if assertions are disregarded
    may_be_empty: bool


def concatenate_fragments(fragments):
    return Fragment(
        "".join(fragment.source for fragment in fragments),
        lambda: "".join(fragment.generate_text() for fragment in fragments),
        all(fragment.may_be_empty for fragment in fragments),
    )


class PatternGenerator:
    """Each method of FAMILIES returns a pattern and its subjects."""

    def __init__(self, rng):
        self.rng = rng
        is_ascii = rng.random() < 0.6
        self.alphabet = ASCII_ALPHABET if is_ascii else UNICODE_ALPHABET
        self.classes = CLASSES if is_ascii else CLASSES + UNICODE_CLASSES
        self.group_count = 0
        self.closed_groups = []
        self.flags = rng.choice(["", "", "", "", "(?i)", "(?m)", "(?s)", "(?a)", "(?is)"])

    def generate_literal(self, max_length=3):
        text = "".join(self.rng.choices(self.alphabet, k=self.rng.randint(1, max_length)))
        return Fragment(re.escape(text), lambda: text, False)

    def generate_character(self):
        if self.rng.random() < 0.35:
            return self.generate_literal(1)
        source = self.rng.choice(self.classes)
        members = re.findall(source, self.alphabet) or self.alphabet
        return Fragment(source, lambda: self.rng.choice(members), False)

    def repeat_fragment(self, body, bounds, mode):
        low, high = bounds
        return Fragment(
            f"{body.source}{{{low},{high or ''}}}{mode}",
            lambda: "".join(
                body.generate_text() for _ in range(self.rng.randint(low, high or low + 3))
            ),
            body.may_be_empty or low == 0,
        )

    def generate_run(self, bounds=REPEAT_BOUNDS):
        mode = self.rng.choice(["", "", "", "", "?", "?", "+"])
        return self.repeat_fragment(self.generate_character(), self.rng.choice(bounds), mode)

    def generate_group(self, opening, generate_branch, branch_count):
        self.group_count += opening == "("
        number = self.group_count
        branches = [generate_branch() for _ in range(branch_count)]
        group = Fragment(
            f"{opening}{'|'.join(branch.source for branch in branches)})",
            lambda: self.rng.choice(branches).generate_text(),
            any(branch.may_be_empty for branch in branches),
        )
        if opening == "(":
            self.closed_groups.append((number, group))
        return group

    def generate_assertion(self, depth):
        opening = self.rng.choice(["", "", "(?=", "(?!", "(?<=", "(?<!"])
        if not opening:
            return Fragment(self.rng.choice(ANCHORS), str, True)
        if "<" in opening:
            characters = [self.generate_character() for _ in range(self.rng.randint(1, 2))]
            body = concatenate_fragments(characters)
        else:
            body = self.generate_sequence(depth - 1, may_capture=False)
        return Fragment(f"{opening}{body.source})", str, True)

    def generate_repeated_group(self, depth, may_capture):
        mode = self.rng.choice([None, None, None, "", "", "?"])
        opening = self.rng.choice(["(", "(", "(", "(?:", "(?:", "(?>", "(?s:"])
        may_capture &= mode != "?" and opening != "(?>"
        group = self.generate_group(
            "(?:" if opening == "(" and not may_capture else opening,
            lambda: self.generate_sequence(depth - 1, may_capture, min_length=0),
            self.rng.choice([1, 1, 2, 2, 3]),
        )
        if mode is None:
            return group
        bounds = (0, 1) if group.may_be_empty else self.rng.choice(REPEAT_BOUNDS)
        return self.repeat_fragment(group, bounds, mode)

    def generate_item(self, depth, may_capture):
        choice = self.rng.random()
        if choice < 0.3 and depth > 0:
            return self.generate_repeated_group(depth, may_capture)
        if 0.3 < choice < 0.4 and depth >= 0:
            return self.generate_assertion(depth)
        if 0.4 < choice < 0.44 and self.closed_groups and "i" not in self.flags:
            number, group = self.rng.choice(self.closed_groups)
            return group._replace(source=f"(?:\\{number})")
        generators = [self.generate_literal, self.generate_character, *[self.generate_run] * 3]
        return self.rng.choice(generators)()

    def generate_sequence(self, depth, may_capture, min_length=1, max_length=2):
        length = self.rng.randint(min_length, max_length)
        return concatenate_fragments(
            [self.generate_item(depth, may_capture) for _ in range(length)]
        )

    def mutate_text(self, text):
        for _ in range(self.rng.choice([0, 0, 1, 1, 2])):
            index = self.rng.randint(0, len(text))
            inserted = self.rng.choice(["", self.rng.choice(self.alphabet), text[:index]])
            text = text[:index] + inserted + text[index + self.rng.randint(0, 1) :]
        return text

    def generate_case(self, fragment, max_length=MAX_SUBJECT_LENGTH):
        subjects = []
        for _ in range(24):
            prefix = "".join(self.rng.choices(self.alphabet, k=self.rng.choice([0, 0, 1, 3])))
            texts = [fragment.generate_text() for _ in range(self.rng.choice([1, 1, 2]))]
            subjects.append((prefix + "".join(map(self.mutate_text, texts)))[:max_length])
        return self.flags + fragment.source, subjects

    def generate_nested_case(self):
        """Generate a pattern with groups, lookarounds, atomic groups and backreferences."""
        return self.generate_case(self.generate_sequence(self.rng.randint(1, 2), True, 2, 4))

    def generate_prefix_case(self):
        """Generate alternatives, then bounded repeats, for PCRE2's start-of-match optimizations."""
        opening = self.rng.choice(["(", "(?:"])
        fragments = [self.generate_group(opening, self.generate_literal, self.rng.randint(2, 4))]
        fragments.append(self.generate_run([(0, 2), (0, 3), (0, 1), (2, 2), (1, 3)]))
        fragments.append(self.generate_sequence(0, True, min_length=0))
        return self.generate_case(concatenate_fragments(fragments))

    def generate_backtracking_case(self):
        """Generate a repeat, then a group that may be empty, to test auto-possessification."""
        opening = self.rng.choice(["(", "(?:", "(?>", "(?>"])
        character = self.generate_character()
        run = self.repeat_fragment(character, self.rng.choice(REPEAT_BOUNDS), "")
        group = self.generate_group(
            opening, lambda: self.generate_sequence(-1, False, 0, 1), self.rng.randint(1, 3)
        )
        last = self.rng.choice([character, self.generate_character()])
        return self.generate_case(concatenate_fragments([run, group, last]))

    def generate_lookahead_case(self):
        """Generate a lookahead, then letters in either case, for the required code unit search."""
        self.alphabet, self.classes = "aaAb", ["[aA]", "[aA]", "[bB]", "[ab]"]
        lookahead = Fragment(f"(?={self.generate_literal(2).source})", str, True)
        optional = self.generate_run([(0, 1), (0, None)])
        fragments = [lookahead, optional, self.generate_sequence(0, True)]
        return self.generate_case(concatenate_fragments(fragments), max_length=4)

    def generate_runs_case(self):
        """Generate literals and runs, some longer than a SIMD window, to test regex_runs.h."""
        self.alphabet, self.classes = ASCII_ALPHABET, CLASSES

        def generate_step():
            bounds = self.rng.choice([*REPEAT_BOUNDS, (30, 34), (0, 70), (31, None)])
            mode = self.rng.choice(["", "", "", "?"])
            run = self.repeat_fragment(self.generate_character(), bounds, mode)
            literal = self.generate_literal(self.rng.choice([1, 1, 2, 10]))
            return concatenate_fragments(self.rng.choice([[run], [run, literal], [literal]]))

        def generate_field():
            if self.rng.random() < 0.5:
                return generate_step()
            group = self.generate_group("(", generate_step, self.rng.choice([1, 1, 1, 2]))
            return self.repeat_fragment(group, (0, 1), "") if self.rng.random() < 0.2 else group

        row = concatenate_fragments([generate_field() for _ in range(self.rng.randint(1, 4))])
        source = self.rng.choice(["", "", "^"]) + row.source + self.rng.choice(["", "", "$"])
        return self.generate_case(row._replace(source=source), max_length=100)

    def generate_class_case(self):
        """Generate a class of many ranges, with subjects at both ends of each range."""
        boundaries = self.rng.sample(CODE_POINT_BOUNDARIES, self.rng.randint(2, 5))
        offsets = [-40, -20, -9, -7, -5, -3, -2, -1, 0, 1, 2, 4, 6, 8, 20, 40]
        candidates = {base + offset for base in boundaries for offset in offsets}
        code_points = {
            code_point
            for code_point in candidates
            if code_point < 0x110000 and self.rng.random() < 0.6
        }
        if self.rng.random() < 0.5:
            code_points = {0xC0, *(code_point for code_point in code_points if code_point > 0x4000)}
        endpoints = sorted(code_points | {0x61, 0x62})
        ranges = [
            rf"\U{low:08x}-\U{self.rng.choice([low, high, high]):08x}"
            for low, high in zip(endpoints[::2], endpoints[1::2], strict=False)
        ]
        negation, repeat = self.rng.choice(["", "^"]), self.rng.choice(["", "+", "{2}", "{0,2}"])
        probes = {code_point + offset for code_point in endpoints for offset in (-1, 0, 1)}
        probes |= {0xFF, 0x100, 0x141, 0x4E2D, 0x8000, 0xFFFF, 0x10000}
        characters = [
            chr(code_point)
            for code_point in sorted(probes - {0x110000})
            if not 0xD800 <= code_point < 0xE000
        ]
        # The subject's largest code point selects the program, so add ASCII and BMP subjects.
        subjects = [
            "".join(character * 2 for character in characters if ord(character) < limit)
            for limit in (0x80, 0x10000, 0x110000)
        ]
        subjects += self.rng.sample(characters, 4)
        return f"{self.flags}[{negation}{''.join(ranges)}]{repeat}", subjects


FAMILIES = {
    "nested": PatternGenerator.generate_nested_case,
    "prefix": PatternGenerator.generate_prefix_case,
    "backtracking": PatternGenerator.generate_backtracking_case,
    "lookahead": PatternGenerator.generate_lookahead_case,
    "runs": PatternGenerator.generate_runs_case,
    "class": PatternGenerator.generate_class_case,
}
