"""Resolves a job's inputs to splits, using the formats and mappers that read them."""

from collections.abc import Collection, Mapping, Sequence
from functools import partial
from typing import Any

from mrfast.coordinator.input_memory import get_max_unpacked
from mrfast.errors import UsageError
from mrfast.formats.base import InMemorySplit
from mrfast.formats.files import Decoding, InputFile
from mrfast.formats.input.packed_lists import PackedList, PackedSplits
from mrfast.formats.input_resolver import InputResolver
from mrfast.job.spec import Step
from mrfast.options import Options
from mrfast.planner.logical_plan import LogicalPlan
from mrfast.planner.physical_plan import SplitsByInput
from mrfast.tasks.memory_budget import MAX_SPLIT_SIZE, MIB, MemoryBudget, get_default_memory

# The memory of imported pyarrow and NumPy, a few batches, and MIN_DECODE_MEMORY.
ARROW_BYTES = 48 * MIB
# Each task imports those libraries again, which takes as long as mapping 80 MB.
MAX_ARROW_SPLIT_SIZE = 4 * MAX_SPLIT_SIZE


def open_inputs(
    plan: LogicalPlan, arguments: Sequence[Any], options: Options
) -> tuple[SplitsByInput, PackedList[InputFile]]:
    """Return the splits of each job input, and all files. `arguments` are the user's inputs."""
    if not arguments:
        raise UsageError("the job has no input; expected at least one")
    steps = {name: node.step for name, node in plan.iter_job_inputs()}
    names = [name for name in steps if name is not None]
    arguments_by_name = _group_by_name(arguments, names)
    decoding = Decoding(options.encoding or "utf-8", options.encoding_errors or "strict")
    max_unpacked = get_max_unpacked(options.memory)
    inputs: dict[str | None, PackedSplits] = {}
    files = PackedList[InputFile](max_unpacked)
    for name, step in steps.items():
        input_format = next((item.format for item in step.inputs if item.name == name), None)
        input_step = step.select_input(name)
        resolver = InputResolver(
            input_format or options.input_format or plan.input_format,
            _select_format_options(options, name, names),
            decoding,
            partial(_find_mapper_columns, plan, input_step, options.params),
            compression=options.input_compression,
            memory=options.memory or get_default_memory(),
            on_file=files.append,
        )
        inputs[name] = splits = PackedSplits(max_unpacked)
        for split in resolver.iter_splits(arguments_by_name[name]):
            if isinstance(split, InMemorySplit):
                split.has_batch_mapper = input_step.batch_mapper is not None
            splits.append(split)
        # Even where an empty directory is accepted, a job with no input must not replace an earlier
        # output.
        is_accepted = (splits or plan.conventions.accepts_empty_input) and not options.overwrite
        if resolver.empty_directories and not is_accepted:
            raise UsageError(
                f"no input file is in {resolver.empty_directories[0]} (names that start with _ or ."
                " are skipped)"
            )
    return inputs, files


def reserve_reader_memory(
    budget: MemoryBudget, plan: LogicalPlan, inputs: SplitsByInput, memory_limit: int | None = None
) -> MemoryBudget:
    """Reserve memory for decompression windows, and for pyarrow if map tasks will import it."""
    budget = _reserve_windows(budget, inputs)
    has_batch_mapper = any(
        node.step.select_input(name).batch_mapper
        for node in plan.nodes
        for name in (None, *(source.input_name for source in node.sources))
    )
    splits = (split for input_splits in inputs.values() for split in input_splits)
    if not has_batch_mapper and not any(split.loads_arrow for split in splits):
        return budget
    if budget.max_split_size == MAX_SPLIT_SIZE:  # a lower limit from a scheduler is kept
        budget = budget._replace(max_split_size=MAX_ARROW_SPLIT_SIZE)
    from mrfast.coordinator.decode_budget import reserve_decode_memory

    splits = (split for input_splits in inputs.values() for split in input_splits)
    budget = budget.reserve_memory(ARROW_BYTES)
    return reserve_decode_memory(budget, splits, ARROW_BYTES, memory_limit)


def _reserve_windows(budget: MemoryBudget, inputs: SplitsByInput) -> MemoryBudget:
    """Reserve memory for the large zstd and xz windows that can be in use at one time."""
    windows = [
        size for splits in inputs.values() for split in splits if (size := split.window_bytes)
    ]
    if not windows:
        return budget
    # The coordinator may decompress one file while each worker decompresses another.
    total = sum(sorted(windows)[-budget.worker_count - 1 :])
    if len(windows) == 1 or total <= budget.worker_count * budget.task_memory // 2:
        return budget.reserve_memory(0, coordinator_bytes=total)
    return budget.reserve_memory(max(windows))


def _find_mapper_columns(
    plan: LogicalPlan, step: Step, params: Mapping[str, Any]
) -> frozenset[str] | None:
    from mrfast.planner.columns import find_used_columns

    with plan.activate_imports():
        return find_used_columns(step, params)


def _select_format_options(
    options: Options, input_name: str | None, input_names: Collection[str]
) -> dict[str, Any]:
    """An option such as `orders.skip` applies only to the input named `orders`."""
    selected = {}
    for key, value in options.input_options.items():
        prefix, _, option = key.rpartition(".")
        if prefix == input_name or prefix not in input_names:
            selected[option if prefix == input_name else key] = value
    return selected


def _group_by_name(
    arguments: Sequence[Any], input_names: Sequence[str]
) -> dict[str | None, Sequence[Any]]:
    if not input_names:
        return {None: arguments}
    groups: dict[str | None, list[Any]] = {name: [] for name in input_names}
    name_list = ", ".join(input_names)
    for argument in arguments:
        if isinstance(argument, str) and "=" in argument:
            name, _, path = argument.partition("=")
            argument = {name: path}
        if not isinstance(argument, Mapping):
            raise UsageError(
                f"the job's inputs have names ({name_list}); pass each input as NAME=PATH"
            )
        for name, value in argument.items():
            if name not in groups:
                raise UsageError(f"the job has no input named {name!r}; its inputs are {name_list}")
            groups[name].append(value)
    if missing := [name for name, group in groups.items() if not group]:
        raise UsageError(f"the input {missing[0]} is missing; pass {missing[0]}=PATH")
    return dict(groups)
