// Drops most pairs with a duplicate raw key, so that `sort -u` need not sort them. A direct-mapped
// cache holds one recent key per slot. The first pair of a key is never dropped.
#pragma once

#include <memory>
#include <vector>

#include "base/pages.h"
#include "pipeline/sink.h"
#include "shuffle/map/hash.h"

namespace mrfast {

class DuplicateFilter final : public Sink {
 public:
  explicit DuplicateFilter(std::shared_ptr<Sink> sink)
      : sink_(std::move(sink)), slots_(kSlotCount) {}

  void write(std::span<const Pair> pairs) override {
    if (bypass_count_ > 0) {
      bypass_count_ -= std::min(bypass_count_, pairs.size());
      return sink_->write(pairs);
    }
    batch_slots_.clear();
    for (const Pair& pair : pairs) {
      __builtin_prefetch(
          batch_slots_.emplace_back(&slots_[hash_bytes(pair.key.text()) % kSlotCount]));
    }
    retained_pairs_.clear();
    for (size_t index = 0; index < pairs.size(); ++index) {
      if (!batch_slots_[index]->replace_key(pairs[index].key.text())) continue;
      retained_pairs_.push_back(pairs[index]);
    }
    if (!retained_pairs_.empty()) sink_->write(retained_pairs_);
    drop_count_ += pairs.size() - retained_pairs_.size();
    probe_count_ += pairs.size();
    if (probe_count_ < kSlotCount) return;
    if (drop_count_ < probe_count_ / kBreakEvenRatio) bypass_count_ = kBypassFactor * probe_count_;
    probe_count_ = drop_count_ = 0;
  }

  void close() override { sink_->close(); }

 private:
  // A slot fills one cache line.
  struct Slot {
    uint8_t size_plus_one;  // zero for an empty slot
    char bytes[63];

    // Stores `key`, unless it is longer than `bytes`. Returns false if the slot already holds
    // `key`.
    bool replace_key(std::string_view key) {
      if (key.size() > sizeof bytes) return true;
      if (size_plus_one == key.size() + 1 && key == std::string_view(bytes, key.size()))
        return false;
      size_plus_one = static_cast<uint8_t>(key.size() + 1);
      std::memcpy(bytes, key.data(), sizeof bytes);
      return true;
    }
  };

  // The slots take 2 MiB, which fits in the minimum scratch memory of a task.
  static constexpr size_t kSlotCount = size_t{1} << 15;
  // A lookup costs about an eighth of sorting a line. If a smaller fraction of the pairs is
  // dropped, the filter is bypassed for kBypassFactor times as many pairs as it probed.
  static constexpr size_t kBreakEvenRatio = 8;
  static constexpr size_t kBypassFactor = 32;

  std::shared_ptr<Sink> sink_;
  MappedArray<Slot> slots_;
  std::vector<Slot*> batch_slots_;
  std::vector<Pair> retained_pairs_;
  size_t probe_count_ = 0;
  size_t drop_count_ = 0;
  size_t bypass_count_ = 0;
};

}  // namespace mrfast
