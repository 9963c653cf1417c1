"""The state of one effect analysis: the abstract objects and their points-to sets."""

import gc
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import partial
from types import (
    BuiltinFunctionType,
    CodeType,
    FunctionType,
    MappingProxyType,
    MethodType,
    ModuleType,
)
from typing import Any

from mrfast.compiler.analysis.effects.catalog import Category, get_category, get_name
from mrfast.compiler.analysis.effects.values import (
    IMMUTABLE,
    ITEMS,
    NO_VALUES,
    ONLY_IMMUTABLE,
    Arguments,
    Local,
    Partial,
    Shared,
    Value,
    Values,
    to_set,
    union_values,
)

# Deeper objects are merged by class, which bounds the traversal of a tree or a linked list.
MAX_DEPTH = 6
# From this depth on, objects are deduplicated by id, since repeated references could multiply.
MIN_DEDUPLICATED_DEPTH = 3
# Handling this many abstract values takes about a second.
MAX_WORK = 1_000_000
# Up to this many strs in a table are tracked one by one, since they may be attribute names.
MAX_TRACKED_STRINGS = 32
_NAMED_OBJECTS = type, ModuleType, FunctionType, BuiltinFunctionType, MethodType, partial


class ProofFailure(Exception):
    """The current instruction may have a persistent side effect, which the message describes."""


class ImplicitCall:
    """All implicit calls of one special method on one value."""

    def __init__(self) -> None:
        self.arguments: set[Value] = set()
        self.results: set[Value] = set()
        self.pass_number = 0  # the last pass that evaluated the call


class Heap(ABC):
    def __init__(self, value_classes: Sequence[type]) -> None:
        self.value_classes = value_classes  # the job's classes that a key or value may have
        self.site: Hashable = None  # the current instruction and frame; identifies new objects
        self.call_site: Hashable = None  # the current instruction alone; identifies callee frames
        self.version = 0  # increases whenever a set grows
        self.pass_number = 0
        self._work = 0
        self.special_method_names: dict[Value, frozenset[str]] = {}  # a cache for operators.py
        self._implicit_calls: dict[tuple[Value, str], ImplicitCall] = {}
        self._named: dict[int, Shared] = {}
        self._locals: dict[Hashable, Local] = {}
        self._cached_views: dict[Local, Local] = {}

    @abstractmethod
    def call_values(self, callees: Values, arguments: Arguments) -> Values:
        """Return the possible results of calling any of `callees`. Raises ProofFailure."""

    def call_from_site(self, site: Hashable, callees: Values, arguments: Arguments) -> Values:
        """Call `callees`.

        The call is attributed to `site` instead of the current instruction, so that calls share a
        frame.
        """
        outer_sites = self.site, self.call_site
        self.site = self.call_site = site
        result = self.call_values(callees, arguments)
        self.site, self.call_site = outer_sites
        return result

    def get_implicit_call(self, value: Value, name: str) -> ImplicitCall:
        return self._implicit_calls.setdefault((value, name), ImplicitCall())

    def charge_work(self, amount: int) -> None:
        self._work += amount
        if self._work > MAX_WORK:
            raise ProofFailure("reaches too much code to analyze")

    def get_shared_value(self, item: object) -> Value:
        """Return the abstract value of a concrete object that the code references."""
        if type(item) is MappingProxyType:
            (item,) = gc.get_referents(item)
        if _is_standard_stream(item):
            return IMMUTABLE
        if id(item) not in self._named:
            self._named[id(item)] = Shared([item])
        return self._named[id(item)]

    def allocate_local(self, cls: type | None, role: Hashable = None) -> Local:
        """Return the object of class `cls` that the current instruction creates for `role`."""
        key = self.site, cls, role
        if key not in self._locals:
            self._locals[key] = Local(cls)
        return self._locals[key]

    def create_local(
        self, cls: type | None, items: Iterable[Value], role: Hashable = None
    ) -> Local:
        local = self.allocate_local(cls, role)
        self.write_field(local, ITEMS, items)
        return local

    def create_tuple(self, items: Sequence[Values], cls: type = tuple) -> Local:
        local = self.allocate_local(cls, len(items))
        for index, item in enumerate(items):
            self.write_field(local, index, item)
        return local

    def write_field(self, local: Local, field: Hashable, values: Iterable[Value]) -> None:
        self.add_values(local.fields.setdefault(field, set()), values)

    def add_values(self, target: set[Value], values: Iterable[Value]) -> None:
        size = len(target)
        self.charge_work(1 + size // 8)
        target.update(values)
        self.version += len(target) - size

    def read_fields(self, local: Local, fields: Iterable[Hashable]) -> Values:
        values = union_values(local.fields.get(field, ()) for field in fields)
        return self.mark_values_cached(values) if local.is_cached else values

    def mark_values_cached(self, values: Values) -> Values:
        """Return views of `values` through which any modification is a persistent side effect."""
        return frozenset(map(self._get_cached_view, values))

    def _get_cached_view(self, value: Value) -> Value:
        if isinstance(value, Partial):
            return Partial(
                self._get_cached_view(value.function),
                tuple(map(self.mark_values_cached, value.positional)),
                tuple((name, self.mark_values_cached(values)) for name, values in value.keywords),
            )
        if not isinstance(value, Local) or value.is_cached:
            return value
        view = self._cached_views.setdefault(value, Local(value.cls))
        vars(view).update(vars(value), is_cached=True)
        return view

    def get_children(
        self, parent: Shared, key: Hashable, select: Callable[[Sequence[Any]], Sequence[Any]]
    ) -> Values:
        """Return the objects that `select` finds in `parent.objects`, cached under `key`."""
        if parent.descendants is not None:
            return parent.descendants
        if key not in parent.children:
            objects = select(parent.objects)
            if parent.depth < MAX_DEPTH:
                parent.children[key] = self._group_by_class(objects, parent.depth + 1)
            else:
                parent.children[key] = groups = self._group_by_class(_find_descendants(objects), -1)
                for group in groups:
                    if isinstance(group, Shared) and group.depth == -1:
                        group.descendants = groups
        return parent.children[key]

    def _group_by_class(self, objects: Sequence[Any], depth: int) -> Values:
        """Return one value for each class among `objects`."""
        groups = [NO_VALUES]
        for cls in set(map(type, objects)):
            is_named = issubclass(cls, _NAMED_OBJECTS) or _is_library_callable(cls)
            is_tracked = is_named or (cls is str and len(objects) <= MAX_TRACKED_STRINGS)
            if get_category(cls) is Category.IMMUTABLE and not is_tracked:
                groups.append(ONLY_IMMUTABLE)
                continue
            members = [item for item in objects if type(item) is cls]
            if not 0 < depth < MIN_DEDUPLICATED_DEPTH:
                members = list({id(item): item for item in members}.values())
            if cls is MappingProxyType:
                groups.append(self._group_by_class(gc.get_referents(*members), depth))
            elif is_tracked or all(map(_is_standard_stream, members)):
                groups.append(frozenset(map(self.get_shared_value, members)))
            else:
                groups.append(to_set(Shared(members, depth)))
        return union_values(groups)


def _is_library_callable(cls: type) -> bool:
    """Whether instances of `cls`, such as ufuncs, must be distinguished from each other."""
    return "__call__" in vars(cls) and get_name(cls) is not None


def _is_standard_stream(item: object) -> bool:
    streams = sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__
    return item is not None and any(item is stream for stream in streams)


def list_referents(objects: Sequence[Any]) -> list[Any]:
    """Return the items, keys and attribute values of `objects`, without running their code."""
    cls = type(objects[0])
    referents = gc.get_referents(*objects)
    if cls in (dict, list, tuple, set, frozenset):
        return referents
    return [item for item in referents if item is not cls]  # an instance refers to its class


def _find_descendants(roots: Sequence[Any]) -> list[Any]:
    descendants: dict[int, Any] = {}
    pending = list(roots)
    while pending:
        item = pending.pop()
        if id(item) not in descendants:
            descendants[id(item)] = item
            if not issubclass(type(item), (*_NAMED_OBJECTS, CodeType)):
                pending += list_referents([item])
    return list(descendants.values())
