// A cursor over the records of a run. A missing, truncated or corrupt file throws CorruptDataError.
#pragma once

#include <optional>
#include <string>

#include "io/file.h"
#include "shuffle/run/run.h"

namespace mrfast {

// The keys from `lower` up to, but not including, `upper`.
struct KeyRange {
  std::string lower;
  std::optional<std::string> upper;
};

class RunReader {
 public:
  // The cursor starts before the first record. `run` may be restricted to a range of its blocks.
  explicit RunReader(const Run& run);

  // Restricts a sorted run to `range`; must precede next(). Returns prefixes of the first and the
  // last key of the complete run.
  std::pair<std::string, std::string> seek(const KeyRange& range);

  // Advances to the next record. Returns false at the end.
  bool next() {
    if (cursor_ == end_ && !load_next_block()) return false;
    read_record();
    return !needs_bounds_check_ || skip_to_range();
  }

  // The record is padded, and valid until next() is called at the end of a block.
  const Record& record() const { return record_; }
  bool is_at_block_end() const { return cursor_ == end_; }

  uint64_t position() const { return next_block_offset_; }

 private:
  void read_record() {
    cursor_ = read_length_prefixed(cursor_, record_.key);
    if (cursor_ >= end_) [[unlikely]]
      throw_corrupt_data();
    cursor_ = read_length_prefixed(cursor_, record_.values);
    if (cursor_ > end_) [[unlikely]]
      throw_corrupt_data();
  }
  [[noreturn]] void throw_corrupt_data() const;
  void read_exact_bytes(uint64_t offset, char* destination, size_t size) const;
  void load_block();
  bool load_next_block();
  bool skip_to_range();

  File file_;
  uint64_t max_block_bytes_;
  uint64_t next_block_offset_;
  uint64_t index_offset_;
  // The next block's header, read along with the previous block.
  std::optional<uint64_t> next_header_;
  Buffer block_;
  const char* cursor_ = nullptr;
  const char* end_ = nullptr;
  Record record_;

  KeyRange range_;
  bool is_before_range_ = false;
  // Only blocks from this offset on can reach the upper bound; earlier blocks skip the comparison.
  uint64_t upper_check_offset_;
  bool needs_bounds_check_ = false;
};

}  // namespace mrfast
