// Vectorized execution: runs a loop-free mapper on many records, one instruction at a time.
//
// Each register is a column with one value per record, or lane. Each instruction has a mask of its
// active lanes, and a branch only splits its mask between two later instructions:
//
//   status = row["status"]     1111 1111
//   if status == "shipped":    1111 1111 --.
//       yield ...              1011 0010   |
//   (end)                      1111 1111 <-'
//
// The job's branches therefore cause no branch mispredictions, and the CPU overlaps the work of
// several records. Slow paths and exception handlers are not vectorized: if any lane needs either,
// the VM runs all of those records one at a time.
#pragma once

#include "vm/execution_state.h"
#include "vm/program.h"

namespace mrfast::vm {

class LaneRunner {
 public:
  // `path` holds the ascending indexes of the instructions that lanes may run. None of them has a
  // side effect beyond its record, only one emits, and only vm.end_record jumps backward.
  LaneRunner(const Program& program, std::span<const size_t> path);

  // Maps `count` records (1 to kLaneCount), starting at `state.record`. Returns false, with no side
  // effects, if they need scalar execution.
  bool run(ExecutionState& state, size_t count);

 private:
  struct Step {
    Instruction instruction;        // a copy of the instruction whose registers are columns
    LaneHandler handler = nullptr;  // null if the instruction has no lane handler
    // Indexes into active_masks_.
    size_t next = 0;
    size_t target = 0;
  };

  bool load_parameters(const Pair* records, size_t count, TagPrefix uncopied_tags);
  bool run_steps(ExecutionState& state);
  bool run_scalar(const Instruction& instruction, LaneResult& result, ExecutionState& state);

  std::vector<Value> columns_;  // the first two columns hold the mapper's arguments
  std::vector<Value*> operands_;
  std::vector<Value*> lane_operands_;
  std::vector<Step> steps_;
  // A mask for each step, then for the finished lanes, then for the lanes that left the path.
  std::vector<LaneMask> active_masks_;
};

}  // namespace mrfast::vm
