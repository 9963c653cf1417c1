// Secondary sort: wraps Groups and stably sorts the values of each group in key order.
//
// The map side is not involved. A single-window group is sorted in memory. A larger group goes
// through a separate spill buffer and merge, with its values as the keys.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "pipeline/groups.h"
#include "shuffle/map/radix_sort.h"
#include "shuffle/reduce/merger.h"

namespace mrfast {

class SortedGroups final : public Groups {
 public:
  struct Limits {
    size_t memory;  // the memory for the spill buffer of one large group
    size_t window_bytes;
    size_t fan_in;
  };

  // Temporary files have names that start with `path`.
  SortedGroups(std::shared_ptr<Groups> groups, std::string path, Limits limits);

  bool next_group() override;
  void rewind() override;

 private:
  bool next_window() override;
  template <class Consume>
  void for_each_value(std::string_view window, Consume consume);
  void sort_in_memory();
  void sort_on_disk();
  void merge_to_fan_in();

  std::shared_ptr<Groups> groups_;
  std::string path_;
  Limits limits_;
  Arena arena_;
  Buffer keys_;
  Buffer window_;

  std::vector<SortEntry> entries_;
  std::vector<SortEntry> scratch_;
  RadixSorter sorter_;

  std::vector<Run> runs_;
  std::unique_ptr<Merger> merger_;
};

}  // namespace mrfast
