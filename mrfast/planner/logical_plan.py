"""The logical plan: what a job computes, as a DAG of nodes. Every front end builds one.

A node reads job inputs, the pairs of earlier nodes, or both. The pairs of the last node are the
job's main output, and any node may write to the named outputs.
"""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

from mrfast.job.spec import Step, create_job_spec
from mrfast.planner.task_planning import DEFAULT_SPLIT_POLICY, SplitPolicy
from mrfast.process_state.imports import activate_scope
from mrfast.process_state.inherited import InheritedState, capture_state
from mrfast.tasks.phases import PhaseFactory


class Source(NamedTuple):
    """One input of a node. The values of a key reach the reducer in the order of the sources."""

    input_name: str | None = None  # selects the mapper among the `inputs` of the node's step
    upstream: int | None = None  # the index of a node, or None for the job input `input_name`


class ExternalOperator:
    """Runs functions or programs that `phase_factory` creates in each task.

    The planner cannot inspect them, so the front end declares their properties. The node's step has
    only the settings `reducers` and `sort_values`.
    """

    def __init__(
        self,
        phase_factory: PhaseFactory,
        *,
        has_shuffle: bool,
        has_combiner: bool,
        single_task_cause: str | None = None,
    ) -> None:
        self.phase_factory = phase_factory
        self.has_shuffle = has_shuffle
        # The combiner runs once per map task, on all of the task's pairs.
        self.has_combiner = has_combiner
        self.single_task_cause = single_task_cause  # why one reduce task must receive all keys


class SortOperator:
    """Sorts pairs by their keys, which are bytes."""

    def __init__(self, *, is_unique: bool, has_line_keys: bool) -> None:
        self.is_unique = is_unique  # only the first pair of each key is needed
        self.has_line_keys = has_line_keys  # each key is a complete line of a text file


class Node(NamedTuple):
    sources: tuple[Source, ...]
    step: Step = Step()
    operator: ExternalOperator | SortOperator | None = None  # None runs the functions of `step`
    split_policy: SplitPolicy = DEFAULT_SPLIT_POLICY


class Conventions:
    """The job-wide behavior in which a drop-in front end follows the system that it replaces."""

    accepts_empty_input = False  # an input directory may contain no files
    infers_output_format = True  # whether the output path's suffix selects the format
    validates_text_output = True  # see TextOutput.without_checks()
    is_main_module_the_job = False  # a random seed in `__main__` applies to the tasks


class LogicalPlan(NamedTuple):
    """`nodes` are in topological order. A format is a name, a format object or None."""

    nodes: tuple[Node, ...]
    input_format: Any = None
    output_format: Any = None
    named_outputs: Mapping[str, Any] = {}  # the format of each named output
    conventions: type[Conventions] = Conventions
    inherited: InheritedState | None = None  # set for a job file and for a submitted job

    @property
    def steps(self) -> tuple[Step, ...]:
        return tuple(node.step for node in self.nodes)

    def iter_job_inputs(self) -> Iterator[tuple[str | None, Node]]:
        """Yield the name of each job input, with the node that reads the input."""
        for node in self.nodes:
            for source in node.sources:
                if source.upstream is None:
                    yield source.input_name, node

    def activate_imports(self) -> AbstractContextManager[object]:
        """Make the job's modules importable, for an analysis of imports within its functions."""
        return activate_scope(self.inherited.scope if self.inherited else None)

    def capture_process_state(self, params: Mapping[str, Any]) -> InheritedState:
        is_main_the_job = self.conventions.is_main_module_the_job
        return capture_state(self.inherited, [self.nodes, params], is_main_the_job=is_main_the_job)

    def validate_graph(self) -> None:
        """Raise ValueError if the nodes are not a DAG that the planner can run."""
        for index, node in enumerate(self.nodes):
            # The compiler proves properties of all mappers from `step.inputs`.
            declared_names = {source.input_name for source in create_chain_sources(0, node.step)}
            source_names = {source.input_name for source in node.sources}
            if source_names != declared_names:
                raise ValueError(
                    f"node {index} has sources named {source_names}; expected {declared_names}"
                )
            for source in node.sources:
                if source.upstream is not None and not 0 <= source.upstream < index:
                    raise ValueError(
                        f"node {index} reads node {source.upstream}; expected an earlier node"
                    )
        # An input may be a stream, which can be read only once.
        names = [name for name, _ in self.iter_job_inputs()]
        if names != [None] and (not names or None in names or len(set(names)) < len(names)):
            raise ValueError(
                f"the plan reads the job inputs {names}; expected one unnamed input or distinct"
                " names"
            )


def create_chain_sources(index: int, step: Step) -> tuple[Source, ...]:
    """Return the sources of node `index` in a chain, where only node 0 reads the job inputs."""
    if index > 0:
        return (Source(upstream=index - 1),)
    return tuple(Source(item.name) for item in step.inputs) or (Source(),)


def build_logical_plan(job: object) -> LogicalPlan:
    """Return the plan of any `job` that create_job_spec() accepts.

    A LogicalPlan is returned unchanged.
    """
    if isinstance(job, LogicalPlan):
        return job
    spec = create_job_spec(job)
    nodes = tuple(
        Node(create_chain_sources(index, step), step) for index, step in enumerate(spec.steps)
    )
    return LogicalPlan(
        nodes, spec.input_format, spec.output_format, spec.named_outputs, inherited=spec.inherited
    )
