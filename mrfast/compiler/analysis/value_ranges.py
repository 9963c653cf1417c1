"""The abstract domain of row_filter.py: intervals of Python values.

Each function returns all results that an operation can have for values within its operands. It
raises Unprovable if the operation may raise an exception or have a side effect.
"""

import math
import operator
from collections.abc import Callable
from datetime import date, datetime, timezone
from decimal import Decimal
from typing import Any, NamedTuple

BOTH_RESULTS = (False, True)
# A membership test in a larger container is not evaluated, since that takes time for each item.
MAX_CONTAINER_ITEMS = 1000

# Comparing a Decimal with a float would set a flag of the decimal context.
_COMPARABLE_NUMBERS = ({int, float}, {int, Decimal})
_ORDERED_TYPES = (int, float, Decimal, str, bytes, date, datetime)
_SEARCHABLE_TYPES = (tuple, list, set, frozenset, dict)


class Unprovable(Exception):
    """The mapper may have an effect for one of the rows."""


class ValueRange(NamedTuple):
    """Values of `value_type`, other than NaN, from `minimum` to `maximum`.

    The bounds need not occur among the values, and are both None if they are unknown. `is_aware`
    marks datetimes with a fixed UTC offset.
    """

    value_type: type
    minimum: Any = None
    maximum: Any = None
    is_aware: bool = False


def _to_range(value: Any) -> ValueRange:
    """Return `value` if it is a range, or else the range of that one constant."""
    if type(value) is ValueRange:
        return value
    value_type = int if type(value) is bool else type(value)
    zone = value.tzinfo if value_type is datetime else None
    if (
        value_type not in _ORDERED_TYPES
        or (value_type is Decimal and value.is_nan())
        or (zone is not None and type(zone) is not timezone)
    ):
        raise Unprovable
    return ValueRange(value_type, value, value, zone is not None)


def _is_nan(value: object) -> bool:
    return type(value) is float and math.isnan(value)


def compare_values(
    comparison: Callable[[Any, Any], bool], left: object, right: object
) -> tuple[bool, ...]:
    """Return the possible results of `comparison`, one of the six comparisons in `operator`."""
    is_equality = comparison in (operator.eq, operator.ne)
    if left is None or right is None:
        other = right if left is None else left
        if not is_equality:
            raise Unprovable
        return (comparison(None, None if other is None else _to_range(other)),)
    first, second = _to_range(left), _to_range(right)
    types = {first.value_type, second.value_type}
    if (len(types) > 1 and types not in _COMPARABLE_NUMBERS) or first.is_aware != second.is_aware:
        raise Unprovable
    if _is_nan(left) or _is_nan(right):
        return (comparison is operator.ne,)
    if first.minimum is None or second.minimum is None:
        return BOTH_RESULTS
    if is_equality and first.minimum <= second.maximum and second.minimum <= first.maximum:
        is_single_value = first.minimum == first.maximum == second.minimum == second.maximum
        return (comparison is operator.eq,) if is_single_value else BOTH_RESULTS
    # An ordering is monotonic in both operands, and disjoint ranges have no equal values.
    extremes = (first.minimum, second.maximum), (first.maximum, second.minimum)
    return tuple({comparison(*operands) for operands in extremes})


def evaluate_membership(container: Any, value: object) -> tuple[bool, ...]:
    if type(container) not in _SEARCHABLE_TYPES or len(container) > MAX_CONTAINER_ITEMS:
        raise Unprovable
    if value is not None:
        _to_range(value)  # a set raises TypeError for an unhashable value, even if it is empty
    # Comparing NaN objects gives False, but `in` first tests their identity.
    if any(map(_is_nan, container)):
        raise Unprovable
    results = {compare_values(operator.eq, value, item) for item in container}
    if (True,) in results:
        return (True,)
    return BOTH_RESULTS if BOTH_RESULTS in results else (False,)


def evaluate_truth(value: object) -> tuple[bool, ...]:
    if value is None or type(value) is bool:
        return (bool(value),)
    value_type = _to_range(value).value_type
    if value_type in (date, datetime):
        return (True,)
    return compare_values(operator.ne, value, value_type())


def evaluate_identity(left: object, right: object) -> tuple[bool, ...]:
    # A column of bools is given as constants, so no range contains one of these singletons.
    if not any(value is None or type(value) is bool for value in (left, right)):
        raise Unprovable
    return (left is right,)


def evaluate_year(value: object) -> tuple[ValueRange]:
    value_type, minimum, maximum, _ = _to_range(value)
    if value_type not in (date, datetime):
        raise Unprovable
    return (ValueRange(int) if minimum is None else ValueRange(int, minimum.year, maximum.year),)


def evaluate_int(value: object) -> tuple[ValueRange]:
    if type(value) is not ValueRange or value.value_type is not int:
        raise Unprovable
    return (value,)


def evaluate_prefix_test(text: object, prefix: object) -> tuple[bool, ...]:
    value_type, minimum, maximum, _ = _to_range(text)
    if value_type is not str or type(prefix) is not str:
        raise Unprovable
    # Truncation to a fixed length preserves the order of strings.
    if minimum is not None:
        text = ValueRange(str, minimum[: len(prefix)], maximum[: len(prefix)])
    return compare_values(operator.eq, text, prefix)
