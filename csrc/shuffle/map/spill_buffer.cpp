#include "shuffle/map/spill_buffer.h"

#include <utility>

#include "base/error.h"
#include "base/limits.h"

namespace mrfast {
namespace {

// Entries hold 32-bit offsets.
constexpr size_t kMaxRingBytes = size_t{2} << 30;
constexpr size_t kMinRingBytes = 1024;
// This prefetch distance hides the latency of main memory.
constexpr size_t kPrefetchEntries = 16;

}  // namespace

// The ring gets three fifths of `memory` and the three entry arrays get the rest. With records of
// about 36 bytes, the ring and the arrays fill at the same rate.
SpillBuffer::SpillBuffer(std::string path, size_t memory)
    : path_(std::move(path)),
      capacity_(std::clamp(memory / 5 * 3, kMinRingBytes, kMaxRingBytes)),
      max_entries_(capacity_ * 2 / 3 / (3 * sizeof(SortEntry))),
      ring_(capacity_),
      active_entries_(max_entries_),
      spilling_entries_(max_entries_),
      scratch_(max_entries_) {}

// Returns false if a record of `bytes` is too large for the ring.
bool SpillBuffer::reserve_space(size_t bytes) {
  if (bytes > max_record_bytes()) return false;
  if (entry_count_ == max_entries_ || logical_head() + bytes - segment_start_ > capacity_ / 2)
    start_spill();
  if (head_ + bytes > capacity_) {
    ++wrap_count_;
    head_ = 0;
  }
  if (logical_head() + bytes > freed_end_ + capacity_) wait_for_spill();
  const uint64_t logical_limit = std::min(freed_end_ + capacity_, segment_start_ + (capacity_ / 2));
  limit_ = std::min(capacity_, logical_limit - std::min(logical_limit, wrap_count_ * capacity_));
  return true;
}

void SpillBuffer::start_spill() {
  wait_for_spill();
  // The background thread reads the padding after its last record, so the next record skips those
  // bytes.
  head_ = std::min(head_ + kPadding, capacity_);
  segment_start_ = logical_head();
  limit_ = 0;
  std::swap(active_entries_, spilling_entries_);
  const std::span entries(spilling_entries_.data(), std::exchange(entry_count_, 0));
  pending_spill_ = std::async(std::launch::async, [this, entries] { spill_entries(entries); });
}

void SpillBuffer::wait_for_spill() {
  if (pending_spill_.valid()) pending_spill_.get();
  freed_end_ = segment_start_;
}

RunWriter& SpillBuffer::get_writer() { return writer_ ? *writer_ : writer_.emplace(path_); }

void SpillBuffer::spill_entries(std::span<SortEntry> entries) {
  if (entries.empty()) return;
  const char* ring = ring_.data();
  sorter_.sort_entries(entries, scratch_.data(), ring);
  RunWriter& writer = get_writer();
  for (size_t index = 0; index < entries.size(); ++index) {
    if (index + kPrefetchEntries < entries.size()) {
      const SortEntry& prefetched = entries[index + kPrefetchEntries];
      __builtin_prefetch(ring + prefetched.offset);
      __builtin_prefetch(ring + prefetched.offset + (prefetched.size / 2));
      __builtin_prefetch(ring + prefetched.offset + prefetched.size + 8);
    }
    Record record{{ring + entries[index].offset, entries[index].size}, {}};
    read_length_prefixed(record.key.data() + record.key.size(), record.values);
    writer.add_record(record);
  }
  runs_.push_back(writer.finish_run());
}

void SpillBuffer::write_oversized_record(Record record) {
  // A group's record holds up to a block of values before its last value.
  if (record.key.size() + record.values.size() > kMaxPairBytes + (2 * kBlockBytes)) {
    throw RecordError(kPairTooLarge);
  }
  start_spill();
  wait_for_spill();
  get_writer().add_record(record);
  runs_.push_back(get_writer().finish_run());
}

std::vector<Run> SpillBuffer::finish_runs() {
  wait_for_spill();
  spill_entries({active_entries_.data(), std::exchange(entry_count_, 0)});
  if (writer_) writer_->close();
  return std::move(runs_);
}

}  // namespace mrfast
