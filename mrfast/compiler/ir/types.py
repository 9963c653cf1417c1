"""The static type of a register: a bit mask of the tags that its value can have.

Bit `i` stands for tag `i` of csrc/value/tag.h. Three further bits refine a tag. ASCII is a str with
the ASCII flag, and UNICODE is a str without it. FLAT_TUPLE and ROW are known only statically.
"""

from mrfast._native import _core

Type = int

_Tag = _core.Tag

NONE = 1 << _Tag.NONE
BOOL = 1 << _Tag.BOOL
INT = 1 << _Tag.INT
FLOAT = 1 << _Tag.FLOAT
UNICODE = 1 << _Tag.STR
BYTES = 1 << _Tag.BYTES
DATE = 1 << _Tag.DATE
DATETIME = 1 << _Tag.DATETIME
DECIMAL = 1 << _Tag.DECIMAL
NESTED_TUPLE = 1 << _Tag.TUPLE
LIST = 1 << _Tag.LIST
DICT = 1 << _Tag.DICT
RANGE = 1 << _Tag.RANGE
MISSING = 1 << _Tag.MISSING
ASCII = 1 << _core.ASCII_TYPE_BIT
# A tuple whose items are all SCALAR, which a mapper can yield without copying it.
FLAT_TUPLE = ASCII << 1
# A table row that is not materialized as a dict; its fields are read from the columns.
ROW = ASCII << 2

INTEGER = INT | BOOL
STR = ASCII | UNICODE
TUPLE = NESTED_TUPLE | FLAT_TUPLE
HASH_TABLE = sum(
    1 << tag for tag in (_Tag.DICT, _Tag.COUNTER, _Tag.DEFAULTDICT, _Tag.SET, _Tag.FROZENSET)
)
PRIMITIVE = NONE | INTEGER | FLOAT | STR | BYTES | DATE | DATETIME
SCALAR = PRIMITIVE | DECIMAL
# The types whose payload is not a pointer.
IMMEDIATE = NONE | INTEGER | FLOAT | DATE | DATETIME | DECIMAL | MISSING
# The type of a value about which nothing is known.
UNKNOWN = sum(1 << tag for tag in _Tag) | ASCII
# Matches every value that exists at run time.
ANY = UNKNOWN | FLAT_TUPLE

_NAMES = {1 << tag: tag.name.lower() for tag in _Tag} | {
    ASCII: "ascii",
    FLAT_TUPLE: "flat_tuple",
    ROW: "row",
}


def from_tags(tag_mask: int) -> Type:
    """Return the type for an opcode's `result_tags`, where 0 means unknown."""
    return (tag_mask | ASCII if tag_mask & UNICODE else tag_mask) or UNKNOWN


def is_subtype(subtype: Type, supertype: Type) -> bool:
    return not subtype & ~supertype


def join_types(first: Type, second: Type) -> Type:
    """Return the narrowest type that includes both; no run-time test can identify a flat tuple."""
    union = first | second
    return union & ~FLAT_TUPLE if union & NESTED_TUPLE else union


def refine_observed_type(observed: Type, static: Type) -> Type:
    """Return the type within `static` that the profiler reports as `observed`, or 0."""
    if observed == NESTED_TUPLE:
        return static & TUPLE
    return static & (DICT | ROW if observed == DICT else observed)


def format_type(value_type: Type) -> str:
    if is_subtype(UNKNOWN, value_type):
        return "any"
    return "|".join(name for bit, name in _NAMES.items() if value_type & bit) or "never"
