// The interface between the VM and the machine code that mrfast/compiler/jit generates.
//
// Machine code contains no address. It reaches registers, handlers and helpers through its Frame,
// and the fields of C++ objects at the offsets of get_layout(), so one image runs in every process.
#pragma once

#include <exception>
#include <map>
#include <string>

#include "pipeline/columns.h"
#include "vm/execution_state.h"
#include "vm/jit/instruction_stub.h"

namespace mrfast::vm {

// The results of generated code, other than the index of an instruction whose guard failed.
inline constexpr int32_t kExitFinished = -1;
// Also returned after a helper has caught an exception.
inline constexpr int32_t kExitFallback = -2;

// Generated code decrements its budget in each loop iteration. Once the budget is used up, the next
// record or yield sends a heartbeat.
inline constexpr int64_t kHeartbeatIterations = 1 << 20;

struct Frame {
  Frame(ExecutionState& execution_state, Value* register_file, const InstructionStub* all_stubs);

  ExecutionState* state;
  Value* registers;
  const InstructionStub* stubs;
  int64_t budget = kHeartbeatIterations;

  // The input of code that reads columns; see ColumnWindow. `row` is the current row.
  const ColumnView* columns = nullptr;
  int64_t first_key = 0;
  size_t row = 0;
  size_t row_end = 0;

  // No exception crosses generated code: a helper stores it in `exception` and returns 0.
  uint64_t (*call_handler)(Frame&, size_t stub_offset);  // returns an Outcome
  uint64_t (*reserve_bytes)(Frame&, size_t byte_count);
  uint64_t (*grow_list)(Frame&, List& list);
  uint64_t (*reserve_pair)(Frame&);
  uint64_t (*are_bytes_equal)(Frame&, const char* left, const char* right, size_t size);
  std::exception_ptr* exception = nullptr;
  uint32_t handler_call_count = 0;
};

// Returns the offsets, sizes and limits that the code generator needs, by name.
std::map<std::string, int64_t> get_layout();

// An executable copy of an image.
class MachineCode {
 public:
  // is_mapped() is false if the system denies executable memory.
  explicit MachineCode(std::string_view image);
  MachineCode(const MachineCode&) = delete;
  MachineCode& operator=(const MachineCode&) = delete;
  ~MachineCode();

  bool is_mapped() const { return address_ != nullptr; }

  // Returns the exit code, or throws the exception that a helper caught.
  int32_t run(Frame& frame) const;

 private:
  void* address_ = nullptr;
  size_t size_;
};

}  // namespace mrfast::vm
