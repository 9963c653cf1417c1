// The mutable state of a running program. Every Context is an ExecutionState; most builtins use
// only the base class.
#pragma once

#include <array>
#include <tuple>
#include <vector>

#include "base/limits.h"
#include "pipeline/emitter.h"
#include "pipeline/groups.h"
#include "vm/counters.h"
#include "vm/instruction.h"
#include "vm/objects/code_point_cache.h"
#include "vm/state_store.h"

namespace mrfast::vm {

// This capacity holds the pairs of a batch and of most single records. For a mapper the buffer
// grows as needed, because a failed record must emit no pairs. A reducer flushes the buffer
// instead, and a fallback skips the flushed pairs.
inline constexpr size_t kInitialPairCapacity = 8 * kBatchPairs;
// This limit keeps a batch's temporaries within the L1 and L2 caches.
inline constexpr size_t kBatchArenaBytes = size_t{32} << 10;

// Throws RecordError if a string in `pairs` exceeds kMaxPairBytes, the limit that also applies to
// pairs from CPython.
void reject_oversized_strings(std::span<const Pair> pairs);

// A loop iteration takes nanoseconds, or microseconds if it calls CPython.
inline constexpr uint32_t kDispatchesPerPoll = 1 << 12;

class Profiler;

struct ExecutionState : Context {
  explicit ExecutionState(size_t limit_bytes) : memory(limit_bytes), memory_limit(limit_bytes) {
    arena = &memory;
  }

  // The output buffer. [pairs.data(), record_pairs) holds the pairs of finished records, and
  // [record_pairs, next_pair) those of the current record.
  std::vector<Pair> pairs = std::vector<Pair>(kInitialPairCapacity);
  Pair* next_pair = pairs.data();
  Pair* record_pairs = pairs.data();
  Pair* batch_end = pairs.data() + kBatchPairs;
  Pair* capacity_end = pairs.data() + kInitialPairCapacity;
  Emitter* emitter = nullptr;
  uint64_t flushed_pair_count = 0;  // the flushed pairs of the current record
  bool check_keys = false;
  bool check_values = false;

  // A mapper's input.
  const Pair* record = nullptr;
  const Pair* records_end = nullptr;

  // A reducer's input: the unread part of the group's current window.
  Groups* groups = nullptr;
  const char* unread = nullptr;
  const char* window_end = nullptr;
  bool is_streaming = false;  // whether the window's bytes will be overwritten within this group
  size_t gc_threshold = 0;    // the arena size that triggers garbage collection when streaming

  bool is_finished = false;       // whether the VM stopped normally, not for a fallback
  bool has_side_effects = false;  // the record used a counter, CPython, a flush or the state store
  bool has_called_cpython = false;
  uint64_t cpython_call_record_count = 0;
  uint64_t progress_event_count = 0;
  std::tuple<const Pair*, const char*, const Pair*, uint64_t> reported_progress;

  uint64_t dispatch_count = 0;   // one for each record and each loop iteration in the VM
  Profiler* profiler = nullptr;  // null until the JIT starts profiling

  std::span<Value> variables;  // the first two hold the function's arguments
  Arena memory;
  size_t memory_limit;
  Counters counters;
  StateStore* state_store = nullptr;  // null if the function has no persistent state
  // Indexed by DefaultFactory id: the constant that a defaultdict with a lambda factory copies for
  // each new key.
  std::array<Value, UINT8_MAX + 1> default_values;
  CodePointCache code_points;
  std::span<char> concat_buffer;  // spare capacity after the last long concatenation

  // A mapper receives a value with one of these tags without copy_argument().
  TagPrefix uncopied_tags = kPrimitiveTags;

  // Reports progress only if input, output or counters advanced, so that an infinite loop is
  // detected as a stall, as it is in CPython.
  void poll_progress() {
    const std::tuple<const Pair*, const char*, const Pair*, uint64_t> current{
        record, unread, next_pair, progress_event_count};
    if (std::exchange(reported_progress, current) != current) python->report_progress();
  }

  bool is_batch_full() const {
    return next_pair >= batch_end || memory.used_bytes() >= kBatchArenaBytes;
  }

  CPythonRuntime& enter_cpython() {
    has_side_effects = has_called_cpython = true;
    return *python;
  }

  void invalidate_address_caches() {
    code_points.clear();
    concat_buffer = {};
  }

  // Commits the current record's counter updates and resets its flags.
  void commit_record() {
    counters.commit_pending();
    cpython_call_record_count += static_cast<uint64_t>(has_called_cpython);
    start_record();
  }
  void start_record() {
    flushed_pair_count = 0;
    has_side_effects = has_called_cpython = false;
  }

  // Writes all buffered pairs to the emitter, including those of the current record.
  void flush_pairs() {
    flushed_pair_count += next_pair - record_pairs;
    has_side_effects = true;
    const std::span<const Pair> buffered(pairs.data(), next_pair);
    next_pair = record_pairs = pairs.data();
    if (memory.used_bytes() > kMaxPairBytes) [[unlikely]]
      reject_oversized_strings(buffered);
    emitter->write(buffered);
    python->report_progress();
  }

  void ensure_pair_capacity() {
    if (groups != nullptr) return flush_pairs();
    if (2 * pairs.size() * sizeof(Pair) > memory_limit) throw ArenaFull();
    const auto finished_pair_count = record_pairs - pairs.data();
    const size_t pair_count = pairs.size();
    pairs.resize(2 * pair_count);
    next_pair = pairs.data() + pair_count;
    record_pairs = pairs.data() + finished_pair_count;
    batch_end = pairs.data() + kBatchPairs;
    capacity_end = pairs.data() + pairs.size();
  }

  // Returns the group's next value, Missing after the last value, or a Failure.
  Value read_next_value() {
    if (unread == window_end || !wire::is_int(unread)) return read_next_value_slow();
    int64_t number = 0;
    unread = wire::get_int(unread, number);
    if (unread > window_end) [[unlikely]]
      throw CorruptDataError("");
    return Value::make_int(number);
  }
  Value read_next_value_slow();

  // Returns a mutable copy of `input`, an argument or a constant, or a Failure.
  Value copy_argument(Value input);

  // Copies the values reachable from `variables` to a new arena. Call this method only between
  // instructions.
  void collect_garbage();
};

inline ExecutionState& get_state(Context& context) { return static_cast<ExecutionState&>(context); }

inline Value make_missing() { return Value::make_scalar(Tag::Missing, 0); }

}  // namespace mrfast::vm
