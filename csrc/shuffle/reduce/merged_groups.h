// The groups of one key range of the shuffle's runs, in key order.
#pragma once

#include <memory>
#include <vector>

#include "pipeline/groups.h"
#include "shuffle/reduce/heavy_keys.h"
#include "shuffle/reduce/merger.h"

namespace mrfast {

class MergedGroups final : public Groups {
 public:
  // With `is_partitioned`, keys start with their partition index. A group larger than
  // `window_bytes` is streamed in several windows.
  MergedGroups(std::vector<Run> runs, KeyRange range, bool is_partitioned, size_t window_bytes);

  bool next_group() override;
  void rewind() override;

  uint64_t bytes_read() const { return bytes_before_rewind_ + merger_->bytes_read(); }
  // Returns the heavy keys among the groups before the current group.
  const HeavyKeys& heavy_keys() const { return heavy_keys_; }

 private:
  bool next_window() override;
  bool is_top_in_group() const;
  void fill_window();

  std::vector<Run> runs_;
  KeyRange range_;
  size_t key_start_;
  size_t window_bytes_;
  std::unique_ptr<Merger> merger_;
  uint64_t bytes_before_rewind_ = 0;
  Buffer key_bytes_;
  Buffer window_;
  uint64_t group_bytes_ = 0;
  HeavyKeys heavy_keys_;
  bool has_more_values_ = false;  // the merger's top record belongs to this group
};

}  // namespace mrfast
