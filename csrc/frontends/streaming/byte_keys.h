// Shuffle keys of arbitrary bytes, with Hadoop's sort order and partitioning.
//
// With a comparator, a pair is encoded as (fields + key, (size of fields, value)). Different keys
// with equal fields thus stay distinct, in byte order.
#pragma once

#include <array>
#include <functional>
#include <optional>

#include "frontends/sort/key_fields.h"
#include "pipeline/groups.h"
#include "pipeline/transform.h"
#include "shuffle/map/partition.h"

namespace mrfast {

// Returns a key that sorts in the order of `bytes`; its text() is `bytes`. The shuffle neither
// copies nor validates the bytes of a Str, provided that the first is not FF. Keys that start with
// FF become Bytes, which sort last as required.
inline Value make_byte_key(std::string_view bytes) {
  return bytes.starts_with('\xFF') ? Value::make_bytes(bytes) : Value::make_str(bytes, false);
}

// Encodes Bytes and Str keys for the shuffle. Keys of other types are unchanged.
class ByteKeys final : public Transform {
 public:
  explicit ByteKeys(std::optional<KeyFields> comparator) : comparator_(std::move(comparator)) {}

 private:
  void rewrite_pairs(std::span<const Pair> pairs) override;

  std::optional<KeyFields> comparator_;
  Buffer encoded_key_;
};

// Flattens groups into the original pairs that ByteKeys encoded.
class UngroupedSource final : public Source {
 public:
  explicit UngroupedSource(std::shared_ptr<Groups> groups) : groups_(std::move(groups)) {
    advance_group();
  }

  std::span<const Pair> next() override;
  std::string get_location(size_t /*index*/) override {
    return "key " + std::to_string(group_count_);
  }
  uint64_t bytes_read() const override { return 0; }

  // The first group is counted at construction, so the count is zero only for an empty input.
  uint64_t group_count() const { return group_count_; }

 private:
  void advance_group() {
    is_finished_ = !groups_->next_group();
    group_count_ += is_finished_ ? 0 : 1;
  }

  std::shared_ptr<Groups> groups_;
  bool is_finished_ = false;
  uint64_t group_count_ = 0;
  Arena arena_;
  std::array<Pair, kBatchPairs> pairs_;
};

// Both partitioners take the records of pairs that ByteKeys encoded.

// Hadoop's HashPartitioner, for Text and LongWritable keys.
Partitioner make_hadoop_hash_partitioner(uint16_t partition_count);

// Hadoop's KeyFieldBasedPartitioner. `replace_invalid_utf8` must behave as Java's decoder does.
Partitioner make_key_field_partitioner(
    uint16_t partition_count, KeyFields fields,
    std::function<std::string(std::string_view)> replace_invalid_utf8);

}  // namespace mrfast
