"""Selects the code for one instruction from its static types and its profile."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from mrfast.compiler.ir import types
from mrfast.compiler.ir.graph import Instruction
from mrfast.compiler.ir.types import Type
from mrfast.compiler.jit import rules  # noqa: F401 (registers the rules)
from mrfast.compiler.jit.profile import Profile, Sample
from mrfast.compiler.jit.rules.base import RULES, Rule
from mrfast.compiler.jit.rules.columns import Column, create_column_rules, may_have_cells

FIELD_OPCODES = ("vm.field", ".get")
# The code generator implements these opcodes without a rule.
CONTROL_OPCODES = ("vm.jump", "vm.fallback", "vm.end_record", "vm.end_group")


class Variant(NamedTuple):
    """A rule, with the types that its guards establish for the operands."""

    rule: Rule
    operand_types: tuple[Type, ...]

    @property
    def result_type(self) -> Type:
        return self.rule.result or self.operand_types[0]

    def get_output_type(self, output_index: int) -> Type:
        """Return the type that an output operand receives, or 0 if it keeps its value."""
        outputs = self.rule.outputs
        return outputs[min(output_index, len(outputs) - 1)] if outputs else 0


class Selection(NamedTuple):
    """The code for one instruction.

    The variants are tried in order. After the last variant, the VM's handler is called if
    `has_call`, and otherwise the record restarts in the VM. For a `column`, the call is a load of
    its cell.
    """

    operand_types: tuple[Type, ...]
    variants: tuple[Variant, ...] = ()
    has_call: bool = False
    column: Column | None = None


class Assumptions(NamedTuple):
    """The facts on which machine code depends, apart from the program itself.

    `columns` is None if the mapper receives materialized records. Otherwise `columns` has the
    column for each constant register that holds a column's name.
    """

    profile: Profile
    columns: Mapping[int, Column] | None = None
    are_decimals_exact: bool = False


class RowEscapeError(Exception):
    """The mapper uses its row other than to read a column with a constant name."""


def select_code(
    instruction: Instruction, operand_types: tuple[Type, ...], assumptions: Assumptions
) -> Selection:
    samples = assumptions.profile.samples.get(instruction.index, frozenset())
    is_unstable = instruction.index in assumptions.profile.unstable
    if any(entry & types.ROW and entry != types.ROW for entry in operand_types):
        # No guard can distinguish the row, which has no dict in memory, from a real dict.
        return _select_row_escape(operand_types, bool(samples) or is_unstable)
    if instruction.opcode.name in FIELD_OPCODES and operand_types[0] == types.ROW:
        return _select_column_read(instruction, operand_types, samples, is_unstable, assumptions)

    candidates = _list_variants(RULES.get(instruction.opcode.name, ()), operand_types)
    if not assumptions.are_decimals_exact:
        candidates = [variant for variant in candidates if variant.rule.result != types.DECIMAL]
    input_count = instruction.opcode.first_output
    samples = frozenset(
        sample
        for sample in samples
        if all(map(types.refine_observed_type, sample.operands[:input_count], operand_types))
    )
    if not samples:
        # Code that never ran is compiled only if it needs no speculation.
        unguarded = (variant for variant in candidates if variant.operand_types == operand_types)
        return Selection(operand_types, tuple(unguarded)[:1], is_unstable)

    selected, has_call = set(), is_unstable
    for sample in samples:
        variant = next((entry for entry in candidates if _accepts_sample(entry, sample)), None)
        if variant is None or (sample.has_failed and not variant.rule.covers_slow_path):
            has_call = True
        if variant is not None:
            selected.add(variant)
    variants = [variant for variant in candidates if variant in selected]
    necessary = (
        variant
        for index, variant in enumerate(variants)
        if not any(_subsumes_variant(wider, variant) for wider in variants[index + 1 :])
    )
    return Selection(operand_types, tuple(necessary), has_call)


def _list_variants(opcode_rules: Iterable[Rule], operand_types: Sequence[Type]) -> list[Variant]:
    """Return the rules that can apply to operands of `operand_types`."""
    variants = []
    for rule in opcode_rules:
        if (parameters := rule.get_parameter_types(len(operand_types))) is not None:
            guarded_types = tuple(map(int.__and__, parameters, operand_types))
            if all(guarded_types):
                variants.append(Variant(rule, guarded_types))
    return variants


def _accepts_sample(variant: Variant, sample: Sample) -> bool:
    parameters = variant.rule.get_parameter_types(len(variant.operand_types)) or ()
    return all(
        parameter == types.ANY or types.refine_observed_type(observed, guarded_type)
        # A sample omits the operands that the instruction only writes.
        for parameter, guarded_type, observed in zip(
            parameters, variant.operand_types, sample.operands, strict=False
        )
    )


def _subsumes_variant(wider: Variant, variant: Variant) -> bool:
    return all(map(types.is_subtype, variant.operand_types, wider.operand_types))


def _select_row_escape(operand_types: tuple[Type, ...], has_run: bool) -> Selection:
    """Return a restart for an instruction that needs the row's dict but has never run."""
    if has_run:
        raise RowEscapeError
    return Selection(operand_types)


def _select_column_read(
    instruction: Instruction,
    operand_types: tuple[Type, ...],
    samples: frozenset[Sample],
    is_unstable: bool,
    assumptions: Assumptions,
) -> Selection:
    column = (assumptions.columns or {}).get(instruction.operands[1])
    observed = 0
    for sample in samples:
        observed |= sample.result
    if column is None:
        return _select_row_escape(operand_types, bool(samples) or is_unstable)
    variants = _list_variants(create_column_rules(column, observed), operand_types)
    has_call = is_unstable or may_have_cells(column)
    return Selection(operand_types, tuple(variants), has_call, column)
