"""The operand types that the VM has observed, on which machine code speculates."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from mrfast._native import _core
from mrfast.compiler.ir.graph import Graph
from mrfast.compiler.ir.types import Type

# A guard is removed if it causes at least this fraction of all restarts.
MIN_RESTART_FRACTION = 0.05


class Sample(NamedTuple):
    """One distinct execution of an instruction.

    `result` is 0 if the instruction stored no result.
    """

    operands: tuple[Type, ...]
    result: Type
    has_failed: bool


class Profile(NamedTuple):
    """The observed types of a program. `samples` is keyed by instruction index; an instruction that
    never ran has no entry.

    `unstable` has the instructions whose guards fail for reasons that the samples do not show.
    """

    samples: Mapping[int, frozenset[Sample]] = {}
    unstable: frozenset[int] = frozenset()


def read_profile(vm: _core.Vm, graph: Graph) -> tuple[Profile, dict[int, float]]:
    """Return the VM's profile, and the executions of each instruction per dispatch."""
    samples: dict[int, frozenset[Sample]] = {}
    unstable, frequencies = set(), {}
    for index, encoded_samples, is_truncated, frequency in vm.get_profile():
        samples[index] = frozenset(map(_decode_sample, encoded_samples))
        frequencies[index] = frequency
        if is_truncated:
            unstable.add(index)
    for index in sorted(samples, reverse=True):
        instruction = graph.instructions[index]
        if instruction.slow_path is not None and instruction.slow_path in samples:
            overload = graph.instructions[instruction.slow_path]
            if overload.opcode.name == instruction.opcode.name:
                samples[index] = _adopt_overload_results(samples[index], samples[overload.index])
    return Profile(samples, frozenset(unstable)), frequencies


def _adopt_overload_results(
    samples: frozenset[Sample], overload_samples: frozenset[Sample]
) -> frozenset[Sample]:
    """Replace each failure that only passed the operands on to the opcode's next overload."""
    forwarded = {sample.operands for sample in overload_samples}
    return overload_samples.union(
        sample for sample in samples if not (sample.has_failed and sample.operands in forwarded)
    )


def _decode_sample(encoded: bytes) -> Sample:
    """Decode the format of csrc/vm/jit/profiler.h."""
    *operand_bits, result_bit = encoded
    result = 1 << result_bit if result_bit < _core.NO_RESULT else 0
    return Sample(tuple(1 << bit for bit in operand_bits), result, result_bit > _core.NO_RESULT)


def merge_profiles(first: Profile, second: Profile) -> Profile:
    empty: frozenset[Sample] = frozenset()
    samples = {
        index: first.samples.get(index, empty) | second.samples.get(index, empty)
        for index in sorted({*first.samples, *second.samples})
    }
    return Profile(samples, first.unstable | second.unstable)


def widen_profile(
    compiled: Profile, observed: Profile, restart_counts: Mapping[int, int]
) -> Profile:
    """Return the profile for replacing code that was compiled for `compiled`.

    `restart_counts` has the number of failed guards for each instruction. If new samples explain an
    instruction's failures, the instruction keeps its guards.
    """
    merged = merge_profiles(compiled, observed)
    min_count = MIN_RESTART_FRACTION * sum(restart_counts.values())
    unexplained = {
        index
        for index, count in restart_counts.items()
        if count >= min_count and merged.samples.get(index) == compiled.samples.get(index)
    }
    return merged._replace(unstable=merged.unstable | unexplained)


def encode_profile(profile: Profile) -> Any:
    """Return `profile` as values that `marshal` accepts."""
    samples = {index: list(map(tuple, entries)) for index, entries in profile.samples.items()}
    return samples, profile.unstable


def decode_profile(
    samples: Mapping[int, Iterable[tuple[tuple[Type, ...], Type, bool]]], unstable: frozenset[int]
) -> Profile:
    decoded = {index: frozenset(map(Sample._make, entries)) for index, entries in samples.items()}
    return Profile(decoded, unstable)
