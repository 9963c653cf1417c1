"""The command line of the benchmarks."""

import json
import os
import signal
import sys
from pathlib import Path

import click

from bench import report
from bench.case import Case, RunContext
from bench.cases import load_cases
from bench.engines import BENCH
from bench.harness import Options, run_case

CORE_COUNT = len(os.sched_getaffinity(0))


def list_engine_names(case: Case) -> list[str]:
    placeholder = RunContext([Path()] * len(case.inputs), Path(), Path(), 1)
    return [engine.name for engine in case.build_commands(placeholder)]


def reject_unknown_names(category: str, names: list[str], known_names: set[str]) -> None:
    for name in names:
        if name not in known_names:
            raise click.UsageError(
                f"unknown {category} {name!r}; expected one of: {', '.join(sorted(known_names))}"
            )


def select_cases(names: list[str], engines: list[str]) -> list[Case]:
    cases = load_cases()
    reject_unknown_names(
        "case or group", names, {name for case in cases for name in (case.name, case.group)}
    )
    cases = [case for case in cases if not names or case.name in names or case.group in names]
    reject_unknown_names(
        "engine", engines, {name for case in cases for name in list_engine_names(case)}
    )
    return [case for case in cases if not engines or set(engines) & set(list_engine_names(case))]


@click.command()
@click.argument("names", nargs=-1, metavar="[CASE or GROUP]...")
@click.option(
    "--engines",
    default="",
    metavar="A,B",
    help="Run only these engines. Some slow peers run only when named.",
)
@click.option(
    "--data",
    "data_directory",
    type=click.Path(file_okay=False, path_type=Path),
    default=BENCH / "data",
    help="Directory of cached inputs.",
)
@click.option(
    "--scale",
    type=click.FloatRange(0, min_open=True),
    default=1.0,
    help="Multiplier for all input sizes.",
)
@click.option("--seed", type=click.IntRange(0), default=1, help="Seed of the inputs.")
@click.option(
    "--repeat",
    type=click.IntRange(0),
    default=3,
    help="Timed runs after the warm-up; 0 times the warm-up.",
)
@click.option(
    "--workers",
    type=click.IntRange(1, CORE_COUNT, clamp=True),
    default=CORE_COUNT,
    help="Cores per engine.",
)
@click.option("--cold", is_flag=True, help="Drop the inputs from the page cache before each run.")
@click.option(
    "--json",
    "json_path",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Save the results to this file.",
)
@click.option(
    "--list", "list_only", is_flag=True, help="Show the groups, cases and engines, and run nothing."
)
def main(
    names: tuple[str, ...],
    engines: str,
    data_directory: Path,
    scale: float,
    seed: int,
    repeat: int,
    workers: int,
    cold: bool,
    json_path: Path | None,
    list_only: bool,
) -> None:
    """Time mrfast and its peers as whole processes, and check that their outputs agree.

    Prints the median time, the peak anonymous memory of the process tree, its peak disk use, and
    each peer's time divided by mrfast's. Exits with 1 if outputs differ, mrfast fails, or a named
    engine is not installed.
    """
    # SIGTERM raises KeyboardInterrupt, which kills the running engine and removes its files.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # Child processes inherit the affinity mask, so every engine gets the same cores.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:workers])
    requested_engines = engines.split(",") if engines else []
    options = Options(
        data_directory.resolve(), scale, seed, repeat, workers, requested_engines, cold
    )
    case_results: list[report.CaseResults] = []
    for case in select_cases(list(names), requested_engines):
        if list_only:
            click.echo(f"{case.group:<14}{case.name:<22}{','.join(list_engine_names(case))}")
            continue
        case_results.append((case, run_case(case, options)))
        click.echo("\n".join(report.format_case(*case_results[-1])))
        if json_path:
            json_path.write_text(json.dumps(report.to_json(case_results, options), indent=2) + "\n")
    for line in (*report.format_summary(case_results), *report.format_ranking(case_results)):
        click.echo(line)
    sys.exit(1 if any(result.is_fatal for _, results in case_results for result in results) else 0)


if __name__ == "__main__":
    main()
