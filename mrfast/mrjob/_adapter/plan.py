"""Builds the logical plan of an MRJob.

mrjob passes lines from each phase to the next. If one phase writes the standard protocol that the
next one reads, they exchange pairs instead, converted as a round trip through that protocol would.
"""

import json
import os
import shlex
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any

from mrfast.errors import Diagnostic, UsageError
from mrfast.formats.base import Split
from mrfast.formats.lines import BytesInput
from mrfast.frontends.common.conventions import HadoopConventions
from mrfast.frontends.common.properties import get_current_name
from mrfast.frontends.common.task_environment import (
    CacheFile,
    TaskEnvironment,
    deduplicate_cache_files,
    generate_job_id,
    parse_cache_file,
)
from mrfast.job.spec import Step
from mrfast.mrjob._adapter.aliases import AliasInstaller
from mrfast.mrjob._adapter.phases import PathInput, PhaseSpec, ScriptPhaseFactory
from mrfast.mrjob._adapter.protocols import get_standard_class
from mrfast.planner.logical_plan import ExternalOperator, LogicalPlan, Node, create_chain_sources
from mrfast.planner.reducer_state import find_hook, find_side_effect
from mrfast.planner.task_planning import SplitPolicy, group_splits
from mrfast.tasks.memory_budget import MemoryBudget

_FUNCTION_NAMES = (
    "mapper_raw",
    *(
        role + suffix
        for role in ("mapper", "combiner", "reducer")
        for suffix in ("", "_init", "_final")
    ),
)


class _ScriptSplitPolicy(SplitPolicy):
    """Ensures that no task of the first step reads two files.

    A script may read the name of its input file only once.
    """

    def __init__(self, *, is_first_step: bool) -> None:
        self.has_task_per_file = is_first_step

    def group_splits(
        self, splits: Sequence[Split], budget: MemoryBudget, split_size: int | None
    ) -> Sequence[Sequence[Split]]:
        groups = group_splits(splits, budget.worker_count, split_size)
        if self.has_task_per_file:
            return [[split] for group in groups for split in group] or [[]]
        return groups


def build_mrjob_plan(job: Any) -> LogicalPlan:
    mr_steps = list(job.steps())
    if not mr_steps:
        raise UsageError(f"{type(job).__name__} has no steps; define a mapper or a reducer")
    if any(mr_step["mapper_raw"] for mr_step in mr_steps[1:]):
        raise UsageError("only the first step may have a mapper_raw")
    cache_files, cache_names = _list_cache_files(job)
    script_path = job.mr_job_script()
    environment = TaskEnvironment(
        generate_job_id(),
        cache_files,
        _merge_properties(job.jobconf(), job.options.jobconf),
        job.options.cmdenv or {},
        has_absolute_uris=False,
        linked_paths=(os.path.abspath(script_path),) if script_path else (),
    )
    nodes = []
    for index, specs in enumerate(_create_phase_specs(job, mr_steps)):
        properties = _merge_properties(environment.properties, mr_steps[index]["jobconf"])
        phase_factory = ScriptPhaseFactory(
            AliasInstaller(),
            type(job),
            (f"--_shipped={json.dumps(cache_names)}", f"--step-num={index}", *job._cl_args),
            index,
            specs,
            environment._replace(properties=properties),
            tuple(map(os.path.abspath, job.options.py_files or ())),
        )
        step, cause = Step(sort_values=bool(job.sort_values())), None
        if "reducer" in specs and properties.get("mapreduce.job.reduces") == "1":
            step = step._replace(reducers=1)
        elif "reducer" in specs:
            cause = _find_single_task_cause(job, mr_steps[: index + 1], specs["reducer"])
        operator = ExternalOperator(
            phase_factory,
            has_shuffle="reducer" in specs,
            has_combiner="combiner" in specs,
            single_task_cause=cause and str(cause),
        )
        split_policy = _ScriptSplitPolicy(is_first_step=index == 0)
        nodes.append(Node(create_chain_sources(index, step), step, operator, split_policy))
    input_format = PathInput() if mr_steps[0]["mapper_raw"] else BytesInput()
    return LogicalPlan(tuple(nodes), input_format, conventions=HadoopConventions)


def _find_single_task_cause(job: Any, mr_steps: list[Any], spec: PhaseSpec) -> Diagnostic | None:
    """Return why one reduce task must receive all keys, or None.

    `spec` is the reducer of the last of `mr_steps`.
    """
    if not spec.groups_by_text:
        reason = "only the reducer's own command or protocol can tell where a key ends"
        return Diagnostic("", 0, reason)
    last_step = mr_steps[-1]
    producers = [mr_step[name] for mr_step in mr_steps for name in _FUNCTION_NAMES]
    cause = find_hook({name: last_step[name] for name in ("reducer_init", "reducer_final")})
    cause = cause or find_side_effect("reducer", last_step["reducer"], producers, {})
    if cause is None and spec.output_protocol is None:
        _, write = job.pick_protocols(len(mr_steps) - 1, "reducer")
        return find_side_effect("output protocol", write, producers, {})
    return cause


def _create_phase_specs(job: Any, mr_steps: list[Any]) -> list[dict[str, PhaseSpec]]:
    """Return the phases of each step, by role."""
    specs = [
        {role: _create_phase_spec(job, mr_step, index, role) for role in mr_step.get_roles(index)}
        for index, mr_step in enumerate(mr_steps)
    ]
    phases = [(step_specs, role) for step_specs in specs for role in step_specs]
    for (writer_specs, writer_role), (reader_specs, reader_role) in pairwise(phases):
        writer, reader = writer_specs[writer_role], reader_specs[reader_role]
        # Sorted values must follow the order of their encoded lines.
        sorts_lines = reader_role != "mapper" and job.sort_values()
        is_same_protocol = writer.output_protocol is reader.input_protocol
        if reader.groups_by_text and is_same_protocol and not sorts_lines:
            writer_specs[writer_role] = writer._replace(writes_pairs=True)
            reader_specs[reader_role] = reader._replace(reads_pairs=True)
    return specs


def _create_phase_spec(job: Any, mr_step: Any, step_index: int, role: str) -> PhaseSpec:
    if command := mr_step[f"{role}_cmd"]:
        try:
            argv = shlex.split(command) if isinstance(command, str) else map(str, command)
        except ValueError as error:
            raise UsageError(f"{role}_cmd {command!r}: {error}") from None
        return PhaseSpec(command=tuple(argv), is_script=False)
    pre_filter = mr_step[f"{role}_pre_filter"]
    input_protocol, output_protocol = map(get_standard_class, job.pick_protocols(step_index, role))
    filter_argv = ("/bin/sh", "-c", pre_filter) if pre_filter else ()
    return PhaseSpec(filter_argv, True, input_protocol, output_protocol)


def _merge_properties(*layers: Mapping[str, Any] | None) -> dict[str, str]:
    merged = {
        get_current_name(name): value for layer in layers for name, value in (layer or {}).items()
    }
    return {
        name: str(value).lower() if isinstance(value, bool) else str(value)
        for name, value in merged.items()
        if value is not None
    }


def _list_cache_files(job: Any) -> tuple[tuple[CacheFile, ...], dict[str, str]]:
    """Return the cache files, and the name of each file argument in the task's directory."""
    options = job.options
    files = *(options.upload_files or ()), *job.files(), *(options.upload_dirs or ()), *job.dirs()
    archives = *(options.upload_archives or ()), *job.archives()
    cache_files = [
        *map(parse_cache_file, files),
        *(parse_cache_file(spec, is_archive=True) for spec in archives),
    ]
    names = {}
    for path in _iter_file_arguments(job):
        cache_file = parse_cache_file(path)
        if any(other.name == cache_file.name and other != cache_file for other in cache_files):
            cache_file = cache_file._replace(name=f"{len(cache_files)}-{cache_file.name}")
        cache_files.append(cache_file)
        names[path] = cache_file.name
    return deduplicate_cache_files(cache_files), names


def _iter_file_arguments(job: Any) -> Iterator[str]:
    for dest in job._file_arg_dests:
        value = getattr(job.options, dest)
        for path in value if isinstance(value, list) else [value]:
            # A default may name a file that FILES provides, or a file that does not exist.
            if path and (value != job.arg_parser.get_default(dest) or os.path.exists(path)):
                yield path
