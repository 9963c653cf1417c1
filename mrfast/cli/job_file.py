"""The implementation of `mrfast run`, and a parser for its common command lines.

Importing click and its dependencies takes an eighth of a small job's time. A command line that has
only declared options, a job file and inputs is therefore parsed here. click handles every other
command line, and so prints all help texts and usage errors.
"""

from collections.abc import Sequence
from typing import Any

from mrfast.console.command import execute_job, redirect_stdout_to_stderr
from mrfast.job import loader
from mrfast.options import OPTION_SPECS, get_option_flags, parse_options
from mrfast.output.committer import DirectoryOutput, StreamOutput
from mrfast.planner.logical_plan import build_logical_plan

# The options that exist only on the command line.
VERBOSITY_FLAGS = {"quiet": ("-q", "--quiet"), "verbose": ("-v", "--verbose")}


def _is_option(argument: str) -> bool:
    return argument.startswith("-") and argument != "-"


def parse_simple_run_command(command_line: Sequence[str]) -> dict[str, Any] | None:
    """Return the arguments of `run_job_file`, or None if click must parse `command_line`."""
    remaining = iter(command_line)
    if next(remaining, None) != "run":
        return None
    flags_by_name = VERBOSITY_FLAGS | {name: get_option_flags(name) for name in OPTION_SPECS}
    names_by_flag = {flag: name for name, flags in flags_by_name.items() for flag in flags}
    arguments: dict[str, Any] = {}
    paths = []
    for argument in remaining:
        if not _is_option(argument):
            paths.append(argument)
        elif (name := names_by_flag.get(argument)) is None:
            return None
        elif name in VERBOSITY_FLAGS or OPTION_SPECS[name].metavar is None:
            arguments[name] = True
        elif (value := next(remaining, None)) is None or _is_option(value):
            return None
        elif OPTION_SPECS[name].is_repeatable:
            arguments[name] = *arguments.get(name, ()), value
        else:
            arguments[name] = value
    if len(paths) < 2 or loader.is_mrjob_script(paths[0]):
        return None
    return {"job": paths[0], "inputs": tuple(paths[1:]), **arguments}


def run_job_file(
    job: str, inputs: Sequence[str], quiet: bool = False, verbose: bool = False, **arguments: Any
) -> None:
    """Run the job in the file `job`. `arguments` are the unparsed values of its options."""
    if arguments.get("output") == "-":
        arguments["output"] = None
    options = parse_options(arguments, as_flags=True)
    stdout = redirect_stdout_to_stderr()
    destination = (
        DirectoryOutput(options.output, options.overwrite)
        if options.output
        else StreamOutput(stdout)
    )
    plan = build_logical_plan(loader.load_job(job, is_only_job=True))
    execute_job(plan, inputs, options, destination, quiet=quiet, verbose=verbose)
