"""Runs DAGs of stages in worker processes, and compares them with a list-based model."""

import glob
import json
import os
import signal
import time
from collections import defaultdict

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mrfast
from mrfast.coordinator.driver import run_job
from mrfast.executors.local import LocalExecutor
from mrfast.job.spec import NamedInput, Step
from mrfast.options import parse_options
from mrfast.output.committer import DirectoryOutput, TemporaryOutput
from mrfast.planner.logical_plan import LogicalPlan, Node, Source
from tests.support import TINY_BUDGET


def create_rekeying_mapper(factor):
    def mapper(key, value):
        yield (key * factor + 1) % 997, int(value) + factor

    return mapper


def sum_values(key, values):
    yield key, sum(values)


def hash_values(key, values):
    """Hash `values` so that the result depends on their order."""
    digest = 0
    for value in values:
        digest = (digest * 31 + value) % 1_000_003
    yield key, digest


MAP_ONLY = {}
COMBINED = {"combiner": sum_values, "reducer": sum_values}
ORDERED = {"reducer": hash_values}


def create_node(functions, **sources):
    """Create a node.

    Each keyword names a source, and its value is the index of an upstream node, or None for a job
    input.
    """
    inputs = tuple(
        NamedInput(name, None, {"mapper": create_rekeying_mapper(index + 2)})
        for index, name in enumerate(sources)
    )
    node_sources = tuple(Source(name, upstream) for name, upstream in sources.items())
    return Node(node_sources, Step(**functions, inputs=inputs))


def replace_mapper(node, mapper):
    inputs = tuple(item._replace(functions={"mapper": mapper}) for item in node.step.inputs)
    return node._replace(step=node.step._replace(inputs=inputs))


# Node 0 has the consumers 1 and 2, which are independent. Node 3 joins them with a job input.
DIAMOND = (
    create_node(ORDERED, first=None),
    create_node(ORDERED, shared=0),
    create_node(COMBINED, shared=0),
    create_node(ORDERED, left=1, second=None, right=2),
    create_node(MAP_ONLY, joined=3),
)


def run_model(nodes, input_pairs):
    """Return the input count and the output pairs of each node."""
    input_counts, outputs = [], []
    for node in nodes:
        mapped = []
        for name, upstream in node.sources:
            mapper = node.step.select_input(name).mapper
            pairs = input_pairs[name] if upstream is None else outputs[upstream]
            mapped += [result for pair in pairs for result in mapper(*pair)]
        input_counts.append(len(mapped))
        if node.step.reducer is not None:
            groups = defaultdict(list)
            for key, value in mapped:
                groups[key].append(value)
            mapped = [
                pair for key in sorted(groups) for pair in node.step.reducer(key, groups[key])
            ]
        outputs.append(mapped)
    return input_counts, outputs


def run_plan(nodes, inputs, on_start=None, **options):
    """Return the output pairs and the summary. Calls `on_start` before each attempt."""

    class ObservedExecutor(LocalExecutor):
        def __init__(self, job_context):
            super().__init__(job_context)
            self.observed_context = job_context

        def start_attempt(self, attempt):
            if on_start is not None:
                on_start(attempt, self.observed_context)
            super().start_attempt(attempt)

    output = TemporaryOutput()
    summary = run_job(
        LogicalPlan(tuple(nodes)),
        [inputs],
        parse_options(options),
        output,
        TINY_BUDGET,
        make_executor=ObservedExecutor,
    )
    with mrfast.Result(summary.counters, temporary_output=output) as result:
        return list(result), summary


def assert_matches_model(nodes, input_pairs, pairs, summary):
    input_counts, outputs = run_model(nodes, input_pairs)
    assert pairs == outputs[-1]
    assert [step.counters["MAP_INPUT_RECORDS"] for step in summary.steps] == input_counts
    for index, (node, step) in enumerate(zip(nodes, summary.steps, strict=True)):
        counter = "REDUCE_OUTPUT_RECORDS" if node.step.reducer else "MAP_OUTPUT_RECORDS"
        assert step.counters[counter] == len(outputs[index])
        assert step.map_results
        assert bool(step.reduce_results) == bool(node.step.reducer)


def list_unsuccessful(summary):
    return [attempt for attempt in summary.attempts if attempt.state != "succeeded"]


@pytest.fixture
def write_inputs(write_file):
    """Writes one file of numbers per keyword, and returns the paths and the pairs by name."""

    def write_inputs(**line_counts):
        paths, input_pairs = {}, {}
        for name, line_count in line_counts.items():
            lines = [f"{index * index % 1009:04}" for index in range(line_count)]
            paths[name] = write_file(name, "".join(f"{line}\n" for line in lines))
            input_pairs[name] = [(5 * index, line) for index, line in enumerate(lines)]
        return paths, input_pairs

    return write_inputs


@st.composite
def generate_dag(draw):
    """Return the nodes, and the line count of each job input."""
    nodes, line_counts = [], {}
    for index in range(draw(st.integers(2, 5))):
        upstream_choices = st.sampled_from([*reversed(range(index)), None])
        sources = {}
        for position, upstream in enumerate(
            draw(st.lists(upstream_choices, min_size=1, max_size=3))
        ):
            name = f"source_{index}_{position}"
            sources[name] = upstream
            if upstream is None:
                line_counts[name] = draw(st.sampled_from([600, 3, 0]))
        nodes.append(create_node(draw(st.sampled_from([ORDERED, COMBINED, MAP_ONLY])), **sources))
    return nodes, line_counts


@settings(max_examples=25)
@given(generate_dag())
def test_random_dag_matches_model(write_inputs, dag):
    nodes, line_counts = dag
    paths, input_pairs = write_inputs(**line_counts)
    assert_matches_model(nodes, input_pairs, *run_plan(nodes, paths))


def test_diamond_spills_merges_and_runs_each_task_once(write_inputs):
    paths, input_pairs = write_inputs(first=3000, second=3000)
    pairs, summary = run_plan(DIAMOND, paths)
    assert_matches_model(DIAMOND, input_pairs, pairs, summary)
    assert all(step.counters["MERGE_PASSES"] > 0 for step in summary.steps[:4])
    assert summary.steps[2].counters["COMBINE_INPUT_RECORDS"] > 0
    assert {(attempt.attempt, attempt.state) for attempt in summary.attempts} == {(1, "succeeded")}


@pytest.mark.parametrize("failing_index", range(len(DIAMOND)))
def test_killed_map_task_is_retried_in_its_stage_only(write_inputs, failing_index):
    def map_pair(key, value):
        yield key, int(value)

    def map_pair_on_retry(key, value):
        if mrfast.task().attempt == 1:
            os.kill(os.getpid(), signal.SIGKILL)
        yield key, int(value)

    def create_nodes(mapper):
        nodes = list(DIAMOND)
        nodes[failing_index] = replace_mapper(nodes[failing_index], mapper)
        return nodes

    paths, input_pairs = write_inputs(first=500, second=500)
    pairs, summary = run_plan(create_nodes(map_pair_on_retry), paths)
    assert_matches_model(create_nodes(map_pair), input_pairs, pairs, summary)
    failures = {(item.step, item.phase, item.state) for item in list_unsuccessful(summary)}
    assert failures == {(failing_index, "map", "failed")}


def create_waiting_mapper(marker_path, other_marker_path=None):
    """Return a mapper that creates `other_marker_path`, then blocks until `marker_path` exists."""

    def mapper(key, value):
        if other_marker_path is not None:
            open(other_marker_path, "a").close()
        deadline = time.monotonic() + 60
        while not os.path.exists(marker_path):
            assert time.monotonic() < deadline, f"no other task created {marker_path}"
            time.sleep(0.005)
        yield key, int(value)

    return mapper


def test_independent_branches_run_concurrently(write_inputs, tmp_path):
    markers = str(tmp_path / "left-started"), str(tmp_path / "right-started")
    nodes = (
        replace_mapper(create_node(ORDERED, first=None), create_waiting_mapper(*markers)),
        replace_mapper(create_node(ORDERED, second=None), create_waiting_mapper(*markers[::-1])),
        create_node(ORDERED, left=0, right=1),
    )
    paths, input_pairs = write_inputs(first=10, second=10)
    assert_matches_model(nodes, input_pairs, *run_plan(nodes, paths))


def test_lost_run_does_not_cancel_tasks_of_concurrent_stage(write_inputs, tmp_path):
    marker = tmp_path / "map-restarted"

    def remove_run_once(attempt, job_context):
        task = attempt.task
        if (task.step, task.phase, attempt.number) == (1, "reduce", 1):
            os.unlink(task.runs[0].path)
        elif (task.step, task.phase, attempt.number) == (1, "map", 2):
            marker.touch()

    nodes = (
        replace_mapper(create_node(ORDERED, first=None), create_waiting_mapper(str(marker))),
        create_node(ORDERED, second=None),
        create_node(ORDERED, left=0, right=1),
    )
    paths, input_pairs = write_inputs(first=10, second=2000)
    pairs, summary = run_plan(nodes, paths, remove_run_once)
    assert_matches_model(nodes, input_pairs, pairs, summary)
    assert {attempt.step for attempt in list_unsuccessful(summary)} == {1}
    assert [step.counters["NUM_FAILED_MAPS"] for step in summary.steps] == [0, 1, 0]


def test_intermediate_files_are_removed_after_last_consumer(write_inputs):
    nodes = (
        create_node(ORDERED, first=None),
        create_node(ORDERED, shared=0),
        create_node(ORDERED, previous=1),
        create_node(ORDERED, previous=2, shared=0),
        create_node(ORDERED, previous=3),
    )
    stages_with_files = {}

    def record_files(attempt, job_context):
        paths = glob.glob("*-reduce-*", root_dir=job_context.spill_directory)
        stages_with_files.setdefault(attempt.task.step, {int(path[0]) for path in paths})

    paths, input_pairs = write_inputs(first=500)
    assert_matches_model(nodes, input_pairs, *run_plan(nodes, paths, record_files))
    assert stages_with_files == {0: set(), 1: {0}, 2: {0, 1}, 3: {0, 2}, 4: {3}}


def test_streams_of_independent_stages_are_read_one_at_a_time():
    read_order = []

    def generate_values(name):
        for value in range(5000):
            read_order.append(name)
            yield value

    nodes = (
        create_node(COMBINED, first=None),
        create_node(ORDERED, second=None),
        create_node(ORDERED, left=0, right=1),
    )
    inputs = {name: generate_values(name) for name in ("first", "second")}
    input_pairs = {name: list(enumerate(range(5000))) for name in inputs}
    pairs, summary = run_plan(nodes, inputs, split_size="4K")
    assert_matches_model(nodes, input_pairs, pairs, summary)
    assert all(len(step.map_results) > 2 for step in summary.steps[:2])
    # Before any stage starts, the type of each input is detected from its first value.
    assert read_order[2:] == sorted(read_order[2:])


def test_error_names_stage_of_failed_task(write_inputs):
    nodes = list(DIAMOND)
    nodes[2] = replace_mapper(nodes[2], lambda key, value: [(key, value // 0)])
    paths, _ = write_inputs(first=10, second=10)
    with pytest.raises(mrfast.JobError, match=r"^step 3: map failed at the output of step 1"):
        run_plan(nodes, paths)


def test_report_lists_stages_as_steps_and_write_tasks_under_last_step(write_inputs, tmp_path):
    paths, input_pairs = write_inputs(first=500, second=500)
    output = str(tmp_path / "out")
    options = parse_options({"output": output, "output_format": "parquet"})
    run_job(LogicalPlan(DIAMOND), [paths], options, DirectoryOutput(output, False), TINY_BUDGET)
    input_counts, outputs = run_model(DIAMOND, input_pairs)
    assert list(mrfast.read(output)) == outputs[-1]
    report = json.loads((tmp_path / "out" / "_report.json").read_text())
    assert report["version"] == 1
    assert [step["counters"]["MAP_INPUT_RECORDS"] for step in report["steps"]] == input_counts
    assert {item["step"] for item in report["attempts"] if item["phase"] == "write"} == {4}


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ([create_node(MAP_ONLY, first=None, cycle=0)], "node 0 reads node 0"),
        ([create_node(MAP_ONLY, first=None)] * 2, r"job inputs \['first', 'first'\]"),
        ([Node((Source(),)), create_node(MAP_ONLY, first=None)], r"job inputs \[None, 'first'\]"),
        ([Node((Source("first"),))], r"node 0 has sources named \{'first'\}; expected \{None\}"),
    ],
)
def test_invalid_plan_is_rejected(nodes, message):
    with pytest.raises(ValueError, match=message):
        run_plan(nodes, {"first": []})
