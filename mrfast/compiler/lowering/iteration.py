"""Emits loops over any operand, and fills containers from iterables."""

from collections.abc import Callable

from mrfast.compiler.errors import Unsupported
from mrfast.compiler.ir.builder import Operation
from mrfast.compiler.ir.operands import (
    Constant,
    Consumer,
    DictView,
    InlinedIterator,
    Label,
    Operand,
    Register,
    StarredArgument,
    VirtualTuple,
)
from mrfast.compiler.lowering.context import Lowering


def is_inlined_iterable(operand: Operand) -> bool:
    return isinstance(operand, InlinedIterator | DictView)


def create_state_register() -> Register:
    return Register(is_variable=True, is_opaque=True)


def create_opcode_iterator(builder: Lowering, name: str, *operands: Register) -> InlinedIterator:
    """Return an iterator that executes the opcode `name` for each item."""

    def emit_step(done: Label) -> Operation:
        operation = builder.create_operation(name, *operands)
        operation.target = done
        operation.out.is_single_use = True
        return builder.add_operation(operation)

    def push_items(body: Consumer) -> None:
        done = builder.create_label()
        first = emit_step(done)
        first.body_label = Label()
        body(first.out)
        # Loop inversion: repeating the test at the bottom saves one jump per item.
        back_edge = first.copy()
        back_edge.target = back_edge.resume_label = first.body_label
        back_edge.jump_when = True
        _insert_bulk_emit(builder, first, done)
        builder.add_operation(back_edge)
        builder.emit_label(done)

    return InlinedIterator(push_items, lambda done: emit_step(done).out)


def _insert_bulk_emit(builder: Lowering, first: Operation, done: Label) -> None:
    """Insert `vm.emit_each` before a loop of the form `for key in keys: yield key, value`."""
    if len(builder.nodes) < 3 or builder.nodes[-2] is not first or first.name != "vm.next":
        return
    start, emit = builder.nodes[-3], builder.nodes[-1]
    if not isinstance(start, Operation) or not isinstance(emit, Operation):
        return
    if (start.name, emit.name) == ("vm.iterate", "vm.emit") and start.out is first.operands[0]:
        key, value = emit.operands
        if key is first.out and value is not key:
            bulk = builder.create_operation("vm.emit_each", start.operands[0], value, out=key)
            bulk.target = done
            builder.nodes.insert(-3, bulk)


def emit_cursor(builder: Lowering, iterable: Register) -> tuple[Register, Register, Register]:
    """Start a loop over `iterable`; return its source, position and version registers."""
    position, version = create_state_register(), create_state_register()
    return (
        builder.to_snapshot_register(builder.emit("vm.iterate", iterable, position, version)),
        position,
        version,
    )


def map_iterator(
    source: InlinedIterator, transform: Callable[[Operand], Operand]
) -> InlinedIterator:
    pull = source.pull
    return InlinedIterator(
        lambda body: source.push(lambda item: body(transform(item))),
        pull and (lambda done: transform(pull(done))),
    )


def to_iterator(builder: Lowering, operand: Operand) -> InlinedIterator:
    """Lower `iter(operand)`."""
    if isinstance(operand, InlinedIterator):
        return operand
    if operand is builder.values:
        return create_opcode_iterator(builder, "vm.next_value")
    if not isinstance(operand, DictView):
        return create_opcode_iterator(
            builder, "vm.next", *emit_cursor(builder, builder.to_register(operand))
        )
    value, part = create_state_register(), operand.part
    entries = create_opcode_iterator(
        builder, "vm.next_entry", *emit_cursor(builder, operand.mapping), value
    )
    if part == "keys":
        return entries
    return map_iterator(
        entries, lambda key: value if part == "values" else VirtualTuple([key, value])
    )


def emit_loop(builder: Lowering, iterable: Operand, body: Consumer) -> None:
    """Emit a loop over `iterable`; `body` runs in the caller's frame."""
    consumer = builder.frame

    def lower_body(item: Operand) -> None:
        with builder.enter_frame(consumer, exit_handler_depth=builder.frame.exit_handler_depth):
            body(item)

    source = to_iterator(builder, iterable)
    was_reachable = builder.bound_mask is not None
    with builder.enter_frame(in_iterator=True):
        source.push(lower_body)
    # In CPython, a StopIteration from the function of a map() or filter() also ends the loop.
    builder.has_fallback_only_code |= was_reachable and builder.bound_mask is None


def emit_search(
    builder: Lowering, iterable: Operand, predicate: Callable[[Operand], Register], stop_value: bool
) -> Register:
    """Emit a search for an item for which the truth of `predicate(item)` equals `stop_value`.

    The result is `stop_value` if there is such an item, and `not stop_value` otherwise.
    """
    result, done = builder.create_variable(Constant(not stop_value)), builder.create_label()

    def visit_item(item: Operand) -> None:
        next_item = builder.create_label()
        builder.emit_branch(predicate(item), next_item, when=not stop_value)
        builder.emit_move(Constant(stop_value), result)
        builder.emit_loop_exit(done)
        builder.emit_label(next_item)

    emit_loop(builder, iterable, visit_item)
    builder.emit_label(done)
    return result


def require_pull(source: InlinedIterator) -> Callable[[Label], Operand]:
    if source.pull is None:
        raise Unsupported("a generator cannot be advanced in parallel with another iterator")
    return source.pull


def fill_container(
    builder: Lowering, container: Register, name: str, iterable: Operand, *extra_operands: Register
) -> Register:
    """Emit `name(container, item, *extra_operands)` for each item of `iterable`."""
    container = builder.to_snapshot_register(container)
    emit_loop(
        builder,
        iterable,
        lambda item: builder.emit(name, container, builder.to_register(item), *extra_operands),
    )
    return container


def build_list(builder: Lowering, iterable: Operand) -> Register:
    """Emit a new list with the items of `iterable`."""
    if is_inlined_iterable(iterable):
        return fill_container(builder, builder.emit("vm.list"), ".append", iterable)
    return builder.emit("list", builder.to_register(iterable))


def materialize_iterable(
    builder: Lowering, iterable: Operand, *, is_always_materialized: bool = False
) -> Register:
    """Return a register that has the items of `iterable` and is not an iterator.

    `is_always_materialized` states that CPython also holds all items in memory for this operation.
    """
    if is_inlined_iterable(iterable):
        return build_list(builder, iterable)
    value = builder.to_register(iterable)
    if isinstance(value, Constant):
        return value
    return builder.emit(
        "vm.materialize_all" if is_always_materialized else "vm.materialize_temporary", value
    )


def unpack_starred_argument(
    builder: Lowering, argument: StarredArgument, count: int
) -> list[Register]:
    """Unpack `argument` into `count` registers. Any other length causes a fallback."""
    items = [Register(is_opaque=True) for _ in range(count)]
    with builder.enter_frame(exception_handler=None):
        builder.emit("vm.unpack", materialize_iterable(builder, argument.iterable), *items)
    return items
