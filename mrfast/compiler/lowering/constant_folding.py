"""Evaluates a call at compile time, if its result depends on its arguments alone.

That is stricter than purity (library.py). A pure call may read process state that the job can
change between two records: the time zone, the locale, the decimal context, the digit limit of
int(), or a codec registry. Only the calls that are listed here are folded; any other call runs for
each record.
"""

import operator
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from mrfast.compiler import library
from mrfast.compiler.ir.operands import Constant, Operand

# Only small operands are folded, since unreachable code may contain `10 ** 10 ** 10`.
MAX_INT_OPERAND = 1 << 16
MAX_EXPONENT = 64
# A sum is no larger than its operands, so masks such as `2**64 - 1` can be folded.
MAX_ADDEND = 1 << 128
_EXPONENTIAL = (operator.pow, pow, operator.lshift)
# Conversions between int and str of up to this many digits ignore sys.set_int_max_str_digits().
_MAX_DIGITS = sys.int_info.str_digits_check_threshold
_MAX_INT_BITS = 3 * _MAX_DIGITS
_LOCALE_FLAG = 4  # re.LOCALE

_STATELESS_MODULES = library.split_names(
    "base64 binascii cmath ipaddress math operator os.path re statistics unicodedata zlib"
)
_STATELESS_FUNCTIONS = library.split_names(
    """abs ascii bin bool bytes.fromhex bytes.maketrans calendar.isleap calendar.monthrange
    calendar.timegm calendar.weekday chr complex datetime.date datetime.date.fromisocalendar
    datetime.date.fromisoformat datetime.date.fromordinal datetime.datetime datetime.time
    datetime.time.fromisoformat datetime.timedelta datetime.timezone divmod float float.fromhex
    fnmatch.fnmatch fnmatch.fnmatchcase hex html.escape int.from_bytes len oct ord pow repr round
    str.maketrans string.capwords struct.pack struct.unpack tuple"""
)
_INT_PARSERS = ("ast.literal_eval", "fractions.Fraction", "int", "json.loads")
# Every method of these types is stateless, apart from the format and codec methods.
_STATELESS_TYPES = library.split_names(
    """bool bytes complex datetime.timedelta float fractions.Fraction frozenset int re.Match
    re.Pattern str tuple"""
)
_DECIMAL_OPERATORS = ("add", "mul", "neg", "sub", "truediv")
_FORMAT_METHODS = ("format", "format_map")
_CODEC_METHODS = ("decode", "encode")
_BUILTIN_CODEC_ARGUMENTS = ("ascii", "latin-1", "latin1", "strict", "utf-8", "utf8")
_STATELESS_DATE_METHODS = library.split_names(
    "date isocalendar isoformat isoweekday replace time toordinal weekday"
)


def fold_constants(
    function: Callable[..., Any], arguments: Sequence[Operand], **keywords: Operand
) -> Constant | None:
    """Return the result of the stateless `function` if it is constant and immutable, else None."""
    operands = [
        operand for operand in (*arguments, *keywords.values()) if isinstance(operand, Constant)
    ]
    if len(operands) < len(arguments) + len(keywords):
        return None
    values = [operand.value for operand in operands]
    limit = MAX_EXPONENT if function in _EXPONENTIAL else MAX_INT_OPERAND
    if function in (operator.add, operator.sub):
        limit = MAX_ADDEND
    if not all(map(_is_stateless, values)) or any(
        type(value) is int and abs(value) > limit for value in values
    ):
        return None
    try:
        named = dict(zip(keywords, values[len(arguments) :], strict=True))
        result = function(*values[: len(arguments)], **named)
    except Exception:
        return None
    is_shareable = library.is_immutable(result) and type(result) is not range
    # A translation table counts as immutable, since mutating a constant causes a fallback.
    if is_shareable or function is str.maketrans:
        return Constant(result, all(operand.is_literal for operand in operands))
    return None


def fold_function_call(
    name: str, function: Any, arguments: Sequence[Operand], keywords: Mapping[str, Operand]
) -> Constant | None:
    """Fold a call of the pure library `function`, whose public name is `name`."""
    values = _get_values(arguments, keywords)
    if name in _INT_PARSERS:
        is_stateless = all(
            type(item) not in (str, bytes) or len(item) <= _MAX_DIGITS for item in values
        )
    elif name == "decimal.Decimal":
        # The context decides whether a float is an error, and whether a malformed str is a NaN.
        result = (
            None if float in map(type, values) else fold_constants(function, arguments, **keywords)
        )
        return result if result and function.is_finite(result.value) else None
    elif name == "format":
        is_stateless = _are_scalars(values) and not (values[1:] and str(values[1]).endswith("n"))
    elif name in ("str", "bytes"):
        is_stateless = not keywords and _uses_builtin_codec(values[1:])
    else:
        is_stateless = name in _STATELESS_FUNCTIONS or name.rpartition(".")[0] in _STATELESS_MODULES
        # A bytes pattern may have the flag re.LOCALE.
        is_stateless &= (
            not name.startswith("re.") or name == "re.compile" or bytes not in map(type, values)
        )
    return fold_constants(function, arguments, **keywords) if is_stateless else None


def fold_method_call(
    receiver: Constant, name: str, arguments: Sequence[Operand], keywords: Mapping[str, Operand]
) -> Constant | None:
    if not _is_stateless(receiver.value) or not hasattr(receiver.value, name):
        return None
    values, type_name = (
        _get_values(arguments, keywords),
        library.get_public_name(type(receiver.value)),
    )
    if name in _FORMAT_METHODS:
        is_stateless = _are_scalars(values) and not _may_read_locale(str(receiver.value), values)
    elif name in _CODEC_METHODS:
        is_stateless = _uses_builtin_codec(values)
    elif type_name in ("datetime.date", "datetime.datetime", "datetime.time"):
        is_stateless = name in _STATELESS_DATE_METHODS
    else:
        is_stateless = type_name in _STATELESS_TYPES
    result = (
        fold_constants(getattr(receiver.value, name), arguments, **keywords)
        if is_stateless
        else None
    )
    if result is not None:
        result.is_literal &= receiver.is_literal
    return result


def _get_values(arguments: Sequence[Operand], keywords: Mapping[str, Operand]) -> list[Any]:
    return [getattr(operand, "value", None) for operand in (*arguments, *keywords.values())]


def _is_stateless(value: Any) -> bool:
    """Whether `value` is immutable, and the operators ignore process state when applied to it."""
    if type(value) is tuple or type(value) is frozenset:
        return all(map(_is_stateless, value))
    if type(value) in library.SCALARS:
        return type(value) is not int or value.bit_length() <= _MAX_INT_BITS
    if not library.is_immutable(value):
        return False
    type_name = library.get_public_name(type(value))
    if type_name == "re.Pattern":
        return not value.flags & _LOCALE_FLAG
    # A subclass of tzinfo runs the job's code.
    return type_name != "decimal.Decimal" and library.is_immutable(getattr(value, "tzinfo", None))


def _are_scalars(values: Sequence[object]) -> bool:
    return all(type(value) in library.SCALARS for value in values)


def _may_read_locale(template: str, values: Sequence[object]) -> bool:
    """Whether a field may have the presentation type `n`, which a nested field can supply."""
    is_nested = "}}" in template and any(
        type(value) is str and value.endswith("n") for value in values
    )
    return ":" in template and (is_nested or "n}" in template or "n{" in template)


def _uses_builtin_codec(values: Sequence[object]) -> bool:
    return all(type(value) is str and value.lower() in _BUILTIN_CODEC_ARGUMENTS for value in values)


def fold_decimal_arithmetic(name: str, operands: Sequence[Operand]) -> Constant | None:
    """Fold `operator.<name>` if it is exact in each context that are_decimals_exact() accepts.

    Program guards that predicate.
    """
    values = _get_values(operands, {})
    if name not in _DECIMAL_OPERATORS or not library.are_decimals_exact():
        return None
    decimal, digits = sys.modules["decimal"], library.DECIMAL_DIGITS
    if {*map(type, values)} - {int} != {decimal.Decimal}:
        return None
    traps = [*decimal.getcontext().flags]  # every signal
    narrowest = decimal.Context(digits, decimal.ROUND_HALF_EVEN, -digits, digits, 1, 0, [], traps)
    try:
        with decimal.localcontext(narrowest):
            return Constant(getattr(operator, name)(*values), is_literal=False)
    except ArithmeticError:
        return None
