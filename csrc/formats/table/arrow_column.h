// Builds one Arrow array, with the Arrow type that mrfast/formats/table/schema.py derives from a
// ColumnType.
#pragma once

#include <arrow/c/abi.h>

#include <memory>
#include <span>
#include <vector>

#include "base/pages.h"
#include "formats/table/column_type.h"

namespace mrfast {

// Releases the array unless a consumer has moved it, as the C data interface specifies.
struct ArrowArrayDeleter {
  void operator()(ArrowArray* array) const;
};
using OwnedArray = std::unique_ptr<ArrowArray, ArrowArrayDeleter>;

// Returns a struct array without nulls. Each of `children` must have `length` items.
OwnedArray make_struct_array(int64_t length, std::vector<OwnedArray> children);

// A growable buffer of a column. A large buffer moves to huge pages, since the faults of small
// pages would take longer than building the column.
class ColumnBuffer {
 public:
  const char* data() const { return large_ ? large_.get() : small_.data(); }
  char* data() { return large_ ? large_.get() : small_.data(); }
  size_t size() const { return size_; }

  // These two methods behave like the methods of Buffer with the same names.
  char* reserve(size_t bytes);
  void commit(const char* end) { size_ = end - data(); }

 private:
  Buffer small_;
  Mapping large_;
  size_t size_ = 0;
  size_t capacity_ = 0;
};

class ArrowColumn {
 public:
  // `type` must be finalized, cover all appended values, and outlive the column.
  explicit ArrowColumn(const ColumnType& type);

  // The column must stay under 2 GiB. `arena` is scratch space.
  void append_values(std::span<const Value> values, Arena& arena);
  size_t count_bytes() const;

  // Returns an array of all appended values, and resets the column.
  OwnedArray finish_array();

 private:
  void start_array();
  std::span<const Value> resolve_extended_values(std::span<const Value> values, Arena& arena) const;
  void record_nulls(std::span<const Value> values);
  template <class T, class Convert>
  void append_numbers(std::span<const Value> values, Convert convert);
  template <class Append>
  void append_variable_length(std::span<const Value> values, Append append);
  void append_strings(std::span<const Value> values);
  void append_fields(std::span<const Value> values, Arena& arena);
  void append_containers(std::span<const Value> values, Arena& arena);

  const ColumnType* type_;
  std::vector<ArrowColumn> children_;
  size_t length_ = 0;
  size_t null_count_ = 0;
  ColumnBuffer validity_;  // empty until there is a null
  ColumnBuffer slots_;     // a number, a bit or an offset for each value
  ColumnBuffer text_;
  Buffer json_;
};

}  // namespace mrfast
