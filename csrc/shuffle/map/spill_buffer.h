// The circular buffer: accepts records in any order and writes them as sorted runs.
//
//      spilling         filling       free
//   |==============|###########|..............|     the end wraps around to the start
//   freed_end_  segment_start_  head_
//
// When a segment fills half of the ring, a background thread sorts and writes that segment while
// the caller fills the other half. The thread never calls Python. Equal keys keep their insertion
// order, within a run and across runs.
#pragma once

#include <future>
#include <optional>
#include <string>
#include <vector>

#include "base/pages.h"
#include "shuffle/map/radix_sort.h"
#include "shuffle/run/run_writer.h"

namespace mrfast {

class SpillBuffer {
 public:
  // Uses at most `memory` bytes. The file at `path` is created only if a record is added.
  SpillBuffer(std::string path, size_t memory);

  // Copies `record`, whose strings must be padded.
  void add_record(Record record) {
    const size_t max_size = get_max_encoded_size(record) + kPadding;
    if ((head_ + max_size > limit_ || entry_count_ == max_entries_) && !reserve_space(max_size))
        [[unlikely]] {
      return write_oversized_record(record);
    }
    char* destination = ring_.data() + head_;
    active_entries_[entry_count_++] = SortEntry::from_key(record.key, head_);
    destination = copy_padded(destination, record.key.data(), record.key.size());
    head_ = write_length_prefixed(destination, record.values) - ring_.data();
  }

  // Spills the buffered records and closes the file. Returns the runs in insertion order.
  std::vector<Run> finish_runs();

  // A larger record bypasses the ring and is written as a separate run.
  size_t max_record_bytes() const { return capacity_ / 4; }
  uint64_t wrap_count() const { return wrap_count_; }

 private:
  // The head's offset without wraparound, including the unused gaps at the end of the ring.
  uint64_t logical_head() const { return (wrap_count_ * capacity_) + head_; }
  bool reserve_space(size_t bytes);
  void start_spill();
  void wait_for_spill();
  void spill_entries(std::span<SortEntry> entries);
  void write_oversized_record(Record record);
  RunWriter& get_writer();

  std::string path_;
  size_t capacity_;
  size_t max_entries_;
  MappedArray<char> ring_;
  MappedArray<SortEntry> active_entries_;
  size_t entry_count_ = 0;
  size_t head_ = 0;
  size_t limit_ = 0;  // head_ may advance to here without a call of reserve_space()
  uint64_t wrap_count_ = 0;
  uint64_t segment_start_ = 0;  // segment_start_ and freed_end_ are offsets like logical_head()
  uint64_t freed_end_ = 0;

  // The background thread owns these members while it runs.
  MappedArray<SortEntry> spilling_entries_;
  MappedArray<SortEntry> scratch_;
  RadixSorter sorter_;
  std::optional<RunWriter> writer_;
  std::vector<Run> runs_;
  // Declared last, so that its destructor joins the thread before other members are destroyed.
  std::future<void> pending_spill_;
};

}  // namespace mrfast
