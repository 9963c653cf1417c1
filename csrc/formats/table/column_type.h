// The narrowest column type that holds every value seen, with no loss:
//
//   int and float       Float, or Json if an int has no exact float
//   int and Decimal     Decimal, or Json past 38 digits
//   tuples of one size  Tuple, with a type for each index; any other sequences: List
//   dicts with few str keys    Dict, with a type for each key; any other dicts: Map
//   any other mixture   Json
//
// Every type admits None. Merging the types of any partition of the values gives the same type as
// observing all values.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "formats/table/cell.h"

namespace mrfast {

// The keys of a Dict type, in the order in which they were first observed.
class FieldNames {
 public:
  const std::vector<std::string>& names() const { return names_; }
  // Returns the index of `name`, or the number of names if it is absent. Tries `expected_index`
  // first.
  size_t find_index(std::string_view name, size_t expected_index) const {
    if (expected_index < names_.size() && names_[expected_index] == name) return expected_index;
    const auto match = indexes_.find(name);
    return match == indexes_.end() ? names_.size() : match->second;
  }
  void add_name(std::string_view name) {
    indexes_.emplace(names_.emplace_back(name), indexes_.size());
  }
  bool operator==(const FieldNames& other) const { return names_ == other.names_; }

 private:
  struct Hash : std::hash<std::string_view> {
    using is_transparent = void;  // NOLINT(readability-identifier-naming): the standard's name
  };
  std::vector<std::string> names_;
  std::unordered_map<std::string, size_t, Hash, std::equal_to<>> indexes_;
};

struct ColumnType {
  TypeId type_id = TypeId::None;
  // The fields of a Tuple or Dict, the item of a List, or the key and item of a Map.
  std::vector<ColumnType> children;
  FieldNames names;
  uint32_t max_dict_size = 0;  // for any type_id, 0 only if no dict was observed
  uint32_t integer_digits = 0;
  uint32_t scale = 0;
  bool has_inexact_int = false;  // some int has no exact float

  // Returns the type of an empty set of pairs: a Tuple of key and value.
  static ColumnType make_pair_type();

  // These two methods widen a pair type. `arena` is scratch space.
  void observe_pairs(std::span<const Pair> pairs, Arena& arena);
  void merge_type(const ColumnType& other, int depth = 0);

  // Makes the decisions that depend on all values. Only a finalized type describes a table.
  void finalize_type(int depth = 0);

  // Writes the fields of `value`, a Tuple, Dict or None of this type, to `cells`, `stride` apart.
  void flatten_value(Value value, Value* cells, size_t stride, Arena& arena) const;

  bool operator==(const ColumnType&) const = default;
};

}  // namespace mrfast
