// Preallocated dicts for the rows of a table. Keys are set once, so that a batch only writes
// values.
#pragma once

#include <span>
#include <vector>

#include "value/value.h"

namespace mrfast {

class RowDictPool {
 public:
  RowDictPool() = default;
  // The text of `names` must outlive the pool.
  RowDictPool(std::span<const Value> names, size_t row_count)
      : width_(names.size()), entries_(row_count * width_), dicts_(row_count) {
    for (size_t index = 0; index < entries_.size(); ++index)
      entries_[index].key = names[index % width_];
    const auto size = static_cast<uint32_t>(width_);
    for (size_t row_index = 0; row_index < row_count; ++row_index)
      dicts_[row_index] = {get_entries(row_index), size, size};
  }

  // Returns the entries of row `row_index`, which are followed by those of the next row.
  Pair* get_entries(size_t row_index) { return entries_.data() + (row_index * width_); }

  // Returns the dict of row `row_index`, reset for a new batch.
  Value reset_dict(size_t row_index) {
    dicts_[row_index].slots = nullptr;  // the VM's hash index was freed with its arena
    return Value::make_container(&dicts_[row_index]).as_table_row();
  }

 private:
  size_t width_ = 0;
  std::vector<Pair> entries_;
  std::vector<Dict> dicts_;
};

}  // namespace mrfast
