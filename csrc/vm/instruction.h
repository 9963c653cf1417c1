// The VM's instruction format. A program is an array of instructions that operate on an array of
// registers; constants are read-only registers.
//
// Dispatch is direct-threaded. A handler continues at a later instruction by a tail call, and at an
// earlier instruction by returning that instruction to the VM's dispatch loop, so the stack depth
// is bounded even if the C++ compiler does not eliminate the tail calls.
#pragma once

#include <cstdint>

#include "base/arena.h"
#include "value/value.h"
#include "vm/cpython_runtime.h"

namespace mrfast::vm {

// The reason why an operation has no result. The bindings export the exception names to the
// compiler.
enum class Failure : uint8_t {
  ValueError,
  IndexError,
  KeyError,
  TypeError,
  AttributeError,
  ZeroDivisionError,
  StopIteration,
  JsonDecodeError,
  PythonException,  // an exception whose class is stored in the CPythonRuntime
  SlowPath,         // this instruction does not handle the operands; run its slow path
  Fallback,         // CPython must run the whole record
};

// Returns the Value that signals `failure`. For an exception, Python must raise exactly that class.
// No message is needed: a record falls back if the exception is uncaught or its handler inspects
// it.
inline Value make_failure(Failure failure) {
  return Value::make_scalar(Tag::Failure, static_cast<int64_t>(failure));
}
inline Value take_slow_path() { return make_failure(Failure::SlowPath); }
inline Value fall_back() { return make_failure(Failure::Fallback); }
inline bool is_failure(Value value) { return value.is(Tag::Failure); }
inline Failure get_failure(Value value) { return static_cast<Failure>(value.as_int()); }

// The base class of per-instruction state, which lives for the whole task.
class CallSiteState {
 public:
  virtual ~CallSiteState() = default;
};

// One bit for each record that a vectorized mapper processes at once; see vm/lane_runner.h.
using LaneMask = uint64_t;
inline constexpr size_t kLaneCount = 64;

struct Context;
struct Instruction;

// Returns the next instruction to run, or null to stop the VM.
using Handler = const Instruction* (*)(const Instruction*, Context&);
struct LaneResult {
  LaneMask unhandled = 0;  // unmodified lanes, which the scalar Handler must run
  LaneMask branch_taken = 0;
};

// Runs the fast path of an instruction whose registers are columns.
using LaneHandler = LaneResult (*)(const Instruction*, LaneMask, Context&);

struct Instruction {
  Handler handler = nullptr;
  Value* out = nullptr;
  Value* const* operands = nullptr;
  uint32_t operand_count = 0;
  bool jump_when = false;                          // the test result that branches to `target`
  const Instruction* target = nullptr;             // the branch target
  const Instruction* slow_path = nullptr;          // runs after Failure::SlowPath; null falls back
  const Instruction* exception_handler = nullptr;  // runs after an exception; null falls back
  CallSiteState* site_state = nullptr;
};

struct Context {
  Arena* arena = nullptr;
  CPythonRuntime* python = nullptr;
  Failure last_exception = Failure::Fallback;

  // Returns the instruction that handles `failure`, or null if the record must fall back.
  [[gnu::noinline]] const Instruction* handle_failure(const Instruction* instruction,
                                                      Failure failure) {
    if (failure == Failure::SlowPath) return instruction->slow_path;
    last_exception = failure;
    return failure == Failure::Fallback ? nullptr : instruction->exception_handler;
  }
};

[[gnu::always_inline]] inline const Instruction* dispatch_next(const Instruction* instruction,
                                                               Context& context) {
  return instruction[1].handler(instruction + 1, context);
}

[[gnu::always_inline]] inline const Instruction* dispatch_target(const Instruction* instruction,
                                                                 Context& context) {
  const Instruction* target = instruction->target;
  return target > instruction ? target->handler(target, context) : target;
}

}  // namespace mrfast::vm
