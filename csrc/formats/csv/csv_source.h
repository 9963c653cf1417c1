// The rows of a span of a CSV file, as (offset, dict or list of str). Fields are not converted to
// other types.
#pragma once

#include <array>
#include <functional>
#include <vector>

#include "formats/csv/csv_row_scanner.h"
#include "formats/csv/row_dict_pool.h"
#include "io/span_source.h"

namespace mrfast {

struct CsvLayout {
  struct Column {
    size_t index;
    std::string name;  // the text of a Str
  };

  CsvSyntax syntax;
  size_t first_row = 0;  // a file offset
  bool header = false;   // the first row is a header, not a record
  size_t width = 0;      // the field count of a row; 0 allows any count
  // A row may instead have this many fields, if the fields past `width` are empty.
  size_t padded_width = 0;
  bool as_dicts = false;
  std::vector<Column> columns;   // the fields of a record, unless `width` is 0
  bool keep_empty_rows = false;  // keeps rows of only separators; blank lines are always skipped
  // A row is skipped as a repeated header if `is_header` returns true for its offset, its fields,
  // and whether a BOM precedes the row. `is_header` is called only if each field may be one of
  // `header_names`; see NameFilter.
  std::vector<std::string> header_names;
  std::function<bool(size_t, const List&, bool)> is_header;
};

// A set of names with false positives. Ignores ASCII letter case and all but the first 8 bytes.
class NameFilter {
 public:
  // `name` is padded; see kPadding.
  void add_name(std::string_view name) { slots_[hash_name(name)] = true; }
  bool may_contain(std::string_view name) const { return slots_[hash_name(name)]; }

 private:
  static constexpr int kHashBits = 12;

  static size_t hash_name(std::string_view name) {
    const uint64_t prefix = load<uint64_t>(name.data()) & mask_low_bytes(name.size());
    return ((prefix & 0x1F1F1F1F1F1F1F1F) * 0x9E3779B97F4A7C15) >> (64 - kHashBits);
  }

  std::array<bool, size_t{1} << kHashBits> slots_{};
};

class CsvSource final : public SpanSource {
 public:
  CsvSource(const Span& span, CsvLayout layout);

  std::span<const Pair> next() override;
  std::string get_location(size_t index) override;
  std::string get_cheap_location(size_t index) override {
    return exceeds_line_count_limit() ? format_byte_location(pairs_[index].key)
                                      : get_location(index);
  }

 private:
  // The records of this many bytes stay in the L1 cache until the mapper has read them.
  static constexpr size_t kWindowBytes = size_t{4} << 10;
  // The last block may add 64 positions, and write_positions() adds undefined entries.
  static constexpr size_t kMaxPositions = kWindowBytes + 96;

  // The result of a scan from position_. The scan stops before an escape or a misplaced quote.
  struct Window {
    size_t row_count = 0;
    bool has_quotes = false;
    bool has_doubled_quotes = false;
    bool has_non_ascii = false;
    bool has_multiline_fields = false;
  };

  template <bool kHasEscape>
  Window scan_window();
  template <bool kNeedsTrimming>  // kNeedsTrimming: fields may have quotes or leading spaces
  void read_window_rows(Window window);
  bool read_single_row();
  [[gnu::noinline]] Value unquote_field(Value field);
  List* split_row(std::string_view row);
  bool is_repeated_header(size_t start, std::string_view row, const List& fields);
  std::string suggest_escape(std::string_view row) const;
  bool is_empty_row(std::string_view row) const;
  std::string describe_width_mismatch(const List& fields, std::string_view row) const;
  template <class FieldGetter>
  Value make_record(size_t row_index, FieldGetter get_field);

  CsvLayout layout_;
  CsvRowScanner row_scanner_;
  LineScanner line_scanner_;
  Arena name_arena_;
  std::vector<size_t> column_indexes_;
  RowDictPool dicts_;
  Arena arena_;
  NameFilter header_filter_;
  size_t pair_count_ = 0;
  size_t field_count_ = 0;
  std::array<Pair, kBatchPairs> pairs_;
  std::array<uint32_t, kMaxPositions> field_ends_{};  // offsets relative to the window's start
  std::array<uint32_t, kMaxPositions> row_ends_{};
};

}  // namespace mrfast
