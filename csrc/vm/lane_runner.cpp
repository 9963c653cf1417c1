#include "vm/lane_runner.h"

#include <algorithm>
#include <array>

namespace mrfast::vm {
namespace {

const Instruction* halt_lane(const Instruction* instruction, Context& /*context*/) {
  return instruction;
}

// A lookup may have built a hash index for an input dict in the arena, which may be reset before
// the record is run again.
void drop_indexes(Value input) {
  if (input.is(Tag::Dict)) {
    input.as<Dict>()->slots = nullptr;
    for (const Pair& entry : input.as<Dict>()->pairs()) drop_indexes(entry.value);
  } else if (is_sequence(input)) {
    for (const Value& item : input.items()) drop_indexes(item);
  }
}

// Returns the two parameter registers, followed by the other registers that `path` uses.
std::vector<const Value*> collect_registers(const Program& program, std::span<const size_t> path) {
  std::vector<const Value*> registers{program.variables().data(), program.variables().data() + 1};
  for (const size_t index : path) {
    const Instruction& original = program.entry()[index];
    for (size_t operand_index = 0; operand_index <= original.operand_count; ++operand_index) {
      const Value* value =
          operand_index < original.operand_count ? original.operands[operand_index] : original.out;
      if (std::ranges::count(registers, value) == 0) registers.push_back(value);
    }
  }
  return registers;
}

}  // namespace

LaneRunner::LaneRunner(const Program& program, std::span<const size_t> path) {
  const std::vector<const Value*> registers = collect_registers(program, path);
  for (const Value* value : registers) columns_.insert(columns_.end(), kLaneCount, *value);
  const auto get_column = [&](const Value* value) {
    return &columns_[kLaneCount * (std::ranges::find(registers, value) - registers.begin())];
  };

  std::vector<size_t> step_indexes;
  size_t operand_count = 0;
  for (const size_t index : path) {
    const Instruction& original = program.entry()[index];
    if (original.target == nullptr || original.target > &original) step_indexes.push_back(index);
    operand_count += original.operand_count;
  }
  const auto find_step = [&](const Instruction* original) -> size_t {
    const size_t index = original - program.entry();
    if (std::ranges::count(path, index) == 0) return step_indexes.size() + 1;
    return std::ranges::find(step_indexes, index) - step_indexes.begin();
  };

  operands_.reserve(operand_count);  // must not reallocate: instructions point into it
  lane_operands_.resize(operand_count);
  active_masks_.resize(step_indexes.size() + 2);
  for (const size_t index : step_indexes) {
    const Instruction* original = program.entry() + index;
    Step& step = steps_.emplace_back(Step{*original, program.get_lane_handler(index)});
    step.next = find_step(original + 1);
    step.target = original->target == nullptr ? step.next : find_step(original->target);
    step.instruction.out = get_column(original->out);
    step.instruction.operands = operands_.data() + operands_.size();
    step.instruction.slow_path = step.instruction.exception_handler = nullptr;
    for (const Value* operand : std::span(original->operands, original->operand_count)) {
      operands_.push_back(get_column(operand));
    }
  }
}

bool LaneRunner::load_parameters(const Pair* records, size_t count, TagPrefix uncopied_tags) {
  Value* keys = columns_.data();
  Value* values = keys + kLaneCount;
  for (size_t lane = 0; lane < count; ++lane) {
    keys[lane] = records[lane].key;
    values[lane] = records[lane].value;
    if (!is_primitive(records[lane].key.tag()) ||
        !uncopied_tags.contains(records[lane].value.tag())) {
      return false;
    }
  }
  return true;
}

// Runs the scalar handler on each unhandled lane. A copy of `instruction` is followed by two
// halting instructions; the second of those is its branch target.
bool LaneRunner::run_scalar(const Instruction& instruction, LaneResult& result,
                            ExecutionState& state) {
  std::array<Instruction, 3> code{instruction, {.handler = halt_lane}, {.handler = halt_lane}};
  Instruction& copy = code.front();
  Value** operands = lane_operands_.data();
  copy.operands = operands;
  copy.target = &code.back();
  const std::span<Value* const> columns(instruction.operands, instruction.operand_count);
  Value* out = instruction.out;
  LaneMask branch_taken = result.branch_taken;
  for (LaneMask lanes = result.unhandled; lanes != 0; lanes &= lanes - 1) {
    const size_t lane = simd::find_first_bit(lanes);
    copy.out = out + lane;
    for (size_t index = 0; index < columns.size(); ++index) operands[index] = columns[index] + lane;
    const Instruction* successor = copy.handler(&copy, state);
    if (successor == nullptr) return false;
    branch_taken |= static_cast<LaneMask>(successor == &code.back()) << lane;
  }
  result.branch_taken = branch_taken;
  return true;
}

bool LaneRunner::run_steps(ExecutionState& state) {
  for (size_t index = 0; index < steps_.size(); ++index) {
    const Step& step = steps_[index];
    const LaneMask lanes = active_masks_[index];
    if (lanes == 0) continue;
    LaneResult result{.unhandled = lanes};
    if (step.handler != nullptr) result = step.handler(&step.instruction, lanes, state);
    if (result.unhandled != 0 && !run_scalar(step.instruction, result, state)) return false;
    active_masks_[step.target] |= result.branch_taken;
    active_masks_[step.next] |= lanes & ~result.branch_taken;
    if (active_masks_.back() != 0) return false;
  }
  return !state.has_side_effects;
}

bool LaneRunner::run(ExecutionState& state, size_t count) {
  if (!load_parameters(state.record, count, state.uncopied_tags)) return false;
  std::ranges::fill(active_masks_, 0);
  active_masks_.front() = simd::mask_low_bits(count);
  state.record_pairs = state.next_pair;
  try {
    if (run_steps(state)) return true;
  } catch (const ArenaFull&) {  // NOLINT(bugprone-empty-catch): scalar execution may fit
  }
  for (const Pair& record : std::span(state.record, count)) drop_indexes(record.value);
  state.next_pair = state.record_pairs;
  state.start_record();
  return false;
}

}  // namespace mrfast::vm
