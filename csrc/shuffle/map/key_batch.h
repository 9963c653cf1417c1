// The encoded keys of a batch of pairs.
#pragma once

#include <algorithm>
#include <array>
#include <span>

#include "shuffle/map/key_table.h"
#include "value/key_codec.h"
#include "value/value_codec.h"

namespace mrfast {

class KeyBatch {
 public:
  // Encodes the keys of a prefix of `pairs`, at most one batch, and returns that prefix. With
  // `raw_keys`, keys are byte strings that need no encoding.
  std::span<const Pair> encode_batch(std::span<const Pair> pairs, bool raw_keys) {
    pairs = pairs.first(std::min(pairs.size(), KeyTable::kMaxBatchSize));
    has_noncanonical_key_ = false;
    if (!raw_keys && !pairs.empty() && !pairs.front().key.is(Tag::Str)) {
      encode_into_buffer(pairs);
      return pairs.first(size_);
    }
    const Tag unencoded_tag = raw_keys ? Tag::Bytes : Tag::Str;
    bool all_unencoded = true;
    size_t total_bytes = 0;
    for (size_t index = 0; index < pairs.size(); ++index) {
      const Value& key = pairs[index].key;
      all_unencoded &= key.is(unencoded_tag);
      keys_[index] = key.text();
      total_bytes += key.size();
    }
    byte_count_ = total_bytes;
    size_ = pairs.size();
    if (!raw_keys && (!all_unencoded || total_bytes > kBatchBytes)) encode_into_buffer(pairs);
    return pairs.first(size_);
  }

  // The encoded keys are padded, and valid as long as the pairs.
  std::span<const std::string_view> keys() const { return {keys_.data(), size_}; }
  size_t byte_count() const { return byte_count_; }
  bool has_noncanonical_key() const { return has_noncanonical_key_; }
  bool is_noncanonical(size_t index) const {
    return has_noncanonical_key_ && noncanonical_flags_[index];
  }

  // Appends the value of `pair`, which is at `index` in the batch. The original key precedes the
  // value if the key is non-canonical.
  void encode_pair_value(const Pair& pair, size_t index, Buffer& out) const {
    if (is_noncanonical(index)) [[unlikely]]
      encode_original_key(out, pair.key);
    encode_shuffle_value(out, pair.value);
  }

 private:
  // A batch ends at this many key bytes, which bounds its memory to about that of its longest key.
  static constexpr size_t kBatchBytes = size_t{64} << 10;

  void encode_into_buffer(std::span<const Pair> pairs) {
    encoded_.clear();
    size_ = encode_keys(encoded_, pairs, kBatchBytes, keys_.data(), noncanonical_flags_.data());
    has_noncanonical_key_ = std::memchr(noncanonical_flags_.data(), 1, size_) != nullptr;
    byte_count_ = encoded_.size();
  }

  std::array<std::string_view, KeyTable::kMaxBatchSize> keys_;
  std::array<bool, KeyTable::kMaxBatchSize> noncanonical_flags_{};
  bool has_noncanonical_key_ = false;
  Buffer encoded_;
  size_t size_ = 0;
  size_t byte_count_ = 0;
};

}  // namespace mrfast
