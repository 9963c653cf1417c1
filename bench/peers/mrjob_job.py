"""A one-step job file with str keys on mrjob's local runner. Usage: JOB INPUT OUTPUT WORKERS.

mrjob runs this file again for each task, with the job file's path in the environment.
"""

import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from mrjob.job import MRJob
from mrjob.step import MRStep

from bench.peers.python_job import Pair, format_pairs, load_steps, sort_by_key

JOB_VARIABLE = "BENCH_JOB"


class WrapperJob(MRJob):  # type: ignore[misc]
    def steps(self) -> list[MRStep]:
        step = load_steps(os.environ[JOB_VARIABLE])[0]

        def reducer(key: Any, values: Iterable[Any]) -> Iterable[Pair]:
            return step.reduce_group(
                key, list(values)
            )  # mrjob's SORT_VALUES would order numbers as text

        combiner = {"combiner": step.combiner} if step.combiner else {}
        return [MRStep(mapper=step.mapper, reducer=reducer, **combiner)]


def main(job: str, path: str, output: str, workers: str) -> None:
    os.environ.update({JOB_VARIABLE: job, "PYTHONPATH": str(Path(__file__).resolve().parents[2])})
    wrapper = WrapperJob(
        ["--runner=local", "--no-conf", "--no-bootstrap-mrjob", f"--num-cores={workers}", path]
    )
    with wrapper.make_runner() as runner:
        runner.run()
        # mrjob orders keys by their JSON encoding.
        pairs = sort_by_key(wrapper.parse_output(runner.cat_output()))
    Path(output).write_text(format_pairs(pairs), "utf-8")


if __name__ == "__main__":
    if JOB_VARIABLE in os.environ:
        WrapperJob.run()
    else:
        main(*sys.argv[1:])
