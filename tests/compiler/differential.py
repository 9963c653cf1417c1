"""Differential testing: runs a function in the VM and in CPython, and compares the results.

With the option `training`, the function first runs on those inputs while the VM profiles it, and
then runs as machine code. With MRFAST_JIT=eager, every comparison is repeated in that way.
"""

import itertools
import linecache
import os
import sys
import tempfile
import textwrap
import traceback
from collections import Counter

from mrfast import context
from mrfast._native import _core, _loops
from mrfast.compiler.compiled import JIT_VARIABLE, CompiledFunction
from mrfast.compiler.jit.driver import compile_graph
from mrfast.compiler.jit.profile import read_profile
from mrfast.compiler.jit.tiering import TierController

MEMORY = 64 << 20
IMPORTS = """
import collections, decimal, functools, heapq, itertools, json, logging, math, operator, os, re, sys
import urllib.parse
from collections import Counter, defaultdict
import mrfast
"""
_unique_numbers = itertools.count()


def build_mapper_source(body, prelude=""):
    body = textwrap.indent(textwrap.dedent(body), "    ")
    return f"{IMPORTS}{textwrap.dedent(prelude)}\ndef mapper(key, value):\n{body}"


def execute_source(source):
    """Execute `source` as a notebook cell would, and return its globals."""
    text, path = textwrap.dedent(source), f"<job {next(_unique_numbers)}>"
    linecache.cache[path] = len(text), None, text.splitlines(keepends=True), path
    namespace = {"__name__": "job"}
    exec(compile(text, path, "exec"), namespace)
    return namespace


def _describe_failure(error):
    frames = traceback.extract_tb(error.__traceback__)
    lines = [frame.lineno for frame in frames if frame.filename.startswith("<job ")]
    # CPython 3.11 fuses a store with the next load in a hot function, and reports the store's line.
    if isinstance(error, UnboundLocalError) and sys.version_info < (3, 12):
        lines.pop()
    return type(error).__name__, str(error), lines


def _to_exact_repr(value):
    """Return a repr that distinguishes 1, 1.0 and True, and 0.0 and -0.0; NaN equals itself."""
    return ascii(value)


def _write_pairs(sink, pairs):
    _loops.Output(sink).write(pairs)
    sink.close()
    return sink


def get_jit_arguments(compiled):
    """Return the arguments of compile_graph() for the current profile of `compiled`."""
    controller = TierController(compiled.vm, compiled.assembly, lambda: 1, None, True)
    profile, _ = read_profile(compiled.vm, controller.graph)
    return controller.graph, controller.get_assumptions(profile)


def install_machine_code(compiled):
    """Compile in this process and without the cache. Return whether the code reads columns."""
    image, reads_columns = compile_graph(*get_jit_arguments(compiled))
    assert compiled.vm.install_code(image, reads_columns)
    return reads_columns


class SourceFactory:
    """A mapper's input as the sources that `create_sources()` yields; no record may fail."""

    def __init__(self, create_sources):
        self.create_sources = create_sources


def _run_mapper(function, output, compiled, values, directory):
    loop = _loops.MapLoop(function, output, compiled)
    if isinstance(values, SourceFactory):
        for source in values.create_sources():
            loop.run(source)
        return []
    failures = []
    records = list(enumerate(values))
    while records:
        stored = _write_pairs(
            _core.PairSink(os.fsencode(f"{directory}/in{next(_unique_numbers)}")), records
        )
        previous_count = loop.record_count
        try:
            loop.run(_core.PairSource(stored.run))
            break
        except Exception as error:
            index = loop.record_count - previous_count + loop.record_index
            failures.append((records[index][0], *_describe_failure(error)))
            records = records[index + 1 :]
            output.write(())
    return failures


def map_values(compiled, values):
    """Run the mapper `compiled` on `values` and discard its pairs; no record may fail."""
    with tempfile.TemporaryDirectory() as directory:
        output = _loops.Output(_core.PairSink(os.fsencode(f"{directory}/out")))
        assert not _run_mapper(compiled._function, output, compiled, values, directory)


def profile_mapper(source, values):
    """Return the compiled `mapper` of `source` after the VM has profiled it on `values`."""
    compiled = CompiledFunction(execute_source(source)["mapper"], is_reducer=False, memory=MEMORY)
    compiled.vm.start_profiling()
    map_values(compiled, values)
    return compiled


def count_machine_code_records(compiled, values):
    """Run the mapper `compiled` on `values`, and return how many finish in machine code."""
    previous_count = compiled.machine_code_count
    map_values(compiled, values)
    return compiled.machine_code_count - previous_count


def _run_reducer(function, output, compiled, groups, directory, window):
    path = os.fsencode(f"{directory}/in{next(_unique_numbers)}")
    spill = _core.SpillSink(path, 1 << 20, 0, None, False)
    _write_pairs(spill, ((key, value) for key, values in groups.items() for value in values))
    merged = _core.MergedGroups(spill.runs, b"", None, False, window)
    failures = []
    while True:
        loop = _loops.ReduceLoop(function, output, compiled)
        try:
            loop.run(merged)
            return failures
        except Exception as error:
            assert loop.key, error
            failures.append((_to_exact_repr(loop.key), *_describe_failure(error)))
            output.write(())


def _collect_results(
    source,
    name,
    inputs,
    is_compiled,
    memory=MEMORY,
    window=1 << 18,
    check_keys=False,
    interleaved_functions=(),
    training=None,
    jit=None,
):
    namespace = execute_source(source)
    function = namespace[name]
    is_reducer = name != "mapper"
    interleaved_functions = interleaved_functions and [
        namespace[other] for other in interleaved_functions
    ]
    compiled = is_compiled and CompiledFunction(
        function,
        is_reducer=is_reducer,
        memory=memory,
        interleaved_functions=interleaved_functions,
        jit=jit,
    )
    compiled = compiled or None
    context.counters.clear()
    with tempfile.TemporaryDirectory() as directory:
        sink = _core.PairSink(os.fsencode(f"{directory}/out"))
        output = _loops.Output(sink, check_keys=check_keys)

        def run_function(items):
            if is_reducer:
                return _run_reducer(function, output, compiled, items, directory, window)
            return _run_mapper(function, output, compiled, items, directory)

        failures = []
        if training is not None:
            if compiled and compiled.vm:
                compiled.vm.start_profiling()
            failures += run_function(training)
            if compiled and compiled.vm:
                compiled.reads_columns = install_machine_code(compiled)
        failures += run_function(inputs)
        if compiled:
            compiled.store_state()
        if "final" in namespace:  # reports the final state
            output.write([("final", _to_exact_repr(namespace["final"]()))])
        sink.close()
        reader = _core.PairSource(sink.run)
        pairs = [_to_exact_repr(pair) for batch in iter(reader.next, []) for pair in batch]
    return (pairs, list(context.counters.items()), failures), compiled


class CallCounts(Counter):
    """Record counts by execution mode (`native`, `called_out`, `replayed`), with diagnostics."""

    fallback_sites = ()
    failures = ()
    lane_record_count = 0
    compiled = None


def _compare_with_cpython(source, name, inputs, **options):
    if os.environ.get(JIT_VARIABLE) == "eager" and not options.keys() & {"training", "jit"}:
        _compare_with_cpython(source, name, inputs, training=inputs, **options)
    expected, _ = _collect_results(source, name, inputs, False, **options)
    actual, compiled = _collect_results(source, name, inputs, True, **options)
    for actual_part, expected_part in zip(actual, expected, strict=True):
        for actual_item, expected_item in itertools.zip_longest(actual_part, expected_part):
            assert actual_item == expected_item, (
                f"got {actual_item}, expected {expected_item}\n{source}"
            )
    counts = CallCounts(+compiled.get_call_counts())
    counts.fallback_sites, counts.failures = compiled.fallback_sites, expected[2]
    counts.compiled = compiled
    counts.lane_record_count = compiled.vm.lane_record_count if compiled.vm else 0
    return counts


def assert_matches_cpython(source, values, **options):
    """Assert that the `mapper` of `source` matches CPython on `values`, keyed by their index."""
    inputs = values if isinstance(values, SourceFactory) else list(values)
    return _compare_with_cpython(source, "mapper", inputs, **options)


def collect_counters(source, values):
    """Run the compiled `mapper` of `source` alone, and return its counters."""
    (_, counters, _), _ = _collect_results(source, "mapper", list(values), True)
    return dict(counters)


def assert_reducer_matches_cpython(source, groups, **options):
    """Assert that the `reducer` of `source` matches CPython on `groups`, a dict of lists."""
    return _compare_with_cpython(source, "reducer", groups, **options)
