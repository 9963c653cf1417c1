// A run: records in checksummed blocks, then a sparse index. One file can hold many runs.
//
//   run     block ... block, index block
//   block   payload size (4 bytes), checksum (4 bytes), payload
//   payload record ... record
//   record  varint key size, key, varint values size, one or more encoded values
//
// The checksum is the low half of the payload's XXH3, exclusive-or the size field. If that field
// has kCompressedFlag set, the payload is the records' size (4 bytes) and their LZ4 block.
//
// The index's records have the first key of a block, truncated to kIndexKeyBytes, and the block's
// file offset (8 bytes). The last record has the run's last key and the index's own offset.
// Fixed-size numbers are little-endian. The shuffle's runs are in key order.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/bytes.h"

namespace mrfast {

inline constexpr size_t kBlockHeaderBytes = 8;
inline constexpr uint32_t kCompressedFlag = 1U << 31;
// A merge holds one block per run; at this size, dozens of blocks fit in the L2 cache.
inline constexpr size_t kBlockBytes = size_t{32} << 10;
// This size is longer than the common prefix of URLs or paths, yet small enough to bound the index
// of huge keys.
inline constexpr size_t kIndexKeyBytes = 256;

struct IndexEntry {
  std::string key;
  uint64_t offset = 0;
};

struct Run {
  std::string path;
  uint64_t start = 0;
  uint64_t index_offset = 0;  // the end of the record blocks
  uint64_t record_count = 0;
  uint64_t max_block_bytes = 0;  // the memory that a reader needs
  uint64_t saved_bytes = 0;      // the bytes saved by compression
  // Evenly spaced index entries, from which the coordinator plans key ranges. Empty after planning.
  std::vector<IndexEntry> samples;
};

struct Record {
  std::string_view key;
  std::string_view values;
};

inline size_t get_max_encoded_size(Record record) {
  return record.key.size() + record.values.size() + (2 * kMaxVarintBytes);
}

// These two functions require padded strings, and return the end of the bytes written or read.
inline char* write_length_prefixed(char* destination, std::string_view bytes) {
  return copy_padded(put_varint(destination, bytes.size()), bytes.data(), bytes.size());
}

inline const char* read_length_prefixed(const char* source, std::string_view& bytes) {
  uint64_t size = 0;
  source = get_varint(source, size);
  bytes = {source, static_cast<uint32_t>(size)};
  return source + bytes.size();
}

// Returns the size of the common prefix of the padded strings `a` and `b`.
inline size_t count_common_prefix(std::string_view a, std::string_view b) {
  const size_t min_size = std::min(a.size(), b.size());
  for (size_t offset = 0; offset < min_size; offset += 8) {
    const uint64_t difference =
        load<uint64_t>(a.data() + offset) ^ load<uint64_t>(b.data() + offset);
    if (difference != 0) return std::min(min_size, offset + (std::countr_zero(difference) / 8));
  }
  return min_size;
}

}  // namespace mrfast
