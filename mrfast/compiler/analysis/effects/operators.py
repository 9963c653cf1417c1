"""Operators, iteration and subscripts on abstract values, with the methods that they call."""

import enum
from collections import defaultdict, deque
from collections.abc import Hashable, Iterable, Sequence
from types import EllipsisType, FunctionType, NoneType
from typing import Any

from mrfast.compiler.analysis.effects.attributes import (
    find_member,
    list_classes,
    load_special_method,
    require_local,
)
from mrfast.compiler.analysis.effects.catalog import Category, get_category
from mrfast.compiler.analysis.effects.heap import (
    MAX_TRACKED_STRINGS,
    Heap,
    ProofFailure,
    list_referents,
)
from mrfast.compiler.analysis.effects.values import (
    IMMUTABLE,
    ITEMS,
    NO_VALUES,
    ONLY_IMMUTABLE,
    Arguments,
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

_OPERATOR_SYMBOLS = "+ - * / // % ** @ & | ^ << >>"
_OPERATOR_NAMES = "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift"
_OPERATORS = dict(zip(_OPERATOR_SYMBOLS.split(), _OPERATOR_NAMES.split(), strict=True))


def _list_special_methods(*names: str) -> frozenset[str]:
    return frozenset(f"__{name}__" for text in names for name in text.split())


_ARITHMETIC_METHODS = _list_special_methods(
    *(f"{name} r{name}" for name in _OPERATORS.values()),
    "abs ceil copy deepcopy divmod floor invert neg pos rdivmod round trunc",
)
_QUERY_METHODS = _list_special_methods(
    "array bool bytes complex contains eq float format fspath ge getnewargs getstate gt hash",
    "index instancecheck int le len length_hint lt ne reduce reduce_ex repr str",
)
# Library code calls these methods on objects that act as mappings, files or time zones.
_PROTOCOL_METHODS = frozenset(("dst", "keys", "read", "readline", "tzname", "utcoffset", "write"))
_TRUTH_METHODS = "__bool__", "__len__"
_SUBSCRIPT_METHODS = "__getitem__", "__missing__"
_ALL_METHODS = _ARITHMETIC_METHODS.union(
    _QUERY_METHODS,
    _PROTOCOL_METHODS,
    _SUBSCRIPT_METHODS,
    _list_special_methods("del iadd ior iter next reversed setitem setstate"),
)


def call_special_methods(
    heap: Heap, value: Value, names: Iterable[str], arguments: Values = ONLY_IMMUTABLE
) -> Values:
    """Call those methods among `names` that the job's classes define for `value`."""
    results = []
    for name in _list_special_method_names(heap, value).intersection(names):
        # A method runs once for each pass, with the arguments of all its calls so far.
        call = heap.get_implicit_call(value, name)
        heap.add_values(call.arguments, arguments)
        if call.pass_number != heap.pass_number:
            call.pass_number = heap.pass_number
            receiver = value if isinstance(value, Shared) else get_class(value)
            methods, passed = (
                load_special_method(heap, value, name),
                Arguments(unpacked=frozenset(call.arguments)),
            )
            heap.add_values(call.results, heap.call_from_site((receiver, name), methods, passed))
        results.append(call.results)
    return union_values(results)


def _list_special_method_names(heap: Heap, value: Value) -> frozenset[str]:
    """Return the special methods of `value` that the catalog does not describe."""
    if value not in heap.special_method_names:
        classes = (cls for cls in list_classes(heap, value) if get_category(cls) is None)
        bases = (base for cls in classes for base in cls.__mro__ if get_category(base) is None)
        heap.special_method_names[value] = _ALL_METHODS & {
            name for base in bases for name in vars(base)
        }
    return heap.special_method_names[value]


def evaluate_truth(heap: Heap, values: Values) -> None:
    for value in values:
        call_special_methods(heap, value, _TRUTH_METHODS)


def read_recursively(heap: Heap, values: Values) -> Values:
    """Model library code that compares, hashes, formats or adds `values` and their items.

    Returns the results of the arithmetic methods that it may call.
    """
    operands = values | load_nested_items(heap, values)
    results = []
    for value in operands:
        if _list_special_method_names(heap, value):
            call_special_methods(heap, value, _QUERY_METHODS, operands)
            if not (isinstance(value, Local) and value.is_shuffled):
                call_special_methods(heap, value, _PROTOCOL_METHODS, operands)
            results.append(call_special_methods(heap, value, _ARITHMETIC_METHODS, operands))
    return union_values(results)


def load_items(heap: Heap, values: Values) -> Values:
    """Return the possible results of iterating over or subscripting `values`."""
    heap.charge_work(len(values))
    results = []
    for value in values:
        results.append(_load_stored_items(heap, value))
        if _list_special_method_names(heap, value):
            results.append(call_special_methods(heap, value, (*_SUBSCRIPT_METHODS, "__next__")))
            for iterator in call_special_methods(heap, value, ("__iter__", "__reversed__")):
                results.append(_load_stored_items(heap, iterator))
                results.append(call_special_methods(heap, iterator, ["__next__"]))
    return union_values(results)


def load_nested_items(heap: Heap, values: Values) -> Values:
    """Return the items of `values`, the items of those, and so on."""
    reachable = pending = load_items(heap, values)
    while pending := load_items(heap, pending) - reachable:
        reachable |= pending
    return reachable


def drop_copied_arrays(items: Values, copied: Values) -> Values:
    """Remove from `items` each array of `copied` that shares no object with its copy."""
    return items - {value for value in copied if _has_no_object_elements(value)} | ONLY_IMMUTABLE


def _has_no_object_elements(value: Value) -> bool:
    if not isinstance(value, Shared) or get_category(value.cls) is not Category.ARRAY:
        return False
    if value.cls.__module__.startswith(("polars", "pyarrow")):
        return True
    is_frame = value.cls.__name__ == "DataFrame"
    dtypes = (
        element
        for array in value.objects
        for element in (array.dtypes if is_frame else [array.dtype])
    )
    return all(str(dtype) != "object" and dtype.kind != "V" for dtype in dtypes)


def _has_rank(value: Shared, rank: int) -> bool:
    """Whether `value` is a NumPy array that `rank` indexes reduce to a scalar."""
    is_numeric = value.cls.__name__ == "ndarray" and _has_no_object_elements(value)
    return is_numeric and all(array.ndim == rank for array in value.objects)


def _load_stored_items(heap: Heap, value: Value) -> Values:
    if isinstance(value, Local):
        if value.is_cached and value.is_iterator:
            raise ProofFailure("advances an iterator that a cache holds")
        if value.cls is FunctionType:
            return NO_VALUES
        has_attributes = value.cls is not None and not issubclass(value.cls, dict)
        fields = [field for field in value.fields if not (has_attributes and type(field) is str)]
        return heap.read_fields(value, fields)
    if not isinstance(value, Shared):
        return ONLY_IMMUTABLE
    if issubclass(value.cls, enum.EnumType):
        return heap.get_children(value, ITEMS, lambda enums: [*enums[0].__members__.values()])
    categories = set(map(get_category, value.cls.__mro__[:-1]))
    if Category.ARRAY in categories:
        return ONLY_IMMUTABLE if _has_rank(value, 1) else to_set(value)
    if Category.CONTAINER in categories:
        return heap.get_children(value, ITEMS, list_referents) | ONLY_IMMUTABLE
    advance = find_member(value.cls.__mro__, "__next__")
    if advance is not None and type(advance.attribute) is not FunctionType:
        raise ProofFailure(f"advances or writes a shared {value.cls.__name__}")
    return ONLY_IMMUTABLE if Category.IMMUTABLE in categories else NO_VALUES


def unpack_sequence(heap: Heap, values: Values, count: int) -> list[Values]:
    """Return the targets of an assignment such as `a, b = value`."""
    tuples = frozenset(value for value in values if _is_tuple(value))
    others = load_items(heap, values - tuples)
    return [
        others | load_subscript(heap, tuples, to_set(heap.get_shared_value(i)))
        for i in range(count)
    ]


def _is_tuple(value: Value) -> bool:
    return issubclass(get_class(value) or object, tuple)


def reject_default_insertion(values: Values) -> None:
    """Reject a subscript of a shared defaultdict, which adds a missing key to it."""
    for value in values:
        if outlives_call(value) and issubclass(get_class(value) or object, defaultdict):
            raise ProofFailure("may add a key to a shared defaultdict; .get() does not")


def load_subscript(heap: Heap, containers: Values, keys: Values) -> Values:
    reject_default_insertion(containers)
    return look_up_item(heap, containers, keys)


def look_up_item(heap: Heap, containers: Values, keys: Values) -> Values:
    """Like load_subscript(), but without the insertion of a defaultdict's missing key."""
    read_recursively(heap, keys)
    slices = frozenset(key for key in keys if get_class(key) is slice)
    results = []
    for container in containers:
        results.append(call_special_methods(heap, container, _SUBSCRIPT_METHODS, keys))
        if isinstance(container, Local) and issubclass(container.cls or object, defaultdict):
            # The default factory is among the items of a copy of a shared defaultdict.
            stored = heap.read_fields(container, [ITEMS])
            factories = frozenset(element for element in stored if isinstance(element, Shared))
            heap.write_field(container, ITEMS, heap.call_values(factories, Arguments()))
        if keys != slices:
            results.append(_load_item(heap, container, keys - slices))
        if slices:
            results.append(load_slice(heap, to_set(container)))
    return union_values(results)


def _load_item(heap: Heap, container: Value, keys: Values) -> Values:
    cls = get_class(container)
    if isinstance(container, Local) and not container.is_iterator:
        fields: Sequence[Hashable] | None = None
        if cls is None or issubclass(cls, dict):
            fields = get_constants(keys, str)
        elif _is_tuple(container) and (indexes := get_constants(keys, int)):
            fields = indexes if min(indexes) >= 0 else None
        if fields is not None:
            return heap.read_fields(container, (*fields, ITEMS)) | ONLY_IMMUTABLE
    elif isinstance(container, Shared):
        if cls is dict and (names := get_constants(keys, str)):
            return ONLY_IMMUTABLE.union(*(_load_entry(heap, container, name) for name in names))
        if _is_tuple(container) and (indexes := get_constants(keys, int)):
            return ONLY_IMMUTABLE.union(*(_load_element(heap, container, i) for i in indexes))
        if issubclass(container.cls, type) and not issubclass(container.cls, enum.EnumType):
            return to_set(container)  # a generic class with its type arguments
        if get_category(container.cls) is Category.ARRAY:
            return union_values(_index_array(heap, container, key) for key in keys)
    return _load_stored_items(heap, container) | ONLY_IMMUTABLE


def _index_array(heap: Heap, array: Shared, key: Value) -> Values:
    if get_class(key) is list and _has_no_object_elements(array):
        return to_set(heap.create_local(None, ONLY_IMMUTABLE, "selection"))
    if not _is_tuple(key):
        return _load_stored_items(heap, array)
    ranks = set(map(len, key.objects)) if isinstance(key, Shared) else {len(key.fields)}  # type: ignore[union-attr]
    parts = [part for element in key.objects for part in element] if isinstance(key, Shared) else []
    classes = {*map(type, parts), *map(get_class, load_items(heap, to_set(key)))}
    is_view = classes & {slice, NoneType, EllipsisType} or not all(
        _has_rank(array, rank) for rank in ranks
    )
    return to_set(array if is_view else heap.create_local(None, ONLY_IMMUTABLE, "selection"))


def _load_element(heap: Heap, tuples: Shared, index: int) -> Values:
    def select_items(objects: Sequence[Any]) -> list[Any]:
        rows = map(tuple.__iter__, objects)
        return [row[index] for row in map(tuple, rows) if -len(row) <= index < len(row)]

    return heap.get_children(tuples, ("index", index), select_items)


def copy_entries(heap: Heap, source: Value, target: Local) -> None:
    """Copy the dict `source` to `target`, with a field for each str key if it has few keys."""
    if isinstance(source, Local) and source.cls is dict:
        for field in list(source.fields):
            heap.write_field(target, field, heap.read_fields(source, [field]))
    elif isinstance(source, Shared) and source.cls is dict and len(source.objects) == 1:
        (entries,) = source.objects
        if len(entries) > MAX_TRACKED_STRINGS or set(map(type, entries)) - {str}:
            heap.write_field(target, ITEMS, load_items(heap, to_set(source)))
        else:
            for key in entries:
                heap.write_field(target, key, _load_entry(heap, source, key))
    else:
        heap.write_field(target, ITEMS, load_items(heap, to_set(source)))


def _load_entry(heap: Heap, dictionaries: Shared, key: str) -> Values:
    def select_items(objects: Sequence[Any]) -> list[Any]:
        return [element[key] for element in objects if key in element]

    return heap.get_children(dictionaries, ("key", key), select_items)


def load_slice(heap: Heap, containers: Values) -> Values:
    results = []
    for container in containers:
        cls = get_class(container)
        if cls is None or get_category(cls) is Category.ARRAY:  # the slice may be a view
            results.append(to_set(container))
        else:
            copy = heap.create_local(
                list if cls is list else None, load_items(heap, to_set(container))
            )
            results += to_set(copy), call_special_methods(heap, container, _SUBSCRIPT_METHODS)
    return union_values(results)


def store_subscript(heap: Heap, containers: Values, keys: Values, values: Values) -> None:
    """Assign or delete an item or a slice."""
    read_recursively(heap, keys)
    if slice in map(get_class, keys):
        values = values | load_items(heap, values)
    names = get_constants(keys, str)
    for container in containers:
        for name, arguments in (("__setitem__", [keys, values]), ("__delitem__", [keys])):
            heap.call_values(load_special_method(heap, container, name), Arguments(arguments))
        if _has_library_method(container, "__setitem__"):
            require_local(container)
            if isinstance(container, Local):
                for field in names or [ITEMS]:
                    heap.write_field(container, field, values if names else values | keys)


def _has_library_method(value: Value, name: str) -> bool:
    cls = get_class(value)
    if cls is None or get_category(cls) is Category.ARRAY:
        return True
    member = find_member(cls.__mro__, name)
    return member is not None and get_category(member.owner) is not None


def apply_operator(heap: Heap, symbol: str, left: Values, right: Values) -> Values:
    """Apply a binary operator, such as `+` or `+=`, or a unary one with no `right`."""
    if symbol.endswith("="):
        return _apply_in_place(heap, symbol[:-1], left, right)
    operands = left | right
    if symbol == "%":
        reject_default_insertion(right)
    results = read_recursively(heap, operands)
    if all(map(is_immutable, operands)):
        return results | ONLY_IMMUTABLE
    created = heap.create_local(
        None, drop_copied_arrays(load_items(heap, operands), operands), "operator"
    )
    return results | to_set(created)


def _apply_in_place(heap: Heap, symbol: str, left: Values, right: Values) -> Values:
    name = f"__i{_OPERATORS[symbol]}__"
    results = [apply_operator(heap, symbol, left, right)]
    adds_number = symbol == "+" and all(get_class(value) in (int, float) for value in right)
    for target in left:
        results.append(
            heap.call_values(load_special_method(heap, target, name), Arguments([right]))
        )
        # Adding a number to a list is an error, so such a target is never a list.
        is_sequence = get_class(target) in (list, deque)
        if _has_library_method(target, name) and not (is_sequence and adds_number):
            require_local(target)
            if isinstance(target, Local):
                items = load_items(heap, right)
                items = items if target.cls else drop_copied_arrays(items, right)
                heap.write_field(
                    target, ITEMS, items | load_items(heap, items) if symbol == "|" else items
                )
                results.append(to_set(target))
    return union_values(results)


def is_immutable(value: Value) -> bool:
    cls = get_class(value)
    return value is IMMUTABLE or (cls is not None and get_category(cls) is Category.IMMUTABLE)
