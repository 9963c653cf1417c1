"""Intrinsics for sorting and top-k selection, and itemgetter(), their most common key function."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from mrfast.compiler import library
from mrfast.compiler.errors import Unsupported
from mrfast.compiler.intrinsics.builtin_functions import lower_isinstance
from mrfast.compiler.ir.opcodes import OPCODES
from mrfast.compiler.ir.operands import (
    MISSING,
    NONE,
    Constant,
    DictView,
    InlinedFunction,
    Label,
    Operand,
    Register,
    VirtualTuple,
    is_none,
)
from mrfast.compiler.lowering.context import Lowering
from mrfast.compiler.lowering.iteration import (
    build_list,
    emit_loop,
    is_inlined_iterable,
    materialize_iterable,
)
from mrfast.compiler.lowering.operators import (
    lower_operator,
    lower_slice,
    lower_subscript,
)
from mrfast.compiler.lowering.registry import register_intrinsic


def _sort_by_keys(items: Sequence[object], keys: Sequence[Any], reverse: bool) -> list[object]:
    return [
        items[index] for index in sorted(range(len(items)), key=keys.__getitem__, reverse=reverse)
    ]


def _compute_sort_keys(builder: Lowering, items: Register, key: Operand) -> Register:
    if is_none(key):
        return items
    keys = builder.to_snapshot_register(builder.emit("vm.list"))
    emit_loop(
        builder,
        items,
        lambda item: builder.emit(
            ".append", keys, builder.to_register(builder.lower_call(key, item))
        ),
    )
    return keys


def _sort_list(builder: Lowering, items: Register, key: Operand, reverse: Operand) -> Register:
    items = builder.to_snapshot_register(items)
    keys = _compute_sort_keys(builder, items, key)
    with builder.enter_frame(
        exception_handler=None
    ):  # the first failing comparison depends on the algorithm
        is_reversed = Constant(False) if reverse is MISSING else builder.to_register(reverse)
        return builder.emit_or_call_cpython("vm.sort", _sort_by_keys, items, keys, is_reversed)


@register_intrinsic("sorted", "iterable, /, *, key=, reverse=")
def _lower_sorted(builder: Lowering, iterable: Operand, key: Operand, reverse: Operand) -> Register:
    if is_inlined_iterable(iterable) or not is_none(key):
        return _sort_list(builder, build_list(builder, iterable), key, reverse)
    items = builder.to_register(iterable)
    producer = builder.find_producer(items)
    if reverse is not MISSING:
        return _sort_list(builder, builder.emit("vm.to_sort_input", items), key, reverse)
    if producer is None or producer.name != "vm.set_from_iterable":
        letters = builder.add_operation(builder.create_operation("vm.sort_characters", items))
        with builder.emit_slow_path(letters):
            builder.emit_move(
                _sort_list(builder, builder.emit("vm.to_sort_input", items), key, reverse),
                letters.out,
            )
        return letters.out
    producer.opcode, producer.exception_handler = OPCODES["vm.materialize_distinct"][0], None
    distinct = builder.add_operation(builder.create_operation("vm.sort_distinct", items))
    with builder.emit_slow_path(distinct):
        members = builder.emit("vm.to_sort_input", builder.emit("vm.set_from_iterable", items))
        builder.emit_move(_sort_list(builder, members, key, reverse), distinct.out)
    return distinct.out


@register_intrinsic(".sort", "self, /, *, key=, reverse=")
def _lower_sort(builder: Lowering, receiver: Operand, key: Operand, reverse: Operand) -> Operand:
    target = builder.to_register(receiver)
    with builder.enter_frame(exception_handler=None):
        ordered = _sort_list(builder, builder.emit("vm.detach_items", target), key, reverse)
    builder.emit("vm.restore_items", target, ordered)
    return NONE


def _lower_top_k(
    is_descending: bool, builder: Lowering, count: Operand, iterable: Operand, key: Operand
) -> Operand:
    """Lower heapq.nlargest or nsmallest. They equal a slice of sorted(), except for errors."""
    count = builder.to_snapshot_register(count)
    with builder.enter_frame(exception_handler=None):
        builder.emit_branch(lower_operator(builder, "gt", count, Constant(0)), Label(), when=False)
        # CPython holds only `count` items, so unlike list() this must not raise the memory limit.
        source = (
            iterable if is_inlined_iterable(iterable) else materialize_iterable(builder, iterable)
        )
        items = builder.to_snapshot_register(build_list(builder, source))
        keys = _compute_sort_keys(builder, items, key)
        return lower_slice(
            builder,
            builder.emit("vm.sort", items, keys, Constant(is_descending)),
            NONE,
            count,
            NONE,
        )


@register_intrinsic(".most_common", "self, n=")
def _lower_most_common(builder: Lowering, counter: Operand, count: Operand) -> Operand:
    mapping = builder.to_snapshot_register(counter)
    builder.emit_branch(
        builder.to_register(lower_isinstance(builder, mapping, Constant(library.Counter))),
        Label(),
        when=False,
    )
    entries, by_count = DictView(mapping, "items"), _lower_itemgetter(builder, Constant(1))
    if is_none(count):
        return _lower_sorted(builder, entries, by_count, Constant(True))
    return _lower_top_k(True, builder, count, entries, by_count)


@register_intrinsic("operator.itemgetter", "first, /, *rest")
def _lower_itemgetter(builder: Lowering, *keys: Operand) -> InlinedFunction:
    key_snapshots = [builder.take_snapshot(key) for key in keys]

    def emit_call(arguments: Sequence[Operand], keywords: Mapping[str, Operand]) -> Operand:
        if len(arguments) != 1 or keywords:
            raise Unsupported("an itemgetter takes one argument")
        container = builder.take_snapshot(arguments[0])
        items = [lower_subscript(builder, container, key) for key in key_snapshots]
        return items[0] if len(items) == 1 else VirtualTuple(items)

    return InlinedFunction(emit_call)


register_intrinsic("heapq.nlargest", "n, iterable, key=")(partial(_lower_top_k, True))
register_intrinsic("heapq.nsmallest", "n, iterable, key=")(partial(_lower_top_k, False))
