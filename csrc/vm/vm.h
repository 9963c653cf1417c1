// Runs a Program over records or groups. A record starts in machine code if such code is installed,
// restarts in the interpreter if a guard fails, and falls back to CPython if neither can finish it.
#pragma once

#include <memory>
#include <optional>

#include "vm/compiled_function.h"
#include "vm/execution_state.h"
#include "vm/fallback_policy.h"
#include "vm/jit/jit_tier.h"
#include "vm/lane_runner.h"
#include "vm/program.h"

namespace mrfast::vm {

class Vm final : public CompiledFunction {
 public:
  struct Options {
    // The limit for a record's temporaries, above which the record falls back.
    size_t memory_limit = 0;
    int64_t guard_check_cost = 0;  // the estimated nanoseconds of CPythonRuntime::check_guards()
    std::span<const size_t> vectorized_path;  // for LaneRunner; empty if not vectorizable
    // Whether a fallback may mutate a value that the program assumes is constant.
    bool fallback_may_mutate = true;
    StateStore* state_store = nullptr;  // null if the program has no persistent state
  };
  struct RecordCounts {
    uint64_t native = 0;
    uint64_t with_cpython_calls = 0;
    uint64_t fallback = 0;
    uint64_t vectorized = 0;    // a subset of `native`
    uint64_t machine_code = 0;  // a subset of `native` and `with_cpython_calls`
  };

  // `program` and `python` must outlive the VM.
  Vm(Program& program, CPythonRuntime& python, Options options);

  void begin_input(Emitter& emitter, bool check_keys, bool check_values) override;
  void map_batch(std::span<const Pair> batch, size_t& index) override;
  bool map_columns(ColumnSource& source, uint64_t& record_count) override;
  bool reduce_groups(Groups& groups, uint64_t& group_count) override;
  bool is_in_group() const override { return is_in_group_; }
  uint64_t flushed_pair_count() const override { return flushed_pair_count_; }
  bool take_recompile_request() override { return std::exchange(needs_recompile_, false); }

  RecordCounts get_record_counts() const;
  // Writes the persistent state to its Python objects, which are otherwise stale between calls of
  // map_batch().
  void store_state();

  // Returns the JIT tier. The first call starts profiling.
  JitTier& get_jit_tier();
  uint64_t dispatch_count() const { return state_.dispatch_count; }
  // The signature of the last ColumnSource, or empty if there was none.
  std::string_view column_signature() const { return column_signature_; }

 private:
  bool prepare_native_run();
  void update_tier();
  bool run_record(Value key, Value value);
  bool load_arguments(Value key, Value value);
  void run_interpreter();
  bool run_machine_code();
  void commit_record();
  void discard_record();
  bool map_window(ColumnSource& source, const ColumnWindow& window, uint64_t& record_count);
  void begin_group(Groups& groups);
  void run_lanes(LaneRunner& lanes);
  bool run_group(Groups& groups);
  void finish_batch();
  void abort_record();
  bool load_state();
  void begin_fallback();

  Program& program_;
  ExecutionState state_;
  Options options_;
  FallbackPolicy fallback_policy_;
  std::optional<LaneRunner> lane_runner_;
  std::unique_ptr<JitTier> jit_tier_;
  uint64_t tier_deadline_ = 0;  // the dispatch count of the next update_tier()
  uint64_t lanes_start_ = 0;  // the dispatch count until which the profiler needs scalar execution
  std::string column_signature_;
  size_t lane_backoff_remaining_ = 0;  // in batches
  size_t next_lane_backoff_ = 0;
  uint64_t finished_count_ = 0;
  uint64_t fallback_count_ = 0;
  uint64_t vectorized_count_ = 0;
  uint64_t machine_code_count_ = 0;
  uint64_t flushed_pair_count_ = 0;
  bool guards_checked_ = true;  // whether the guards were checked after CPython last ran job code
  bool guards_failed_ = false;
  bool needs_recompile_ = false;
  bool is_in_group_ = false;
};

}  // namespace mrfast::vm
