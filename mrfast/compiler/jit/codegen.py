"""Generates the LLVM module of a specialized graph.

The module has one function, `i32 run(ptr frame)`. It runs the current record, and for a mapper the
following records until the VM has to flush or commit. Each variable is a pair of stack slots, which
LLVM promotes to machine registers and, where the type is known, folds to the payload alone. A
failed guard returns its instruction's index, and the VM restarts the record, so no state is
reconstructed. csrc/vm/jit/runtime.h has the other return values.
"""

from mrfast.compiler.ir import types
from mrfast.compiler.ir.graph import Instruction
from mrfast.compiler.ir.types import Type
from mrfast.compiler.jit.builder import (
    LAYOUT,
    METADATA,
    NONE_VALUE,
    VALUE_BYTES,
    Builder,
    Value,
    make_scalar,
)
from mrfast.compiler.jit.passes import Specialization, is_control
from mrfast.compiler.jit.rules.columns import load_cell
from mrfast.compiler.jit.rules.output import emit_heartbeat
from mrfast.compiler.jit.selection import Selection, Variant

# The types whose header holds nothing but the tag.
_TAG_ONLY_TYPES = types.IMMEDIATE & ~types.DECIMAL
# These instructions show that a slow record is not stalled.
_PROGRESS_OPCODES = ("vm.count", "vm.progress", "vm.emit", "vm.emit_copy")


def generate_module(specialization: Specialization) -> str:
    return _FunctionGenerator(specialization).generate_module()


class _FunctionGenerator:
    def __init__(self, specialization: Specialization) -> None:
        self._specialization = specialization
        self._graph = specialization.graph
        self._has_columns = specialization.assumptions.columns is not None
        self._builder = Builder()
        self._used_variables: set[int] = set()
        self._restart_indexes: set[int] = set()

    def generate_module(self) -> str:
        builder = self._builder
        self._emit_prologue()
        for index in sorted(self._specialization.selections):
            builder.start_block(f"i{index}")
            self._emit_instruction(self._graph.instructions[index])
        self._emit_exits()
        # A slot starts as None: a rule can leave an output unwritten that a handler call spills.
        slots = (
            f"%{word}{register} = alloca i64\nstore i64 0, ptr %{word}{register}"
            for register in sorted(self._used_variables)
            for word in ("header", "bits")
        )
        return "\n".join(
            [
                "define i32 @run(ptr %frame) #0 {",
                "entry:",
                *slots,
                *builder.lines,
                "}",
                # Loops must not become calls of memset or memcpy, which nothing would link.
                'attributes #0 = { nounwind "no-builtins" "no-jump-tables"="true" }',
                *builder.declarations,
                *METADATA,
            ]
        )

    def _emit_prologue(self) -> None:
        builder = self._builder
        for name in ("state", "registers"):
            builder.append_line(
                f"%{name} = getelementptr i8, ptr {builder.load_frame(name)}, i64 0"
            )
        for name in ("budget", "row"):
            builder.append_line(f"%{name} = alloca i64")
            initial_value = builder.load("i64", "%frame", LAYOUT[f"frame.{name}"], "state")
            builder.append_line(f"store i64 {initial_value}, ptr %{name}")
        if not self._has_columns:
            for register in (0, 1):
                self._reload_variable(register)
        builder.jump("record")
        builder.start_block("record")
        if self._has_columns:
            row = builder.emit_instruction("load i64, ptr %row")
            key = builder.emit_binary("add", builder.load_frame("first_key", "i64"), row)
            self._write_variable(0, make_scalar(types.INT, key))
            self._write_variable(1, make_scalar(types.DICT, 0))
        for register in sorted(self._graph.blocks[0].live_in - {0, 1}):
            self._write_variable(register, NONE_VALUE)
        builder.jump("i0")

    def _emit_exits(self) -> None:
        builder = self._builder
        exits = {f"restart{index}": index for index in sorted(self._restart_indexes)}
        exits |= {"fallback": LAYOUT["exit.fallback"], "finished": LAYOUT["exit.finished"]}
        for label, exit_code in exits.items():
            builder.start_block(label)
            # This empty statement keeps the blocks distinct. LLVM would otherwise load each exit
            # code into a register before its guard, inside the loop.
            builder.append_line(f'call void asm sideeffect "", "i"(i32 {exit_code})')
            for name in ("budget", "row") if label == "finished" else ("row",):
                final_value = builder.emit_instruction(f"load i64, ptr %{name}")
                builder.store("i64", final_value, "%frame", LAYOUT[f"frame.{name}"], "state")
            builder.append_line(f"ret i32 {exit_code}")

    def _read_register(self, register: int, register_type: Type) -> Value:
        builder = self._builder
        if constant := self._graph.constants.get(register):
            if constant.bits is not None:
                return Value(constant.type, constant.header, constant.bits)
            address = builder.load("i64", "%registers", register * VALUE_BYTES + 8, "constant")
            return Value(constant.type, constant.header, address)
        self._used_variables.add(register)
        bits = builder.emit_instruction(f"load i64, ptr %bits{register}")
        if register_type.bit_count() == 1 and register_type & _TAG_ONLY_TYPES:
            return make_scalar(register_type, bits)
        return Value(
            register_type, builder.emit_instruction(f"load i64, ptr %header{register}"), bits
        )

    def _write_variable(self, register: int, value: Value) -> None:
        self._used_variables.add(register)
        self._builder.append_line(f"store i64 {value.header}, ptr %header{register}")
        self._builder.append_line(f"store i64 {value.bits}, ptr %bits{register}")

    def _spill_variable(self, register: int) -> None:
        """Copy a variable to the VM's register file, where handlers read it."""
        value = self._read_register(register, types.UNKNOWN)
        self._builder.store_value(value, "%registers", register, "register")

    def _reload_variable(self, register: int) -> None:
        self._write_variable(register, self._builder.load_value("%registers", register, "register"))

    def _emit_instruction(self, instruction: Instruction) -> None:
        builder, index = self._builder, instruction.index
        selection = self._specialization.selections[index]
        builder.instruction_index = index
        if instruction.target is not None and instruction.target <= index:
            budget = builder.emit_binary(
                "sub", builder.emit_instruction("load i64, ptr %budget"), 1
            )
            builder.append_line(f"store i64 {budget}, ptr %budget")
        if is_control(instruction):
            self._emit_control(instruction)
            return
        for variant in selection.variants:
            builder.failure_label = next_variant = builder.create_label()
            self._emit_variant(instruction, selection, variant)
            builder.start_block(next_variant)
        if not selection.has_call:
            builder.jump(self._get_restart_label(instruction))
        elif selection.column is None:
            self._emit_handler_call(instruction)
        else:
            builder.failure_label = self._get_restart_label(instruction)
            self._write_variable(instruction.out, load_cell(builder, selection.column))
            builder.jump(f"i{instruction.next}")

    def _get_restart_label(self, instruction: Instruction) -> str:
        self._restart_indexes.add(instruction.index)
        return f"restart{instruction.index}"

    def _emit_variant(
        self, instruction: Instruction, selection: Selection, variant: Variant
    ) -> None:
        builder = self._builder
        operands = []
        for register, static_type, guarded_type in zip(
            instruction.operands, selection.operand_types, variant.operand_types, strict=True
        ):
            if guarded_type != static_type:
                value = self._read_register(register, static_type)
                builder.emit_guard(builder.test_type(value, guarded_type))
            operands.append(self._read_register(register, guarded_type))
        target, following = f"i{instruction.target}", f"i{instruction.next}"
        on_true, on_false = (target, following) if instruction.jump_when else (following, target)
        builder.exhausted_label = on_false
        emitted = variant.rule.emit(builder, *operands)
        result, *outputs = emitted if variant.rule.outputs else (emitted,)
        for register, value in zip(instruction.output_operands, outputs, strict=False):
            if value is not None:
                self._write_variable(register, value)
        if instruction.is_test:
            builder.branch(builder.compare("ne", result.bits, 0), on_true, on_false)
        else:
            self._write_variable(instruction.out, result)
            builder.jump(following if instruction.target is None else on_true)

    def _emit_handler_call(self, instruction: Instruction) -> None:
        builder, select_variables = self._builder, self._graph.select_variables
        if instruction.opcode.name in _PROGRESS_OPCODES:
            emit_heartbeat(builder)
        # The garbage collector updates the register file, so all live variables pass through it.
        roots = sorted(self._specialization.live_across.get(instruction.index, ()))
        for register in select_variables([*instruction.uses, *roots]):
            self._spill_variable(register)
        outcome = builder.call_helper("call_handler", instruction.index * LAYOUT["stub_bytes"])
        for register in select_variables([*instruction.modified_inputs, *roots]):
            self._reload_variable(register)
        for name, definitions in (
            ("next", instruction.definitions),
            ("target", instruction.definitions),
            ("slow_path", ()),
            ("exception_handler", ()),
        ):
            if (successor := getattr(instruction, name)) is not None:
                other_outcome = builder.create_label()
                is_outcome = builder.compare("eq", outcome, LAYOUT[f"outcome.{name}"])
                is_last_success = name == ("next" if instruction.target is None else "target")
                builder.emit_exit_check(is_outcome, other_outcome, is_rare=is_last_success)
                for register in select_variables(definitions):
                    self._reload_variable(register)
                builder.jump(f"i{successor}")
                builder.start_block(other_outcome)
        builder.jump("fallback")

    def _emit_control(self, instruction: Instruction) -> None:
        name = instruction.opcode.name
        if name == "vm.end_record":
            self._emit_next_record()
        else:
            labels = {"vm.fallback": "fallback", "vm.end_group": "finished"}
            self._builder.jump(labels.get(name, f"i{instruction.target}"))

    def _emit_next_record(self) -> None:
        """Continue with the next record, as `end_record` in csrc/vm/ops/control.cpp does."""
        builder = self._builder
        next_pair = builder.load_state("next_pair")
        arena_next, arena_start = (
            builder.to_address(builder.load_state(name)) for name in ("arena_next", "arena_start")
        )
        arena_bytes = builder.emit_binary(
            "add",
            builder.emit_binary("sub", arena_next, arena_start),
            builder.load_state("arena_earlier_bytes", "i64"),
        )
        self._emit_finish_check(
            builder.emit_binary("icmp eq", builder.load_state("has_side_effects", "i8"), 0, "i8"),
            builder.emit_binary("icmp ult", next_pair, builder.load_state("batch_end"), "ptr"),
            builder.compare("ult", arena_bytes, LAYOUT["batch_arena_bytes"]),
            builder.compare("sgt", builder.emit_instruction("load i64, ptr %budget"), 0),
        )
        if self._has_columns:
            row = builder.emit_binary("add", builder.emit_instruction("load i64, ptr %row"), 1)
            self._emit_finish_check(
                builder.compare("ult", row, builder.load_frame("row_end", "i64"))
            )
            builder.append_line(f"store i64 {row}, ptr %row")
        else:
            self._emit_load_record()
        builder.store_state("record_pairs", next_pair)
        builder.jump("record")

    def _emit_load_record(self) -> None:
        builder = self._builder
        record = builder.offset_pointer(builder.load_state("record"), 2 * VALUE_BYTES)
        self._emit_finish_check(
            builder.emit_binary("icmp ne", record, builder.load_state("records_end"), "ptr")
        )
        key, value = (builder.load_value(record, index) for index in (0, 1))
        value_tag = builder.cast("trunc", value.header, "i64", "i8")
        self._emit_finish_check(
            builder.test_type(key, types.PRIMITIVE),
            builder.emit_binary(
                "icmp ult", value_tag, builder.load_state("uncopied_tags", "i8"), "i8"
            ),
        )
        builder.store_state("record", record)
        self._write_variable(0, key)
        self._write_variable(1, value)

    def _emit_finish_check(self, *conditions: str | int) -> None:
        for condition in conditions:
            self._builder.emit_exit_check(condition, "finished")
