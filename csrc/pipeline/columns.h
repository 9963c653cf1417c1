// A source's rows as columns, from which machine code reads fields without building a dict.
#pragma once

#include <cstdint>
#include <string_view>

#include "value/value.h"

namespace mrfast {

// One column of a window. Row `r` is `cells[r]` if `cells` is set, and otherwise element
// `offset + r` of the buffers, whose layout is Arrow's.
struct ColumnView {
  const Value* cells = nullptr;
  const void* validity = nullptr;  // null if no value is null
  const void* values = nullptr;    // the values, string offsets or dictionary indexes
  const void* data = nullptr;      // padded ASCII text, or the dictionary as Values
  int64_t offset = 0;
};

// The rows from `begin` up to `end`, each of which is known to convert without an error. The key of
// row `r` is the Int `first_key + r`.
struct ColumnWindow {
  const ColumnView* columns = nullptr;
  int64_t first_key = 0;
  size_t begin = 0;
  size_t end = 0;
};

// Shares its position with the Source that returned it.
class ColumnSource {
 public:
  virtual ~ColumnSource() = default;

  // The name and the format of each column, each followed by a NUL. The format is Arrow's, with the
  // prefix "dictionary:" for an index. The format is empty for a column that always has `cells`.
  virtual std::string_view signature() const = 0;

  virtual bool has_rows() const = 0;

  // Returns the next rows, valid until the next call of any method. The window is empty at the end,
  // and before rows that only Source::next() can convert.
  virtual ColumnWindow peek_window() = 0;

  virtual void skip_rows(size_t count) = 0;

  // Makes the following Source::next() return only one row.
  virtual void limit_next_batch() = 0;
};

}  // namespace mrfast
