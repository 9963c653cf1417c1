"""Native regular expressions match CPython's re module."""

import random
import re
from collections import Counter
from itertools import product

import pytest
from hypothesis import settings

from tests.compiler.differential import assert_matches_cpython
from tests.text.expressions import MAPPER, assert_expression_matches
from tests.text.regex_generators import FAMILIES, PatternGenerator

ALL_METHODS = (
    "[m and (m.span(), m.groups()) for m in (P.match(a), P.search(a), P.fullmatch(a))],"
    " P.findall(a), P.split(a), P.sub(r'<\\g<0>>', a)"
)
SHORT_SUBJECTS = ["".join(row) for size in range(5) for row in product("ab \n", repeat=size)]
LINES = [
    '10.0.4.1 - - [14/Mar/2026:12:20:49 +0000] "GET /wiki/a HTTP/1.1" 500 80383',
    '10.0.4.1 - bob [x] "POST /' + "long" * 30 + ' HTTP/1.1" 200 -\n',
    "It's 12.5% #tag @Me_2 a@b.co  http://x.y/z?q=1\x1c\x1f\v",
    "Привет, МИР! 中文 ٣٤ ² ſ K İı ß\x85\xa0é\u0301",
    "😀 𐐀𐐨 𝟘 a",
    "x" * 64,
    "",
]


def assert_pattern_matches(pattern, subjects):
    assert_expression_matches(ALL_METHODS, subjects, f"P = re.compile({pattern!r})")


@pytest.mark.parametrize(
    "pattern",
    [
        r'(\S+) \S+ \S+ \[([^\]]+)\] "(\w+) (\S+) [^"]*" (\d{3}) (\d+)',
        r'^([\d.]+) \S+ \S+ \[(.*?)\] "([A-Z]+) (\S+).*?" (\d+) (\d+|-)$',
        *[
            r"[\w']+",
            r"\W+",
            r"\s+",
            r"[^a-z]",
            r"(\d{2,})",
            r"\b\w\w+\b",
            r"\B.",
            r"\d*",
            r"[#@](\w+)",
        ],
        *[
            r"(?i)[a-z]+",
            r"(?i)мир|ß|𐐀|s|k",
            r"(?a)\w+\b",
            r"(?m)^.|.$",
            r"(?s).$",
            r"(?x) \d \. # no",
        ],
        *[
            r"(?<=\s)\w(?!\d)",
            r"(\w)\1",
            r"(\d+)(\.\d+)?",
            r"https?://\S+",
            r"[\u4e00-\u9fff]",
            r"",
        ],
        *[r"(?:\d+\.){3}\d+", r"\w++\W", r"(?>\d+)\.", r"(?i:get) /", r"\A\w|\w\Z", r"[^\s\S]|é"],
    ],
)
def test_common_patterns_are_native(pattern):
    assert_pattern_matches(pattern, LINES)


@pytest.mark.parametrize("pattern", ["(a)?", "ab| ", "a*(?:bb| )", "a.*?(?:bb| )", "a.*?(bb)?"])
def test_later_alternative_can_match_at_earlier_offset(pattern):
    assert_pattern_matches(pattern, [*SHORT_SUBJECTS, "a  bb"])


@pytest.mark.parametrize(
    ("pattern", "subjects"),
    [
        # A class repeated {0,n} after alternatives.
        (r"(ERROR|FATAL)\d{0,3}", ["x FATAL12", "ERROR", "é FATAL"]),
        (r"(?:cat|dog)\s{0,2}\d+", ["a dog 1", "cat2"]),
        (r"(?:cat|dog)\s{0,2}?\d{0,2}+", ["a dog 1", "cat2"]),
        (r"\s?cAa-b-a\S{0,2}", ["cAa-b-aaA"]),
        # A lookahead's first character is also the required character, in the other case.
        (r"(?=a)b?[Aa]", ["a"]),
        (r"(?=x)\w*(?i:x)", ["x", "- xy"]),
        # A range across U+00FF, and all other ranges above U+7FFF.
        (r"[a-zÀ-ſ，！？；（％]+", ["Łóć，", "Łóć😀"]),
        (r"[^！（），：；？]+", ["Łóć，中文！", "😀Ł"]),
        (r"[À-ſ😀😂😄😆😈]", ["Łóć😀"]),
        # Repeats that auto-possessification would make possessive.
        (r"a+(?>|b)a", ["aa"]),
        (r"\d+(?>x?|y)\d", ["12"]),
        (r"[^！（），：；？]*?([a-z]*，)", ["Łab，"]),
    ],
)
def test_patterns_affected_by_pcre2_optimizer_bugs_match_cpython(pattern, subjects):
    assert all(re.search(pattern, subject) for subject in subjects)
    assert_pattern_matches(pattern, subjects)


@pytest.mark.parametrize("family", FAMILIES)
def test_generated_patterns_are_native(family):
    rng = random.Random(family)
    match_counts = Counter()
    for _ in range(2 * settings().max_examples):
        pattern, subjects = FAMILIES[family](PatternGenerator(rng))
        assert_pattern_matches(pattern, subjects)
        match_counts.update(bool(re.search(pattern, subject)) for subject in subjects)
    assert match_counts[True] > 100
    assert match_counts[False] > 100


def count_execution_modes(pattern, subjects):
    source = MAPPER.format(setup=f"P = re.compile({pattern!r})", names="a", source=ALL_METHODS)
    return assert_matches_cpython(source, [(subject,) for subject in subjects])


@pytest.mark.parametrize(
    "pattern",
    [
        *[r"(a*)*", r"(a|)+b", r"(?!(a)b)\w", r"(a)?(?(1)b| )", r"(?a:\W)", r"(?i)(a)\1"],
        *[r"(?:ab)*+", r"(?>(a))b", r"(?:(a)|b)+?$", r"(a){0}b"],
    ],
)
def test_unsupported_patterns_run_in_cpython(pattern):
    assert count_execution_modes(pattern, [*SHORT_SUBJECTS, "é", "aA"])["native"] == 0


@pytest.mark.parametrize(
    "subject", ["a\ud800", "abc" * 10_000 + " ", b"a ", None], ids=lambda value: ascii(value)[:9]
)
def test_unsupported_subjects_run_in_cpython(subject):
    assert count_execution_modes(r"(?:a|bc)+\W", ["abc ", subject, "é"])["native"] == 2


def test_module_level_re_functions_are_native():
    source = (
        r"re.findall('[a-z]+', a, re.I), re.split(r'(\s)', a, maxsplit=2), re.match('#', a),"
        r" re.sub(r'\d', '', a, count=3), re.sub('и', '_', a, flags=re.I | re.M),"
        r" [m[0] for m in re.finditer(P, a)], bool(re.search(P, a)),"
        r" bool(re.fullmatch('.*', a))"
    )
    assert_expression_matches(source, LINES, r"P = re.compile(r'\d+')")


NAMED_GROUPS_SETUP = r"P = re.compile(r'(?P<word>[^\W\d]+)(?P<число>\d)?')"


@pytest.mark.parametrize(
    "method_call",
    [
        "group()",
        "group('word', 2, 0)",
        "groups('-')",
        "groupdict()",
        "span('число')",
        "start(1)",
        "end()",
    ],
)
def test_match_methods_are_native_on_match_and_none(method_call):
    assert_expression_matches(f"P.search(a).{method_call}", [*LINES, "1 я2"], NAMED_GROUPS_SETUP)


def test_invalid_group_arguments_match_cpython():
    assert_expression_matches(
        "P.search('a').group(a)",
        [3, -1, "other", None, True, 1.0],
        NAMED_GROUPS_SETUP,
        native=False,
    )


def test_sub_templates_and_counts_match_cpython():
    common = [r"\1", r"\2|\g<word>\g<1>0", r"é\n\t\\", ""]
    assert_expression_matches("P.sub(b, a)", product(LINES, common), NAMED_GROUPS_SETUP)
    unsupported = [
        r"\0",
        r"\10",
        r"\101",
        r"\3",
        "\\",
        r"\q",
        r"\-",
        r"\g<",
        r"\g<>",
        r"\g<x>",
        r"\g<+1>",
        1,
    ]
    assert_expression_matches(
        "P.sub(b, a)", product(["a1", ""], unsupported), NAMED_GROUPS_SETUP, native=False
    )
    assert_expression_matches(
        "P.sub('', a, b), P.split(a, b)",
        product(["a b c"], [-1, 0, 1, None]),
        NAMED_GROUPS_SETUP,
        native=False,
    )
