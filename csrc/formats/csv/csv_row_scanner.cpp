#include "formats/csv/csv_row_scanner.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <ranges>

#include "text/list_builder.h"

namespace mrfast {
namespace {

// This look-back covers many rows, and takes negligible time compared with a task.
constexpr size_t kInitialLookBackBytes = size_t{16} << 10;

bool is_line_end(char byte) { return byte == '\n' || byte == '\r'; }

size_t find_line_end(std::string_view text) {
  return std::ranges::find_if(text, is_line_end) - text.begin();
}

bool has_lone_quote(std::string_view line, const CsvDialect& dialect) {
  const auto is_quote = [&](auto field) {
    return std::ranges::equal(field, std::array{dialect.quote});
  };
  return std::ranges::any_of(std::views::split(line, dialect.delimiter), is_quote);
}

}  // namespace

List* split_escaped_csv(Value row, const CsvSyntax& syntax, Arena& arena) {
  const CsvDialect& dialect = syntax.dialect;
  const std::string_view text = row.text();
  char* output = arena.allocate(text.size());
  ListBuilder fields(arena);
  for (size_t position = 0; position <= text.size(); ++position) {
    while (dialect.skip_initial_space && text.substr(position).starts_with(' ')) ++position;
    bool in_quotes = text.substr(position).starts_with(dialect.quote);
    const char* field = output;
    for (position += in_quotes ? 1 : 0;
         position < text.size() && (in_quotes || text[position] != dialect.delimiter); ++position) {
      const bool is_quote = in_quotes && text[position] == dialect.quote;
      if (is_quote && !text.substr(position + 1).starts_with(dialect.quote)) {
        in_quotes = false;
        continue;
      }
      if (is_quote || (text[position] == syntax.escape && position + 1 < text.size())) ++position;
      *output++ = text[position];
    }
    fields.push(row.with_text(field, output - field));
  }
  return fields.finish_list();
}

// The find functions return `limit` if nothing matches. They also stop at an escape character.
template <class Matcher>
size_t CsvRowScanner::find_match(size_t start, size_t limit, Matcher match) const {
  for (; start < limit; start += 16) {
    const auto lanes = simd::Bytes16::load(file_.data() + start);
    const uint32_t matches = (match(lanes) | lanes.match_equal(escape_)).to_bitmask();
    if (matches != 0) return std::min(limit, start + std::countr_zero(matches));
  }
  return limit;
}

size_t CsvRowScanner::find_quote(size_t start, size_t limit) const {
  if (has_escape()) {
    return find_match(start, limit,
                      [this](auto lanes) { return lanes.match_equal(dialect_.quote); });
  }
  const void* matches =
      start < limit ? std::memchr(file_.data() + start, dialect_.quote, limit - start) : nullptr;
  return matches == nullptr ? limit : static_cast<const char*>(matches) - file_.data();
}

size_t CsvRowScanner::find_quote_or_line_end(size_t start, size_t limit) const {
  return find_match(start, limit, [this](auto lanes) {
    return lanes.match_equal(dialect_.quote) | lanes.match_equal('\n') | lanes.match_equal('\r');
  });
}

// Returns the error of a row in which the quote at `offset` closes a field. As in Python's csv
// module, unquoted text may follow that quote on the field's first line.
CsvRowScanner::RowError CsvRowScanner::check_closing_quote(size_t offset, size_t limit,
                                                           bool is_multiline) const {
  const char* data = file_.data();
  const auto is_field_end = [&](size_t position) {
    return position >= limit || data[position] == dialect_.delimiter || is_line_end(data[position]);
  };
  if (is_field_end(offset + 1)) return RowError::None;
  if (is_multiline) return RowError::StrayQuote;
  if (!has_escape() && data[offset - 1] == '\\') return RowError::UndoubledQuote;
  for (size_t position = offset + 1; !is_field_end(position); ++position) {
    if (data[position] == dialect_.quote) return RowError::UndoubledQuote;
  }
  return RowError::None;
}

CsvRowScanner::Row CsvRowScanner::scan_row(size_t start, bool in_quotes) const {
  const char* data = file_.data();
  const size_t limit = std::min(file_.size(), start + kMaxCsvRowBytes + 1);
  const bool starts_in_quotes = in_quotes;
  bool is_multiline = in_quotes;
  bool may_be_ambiguous = false;
  size_t escaped_end = start;  // the offset after the last escaped byte
  size_t position = start;
  for (;; ++position) {
    position = is_multiline ? find_quote(position, limit) : find_quote_or_line_end(position, limit);
    if (position == limit) {
      if (in_quotes) return {position, RowError::Unclosed};
      if (position - start > kMaxCsvRowBytes) return {position, RowError::TooLong};
      break;
    }
    if (is_line_end(data[position])) {
      if (!in_quotes) break;
      is_multiline = may_be_ambiguous = true;
    } else if (data[position] != dialect_.quote) {
      escaped_end = ++position + 1;
    } else if (!in_quotes) {
      size_t field = position;
      while (dialect_.skip_initial_space && field > escaped_end && data[field - 1] == ' ') --field;
      in_quotes = field == start || (field > escaped_end && data[field - 1] == dialect_.delimiter);
    } else if (data[position + 1] == dialect_.quote) {
      ++position;
    } else if (const RowError error = check_closing_quote(position, limit, is_multiline);
               error != RowError::None) {
      return {position + find_line_end({data + position, limit - position}), error};
    } else {
      in_quotes = is_multiline = false;
    }
  }
  const bool is_malformed =
      may_be_ambiguous && !starts_in_quotes && is_ambiguous({data + start, position - start});
  return {position, is_malformed ? RowError::Ambiguous : RowError::None};
}

bool CsvRowScanner::is_ambiguous(std::string_view row) const {
  if (ambiguous_width_ < 2) return false;
  size_t line_start = 0;
  size_t width = 1;  // the field count of the current line so far
  for (size_t offset = 0; offset < row.size(); offset += 64) {
    const simd::Bytes64 block(row.data() + offset);
    const uint64_t in_row = simd::mask_low_bits(row.size() - offset);
    uint64_t delimiters = block.match_equal(dialect_.delimiter) & in_row;
    for (uint64_t ends = (block.match_equal('\n') | block.match_equal('\r')) & in_row; ends != 0;
         ends &= ends - 1) {
      const uint64_t in_line = ends ^ (ends - 1);
      const size_t end = offset + std::countr_zero(ends);
      width += std::popcount(delimiters & in_line);
      if (end > line_start && width != ambiguous_width_) return false;
      delimiters &= ~in_line;
      line_start = end + 1;
      width = 1;
    }
    width += std::popcount(delimiters);
  }
  if (line_start == 0 || width != ambiguous_width_) return false;
  if (dialect_.delimiter != ',' && dialect_.delimiter != ';') return true;
  return has_lone_quote(row.substr(0, find_line_end(row)), dialect_) &&
         has_lone_quote(row.substr(line_start), dialect_);
}

bool CsvRowScanner::is_unfinished(size_t start, Row row) const {
  // A quote that opened this far before the end is stray, and is outside find_first_row()'s
  // look-back.
  if (row.error == RowError::Unclosed && row.end - start > kInitialLookBackBytes) return false;
  return row.end == file_.size() && append_watch_.has_grown();
}

size_t CsvRowScanner::skip_row(size_t start, Row row) {
  const size_t size = file_.size();
  if (row.error == RowError::None) return std::min(size, line_scanner_.skip_terminator(row.end));
  return is_unfinished(start, row) ? size
                                   : std::min(size, line_scanner_.find_next_line(start, size));
}

// Whether the line at `start` may continue a row even outside quotes.
bool CsvRowScanner::follows_escaped_line_end(size_t start) const {
  return has_escape() && start >= 2 && file_.data()[start - 2] == escape_;
}

size_t CsvRowScanner::find_first_row(size_t offset, size_t known_row_start) {
  for (size_t look_back_bytes = kInitialLookBackBytes; known_row_start + look_back_bytes < offset;
       look_back_bytes *= 8) {
    size_t unquoted_start = line_scanner_.find_next_line(offset - look_back_bytes, offset + 1);
    while (unquoted_start <= offset && follows_escaped_line_end(unquoted_start)) {
      unquoted_start = line_scanner_.find_next_line(unquoted_start, offset + 1);
    }
    if (unquoted_start > offset) continue;
    const Row quoted_row = scan_row(unquoted_start, true);
    size_t quoted_start =
        quoted_row.error == RowError::None ? skip_row(unquoted_start, quoted_row) : unquoted_start;
    while (unquoted_start != quoted_start && std::min(unquoted_start, quoted_start) < offset) {
      size_t& earlier_start = unquoted_start < quoted_start ? unquoted_start : quoted_start;
      earlier_start = find_next_row(earlier_start);
    }
    if (unquoted_start == quoted_start) {
      known_row_start = unquoted_start;
      break;
    }
  }
  for (; known_row_start < offset; known_row_start = find_next_row(known_row_start))
    file_.release_before(known_row_start);
  return known_row_start;
}

size_t CsvRowScanner::find_complete_end(size_t start) {
  const size_t limit = line_scanner_.find_complete_end();
  for (size_t quote = 0; (quote = find_quote(start, limit)) < limit;) {
    start = line_scanner_.find_line_start(quote, start);
    file_.release_before(start);
    const Row row = scan_row(start);
    if (row.end + 1 >= file_.size() || skip_row(start, row) > limit) return start;
    start = skip_row(start, row);
  }
  return limit;
}

}  // namespace mrfast
