#include "vm/jit/profiler.h"

#include <algorithm>

namespace mrfast::vm {
namespace {

// A type that does not occur in this many executions is so rare that its records can be restarted.
constexpr uint64_t kSampleQuota = 1024;
constexpr size_t kMaxDistinctSamples = 16;

}  // namespace

Profiler::Profiler(Program& program, std::span<const InstructionStub> stubs, ExecutionState& state)
    : program_(program),
      stubs_(stubs),
      state_(state),
      first_dispatch_(state.dispatch_count),
      entries_(stubs.size()) {
  state.profiler = this;
  resume_sampling();
}

void Profiler::resume_sampling() {
  for (Entry& entry : entries_) entry.remaining_samples = kSampleQuota;
  for (Instruction& instruction : program_.instructions()) instruction.handler = run_sampled;
}

double Profiler::estimate_frequency(const Entry& entry) const {
  const uint64_t dispatch_count = entry.sampled_dispatches != 0
                                      ? entry.sampled_dispatches
                                      : state_.dispatch_count - first_dispatch_ + 1;
  return static_cast<double>(std::min(entry.execution_count, kSampleQuota)) /
         static_cast<double>(dispatch_count);
}

Outcome Profiler::record_execution(size_t index) {
  Instruction& instruction = program_.instructions()[index];
  const size_t input_count = program_.get_builtin(index).count_inputs(instruction.operand_count);
  sample_.clear();
  for (const Value* operand : std::span(instruction.operands, input_count)) {
    sample_.push_back(static_cast<char>(get_type_bit(*operand)));
  }
  const Outcome outcome = stubs_[index].run(state_);
  uint8_t result = kFailedResult;
  if (outcome == Outcome::Next || outcome == Outcome::Target) {
    result = instruction.target == nullptr ? get_type_bit(*instruction.out) : kNoResult;
  }
  sample_.push_back(static_cast<char>(result));

  Entry& entry = entries_[index];
  if (std::ranges::find(entry.samples, sample_) == entry.samples.end()) {
    entry.is_truncated = entry.samples.size() == kMaxDistinctSamples;
    if (!entry.is_truncated) entry.samples.push_back(sample_);
  }
  if (++entry.execution_count == kSampleQuota) {
    entry.sampled_dispatches = state_.dispatch_count - first_dispatch_ + 1;
  }
  if (--entry.remaining_samples == 0) instruction.handler = stubs_[index].handler();
  return outcome;
}

const Instruction* Profiler::run_sampled(const Instruction* instruction, Context& context) {
  Profiler& profiler = *get_state(context).profiler;
  switch (profiler.record_execution(instruction - profiler.program_.entry())) {
    case Outcome::Next:
      return dispatch_next(instruction, context);
    case Outcome::Target:
      return dispatch_target(instruction, context);
    case Outcome::SlowPath:
      return instruction->slow_path;
    case Outcome::ExceptionHandler:
      return instruction->exception_handler;
    default:
      return nullptr;
  }
}

}  // namespace mrfast::vm
