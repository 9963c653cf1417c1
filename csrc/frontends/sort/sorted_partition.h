// One range partition of the sorted lines of a file that fits in memory. No line is copied before
// it is written, and nothing is spilled or merged:
//
// 1. Every partition takes the same sample of lines, so adjacent partitions compute equal bounds.
// 2. A partition scans the file, and records a SortEntry for each line within its bounds.
// 3. It sorts the entries incrementally, and returns (line, None) pairs in order.
//
// If the entries exceed their memory, the upper half is deferred to another scan.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "formats/text/line_source.h"
#include "pipeline/sink.h"
#include "shuffle/map/radix_sort.h"

namespace mrfast {

class SortedPartition final : public Source {
 public:
  // Entries hold 32-bit offsets.
  static constexpr size_t kMaxFileBytes = UINT32_MAX;
  static constexpr size_t kBytesPerLine = 2 * sizeof(SortEntry);

  // Divides the lines in the first `file_size` bytes of `path` into `partition_count` partitions,
  // and reads partition `partition_index`. With `unique`, equal lines belong to the same partition,
  // and many duplicates are dropped.
  SortedPartition(const std::string& path, size_t file_size, size_t partition_index,
                  size_t partition_count, size_t memory, bool unique);

  std::span<const Pair> next() override;
  std::string get_location(size_t index) override {
    return lines_ ? lines_->get_location(index) : "";
  }
  uint64_t bytes_read() const override { return bytes_read_; }

 private:
  // The offset distinguishes equal lines, so that they can be distributed over several partitions.
  struct SortKey {
    uint64_t prefix = 0;
    std::string_view line;
    uint64_t offset = 0;

    auto operator<=>(const SortKey&) const = default;
  };
  class EntrySink;

  static SortKey make_sort_key(std::string_view line, uint64_t offset) {
    return {load_sort_prefix(line.data(), line.size()), line, offset};
  }
  std::string_view get_line(const SortEntry& entry) const {
    return {file_.data() + entry.offset, entry.size};
  }
  std::vector<SortKey> sample_keys();
  void scan_file();
  std::span<const Pair> select_lines(std::span<const Pair> lines);
  void defer_upper_half();

  Span span_;
  bool unique_;
  MappedFile file_;
  SortKey lower_;
  std::optional<SortKey> upper_;  // the upper bound of the current scan
  std::optional<SortKey> end_;
  bool needs_scan_ = true;
  std::optional<LineSource> lines_;  // set during a scan

  size_t capacity_;
  MappedArray<SortEntry> entries_;
  MappedArray<SortEntry> scratch_;
  RadixSorter sorter_;
  size_t entry_count_ = 0;
  size_t returned_count_ = 0;
  uint64_t bytes_read_ = 0;
  std::array<Pair, LineSource::kMaxBatchLines> pairs_;
};

}  // namespace mrfast
