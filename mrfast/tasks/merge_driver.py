"""Plans the merge passes that reduce a sequence of sorted runs to the fan-in of one merge.

    maps        0         1         2         3
    segments   [r][r]    [r][  merging  ][r] [ unfinished map ]

Only adjacent runs merge, which keeps each key's values in input order. The caller executes the
merges: the coordinator as tasks, and a SortingCollector in its own process.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

from mrfast import storage
from mrfast._native.callbacks.runs import Run
from mrfast.tasks.memory_budget import READER_BYTES, divide_rounding_up

Position = tuple[int, int]  # a map's number, and the index of a run among those of that map
Merge = tuple[int, Sequence[Run]]  # a merge's number and its input runs


class Segment(NamedTuple):
    first: Position
    last_map: int
    run: Run | None = None  # None until the map or merge that writes the run has finished
    merge_depth: int = 0  # the maximum number of merges that any of its records has passed through


class MergeDriver:
    """Owns the files of the runs, and removes each file when all of its runs have been merged."""

    def __init__(self, fan_in: int, worker_count: int) -> None:
        self._fan_in = fan_in
        self._worker_count = worker_count
        self._segments: list[Segment] = []
        self._merge_positions: list[Position] = []  # indexed by merge number
        self._merge_inputs: dict[int, Sequence[Segment]] = {}  # the inputs of the unfinished merges
        self._reference_counts: Counter[bytes] = Counter()  # keyed by path

    @property
    def runs(self) -> list[Run]:
        return list_runs(self._segments)

    @property
    def pass_count(self) -> int:
        return max((segment.merge_depth for segment in self._segments), default=0)

    def add_map_output(self, map_number: int, runs: Sequence[Run]) -> None:
        """Insert `runs`, replacing the map's placeholder segment if there is one."""
        start, end = self._find_index((map_number, 0)), self._find_index((map_number + 1, 0))
        self._segments[start:end] = [
            Segment((map_number, index), map_number, run) for index, run in enumerate(runs)
        ]
        self._reference_counts.update(run.path for run in runs)

    def plan_merge_pass(self) -> list[Merge]:
        """Return the next merges, or [] if one merge can read all runs. No merge may be pending."""
        runs = self.runs
        surplus = count_readers(runs) - self._fan_in
        if surplus <= 0 or len(runs) <= 2:
            return []
        segments = iter(self._segments.copy())
        groups = ([next(segments) for _ in group] for group in self._group_runs(runs, surplus))
        return [self._start_merge(group) for group in groups if len(group) > 1]

    def complete_merge(self, merge_number: int, run: Run) -> None:
        index = self._find_index(self._merge_positions[merge_number])
        self._segments[index] = self._segments[index]._replace(run=run)
        self._reference_counts[run.path] += 1
        self._release_segments(self._merge_inputs.pop(merge_number))

    def remove_files(self) -> None:
        self._release_segments(self._segments)

    def _group_runs(self, runs: Sequence[Run], surplus: int) -> list[list[Run]]:
        """Group adjacent `runs`, merging only as many as it takes to remove `surplus` readers."""
        max_readers = min(self._fan_in, divide_rounding_up(surplus, self._worker_count) + 1)
        groups: list[list[Run]] = []
        group_readers = 0
        for run in runs:
            readers = _count_run_readers(run)
            if (
                groups
                and surplus > 0
                and (len(groups[-1]) == 1 or group_readers + readers <= max_readers)
            ):
                surplus -= min(readers, _count_run_readers(groups[-1][0]))
                groups[-1].append(run)
                group_readers += readers
            else:
                groups.append([run])
                group_readers = readers
        return groups

    def _find_index(self, position: Position) -> int:
        return bisect_left(self._segments, position, key=lambda segment: segment.first)

    def _start_merge(self, inputs: Sequence[Segment]) -> Merge:
        first, number = inputs[0].first, len(self._merge_positions)
        depth = 1 + max(segment.merge_depth for segment in inputs)
        index = self._find_index(first)
        placeholder = Segment(first, inputs[-1].last_map, None, depth)
        self._segments[index : index + len(inputs)] = [placeholder]
        self._merge_positions.append(first)
        self._merge_inputs[number] = inputs
        return number, list_runs(inputs)

    def _release_segments(self, segments: Sequence[Segment]) -> None:
        for run in list_runs(segments):
            self._reference_counts[run.path] -= 1
            if not self._reference_counts[run.path]:
                with suppress(FileNotFoundError):
                    storage.remove_temporary_file(run.path)


def list_runs(segments: Iterable[Segment]) -> list[Run]:
    return [segment.run for segment in segments if segment.run]


def count_readers(runs: Iterable[Run]) -> int:
    """Return the memory that a merge of `runs` needs, in units of READER_BYTES."""
    return sum(map(_count_run_readers, runs))


def _count_run_readers(run: Run) -> int:
    return max(1, divide_rounding_up(run.max_block_bytes, READER_BYTES))
