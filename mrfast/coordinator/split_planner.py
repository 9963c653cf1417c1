"""Assigns input to map tasks. The tasks of a stream are planned while earlier maps run.

Between two polls of its tasks, the coordinator writes a stream's chunks to temporary files. An idle
worker receives the pending chunks, which are removed when its task has succeeded. If too many
chunks are pending, the coordinator stops reading the stream.
"""

import os
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from mrfast.formats.base import Chunk, Chunking, Split
from mrfast.formats.input.packed_lists import create_split_list, get_total_size
from mrfast.planner.task_planning import MIN_TASK_BYTES, SplitPolicy, group_splits
from mrfast.tasks.memory_budget import MIB, MemoryBudget

# Each task writes every distinct key again, so tasks grow with the stream between these sizes.
MIN_STREAM_TASK_BYTES = 8 * MIB
MAX_STREAM_TASK_BYTES = 96 * MIB
# A wave of tasks reads this many times the bytes of all earlier waves.
GROWTH_FACTOR = 4
# Each chunk is a file, and its path is serialized with its task.
MAX_PENDING_CHUNKS = 1024


class MapInput(NamedTuple):
    splits: Sequence[Split]
    input_name: str | None = None


class SplitPlanner:
    """Yields the input of each map task in input order, or None if the next input is not ready."""

    def __init__(
        self,
        inputs: Sequence[MapInput],
        policy: SplitPolicy,
        budget: MemoryBudget,
        split_size: int | None,
        chunk_directory: str,
    ) -> None:
        self._inputs = inputs
        self._policy = policy
        self._budget = budget
        self._split_size = split_size
        self._chunk_directory = chunk_directory
        self._task_count = 0
        # The chunks of each unfinished task. Tasks that share chunks share the list object.
        self._unfinished: dict[int, list[Chunk]] = {}
        # This total may be an estimate.
        self.input_bytes = sum(get_total_size(item.splits) for item in inputs)
        self.consumed_tasks: set[int] = set()  # the finished tasks of streams, which cannot rerun
        self.has_local_work = False  # whether more chunks can be written without waiting for a task

    def complete_task(self, task_number: int) -> None:
        if chunks := self._unfinished.pop(task_number, []):
            self.consumed_tasks.add(task_number)
        if chunks and not any(other is chunks for other in self._unfinished.values()):
            for chunk in chunks:
                os.unlink(chunk.path)

    def __iter__(self) -> Iterator[MapInput | None]:
        for splits, input_name in self._inputs:
            if splits and not any(map(self._is_chunked, splits)):  # avoids packing the list again
                yield from self._plan_split_tasks(splits, input_name)
                continue
            for is_chunked, group in groupby(splits, self._is_chunked):
                if is_chunked:
                    for split in group:
                        yield from self._plan_stream_tasks(split, input_name)
                else:
                    direct_splits = create_split_list(splits)
                    direct_splits.extend(group)
                    yield from self._plan_split_tasks(direct_splits, input_name)
        self.has_local_work = False
        if not self._task_count:
            yield MapInput([], self._inputs[0].input_name)

    def _is_chunked(self, split: Split) -> bool:
        if split.chunking is not Chunking.OPTIONAL or self._policy.has_task_per_file:
            return split.chunking is Chunking.REQUIRED
        if self._split_size is not None and self._split_size < MIN_TASK_BYTES:
            return split.size > self._split_size
        # Tasks decompress in parallel, but the coordinator decompresses one file at a time. The
        # coordinator therefore reads only the files that would leave the other workers idle for a
        # long time.
        total, worker_count = self.input_bytes, self._budget.worker_count
        return split.size > max(MIN_TASK_BYTES, 1.5 * total / worker_count, total / 8)

    def _plan_split_tasks(
        self, splits: Sequence[Split], input_name: str | None
    ) -> Iterator[MapInput]:
        groups = _list_predefined_tasks(splits) or self._policy.group_splits(
            splits, self._budget, self._split_size
        )
        return self._register_tasks(groups, input_name, [])

    def _plan_chunk_tasks(
        self, chunks: list[Chunk], input_name: str | None, task_count: int
    ) -> Iterator[MapInput]:
        splits = [chunk.split for chunk in chunks]
        groups = _list_predefined_tasks(splits) or group_splits(
            splits, task_count, self._split_size, self._budget.max_split_size, min_task_size=1
        )
        return self._register_tasks(groups, input_name, chunks)

    def _register_tasks(
        self, groups: Iterable[Sequence[Split]], input_name: str | None, chunks: list[Chunk]
    ) -> Iterator[MapInput]:
        for splits in groups:
            self._unfinished[self._task_count] = chunks
            self._task_count += 1
            yield MapInput(splits, input_name)

    def _plan_stream_tasks(self, split: Split, input_name: str | None) -> Iterator[MapInput | None]:
        worker_count = self._budget.worker_count
        pending: list[Chunk] = []
        pending_bytes = assigned_bytes = 0
        for chunk in split.write_chunks(self._chunk_directory, worker_count):
            if chunk is not None:
                pending.append(chunk)
                pending_bytes += chunk.split.size
            task_size = self._split_size or min(
                max(GROWTH_FACTOR * assigned_bytes // worker_count, MIN_STREAM_TASK_BYTES),
                MAX_STREAM_TASK_BYTES,
            )
            while pending_bytes >= task_size or len(pending) >= MAX_PENDING_CHUNKS:
                if len(self._unfinished) < worker_count:
                    task_count = max(1, min(worker_count, pending_bytes // task_size))
                    yield from self._plan_chunk_tasks(pending, input_name, task_count)
                    pending, pending_bytes, assigned_bytes = [], 0, assigned_bytes + pending_bytes
                elif (
                    pending_bytes < worker_count * MAX_STREAM_TASK_BYTES
                    and len(pending) < MAX_PENDING_CHUNKS
                ):
                    break
                else:
                    self.has_local_work = False
                    yield None
            self.has_local_work = True
            yield None
        if pending:
            yield from self._plan_chunk_tasks(pending, input_name, worker_count)


def _list_predefined_tasks(splits: Sequence[Split]) -> Sequence[Sequence[Split]]:
    """Return the tasks that the input format prescribes, if any."""
    return [[task_split] for split in splits for task_split in split.get_task_splits() or ()]
