// Splits pairs into the columns of a table.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "formats/table/column_type.h"

namespace mrfast {

// How the key or the value of a pair maps to columns.
enum class ColumnMapping : uint8_t {
  Dropped,
  Single,     // one column
  Flattened,  // a column for each field of a Tuple or Dict
};

class ColumnSplitter {
 public:
  // `pair_type` must be finalized, and must cover every pair that is split.
  ColumnSplitter(ColumnType pair_type, std::array<ColumnMapping, 2> mappings)
      : pair_type_(std::move(pair_type)), mappings_(mappings) {
    for (size_t member_index = 0; member_index < 2; ++member_index) {
      const ColumnType& type = pair_type_.children[member_index];
      if (mappings_[member_index] == ColumnMapping::Single) column_types_.push_back(type);
      if (mappings_[member_index] != ColumnMapping::Flattened) continue;
      column_types_.insert(column_types_.end(), type.children.begin(), type.children.end());
    }
  }

  const std::vector<ColumnType>& column_types() const { return column_types_; }
  // `index` is 0 for the key and 1 for the value.
  ColumnMapping get_mapping(size_t index) const { return mappings_[index]; }
  const ColumnType& get_member_type(size_t index) const { return pair_type_.children[index]; }

  // Returns the cells of `pairs` in column-major order. They are valid until the next call.
  const Value* split_pairs(std::span<const Pair> pairs, Arena& arena) {
    cells_.resize(column_types_.size() * pairs.size());
    split_member(1, &Pair::value, pairs, split_member(0, &Pair::key, pairs, cells_.data(), arena),
                 arena);
    return cells_.data();
  }

 private:
  Value* split_member(size_t member_index, Value Pair::* member, std::span<const Pair> pairs,
                      Value* cells, Arena& arena) const {
    if (mappings_[member_index] == ColumnMapping::Single) {
      for (const Pair& pair : pairs) *cells++ = pair.*member;
    } else if (mappings_[member_index] == ColumnMapping::Flattened) {
      const ColumnType& type = pair_type_.children[member_index];
      for (size_t row = 0; row < pairs.size(); ++row) {
        type.flatten_value(pairs[row].*member, cells + row, pairs.size(), arena);
      }
      cells += type.children.size() * pairs.size();
    }
    return cells;
  }

  ColumnType pair_type_;
  std::array<ColumnMapping, 2> mappings_;
  std::vector<ColumnType> column_types_;
  std::vector<Value> cells_;
};

}  // namespace mrfast
