"""Inspects a job for random generators, and for seeds in modules that mrfast did not execute."""

import gc
import linecache
import random
import re
import sys
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from types import FunctionType, ModuleType
from typing import Any

from mrfast.process_state import seeds
from mrfast.process_state.code_objects import walk_code
from mrfast.process_state.module_files import is_library_path

# These limits bound the search to a few milliseconds. Larger containers are assumed to be data.
MAX_VISITED_OBJECTS = 20_000
MAX_CONTAINER_LENGTH = 1000
# A seeded random.Random is recognized until it has produced this many blocks of 624 words.
MAX_UNTWISTS = 16

# Types are stored by id, since a metaclass can make its classes unhashable.
_ATOMIC_TYPE_IDS = set(map(id, (str, bytes, int, float, bool, type(None))))
_CONSTRUCTORS = r"(?:Random|default_rng|RandomState|SeedSequence|PCG64\w*|MT19937|Philox|SFC64)"
_CONSTRUCTOR_CALL = rf"\b{_CONSTRUCTORS}\(\s*(?:\w+\s*=\s*)?(\w*)\s*\)"
# Parameters of the Mersenne Twister, MT19937.
_WORD_COUNT, _MIDDLE_OFFSET, _TWIST_MATRIX = 624, 397, 0x9908B0DF
_WORD_MASK, _HIGH_BIT = 0xFFFFFFFF, 0x80000000


class JobInspection:
    """A breadth-first search of the objects that the user's code can reach from `roots`."""

    def __init__(self, roots: Iterable[object]) -> None:
        self.namespaces: dict[str, dict[str, Any]] = {}  # the globals of each source file
        self._generators: list[Any] = []
        generator_types: tuple[type, ...] = (random.Random,)
        # The global generators are handled separately.
        visited: dict[int, object] = {id(random.random.__self__): None}  # type: ignore[attr-defined]
        if numpy_random := sys.modules.get("numpy.random"):
            generator_types += (numpy_random.BitGenerator,)
            visited[id(numpy_random.rand.__self__)] = None
        pending = deque(roots)
        while pending and len(visited) < MAX_VISITED_OBJECTS:
            item = pending.popleft()
            if id(type(item)) not in _ATOMIC_TYPE_IDS and id(item) not in visited:
                visited[id(item)] = item
                if issubclass(type(item), generator_types):
                    self._generators.append(item)
                elif len(pending) < MAX_VISITED_OBJECTS:
                    pending += self._list_referents(item)

    def _list_referents(self, item: Any) -> list[object]:
        cls = type(item)
        if cls is FunctionType:
            captured = [item.__closure__, item.__defaults__, item.__kwdefaults__]
            if not self._add_namespace(item.__code__.co_filename, item.__globals__):
                return captured
            names = (name for code in walk_code(item.__code__) for name in code.co_names)
            return [*captured, *map(item.__globals__.get, names)]
        if issubclass(cls, ModuleType):
            namespace = object.__getattribute__(item, "__dict__")
            if not self._add_namespace(namespace.get("__file__"), namespace):
                return []
            return [value for name, value in namespace.items() if not name.startswith("__")]
        if issubclass(cls, type):
            path = getattr(sys.modules.get(str(item.__module__)), "__file__", None)
            if item.__module__ == "builtins" or (path and is_library_path(path)):
                return []
            return [*vars(item).values(), *item.__bases__]
        for container in (dict, list, tuple, set, frozenset, deque):
            if issubclass(cls, container) and container.__len__(item) > MAX_CONTAINER_LENGTH:
                return []
        return gc.get_referents(item)

    def _add_namespace(self, path: object, namespace: dict[str, Any]) -> bool:
        if not isinstance(path, str) or is_library_path(path):
            return False
        self.namespaces[path] = namespace
        return True

    def find_unseeded_generators(self) -> list[Any]:
        """Return the `random.Random` and NumPy `BitGenerator` objects without a fixed seed."""
        unseeded: list[Any] = []
        seeded: list[Any] = []
        for generator in self._generators:
            if not isinstance(generator, random.SystemRandom):
                (unseeded if self._is_unseeded(generator) else seeded).append(generator)
        return unseeded + (self._select_volatile(seeded) if seeded else [])

    def _select_volatile(self, generators: list[Any]) -> list[Any]:
        """Return the `generators` that have a volatile seed.

        If the job has both fixed and volatile seeds, only generators in globals are traced.
        """
        import ast

        from mrfast.process_state.seed_origins import SeedOrigins, get_identifier, list_arguments

        origins = SeedOrigins(self.namespaces)
        volatile_flags = [
            origins.is_volatile(list_arguments(call), _get_global_seed(call, namespace))
            for path, namespace in self.namespaces.items()
            for call in origins.list_calls(path)
            if re.fullmatch(_CONSTRUCTORS, get_identifier(call.func)) and list_arguments(call)
        ]
        if all(volatile_flags) or not any(volatile_flags):
            return generators if any(volatile_flags) else []
        volatile_ids = {
            id(item)
            for namespace in self.namespaces.values()
            for name, value in list(namespace.items())
            if type(value).__name__ in ("Random", "Generator", "RandomState")
            and origins.is_volatile([ast.Name(name)])
            for item in (value, *gc.get_referents(value))
        }
        return [generator for generator in generators if id(generator) in volatile_ids]

    def _is_unseeded(self, generator: Any) -> bool:
        # Where the state alone is ambiguous, the source must also construct a generator without a
        # seed.
        if not isinstance(generator, random.Random):
            entropy = getattr(getattr(generator, "seed_seq", None), "entropy", None)
            is_os_sized = isinstance(entropy, int) and 96 < entropy.bit_length() <= 128
            return is_os_sized and self._has_seedless_constructor()
        words = list(random.Random.getstate(generator)[1][:_WORD_COUNT])
        if words[0] == _HIGH_BIT:  # the value after seeding, so no number has been drawn
            return not _has_short_key(words)
        if not self._has_seedless_constructor():
            return False
        return not any(_has_short_key(_untwist_state(words)) for _ in range(MAX_UNTWISTS))

    def _has_seedless_constructor(self) -> bool:
        return any(
            argument in ("", "None") or namespace.get(argument, False) is None
            for path, namespace in self.namespaces.items()
            for argument in re.findall(_CONSTRUCTOR_CALL, "".join(linecache.getlines(path)))
        )


def _get_global_seed(call: Any, namespace: dict[str, Any]) -> object:
    """Return the value of the first argument of `call`, if that argument names a global."""
    return namespace.get(getattr(call.args[0], "id", "")) if call.args else None


def _has_short_key(words: list[int]) -> bool:
    """Whether the initial state `words` came from an explicit seed.

    Seeding mixes a key into a constant state in two invertible passes. The OS supplies a key of 624
    words; a shorter key is repeated, so the recovered values repeat too.
    """

    def mix_word(word: int, factor: int) -> int:
        return (word ^ word >> 30) * factor & _WORD_MASK

    constant_word, previous, key_values = 19650218, 0, set()
    for index in range(1, _WORD_COUNT):
        constant_word = mix_word(constant_word, 1812433253) + index & _WORD_MASK
        first_pass = (words[index] + index & _WORD_MASK) ^ mix_word(words[index - 1], 1566083941)
        key_values.add(first_pass - (constant_word ^ mix_word(previous, 1664525)) & _WORD_MASK)
        previous = first_pass
    return len(key_values) < _WORD_COUNT // 2


def _untwist_state(words: list[int]) -> list[int]:
    """Step `words` back by one block, in place, and return `words`."""

    def recover_bits(index: int) -> int:
        bits = words[index] ^ words[(index + _MIDDLE_OFFSET) % _WORD_COUNT]
        return (bits ^ _TWIST_MATRIX) << 1 | 1 if bits & _HIGH_BIT else bits << 1

    for index in reversed(range(_WORD_COUNT)):
        high_bit = words[index] = recover_bits(index) & _HIGH_BIT
        words[index] = high_bit | recover_bits(index - 1) & _HIGH_BIT - 1
    return words


def find_module_seeds(path: str, namespace: dict[str, Any]) -> dict[str, Any]:
    """Return the states that top-level calls of `seed` in the file set, by module name."""
    source = "".join(linecache.getlines(path))
    if not re.search(r"(?m)^[^\s#].*seed", source):
        return {}
    import ast

    from mrfast.process_state.seed_origins import SeedOrigins, list_arguments

    def evaluate_node(node: ast.expr) -> Any:
        if isinstance(node, ast.Attribute):
            return getattr(evaluate_node(node.value), node.attr)
        return namespace[node.id] if isinstance(node, ast.Name) else ast.literal_eval(node)

    states: dict[str, Any] = {}
    modules = seeds.list_random_modules()
    origins = SeedOrigins([path])
    for call in (node.value for node in origins.trees[path].body if isinstance(node, ast.Expr)):
        if not isinstance(call, ast.Call):
            continue
        # An expression that `evaluate_node` does not support counts as no seed.
        with suppress(KeyError, AttributeError, ValueError, TypeError, StopIteration):
            module = next(item for item in modules if item.seed == evaluate_node(call.func))
            arguments = list_arguments(call)
            seed = evaluate_node(arguments[0]) if arguments else None
            if seed is None or origins.is_volatile(arguments, seed, counts_draws=not states):
                states.pop(module.__name__, None)
            elif module is random:
                states[module.__name__] = random.Random(seed).getstate()
            else:
                states[module.__name__] = module.RandomState(seed).get_state(legacy=False)
    return states
