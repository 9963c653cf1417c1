"""Runs a job's logical plan and commits its output."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from functools import partial
from itertools import chain, islice
from typing import TYPE_CHECKING, Any

from mrfast import storage
from mrfast.coordinator.dag_scheduler import DagScheduler
from mrfast.coordinator.directories import create_job_directories
from mrfast.coordinator.execution_backend import LocalBackend, connect_shared_backend
from mrfast.coordinator.history import JobHistory
from mrfast.coordinator.input_memory import reserve_input_memory
from mrfast.coordinator.inputs import open_inputs, reserve_reader_memory
from mrfast.coordinator.output_manifests import create_manifest, list_output_parts
from mrfast.coordinator.stage_runner import MapReduceRunner
from mrfast.coordinator.task_tracker import TaskTracker
from mrfast.errors import JobError, format_os_error
from mrfast.executors.base import Attempt, Executor
from mrfast.executors.local import LocalExecutor
from mrfast.formats.base import OutputFormat
from mrfast.job.spec import MAIN_OUTPUT
from mrfast.options import Options
from mrfast.output.committer import Destination
from mrfast.output.report_file import JobSummary
from mrfast.output.results import OutputManifest, StepResult
from mrfast.planner.logical_plan import LogicalPlan
from mrfast.planner.physical_plan import PhysicalPlan, select_output_formats
from mrfast.progress import JobControl
from mrfast.system.cleanup import clean_up_on_interrupt
from mrfast.tasks import bad_records
from mrfast.tasks.base import JobContext
from mrfast.tasks.memory_budget import MemoryBudget

if TYPE_CHECKING:
    from mrfast.coordinator.write_runner import WriteRunner

# This many warnings show what is wrong with an input, and keep the log readable.
MAX_SKIPPED_RECORD_WARNINGS = 5


@clean_up_on_interrupt
def run_job(
    plan: LogicalPlan,
    inputs: Sequence[Any],
    options: Options,
    destination: Destination,
    budget: MemoryBudget | None = None,
    *,
    control: JobControl | None = None,
    make_executor: Callable[[JobContext], Executor] | None = None,
) -> JobSummary:
    """Run `plan`. `budget` and `make_executor` override those of the backend of `options`."""
    history = JobHistory()
    control = control or JobControl()
    plan.validate_graph()
    output_formats = destination.select_formats(select_output_formats(plan, options))
    splits, files = open_inputs(plan, inputs, options)

    try:
        with ExitStack() as cleanup:
            local_directory, spill_directory, commit_directory, staging_directory = (
                create_job_directories(options.tmp_dir, destination, files, cleanup)
            )
            # A generator, since a list of all paths may exceed the memory limit.
            paths = chain([staging_directory], (file.path for file in files if not file.is_stream))
            cluster_paths = list(paths) if options.cluster else []
            may_fork_caller = False
            if budget is None or make_executor is None:
                backend = connect_shared_backend(plan, options, control) or LocalBackend(options)
                cleanup.callback(backend.close)
                budget = budget or backend.budget
                may_fork_caller = make_executor is None and isinstance(backend, LocalBackend)
                make_executor = make_executor or backend.create_executor
            is_local = spill_directory == local_directory and all(
                storage.get_file_system(path).is_local for path in cluster_paths or paths
            )
            if not is_local:
                from mrfast.executors.remote_staging import download_outputs, reserve_client_memory

                budget = reserve_client_memory(budget, options.memory)
            budget = reserve_input_memory(budget, plan, splits.values(), files, options.memory)
            budget = reserve_reader_memory(budget, plan, splits, options.memory)
            plan = plan._replace(
                inherited=(inherited := plan.capture_process_state(options.params))
            )
            if may_fork_caller and is_local and not files:
                from mrfast.coordinator.shared_inputs import share_inputs

                job_objects = options.params, *output_formats.values()
                if shared := share_inputs(plan, splits, job_objects, budget.worker_count, cleanup):
                    splits, make_executor = shared, partial(LocalExecutor, shares_inputs=True)
            physical_plan = PhysicalPlan(
                plan, splits, output_formats, options, budget, spill_directory, staging_directory
            )
            job_context = JobContext(
                tuple(stage.pipeline for stage in physical_plan.stages),
                options.params,
                budget,
                spill_directory,
                not options.no_compile,
                options.max_bad_records,
                options.compress_spills,
                cluster_paths,
                named_outputs=physical_plan.named_outputs,
                local_directory=None if is_local else local_directory,
                inherited=inherited,
                use_jit=not options.no_jit,
            )
            remove_files = partial(_remove_attempt_files, (spill_directory, staging_directory))
            with closing(control.observer), closing(make_executor(job_context)) as executor:
                tracker = TaskTracker(executor, control, history, options, remove_files)
                steps, tables = _run_stages(
                    physical_plan, tracker, budget, options, local_directory, destination
                )
            outputs = _collect_outputs(output_formats, steps, tables)
            if staging_directory != commit_directory:
                outputs = download_outputs(outputs, commit_directory)
            control.raise_if_cancelled()
            elapsed_seconds = history.get_elapsed_seconds()
            summary = JobSummary(steps, elapsed_seconds, history.attempts, options, budget, outputs)
            if summary.bad_record_paths:
                _warn_of_skipped_records(summary, control)
                if destination.concatenates_parts:
                    bad_records.print_entries(summary.bad_record_paths)
            destination.commit_job(outputs[MAIN_OUTPUT].parts, summary)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise JobError(format_os_error(error)) from None
    return summary


def _run_stages(
    plan: PhysicalPlan,
    tracker: TaskTracker,
    budget: MemoryBudget,
    options: Options,
    local_directory: str,
    destination: Destination,
) -> tuple[list[StepResult], dict[str, OutputManifest]]:
    """Return the result of each Stage, and the manifest of each table output."""
    runners: list[MapReduceRunner] = []
    for stage in plan.stages:
        runners.append(MapReduceRunner(stage, runners, tracker, budget, options, local_directory))
    write_runners: dict[str, WriteRunner] = {}
    for write_stage in plan.write_stages:
        from mrfast.coordinator import write_runner

        write_runners[write_stage.output_name] = write_runner.WriteRunner(
            write_stage,
            runners,
            list(write_runners.values()),
            tracker,
            budget,
            concatenates_parts=destination.concatenates_parts,
        )
    DagScheduler([*runners, *write_runners.values()], tracker).run()
    tables = {name: runner.manifest for name, runner in write_runners.items()}
    return [runner.result for runner in runners], tables


def _collect_outputs(
    output_formats: Mapping[str, OutputFormat],
    steps: Sequence[StepResult],
    tables: Mapping[str, OutputManifest],
) -> dict[str, OutputManifest]:
    return {
        name: tables.get(name) or create_manifest(format, list_output_parts(name, steps))
        for name, format in output_formats.items()
    }


def _warn_of_skipped_records(summary: JobSummary, control: JobControl) -> None:
    entries = chain.from_iterable(map(bad_records.read_entries, summary.bad_record_paths))
    for entry in islice(entries, MAX_SKIPPED_RECORD_WARNINGS):
        control.report_warning(f"skipped {bad_records.format_entry(entry)}")


def _remove_attempt_files(directories: Sequence[str], attempt: Attempt) -> None:
    """Free the disk space of a failed attempt.

    The attempt's other files are removed with `directories`.
    """
    for directory in directories:
        with suppress(OSError):
            storage.remove_temporary_file(os.path.join(directory, attempt.name))
