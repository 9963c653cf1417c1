"""Comparing strings, and indexing ASCII strings and bytes.

A string is followed by padding, so an 8-byte load at any of its offsets is valid.
"""

from functools import partial

from mrfast.compiler.ir.types import ASCII, BOOL, BYTES, INT, NONE, STR
from mrfast.compiler.jit.builder import ASCII_HEADER, Builder, Operand, Value, get_tag, make_scalar
from mrfast.compiler.jit.rules.base import register_rule
from mrfast.compiler.jit.rules.comparisons import PREDICATES
from mrfast.compiler.jit.rules.sequences import resolve_index

WORD_BYTES = 8
_TEXT_PAIRS = (STR, STR), (BYTES, BYTES)


def load_byte(builder: Builder, text: Value, offset: Operand) -> str:
    return builder.load_unsigned("i8", builder.to_pointer(text.bits), offset, "text")


def slice_text(builder: Builder, text: Value, offset: Operand, size: Operand) -> Value:
    """Return a part of `text`, which is an ASCII str or bytes."""
    header = builder.make_header(ASCII_HEADER if text.type == ASCII else get_tag(BYTES), size)
    return Value(text.type, header, builder.emit_binary("add", text.bits, offset))


def _load_prefix(builder: Builder, text: Value, size: Operand) -> str:
    """Load the first `size` bytes of `text`, at most 8, as a little-endian integer."""
    word = builder.load("i64", builder.to_pointer(text.bits), 0, "text")
    short_mask = builder.emit_binary(
        "sub", builder.emit_binary("shl", 1, builder.emit_binary("shl", size, 3)), 1
    )
    mask = builder.select(builder.compare("ult", size, WORD_BYTES), short_mask, -1)
    return builder.emit_binary("and", word, mask)


def _test_equality(builder: Builder, left: Value, right: Value) -> str:
    if isinstance(right.header, int):
        left, right = right, left
    size = builder.get_size(left)
    prefixes = _load_prefix(builder, left, size), _load_prefix(builder, right, size)
    is_candidate = builder.test_all(
        builder.compare("eq", size, builder.get_size(right)), builder.compare("eq", *prefixes)
    )
    is_undecided = builder.test_all(is_candidate, builder.compare("ugt", size, WORD_BYTES))
    start_label = builder.label
    with builder.emit_unless(builder.negate(is_undecided)):
        result = builder.call_helper("are_bytes_equal", left.bits, right.bits, size)
        is_equal, call_label = builder.compare("ne", result, 0), builder.label
    return builder.emit_instruction(
        f"phi i1 [{is_candidate}, %{start_label}], [{is_equal}, %{call_label}]"
    )


@register_rule("operator.eq", *_TEXT_PAIRS, result=BOOL)
def _emit_equal(builder: Builder, left: Value, right: Value) -> Value:
    return builder.make_bool(_test_equality(builder, left, right))


@register_rule("operator.ne", *_TEXT_PAIRS, result=BOOL)
def _emit_not_equal(builder: Builder, left: Value, right: Value) -> Value:
    return builder.make_bool(builder.negate(_test_equality(builder, left, right)))


def _emit_ordering(predicate: str, builder: Builder, left: Value, right: Value) -> Value:
    """Order by the first 8 bytes, then by size; UTF-8 bytes are ordered as code points are."""
    sizes = builder.get_size(left), builder.get_size(right)
    prefixes = [
        builder.call_intrinsic("bswap", "i64", _load_prefix(builder, text, size))
        for text, size in zip((left, right), sizes, strict=True)
    ]
    is_tie = builder.compare("eq", *prefixes)
    are_long = (builder.compare("ugt", size, WORD_BYTES) for size in sizes)
    builder.emit_guard(builder.negate(builder.test_all(is_tie, *are_long)))
    by_size, by_prefix = (builder.compare(predicate, *pair) for pair in (sizes, prefixes))
    return builder.make_bool(builder.select(is_tie, by_size, by_prefix, "i1"))


for _name, (_predicate, _) in PREDICATES.items():
    if _predicate.startswith("s"):
        register_rule(_name, *_TEXT_PAIRS, result=BOOL)(
            partial(_emit_ordering, "u" + _predicate[1:])
        )


@register_rule("operator.getitem", (ASCII, INT), result=ASCII)
def _emit_get_character(builder: Builder, text: Value, index: Value) -> Value:
    return slice_text(builder, text, resolve_index(builder, index, builder.get_size(text)), 1)


@register_rule("operator.getitem", (BYTES, INT), result=INT)
def _emit_get_byte(builder: Builder, data: Value, index: Value) -> Value:
    offset = resolve_index(builder, index, builder.get_size(data))
    return make_scalar(INT, load_byte(builder, data, offset))


@register_rule("ord", (ASCII,), result=INT)
def _emit_ord(builder: Builder, character: Value) -> Value:
    builder.emit_guard(builder.compare("eq", builder.get_size(character), 1))
    return make_scalar(INT, load_byte(builder, character, 0))


def _resolve_bound(builder: Builder, bound: Value, size: Operand, default: Operand) -> Operand:
    if bound.type == NONE:
        return default
    from_end = builder.call_intrinsic(
        "smax", "i64", builder.emit_binary("add", bound.bits, size), 0
    )
    from_start = builder.call_intrinsic("smin", "i64", bound.bits, size)
    return builder.select(builder.compare("slt", bound.bits, 0), from_end, from_start)


@register_rule(
    "vm.slice",
    *(
        (text_type, *bounds, NONE)
        for text_type in (ASCII, BYTES)
        for bounds in ((INT, INT), (INT, NONE), (NONE, INT))
    ),
    result=0,
)
def _emit_slice(builder: Builder, text: Value, start: Value, stop: Value, _step: Value) -> Value:
    size = builder.get_size(text)
    first, end = _resolve_bound(builder, start, size, 0), _resolve_bound(builder, stop, size, size)
    return slice_text(builder, text, first, builder.call_intrinsic("usub.sat", "i64", end, first))
