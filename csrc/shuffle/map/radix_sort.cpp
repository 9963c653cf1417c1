// MSD radix sort on 8-byte prefixes:
//
// 1. A bucket is partitioned on the highest bits in which its prefixes differ.
// 2. Small buckets are insertion-sorted by prefix.
// 3. Entries with equal prefixes skip all the bytes that they share, load the next eight, and go
//    back to step 1. Keys are zero-extended, and key size breaks the remaining ties.

#include "shuffle/map/radix_sort.h"

#include <algorithm>
#include <utility>

#include "shuffle/run/run.h"

namespace mrfast {
namespace {

// Up to this size, insertion sort is faster than another partitioning pass.
constexpr uint32_t kMaxInsertionSortSize = 16;
// The write positions of 4096 buckets still fit in the L2 cache.
constexpr int kMaxDigitBits = 12;
constexpr uint32_t kPrefetchEntries = 16;

}  // namespace

void RadixSorter::start_sort(std::span<SortEntry> entries, SortEntry* scratch, const char* base) {
  base_ = base;
  scratch_ = scratch;
  if (entries.size() > 1)
    pending_.push_back({entries.data(), static_cast<uint32_t>(entries.size()), 0});
}

void RadixSorter::sort_until(const SortEntry* end) {
  while (!pending_.empty() && pending_.back().entries < end) {
    const Bucket bucket = pending_.back();
    pending_.pop_back();
    const auto pending_count = std::ssize(pending_);
    uint64_t varying_bits = 0;
    bool is_sorted = true;
    for (uint32_t index = 1; index < bucket.count; ++index) {
      varying_bits |= bucket.entries[index].prefix ^ bucket.entries[index - 1].prefix;
      is_sorted &= bucket.entries[index].prefix >= bucket.entries[index - 1].prefix;
    }
    if (varying_bits == 0) {
      load_next_prefixes(bucket);
    } else if (is_sorted) {
      enqueue_ties(bucket);
    } else if (bucket.count <= kMaxInsertionSortSize) {
      std::copy_n(bucket.entries, bucket.count, scratch_);
      insertion_sort(bucket, scratch_);
    } else {
      partition_bucket(bucket, varying_bits);
    }
    std::reverse(pending_.begin() + pending_count, pending_.end());
  }
}

void RadixSorter::partition_bucket(Bucket bucket, uint64_t varying_bits) {
  const int top_bit = std::bit_width(varying_bits);
  const int digit_bits =
      std::min({top_bit, kMaxDigitBits, static_cast<int>(std::bit_width(bucket.count))});
  const int shift = top_bit - digit_bits;
  const uint32_t mask = (1U << digit_bits) - 1;
  const std::span entries(bucket.entries, bucket.count);

  counts_.assign(mask + 1, 0);
  uint32_t* counts = counts_.data();
  for (const SortEntry& entry : entries) ++counts[(entry.prefix >> shift) & mask];
  uint32_t total = 0;
  for (uint32_t& count : counts_) total += std::exchange(count, total);
  for (const SortEntry& entry : entries) scratch_[counts[(entry.prefix >> shift) & mask]++] = entry;

  // Adjacent small buckets are sorted in one call, because a branch per bucket would mispredict.
  uint32_t sorted_end = 0;
  uint32_t start = 0;
  const auto sort_small_buckets = [&](uint32_t end) {
    if (end > sorted_end)
      insertion_sort({bucket.entries + sorted_end, end - sorted_end, bucket.depth},
                     scratch_ + sorted_end);
    sorted_end = end;
  };
  for (const uint32_t end : counts_) {
    if (end - start > kMaxInsertionSortSize) {
      sort_small_buckets(start);
      std::copy(scratch_ + start, scratch_ + end, bucket.entries + start);
      pending_.push_back({bucket.entries + start, end - start, bucket.depth});
      sorted_end = end;
    }
    start = end;
  }
  sort_small_buckets(bucket.count);
}

// Insertion-sorts `source` into `bucket`. Each entry must be near its final index.
void RadixSorter::insertion_sort(Bucket bucket, const SortEntry* source) {
  SortEntry* to = bucket.entries;
  for (uint32_t next = 0; next < bucket.count; ++next) {
    const SortEntry entry = source[next];
    uint32_t index = next;
    for (; index > 0 && to[index - 1].prefix > entry.prefix; --index) to[index] = to[index - 1];
    to[index] = entry;
  }
  enqueue_ties(bucket);
}

void RadixSorter::enqueue_ties(Bucket bucket) {
  uint32_t prefetch_index = 1;
  for (uint32_t index = 1; index < bucket.count; ++index) {
    if (bucket.entries[index].prefix != bucket.entries[index - 1].prefix) continue;
    const uint32_t start = index - 1;
    // Most ties have two or three entries, so the prefetch distance spans several ties.
    const uint32_t prefetch_end = std::min(index + (2 * kPrefetchEntries), bucket.count);
    for (prefetch_index = std::max(prefetch_index, index); prefetch_index < prefetch_end;
         ++prefetch_index) {
      const SortEntry* pair = bucket.entries + prefetch_index - 1;
      if (pair[0].prefix != pair[1].prefix) continue;
      __builtin_prefetch(base_ + pair[0].offset + bucket.depth + 8);
      __builtin_prefetch(base_ + pair[1].offset + bucket.depth + 8);
    }
    while (index < bucket.count && bucket.entries[index].prefix == bucket.entries[start].prefix)
      ++index;
    load_next_prefixes({bucket.entries + start, index - start, bucket.depth});
  }
}

void RadixSorter::load_next_prefixes(Bucket bucket) {
  const std::span entries(bucket.entries, bucket.count);
  const auto get_suffix = [&](const SortEntry& entry, size_t depth) {
    depth = std::min<size_t>(depth, entry.size);
    return std::string_view(base_ + entry.offset + depth, entry.size - depth);
  };
  size_t depth = bucket.depth + 8;
  const std::string_view first_suffix = get_suffix(entries.front(), depth);
  size_t common_size = first_suffix.size();
  const auto prefetch_key = [&](size_t index) {
    if (index + kPrefetchEntries >= entries.size()) return;
    __builtin_prefetch(base_ + entries[index + kPrefetchEntries].offset + depth);
  };
  for (size_t index = 1; index < entries.size() && common_size > 0; ++index) {
    prefetch_key(index);
    common_size =
        count_common_prefix(first_suffix.substr(0, common_size), get_suffix(entries[index], depth));
  }
  depth += common_size;

  if (std::ranges::all_of(entries, [&](const SortEntry& entry) { return entry.size <= depth; })) {
    if (!std::ranges::is_sorted(entries, {}, &SortEntry::size)) {
      std::ranges::stable_sort(entries, {}, &SortEntry::size);
    }
    return;
  }
  for (size_t index = 0; index < entries.size(); ++index) {
    prefetch_key(index);
    const std::string_view bytes = get_suffix(entries[index], depth);
    entries[index].prefix = load_sort_prefix(bytes.data(), bytes.size());
  }
  pending_.push_back({bucket.entries, bucket.count, static_cast<uint32_t>(depth)});
}

}  // namespace mrfast
