// Conversions between lines and pairs. A line is a pair whose value is the line's Bytes.
#pragma once

#include <string>

#include "pipeline/transform.h"

namespace mrfast {

// Returns the text of `line`, without the byte order mark if the line is at offset 0.
std::string_view strip_bom(const Pair& line);

// Splits LF-terminated (offset, line) pairs as Hadoop does: CRLF and CR also end a line.
class UniversalLines final : public Transform {
 public:
  explicit UniversalLines(bool drop_bom) : drop_bom_(drop_bom) {}

 private:
  void rewrite_pairs(std::span<const Pair> pairs) override;

  bool drop_bom_;
};

// Splits each line at its `separator_count`th separator into a Bytes key and value. A line with
// fewer separators is entirely the key. With `keep_separator`, the value starts with that
// separator.
class LineSplitter final : public Transform {
 public:
  LineSplitter(const std::string& separator, size_t separator_count, bool keep_separator);

 private:
  void rewrite_pairs(std::span<const Pair> pairs) override;
  size_t find_separator(std::string_view line, size_t start) const;

  std::string separator_;
  size_t separator_count_;
  size_t skipped_bytes_;
};

// Formats each pair as a line. A key or value that is None is omitted, together with the separator.
class LineJoiner final : public Transform {
 public:
  explicit LineJoiner(const std::string& separator) { separator_.append(separator); }

 private:
  void rewrite_pairs(std::span<const Pair> pairs) override;
  std::string_view format_field(Value field);

  Buffer separator_;
  Buffer text_;
};

}  // namespace mrfast
