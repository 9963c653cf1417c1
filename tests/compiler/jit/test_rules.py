"""Each inline rule computes CPython's result, or fails a guard."""

import pytest

from mrfast.compiler.ir.opcodes import OPCODES
from mrfast.compiler.ir.types import format_type
from mrfast.compiler.jit.passes import specialize_graph
from mrfast.compiler.jit.rules.base import RULES
from mrfast.compiler.jit.rules.numbers import _emit_float_function
from tests.compiler.differential import (
    assert_matches_cpython,
    assert_reducer_matches_cpython,
    count_machine_code_records,
    get_jit_arguments,
    profile_mapper,
)
from tests.compiler.jit.rule_cases import CASES, OBJECTS, build_source, list_records


@pytest.mark.parametrize("subject", CASES)
def test_code_for_typical_operands_restarts_on_edge_cases(subject):
    cases = CASES[subject]
    typical = list_records(cases, is_typical=True)
    counts = assert_matches_cpython(build_source(cases), list_records(cases), training=typical)
    assert counts["replayed"] < counts.total() / 10
    assert count_machine_code_records(counts.compiled, typical) == len(typical)


@pytest.mark.parametrize("subject", CASES)
def test_code_for_all_operands_calls_handlers_on_edge_cases(subject):
    records = list_records(CASES[subject])
    counts = assert_matches_cpython(build_source(CASES[subject]), records, training=records)
    assert counts.compiled.machine_code_count > 0.8 * len(records)


def test_reducer_yields_numbers_inline_and_copies_other_values():
    source = """
        def reducer(key, values):
            for value in values:
                yield key, value
    """
    groups = dict(enumerate([value, 1] for value in OBJECTS))
    counts = assert_reducer_matches_cpython(source, groups, training={0: [1, 2.5, None, True]})
    assert counts.compiled.machine_code_count == 4


def test_cases_select_every_rule():
    selected = set()
    for cases in CASES.values():
        compiled = profile_mapper(build_source(cases), list_records(cases, is_typical=True))
        specialization = specialize_graph(*get_jit_arguments(compiled))
        selected.update(
            (specialization.graph.instructions[index].opcode.name, variant.rule)
            for index, selection in specialization.selections.items()
            for variant in selection.variants
        )
    unselected = [
        f"{name}({', '.join(map(format_type, rule.parameters))})"
        for name, rules in RULES.items()
        for rule in rules
        # Only reducers have vm.emit_copy, which the preceding test covers.
        if (name, rule) not in selected and name != "vm.emit_copy"
    ]
    assert not unselected, "add cases to rule_cases.py that select these rules"


def test_every_overload_has_the_float_function_that_its_rules_call():
    for name, rules in RULES.items():
        if any(rule.emit is _emit_float_function for rule in rules):
            overloads = [opcode for opcode in OPCODES[name] if "mod" not in opcode.parameters]
            assert all(opcode.has_float_function for opcode in overloads), name
