// A batch is read in two passes. The first finds the separators outside quotes, 64 bytes at a time.
// The second extracts the selected fields of each row that has the expected field count. All other
// rows, and those with a misplaced quote, take the slow path through CsvRowScanner and split_csv().

#include "formats/csv/csv_source.h"

#include <utility>

#include "base/bytes.h"
#include "base/error.h"
#include "text/chars.h"
#include "value/text.h"

namespace mrfast {
namespace {

constexpr const char* kQuoteHint =
    "; if this file does not use quoting, pass --input-option quote=";

// Returns the prefix XOR of `bits`: set from each opening quote up to, but excluding, its closing
// quote.
uint64_t compute_prefix_parity(uint64_t bits) {
  for (int shift = 1; shift < 64; shift *= 2) bits ^= bits << shift;
  return bits;
}

// A non-empty `escape_hint` replaces the hint to ignore quotes, which would leave them in the
// fields.
std::string describe_row_error(CsvRowScanner::RowError error, const std::string& escape_hint) {
  const std::string limit = "the CSV row size limit of 32 MiB";
  const std::string hint =
      escape_hint.empty() || error == CsvRowScanner::RowError::Ambiguous ? kQuoteHint : escape_hint;
  if (error == CsvRowScanner::RowError::TooLong) return "the row is over " + limit;
  if (error == CsvRowScanner::RowError::Unclosed) {
    return "a quote does not close before the end of the file or " + limit + hint;
  }
  if (error == CsvRowScanner::RowError::UndoubledQuote) {
    return "a quote within a quoted field is not doubled" + hint;
  }
  if (error == CsvRowScanner::RowError::Ambiguous) {
    return "a quote closes on a later line, but each of these lines could also be a row" + hint +
           "; if the lines are one row, set that option to the quote character";
  }
  return "a quote closes only in the middle of a field on a later line" + hint;
}

}  // namespace

CsvSource::CsvSource(const Span& span, CsvLayout layout)
    : SpanSource(span),
      layout_(std::move(layout)),
      row_scanner_(file_, layout_.syntax, append_watch_),
      line_scanner_(file_, true) {
  std::vector<Value> names;
  for (const CsvLayout::Column& column : layout_.columns) {
    const std::string_view name = name_arena_.copy_string(column.name);
    names.push_back(Value::make_str(name, is_ascii(name)));
    column_indexes_.push_back(column.index);
  }
  // Each field takes at least one byte of a window, which bounds the number of rows.
  if (layout_.as_dicts) {
    dicts_ = RowDictPool(names, std::clamp<size_t>(kMaxPositions / layout_.width, 1, kBatchPairs));
  }
  for (const std::string& name : layout_.header_names)
    header_filter_.add_name(name_arena_.copy_string(name));
  size_t first = std::min(std::max(layout_.first_row, get_bom_size()), file_.size());
  if (layout_.header) first = row_scanner_.skip_row(first, row_scanner_.scan_row(first));
  // A span in which no line starts has no rows, so a long line is not scanned.
  const bool has_line = start_ <= first || line_scanner_.find_next_line(start_ - 1, end_) < end_;
  position_ = has_line ? row_scanner_.find_first_row(start_, first) : end_;
}

// Returns null if a quote is not closed.
List* CsvSource::split_row(std::string_view row) {
  const Value record = Value::make_str(row, is_ascii(row));
  return layout_.syntax.escape ? split_escaped_csv(record, layout_.syntax, arena_)
                               : split_csv(record, layout_.syntax.dialect, arena_);
}

// Concatenated files keep their BOMs, and a quote after a BOM is not at the start of its field.
bool CsvSource::is_repeated_header(size_t start, std::string_view row, const List& fields) {
  const bool has_bom = row.starts_with(kBom);
  const List* names = has_bom ? split_row(row.substr(kBom.size())) : &fields;
  const auto may_be_name = [this](Value field) { return header_filter_.may_contain(field.text()); };
  return names != nullptr && std::all_of(names->items, names->items + names->size, may_be_name) &&
         layout_.is_header(start, *names, has_bom);
}

template <bool kHasEscape>
CsvSource::Window CsvSource::scan_window() {
  const char* data = file_.data() + position_;
  const size_t size = std::min(kWindowBytes, file_.size() - position_);
  const CsvDialect dialect = layout_.syntax.dialect;
  Window window;
  size_t field_count = 0;
  // State carried from the previous block. quote_carry is all ones or zero; the others use bit 0.
  uint64_t quote_carry = 0;
  uint64_t after_cr = 0;
  uint64_t after_close = 0;
  uint64_t may_open = 1;
  // The union of all blocks' bits.
  uint64_t all_quotes = 0;
  uint64_t all_doubled_quotes = 0;
  uint64_t all_non_ascii = 0;
  uint64_t all_quoted_line_ends = 0;
  for (size_t scanned_bytes = 0; scanned_bytes < size; scanned_bytes += 64) {
    __builtin_prefetch(data + scanned_bytes + kPrefetchBytes);
    const simd::Bytes64 block(data + scanned_bytes);
    uint64_t ends = block.match_equal('\n');
    uint64_t separators = block.match_equal(dialect.delimiter) | ends;
    uint64_t valid_mask = simd::mask_low_bits(size - scanned_bytes);
    const auto match_special_bytes = [&](auto lanes) {
      return lanes | lanes.match_equal('\r') | lanes.match_equal(dialect.quote);
    };
    if ((quote_carry | after_cr | after_close) != 0 || block.any_of(match_special_bytes)) {
      const uint64_t cr = block.match_equal('\r');
      const uint64_t quotes = block.match_equal(dialect.quote);
      const uint64_t quoted = compute_prefix_parity(quotes) ^ quote_carry;
      const uint64_t opens = quotes & quoted;
      const uint64_t closes = quotes & ~quoted;
      const uint64_t closed = closes << 1 | after_close;
      separators = (separators | cr) & ~quoted;
      const uint64_t misplaced_quotes =
          (opens & ~(separators << 1 | may_open | closed)) | (closed & ~(separators | opens));
      const uint64_t crlf_line_feeds = ends & (cr << 1 | after_cr);
      all_quotes |= quotes;
      all_doubled_quotes |= opens & closed;
      all_non_ascii |= block.match_non_ascii();
      all_quoted_line_ends |= (ends | cr) & quoted;
      quote_carry = static_cast<int64_t>(quoted) >> 63;
      after_cr = cr >> 63;
      after_close = closes >> 63;
      may_open = separators >> 63;
      separators &= ~crlf_line_feeds;
      ends = (ends | cr) & separators;
      valid_mask &= (misplaced_quotes - 1) & ~misplaced_quotes;
    } else {
      may_open = separators >> 63;
    }
    if constexpr (kHasEscape) {
      const uint64_t escapes = block.match_equal(layout_.syntax.escape.value_or('\0'));
      valid_mask &= (escapes - 1) & ~escapes;
    }
    ends &= valid_mask;
    separators &= valid_mask;
    write_positions<10>(separators, std::popcount(separators), scanned_bytes,
                        &field_ends_[field_count]);
    write_positions<2>(ends, std::popcount(ends), scanned_bytes, &row_ends_[window.row_count]);
    field_count += std::popcount(separators);
    window.row_count += std::popcount(ends);
    if (valid_mask != ~0ULL || window.row_count >= kBatchPairs) break;
  }
  window.row_count = std::min(window.row_count, kBatchPairs);
  window.has_quotes = all_quotes != 0;
  window.has_doubled_quotes = all_doubled_quotes != 0;
  window.has_non_ascii = all_non_ascii != 0;
  window.has_multiline_fields = all_quoted_line_ends != 0;
  // A sentinel that ends the search for a row's last field.
  field_ends_[field_count] = UINT32_MAX;
  field_count_ = field_count;
  return window;
}

template <class FieldGetter>
[[gnu::always_inline]] inline Value CsvSource::make_record(size_t row_index,
                                                           FieldGetter get_field) {
  if (layout_.as_dicts) {
    Pair* entry = dicts_.get_entries(row_index);
    for (const size_t column : column_indexes_) entry++->value = get_field(column);
    return dicts_.reset_dict(row_index);
  }
  List* list = arena_.allocate_list(column_indexes_.size());
  Value* item = list->items;
  for (const size_t column : column_indexes_) *item++ = get_field(column);
  return Value::make_container(list);
}

Value CsvSource::unquote_field(Value field) {
  const Value inner = slice_bytes(field, 1, field.size() - 1);
  if (inner.text().find(layout_.syntax.dialect.quote) == std::string_view::npos) return inner;
  return split_csv(field, layout_.syntax.dialect, arena_)->items[0];
}

template <bool kNeedsTrimming>
void CsvSource::read_window_rows(Window window) {
  const size_t base = position_;
  const char* data = file_.data() + base;
  const size_t width = layout_.width;
  const char quote = layout_.syntax.dialect.quote;
  const bool skips_spaces = layout_.syntax.dialect.skip_initial_space;
  const bool needs_validation =
      window.has_non_ascii || (kNeedsTrimming && window.has_multiline_fields);
  size_t first_field = 0;  // the row's first entry in field_ends_
  for (const uint32_t end : std::span(row_ends_.data(), window.row_count)) {
    if (position_ >= end_) return;
    const size_t start = position_ - base;
    const uint32_t* ends = &field_ends_[first_field];
    const std::string_view row(data + start, end - start);
    bool is_ascii_row = true;
    bool is_fast_path =
        first_field + width <= field_count_ && ends[width - 1] == end && row.size() >= width;
    if (needs_validation) {
      is_ascii_row = !window.has_non_ascii || is_ascii(row);
      is_fast_path =
          is_fast_path && (is_ascii_row || (is_valid_text(row) && !row.starts_with(kBom))) &&
          !(kNeedsTrimming && window.has_multiline_fields && row_scanner_.is_ambiguous(row));
    }
    const auto get_field = [&](size_t index) __attribute__((always_inline)) {
      size_t field_start = index == 0 ? start : ends[index - 1] + 1;
      while (kNeedsTrimming && skips_spaces && data[field_start] == ' ') ++field_start;
      const Value text =
          Value::make_str({data + field_start, ends[index] - field_start}, is_ascii_row);
      if (!kNeedsTrimming || data[field_start] != quote) return text;
      return window.has_doubled_quotes ? unquote_field(text)
                                       : slice_bytes(text, 1, text.size() - 1);
    };
    // The filter also contains the quoted names, so most rows need no unquoting here.
    const auto may_be_header = [&]() __attribute__((always_inline)) {
      const bool has_spaces = kNeedsTrimming && row.starts_with(' ');
      return (header_filter_.may_contain({row.data(), ends[0] - start}) || has_spaces) &&
             header_filter_.may_contain(get_field(width - 1).text());
    };
    if (!is_fast_path || may_be_header()) [[unlikely]] {
      if (!read_single_row()) return;
      while (field_ends_[first_field] <= end) ++first_field;
      continue;
    }
    Pair& pair = pairs_[pair_count_];
    pair.key = make_offset_key(position_);
    pair.value = make_record(pair_count_++, get_field);
    position_ = line_scanner_.skip_terminator(base + end);
    first_field += width;
  }
}

bool CsvSource::is_empty_row(std::string_view row) const {
  const char delimiter = layout_.syntax.dialect.delimiter;
  if (row.find(delimiter) != std::string_view::npos) {
    return !layout_.keep_empty_rows && row.find_first_not_of(delimiter) == std::string_view::npos;
  }
  return row.empty() ||
         (layout_.width != 1 && row.find_first_not_of(" \t") == std::string_view::npos);
}

// Returns the error message for a wrong field count, or an empty string if the count is valid.
std::string CsvSource::describe_width_mismatch(const List& fields, std::string_view row) const {
  const size_t width = layout_.width;
  const auto is_nonempty = [](Value field) { return field.size() != 0; };
  if (width == 0 || fields.size == width) return {};
  if (fields.size == layout_.padded_width) {
    if (std::none_of(fields.items + width, fields.items + fields.size, is_nonempty)) return {};
    return "the row has a value in a column with no name; name all columns with --input-option "
           "names=A,B,C";
  }
  const std::string cause = "the row has " + std::to_string(fields.size) +
                            (fields.size == 1 ? " field" : " fields") + ", not " +
                            std::to_string(layout_.padded_width);
  if (const std::string hint = suggest_escape(row); !hint.empty()) return cause + hint;
  const bool is_multiline = row.find_first_of("\r\n") != std::string_view::npos;
  if (is_multiline) return cause + ", and a multiline quoted field" + kQuoteHint;
  return cause +
         "; pass --max-bad-records N to skip such rows, or --input-option skip=N if lines "
         "precede the header";
}

// Returns a hint for a malformed `row` that appears to use backslash escapes, or else an empty
// string.
std::string CsvSource::suggest_escape(std::string_view row) const {
  const CsvDialect& dialect = layout_.syntax.dialect;
  const auto has_escaped = [row](char byte) {
    return row.find(std::string{'\\', byte}) != std::string_view::npos;
  };
  if (layout_.syntax.escape ||
      !(has_escaped(dialect.quote) || has_escaped(dialect.delimiter) || row.ends_with('\\'))) {
    return {};
  }
  return R"(; if a backslash escapes the next character, pass --input-option 'escape=\')";
}

// Reads the row at position_. Returns false, without reading it, if the row is incomplete, or is
// malformed and must start the next batch.
bool CsvSource::read_single_row() {
  const size_t start = position_;
  const CsvRowScanner::Row row = row_scanner_.scan_row(start);
  const std::string_view text(file_.data() + start, row.end - start);
  std::string error_message;
  List* fields = nullptr;
  if (row_scanner_.is_unfinished(start, row)) {
    position_ = end_;
    return false;
  }
  if (row.error != CsvRowScanner::RowError::None) {
    error_message = describe_row_error(row.error, suggest_escape(text.substr(0, text.find('\n'))));
  } else if (!is_valid_text(text)) {
    error_message.append("the row ").append(kNotUtf8);
  } else if (!is_empty_row(text)) {
    fields = split_row(text);
    if (is_repeated_header(start, text, *fields)) {
      fields = nullptr;
    } else {
      error_message = describe_width_mismatch(*fields, text);
    }
  }
  if (!error_message.empty() && pair_count_ > 0) return false;
  position_ = row_scanner_.skip_row(start, row);
  pairs_[pair_count_].key = make_offset_key(start);
  if (!error_message.empty()) {
    rejected_record_ = text.substr(0, position_ - start);
    throw RecordError(error_message);
  }
  if (fields != nullptr) {
    const auto get_field = [fields](size_t index) { return fields->items[index]; };
    pairs_[pair_count_].value =
        layout_.width == 0 ? Value::make_container(fields) : make_record(pair_count_, get_field);
    ++pair_count_;
  }
  return true;
}

std::span<const Pair> CsvSource::next() {
  arena_.reset();
  pair_count_ = 0;
  while (pair_count_ == 0 && position_ < end_) {
    file_.release_before(position_);
    Window window;
    if (layout_.width != 0)
      window = layout_.syntax.escape ? scan_window<true>() : scan_window<false>();
    if (window.row_count == 0) {
      read_single_row();
    } else if (window.has_quotes || layout_.syntax.dialect.skip_initial_space) {
      read_window_rows<true>(window);
    } else {
      read_window_rows<false>(window);
    }
  }
  return {pairs_.data(), pair_count_};
}

std::string CsvSource::get_location(size_t index) {
  const size_t start = pairs_[index].key.as_int() - origin_.offset;
  return "line " + std::to_string(origin_.line_count + line_scanner_.count_lines_before(start) + 1);
}

}  // namespace mrfast
