"""Attribute access on abstract values: dictionaries, descriptors and `super`."""

import enum
from collections.abc import Callable, Sequence
from functools import cached_property
from types import (
    BuiltinFunctionType,
    ClassMethodDescriptorType,
    DynamicClassAttribute,
    FunctionType,
    GetSetDescriptorType,
    MemberDescriptorType,
    ModuleType,
)
from typing import Any, NamedTuple

from mrfast.compiler.analysis.effects import catalog
from mrfast.compiler.analysis.effects.catalog import Category, get_category
from mrfast.compiler.analysis.effects.heap import Heap, ProofFailure
from mrfast.compiler.analysis.effects.values import (
    IMMUTABLE,
    ITEMS,
    NO_VALUES,
    ONLY_IMMUTABLE,
    Arguments,
    LibraryMethod,
    Local,
    Partial,
    Shared,
    Super,
    Value,
    Values,
    bind_receiver,
    get_class,
    outlives_call,
    to_set,
    union_values,
)
from mrfast.compiler.library import get_dictionary


class Member(NamedTuple):
    owner: type
    name: str
    attribute: Any


_TUPLE_FIELD = type(Member.owner)
_STORAGE_DESCRIPTORS = MemberDescriptorType, GetSetDescriptorType, _TUPLE_FIELD


def find_member(classes: Sequence[type], name: str) -> Member | None:
    """Look `name` up in a method resolution order."""
    return next((Member(cls, name, vars(cls)[name]) for cls in classes if name in vars(cls)), None)


def list_classes(heap: Heap, value: Value) -> Sequence[type]:
    """Return the known classes that `value` may have."""
    if isinstance(value, Local) and value.is_shuffled:
        return heap.value_classes
    return [cls] if (cls := get_class(value)) else []


def load_special_method(heap: Heap, value: Value, name: str) -> Values:
    """Return the method `name` of `value`, unless the catalog describes it."""
    classes = (cls for cls in list_classes(heap, value) if get_category(cls) is None)
    members = (find_member(cls.__mro__, name) for cls in classes)
    return union_values(
        bind_member(heap, member, value)
        for member in members
        if member is not None and get_category(member.owner) is None and not _is_enum_method(member)
    )


def _is_enum_method(member: Member) -> bool:
    """Whether `member` is a method of the enum module.

    A subclass of enum.Flag gets copies of Flag's operators.
    """
    return type(member.attribute) is FunctionType and member.attribute.__globals__ is vars(enum)


def require_local(value: Value) -> None:
    """Reject a modification of `value` that would outlive the call."""
    if outlives_call(value):
        cls = get_class(value)
        raise ProofFailure(f"modifies a shared {cls.__name__ if cls else 'object'}")


def load_attribute(heap: Heap, values: Values, name: str, *, is_called: bool = False) -> Values:
    return union_values(_load_value_attribute(heap, value, name, is_called) for value in values)


def load_any_attribute(heap: Heap, values: Values) -> Values:
    """Return every result of `getattr` for an unknown name that does not start with `__`."""
    results = []
    for value in values:
        holders: list[Any] = [base for cls in list_classes(heap, value) for base in cls.__mro__]
        if isinstance(value, Shared) and issubclass(value.cls, type):
            holders += value.objects[0].__mro__
        names = {name for holder in holders for name in vars(holder) if name[:2] != "__"}
        results += [
            load_stored_attributes(heap, value),
            *(_load_value_attribute(heap, value, n) for n in names),
        ]
    return union_values(results)


def load_stored_attributes(heap: Heap, value: Value) -> Values:
    """Return the values in the instance dictionary and the slots of `value`."""
    if isinstance(value, Local):
        return heap.read_fields(value, list(value.fields))
    if not isinstance(value, Shared):
        return to_set(value)
    slots = [
        slot
        for cls in value.cls.__mro__
        for slot in vars(cls).values()
        if type(slot) is MemberDescriptorType and get_category(cls) is None
    ]

    def select_attributes(objects: Sequence[Any]) -> list[Any]:
        stored = [item for element in objects for item in get_dictionary(element).values()]
        return stored + [
            item for slot in slots for item in _read_existing_values(slot.__get__, objects)
        ]

    return heap.get_children(value, "attributes", select_attributes)


def _load_value_attribute(heap: Heap, value: Value, name: str, is_called: bool = False) -> Values:
    if name == "__class__":
        return load_class(heap, value)
    if isinstance(value, Super):
        return _load_inherited_attribute(heap, value, name)
    if isinstance(value, Partial):
        keywords = (values for _, values in value.keywords)
        return union_values((to_set(value.function), ONLY_IMMUTABLE, *value.positional, *keywords))
    if isinstance(value, Local) and name == "__dict__":
        namespace = heap.allocate_local(dict, value)
        namespace.fields, namespace.is_cached = value.fields, value.is_cached
        return to_set(namespace)
    if isinstance(value, Shared):
        if issubclass(value.cls, ModuleType):
            return _load_from_module(heap, value.objects[0], name)
        if issubclass(value.cls, type):
            return _load_from_class(heap, value, name)
        if get_category(value.cls) is Category.ARRAY:
            if name in catalog.ARRAY_METADATA:
                return ONLY_IMMUTABLE
            is_called = is_called or callable(getattr(value.cls, name, None))
            return to_set(bind_receiver(LibraryMethod(name), value) if is_called else value)
    if isinstance(value, Shared | Local) and value.cls is not None:
        return _load_from_instance(heap, value, name)
    return _load_from_unknown(heap, value, name, is_called)


def load_class(heap: Heap, value: Value) -> Values:
    classes = frozenset(map(heap.get_shared_value, list_classes(heap, value)))
    if get_class(value) is not None:
        return classes
    return classes | heap.mark_values_cached(
        to_set(heap.create_local(None, ONLY_IMMUTABLE, "class"))
    )


def _load_from_module(heap: Heap, module: ModuleType, name: str) -> Values:
    namespace = get_dictionary(module)
    if name in namespace or name == "__dict__":
        return to_set(heap.get_shared_value(namespace.get(name, namespace)))
    if "__getattr__" in namespace:
        raise ProofFailure(f"uses {module.__name__}.{name}, which is loaded on first use")
    return NO_VALUES


def _load_from_class(heap: Heap, value: Shared, name: str) -> Values:
    cls = value.objects[0]
    if isinstance(cls, enum.EnumType) and name in cls.__members__:
        return to_set(heap.get_shared_value(cls.__members__[name]))
    member = find_member(cls.__mro__, name)
    if member is None or name in ("__dict__", "__name__"):
        return _load_from_instance(heap, value, name)
    return bind_member(heap, member, None, to_set(value))


def _load_inherited_attribute(heap: Heap, proxy: Super, name: str) -> Values:
    start, receiver = proxy
    cls = get_class(receiver) or start
    is_class = isinstance(receiver, Shared) and not issubclass(cls, start) and issubclass(cls, type)
    order = (receiver.objects[0] if is_class else cls).__mro__  # type: ignore[union-attr]
    member = find_member(order[order.index(start) + 1 :], name) if start in order else None
    if member is None:
        return NO_VALUES
    if is_class:
        return bind_member(heap, member, None, to_set(receiver))
    return bind_member(heap, member, receiver)


def _load_from_instance(heap: Heap, value: Shared | Local, name: str) -> Values:
    assert value.cls is not None
    member = find_member(value.cls.__mro__, name)
    if isinstance(value, Local):
        is_library_method = member is not None and get_category(value.cls) is not None
        stored = NO_VALUES if is_library_method else heap.read_fields(value, (name, ITEMS))
    else:

        def select_attributes(objects: Sequence[Any]) -> list[Any]:
            if member is None:  # this does not create a dictionary for each instance
                return _read_existing_values(
                    lambda element: object.__getattribute__(element, name), objects
                )
            return [element[name] for element in map(get_dictionary, objects) if name in element]

        stored = heap.get_children(value, ("attribute", name), select_attributes)
    return stored | _load_from_type(heap, value, member, name)


def _load_from_type(heap: Heap, value: Value, member: Member | None, name: str) -> Values:
    methods = load_special_method(heap, value, "__getattribute__")
    if member is None:
        methods |= load_special_method(heap, value, "__getattr__")
    results = (
        heap.call_values(methods, Arguments([to_set(heap.get_shared_value(name))]))
        if methods
        else NO_VALUES
    )
    return results if member is None else results | bind_member(heap, member, value)


def _load_from_unknown(heap: Heap, value: Value, name: str, is_called: bool) -> Values:
    members = [find_member(cls.__mro__, name) for cls in list_classes(heap, value)]
    results = [
        heap.read_fields(value, (name, ITEMS)) if isinstance(value, Local) else ONLY_IMMUTABLE
    ]
    results += (_load_from_type(heap, value, member, name) for member in members)
    is_shuffled = isinstance(value, Local) and value.is_shuffled
    if is_called and is_shuffled and not any(members) and not catalog.is_value_method(name):
        raise ProofFailure(f"calls {name}() on a value of unknown class")
    results += (
        _load_value_attribute(heap, element, name)
        for element in _list_enum_members(heap, value, name)
    )
    if is_called or name in catalog.METHODS or name in catalog.TEXT_METHODS:
        results.append(to_set(bind_receiver(LibraryMethod(name), value)))
    return union_values(results)


def _list_enum_members(heap: Heap, value: Value, name: str | None) -> list[Value]:
    """Return the Enum members with the attribute `name`.

    Unpickling a member returns the existing, shared member.
    """
    enums: list[Any] = [cls for cls in list_classes(heap, value) if isinstance(cls, enum.EnumType)]
    members = [member for cls in enums for member in cls.__members__.values()]
    return [
        heap.get_shared_value(element) for element in members if name in get_dictionary(element)
    ]


def bind_member(
    heap: Heap, member: Member, instance: Value | None, classes: Values | None = None
) -> Values:
    """Apply the descriptor protocol, for `instance` or else for the class in `classes`."""
    owner, name, attribute = member
    descriptor = type(attribute)
    if descriptor is staticmethod:
        return to_set(heap.get_shared_value(attribute.__func__))
    if descriptor in (classmethod, ClassMethodDescriptorType):
        if get_category(owner) is not None:
            function = getattr(owner, name)
            return to_set(heap.get_shared_value(getattr(function, "__func__", function)))
        function = heap.get_shared_value(getattr(attribute, "__func__", attribute))
        classes = classes or load_class(heap, instance or IMMUTABLE)
        return to_set(Partial(function, (classes,)))
    getter = find_member(descriptor.__mro__, "__get__")
    if getter is None or descriptor is BuiltinFunctionType:
        return to_set(heap.get_shared_value(attribute))
    is_method = descriptor is FunctionType or find_member(descriptor.__mro__, "__call__")
    if is_method and (
        get_category(owner) is not None or type(getter.attribute) is not FunctionType
    ):
        function = LibraryMethod(name) if get_category(owner) else heap.get_shared_value(attribute)
        return to_set(function if instance is None else bind_receiver(function, instance))
    if descriptor in (property, cached_property, *_STORAGE_DESCRIPTORS) or issubclass(
        descriptor, DynamicClassAttribute
    ):
        return (
            to_set(heap.get_shared_value(attribute))
            if instance is None
            else _read_descriptor(heap, member, instance)
        )
    arguments = [
        to_set(heap.get_shared_value(attribute)),
        to_set(instance or IMMUTABLE),
        to_set(heap.get_shared_value(owner)),
    ]
    return heap.call_values(to_set(heap.get_shared_value(getter.attribute)), Arguments(arguments))


def _read_descriptor(heap: Heap, member: Member, instance: Value) -> Values:
    """Read a property, a slot or a field of a named tuple."""
    owner, name, descriptor = member
    if type(descriptor) in _STORAGE_DESCRIPTORS:
        if isinstance(instance, Shared):
            return heap.get_children(
                instance,
                ("slot", name),
                lambda objects: _read_existing_values(descriptor.__get__, objects),
            )
        fields = vars(owner).get("_fields", ())
        index = fields.index(name) if type(descriptor) is _TUPLE_FIELD and name in fields else name
        stored = (
            heap.read_fields(instance, (index, ITEMS)) if isinstance(instance, Local) else NO_VALUES
        )
        return stored or ONLY_IMMUTABLE
    if get_category(owner) is not None and not issubclass(owner, enum.Enum | type):
        return ONLY_IMMUTABLE
    is_cached = type(descriptor) is cached_property
    getter = heap.get_shared_value(descriptor.func if is_cached else descriptor.fget)
    result = heap.call_values(to_set(getter), Arguments([to_set(instance)]))
    return heap.mark_values_cached(result) if is_cached and outlives_call(instance) else result


def store_attribute(
    heap: Heap, targets: Values, name: str | None, values: Values, *, is_direct: bool = False
) -> None:
    """Assign or delete an attribute.

    `is_direct` bypasses `__setattr__`, as `object.__setattr__` does.
    """
    for target in targets:
        if isinstance(target, Shared) and _has_no_attributes(target):
            continue
        if name in ("__class__", "__dict__"):
            raise ProofFailure(f"assigns .{name}, which cannot be analyzed")
        if outlives_call(target) or _list_enum_members(heap, target, name):
            raise ProofFailure(
                f"assigns {f'.{name}' if name else 'an attribute'} of a shared object"
            )
        if not isinstance(target, Local):
            continue
        heap.write_field(target, name or ITEMS, values)
        if not is_direct:
            methods = load_special_method(heap, target, "__setattr__") | load_special_method(
                heap, target, "__delattr__"
            )
            heap.call_values(
                methods,
                Arguments([to_set(heap.get_shared_value(name) if name else IMMUTABLE), values]),
            )
        for cls in list_classes(heap, target):
            names = [name] if name else [element for base in cls.__mro__ for element in vars(base)]
            for member in filter(None, (find_member(cls.__mro__, element) for element in names)):
                heap.call_values(
                    _load_setters(heap, member.attribute), Arguments([to_set(target), values])
                )


def _has_no_attributes(value: Shared) -> bool:
    return (
        get_category(value.cls) is Category.IMMUTABLE
        and not issubclass(value.cls, type | ModuleType | FunctionType)
        and (value.cls.__dictoffset__ == 0 or value.cls.__module__ == "dataclasses")
    )


def _load_setters(heap: Heap, descriptor: Any) -> Values:
    if isinstance(descriptor, property):
        return frozenset(
            heap.get_shared_value(element)
            for element in (descriptor.fset, descriptor.fdel)
            if element
        )
    if type(descriptor) in _STORAGE_DESCRIPTORS:
        return NO_VALUES
    shared = heap.get_shared_value(descriptor)
    return load_special_method(heap, shared, "__set__") | load_special_method(
        heap, shared, "__delete__"
    )


def _read_existing_values(read: Callable[[Any], Any], objects: Sequence[Any]) -> list[Any]:
    stored = []
    for item in objects:
        try:
            stored.append(read(item))
        except (AttributeError, ValueError):  # no such attribute, or an empty cell
            continue
    return stored
