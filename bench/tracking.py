"""Measures the tracker's CPU time per task, on a job with many tiny tasks."""

import os
import resource
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path

import click

import mrfast
from bench.dask_cluster import DaskCluster

LINE = "{:07}\n"


def mapper(_: int, line: str) -> Iterator[tuple[int, int]]:
    yield int(line) % 1000, 1


def reducer(key: int, values: Iterable[int]) -> Iterator[tuple[int, int]]:
    yield key, sum(values)


@click.command()
@click.option("--maps", default=10_000, show_default=True)
@click.option("--reduces", default=100, show_default=True)
@click.option("--dask", is_flag=True, help="Run the tasks on a Dask cluster on this machine.")
@click.option("--no-compile", is_flag=True, help="Make each task start a new process.")
def main(maps: int, reduces: int, dask: bool, no_compile: bool) -> None:
    with ExitStack() as cleanup:
        path = Path(cleanup.enter_context(tempfile.TemporaryDirectory()), "input")
        path.write_text("".join(map(LINE.format, range(maps))))
        core_count = len(os.sched_getaffinity(0))
        cluster = cleanup.enter_context(DaskCluster(core_count)).client if dask else None
        job, split_size = mrfast.Job(mapper=mapper, reducer=reducer), len(LINE.format(0))
        before, start_time = resource.getrusage(resource.RUSAGE_SELF), time.monotonic()
        counters = mrfast.run(
            job,
            path,
            split_size=split_size,
            reducers=reduces,
            cluster=cluster,
            no_compile=no_compile,
        ).counters
        after, seconds = resource.getrusage(resource.RUSAGE_SELF), time.monotonic() - start_time
    task_count = sum(count for name, count in counters.items() if name.startswith("TOTAL_LAUNCHED"))
    user, system = (
        1000 * (after[field_index] - before[field_index]) / task_count for field_index in (0, 1)
    )
    click.echo(
        f"{task_count:,} tasks in {seconds:.1f} s; per task, the tracker used"
        f" {user:.2f} ms of user and {system:.2f} ms of system CPU time"
    )


if __name__ == "__main__":
    main()
