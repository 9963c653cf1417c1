"""Python replacements for library functions, which the compiler inlines.

CPython never runs the replacements: after a fallback it calls the original function.
"""

import csv
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from mrfast.compiler.errors import Unsupported
from mrfast.compiler.ir.operands import MISSING, Operand
from mrfast.compiler.lowering.context import Lowering
from mrfast.compiler.lowering.inlining import inline_replacement, register_replacement
from mrfast.compiler.lowering.registry import register_intrinsic

Function = Callable[..., Any]
_END = object()
_DIALECT_FIELDS = (
    "delimiter",
    "doublequote",
    "escapechar",
    "quotechar",
    "quoting",
    "skipinitialspace",
    "strict",
)


def _fill_lookahead(items: Iterator[Any], key: Function | None, lookahead: list[Any]) -> bool:
    """Read an item into `lookahead` if `lookahead` is empty, and return its has_item flag.

    `lookahead` is the list [has_item, key, item].
    """
    if not lookahead[0]:
        for item in items:
            lookahead[1] = item if key is None else key(item)
            lookahead[0], lookahead[2] = True, item
            break
    return bool(lookahead[0])


def _iterate_group(
    items: Iterator[Any], key: Function | None, lookahead: list[Any], group_key: Any
) -> Any:
    while _fill_lookahead(items, key, lookahead) and _is_same_key(group_key, lookahead[1]):
        lookahead[0] = False
        yield lookahead[2]


def _is_same_key(left: Any, right: Any) -> bool:
    """Compare by identity or equality, as containers do, so that a NaN equals itself."""
    return left == right if left == left else right in (left,)


def _iterate_groups(items: Iterator[Any], key: Function | None) -> Any:
    lookahead = [False, None, None]
    while _fill_lookahead(items, key, lookahead):
        group_key = lookahead[1]
        yield group_key, _iterate_group(items, key, lookahead, group_key)
        for _ in _iterate_group(items, key, lookahead, group_key):
            pass


@register_replacement("itertools.groupby", "iterable, key=")
def _group_by(iterable: Any, key: Function | None) -> Any:
    return _iterate_groups(iter(iterable), key)


def _iterate_totals(items: Iterator[Any], function: Function | None) -> Any:
    total = _END
    for item in items:
        if total is _END:
            total = item
        else:
            total = total + item if function is None else function(total, item)
        yield total


@register_replacement("itertools.accumulate", "iterable, func=")
def _accumulate_items(iterable: Any, function: Function | None) -> Any:
    return _iterate_totals(iter(iterable), function)


def _iterate_pairs(first: Iterator[Any], second: Iterator[Any], fill: Any) -> Any:
    while True:
        left, right = next(first, _END), next(second, _END)
        if left is _END and right is _END:
            return
        yield fill if left is _END else left, fill if right is _END else right


@register_replacement("itertools.zip_longest", "first, second, /, *, fillvalue=")
def _zip_longest(first: Any, second: Any, fill: Any) -> Any:
    return _iterate_pairs(iter(first), iter(second), fill)


@register_replacement("bisect.bisect_left", "a, x")
def _bisect_left(items: Sequence[Any], item: Any) -> int:
    low, high = 0, _get_sequence_size(items)
    while low < high:
        middle = (low + high) // 2
        if items[middle] < item:
            low = middle + 1
        else:
            high = middle
    return low


@register_replacement("bisect.bisect_right", "a, x")
def _bisect_right(items: Sequence[Any], item: Any) -> int:
    low, high = 0, _get_sequence_size(items)
    while low < high:
        middle = (low + high) // 2
        if item < items[middle]:
            high = middle
        else:
            low = middle + 1
    return low


def _get_sequence_size(items: Sequence[Any]) -> int:
    if isinstance(items, dict):
        raise TypeError
    return len(items)


@register_replacement("bisect.insort_right", "a, x")
def _insort_right(items: list[Any], item: Any) -> None:
    items.insert(_bisect_right(items, item), item)


@register_replacement("statistics.median", "data")
def _compute_median(data: Any) -> Any:
    items = sorted(data)
    half = len(items) // 2
    return items[half] if len(items) % 2 else (items[half - 1] + items[half]) / 2


@register_replacement("re.sub_with_function", "matches, replace, text, /")
def _replace_matches(matches: Iterator[Any], replace: Function, text: str) -> str:
    """Implement re.sub for a function `replace`."""
    parts, end = [], 0
    for match in matches:
        parts.append(text[end : match.start()])
        if (replacement := replace(match)) is not None:
            parts.append(replacement)
        end = match.end()
    parts.append(text[end:])
    return "".join(parts)


def _iterate_dict_rows(rows: Iterator[list[str]], names: Sequence[Any]) -> Any:
    for row in rows:
        if row:
            record: dict[Any, Any] = dict(zip(names, row))  # noqa: B905
            if len(names) < len(row):
                record[None] = row[len(names) :]
            for name in names[len(row) :]:
                record[name] = None
            yield record


def _read_dict_rows(rows: Iterator[list[str]], names: Sequence[Any]) -> Any:
    if not isinstance(names, (list, tuple)):
        raise TypeError
    return _iterate_dict_rows(rows, names)


def _has_default_excel_dialect() -> bool:
    """DictReader looks this dialect up by name, while csv.reader() has built-in defaults."""
    if "excel" not in csv.list_dialects():
        return False
    current, default = csv.get_dialect("excel"), csv.reader(()).dialect
    return all(getattr(current, name) == getattr(default, name) for name in _DIALECT_FIELDS)


@register_intrinsic("csv.DictReader", "f, fieldnames=, **names")
def _lower_dict_reader(
    builder: Lowering, lines: Operand, fields: Operand, *options: Any
) -> Operand:
    *values, names = options
    if fields is MISSING or not {*names.value} <= {"delimiter", "quotechar", "skipinitialspace"}:
        raise Unsupported("this form of csv.DictReader() is not compiled")
    if not builder.guards.add_guard(_has_default_excel_dialect):
        raise Unsupported("the job has replaced the csv dialect `excel`")
    keywords = dict(zip(names.value, values, strict=True))
    rows = builder.lower_call(
        builder.load_object(builder.guards.read_attribute(csv, "reader")), lines, keywords=keywords
    )
    return inline_replacement(_read_dict_rows, builder, rows, fields)
