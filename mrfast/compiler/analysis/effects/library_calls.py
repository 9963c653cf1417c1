"""Applies the effects in the catalog to calls of library functions and methods."""

from types import FunctionType
from typing import Any

from mrfast.compiler.analysis.effects import catalog, operators
from mrfast.compiler.analysis.effects.attributes import (
    find_member,
    load_any_attribute,
    load_special_method,
    require_local,
    store_attribute,
)
from mrfast.compiler.analysis.effects.catalog import Category, Effect, get_category
from mrfast.compiler.analysis.effects.heap import Heap, ProofFailure
from mrfast.compiler.analysis.effects.operators import load_items, load_nested_items
from mrfast.compiler.analysis.effects.values import (
    ITEMS,
    NO_VALUES,
    ONLY_IMMUTABLE,
    Arguments,
    Immutable,
    Local,
    Shared,
    Value,
    Values,
    get_class,
    get_constants,
    outlives_call,
    to_set,
    union_values,
)

# Functions with these effects return or store their arguments, and call only the `key` argument.
_NON_CALLING = Effect.SELECT, Effect.INSERT


def call_function(heap: Heap, function: Any, name: str, arguments: Arguments) -> Values:
    """Call a function or class that the catalog has under `name`."""
    effect = catalog.get_effect(name)
    assert effect is not None
    if catalog.is_array_function(name):
        is_ufunc = type(function).__name__ == "ufunc"
        input_count = catalog.ARRAY_INPUT_COUNTS.get(name.rpartition(".")[2], 2)
        _check_array_outputs(heap, arguments, function.nin if is_ufunc else input_count)
        effect = Effect.BUILD if is_ufunc else effect
    if name.startswith("json.") and "cls" in arguments.keywords:
        arguments = _call_codec_methods(heap, arguments)
    if name == "json.dump":  # json.dump writes to its second argument
        arguments = Arguments([arguments.merge_values(1), arguments.get_positional(0)])
    # `a` is the list that insort modifies.
    if name.startswith("bisect.insort") and "a" in arguments.keywords:
        arguments = arguments.prepend_arguments(arguments.keywords["a"])
    is_container = isinstance(function, type) and get_category(function) is Category.CONTAINER
    is_typed = function is slice or (is_container and effect is not Effect.ALIAS)
    return apply_effect(heap, effect, name, arguments, function if is_typed else None)


def _call_codec_methods(heap: Heap, arguments: Arguments) -> Arguments:
    """Call each method of the job's JSON encoder or decoder, and remove that codec from
    `arguments`.
    """
    keywords = dict(arguments.keywords)
    classes = get_constants(keywords.pop("cls"), type)
    if classes is None:
        raise ProofFailure("passes json a computed class")
    passed = arguments.merge_values() | load_nested_items(heap, arguments.merge_values())
    for cls in classes:
        bases = (base for base in cls.__mro__[:-1] if not base.__module__.startswith("json."))
        methods = (element for base in bases for element in vars(base).values())
        functions = frozenset(
            heap.get_shared_value(element) for element in methods if type(element) is FunctionType
        )
        heap.call_values(
            functions, Arguments([to_set(heap.allocate_local(cls))], unpacked=passed - functions)
        )
    return arguments._replace(keywords=keywords)


def call_method(heap: Heap, name: str, arguments: Arguments) -> Values:
    """Call a library method on each of the first positional arguments."""
    others = arguments._replace(positional=arguments.positional[1:])
    return union_values(
        _call_on_receiver(heap, name, element, others) for element in arguments.get_positional(0)
    )


def _call_on_receiver(heap: Heap, name: str, receiver: Value, others: Arguments) -> Values:
    arguments = others.prepend_arguments(to_set(receiver))
    if name in ("__setattr__", "__delattr__"):
        for attribute in get_constants(others.get_positional(0), str) or [None]:
            store_attribute(
                heap, to_set(receiver), attribute, others.merge_values(1), is_direct=True
            )
        return ONLY_IMMUTABLE
    if name == "get" and len(others.positional) in (1, 2):
        return operators.look_up_item(
            heap, to_set(receiver), others.positional[0]
        ) | others.merge_values(1)
    if name == "items":
        items = load_items(heap, to_set(receiver))
        return to_set(
            heap.create_local(None, to_set(heap.create_tuple([_drop_unhashable(items), items])))
        )
    if name in ("format", "format_map") and _may_name_attributes(receiver):
        load_any_attribute(
            heap, others.merge_values() | load_nested_items(heap, others.merge_values())
        )
    if name == "map":  # pandas.Series.map subscripts a dict argument
        operators.reject_default_insertion(others.merge_values())
    if _has_external_effect(name, receiver, others):
        raise ProofFailure(f"calls {name}(), which may write a file or keep state")
    if name in catalog.ARRAY_COMPUTATIONS or others.keywords:
        is_computation = name in catalog.ARRAY_COMPUTATIONS
        input_count = catalog.ARRAY_INPUT_COUNTS.get(name, 2) if is_computation else None
        _check_array_outputs(heap, arguments, input_count)
    if others.unpacked and _is_array(receiver):  # `unpacked` may include `inplace`
        require_local(receiver)
    effect = _get_method_effect(name, receiver)
    if effect is None:
        require_local(receiver)
        return _call_unknown_method(heap, name, receiver, others)
    # The copy of a library container has its class; the copy of a subclass instance has the base
    # class.
    cls = get_class(receiver) if name == "copy" else None
    return apply_effect(heap, effect, name, arguments, cls if cls and get_category(cls) else None)


def _call_unknown_method(heap: Heap, name: str, receiver: Value, others: Arguments) -> Values:
    """Call a method of a local library object, which may keep or return any of its arguments."""
    operands, arguments = others.merge_values(), others.prepend_arguments(to_set(receiver))
    # A random generator's `shuffle` modifies its argument, whereas a Series' `shuffle` does not.
    if name in catalog.ARGUMENT_READERS or (name != "shuffle" and catalog.is_frame_method(name)):
        items = operators.drop_copied_arrays(load_nested_items(heap, operands), operands)
        result = apply_effect(heap, Effect.BUILD, name, arguments) | to_set(receiver)
        result |= items | load_nested_items(heap, to_set(receiver))
    elif any(map(_is_mutable_shared, operands)):
        raise ProofFailure(f"passes a shared object to {name}(), which may modify it")
    else:
        items = load_nested_items(heap, operands)
        result = apply_effect(heap, Effect.ALIAS, name, arguments)
    if isinstance(receiver, Local):
        heap.write_field(receiver, ITEMS, items)
    return result


def _has_external_effect(name: str, receiver: Value, others: Arguments) -> bool:
    if name in catalog.EXTERNAL_METHODS or name.startswith(catalog.EXTERNAL_PREFIXES):
        return True
    if name == "open":
        return not is_read_mode(others.keywords.get("mode") or others.get_positional(0))
    if name == "sample" and (
        _is_array(receiver) or (isinstance(receiver, Local) and not receiver.cls)
    ):
        return not others.keywords.keys() & {"random_state", "seed"}
    if name.startswith("to_") and name not in catalog.CONVERSION_METHODS:
        is_named = any(key.startswith(catalog.DESTINATION_KEYWORDS) for key in others.keywords)
        return is_named or bool(others.get_positional(0))
    # With one argument, these may be the Path methods, which move a file.
    if name in ("rename", "replace") and len(others.positional) == 1:
        return operators.is_immutable(receiver) and dict not in map(
            get_class, others.merge_values()
        )
    return operators.is_immutable(receiver) and name in catalog.WRITING_METHODS


def is_read_mode(mode: Values) -> bool:
    """Whether `mode`, the optional argument of an `open` call, is read-only."""
    modes = get_constants(mode, str) if mode else []
    return modes is not None and all(set(element) <= set("rbt") for element in modes)


def _get_method_effect(name: str, receiver: Value) -> Effect | None:
    """Return the effect of the method `name`.

    Return None if the method may modify `receiver` and is not in the catalog.
    """
    cls = get_class(receiver)
    categories = set(map(get_category, cls.__mro__[:-1])) if cls else set()
    is_array = Category.ARRAY in categories
    if is_array and name in catalog.ARRAY_MUTATORS:
        return None
    if name not in catalog.METHODS and not name.startswith("__"):
        if name in catalog.ARRAY_COMPUTATIONS and (is_array or cls is None):
            return Effect.BUILD
        if is_array and cls is not None:
            may_be_view = cls.__module__ == "numpy" or name in catalog.FRAME_VIEW_METHODS
            return Effect.ALIAS if may_be_view else Effect.BUILD
        is_cached_frame = cls is None and outlives_call(receiver) and catalog.is_frame_method(name)
        if is_cached_frame and name not in catalog.ARRAY_MUTATORS | catalog.TEXT_METHODS:
            return Effect.ALIAS
    if name in catalog.METHODS and not (operators.is_immutable(receiver) and name != "__init__"):
        return catalog.METHODS[name]
    is_immutable_value = isinstance(receiver, Immutable) or categories - {None} == {
        Category.IMMUTABLE
    }
    if name in catalog.TEXT_METHODS or (is_immutable_value and not issubclass(cls or object, type)):
        return Effect.BUILD
    return None


def _may_name_attributes(template: Value) -> bool:
    """Whether a template of str.format may have a field such as `{0.name}`."""
    if (texts := get_constants(to_set(template), str)) is None:
        return True
    fields = (field for text in texts for field in text.split("{")[1:])
    return any("." in field.partition("}")[0].partition(":")[0] for field in fields)


def _check_array_outputs(heap: Heap, arguments: Arguments, input_count: int | None) -> None:
    """Reject a shared array among the arguments that an array function may write."""
    outputs = [arguments.keywords.get("out", NO_VALUES)]
    outputs.append(load_items(heap, frozenset(v for v in outputs[0] if get_class(v) is tuple)))
    if input_count is not None:
        outputs += *arguments.positional[input_count:], arguments.unpacked
    if any(
        key.startswith(catalog.ARRAY_WRITE_KEYWORDS) for key in arguments.keywords.keys() - {"out"}
    ):
        outputs.append(arguments.merge_values())
    for output in union_values(outputs):
        if _is_array(output) or get_class(output) is None:
            require_local(output)


def _is_array(value: Value) -> bool:
    cls = get_class(value)
    return cls is not None and get_category(cls) is Category.ARRAY


def _drop_unhashable(values: Values) -> Values:
    return frozenset(value for value in values if (get_class(value) or object).__hash__ is not None)


def _is_mutable_shared(value: Value) -> bool:
    is_constant = operators.is_immutable(value) or get_class(value) in (tuple, frozenset)
    return outlives_call(value) and not is_constant


def apply_effect(
    heap: Heap, effect: Effect, name: str, arguments: Arguments, cls: type | None = None
) -> Values:
    """Apply `effect` for a call of `name`. A new object in the result has the class `cls`."""
    operands = arguments.merge_values()
    if effect is Effect.INSPECT:
        for operand in operands:
            operators.call_special_methods(
                heap, operand, ("__len__", "__instancecheck__"), operands
            )
        return ONLY_IMMUTABLE
    callbacks = arguments.keywords.get("key", NO_VALUES) if effect in _NON_CALLING else operands
    callbacks = frozenset(value for value in callbacks if _is_callable(heap, value))
    computed = operators.read_recursively(heap, operands)
    if name in catalog.SUBSCRIPTING:
        operators.reject_default_insertion(operands | load_nested_items(heap, operands))
    items = _load_passed_items(heap, effect, name, arguments)

    # A callback may receive its own earlier results, as in functools.reduce.
    returned = heap.allocate_local(None, ("results", name))
    passed = items | heap.read_fields(returned, [ITEMS]) if effect is Effect.ALIAS else items
    if callbacks:
        forwarded = (
            arguments.merge_values(1) if effect is Effect.BUILD else NO_VALUES
        )  # as by `apply`
        passed = (passed | forwarded) - callbacks | ONLY_IMMUTABLE
        heap.write_field(returned, ITEMS, heap.call_values(callbacks, Arguments(unpacked=passed)))
    results = heap.read_fields(returned, [ITEMS])

    if effect is Effect.COMPUTE:
        return ONLY_IMMUTABLE
    if effect is Effect.SELECT:
        summed = (
            to_set(heap.create_local(None, load_items(heap, items))) if name == "sum" else NO_VALUES
        )
        return items | computed | summed | ONLY_IMMUTABLE
    if effect in (Effect.INSERT, Effect.EXTEND):
        return _modify_first_argument(heap, effect, arguments, items, results)
    created = heap.allocate_local(cls, name)
    created.is_iterator = catalog.returns_iterator(name)
    if effect is Effect.COPY and cls is dict and _are_dicts(arguments):
        for source in operands:
            operators.copy_entries(heap, source, created)
    elif effect is Effect.COPY:
        keeps_results = name in ("iter", "collections.defaultdict")
        heap.write_field(created, ITEMS, items | results if keeps_results else items)
    elif effect is Effect.MAP:
        heap.write_field(created, ITEMS, results | ONLY_IMMUTABLE)
    elif effect is Effect.ZIP:
        heap.write_field(created, ITEMS, to_set(_create_row(heap, name, arguments, items)))
    else:
        heap.write_field(created, ITEMS, union_values((items, results, computed, to_set(created))))
        return union_values(
            (to_set(created), computed, results, items if effect is Effect.ALIAS else ())
        )
    return to_set(created)


def _are_dicts(arguments: Arguments) -> bool:
    return not arguments.keywords and all(
        get_class(element) is dict for element in arguments.merge_values()
    )


def _load_passed_items(heap: Heap, effect: Effect, name: str, arguments: Arguments) -> Values:
    """Return the values that a call may pass to its callbacks, store or return."""
    keywords = {
        key: element
        for key, element in arguments.keywords.items()
        if key != "key" or name in catalog.PAIR_CONSUMERS
    }
    arguments = arguments._replace(keywords=keywords)
    operands = arguments.merge_values()
    # Iteration yields views of an array's rows, but array package functions copy the array.
    is_array_function = catalog.is_array_function(name)
    is_array_method = name in catalog.ARRAY_COMPUTATIONS or (
        effect is Effect.BUILD and catalog.is_frame_method(name)
    )
    copied = operands if is_array_function or is_array_method else NO_VALUES
    if effect in (Effect.BUILD, Effect.COMPUTE):
        return operators.drop_copied_arrays(load_nested_items(heap, operands), copied)
    if effect is Effect.ALIAS:
        # An array package copies a list or dict, so the result can be a view only of other objects.
        viewed = (
            element
            for element in operands
            if not is_array_function or get_class(element) not in (list, dict)
        )
        return load_nested_items(heap, operands) | frozenset(viewed)
    if effect in _NON_CALLING:
        if name in ("max", "min") and len(arguments.positional) > 1:
            return operands
        return load_items(heap, arguments.get_positional(0)) | arguments.merge_values(1)
    items = operators.drop_copied_arrays(load_items(heap, operands), copied)
    if name in catalog.PAIR_CONSUMERS:
        items |= load_items(heap, items) | union_values(keywords.values())
    return items


def _modify_first_argument(
    heap: Heap, effect: Effect, arguments: Arguments, items: Values, results: Values
) -> Values:
    targets = arguments.get_positional(0)
    for target in targets:
        if not operators.is_immutable(target):
            require_local(target)
        if isinstance(target, Local):
            heap.write_field(
                target,
                ITEMS,
                arguments.merge_values(1) if effect is Effect.INSERT else items | results,
            )
        operators.call_special_methods(heap, target, ("__setitem__", "__iadd__", "__ior__"), items)
    return (items if effect is Effect.INSERT else targets) | ONLY_IMMUTABLE


def _create_row(heap: Heap, name: str, arguments: Arguments, items: Values) -> Local:
    if name == "enumerate":
        return heap.create_tuple([ONLY_IMMUTABLE, items])
    if arguments.unpacked or "repeat" in arguments.keywords:
        return heap.create_local(tuple, items, "row")
    return heap.create_tuple([load_items(heap, element) for element in arguments.positional])


def _is_callable(heap: Heap, value: Value) -> bool:
    if isinstance(value, Shared):
        return find_member(value.cls.__mro__, "__call__") is not None
    if isinstance(value, Local):
        return value.cls is FunctionType or (
            value.cls is not None and bool(load_special_method(heap, value, "__call__"))
        )
    return not isinstance(value, Immutable)
