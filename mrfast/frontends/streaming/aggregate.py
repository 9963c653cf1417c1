"""`-reducer aggregate`: the key `Function:id` selects the aggregate of its values."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator

from mrfast._native import _core
from mrfast.errors import RecordError

_Values = Iterable[bytes]


def _sum_in_order(numbers: Iterable[float]) -> float:
    """Add like Java. From Python 3.12 on, sum() compensates for rounding errors."""
    total = 0.0
    for number in numbers:
        total += number
    return total


def _to_utf16(text: bytes) -> bytes:
    """Return a sort key that orders text like Java's String.compareTo()."""
    return text.decode(errors="replace").encode("utf-16-be")


def _summarize_histogram(values: _Values) -> bytes:
    items: Counter[bytes] = Counter()
    for value in values:
        item, tab, count = value.rpartition(b"\t")
        items[item if tab else value] += int(count) if tab else 1
    counts = sorted(items.values())
    mean = sum(counts) / len(counts)
    deviation = math.sqrt(_sum_in_order((n - mean) * (n - mean) for n in counts) / len(counts))
    integer_fields = b"%d\t%d\t%d\t%d" % (
        len(counts),
        counts[0],
        counts[len(counts) // 2],
        counts[-1],
    )
    return b"\t".join(
        (integer_fields, _core.format_java_double(mean), _core.format_java_double(deviation))
    )


_FUNCTIONS: dict[str, Callable[[_Values], bytes]] = {
    "LongValueSum": lambda values: b"%d" % sum(map(int, values)),
    "LongValueMax": lambda values: b"%d" % max(map(int, values)),
    "LongValueMin": lambda values: b"%d" % min(map(int, values)),
    "DoubleValueSum": lambda values: _core.format_java_double(_sum_in_order(map(float, values))),
    "StringValueMax": lambda values: max(values, key=_to_utf16),
    "StringValueMin": lambda values: min(values, key=_to_utf16),
    "UniqValueCount": lambda values: b"%d" % len(set(values)),
    "ValueHistogram": _summarize_histogram,
}
_BY_LOWER_NAME = {name.lower().encode(): function for name, function in _FUNCTIONS.items()}


def aggregate_values(key: bytes, values: _Values) -> Iterator[tuple[bytes, bytes]]:
    name, colon, aggregate_id = key.partition(b":")
    function = _BY_LOWER_NAME.get(name.lower())
    if function is None or not colon:
        raise RecordError(f"the key does not start with one of {', '.join(_FUNCTIONS)} and a colon")
    try:
        yield aggregate_id, function(values)
    except ValueError as error:
        raise RecordError(f"a value is not a number ({error})") from None
