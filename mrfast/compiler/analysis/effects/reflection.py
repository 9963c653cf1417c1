"""Library functions whose effect depends on the classes or attributes of their arguments."""

from collections.abc import Callable
from functools import cache
from types import NoneType

from mrfast.compiler.analysis.effects import operators
from mrfast.compiler.analysis.effects.attributes import (
    list_classes,
    load_any_attribute,
    load_attribute,
    load_class,
    load_stored_attributes,
    store_attribute,
)
from mrfast.compiler.analysis.effects.catalog import Category, Effect, get_category
from mrfast.compiler.analysis.effects.heap import Heap, ProofFailure
from mrfast.compiler.analysis.effects.library_calls import apply_effect, is_read_mode
from mrfast.compiler.analysis.effects.values import (
    ITEMS,
    ONLY_IMMUTABLE,
    Arguments,
    AttributeGetter,
    Local,
    Partial,
    Shared,
    Value,
    Values,
    get_class,
    get_constants,
    to_set,
    union_values,
)


def _call_getattr(heap: Heap, arguments: Arguments) -> Values:
    targets, names = arguments.get_positional(0), get_constants(arguments.get_positional(1), str)
    if names is None:
        return load_any_attribute(heap, targets) | arguments.merge_values(2)
    return arguments.merge_values(2).union(*(load_attribute(heap, targets, name) for name in names))


def _call_hasattr(heap: Heap, arguments: Arguments) -> Values:
    _call_getattr(heap, arguments)
    return ONLY_IMMUTABLE


def _call_setattr(heap: Heap, arguments: Arguments) -> Values:
    for name in get_constants(arguments.get_positional(1), str) or [None]:
        store_attribute(heap, arguments.get_positional(0), name, arguments.merge_values(2))
    return ONLY_IMMUTABLE


def _call_vars(heap: Heap, arguments: Arguments) -> Values:
    if not arguments.merge_values():
        raise ProofFailure("calls vars(), which cannot be analyzed")
    return load_attribute(heap, arguments.merge_values(), "__dict__")


def _call_type(heap: Heap, arguments: Arguments) -> Values:
    if len(arguments.positional) > 1:
        raise ProofFailure("defines a class, which cannot be analyzed")
    return union_values(load_class(heap, value) for value in arguments.merge_values())


def _call_open(heap: Heap, arguments: Arguments) -> Values:
    if not is_read_mode(arguments.keywords.get("mode") or arguments.get_positional(1)):
        raise ProofFailure("opens a file for writing")
    return apply_effect(heap, Effect.BUILD, "open", arguments)


def _call_partial(heap: Heap, arguments: Arguments) -> Values:
    if arguments.unpacked:
        raise ProofFailure("unpacks arguments into functools.partial, which cannot be analyzed")
    positional, keywords = tuple(arguments.positional[1:]), tuple(arguments.keywords.items())
    return frozenset(
        Partial(element, positional, keywords) for element in arguments.get_positional(0)
    )


def _call_cache_decorator(heap: Heap, arguments: Arguments) -> Values:
    """A cache that the call creates does not outlive it, so it is modeled as its function."""
    first = arguments.get_positional(0)
    functions = frozenset(element for element in first if get_class(element) not in (int, NoneType))
    return functions or to_set(heap.get_shared_value(cache))


def _call_attrgetter(heap: Heap, arguments: Arguments) -> Values:
    paths = get_constants(arguments.merge_values(), str)
    if paths is None:
        raise ProofFailure("calls attrgetter() with a computed name")
    return to_set(AttributeGetter(tuple(sorted(paths))))


def apply_attribute_getter(heap: Heap, getter: AttributeGetter, arguments: Arguments) -> Values:
    results = []
    for path in getter.paths:
        values = arguments.merge_values()
        for name in path.split("."):
            values = load_attribute(heap, values, name)
        results.append(values)
    return union_values(results) | to_set(heap.create_local(tuple, union_values(results)))


def _call_new(heap: Heap, arguments: Arguments) -> Values:
    """Model `__new__(cls)` of `object` or of another library base class."""
    contents = arguments.merge_values(1)
    operators.read_recursively(heap, contents)
    results = []
    for value in arguments.get_positional(0):
        if isinstance(value, Shared) and issubclass(value.cls, type):
            results.append(created := heap.allocate_local(value.objects[0]))
            # The exception also represents its `args`.
            if issubclass(value.objects[0], BaseException):
                heap.write_field(created, ITEMS, contents | to_set(created))
            for source in contents:
                if isinstance(source, Local) and source.cls is tuple:
                    for index in list(source.fields):
                        heap.write_field(created, index, heap.read_fields(source, [index]))
                else:
                    heap.write_field(created, ITEMS, operators.load_items(heap, to_set(source)))
    return frozenset(results)


def _load_contents(heap: Heap, value: Value) -> Values:
    return load_stored_attributes(heap, value) | operators.load_items(heap, to_set(value))


def _is_copied(value: Value) -> bool:
    cls = get_class(value)
    is_atomic = cls is not None and (
        Category.IMMUTABLE in map(get_category, cls.__mro__[:-1]) or cls is object
    )
    return isinstance(value, Shared | Local) and not is_atomic


def _clone_value(heap: Heap, value: Value, contents: Values) -> Value:
    if not _is_copied(value):
        return value
    cls = get_class(value)
    is_array = cls is not None and get_category(cls) is Category.ARRAY
    clone = heap.create_local(None if is_array else cls, contents, "copy")
    clone.is_shuffled |= isinstance(value, Local) and value.is_shuffled
    operators.call_special_methods(
        heap, clone, ["__setstate__"], contents | to_set(heap.create_local(dict, contents))
    )
    return clone


def _call_copy(heap: Heap, arguments: Arguments) -> Values:
    originals = arguments.get_positional(0)
    clones = (_clone_value(heap, value, _load_contents(heap, value)) for value in originals)
    return operators.read_recursively(heap, originals) | frozenset(clones)


def _call_deepcopy(heap: Heap, arguments: Arguments) -> Values:
    roots = arguments.get_positional(0)
    reachable = pending = roots
    while (
        pending := union_values(_load_contents(heap, v) for v in pending if _is_copied(v))
        - reachable
    ):
        reachable |= pending
    results = operators.read_recursively(heap, frozenset(filter(_is_copied, reachable)))
    clones = results.union(_clone_value(heap, value, ONLY_IMMUTABLE) for value in reachable)
    copies = {value: _clone_value(heap, value, clones) for value in reachable}
    return results.union(copies[root] for root in roots)


def _call_asdict(heap: Heap, arguments: Arguments) -> Values:
    copies = _call_deepcopy(heap, arguments)
    contents = union_values(_load_contents(heap, value) for value in copies)
    heap.call_values(arguments.merge_values(1), Arguments(unpacked=contents))
    created = heap.allocate_local(None, "asdict")
    heap.write_field(created, ITEMS, contents | to_set(created))
    return to_set(created)


def _call_replace(heap: Heap, arguments: Arguments) -> Values:
    """Model `dataclasses.replace`, which calls the class with the old and the new fields."""
    results = []
    for value in arguments.get_positional(0):
        fields = load_stored_attributes(heap, value) | ONLY_IMMUTABLE
        for cls in list_classes(heap, value):
            names = getattr(cls, "__dataclass_fields__", ())
            old_fields = {name: load_attribute(heap, to_set(value), name) for name in names}
            keywords = {**old_fields, **arguments.keywords}
            unpacked = arguments.unpacked and arguments.unpacked | fields
            merged = {name: element | unpacked for name, element in keywords.items()}
            results.append(
                heap.call_values(to_set(heap.get_shared_value(cls)), Arguments((), merged))
            )
        if get_class(value) is None:
            results.append(to_set(_clone_value(heap, value, fields | arguments.merge_values(1))))
    return union_values(results)


HANDLERS: dict[str, Callable[[Heap, Arguments], Values]] = {
    "getattr": _call_getattr,
    "hasattr": _call_hasattr,
    "setattr": _call_setattr,
    "delattr": _call_setattr,
    "vars": _call_vars,
    "type": _call_type,
    "open": _call_open,
    **dict.fromkeys(("bz2.open", "codecs.open", "gzip.open", "io.open", "lzma.open"), _call_open),
    "functools.cache": _call_cache_decorator,
    "functools.lru_cache": _call_cache_decorator,
    "__new__": _call_new,
    "copy.copy": _call_copy,
    "copy.deepcopy": _call_deepcopy,
    "dataclasses.asdict": _call_asdict,
    "dataclasses.astuple": _call_asdict,
    "dataclasses.replace": _call_replace,
    "functools.partial": _call_partial,
    "operator.attrgetter": _call_attrgetter,
}
