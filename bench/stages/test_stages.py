"""Times each stage of the engine alone, in one process: `pytest bench/stages`."""

import pytest

from bench.inputs import reference
from bench.workloads import wordcount
from mrfast._native import _core, _loops
from mrfast.formats.files import find_files
from mrfast.formats.text import TextInput, TextOutput
from mrfast.tasks.memory_budget import MIB

MEGABYTES = 20


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("stages")


def create_split(directory, source_input):
    (file,) = find_files(source_input.with_size(MEGABYTES).ensure_file(directory, 1, 1))
    return TextInput().create_split(file)


def run_map_loop(source, sink, mapper=None):
    _loops.MapLoop(mapper, _loops.Output(sink)).run(source)
    sink.close()
    return sink


def create_spill_sink(path, memory=64 * MIB):
    return _core.SpillSink(bytes(path), memory, 0, None, False)


@pytest.fixture(scope="module")
def words(directory):
    """(word, 1) pairs in a file, for timing the stages after the mapper in isolation."""
    sink = _core.PairSink(bytes(directory / "words"))
    return run_map_loop(create_split(directory, reference.TEXT).open(), sink, wordcount.mapper).run


@pytest.fixture(scope="module")
def records(directory):
    """(line, None) pairs, all distinct."""
    sink = _core.PairSink(bytes(directory / "records"))
    return run_map_loop(
        create_split(directory, reference.RECORDS).open(), sink, lambda _, line: [(line, None)]
    ).run


@pytest.fixture(scope="module")
def runs(directory, records):
    return run_map_loop(
        _core.PairSource(records), create_spill_sink(directory / "runs", 2 * MIB)
    ).runs


def test_read_lines_and_write_text(benchmark, directory):
    split = create_split(directory, reference.WEATHER)
    benchmark(lambda: run_map_loop(split.open(), TextOutput().create_sink(str(directory / "text"))))
    assert (directory / "text").stat().st_size > split.size


def test_call_a_python_mapper(benchmark, directory, words):
    split = create_split(directory, reference.TEXT)
    path = bytes(directory / "mapped")
    sink = benchmark(lambda: run_map_loop(split.open(), _core.PairSink(path), wordcount.mapper))
    assert sink.run.record_count == words.record_count


@pytest.mark.parametrize(
    "aggregate_spec",
    [None, _core.AggregateSpec([(_core.AggregateOperation.ADD, 0)], None)],
    ids=["group", "aggregate"],
)
def test_collect_and_combine(benchmark, directory, words, aggregate_spec):
    def collect_pairs():
        spill = create_spill_sink(directory / "table")
        collector = _core.Collector(spill, 256 * MIB, None)
        if aggregate_spec is not None:
            collector.enable_aggregation(aggregate_spec)
        run_map_loop(_core.PairSource(words), collector)
        return sum(run.record_count for run in spill.runs)

    assert 0 < benchmark(collect_pairs) < words.record_count / 4


def test_sort_and_spill(benchmark, directory, records):
    sink = benchmark(
        lambda: run_map_loop(_core.PairSource(records), create_spill_sink(directory / "spill"))
    )
    assert sum(run.record_count for run in sink.runs) == records.record_count


def test_merge_runs(benchmark, directory, records, runs):
    merged = benchmark(_core.merge_runs, runs, bytes(directory / "merged"), int)
    assert merged.record_count == records.record_count


def test_call_a_python_reducer(benchmark, directory, records, runs):
    def reduce_groups():
        output = _loops.Output(_core.PairSink(bytes(directory / "reduced")))
        loop = _loops.ReduceLoop(lambda key, values: [(key, len(list(values)))], output)
        loop.run(_core.MergedGroups(runs, b"", None, False, MIB))
        return loop.group_count

    assert benchmark(reduce_groups) == records.record_count
