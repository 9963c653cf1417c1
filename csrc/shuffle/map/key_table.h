// The hash table that maps each distinct key to a row.
//
// Rows are stored in insertion order, so the frequent keys of skewed data share cache lines and are
// first in their chains. Buckets hold only row ids. A batch lookup has three passes (hash, bucket,
// row), each of which prefetches for the next. A table with few keys is in the cache, and is
// probed in one pass.
#pragma once

#include <span>
#include <string_view>

#include "base/bytes.h"
#include "base/pages.h"

namespace mrfast {

struct Row {
  static constexpr uint8_t kInlineBytes = 16;

  // A short key, zero-filled; or a long key's hash, then its offset and size.
  uint64_t words[2];
  uint32_t next;
  uint8_t size_code;  // a short key's size plus one, or kInlineBytes + 2; 0 matches no key
  // This field and the state words after the row belong to the Aggregator. All start as zero.
  uint16_t signature_id;

  uint64_t* state() { return reinterpret_cast<uint64_t*>(this + 1); }
};

class KeyTable {
 public:
  static constexpr size_t kMaxBatchSize = 512;

  // Uses at most `memory` bytes. Each row is followed by `state_words` 64-bit words.
  KeyTable(size_t memory, size_t state_words);

  // Whether `key_count` new keys with a total size of `key_bytes` are guaranteed to fit.
  bool has_capacity(size_t key_count, size_t key_bytes) const;

  // Writes the id of each padded key to `ids`, inserting new keys. Requires has_capacity().
  void find_or_insert_batch(std::span<const std::string_view> keys, uint32_t* ids);

  // Ids range from 1 to size().
  uint32_t size() const { return size_; }
  Row& get_row(uint32_t id) const { return rows()[id]; }
  // A view of the rows for hot loops. A local copy stays in registers while rows are written.
  struct RowArray {
    char* start;
    size_t stride;
    Row& operator[](uint32_t id) const { return *reinterpret_cast<Row*>(start + (id * stride)); }
  };
  RowArray rows() const { return {rows_.data(), stride_}; }
  // The result is padded.
  std::string_view get_key(uint32_t id) const;

 private:
  struct Probe {
    uint64_t words[2];
    uint32_t bucket;
    uint8_t size_code;
  };

  uint32_t compute_bucket(uint64_t word0, uint64_t word1, uint8_t size_code) const;
  Probe make_probe(std::string_view key) const;
  void probe_in_one_pass(std::span<const std::string_view> keys, uint32_t* ids);
  void probe_with_prefetching(std::span<const std::string_view> keys, uint32_t* ids);
  uint32_t find_or_insert(const Probe& probe, std::string_view key);
  void grow_buckets();

  size_t memory_limit_;
  size_t stride_;
  MappedArray<char> rows_;
  MappedArray<char> long_keys_;
  size_t long_key_bytes_ = 0;
  int bucket_bits_;
  MappedArray<uint32_t> buckets_;
  uint32_t size_ = 0;
};

}  // namespace mrfast
