// The map side of the shuffle:
//
//   pairs -> key table -> aggregate in the row -------------------> spill sink -> runs
//              |      \-> value log -> groups -> combiner, if any --^    ^
//              \----- when keys do not repeat, or values are large ------/
//
// Grouping saves time even without a combiner: only distinct keys are sorted, written and merged.
#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "pipeline/groups.h"
#include "shuffle/map/aggregator.h"
#include "shuffle/map/spill_sink.h"
#include "shuffle/map/value_log.h"

namespace mrfast {

// Reads the groups and writes the combined pairs to the sink. All pairs must be flushed on return.
using Combiner = std::function<void(Groups&, Sink&)>;

class Collector final : public Sink {
 public:
  // `combiner` may be empty. The key table and the value log together use at most `memory` bytes.
  Collector(std::shared_ptr<SpillSink> spill_sink, size_t memory, Combiner combiner);

  // Evaluates `spec` instead of calling the combiner, until a value does not match `spec`.
  void enable_aggregation(AggregateSpec spec);

  void write(std::span<const Pair> pairs) override;
  // Also closes the spill sink.
  void close() override;

  // The number of pairs added to the key table, and of values that aggregation or the combiner
  // produced.
  uint64_t grouped_pair_count() const { return grouped_pair_count_; }
  uint64_t combined_value_count() const { return combined_value_count_; }

 private:
  class LoggedGroups;
  class CombinerOutputSink;

  void resolve_variadic_spec(AggregateSpec spec, Value first_value);
  size_t add_batch(std::span<const Pair> pairs);
  void log_batch(std::span<const Pair> pairs);
  void log_original_keys(std::span<const Pair> pairs, uint32_t last_known_id);
  void compact_value_log();
  void run_combiner(bool is_final);
  void flush_values();
  void reset_table();

  std::shared_ptr<SpillSink> spill_sink_;
  size_t table_bytes_;
  size_t log_bytes_;
  Combiner combiner_;
  std::optional<AggregateSpec> variadic_spec_;  // until the first value gives its field count
  std::optional<Aggregator> aggregator_;
  std::unique_ptr<KeyTable> table_;  // null while the table is bypassed
  ValueLog log_;  // with an aggregator, the log holds only the originals of non-canonical keys
  size_t log_limit_;
  KeyBatch batch_;
  std::array<uint32_t, KeyTable::kMaxBatchSize> ids_{};

  uint64_t table_pair_count_ = 0;
  uint64_t grouped_pair_count_ = 0;
  uint64_t combined_value_count_ = 0;
};

}  // namespace mrfast
