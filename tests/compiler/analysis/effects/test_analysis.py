"""Compares the effect analysis with CPython runs, which show whether a reducer has state."""

import decimal
import importlib.util
import sys
from pathlib import Path

import pytest

from mrfast.compiler.analysis.effects.analysis import analyze_function
from mrfast.compiler.analysis.effects.proof import find_possible_effect, is_self_contained
from mrfast.compiler.errors import STRICT_VARIABLE
from tests.compiler.analysis.effects.reducers import parse_cases

STATEFUL = parse_cases(Path(__file__).with_name("stateful.txt").read_text())
STATELESS = parse_cases(Path(__file__).with_name("stateless.txt").read_text())
KEYS = [f"key{number}" for number in range(4)]


@pytest.fixture
def load_job(write_file, monkeypatch):
    monkeypatch.setenv("EFFECTS_TEST_KEYS", "")

    def load_module(source):
        spec = importlib.util.spec_from_file_location("job", write_file("job.py", source))
        module = importlib.util.module_from_spec(spec)
        monkeypatch.setitem(sys.modules, "job", module)
        spec.loader.exec_module(module)
        return module

    with decimal.localcontext():
        yield load_module


def reduce_in_ranges(load_job, source, key_ranges):
    """Reduce each range with a fresh copy of the job, as separate tasks do."""
    pairs = []
    for keys in key_ranges:
        job = load_job(source)
        make_value = getattr(job, "make_value", int)
        for key in keys:
            pairs += map(repr, job.reducer(key, map(make_value, [3, 1, 2])))
    return pairs


def analyze_reducer(job):
    return find_possible_effect(job.reducer, [getattr(job, "make_value", int)])


@pytest.mark.parametrize("name", STATEFUL)
def test_state_is_found_at_its_line(load_job, name):
    source = STATEFUL[name]
    single_task_pairs = reduce_in_ranges(load_job, source, [KEYS])
    assert single_task_pairs != reduce_in_ranges(load_job, source, [KEYS[:2], KEYS[2:]])
    job = load_job(source)
    effect = analyze_reducer(job)
    assert effect is not None
    assert effect.path == job.__file__
    assert source.splitlines()[effect.line - 1].endswith("# !"), effect


@pytest.mark.parametrize("name", STATELESS)
def test_stateless_reducer_is_proven(load_job, name):
    source = STATELESS[name]
    single_task_pairs = reduce_in_ranges(load_job, source, [KEYS])
    assert single_task_pairs == reduce_in_ranges(load_job, source, [KEYS[:2], KEYS[2:]])
    assert analyze_reducer(load_job(source)) is None


@pytest.mark.parametrize("name", ["sum", "local_variables_and_helper", "method_without_attributes"])
def test_fast_check_agrees_with_full_analysis(load_job, name):
    reducer = load_job(STATELESS[name]).reducer
    assert is_self_contained(reducer)
    assert analyze_function(reducer, [], {}) is None


def test_function_without_source_is_analyzed():
    assert find_possible_effect(eval("lambda key, values: [(key, sum(values))]")) is None
    effect = find_possible_effect(eval("lambda key, values: seen.popitem()", {"seen": {}}))
    assert effect.reason == "modifies a shared dict"


def test_failed_search_for_value_classes_means_no_proof(monkeypatch):
    monkeypatch.delenv(STRICT_VARIABLE)
    anonymous = type("Anonymous", (), {"__module__": None})
    effect = find_possible_effect(lambda key, values: None, [anonymous])
    assert effect.reason.startswith("could not be analyzed: AttributeError")


def test_analysis_runs_none_of_the_jobs_code():
    calls = []

    class Proxy:
        def __getattribute__(self, name):
            calls.append(name)
            return 1

    proxy = Proxy()
    table = {"proxy": proxy}
    assert find_possible_effect(lambda key, values: [(table[key].size, proxy.size)]) is not None
    assert calls == []
