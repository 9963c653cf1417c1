// Records the operand types of each instruction's first executions.
//
// The profiler replaces the handlers of the program, and restores each handler after a fixed number
// of samples. A hot loop therefore returns to full speed at once, and a rare branch is still seen
// when it runs.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "vm/execution_state.h"
#include "vm/jit/instruction_stub.h"
#include "vm/program.h"

namespace mrfast::vm {

// The type of a value in a sample is its tag, or this constant for a Str with the ASCII flag.
inline constexpr uint8_t kAsciiTypeBit = 31;
inline constexpr uint8_t kNoResult = 32;
inline constexpr uint8_t kFailedResult = 33;
static_assert(static_cast<uint8_t>(Tag::Failure) < kAsciiTypeBit);

inline uint8_t get_type_bit(Value value) {
  return value.is(Tag::Str) && value.is_ascii() ? kAsciiTypeBit : static_cast<uint8_t>(value.tag());
}

class Profiler {
 public:
  struct Entry {
    // Each distinct sample has one byte for the type of each operand that the instruction reads,
    // and one for its result: a type, kNoResult or kFailedResult.
    std::vector<std::string> samples;
    bool is_truncated = false;  // there were too many distinct samples to keep
    uint64_t execution_count = 0;
    uint64_t remaining_samples = 0;
    // The dispatch count when the first quota was reached; 0 until then.
    uint64_t sampled_dispatches = 0;
  };

  // Starts sampling immediately. The arguments must outlive the profiler.
  Profiler(Program& program, std::span<const InstructionStub> stubs, ExecutionState& state);

  // Gives each instruction a new quota of samples.
  void resume_sampling();

  std::span<const Entry> entries() const { return entries_; }
  // Returns how often an instruction runs for each dispatch of the VM.
  double estimate_frequency(const Entry& entry) const;

 private:
  static const Instruction* run_sampled(const Instruction* instruction, Context& context);
  Outcome record_execution(size_t index);

  Program& program_;
  std::span<const InstructionStub> stubs_;
  ExecutionState& state_;
  uint64_t first_dispatch_;
  std::vector<Entry> entries_;
  std::string sample_;
};

}  // namespace mrfast::vm
