// A compiled function, linked to its registers and its builtins.
#pragma once

#include <memory>
#include <vector>

#include "vm/builtin.h"

namespace mrfast::vm {

// An instruction as the compiler emits it, with indexes instead of pointers and -1 for null.
struct InstructionSpec {
  size_t builtin_index = 0;  // an index into BuiltinTable::get_entries()
  size_t out = 0;
  std::vector<size_t> operands;
  int target = -1;
  bool jump_when = false;
  int slow_path = -1;
  int exception_handler = -1;
};

class Program {
 public:
  // The register file holds `variable_count` variables followed by `constants`.
  Program(std::span<const InstructionSpec> specs, size_t variable_count,
          std::span<const Value> constants, CPythonRuntime& python);

  const Instruction* entry() const { return instructions_.data(); }
  std::span<Instruction> instructions() { return instructions_; }
  std::span<const Value> constants() const {
    return std::span(registers_).subspan(variable_count_);
  }
  const Builtin& get_builtin(size_t index) const { return *builtins_.at(index); }
  std::span<Value> variables() { return {registers_.data(), variable_count_}; }
  std::span<const Value> variables() const { return {registers_.data(), variable_count_}; }
  // Returns null if instruction `index` has no lane handler.
  LaneHandler get_lane_handler(size_t index) const { return lane_handlers_.at(index); }

 private:
  void link_instruction(const InstructionSpec& spec, Instruction& instruction,
                        CPythonRuntime& python);

  size_t variable_count_;
  std::vector<Value> registers_;
  std::vector<Instruction> instructions_;
  std::vector<const Builtin*> builtins_;
  std::vector<LaneHandler> lane_handlers_;
  std::vector<Value*> operands_;
  std::vector<std::unique_ptr<CallSiteState>> site_states_;
};

}  // namespace mrfast::vm
