"""Decides when a function moves from the VM to machine code, and when it is recompiled.

Time is measured in dispatches: the VM counts one for each record and for each loop iteration. The
VM calls update_tier() between two records once the count reaches the deadline that the last call
returned. Machine code counts no dispatches, so after a switch the count measures restarted records.
"""

from collections.abc import Callable
from contextlib import nullcontext

from mrfast._native import _core
from mrfast.compiler.codegen.assembler import Assembly
from mrfast.compiler.errors import raise_if_fatal
from mrfast.compiler.ir.graph import ConstantValue, Graph
from mrfast.compiler.ir.types import IMMEDIATE
from mrfast.compiler.jit import cost_model
from mrfast.compiler.jit.profile import Profile, read_profile, widen_profile
from mrfast.compiler.jit.rules.columns import Column
from mrfast.compiler.jit.selection import Assumptions
from mrfast.compiler.jit.trigger import PROFILE_DISPATCHES
from mrfast.compiler.library import are_decimals_exact

NEVER = 2**63
# This interval is about a millisecond of execution.
POLL_DISPATCHES = 1 << 17
MAX_COMPILATIONS = 4
# These constants are in nanoseconds: the minimum saving per dispatch that exceeds the error of the
# cost model, the time to hash a program and load its code, and the time that a restart wastes.
MIN_SAVING = 2.0
CACHE_LOOKUP_TIME = 5e6
RESTART_TIME = 30.0


class TierController:
    """Selects the execution tier of one function. See JitSettings in compiled.py for
    `get_remaining_ratio` and `job_directory`.

    With `is_eager`, the controller compiles at once and after each restart, whatever the cost.
    """

    def __init__(
        self,
        vm: _core.Vm,
        assembly: Assembly,
        get_remaining_ratio: Callable[[], float],
        job_directory: str | None,
        is_eager: bool,
    ) -> None:
        self._vm = vm
        self._assembly = assembly
        self._get_remaining_ratio = get_remaining_ratio
        self._job_directory = job_directory
        self._is_eager = is_eager
        self._constants = [
            ConstantValue(1 << type_bit, header, bits if 1 << type_bit & IMMEDIATE else None)
            for type_bit, header, bits in vm.get_constants()
        ]
        self.graph = Graph(assembly.instructions, assembly.variable_count, self._constants)
        self._installed_profile: Profile | None = None
        self._installed_signature = b""
        self._install_time = 0
        self.compilation_count = 0
        self.cache_hit_count = 0
        # Why the function stays in the VM although machine code is profitable.
        self.failure_reason: str | None = None

    def update_tier(self) -> int:
        """Return the dispatch count at which to call this method again. The VM has a profile."""
        try:
            delay = self._select_tier()
        # The VM gives the same results, so no failure here may fail the job.
        except Exception as error:
            raise_if_fatal(error)
            self.failure_reason = "the JIT failed: " + str(error).strip().rpartition("\n")[2]
            return NEVER
        return self._vm.dispatch_count + (1 if self._is_eager and delay < NEVER else delay)

    def get_assumptions(self, profile: Profile) -> Assumptions:
        *fields, _ = self._vm.column_signature.decode(errors="surrogateescape").split("\0")
        columns = {
            name: Column(position, column_format)
            for position, (name, column_format) in enumerate(
                zip(fields[::2], fields[1::2], strict=True)
            )
        }
        registers = {
            register: columns[value]
            for register, value in enumerate(
                self._assembly.constants, self._assembly.variable_count + 1
            )
            if type(value) is str and value in columns
        }
        return Assumptions(profile, registers if columns else None, are_decimals_exact())

    def _select_tier(self) -> int:
        """Install code if that is profitable. Return the dispatches until the next decision."""
        vm = self._vm
        elapsed = vm.dispatch_count - self._install_time
        profile, frequencies = read_profile(vm, self.graph)
        if self._installed_signature != vm.column_signature:
            self._installed_profile = None  # the installed code reads another schema
        if self._installed_profile:
            profile = widen_profile(self._installed_profile, profile, vm.get_restart_counts())
            if profile == self._installed_profile:
                return elapsed
        assumptions = self.get_assumptions(profile)
        saving = cost_model.estimate_saving(
            self.graph, assumptions, frequencies, vm.lane_record_count > 0
        )
        if self._installed_profile:
            saving = max(saving, 0) + RESTART_TIME
        total_saving = saving * elapsed * self._get_remaining_ratio()
        if self._is_eager:
            total_saving = float("inf")
        elif saving < MIN_SAVING:
            return 16 * elapsed
        if total_saving < CACHE_LOOKUP_TIME:
            return elapsed
        is_profitable = total_saving > cost_model.estimate_compile_time(assumptions)
        return self._obtain_code(assumptions, is_profitable) or elapsed

    def _obtain_code(self, assumptions: Assumptions, is_profitable: bool) -> int | None:
        """Install cached or new code. Return the delay, or None if nothing has changed."""
        from mrfast.compiler.jit.code_cache import open_code_cache
        from mrfast.compiler.jit.code_store import compile_code, compute_cache_key, load_code

        key = compute_cache_key((self._assembly.instructions, self._constants), assumptions)
        with (
            open_code_cache(self._job_directory) as code_cache,
            code_cache.try_lock_entry(key) if code_cache else nullcontext(True) as is_unlocked,
        ):
            code = load_code(code_cache, key)
            if code is None or code.profile == self._installed_profile:
                if not is_unlocked:
                    return POLL_DISPATCHES
                if not is_profitable:
                    return None
                if self.compilation_count == MAX_COMPILATIONS:
                    return NEVER
                code = compile_code(code_cache, key, self.graph, assumptions)
                if code is None:
                    self.failure_reason = "llvmlite cannot be imported"
                    return NEVER
                self.compilation_count += 1
            else:
                self.cache_hit_count += 1
        signature = self._vm.column_signature
        if not self._vm.install_code(code.image, code.reads_columns):
            self.failure_reason = "the system denies executable memory"
            return NEVER
        self._installed_profile, self._installed_signature = code.profile, signature
        self._install_time = self._vm.dispatch_count
        return PROFILE_DISPATCHES // 4
