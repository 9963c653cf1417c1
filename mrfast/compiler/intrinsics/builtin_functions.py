"""Intrinsics for the functions that consume an iterable, and for type tests and eval()."""

import ast
from abc import ABCMeta
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from types import UnionType
from typing import Any

from mrfast.compiler import library
from mrfast.compiler.errors import Unsupported
from mrfast.compiler.ir.operands import (
    MISSING,
    NONE,
    Constant,
    InlinedFunction,
    InlinedIterator,
    Operand,
    Register,
    VirtualTuple,
    is_none,
)
from mrfast.compiler.lowering.constant_folding import fold_constants
from mrfast.compiler.lowering.context import Lowering
from mrfast.compiler.lowering.expressions import INSERTION_ORDER, build_dict, lower_extend
from mrfast.compiler.lowering.guards import get_class_attribute
from mrfast.compiler.lowering.iteration import (
    build_list,
    create_state_register,
    emit_loop,
    emit_search,
    fill_container,
    is_inlined_iterable,
)
from mrfast.compiler.lowering.operators import (
    build_tag_test,
    lower_operator,
)
from mrfast.compiler.lowering.registry import register_intrinsic

# Which sums this Python version compensates: `CompensationMode` in csrc/vm/builtins/sums.cpp.
SUM_COMPENSATION = Constant(int(sum([1e100, 1.0, -1e100]) + sum([1e100, 1, -1e100])))
_EMPTY_TUPLE = Constant(())


@register_intrinsic("mrfast.count", "name, n=")
def _lower_count(builder: Lowering, name: Operand, amount: Operand) -> Operand:
    builder.emit(
        "vm.count",
        builder.to_register(name),
        Constant(1) if amount is MISSING else builder.to_register(amount),
    )
    return NONE


@register_intrinsic("list", "iterable=, /")
def _lower_list(builder: Lowering, iterable: Operand) -> Operand:
    return build_list(builder, iterable)


@register_intrinsic("tuple", "iterable=, /")
def _lower_tuple(builder: Lowering, iterable: Operand) -> Operand:
    return builder.emit(
        "tuple",
        build_list(builder, iterable)
        if is_inlined_iterable(iterable)
        else builder.to_register(iterable),
    )


@register_intrinsic("set", "iterable=, /")
def _lower_set(builder: Lowering, iterable: Operand) -> Register:
    if is_inlined_iterable(iterable):
        return fill_container(builder, builder.emit("vm.set", INSERTION_ORDER), ".add", iterable)
    return builder.emit(
        "vm.set_from_iterable",
        _EMPTY_TUPLE if iterable is MISSING else builder.to_register(iterable),
    )


@register_intrinsic("frozenset", "iterable=, /")
def _lower_frozenset(builder: Lowering, iterable: Operand) -> Operand:
    return builder.emit("vm.frozenset", _lower_set(builder, iterable))


def _update_container(builder: Lowering, empty: Register, source: Operand) -> Register:
    empty = builder.to_snapshot_register(empty)
    if source is not MISSING:
        lower_extend(builder, empty, "update", source)
    return empty


@register_intrinsic("dict", "source=, /, **names")
def _lower_dict(builder: Lowering, source: Operand, *named: Any) -> Operand:
    result = (
        build_dict(builder, source)
        if is_inlined_iterable(source)
        else _update_container(builder, builder.emit("vm.dict"), source)
    )
    *values, names = named
    for name, value in zip(names.value, values, strict=True):
        builder.emit("vm.set_item", result, Constant(name), builder.to_register(value))
    return result


@register_intrinsic("collections.Counter", "source=, /")
def _lower_counter(builder: Lowering, source: Operand) -> Operand:
    return _update_container(builder, builder.emit("vm.counter", Constant(0)), source)


def _find_factory_id(factory: object) -> int | None:
    return next((index for index, cls in enumerate(library.FACTORIES) if cls is factory), None)


def describe_default_factory(
    body: ast.expr | None, resolve_name: Callable[[str], object]
) -> object:
    """Evaluate the `body` of a defaultdict's lambda: a literal or an empty defaultdict."""
    if isinstance(body, ast.Call) and len(body.args) == 1 and not body.keywords:
        names = [part.id for part in (body.func, *body.args) if isinstance(part, ast.Name)]
        if len(names) == 2:
            constructor, factory = map(resolve_name, names)
            factory_id = _find_factory_id(factory)
            if constructor is library.defaultdict and factory_id is not None:
                return library.defaultdict(library.FACTORIES[factory_id])
    if body is not None and not any(
        isinstance(part, ast.Set | ast.Call) for part in ast.walk(body)
    ):
        with suppress(ValueError, TypeError):
            return ast.literal_eval(body)
    raise Unsupported("a defaultdict is compiled only for a built-in type or a literal default")


@register_intrinsic("collections.defaultdict", "factory, /")
def _lower_defaultdict(builder: Lowering, factory: Operand) -> Operand:
    def resolve_name(name: str) -> object:
        return (
            None
            if builder.scope.find_owner(name)
            else getattr(builder.load_name(name), "value", None)
        )

    if (factory_id := _find_factory_id(getattr(factory, "value", None))) is not None:
        return builder.emit("vm.defaultdict", Constant(factory_id))
    default = describe_default_factory(
        factory.body if isinstance(factory, InlinedFunction) else None, resolve_name
    )
    return builder.emit(
        "vm.dict_with_default", Constant(builder.allocate_default_factory_id()), Constant(default)
    )


@register_intrinsic("sum", "iterable, /, start=")
def _lower_sum(builder: Lowering, iterable: Operand, start: Operand) -> Operand:
    total, compensation = (
        builder.create_variable(Constant(0) if start is MISSING else builder.to_register(start)),
        create_state_register(),
    )
    builder.emit("vm.sum_start", total, out=compensation)

    def add_item(item: Operand) -> None:
        value = builder.to_register(item)
        step = builder.add_operation(
            builder.create_operation(
                "vm.sum_step", total, value, compensation, SUM_COMPENSATION, out=total
            )
        )
        with builder.emit_slow_path(step):
            builder.emit_move(lower_operator(builder, "add", total, value), total)

    emit_loop(builder, iterable, add_item)
    return builder.emit("vm.sum_end", total, compensation)


def _emit_default_or_raise(
    builder: Lowering, result: Register, default: Operand, error: type[Exception]
) -> Register:
    """Emit code that replaces a MISSING `result` with `default`.

    If there is no default, the code raises `error`.
    """
    bound_label = builder.create_label()
    builder.emit_branch_if_bound(result, bound_label, when=True)
    if default is MISSING:
        builder.emit_raise(error)
    else:
        builder.emit_move(builder.to_register(default), result)
    builder.emit_label(bound_label)
    return result


def _lower_min_max(function: Any, builder: Lowering, first: Operand, *others: Any) -> Operand:
    *arguments, names = others
    positional_count = len(arguments) - len(names.value)
    options = dict(zip(names.value, arguments[positional_count:], strict=True))
    key, default = options.pop("key", NONE), builder.take_snapshot(options.pop("default", MISSING))
    if options or (positional_count and default is not MISSING):
        raise Unsupported(f"this form of {function.__name__}() is not compiled")
    step = partial(builder.emit_or_call_cpython, f"vm.{function.__name__}", function)
    if positional_count and is_none(key):
        best = builder.to_register(first)
        for item in arguments[:positional_count]:
            best = fold_constants(function, (best, item)) or step(best, builder.to_register(item))
        return best

    best = builder.create_unbound_variable()
    best_key = best if is_none(key) else builder.create_unbound_variable()

    def visit_item(item: Operand) -> None:
        if is_none(key):
            builder.emit_move(step(best, builder.to_register(item)), best)
            return
        update_label, skip_label = builder.create_label(), builder.create_label()
        item = builder.take_snapshot(item)
        item_key = builder.to_snapshot_register(builder.lower_call(key, item))
        builder.emit_branch_if_bound(best, update_label, when=False)
        builder.emit_branch(
            lower_operator(builder, "lt" if function is min else "gt", item_key, best_key),
            skip_label,
            when=False,
        )
        builder.emit_label(update_label)
        builder.emit_move(item_key, best_key)
        builder.emit_move(builder.to_register(item), best)
        builder.emit_label(skip_label)

    emit_loop(
        builder,
        VirtualTuple([first, *arguments[:positional_count]]) if positional_count else first,
        visit_item,
    )
    return _emit_default_or_raise(builder, best, default, ValueError)


def _lower_any_all(stop_value: bool, builder: Lowering, iterable: Operand) -> Operand:
    return emit_search(builder, iterable, builder.to_register, stop_value)


@register_intrinsic("next", "iterator, default=, /")
def _lower_next(builder: Lowering, source: Operand, default: Operand) -> Operand:
    exception_handler = None if builder.frame.in_iterator else builder.frame.exception_handler
    if not isinstance(source, InlinedIterator):
        with builder.enter_frame(exception_handler=exception_handler):
            return builder.emit("next", builder.to_register(source), builder.to_register(default))
    result, done = builder.create_unbound_variable(), builder.create_label()

    def store_item(item: Operand) -> None:
        builder.emit_move(builder.to_register(item), result)
        builder.emit_loop_exit(done)

    emit_loop(builder, source, store_item)
    builder.emit_label(done)
    with builder.enter_frame(exception_handler=exception_handler):
        return _emit_default_or_raise(builder, result, default, StopIteration)


@register_intrinsic("functools.reduce", "function, iterable, initial=, /")
def _lower_reduce(
    builder: Lowering, function: Operand, iterable: Operand, initial: Operand
) -> Operand:
    result = builder.create_variable(builder.to_register(initial))

    def visit_item(item: Operand) -> None:
        combine_label, done = builder.create_label(), builder.create_label()
        item = builder.take_snapshot(item)
        if initial is MISSING:
            builder.emit_branch_if_bound(result, combine_label, when=True)
            builder.emit_move(builder.to_register(item), result)
            builder.emit_jump(done)
            builder.emit_label(combine_label)
        builder.emit_move(builder.to_register(builder.lower_call(function, result, item)), result)
        builder.emit_label(done)

    emit_loop(builder, iterable, visit_item)
    return (
        _emit_default_or_raise(builder, result, MISSING, TypeError)
        if initial is MISSING
        else result
    )


def _depends_only_on_type(classes: Any) -> bool:
    """Whether isinstance() with `classes` uses no custom `__instancecheck__`."""
    if type(classes) is UnionType:
        classes = classes.__args__
    if type(classes) is tuple:
        return all(map(_depends_only_on_type, classes))
    test = get_class_attribute(type(classes), "__instancecheck__")
    return test in (vars(type)["__instancecheck__"], ABCMeta.__instancecheck__)


@register_intrinsic("isinstance", "value, classes, /")
def lower_isinstance(builder: Lowering, value: Operand, classes: Operand) -> Operand:
    if not isinstance(classes, Constant) or not _depends_only_on_type(classes.value):
        raise Unsupported(
            "isinstance() is compiled only for constant classes without __instancecheck__"
        )
    expected_classes: Any = classes.value

    def is_instance(item: object, _tag_table: object) -> bool:
        return isinstance(item, expected_classes)

    return builder.emit_or_call_cpython(
        "vm.test_tag",
        is_instance,
        builder.to_register(value),
        build_tag_test(builder, expected_classes),
    )


@register_intrinsic("type", "value, /")
def _lower_type(builder: Lowering, value: Operand) -> Operand:
    item = builder.to_register(value)
    lookup = builder.add_operation(
        builder.create_operation("vm.lookup_by_tag", item, Constant(library.get_tagged_types()))
    )
    lookup.slow_path = [builder.create_cpython_call(type, [item], lookup.out)]
    lookup.out.is_single_use = True
    return lookup.out


def _parse_literal(text: object) -> object:
    try:
        return ast.literal_eval(text) if isinstance(text, str) else NotImplemented
    except (ValueError, SyntaxError):
        return NotImplemented


@register_intrinsic("eval", "text, /")
def _lower_eval(builder: Lowering, text: Operand) -> Operand:
    builder.has_unknown_fallback_effects = True
    with builder.enter_frame(exception_handler=None):
        return builder.emit_or_call_cpython(
            "ast.literal_eval", _parse_literal, builder.to_register(text)
        )


register_intrinsic("min", "first, /, *rest, **names")(partial(_lower_min_max, min))
register_intrinsic("max", "first, /, *rest, **names")(partial(_lower_min_max, max))
register_intrinsic("any", "iterable, /")(partial(_lower_any_all, True))
register_intrinsic("all", "iterable, /")(partial(_lower_any_all, False))
