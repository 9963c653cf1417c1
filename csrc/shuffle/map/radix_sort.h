// A stable sort of byte-string keys that moves only 16-byte entries.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "base/bytes.h"

namespace mrfast {

// A padded key at `offset` from some base address.
struct SortEntry {
  uint64_t prefix;
  uint32_t offset;
  uint32_t size;

  static SortEntry from_key(std::string_view key, size_t offset) {
    return {load_sort_prefix(key.data(), key.size()), static_cast<uint32_t>(offset),
            static_cast<uint32_t>(key.size())};
  }
};

// Retains its working memory between calls, since a secondary sort runs once per key.
class RadixSorter {
 public:
  // `scratch` must hold entries.size() entries. The prefixes of `entries` are undefined afterwards.
  void sort_entries(std::span<SortEntry> entries, SortEntry* scratch, const char* base) {
    start_sort(entries, scratch, base);
    sort_until(entries.data() + entries.size());
  }

  // Sorts incrementally: after sort_until(), the entries before `end` are at their final indexes.
  void start_sort(std::span<SortEntry> entries, SortEntry* scratch, const char* base);
  void sort_until(const SortEntry* end);

 private:
  // Entries whose keys are equal before byte `depth`, and whose prefixes start at that byte.
  struct Bucket {
    SortEntry* entries;
    uint32_t count;
    uint32_t depth;
  };

  void partition_bucket(Bucket bucket, uint64_t varying_bits);
  void insertion_sort(Bucket bucket, const SortEntry* source);
  void enqueue_ties(Bucket bucket);
  void load_next_prefixes(Bucket bucket);

  const char* base_ = nullptr;
  SortEntry* scratch_ = nullptr;
  // The unsorted buckets, with the lowest on top. Recursion could overflow the call stack.
  std::vector<Bucket> pending_;
  std::vector<uint32_t> counts_;
};

}  // namespace mrfast
