"""Proves that the map-side aggregator may aggregate a key's values in place.

aggregate_tracing.py derives the aggregate from a combiner's IR.

Without a combiner, the reducer cannot distinguish partial sums from the values if both hold:

1. It passes its values to the builtin sum(), and does nothing else with them.
2. Every value is an int, in every map task of every input. Float addition is not associative.

A map task decides this for code that other processes run after other hooks. Both proofs therefore
rely only on names that no code of the step can assign; see reachability.py.
"""

import ast
from collections import Counter
from types import FunctionType, MethodType

from mrfast._native import _core
from mrfast._native._core import AggregateOperation
from mrfast.compiler.analysis.aggregate_tracing import derive_aggregate_spec
from mrfast.compiler.analysis.dataflow import yields_only_ints
from mrfast.compiler.analysis.reachability import ReachableCode, UnknownState, may_read_locals
from mrfast.compiler.errors import Unsupported
from mrfast.compiler.library import get_public_name
from mrfast.compiler.lowering.guards import Guards, get_name_holder
from mrfast.compiler.lowering.inlining import MAX_INLINE_DEPTH
from mrfast.compiler.lowering.scope import Comprehension, get_symbol_table
from mrfast.compiler.lowering.source import Definition, find_definition
from mrfast.compiler.program import Program
from mrfast.job.spec import Step

_UNKNOWN = object()
INT_SUM = _core.AggregateSpec([(AggregateOperation.ADD, 0)], None)


def find_combiner_aggregate(step: Step) -> _core.AggregateSpec | None:
    """Return the aggregate that equals `step.combiner` in every map task. Call before hooks."""
    assert step.combiner is not None
    reachable = ReachableCode(*step.map_functions, step.combiner)
    combiner = Program(step.combiner, is_reducer=True, mutability=UnknownState(reachable))
    if not reachable.is_complete or combiner.fallback_sites:
        return None
    return derive_aggregate_spec(combiner)


def allows_implicit_sum(step: Step) -> bool:
    """Whether map tasks of `step` may emit partial sums. Call it before any hook has run."""
    reachable = ReachableCode(step.reducer_init, step.reducer)
    if not reachable.is_complete or not _only_sums_argument(
        step.reducer, 1, UnknownState(reachable)
    ):
        return False
    return all(map(_maps_to_ints, [step.select_input(item.name) for item in step.inputs] or [step]))


def _maps_to_ints(step: Step) -> bool:
    if step.mapper is None or step.mapper_final or not _emits_nothing(step.mapper_init):
        return False
    reachable = ReachableCode(*step.map_functions)
    return reachable.is_complete and yields_only_ints(
        Program(step.mapper, is_reducer=False, mutability=UnknownState(reachable))
    )


def _emits_nothing(hook: object) -> bool:
    """Whether `hook` is None, or has neither a yield nor a return statement."""
    function = hook.__func__ if type(hook) is MethodType else hook
    if not isinstance(function, FunctionType):
        return hook is None
    try:
        node = find_definition(function)
    except Unsupported:
        return False
    names = get_symbol_table(node)
    return isinstance(node, ast.FunctionDef) and not names.is_generator and not names.return_count


def _only_sums_argument(function: object, index: int, state: UnknownState, depth: int = 0) -> bool:
    """Whether `function` uses its positional argument `index` only in `sum(argument)`.

    This reads the AST, since the reducer may contain code that cannot be compiled.
    """
    receivers = []
    if type(function) is MethodType:
        receivers = [function.__self__]
        function, index = function.__func__, index + 1
    if not isinstance(function, FunctionType) or depth > MAX_INLINE_DEPTH:
        return False
    try:
        node = find_definition(function)
        parameters = [item.arg for item in (*node.args.posonlyargs, *node.args.args)]
        if index >= len(parameters) or may_read_locals(function):
            return False
        binding_counts: Counter[str] = Counter()
        for inner in ast.walk(node):
            if isinstance(inner, Definition | Comprehension):
                binding_counts.update(get_symbol_table(inner).binding_counts)
        local_values = dict.fromkeys(binding_counts, _UNKNOWN)
        if receivers and binding_counts[parameters[0]] == 1:
            local_values[parameters[0]] = receivers[0]
        uses = {item for item in ast.walk(node) if getattr(item, "id", None) == parameters[index]}
        for call in ast.walk(node):
            if isinstance(call, ast.Call) and len(passed := uses & {*call.args}) == 1:
                callee = _resolve_callee(call.func, function, local_values, state)
                position = next(index for index, item in enumerate(call.args) if item in passed)
                is_sum = (
                    get_public_name(callee) == "sum" and len(call.args) == 1 and not call.keywords
                )
                is_starred = any(isinstance(item, ast.Starred) for item in call.args)
                if is_sum or (
                    not is_starred and _only_sums_argument(callee, position, state, depth + 1)
                ):
                    uses -= passed
    except Unsupported:
        return False
    return not uses


def _resolve_callee(
    node: ast.expr, function: FunctionType, local_values: dict[str, object], state: UnknownState
) -> object:
    """The value of the expression `node` in every call of `function`. Raises Unsupported."""
    if isinstance(node, ast.Attribute) and not node.attr.startswith("__"):
        owner = _resolve_callee(node.value, function, local_values, state)
        if not state.may_change(owner, node.attr):
            return Guards().read_attribute(owner, node.attr)
    elif isinstance(node, ast.Name) and not state.may_change(
        get_name_holder(function, node.id), node.id
    ):
        if node.id not in local_values:
            return Guards().read_outer_name(function, node.id)
        if local_values[node.id] is not _UNKNOWN:
            return local_values[node.id]
    raise Unsupported("the callee is chosen at run time")
