"""Starts the profiler, and decides whether importing the rest of the JIT can be amortized.

That import takes about 10 ms in each worker, which a job that gains little should not pay.
"""

from mrfast._native import _core

# About a millisecond of execution.
PROFILE_DISPATCHES = 1 << 16
# In nanoseconds: the saving of an inlined instruction, which is lower against vectorized execution.
INLINE_SAVING, VECTORIZED_INLINE_SAVING = 2.5, 0.5
# Reading columns in place saves converting each cell, and building and searching the row's dict.
SAVING_PER_COLUMN = 8.0
# Since the bound assumes that every instruction is inlined, it must be several times the import.
MIN_SAVING_BOUND = 60e6


class JitTrigger:
    def __init__(self, vm: _core.Vm) -> None:
        self._vm = vm
        self._profile_end = vm.dispatch_count + PROFILE_DISPATCHES
        vm.start_profiling()

    def get_next_check(self, remaining_ratio: float) -> int | None:
        """Return the dispatch count at which to ask again, or None once the JIT may pay off."""
        vm = self._vm
        if vm.dispatch_count < self._profile_end:
            return self._profile_end
        saving = VECTORIZED_INLINE_SAVING if vm.lane_record_count else INLINE_SAVING
        saving *= sum(frequency for *_, frequency in vm.get_profile())
        saving += SAVING_PER_COLUMN * (vm.column_signature.count(0) // 2)
        if saving * vm.dispatch_count * remaining_ratio < MIN_SAVING_BOUND:
            return 2 * vm.dispatch_count
        return None
