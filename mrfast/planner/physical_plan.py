"""Chooses the physical stages that execute a logical plan.

    sources -> mapper -> collector -> shuffle -> reducer -> sink

Each node becomes the Stage with the same index, which reports and error messages call a step. Each
output in a table format adds a WriteStage.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from mrfast import formats
from mrfast.errors import UsageError
from mrfast.formats.base import OutputFormat, Split
from mrfast.formats.pairs import PairOutput
from mrfast.job.spec import MAIN_OUTPUT
from mrfast.options import Options
from mrfast.planner.logical_plan import ExternalOperator, LogicalPlan, Node, SortOperator, Source
from mrfast.planner.task_planning import SplitPolicy
from mrfast.tasks.base import OutputTarget
from mrfast.tasks.collectors import (
    Collector,
    DeduplicatingCollector,
    HashTableCollector,
    SortingCollector,
)
from mrfast.tasks.memory_budget import MemoryBudget
from mrfast.tasks.phases import DeclaredPhaseFactory, PhaseFactory
from mrfast.tasks.pipeline import Pipeline, Shuffle

SplitsByInput = Mapping[str | None, Sequence[Split]]  # None is the name of an unnamed input


class Stage(NamedTuple):
    sources: tuple[Source, ...]
    input_splits: SplitsByInput  # the splits of the sources that are job inputs
    split_policy: SplitPolicy
    pipeline: Pipeline  # the functions, the collector and the shuffle
    sink: OutputTarget
    is_intermediate: bool  # only other stages read its parts
    # Returns why one reduce task must receive all keys, or None. The argument is whether the stage
    # reads Python objects. The analysis is slow, so it runs only for a large shuffle.
    find_single_task_cause: Callable[[bool], str | None]


class WriteStage:
    """Converts the pairs of one output to a table format, once all their types are known."""

    def __init__(self, output_name: str, sink: OutputTarget, *, keeps_partitions: bool) -> None:
        self.output_name = output_name
        self.sink = sink
        self.keeps_partitions = keeps_partitions  # each part of pairs becomes one part of the table


class PhysicalPlan:
    """The stages of `plan`, in topological order. Finished parts go to `staging_directory`."""

    def __init__(
        self,
        plan: LogicalPlan,
        input_splits: SplitsByInput,
        output_formats: Mapping[str, OutputFormat],
        options: Options,
        budget: MemoryBudget,
        spill_directory: str,
        staging_directory: str,
    ) -> None:
        self.named_outputs = {
            name: OutputTarget(spill_directory if format.is_table else staging_directory, format)
            for name, format in output_formats.items()
        }
        main_sink = self.named_outputs.pop(MAIN_OUTPUT)
        *intermediate_nodes, last_node = plan.nodes
        if options.reducers is not None:
            last_node = last_node._replace(step=last_node.step._replace(reducers=options.reducers))

        self.stages: list[Stage] = []
        for index, node in enumerate((*intermediate_nodes, last_node)):
            is_intermediate = index < len(intermediate_nodes)
            stage = Stage(
                node.sources,
                input_splits,
                node.split_policy,
                _create_pipeline(node),
                OutputTarget(spill_directory, PairOutput()) if is_intermediate else main_sink,
                is_intermediate,
                partial(_find_single_task_cause, plan, index, options),
            )
            if isinstance(node.operator, SortOperator):
                stage = _plan_in_memory_sort(node.operator, stage, options, budget) or stage
            self.stages.append(stage)

        self.write_stages = [
            WriteStage(
                name,
                OutputTarget(staging_directory, format),
                keeps_partitions=name == MAIN_OUTPUT and last_node.step.reducers is not None,
            )
            for name, format in output_formats.items()
            if format.is_table
        ]


def select_output_formats(plan: LogicalPlan, options: Options) -> dict[str, OutputFormat]:
    """Return the format of the main output and of each named output."""
    default = options.output_format or plan.output_format
    name_codec = None
    if options.output and plan.conventions.infers_output_format:
        from mrfast.formats.output_names import parse_output_name

        format_name, name_codec, unsupported_suffix = parse_output_name(options.output)
        if unsupported_suffix and not default:
            raise UsageError(
                f"the output name {options.output} has the suffix {unsupported_suffix}, a format"
                " that mrfast does not write; rename the output, or pass --output-format"
            )
        default = default or format_name
    selected = {}
    for name, choice in {MAIN_OUTPUT: None, **plan.named_outputs}.items():
        format = formats.create_output_format(choice or default)
        if options.compress is not None:
            format = format.with_compression(options.compress)
        elif name_codec is not None and getattr(format, "codec", None) is None:
            try:
                format = format.with_compression(name_codec)
            except UsageError as error:
                message = f"the output name {options.output} specifies {name_codec}, but {error}"
                raise UsageError(message) from None
        if not plan.conventions.validates_text_output and isinstance(format, formats.TextOutput):
            format = format.without_checks()
        selected[name] = format
    return selected


def _create_pipeline(node: Node) -> Pipeline:
    step, operator = node.step, node.operator
    shuffle = Shuffle(step.reducers if step.reducers and step.reducers > 1 else 0)
    phase_factory: PhaseFactory = DeclaredPhaseFactory()
    if isinstance(operator, SortOperator):
        collector = DeduplicatingCollector if operator.is_unique else Collector
        return Pipeline(step, phase_factory, collector, shuffle._replace(has_raw_keys=True))
    has_shuffle = step.has_shuffle if operator is None else operator.has_shuffle
    collector = HashTableCollector if has_shuffle else Collector
    if operator is not None:
        phase_factory = operator.phase_factory
        collector = SortingCollector if operator.has_combiner else collector
    return Pipeline(step, phase_factory, collector, shuffle if has_shuffle else None)


def _plan_in_memory_sort(
    operator: SortOperator, stage: Stage, options: Options, budget: MemoryBudget
) -> Stage | None:
    """Return a stage with no shuffle, if the input is one text file that fits in memory."""
    (input_name, upstream), *other_sources = stage.sources
    if not operator.has_line_keys or upstream is not None or other_sources:
        return None
    if options.split_size is not None or options.cluster:
        return None
    from mrfast.planner.in_memory_sort import create_sorted_splits

    splits = create_sorted_splits(
        stage.input_splits[input_name], budget, is_unique=operator.is_unique
    )
    if splits is None:
        return None
    pipeline = _create_pipeline(Node(stage.sources))
    return stage._replace(input_splits={input_name: splits}, pipeline=pipeline)


def _find_single_task_cause(
    plan: LogicalPlan, index: int, options: Options, has_object_input: bool
) -> str | None:
    operator = plan.nodes[index].operator
    if operator is not None:
        return operator.single_task_cause if isinstance(operator, ExternalOperator) else None
    from mrfast.planner.reducer_state import find_single_task_cause

    # The earlier nodes include every node whose values can reach this reducer.
    steps = plan.steps[: index + 1]
    with plan.activate_imports():
        cause = find_single_task_cause(steps, options.params, has_object_input=has_object_input)
    return cause and str(cause)
