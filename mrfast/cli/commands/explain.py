"""mrfast explain"""

import linecache
import os
from collections.abc import Iterator
from typing import Any

import click

from mrfast import context
from mrfast.cli.base import Command
from mrfast.cli.run_options import add_run_options
from mrfast.compiler.compiled import CompiledFunction
from mrfast.compiler.errors import FallbackSite
from mrfast.compiler.jit.printer import format_ir
from mrfast.console.command import redirect_stdout_to_stderr
from mrfast.errors import Diagnostic
from mrfast.job import loader
from mrfast.job.spec import Step
from mrfast.options import parse_options
from mrfast.planner.reducer_state import find_single_task_cause
from mrfast.tasks import function_runner
from mrfast.tasks.failure import TaskError, add_error_context
from mrfast.tasks.memory_budget import make_budget


@click.command("explain", cls=Command, short_help="Show which parts of a job run natively.")
@click.argument("job")
@click.option("--ir", "shows_ir", is_flag=True, help="Also print the IR of each function.")
@add_run_options("params", "memory", verbosity=False)
def run_command(job: str, shows_ir: bool, **arguments: Any) -> None:
    """Show which functions of JOB run natively, which lines do not, and whether the reducer
    must run in one task.

    The job's init hooks run, since the compiler specializes on their values. No input is read.
    """
    options = parse_options(arguments, as_flags=True)
    with redirect_stdout_to_stderr() as stdout:
        steps = loader.load_job(job, is_only_job=True).steps
        context.start_task(0, 1, options.params)
        context.current_task.input_file = ""
        # Analyze before any hook runs, since a reduce task does not see state that `mapper_init`
        # sets.
        causes = [
            find_single_task_cause(steps[:step_number], options.params)
            if step.reducers is None
            else None
            for step_number, step in enumerate(steps, 1)
        ]
        for step_number, (step, cause) in enumerate(zip(steps, causes, strict=True), 1):
            prefix = f"step {step_number} " if len(steps) > 1 else ""
            lines = list(_explain_step(step, prefix, make_budget(options).scratch_memory, shows_ir))
            if cause is not None:
                lines += f"{prefix}reduce phase: one task", *_format_site(cause, "")
            for line in lines:
                stdout.write(os.fsencode(f"{line}\n"))


def _explain_step(step: Step, prefix: str, memory: int, shows_ir: bool) -> Iterator[str]:
    def compile_if_defined(name: str) -> CompiledFunction | None:
        return getattr(step, name) and function_runner.compile_function(step, name, memory)

    is_aggregated = (
        step.has_shuffle and function_runner.find_aggregate_spec(step) is not None
    )  # runs before any hook
    _run_hook(step, "mapper_init")
    mapper = compile_if_defined("mapper")
    combiner = compile_if_defined("combiner") if function_runner.has_combiner(step) else None
    _run_hook(step, "reducer_init")
    for name, function, suffix in (
        ("mapper", mapper, ""),
        ("combiner", combiner, ", aggregated in place" if is_aggregated else ""),
        (
            "reducer",
            compile_if_defined("reducer"),
            ", summed on the map side" if is_aggregated and not combiner else "",
        ),
    ):
        if function is not None:
            yield f"{prefix}{name}: {_describe_execution_mode(function)}{suffix}"
            for site in function.fallback_sites:
                yield from _format_site(site, "falls back to CPython: " if function.vm else "")
            for call in function.cpython_calls if function.vm else ():
                yield from _format_site(call, "calls CPython for ")
            if shows_ir and function.vm:
                yield from map("  {}".format, format_ir(function.assembly, function.vm))


def _describe_execution_mode(function: CompiledFunction) -> str:
    if function.vm is None:
        return "CPython"
    if function.has_native_path:
        return "native"
    if function.has_unset_state:
        return "compiled again after its first records"
    return "CPython, unless its loop is empty"


def _run_hook(step: Step, name: str) -> None:
    if (hook := getattr(step, name)) is not None:
        try:
            with add_error_context(name):
                for _ in hook() or ():
                    pass
        except TaskError as error:
            raise error.failure.to_job_error() from None


def _format_site(site: FallbackSite | Diagnostic, label: str) -> Iterator[str]:
    location = f"{os.path.basename(site.path)}:{site.line}: " if site.path else ""
    yield f"  {location}{label}{site.reason}"
    if text := linecache.getline(site.path, site.line).strip():
        yield f"      {text}"
