#include "shuffle/map/collector.h"

#include <utility>

namespace mrfast {
namespace {

// A larger log saves few key writes, and exceeds the cache during group_by_key().
constexpr size_t kMaxLogBytes = size_t{48} << 20;
// The initial log limit. With few keys, the combiner runs while their values are in the L2 cache.
constexpr size_t kFirstCombineBytes = size_t{512} << 10;
// A combiner call costs as much as dozens of values, so smaller groups are deferred.
constexpr size_t kMinCombineGroupBytes = 64;
// The number of distinct keys after which the collector tests whether keys repeat.
constexpr uint32_t kKeySampleSize = 1 << 20;
// Grouping copies a value twice, which for values this large costs more than sorting their keys.
constexpr size_t kLargeValueBytes = 512;
constexpr size_t kValueSampleBytes = size_t{1} << 20;
// The aggregator's description of a row takes about 120 bytes per field, outside the memory budget.
constexpr size_t kMaxVariadicFields = size_t{1} << 14;

}  // namespace

// The groups of the value log. A group smaller than `min_group_bytes` is appended to the log again.
class Collector::LoggedGroups final : public Groups {
 public:
  LoggedGroups(Collector& collector, size_t min_group_bytes)
      : table_(*collector.table_),
        log_(collector.log_),
        last_id_(table_.size()),
        min_group_bytes_(min_group_bytes) {}

  bool next_group() override {
    while (++id_ <= last_id_) {
      const std::string_view values = log_.get_group(id_);
      if (values.size() >= min_group_bytes_) {
        start_group(table_.get_key(id_), values, true);
        return true;
      }
      if (values.empty()) continue;
      log_.values().append_padded(values);
      log_.commit_values(id_);
    }
    return false;
  }
  void rewind() override { set_window(log_.get_group(id_)); }

 private:
  bool next_window() override { return false; }

  const KeyTable& table_;
  ValueLog& log_;
  uint32_t last_id_;
  size_t min_group_bytes_;
  uint32_t id_ = 0;
};

// Appends the combiner's output to the log for another round or, if `is_final`, to the spill sink.
class Collector::CombinerOutputSink final : public Sink {
 public:
  CombinerOutputSink(Collector& collector, bool is_final)
      : collector_(collector), is_final_(is_final) {}

  void write(std::span<const Pair> pairs) override {
    while (!is_final_ && !pairs.empty()) {
      const std::span<const Pair> batch_pairs = batch_.encode_batch(pairs, false);
      // The table can be full only if the combiner yields new keys.
      if (!collector_.table_->has_capacity(batch_pairs.size(), batch_.byte_count())) break;
      collector_.table_->find_or_insert_batch(batch_.keys(), ids_.data());
      for (size_t index = 0; index < batch_pairs.size(); ++index) {
        batch_.encode_pair_value(batch_pairs[index], index, collector_.log_.values());
        collector_.log_.commit_values(ids_[index]);
      }
      pairs = pairs.subspan(batch_pairs.size());
    }
    collector_.combined_value_count_ += pairs.size();
    collector_.spill_sink_->write(pairs);
  }
  void close() override {}

 private:
  Collector& collector_;
  bool is_final_;
  KeyBatch batch_;
  std::array<uint32_t, KeyTable::kMaxBatchSize> ids_{};
};

Collector::Collector(std::shared_ptr<SpillSink> spill_sink, size_t memory, Combiner combiner)
    : spill_sink_(std::move(spill_sink)),
      table_bytes_(memory - (2 * std::min(memory / 5, kMaxLogBytes))),
      log_bytes_(std::min(memory / 5, kMaxLogBytes)),
      combiner_(std::move(combiner)),
      log_(log_bytes_),
      log_limit_(combiner_ ? std::min(log_bytes_, kFirstCombineBytes) : log_bytes_) {
  reset_table();
}

void Collector::enable_aggregation(AggregateSpec spec) {
  if (!table_) return;
  if (spec.is_variadic) {
    variadic_spec_ = std::move(spec);
    return;
  }
  if (table_->size() > 0) flush_values();
  aggregator_.emplace(std::move(spec));
  reset_table();
}

void Collector::resolve_variadic_spec(AggregateSpec spec, Value first_value) {
  variadic_spec_.reset();
  if (!first_value.is(Tag::Tuple) && !first_value.is(Tag::List)) return;
  const size_t field_count = first_value.items().size();
  if (field_count == 0 || field_count > kMaxVariadicFields) return;
  spec.fields = std::vector(field_count, spec.fields.front());
  spec.is_variadic = false;
  enable_aggregation(std::move(spec));
}

void Collector::reset_table() {
  table_.reset();
  table_ = std::make_unique<KeyTable>(table_bytes_, aggregator_ ? aggregator_->field_count() : 0);
  table_pair_count_ = 0;
}

void Collector::write(std::span<const Pair> pairs) {
  if (variadic_spec_ && !pairs.empty()) {
    resolve_variadic_spec(*variadic_spec_, pairs.front().value);
  }
  while (table_ && !pairs.empty()) pairs = pairs.subspan(add_batch(pairs));
  if (!pairs.empty()) spill_sink_->write(pairs);
}

// Returns the number of pairs consumed, which is 0 if the call only flushed a full table.
size_t Collector::add_batch(std::span<const Pair> pairs) {
  pairs = batch_.encode_batch(pairs, false);
  const bool has_log_capacity = !aggregator_ || log_.size() < log_bytes_;
  if (!table_->has_capacity(pairs.size(), batch_.byte_count()) || !has_log_capacity) {
    if (table_->size() == 0) {
      if (pairs.size() > 1) return add_batch(pairs.first(pairs.size() / 2));
      spill_sink_->write(pairs);
      return 1;
    }
    flush_values();
    // The table saves time only if more than a quarter of the pairs have a key that is already
    // present.
    const bool has_repeated_keys = uint64_t{table_->size()} * 4 < table_pair_count_ * 3;
    has_repeated_keys ? reset_table() : table_.reset();
    return 0;
  }
  const uint32_t last_known_id = table_->size();
  table_->find_or_insert_batch(batch_.keys(), ids_.data());

  size_t consumed_count = pairs.size();
  if (!aggregator_) {
    log_batch(pairs);
  } else {
    consumed_count = aggregator_->aggregate_batch(pairs, ids_.data(), *table_);
    if (batch_.has_noncanonical_key()) log_original_keys(pairs, last_known_id);
    if (consumed_count < pairs.size()) {
      flush_values();
      aggregator_.reset();
      reset_table();
    }
  }
  grouped_pair_count_ += consumed_count;
  table_pair_count_ += consumed_count;
  const bool has_unique_keys = last_known_id < kKeySampleSize && table_->size() >= kKeySampleSize &&
                               uint64_t{table_->size()} * 20 > table_pair_count_ * 19;
  const bool has_large_values = !combiner_ && !aggregator_ && log_.size() >= kValueSampleBytes &&
                                log_.size() > table_pair_count_ * kLargeValueBytes;
  if (has_unique_keys || has_large_values) {
    flush_values();
    table_.reset();
  }
  return consumed_count;
}

void Collector::log_batch(std::span<const Pair> pairs) {
  for (size_t index = 0; index < pairs.size(); ++index) {
    batch_.encode_pair_value(pairs[index], index, log_.values());
    log_.commit_values(ids_[index]);
    if (log_.size() >= log_limit_) [[unlikely]]
      compact_value_log();
  }
}

// Logs the original of each new non-canonical key, because a group's key is the one that arrived
// first. New keys have ids above `last_known_id`.
void Collector::log_original_keys(std::span<const Pair> pairs, uint32_t last_known_id) {
  for (size_t index = 0; index < pairs.size(); ++index) {
    if (ids_[index] <= last_known_id) continue;
    last_known_id = ids_[index];
    if (!batch_.is_noncanonical(index)) continue;
    encode_original_key(log_.values(), pairs[index].key);
    log_.commit_values(last_known_id);
  }
}

// Frees space in the value log. Key ids stay valid.
void Collector::compact_value_log() {
  const bool can_reinsert = table_->has_capacity(KeyTable::kMaxBatchSize, 0);
  if (combiner_ && can_reinsert) {
    run_combiner(false);
    // Each round visits all keys and all retained values, so the limit is four times their size.
    const size_t overhead = log_.size() + (size_t{8} * table_->size());
    log_limit_ = std::clamp(4 * overhead, log_limit_, log_bytes_);
    if (log_.size() < log_limit_ / 2) return;
  }
  flush_values();
}

void Collector::run_combiner(bool is_final) {
  log_.group_by_key(table_->size());
  LoggedGroups groups(*this, is_final ? 1 : kMinCombineGroupBytes);
  CombinerOutputSink results(*this, is_final);
  combiner_(groups, results);
}

void Collector::flush_values() {
  if (aggregator_) {
    const bool has_original_keys = log_.size() > 0;
    if (has_original_keys) log_.group_by_key(table_->size());
    Buffer value;
    for (uint32_t id = 1; id <= table_->size(); ++id) {
      if (table_->get_row(id).signature_id == 0) continue;
      value.clear();
      if (has_original_keys) value.append_padded(log_.get_group(id));
      aggregator_->encode_result(value, table_->get_row(id));
      spill_sink_->write_group({table_->get_key(id), value.view()});
      ++combined_value_count_;
    }
  } else if (combiner_) {
    run_combiner(true);
  } else {
    log_.group_by_key(table_->size());
    for (uint32_t id = 1; id <= table_->size(); ++id) {
      if (!log_.get_group(id).empty())
        spill_sink_->write_group({table_->get_key(id), log_.get_group(id)});
    }
  }
}

void Collector::close() {
  if (table_) flush_values();
  table_.reset();
  spill_sink_->close();
}

}  // namespace mrfast
