"""The abstract values of the effect analysis. Each represents a set of concrete objects."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from types import CodeType
from typing import Any, NamedTuple, TypeAlias

# The field of a Local for values stored under an unknown key, index or attribute name.
ITEMS = None


class Shared:
    """Concrete objects of one class that exist before the call, and so outlive it."""

    def __init__(self, objects: Sequence[Any], depth: int = 0) -> None:
        self.objects = objects
        self.cls: type = type(objects[0])
        self.depth = depth  # the number of references between a named object and these
        self.children: dict[Hashable, Values] = {}
        # At the depth limit, this field holds everything that `objects` transitively refer to.
        self.descendants: Values | None = None


class Local:
    """The objects that one instruction creates. `cls` is None if a library chose their class.

    `fields` maps an attribute name, a constant str key, a tuple index or ITEMS to what it may hold.
    """

    def __init__(self, cls: type | None) -> None:
        self.cls = cls
        self.fields: dict[Hashable, set[Value]] = {}
        self.is_iterator = False
        self.is_shuffled = False  # a shuffled key or value, which may be of a job class
        self.is_cached = False  # reached through a cache's result, so it outlives the call
        # The code object, if this is a function. A function's cells are fields keyed by variable
        # name.
        self.code: CodeType | None = None
        self.globals: dict[str, Any] = {}


class Immutable:
    """A library object that is immutable or only receives output, such as a logger."""

    cls = None


class LibraryMethod(NamedTuple):
    """An unbound method of a class in the catalog, or of an unknown library class."""

    name: str


class Partial(NamedTuple):
    """A callable with leading arguments: a bound method, or a `functools.partial`."""

    function: "Value"
    positional: tuple["Values", ...]
    keywords: tuple[tuple[str, "Values"], ...] = ()


class Super(NamedTuple):
    start: type
    receiver: "Value"


class AttributeGetter(NamedTuple):
    """An `operator.attrgetter`."""

    paths: tuple[str, ...]


Value: TypeAlias = Shared | Local | Immutable | LibraryMethod | Partial | Super | AttributeGetter
Values: TypeAlias = frozenset[Value]

IMMUTABLE = Immutable()
NO_VALUES: Values = frozenset()
ONLY_IMMUTABLE: Values = frozenset((IMMUTABLE,))


class Arguments(NamedTuple):
    """Call arguments. `unpacked` may be passed for any parameter that is otherwise unbound."""

    positional: Sequence[Values] = ()
    keywords: Mapping[str, Values] = {}
    unpacked: Values = NO_VALUES

    def get_positional(self, index: int) -> Values:
        return self.positional[index] if index < len(self.positional) else self.unpacked

    def merge_values(self, start: int = 0) -> Values:
        """Return the values of all arguments except the first `start` positional arguments."""
        return union_values((*self.positional[start:], *self.keywords.values(), self.unpacked))

    def prepend_arguments(self, *leading: Values) -> "Arguments":
        return self._replace(positional=(*leading, *self.positional))


def union_values(sets: Iterable[Iterable[Value]]) -> Values:
    return NO_VALUES.union(*sets)


def to_set(value: Value) -> Values:
    return frozenset((value,))


def bind_receiver(function: Value, receiver: Value) -> Partial:
    return Partial(function, (to_set(receiver),))


def get_class(value: Value) -> type | None:
    return value.cls if isinstance(value, Shared | Local) else None


def get_constants(values: Values, cls: type) -> list[Any] | None:
    """Return the concrete objects of `values` if all are known and of exactly the class `cls`."""
    shared = [value for value in values if isinstance(value, Shared) and value.cls is cls]
    if not values or len(shared) < len(values):
        return None
    return [item for value in shared for item in value.objects]


def outlives_call(value: Value) -> bool:
    return isinstance(value, Shared) or (isinstance(value, Local) and value.is_cached)
