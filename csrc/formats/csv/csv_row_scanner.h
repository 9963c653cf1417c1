// Finds the row boundaries of a CSV file in which quoted fields may contain line ends.
//
// A quote is special only at the start of a field. A row is malformed if it is too long, if a quote
// never closes, or if a multiline quoted field is followed by more text, which indicates a stray
// quote. A row is also malformed if a quote within a quoted field is not doubled, or if the row is
// ambiguous; see is_ambiguous(). A malformed row counts as one line, so that it does not consume
// the valid rows after it.
//
// A reader that starts in the middle of a file must determine whether it is inside quotes. It seeks
// back to the start of an earlier line, and parses from there under both hypotheses:
//
//   outside   |--row--|--row--|--row--|--row--|
//   inside    ~~~quoted~~"--|-----row-|
//                                     ^ both parses agree from this row boundary on
//
// The "inside" parse is usually malformed immediately, which rules it out. If the parses neither
// converge nor fail, the reader seeks back further, at most to the first row. The result is exact.
#pragma once

#include <optional>

#include "formats/text/line_scanner.h"
#include "io/span_source.h"
#include "text/csv_fields.h"

namespace mrfast {

// Bounds the search for a closing quote. DuckDB's limit is 2 MB and that of Python's csv is 128
// KiB.
inline constexpr size_t kMaxCsvRowBytes = size_t{32} << 20;

struct CsvSyntax {
  CsvDialect dialect;
  std::optional<char> escape;  // makes the next byte literal, inside or outside quotes
  size_t ambiguous_width = 0;  // see is_ambiguous(); 0 disables the check
};

// Like split_csv(), for a well-formed `row` and a `syntax` with an escape character.
List* split_escaped_csv(Value row, const CsvSyntax& syntax, Arena& arena);

class CsvRowScanner {
 public:
  enum class RowError : uint8_t { None, TooLong, Unclosed, StrayQuote, UndoubledQuote, Ambiguous };
  struct Row {
    size_t end;  // the offset of the terminator, or the file's size if the row has none
    RowError error;
  };

  // `file` must outlive the scanner.
  CsvRowScanner(MappedFile& file, const CsvSyntax& syntax, AppendWatch append_watch = {})
      : file_(file),
        line_scanner_(file, true),
        dialect_(syntax.dialect),
        escape_(syntax.escape.value_or(syntax.dialect.quote)),
        ambiguous_width_(syntax.ambiguous_width),
        append_watch_(std::move(append_watch)) {}

  Row scan_row(size_t start, bool in_quotes = false) const;
  // Whether `row`, a part of the file, has several lines that would each be a row of
  // `ambiguous_width` fields if quotes were text. If the separator is a comma or semicolon, quoted
  // fields often contain it, so the first and last lines must also have a field that is a single
  // quote character.
  bool is_ambiguous(std::string_view row) const;
  // Whether `row`, which starts at `start`, was still being written when the job started.
  bool is_unfinished(size_t start, Row row) const;
  // Returns the start of the row after `row`, which starts at `start`.
  size_t skip_row(size_t start, Row row);
  // Returns the start of the first row at or after `offset`. `known_row_start` is the start of any
  // earlier row.
  size_t find_first_row(size_t offset, size_t known_row_start);
  // Returns the end of the last row that is complete even if more bytes are appended to the file.
  // `start` is the start of a row.
  size_t find_complete_end(size_t start);

 private:
  size_t find_next_row(size_t start) { return skip_row(start, scan_row(start)); }
  bool has_escape() const { return escape_ != dialect_.quote; }
  template <class Matcher>
  size_t find_match(size_t start, size_t limit, Matcher match) const;
  size_t find_quote(size_t start, size_t limit) const;
  size_t find_quote_or_line_end(size_t start, size_t limit) const;
  RowError check_closing_quote(size_t offset, size_t limit, bool is_multiline) const;
  bool follows_escaped_line_end(size_t start) const;

  MappedFile& file_;
  LineScanner line_scanner_;
  CsvDialect dialect_;
  char escape_;  // the quote character if the syntax has no escape
  size_t ambiguous_width_;
  AppendWatch append_watch_;
};

}  // namespace mrfast
