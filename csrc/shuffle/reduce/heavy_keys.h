// Tracks the keys whose values have the largest total size, for the job's report.
#pragma once

#include <algorithm>
#include <functional>
#include <string_view>
#include <vector>

#include "value/value_codec.h"

namespace mrfast {

class HeavyKeys {
 public:
  struct Entry {
    uint64_t value_bytes;
    Buffer key;  // encoded as a value
  };

  // Records a group whose values take `value_bytes`. `key_bytes` is the shuffle encoding of `key`.
  void observe_key(Value key, std::string_view key_bytes, uint64_t value_bytes) {
    if (value_bytes > threshold_bytes_) [[unlikely]]
      insert_entry(key_bytes.size() <= kMaxKeyBytes
                       ? key
                       : Value::make_bytes(key_bytes.substr(0, kMaxKeyBytes)),
                   value_bytes);
  }

  // Sorted by descending size; entries of equal size are in observation order.
  const std::vector<Entry>& entries() const { return entries_; }

 private:
  static constexpr size_t kMaxEntries = 10;
  // A longer key is truncated to this size and stored as Bytes.
  static constexpr size_t kMaxKeyBytes = 1024;

  [[gnu::noinline]] void insert_entry(Value key, uint64_t value_bytes) {
    const auto position =
        std::ranges::upper_bound(entries_, value_bytes, std::greater(), &Entry::value_bytes);
    encode_value(entries_.insert(position, {value_bytes, {}})->key, key);
    if (entries_.size() > kMaxEntries) entries_.pop_back();
    if (entries_.size() == kMaxEntries) threshold_bytes_ = entries_.back().value_bytes;
  }

  std::vector<Entry> entries_;
  uint64_t threshold_bytes_ = 0;
};

}  // namespace mrfast
