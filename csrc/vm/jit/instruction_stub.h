// Runs a single instruction, for the profiler and for machine code.
#pragma once

#include <array>

#include "vm/builtin.h"

namespace mrfast::vm {

enum class Outcome : uint8_t { Stop, Next, Target, SlowPath, ExceptionHandler };

// A copy of an instruction whose successors all stop the dispatch. The successor's position in the
// stub is the Outcome. A stub points into itself, so it must not move after link().
class InstructionStub {
 public:
  void link(const Instruction& original, const Builtin& builtin) {
    const auto redirect = [this](const Instruction* successor, Outcome outcome) {
      return successor == nullptr ? nullptr : &code_[static_cast<size_t>(outcome)];
    };
    code_.fill({.handler = halt_dispatch});
    Instruction& copy = code_.front() = original;
    copy.target = redirect(original.target, Outcome::Target);
    copy.slow_path = redirect(original.slow_path, Outcome::SlowPath);
    copy.exception_handler = redirect(original.exception_handler, Outcome::ExceptionHandler);
    float_function = builtin.float_function;
  }

  Outcome run(Context& context) const {
    const Instruction* successor = handler()(code_.data(), context);
    return successor == nullptr ? Outcome::Stop : static_cast<Outcome>(successor - code_.data());
  }

  Handler handler() const { return code_.front().handler; }

  FloatFunction float_function = nullptr;

 private:
  static const Instruction* halt_dispatch(const Instruction* instruction, Context& /*context*/) {
    return instruction;
  }

  std::array<Instruction, static_cast<size_t>(Outcome::ExceptionHandler) + 1> code_;
};

}  // namespace mrfast::vm
