"""Extends the merge driver for map tasks that are still running, and for runs that are lost.

A merge may read some runs of a map but not its other runs, so the loss of the merged run can
invalidate the adjacent maps too.
"""

from bisect import bisect_left
from itertools import chain, groupby
from typing import NamedTuple

from mrfast.tasks.merge_driver import Merge, MergeDriver, Segment, count_readers, list_runs


class LostOutput(NamedTuple):
    failed_map: int  # the first map whose pairs were in the lost file
    maps: range  # the maps that must run again
    merges: set[int]  # the finished and unfinished merges that contain pairs of `maps`


class MapOutputTracker(MergeDriver):
    def add_pending_map(self, map_number: int) -> None:
        """Insert a placeholder, so that no merge spans the runs that this map will write."""
        position = map_number, 0
        self._segments.insert(self._find_index(position), Segment(position, map_number))

    def plan_early_merge(self) -> Merge | None:
        """Return a merge that is certain to be needed, to run in a slot that the maps leave idle.

        The merge reads only unmerged runs, so that no record is merged repeatedly.
        """
        surplus = count_readers(self.runs) + len(self._merge_inputs) - self._fan_in
        if surplus <= 0:
            return None
        for is_unmerged, group in groupby(self._segments, _is_unmerged_run):
            if is_unmerged and len(segments := list(group)) > 1:
                run_count = len(self._group_runs(list_runs(segments), surplus)[0])
                return self._start_merge(segments[:run_count])
        return None

    def drop_lost_file(self, path: bytes) -> LostOutput:
        """Drop the runs in the file `path`, and all other runs that share a map with them."""
        segments = self._segments
        failed_map = min(
            segment.first[0]
            for segment in chain(segments, *self._merge_inputs.values())
            if segment.run and segment.run.path == path
        )
        start = bisect_left(segments, failed_map, key=lambda segment: segment.last_map)
        while start > 0 and segments[start - 1].last_map == segments[start].first[0]:
            start -= 1
        end = self._find_index((failed_map + 1, 0))
        while end < len(segments) and segments[end].first[0] == segments[end - 1].last_map:
            end += 1
        maps = range(segments[start].first[0], segments[end - 1].last_map + 1)
        merges = {number for number, first in enumerate(self._merge_positions) if first[0] in maps}
        self._release_segments(segments[start:end])
        del segments[start:end]
        for number in merges:
            self._release_segments(self._merge_inputs.pop(number, ()))
        return LostOutput(failed_map, maps, merges)


def _is_unmerged_run(segment: Segment) -> bool:
    return segment.run is not None and not segment.merge_depth
