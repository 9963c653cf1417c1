"""The Unicode data of the running CPython, for csrc/text/unicode.h."""

from collections.abc import Callable

from mrfast._native._core import CaseMapping, CharacterProperty


def _is_case_ignorable(char: str) -> bool:
    """Return whether the final-sigma rule of str.lower() skips `char`."""
    return f"a{char}Σ".lower()[-1] != f"{char}Σ".lower()[-1]


_PREDICATES: dict[CharacterProperty, Callable[[str], bool]] = {
    CharacterProperty.ALPHA: str.isalpha,
    CharacterProperty.ALNUM: str.isalnum,
    CharacterProperty.DECIMAL: str.isdecimal,
    CharacterProperty.DIGIT: str.isdigit,
    CharacterProperty.NUMERIC: str.isnumeric,
    CharacterProperty.SPACE: str.isspace,
    CharacterProperty.PRINTABLE: str.isprintable,
    CharacterProperty.LOWER: str.islower,
    CharacterProperty.UPPER: str.isupper,
    CharacterProperty.TITLE: str.istitle,
    CharacterProperty.CASE_IGNORABLE: _is_case_ignorable,
}
_CONVERTERS: dict[CaseMapping, Callable[[str], str]] = {
    CaseMapping.LOWER: str.lower,
    CaseMapping.UPPER: str.upper,
    CaseMapping.TITLE: str.title,
    CaseMapping.FOLD: str.casefold,
}
_ORDERED_CONVERTERS = [_CONVERTERS[case] for case in sorted(CaseMapping)]


def get_character_info(code_point: int) -> tuple[int, list[str]]:
    """Return the property bits, and the mappings by CaseMapping (none if all are the identity)."""
    char = chr(code_point)
    bits = sum([bit for bit, predicate in _PREDICATES.items() if predicate(char)])
    mappings = [convert(char) for convert in _ORDERED_CONVERTERS]
    return bits, mappings if set(mappings) != {char} else []
