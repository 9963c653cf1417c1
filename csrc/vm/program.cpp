#include "vm/program.h"

namespace mrfast::vm {
namespace {

const Instruction* run_slow_path(const Instruction* instruction, Context& context) {
  return instruction->slow_path == nullptr
             ? nullptr
             : instruction->slow_path->handler(instruction->slow_path, context);
}

}  // namespace

Program::Program(std::span<const InstructionSpec> specs, size_t variable_count,
                 std::span<const Value> constants, CPythonRuntime& python)
    : variable_count_(variable_count), registers_(variable_count), instructions_(specs.size()) {
  registers_.insert(registers_.end(), constants.begin(), constants.end());
  size_t operand_count = 0;
  for (const InstructionSpec& spec : specs) operand_count += spec.operands.size();
  operands_.reserve(operand_count);  // must not reallocate: instructions point into it
  for (size_t index = 0; index < specs.size(); ++index) {
    link_instruction(specs[index], instructions_[index], python);
  }
}

void Program::link_instruction(const InstructionSpec& spec, Instruction& instruction,
                               CPythonRuntime& python) {
  const auto get_instruction = [this](int index) {
    return index < 0 ? nullptr : &instructions_.at(index);
  };
  const Builtin& builtin = BuiltinTable::get_entries().at(spec.builtin_index);
  const bool is_branch = spec.target >= 0 && builtin.branch_handler != nullptr;
  instruction = {
      .handler = is_branch ? builtin.branch_handler : builtin.handler,
      .out = &registers_.at(spec.out),
      .operands = operands_.data() + operands_.size(),
      .operand_count = static_cast<uint32_t>(spec.operands.size()),
      .jump_when = spec.jump_when,
      .target = get_instruction(spec.target),
      .slow_path = get_instruction(spec.slow_path),
      .exception_handler = get_instruction(spec.exception_handler),
  };
  std::vector<const Value*> constants;
  for (const size_t operand : spec.operands) {
    operands_.push_back(&registers_.at(operand));
    constants.push_back(operand >= variable_count_ ? operands_.back() : nullptr);
  }
  LaneHandler lane_handler = is_branch ? builtin.lane_branch_handler : builtin.lane_handler;
  if (builtin.prepare != nullptr) {
    instruction.site_state =
        site_states_.emplace_back(builtin.prepare(CallSiteInfo(constants, python))).get();
    if (instruction.site_state == nullptr) {
      instruction.handler = run_slow_path;
      lane_handler = nullptr;
    }
  }
  builtins_.push_back(&builtin);
  lane_handlers_.push_back(lane_handler);
}

}  // namespace mrfast::vm
