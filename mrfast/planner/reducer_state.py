"""Decides whether the keys of a step may be split over several reduce tasks.

Each task starts from the job's initial state. So a split changes the result unless the reducer is
proven to have no side effect on a later key; see mrfast/compiler/analysis/effects/.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from types import ModuleType
from typing import Any

from mrfast import context
from mrfast.errors import Diagnostic
from mrfast.job.spec import Function, Step
from mrfast.system.garbage_collection import pause_gc


def find_single_task_cause(
    steps: Sequence[Step], params: Mapping[str, Any], *, has_object_input: bool = False
) -> Diagnostic | None:
    """Return None if the reduce work of the last of `steps` may be split.

    `has_object_input` is true if the job reads Python objects, whose classes it need not name.
    """
    step = steps[-1]
    producers = list(_list_functions(steps))
    if has_object_input:
        namespace = getattr(step.reducer, "__globals__", {})
        producers += (
            item for item in namespace.values() if issubclass(type(item), type | ModuleType)
        )
    hooks = {"reducer_init": step.reducer_init, "reducer_final": step.reducer_final}
    return find_hook(hooks) or find_side_effect("reducer", step.reducer, producers, params)


def _list_functions(steps: Sequence[Step]) -> Iterator[Function | None]:
    for step in steps:
        yield from (step.combiner, step.reducer_init, step.reducer, step.reducer_final)
        for name in (None, *(item.name for item in step.inputs)):
            yield from step.select_input(name).map_functions


def find_hook(hooks: Mapping[str, Function | None]) -> Diagnostic | None:
    """Return a diagnostic for the first of `hooks` that is defined.

    A reducer's hook runs once for each task, so the number of tasks would affect the result.
    """
    for name, hook in hooks.items():
        if hook is not None:
            code = getattr(hook, "__code__", None)
            path, line = (code.co_filename, code.co_firstlineno) if code else ("", 0)
            return Diagnostic(path, line, f"the job has a {name}")
    return None


def find_side_effect(
    role: str, function: Function | None, producers: Iterable[object], params: Mapping[str, Any]
) -> Diagnostic | None:
    """Return a possible side effect of `function`, or None.

    `function` receives a key and the values of `producers`. The reason refers to `function` as
    `role`.
    """
    if function is None:
        return None
    from mrfast.compiler.analysis.effects.proof import find_possible_effect

    task = context.TaskInfo()
    task.params = params
    with pause_gc():
        effect = find_possible_effect(function, producers, {context.task: task})
    return effect and Diagnostic(effect.path, effect.line, f"the {role} {effect.reason}")
