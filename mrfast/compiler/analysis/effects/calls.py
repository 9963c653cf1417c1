"""Dispatches a call by the callee's type: function, class, wrapper or library callable."""

import enum
import operator
from abc import abstractmethod
from collections.abc import Sequence
from functools import partial
from types import (
    BuiltinFunctionType,
    FunctionType,
    MethodDescriptorType,
    MethodType,
    MethodWrapperType,
    ModuleType,
    WrapperDescriptorType,
)
from typing import Any

from mrfast.compiler.analysis.effects import catalog, library_calls, operators, reflection
from mrfast.compiler.analysis.effects.attributes import (
    bind_member,
    find_member,
    load_attribute,
    load_special_method,
)
from mrfast.compiler.analysis.effects.catalog import Effect, get_category
from mrfast.compiler.analysis.effects.heap import Heap, ProofFailure
from mrfast.compiler.analysis.effects.values import (
    NO_VALUES,
    ONLY_IMMUTABLE,
    Arguments,
    AttributeGetter,
    LibraryMethod,
    Local,
    Partial,
    Shared,
    Super,
    Value,
    Values,
    get_class,
    to_set,
    union_values,
)
from mrfast.compiler.library import LRU_CACHE_WRAPPER

# These wrappers modify shared objects, but have no side effect that a later call can see.
_TRANSPARENT_WRAPPERS = (
    "dataclasses._recursive_repr.<locals>.wrapper",
    "reprlib.recursive_repr.<locals>.decorating_function.<locals>.wrapper",
)


class CallDispatcher(Heap):
    """Dispatches abstract calls.

    `results` maps library functions to the concrete objects that they return.
    """

    def __init__(self, value_classes: Sequence[type], results: dict[Any, object]) -> None:
        super().__init__(value_classes)
        self._results = {id(function): result for function, result in results.items()}
        self._active_library_calls: set[Value] = set()

    @abstractmethod
    def run_function(self, function: Shared | Local, arguments: Arguments) -> Values:
        """Interpret a Python function."""

    def call_values(self, callees: Values, arguments: Arguments) -> Values:
        # An attribute of an object of unknown class is a method or data. Only the method is called.
        if any(isinstance(callee, Partial) for callee in callees):
            callees = frozenset(
                callee
                for callee in callees
                if not (isinstance(callee, Local) and callee.cls is None)
            )
        return union_values([self._call_value(callee, arguments) for callee in callees])

    def _call_value(self, callee: Value, arguments: Arguments) -> Values:
        if isinstance(callee, Partial):
            keywords = {**dict(callee.keywords), **arguments.keywords}
            arguments = arguments.prepend_arguments(*callee.positional)._replace(keywords=keywords)
            return self._call_value(callee.function, arguments)
        if isinstance(callee, AttributeGetter):
            return reflection.apply_attribute_getter(self, callee, arguments)
        if isinstance(callee, Local) and callee.code is not None:
            return self.run_function(callee, arguments)
        if isinstance(callee, Shared):
            return self._call_shared_object(callee, arguments)
        if isinstance(callee, LibraryMethod):
            return self._call_library(callee, arguments, None)
        if not isinstance(callee, Local):
            return NO_VALUES
        if callee.is_shuffled:
            raise ProofFailure("calls a key or value, which cannot be analyzed")
        if callee.cls is not None:
            return self.call_values(load_special_method(self, callee, "__call__"), arguments)
        # A callable that a library has built may call any function among its arguments.
        wrapped = operators.load_nested_items(self, to_set(callee))
        return self._call_library(callee, arguments.prepend_arguments(wrapped), None)

    def _call_shared_object(self, callee: Shared, arguments: Arguments) -> Values:
        item, cls = callee.objects[0], callee.cls
        if id(item) in self._results:
            return to_set(self.get_shared_value(self._results[id(item)]))
        if find_member(cls.__mro__, "__call__") is None:
            return NO_VALUES
        if cls is MethodType:
            receiver = to_set(self.get_shared_value(item.__self__))
            function = item.__func__
            member = find_member(type(item.__self__).__mro__, getattr(function, "__name__", ""))
            if member is not None and member.attribute is function:
                return self.call_values(
                    bind_member(self, member, self.get_shared_value(item.__self__)), arguments
                )
            return self._call_value(
                self.get_shared_value(function), arguments.prepend_arguments(receiver)
            )
        if cls is partial:
            keywords = tuple(
                (key, to_set(self.get_shared_value(element)))
                for key, element in item.keywords.items()
            )
            positional = tuple(to_set(self.get_shared_value(element)) for element in item.args)
            return self._call_value(
                Partial(self.get_shared_value(item.func), positional, keywords), arguments
            )
        if cls is operator.attrgetter:
            return self._call_value(AttributeGetter(item.__reduce__()[1]), arguments)
        if item is super:
            return self._create_super(arguments)
        name = "operator.itemgetter" if cls is operator.itemgetter else catalog.get_name(item)
        if (
            cls is BuiltinFunctionType
            and item.__name__ == "__new__"
            and get_category(item.__self__)
        ):
            name = "__new__"
        if name in reflection.HANDLERS:
            return reflection.HANDLERS[name](self, arguments)
        if name is not None and catalog.get_effect(name) is not None:
            return self._call_library(callee, arguments, name)
        if name is not None and catalog.is_array_function(name):
            raise ProofFailure(f"calls {name}, which may keep state")
        if name in _TRANSPARENT_WRAPPERS:
            return self._call_value(self.get_shared_value(item.__wrapped__), arguments)
        if name == "functools.singledispatch.<locals>.wrapper":
            return self.call_values(
                frozenset(map(self.get_shared_value, item.registry.values())), arguments
            )
        if cls is FunctionType:
            return self.run_function(callee, arguments)
        if cls is LRU_CACHE_WRAPPER:
            operators.read_recursively(self, arguments.merge_values())
            return self.mark_values_cached(
                self._call_value(self.get_shared_value(item.__wrapped__), arguments)
            )
        if issubclass(cls, type):
            return self._instantiate_class(callee, arguments)
        return self._call_extension(callee, arguments, name)

    def _call_extension(self, callee: Shared, arguments: Arguments, name: str | None) -> Values:
        """Call a method that is written in C, or an object with a `__call__` method."""
        item, cls = callee.objects[0], callee.cls
        if cls in (BuiltinFunctionType, MethodWrapperType):
            owner = type(item.__self__)
            if get_category(owner) and not issubclass(owner, type | ModuleType | type(None)):
                receiver = to_set(self.get_shared_value(item.__self__))
                return self._call_value(
                    LibraryMethod(item.__name__), arguments.prepend_arguments(receiver)
                )
        elif cls in (MethodDescriptorType, WrapperDescriptorType):
            if get_category(item.__objclass__):
                return self._call_value(LibraryMethod(item.__name__), arguments)
        elif methods := load_special_method(self, callee, "__call__"):
            member = find_member(cls.__mro__, "__call__")
            if member is not None and type(member.attribute) is not WrapperDescriptorType:
                return self.call_values(methods, arguments)
        if name is None and cls.__module__ == "builtins":
            name = getattr(item, "__qualname__", None)
        raise ProofFailure(f"calls {name or f'a {cls.__name__}'}, which may keep state")

    def _call_library(self, callee: Value, arguments: Arguments, name: str | None) -> Values:
        # The callbacks may include `callee`, as in map(map, ...). The outer call covers that case.
        if arguments.unpacked and callee in self._active_library_calls:
            arguments = arguments._replace(
                unpacked=frozenset(
                    element
                    for element in arguments.unpacked
                    if element not in self._active_library_calls
                )
            )
        is_outermost = callee not in self._active_library_calls
        self._active_library_calls.add(callee)
        if isinstance(callee, LibraryMethod):
            result = library_calls.call_method(self, callee.name, arguments)
        elif isinstance(callee, Shared) and name is not None:
            result = library_calls.call_function(self, callee.objects[0], name, arguments)
        else:
            result = library_calls.apply_effect(self, Effect.ALIAS, "__call__", arguments)
        if is_outermost:
            self._active_library_calls.remove(callee)
        return result

    def _create_super(self, arguments: Arguments) -> Values:
        starts = [element for element in arguments.get_positional(0) if isinstance(element, Shared)]
        receivers = arguments.get_positional(1)
        return frozenset(
            Super(start.objects[0], element) for start in starts for element in receivers
        )

    def _instantiate_class(self, callee: Shared, arguments: Arguments) -> Values:
        cls = callee.objects[0]
        # A metaclass defines `__call__`.
        if methods := load_special_method(self, callee, "__call__"):
            return self.call_values(methods, arguments)
        if isinstance(cls, enum.EnumType):
            operators.read_recursively(self, arguments.merge_values())
            member = find_member(cls.__mro__, "_missing_")
            if member is not None and get_category(member.owner) is None:
                self.call_values(bind_member(self, member, None, to_set(callee)), arguments)
            return operators.load_items(self, to_set(callee))
        if issubclass(cls, BaseException) and get_category(cls):
            return library_calls.apply_effect(self, Effect.ALIAS, "exception", arguments)
        member = find_member(cls.__mro__, "__new__")
        assert member is not None
        if get_category(member.owner) is None:
            constructor = bind_member(self, member, None, to_set(callee))
            instances = self.call_values(constructor, arguments.prepend_arguments(to_set(callee)))
        else:
            passed = Arguments() if member.owner is object else arguments
            instances = reflection.HANDLERS["__new__"](
                self, passed.prepend_arguments(to_set(callee))
            )
        created = frozenset(
            element for element in instances if cls in (get_class(element) or object).__mro__
        )
        initializer = find_member(cls.__mro__, "__init__")
        if initializer is not None and initializer.owner is not object:
            self.call_values(load_attribute(self, created, "__init__"), arguments)
        for instance in created:
            operators.call_special_methods(self, instance, ["__del__"])
        return instances or ONLY_IMMUTABLE
