"""Runs a case: one warm-up run per engine, which measures its memory and disk use, then timed
rounds that interleave the engines.
"""

import os
import shutil
import statistics
import tempfile
from collections.abc import Collection
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from unittest import mock

from bench.case import Case, Command, Engine, RunContext
from bench.measure import CommandError, Sample, measure_command

CODE_CACHE_VARIABLE = "MRFAST_CACHE_DIR"


@dataclass(frozen=True)
class Options:
    data_directory: Path
    scale: float
    seed: int
    repeat: int  # with 0, the time is the warm-up's
    workers: int
    engines: Collection[str]  # if empty, every engine without `on_request`
    cold: bool = False  # each run starts with its inputs out of the page cache

    def is_selected(self, engine: Engine) -> bool:
        return engine.name in self.engines if self.engines else not engine.on_request


@dataclass
class Result:
    engine: Engine
    runs: list[float] = field(default_factory=list)
    peak_bytes: int = 0
    peak_disk_bytes: int = 0
    failure: str | None = None  # the reason that the engine has no comparable time
    is_fatal: bool = False  # whether `failure` makes the benchmark exit with status 1

    @property
    def seconds(self) -> float:
        return statistics.median(self.runs)


def list_output_files(output: Path) -> list[Path]:
    if not output.exists():
        raise CommandError("wrote no output")
    return sorted(output.glob("part-*")) if output.is_dir() else [output]


def reset_run_directory(context: RunContext) -> None:
    shutil.rmtree(context.output.parent)
    context.tmp_directory.mkdir(parents=True)


def select_code_cache(context: RunContext, *, is_warm: bool) -> AbstractContextManager[object]:
    """Make child processes use a code cache of the case instead of the user's cache.

    reset_run_directory() deletes the cold cache.
    """
    parent = context.case_directory if is_warm else context.output.parent
    return mock.patch.dict(os.environ, {CODE_CACHE_VARIABLE: str(parent / "code-cache")})


def evict_from_page_cache(path: Path) -> None:
    for file in path.rglob("*") if path.is_dir() else [path]:
        descriptor = os.open(file, os.O_RDONLY)
        os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
        os.close(descriptor)


class CaseRunner:
    """The runs of one case. Every run's output is compared with the first output."""

    def __init__(self, case: Case, context: RunContext) -> None:
        self.case, self.context = case, context
        self.reference_output: tuple[Engine, Any] | None = None

    def _measure_command(self, command: Command, engine: Engine, sample_usage: bool) -> Sample:
        reset_run_directory(self.context)
        with select_code_cache(self.context, is_warm=engine.has_warm_code_cache):
            return measure_command(command, self.context.tmp_directory, sample_usage=sample_usage)

    def run(self, command: Command, result: Result, *, warm_up: bool) -> None:
        try:
            sample = self._measure_command(command, result.engine, warm_up)
            output = self.case.check.read(list_output_files(self.context.output))
        except CommandError as error:
            result.failure, result.is_fatal = f"failed: {error}", not result.engine.is_peer
            return
        result.runs.append(sample.seconds)
        result.peak_bytes = max(result.peak_bytes, sample.peak_bytes)
        result.peak_disk_bytes = max(result.peak_disk_bytes, sample.peak_disk_bytes)
        if result.engine.is_lower_bound:
            return
        self.reference_output = self.reference_output or (result.engine, output)
        if not self.case.check.equal(self.reference_output[1], output):
            result.failure, result.is_fatal = (
                f"output differs from that of {self.reference_output[0].name}",
                True,
            )


def run_case(case: Case, options: Options) -> list[Result]:
    inputs = [
        source.ensure_file(options.data_directory, options.scale, options.seed)
        for source in case.inputs
    ]
    with tempfile.TemporaryDirectory(prefix="run-", dir=options.data_directory) as run_directory:
        engine_directory = Path(run_directory, "engine")
        context = RunContext(
            inputs, engine_directory / "output", engine_directory / "tmp", options.workers
        )
        context.tmp_directory.mkdir(parents=True)
        commands = case.build_commands(context)
        results = [Result(engine) for engine in commands if options.is_selected(engine)]
        for result in results:
            if not result.engine.is_installed():
                result.failure, result.is_fatal = "not installed", bool(options.engines)
        runner = CaseRunner(case, context)
        # A server that the fixture starts inherits the cold code cache.
        with select_code_cache(context, is_warm=False), case.create_fixture(context):
            for result in results:
                # Without timed rounds, the warm-up is the timed run, and needs a filled cache.
                if result.engine.has_warm_code_cache and not (options.repeat or result.failure):
                    runner.run(commands[result.engine], Result(result.engine), warm_up=False)
            for round_index in range(options.repeat + 1):
                for result in results:
                    if not result.failure:
                        for path in inputs if options.cold else ():
                            evict_from_page_cache(path)
                        runner.run(commands[result.engine], result, warm_up=round_index == 0)
    if options.repeat:
        for result in results:
            del result.runs[:1]
    return results
