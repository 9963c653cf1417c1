// Sinks for the text table formats: CSV and JSON Lines.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "formats/table/column_splitter.h"
#include "io/buffered_file.h"
#include "pipeline/sink.h"

namespace mrfast {

// RFC 4180 with LF line ends. None is an empty field, and the empty str is "".
class CsvSink final : public Sink {
 public:
  // `for_spreadsheet` adds a BOM before the header, and an apostrophe before any text that a
  // spreadsheet would evaluate as a formula. An empty `header` is omitted. `separator` is a comma,
  // semicolon, tab or vertical bar.
  CsvSink(OutputStream stream, ColumnSplitter columns, const std::vector<std::string>& header,
          char separator, bool for_spreadsheet);

  void write(std::span<const Pair> pairs) override;
  void close() override { file_.close(); }

 private:
  Buffer& buffer() { return file_.buffer(); }
  // Appends a row without its terminator. The row's `cells` are `stride` apart.
  void append_row(const Value* cells, size_t stride);
  void append_cell(const ColumnType& type, Value value);
  void append_text_field(std::string_view text, bool always_quote);

  BufferedFile file_;
  ColumnSplitter columns_;
  Arena arena_;
  char separator_;
  bool for_spreadsheet_;
  Buffer json_;
};

// Writes one JSON object for each pair. A flattened dict contributes only the entries that it has,
// in insertion order.
class JsonLinesSink final : public Sink {
 public:
  // `names` has the name of each column, followed by two names for a key or a value that is None
  // and replaces its flattened columns. If `record_member` is set (0 for the key, 1 for the value),
  // each line is only that member of the pair, whatever its type.
  JsonLinesSink(OutputStream stream, ColumnSplitter columns, const std::vector<std::string>& names,
                std::optional<size_t> record_member);

  void write(std::span<const Pair> pairs) override;
  void close() override { file_.close(); }

 private:
  // These two methods append object members, each preceded by a comma.
  void append_pair_member(size_t member_index, Value value, size_t first_column);
  void append_json_member(size_t name_index, Value value);

  BufferedFile file_;
  ColumnSplitter columns_;
  Arena arena_;
  std::optional<size_t> record_member_;
  std::vector<Buffer> labels_;  // ,"name": for each name
};

}  // namespace mrfast
