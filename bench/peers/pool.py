"""A conventional in-memory MapReduce on `multiprocessing` and dicts, with common optimizations.

Usage: JOB INPUT OUTPUT WORKERS [NAME=VALUE ...]. Lines end in LF. Counters go to stderr.
"""

import gc
import multiprocessing
import os
import pickle
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, chain
from multiprocessing.pool import Pool
from typing import Any

from bench.peers.python_job import (
    COUNTERS,
    PARAMS,
    Groups,
    Pair,
    Step,
    format_pairs,
    load_steps,
    sort_by_key,
)

SPLIT_BYTES = 16 * 2**20  # large enough to combine well, small enough to bound the dicts


@dataclass
class Split:
    """The lines that start in a range of a file."""

    path: str
    start: int
    end: int

    def __iter__(self) -> Iterator[Pair]:
        with open(self.path, "rb") as file:
            if self.start:
                file.seek(self.start - 1)
                file.readline()
            first_offset = file.tell()
            data = file.read(max(0, self.end - first_offset))
            if data and not data.endswith(b"\n"):
                data += file.readline()
        lines = data.splitlines()
        offsets = accumulate(map((1).__add__, map(len, lines)), initial=first_offset)
        return zip(offsets, map(bytes.decode, lines), strict=False)


@dataclass
class Stage:
    """The tasks of one step. The last step's tasks return text; all others return pair lists."""

    job: str
    index: int
    is_last: bool
    partition_count: int

    def load_step(self) -> Step:
        return load_steps(self.job)[self.index]

    def format_output(self, pairs: Iterable[Pair]) -> Any:
        return format_pairs(pairs) if self.is_last else list(pairs)

    def run_map_only_task(self, records: Iterable[Pair]) -> Any:
        return self.format_output(self.load_step().map_records(records))

    def run_map_task(self, records: Iterable[Pair]) -> list[bytes]:
        """Return one pickle per partition, which the parent forwards without unpickling."""
        buckets: list[Groups] = [{} for _ in range(self.partition_count)]
        for key, values in self.load_step().group_records(records).items():
            buckets[hash(key) % self.partition_count][key] = values
        return [pickle.dumps(bucket, pickle.HIGHEST_PROTOCOL) for bucket in buckets]

    def run_reduce_task(self, buckets: Sequence[bytes]) -> list[Pair]:
        """Return each key with its output, in key order. Hook output has the key None."""
        groups: Groups = {}
        for bucket in buckets:
            for key, values in pickle.loads(bucket).items():
                if (existing := groups.setdefault(key, values)) is not values:
                    existing += values
        step = self.load_step()
        init_output = self.format_output(step.call_hook("reducer_init"))
        key_outputs = [
            (key, self.format_output(step.reduce_group(key, values)))
            for key, values in sort_by_key(groups.items())
        ]
        final_output = self.format_output(step.call_hook("reducer_final"))
        return (
            [(None, init_output), *key_outputs, (None, final_output)]
            if step.needs_single_reducer
            else key_outputs
        )


def call_with_counters(function: Callable[[Any], Any], argument: Any) -> tuple[Any, Counter[str]]:
    COUNTERS.clear()
    return function(argument), COUNTERS


def run_tasks(pool: Pool, function: Callable[[Any], Any], arguments: Iterable[Any]) -> list[Any]:
    results = []
    for result, counters in pool.imap(partial(call_with_counters, function), arguments):
        results.append(result)
        COUNTERS.update(counters)
    return results


def run_stage(pool: Pool, stage: Stage, inputs: Sequence[Iterable[Pair]]) -> list[Any]:
    if not stage.load_step().reducer:
        return run_tasks(pool, stage.run_map_only_task, inputs)
    reduced = run_tasks(
        pool, stage.run_reduce_task, zip(*run_tasks(pool, stage.run_map_task, inputs), strict=True)
    )
    merged = reduced[0] if len(reduced) == 1 else sort_by_key(chain.from_iterable(reduced))
    return [output for _, output in merged]


def run_job(job: str, path: str, workers: int) -> list[str]:
    size = os.path.getsize(path)
    split_count = workers * (size // (workers * SPLIT_BYTES) + 1)
    inputs: Sequence[Iterable[Pair]] = [
        Split(path, size * n // split_count, size * (n + 1) // split_count)
        for n in range(split_count)
    ]
    steps = load_steps(job)
    with multiprocessing.get_context("fork").Pool(workers) as pool:  # forks share the hash seed
        for index, step in enumerate(steps):
            stage = Stage(
                job, index, step is steps[-1], 1 if step.needs_single_reducer else workers
            )
            outputs = run_stage(pool, stage, inputs)
            if not stage.is_last:
                pairs = list(chain.from_iterable(outputs))
                inputs = [
                    pairs[len(pairs) * n // workers : len(pairs) * (n + 1) // workers]
                    for n in range(workers)
                ]
    return outputs


def main(job: str, path: str, output: str, workers: str, *params: str) -> None:
    gc.disable()  # gc would rescan the growing groups, which contain no reference cycles
    PARAMS.update(param.partition("=")[::2] for param in params)
    with open(output, "w", encoding="utf-8") as file:
        file.writelines(run_job(job, path, int(workers)))
    for name, total in sorted(COUNTERS.items()):
        print(f"{name}\t{total}", file=sys.stderr)


if __name__ == "__main__":
    main(*sys.argv[1:])
