// The profile and the machine code of one program. mrfast/compiler/jit/tiering.py decides when to
// install code.
#pragma once

#include <bit>
#include <map>
#include <memory>

#include "vm/jit/profiler.h"
#include "vm/jit/runtime.h"

namespace mrfast::vm {

class JitTier {
 public:
  enum class Exit : uint8_t { Finished, Restart, Fallback };

  // Starts profiling. `program` and `state` must outlive the tier.
  JitTier(Program& program, ExecutionState& state)
      : stubs_(link_stubs(program)),
        profiler_(program, stubs_, state),
        frame_(state, program.variables().data(), stubs_.data()) {}

  // Installs `image`. `column_signature` is the signature of the ColumnSource that `image` reads,
  // or empty if `image` reads records. Returns false if the system denies executable memory.
  bool install_code(std::string_view image, std::string_view column_signature) {
    auto code = std::make_unique<MachineCode>(image);
    if (!code->is_mapped()) return false;
    code_ = std::move(code);
    column_signature_ = column_signature;
    restart_counts_.clear();
    restart_total_ = 0;
    return true;
  }

  bool reads_records() const { return code_ && column_signature_.empty(); }
  bool reads_columns(std::string_view signature) const {
    return code_ && signature == column_signature_;
  }

  Exit run_code() {
    const int32_t exit_code = code_->run(frame_);
    if (exit_code < 0) return exit_code == kExitFinished ? Exit::Finished : Exit::Fallback;
    ++restart_counts_[exit_code];
    // The restarted record shows which assumption failed. Sampling slows the VM, so it is resumed
    // with exponential backoff.
    if (std::has_single_bit(++restart_total_)) {
      profiler_.resume_sampling();
    }
    return Exit::Restart;
  }

  Frame& frame() { return frame_; }
  const Profiler& profiler() const { return profiler_; }
  // Returns the number of failed guards of the installed code, by instruction index.
  const std::map<int32_t, uint64_t>& restart_counts() const { return restart_counts_; }

 private:
  static std::vector<InstructionStub> link_stubs(Program& program) {
    std::vector<InstructionStub> stubs(program.instructions().size());
    for (size_t index = 0; index < stubs.size(); ++index) {
      stubs[index].link(program.instructions()[index], program.get_builtin(index));
    }
    return stubs;
  }

  std::vector<InstructionStub> stubs_;
  Profiler profiler_;
  Frame frame_;
  std::unique_ptr<MachineCode> code_;
  std::string column_signature_;
  std::map<int32_t, uint64_t> restart_counts_;
  uint64_t restart_total_ = 0;
};

}  // namespace mrfast::vm
