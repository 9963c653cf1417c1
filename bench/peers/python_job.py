"""Runs job files in pure Python with dicts, for the peers that run the same functions as mrfast.

This module shares no code with mrfast, so it is an independent reference: a job that imports
`mrfast` gets this module instead. Unlike mrfast, the module does not copy yielded values, and its
only rule for keys of different types is that str sorts first.
"""

import json
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, starmap
from operator import itemgetter
from pathlib import Path
from types import SimpleNamespace
from typing import Any

Pair = tuple[Any, Any]
Groups = dict[Any, list[Any]]

COUNTERS: Counter[str] = Counter()
PARAMS: dict[str, str] = {}


class Job:
    def __init__(self, **attributes: Any) -> None:
        vars(self).update(attributes)


def count(name: str, n: int = 1) -> None:
    COUNTERS[name] += n


def task() -> SimpleNamespace:
    return SimpleNamespace(params=PARAMS)


def load_steps(path: str) -> list["Step"]:
    """Execute the job file again, because each task must start from the initial job state."""
    sys.modules["mrfast"] = sys.modules[__name__]
    namespace: dict[str, Any] = {"__name__": "job", "__file__": path}
    exec(compile(Path(path).read_bytes(), path, "exec"), namespace)
    classes = [
        value
        for value in namespace.values()
        if isinstance(value, type) and Job in value.__mro__[1:]
    ]
    job = classes[-1]() if classes else Job(**namespace)
    return [Step(step) for step in getattr(job, "steps", [job])]


def sort_by_key(pairs: Iterable[Pair]) -> list[Pair]:
    pair_list = list(pairs)
    try:
        return sorted(pair_list, key=itemgetter(0))
    except TypeError:
        return sorted(pair_list, key=lambda pair: (not isinstance(pair[0], str), pair[0]))


def format_field(field: Any) -> str:
    if isinstance(field, (list, tuple, dict)):
        return json.dumps(field, ensure_ascii=False)
    return field.decode() if isinstance(field, bytes) else str(field)


def format_pairs(pairs: Iterable[Pair]) -> str:
    lines = []
    for key, value in pairs:
        if key is None or value is None:
            lines.append(
                "".join(format_field(field) for field in (key, value) if field is not None) + "\n"
            )
        else:
            lines.append(
                f"{key if type(key) is str else format_field(key)}\t{format_field(value)}\n"
            )
    return "".join(lines)


def map_identity(key: Any, value: Any) -> Iterator[Pair]:
    yield key, value


class Step:
    """One map and reduce step of a job."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.mapper: Callable[[Any, Any], Iterable[Pair] | None] = getattr(
            job, "mapper", map_identity
        )
        self.combiner = getattr(job, "combiner", None)
        self.reducer: Any = getattr(job, "reducer", None)
        self.sort_values = getattr(job, "sort_values", False)
        self.needs_single_reducer = hasattr(job, "reducer_init") or hasattr(job, "reducer_final")

    def call_hook(self, name: str) -> Iterable[Pair]:
        return getattr(self.job, name, tuple)() or ()

    def map_records(self, records: Iterable[Pair]) -> Iterator[Pair]:
        def iter_phases() -> Iterator[Iterable[Pair]]:
            yield self.call_hook("mapper_init")
            yield chain.from_iterable(filter(None, starmap(self.mapper, records)))
            yield self.call_hook("mapper_final")

        return chain.from_iterable(iter_phases())  # no frame of this module runs per record

    def group_records(self, records: Iterable[Pair]) -> Groups:
        """Map, group by key and combine."""
        groups: Groups = defaultdict(list)
        for key, value in self.map_records(records):
            groups[key].append(value)
        if self.combiner:
            for key, values in groups.items():
                groups[key] = [value for _, value in self.combiner(key, iter(values))]
        return groups

    def reduce_group(self, key: Any, values: list[Any]) -> Iterable[Pair]:
        if self.sort_values:
            values.sort()
        return self.reducer(key, iter(values)) or ()
