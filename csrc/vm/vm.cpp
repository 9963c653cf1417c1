#include "vm/vm.h"

namespace mrfast::vm {
namespace {

// With fewer records, scalar execution is as fast as vectorized execution.
constexpr size_t kMinLaneCount = 8;

// A low initial threshold keeps the arena of a streaming group in the CPU cache.
constexpr size_t kInitialGcThreshold = size_t{192} << 10;

// Caps the cost charged for one fallback, because one huge group predicts little about the next.
constexpr size_t kMaxWastedWorkCost = 5000;
constexpr size_t kMaxLaneBackoff = 63;
// The costs of storing and reloading an item of persistent state, and of bytes copied by a failed
// load. They are a fraction of the real times, because a stateful function saves several times
// FallbackPolicy::kBenefitPerRecord.
constexpr size_t kStateItemCost = 30;
constexpr size_t kStateBytesPerCost = 4;
// This many records are enough to sample the instructions of a vectorizable mapper.
constexpr uint64_t kScalarProfileDispatches = 2048;

}  // namespace

Vm::Vm(Program& program, CPythonRuntime& python, Options options)
    : program_(program), state_(options.memory_limit), options_(options) {
  state_.python = &python;
  state_.state_store = options.state_store;
  // A program that mutates only its own allocations needs no copy of its input.
  if (!options.fallback_may_mutate) state_.uncopied_tags = kPrimitiveAndContainerTags;
  state_.variables = program.variables();
  if (!options.vectorized_path.empty()) lane_runner_.emplace(program, options.vectorized_path);
}

void Vm::begin_input(Emitter& emitter, bool check_keys, bool check_values) {
  state_.emitter = &emitter;
  state_.check_keys = check_keys;
  state_.check_values = check_values;
  guards_checked_ = false;
}

Vm::RecordCounts Vm::get_record_counts() const {
  return {finished_count_ - state_.cpython_call_record_count, state_.cpython_call_record_count,
          fallback_count_, vectorized_count_, machine_code_count_};
}

// Checks the backoff and the guards, and loads persistent state. Returns whether the next record
// may run natively.
bool Vm::prepare_native_run() {
  flushed_pair_count_ = 0;
  if (fallback_policy_.should_skip_record()) return false;
  if (!guards_checked_ && !guards_failed_) {
    guards_failed_ = !state_.python->check_guards();
    guards_checked_ = true;
    if (finished_count_ + fallback_count_ > 0) {
      fallback_policy_.record_cost(options_.guard_check_cost);
    }
  }
  if (guards_failed_) {
    needs_recompile_ = true;
    fallback_policy_.back_off();
    return false;
  }
  state_.emitter->flush();
  return load_state();
}

bool Vm::load_state() {
  if (state_.state_store == nullptr || state_.state_store->is_loaded()) return true;
  const bool is_loaded = state_.state_store->load_from_python(state_);
  if (!is_loaded) {
    fallback_policy_.record_cost(
        options_.guard_check_cost +
        static_cast<int64_t>(state_.memory.used_bytes() / kStateBytesPerCost));
  }
  finish_batch();
  return is_loaded;
}

void Vm::store_state() {
  if (state_.state_store == nullptr || !state_.state_store->is_loaded()) return;
  fallback_policy_.record_cost(
      options_.guard_check_cost +
      static_cast<int64_t>(kStateItemCost * state_.state_store->store_to_python()));
}

// Prepares for CPython to run the current record.
void Vm::begin_fallback() {
  store_state();
  ++fallback_count_;
  guards_checked_ = guards_checked_ && !options_.fallback_may_mutate;
}

JitTier& Vm::get_jit_tier() {
  if (!jit_tier_) {
    jit_tier_ = std::make_unique<JitTier>(program_, state_);
    lanes_start_ = state_.dispatch_count + kScalarProfileDispatches;
  }
  return *jit_tier_;
}

// Lets the JIT change the execution tier. Call this method only between two records.
void Vm::update_tier() {
  if (state_.dispatch_count >= tier_deadline_) [[unlikely]]
    tier_deadline_ = state_.python->update_tier();
}

bool Vm::load_arguments(Value key, Value value) {
  state_.variables[0] = is_primitive(key.tag()) ? key : state_.copy_argument(key);
  state_.variables[1] =
      state_.uncopied_tags.contains(value.tag()) ? value : state_.copy_argument(value);
  return !is_failure(state_.variables[0]) && !is_failure(state_.variables[1]);
}

void Vm::run_interpreter() {
  for (const Instruction* instruction = program_.entry(); instruction != nullptr;) {
    instruction = instruction->handler(instruction, state_);
    if (++state_.dispatch_count % kDispatchesPerPoll == 0) [[unlikely]] {
      state_.poll_progress();
      // The flag makes a mapper return after this record, for update_tier().
      state_.has_side_effects |= state_.dispatch_count >= tier_deadline_;
    }
  }
}

// Returns false, with the current record's effects undone, if the record must restart.
bool Vm::run_machine_code() {
  const Pair* first = state_.record;
  JitTier::Exit exit{};
  try {
    exit = jit_tier_->run_code();
  } catch (const ArenaFull&) {
    machine_code_count_ += state_.record - first;
    throw;
  }
  state_.is_finished = exit == JitTier::Exit::Finished;
  machine_code_count_ += (state_.record - first) + (state_.is_finished ? 1 : 0);
  // Only a fallback can skip the pairs that a reducer has already flushed.
  if (exit != JitTier::Exit::Restart || state_.flushed_pair_count > 0) return true;
  discard_record();
  return false;
}

void Vm::commit_record() {
  if (!state_.has_side_effects) return;
  if (state_.state_store != nullptr) state_.state_store->commit();
  state_.commit_record();
}

void Vm::discard_record() {
  state_.next_pair = state_.record_pairs;
  state_.counters.drop_pending();
  if (state_.state_store != nullptr) state_.state_store->roll_back();
  state_.start_record();
}

// Returns false if the current record must fall back. A mapper may have advanced state_.record past
// the record of `key` and `value`.
bool Vm::run_record(Value key, Value value) {
  update_tier();
  state_.record_pairs = state_.next_pair;
  state_.is_finished = false;
  try {
    if (!load_arguments(key, value)) return false;
    if (!jit_tier_ || !jit_tier_->reads_records()) {
      run_interpreter();
    } else if (!run_machine_code()) {
      if (state_.groups != nullptr) {
        state_.groups->rewind();
        begin_group(*state_.groups);
        key = state_.groups->key();
      } else {
        key = state_.record->key;
        value = state_.record->value;
      }
      if (!load_arguments(key, value)) return false;
      state_.has_side_effects = true;  // the flag makes the next record start in machine code again
      run_interpreter();
    }
    if (state_.is_finished) commit_record();
  } catch (const ArenaFull&) {
    return false;
  }
  return state_.is_finished;
}

void Vm::finish_batch() {
  if (state_.next_pair != state_.pairs.data()) {
    state_.record_pairs = state_.next_pair;
    state_.flush_pairs();
  }
  state_.start_record();
  state_.memory.reset();
  state_.invalidate_address_caches();
  state_.python->release_objects({});
  state_.counters.report_totals(*state_.python);
}

void Vm::abort_record() {
  flushed_pair_count_ = state_.flushed_pair_count;
  discard_record();
  // The arena usage of the batch approximates the wasted work.
  fallback_policy_.record_cost(
      FallbackPolicy::kFallbackCost +
      static_cast<int64_t>(std::min(state_.memory.used_bytes() / 4, kMaxWastedWorkCost)));
  finish_batch();
}

// Maps the leading records of a batch, until a chunk of them needs scalar execution.
void Vm::run_lanes(LaneRunner& runner) {
  if (lane_backoff_remaining_ > 0) {
    --lane_backoff_remaining_;
    return;
  }
  const Pair* first = state_.record;
  for (size_t remaining = state_.records_end - first; remaining >= kMinLaneCount;) {
    const size_t count = std::min(remaining, kLaneCount);
    if (state_.is_batch_full()) finish_batch();
    if (!runner.run(state_, count)) {
      // Back off, because irregular input would waste the vectorized work in every batch.
      lane_backoff_remaining_ = next_lane_backoff_;
      next_lane_backoff_ = std::min((2 * next_lane_backoff_) + 1, kMaxLaneBackoff);
      return;
    }
    state_.record += count;
    vectorized_count_ += count;
    state_.dispatch_count += count;
    remaining -= count;
  }
  if (state_.record != first) next_lane_backoff_ = 0;
}

void Vm::map_batch(std::span<const Pair> batch, size_t& index) {
  if (prepare_native_run()) {
    const Pair* first = state_.record = batch.data() + index;
    state_.records_end = batch.data() + batch.size();
    try {
      update_tier();
      const bool has_machine_code = jit_tier_ && jit_tier_->reads_records();
      if (lane_runner_ && !has_machine_code && state_.dispatch_count >= lanes_start_) {
        run_lanes(*lane_runner_);
      }
      while (state_.record != state_.records_end &&
             run_record(state_.record->key, state_.record->value)) {
        if (state_.is_batch_full()) finish_batch();
        ++state_.record;
      }
      if (state_.record == state_.records_end) {
        --state_.record;  // a sink error is attributed to the last record
        finish_batch();
        ++state_.record;
      }
    } catch (...) {
      index = state_.record - batch.data();
      throw;
    }
    index = state_.record - batch.data();
    finished_count_ += state_.record - first;
    fallback_policy_.record_benefit(FallbackPolicy::kBenefitPerRecord * (state_.record - first));
    if (index == batch.size()) return;
    abort_record();
  }
  begin_fallback();
}

// Maps the rows of `window`. Returns false if mapping stopped at a row that must restart in the
// interpreter.
bool Vm::map_window(ColumnSource& source, const ColumnWindow& window, uint64_t& record_count) {
  Frame& frame = jit_tier_->frame();
  frame.columns = window.columns;
  frame.first_key = window.first_key;
  frame.row_end = window.end;
  bool is_arena_full = false;
  for (frame.row = window.begin; frame.row != window.end; ++frame.row) {
    if (state_.is_batch_full()) finish_batch();
    state_.record_pairs = state_.next_pair;
    ++state_.progress_event_count;
    try {
      if (jit_tier_->run_code() != JitTier::Exit::Finished) break;
      commit_record();
    } catch (const ArenaFull&) {
      is_arena_full = true;
      break;
    } catch (...) {
      source.skip_rows(frame.row - window.begin);  // the error names this row
      throw;
    }
  }
  if (frame.row != window.end) discard_record();
  finish_batch();
  if (is_arena_full) store_state();  // see StateStore::roll_back()
  const size_t row_count = frame.row - window.begin;
  source.skip_rows(row_count);
  record_count += row_count;
  finished_count_ += row_count;
  machine_code_count_ += row_count;
  fallback_policy_.record_benefit(FallbackPolicy::kBenefitPerRecord *
                                  static_cast<int64_t>(row_count));
  return frame.row == window.end;
}

bool Vm::map_columns(ColumnSource& source, uint64_t& record_count) {
  if (source.signature() != column_signature_) column_signature_ = source.signature();
  if (!jit_tier_ || !jit_tier_->reads_columns(column_signature_)) return false;
  if (!source.has_rows() || !prepare_native_run()) return false;
  while (source.has_rows()) {
    const ColumnWindow window = source.peek_window();
    if (window.begin == window.end) return false;
    if (!map_window(source, window, record_count)) {
      source.limit_next_batch();
      return false;
    }
  }
  return true;
}

void Vm::begin_group(Groups& groups) {
  state_.is_streaming = !groups.is_single_window();
  if (state_.is_streaming) {
    // The garbage collector must not trace dangling values from earlier groups.
    std::ranges::fill(state_.variables, Value::make_none());
    state_.gc_threshold = kInitialGcThreshold;
  }
  const std::string_view window = groups.read_window();
  state_.unread = window.data();
  state_.window_end = window.data() + window.size();
  state_.invalidate_address_caches();
}

bool Vm::run_group(Groups& groups) {
  begin_group(groups);
  const auto window_size = state_.window_end - state_.unread;
  if (!run_record(groups.key(), Value::make_scalar(Tag::Values, 0))) return false;
  ++finished_count_;
  ++state_.progress_event_count;
  fallback_policy_.record_benefit(FallbackPolicy::kBenefitPerRecord +
                                  (FallbackPolicy::kBenefitPerByte * window_size));
  if (state_.is_batch_full()) finish_batch();
  return true;
}

bool Vm::reduce_groups(Groups& groups, uint64_t& group_count) {
  state_.groups = &groups;
  is_in_group_ = false;
  if (!groups.next_group()) return false;
  ++group_count;
  is_in_group_ = true;
  if (prepare_native_run()) {
    while (run_group(groups)) {
      is_in_group_ = false;
      if (!groups.next_group()) {
        finish_batch();
        return false;
      }
      ++group_count;
      is_in_group_ = true;
    }
    abort_record();
    groups.rewind();
  }
  begin_fallback();
  return true;
}

}  // namespace mrfast::vm
