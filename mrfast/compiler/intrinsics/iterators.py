"""Intrinsics for the functions that return iterators. Each wraps the loop of its source."""

import itertools
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from mrfast.compiler.errors import Unsupported
from mrfast.compiler.ir.operands import (
    MISSING,
    NONE,
    Constant,
    Consumer,
    InlinedIterator,
    Label,
    Operand,
    Register,
    StarredArgument,
    VirtualTuple,
    get_known_items,
    is_none,
)
from mrfast.compiler.lowering.context import Lowering
from mrfast.compiler.lowering.iteration import (
    build_list,
    create_opcode_iterator,
    create_state_register,
    emit_cursor,
    emit_loop,
    is_inlined_iterable,
    map_iterator,
    require_pull,
    to_iterator,
)
from mrfast.compiler.lowering.operators import lower_operator
from mrfast.compiler.lowering.registry import register_intrinsic

# A combinatoric iterator emits one nested loop for each item of its tuples, up to this many.
MAX_NESTED_LOOPS = 8
# For other sizes CPython builds a list of fewer than this many tuples, a few megabytes at most.
MAX_LISTED_TUPLES = 1 << 16


@register_intrinsic("iter", "iterable, /")
def _lower_iter(builder: Lowering, iterable: Operand) -> Operand:
    if is_inlined_iterable(iterable):
        return to_iterator(builder, iterable)
    return (
        iterable
        if iterable is builder.values
        else builder.emit("iter", builder.to_register(iterable))
    )


def _create_counter(builder: Lowering, start: Operand) -> Register:
    """Return a variable that is initialized to `start`. A non-int `start` causes a fallback."""
    if not isinstance(start, Constant) or type(start.value) is not int:
        with builder.enter_frame(exception_handler=None):
            builder.emit("range", builder.to_register(start), MISSING, MISSING)
    return builder.create_variable(builder.to_register(start))


@register_intrinsic("enumerate", "iterable, start=")
def _lower_enumerate(builder: Lowering, iterable: Operand, start: Operand) -> Operand:
    first = Constant(0) if start is MISSING else builder.take_snapshot(start)
    count = _create_counter(builder, first)
    builder.emit_move(lower_operator(builder, "sub", count, Constant(1)), count)

    def add_index(item: Operand) -> Operand:
        builder.emit_move(lower_operator(builder, "add", count, Constant(1)), count)
        return VirtualTuple([count, item])

    return map_iterator(to_iterator(builder, iterable), add_index)


@register_intrinsic("zip", "*rest")
def _lower_zip(builder: Lowering, *iterables: Operand) -> InlinedIterator:
    if len(iterables) == 1 and isinstance(iterables[0], StarredArgument):
        rows = builder.to_snapshot_register(build_list(builder, iterables[0].iterable))
        position = create_state_register()
        builder.emit_move(Constant(0), position)
        return create_opcode_iterator(builder, "vm.next_column", rows, position)
    if not iterables:
        raise Unsupported("zip() has no arguments")
    first, *others = (to_iterator(builder, iterable) for iterable in iterables)
    pulls = [require_pull(other) for other in others]

    def pull_remaining_items(item: Operand, done: Label) -> Operand:
        return VirtualTuple(
            [builder.take_snapshot(item), *(builder.take_snapshot(pull(done)) for pull in pulls)]
        )

    def push_items(body: Consumer) -> None:
        def visit_item(item: Operand) -> None:
            if builder.frame.exit_handler_depth != done.exit_handler_depth:
                raise Unsupported("zip() may abandon a generator that catches every exception")
            body(pull_remaining_items(item, done))

        done = builder.create_label()
        emit_loop(builder, first, visit_item)
        builder.emit_label(done)

    return InlinedIterator(
        push_items,
        first.pull and (lambda done: pull_remaining_items(require_pull(first)(done), done)),
    )


def _wrap_iterator(
    builder: Lowering, source: InlinedIterator, visit_item: Callable[[Operand, Consumer], object]
) -> InlinedIterator:
    return InlinedIterator(
        lambda body: emit_loop(builder, source, lambda item: visit_item(item, body))
    )


@register_intrinsic("map", "function, first, /, *rest")
def _lower_map(builder: Lowering, function: Operand, *iterables: Operand) -> Operand:
    def apply_function(items: Operand) -> Operand:
        return builder.lower_call(function, *(get_known_items(items) or ()))

    rows = _lower_zip(builder, *iterables)
    return InlinedIterator(
        _wrap_iterator(builder, rows, lambda items, body: body(apply_function(items))).push,
        map_iterator(rows, apply_function).pull,
    )


@register_intrinsic("filter", "function, iterable, /")
def _lower_filter(builder: Lowering, function: Operand, iterable: Operand) -> Operand:
    def visit_item(item: Operand, body: Consumer) -> None:
        skip = builder.create_label()
        item = builder.take_snapshot(item)
        condition = item if is_none(function) else builder.lower_call(function, item)
        builder.emit_branch(builder.to_register(condition), skip, when=False)
        body(item)
        builder.emit_label(skip)

    return _wrap_iterator(builder, to_iterator(builder, iterable), visit_item)


@register_intrinsic("reversed", "sequence, /")
def _lower_reversed(builder: Lowering, sequence: Operand) -> Operand:
    items = builder.to_snapshot_register(
        builder.emit("vm.to_reversible", builder.to_register(sequence))
    )
    last = lower_operator(builder, "sub", builder.emit("len", items), Constant(1))

    def load_item(index: Operand) -> Operand:
        with builder.enter_frame(
            exception_handler=None
        ):  # if the list shrinks, the IndexError causes a fallback
            return builder.emit("operator.getitem", items, builder.to_register(index))

    return map_iterator(
        to_iterator(builder, builder.emit("range", last, Constant(-1), Constant(-1))), load_item
    )


@register_intrinsic("itertools.chain", "*rest")
def _lower_chain(builder: Lowering, *iterables: Operand) -> Operand:
    snapshots = [builder.take_snapshot(iterable) for iterable in iterables]

    def push_items(body: Consumer) -> None:
        for iterable in snapshots:
            emit_loop(builder, iterable, body)

    return InlinedIterator(push_items)


@register_intrinsic("itertools.chain.from_iterable", "iterables, /")
def _lower_chain_from_iterable(builder: Lowering, iterables: Operand) -> Operand:
    return _wrap_iterator(
        builder, to_iterator(builder, iterables), lambda item, body: emit_loop(builder, item, body)
    )


def _create_non_negative_counter(builder: Lowering, number: Operand) -> Register:
    count = _create_counter(builder, builder.take_snapshot(number))
    builder.emit_branch(lower_operator(builder, "lt", count, Constant(0)), Label(), when=True)
    return count


@register_intrinsic("itertools.islice", "iterable, first, second=, /")
def _lower_islice(builder: Lowering, iterable: Operand, first: Operand, second: Operand) -> Operand:
    start, stop = (NONE, first) if second is MISSING else (first, second)
    source = to_iterator(builder, iterable)
    if is_none(start):
        return (
            source
            if is_none(stop)
            else _limit_iterator(builder, source, _create_non_negative_counter(builder, stop))
        )
    skip_count = _create_non_negative_counter(builder, start)
    if not is_none(stop):
        read_count = builder.create_variable(
            builder.emit("vm.max", skip_count, _create_non_negative_counter(builder, stop))
        )
        source = _limit_iterator(builder, source, read_count)

    def visit_item(item: Operand, body: Consumer) -> None:
        skip = builder.create_label()
        builder.emit_move(lower_operator(builder, "sub", skip_count, Constant(1)), skip_count)
        builder.emit_branch(
            lower_operator(builder, "lt", skip_count, Constant(0)), skip, when=False
        )
        body(item)
        builder.emit_label(skip)

    if source.pull is None:
        return _wrap_iterator(builder, source, visit_item)
    pull_next = source.pull

    def pull_item(done: Label) -> Operand:
        loop_header = builder.create_label()
        builder.emit_loop_header(loop_header)
        item = builder.take_snapshot(pull_next(done))
        builder.emit_move(lower_operator(builder, "sub", skip_count, Constant(1)), skip_count)
        builder.emit_branch(
            lower_operator(builder, "lt", skip_count, Constant(0)), loop_header, when=False
        )
        return item

    return InlinedIterator(_wrap_iterator(builder, source, visit_item).push, pull_item)


def _limit_iterator(
    builder: Lowering, source: InlinedIterator, remaining_count: Register
) -> InlinedIterator:
    def push_items(body: Consumer) -> None:
        def visit_item(item: Operand) -> None:
            next_item = builder.create_label()
            builder.emit_move(
                lower_operator(builder, "sub", remaining_count, Constant(1)), remaining_count
            )
            body(item)
            builder.emit_branch(remaining_count, next_item, when=True)
            builder.emit_loop_exit(done)
            builder.emit_label(next_item)

        done = builder.create_label()
        builder.emit_branch(remaining_count, done, when=False)
        emit_loop(builder, source, visit_item)
        builder.emit_label(done)

    return InlinedIterator(push_items)


def _create_combinatoric_iterator(
    builder: Lowering,
    pools: Sequence[Register],
    *,
    is_ordered: bool = False,
    is_distinct: bool = False,
) -> InlinedIterator:
    """Yield tuples of one item per pool; `is_ordered` and `is_distinct` constrain the indexes."""

    def emit_nested_loop(
        selected_items: list[Operand], positions: list[Register], body: Consumer
    ) -> None:
        if len(selected_items) == len(pools):
            body(VirtualTuple(selected_items))
            return
        source, position, version = emit_cursor(builder, pools[len(selected_items)])
        if is_ordered and positions:
            builder.emit_move(positions[-1], position)

        def visit_item(item: Operand) -> None:
            skip = builder.create_label()
            item = builder.take_snapshot(item)
            for earlier in positions if is_distinct else ():
                builder.emit_branch(
                    lower_operator(builder, "eq", position, earlier), skip, when=True
                )
            emit_nested_loop([*selected_items, item], [*positions, position], body)
            builder.emit_label(skip)

        create_opcode_iterator(builder, "vm.next", source, position, version).push(visit_item)

    return InlinedIterator(lambda body: emit_nested_loop([], [], body))


def _build_pool(builder: Lowering, iterable: Operand) -> Register:
    return builder.to_snapshot_register(build_list(builder, iterable))


def _lower_combinatoric(
    name: str, builder: Lowering, iterable: Operand, size: Operand
) -> InlinedIterator:
    pool = _build_pool(builder, iterable)
    count = size.value if isinstance(size, Constant) else None
    if (
        type(count) is int
        and 0 <= count <= MAX_NESTED_LOOPS
        and name in ("combinations", "permutations")
    ):
        return _create_combinatoric_iterator(
            builder,
            [pool] * count,
            is_ordered=name == "combinations",
            is_distinct=name == "permutations",
        )

    def list_tuples(items: list[object], size: int | None) -> object:
        tuples = list(itertools.islice(getattr(itertools, name)(items, size), MAX_LISTED_TUPLES))
        return tuples if len(tuples) < MAX_LISTED_TUPLES else NotImplemented

    return to_iterator(
        builder,
        builder.emit_or_call_cpython(
            "", list_tuples, pool, NONE if size is MISSING else builder.to_register(size)
        ),
    )


for _name, _size in (
    ("combinations", "r"),
    ("combinations_with_replacement", "r"),
    ("permutations", "r="),
):
    register_intrinsic(f"itertools.{_name}", f"iterable, {_size}")(
        partial(_lower_combinatoric, _name)
    )


@register_intrinsic("itertools.product", "*rest, **names")
def _lower_product(builder: Lowering, *arguments: Any) -> Operand:
    *iterables, names = arguments
    repeat = iterables.pop() if names.value == ("repeat",) else None if names.value else Constant(1)
    repeat_count = repeat.value if isinstance(repeat, Constant) else None
    if type(repeat_count) is not int or not 0 < repeat_count * len(iterables) <= MAX_NESTED_LOOPS:
        raise Unsupported("this form of product() is not compiled")
    return _create_combinatoric_iterator(
        builder, [_build_pool(builder, iterable) for iterable in iterables] * repeat_count
    )


@register_intrinsic("itertools.pairwise", "iterable, /")
def _lower_pairwise(builder: Lowering, iterable: Operand) -> Operand:
    previous = builder.create_unbound_variable()

    def visit_item(item: Operand, body: Consumer) -> None:
        skip = builder.create_label()
        pair = VirtualTuple([builder.take_snapshot(previous), builder.to_snapshot_register(item)])
        builder.emit_move(builder.to_register(pair.items[1]), previous)
        builder.emit_branch_if_bound(builder.to_register(pair.items[0]), skip, when=False)
        body(pair)
        builder.emit_label(skip)

    return _wrap_iterator(builder, to_iterator(builder, iterable), visit_item)
