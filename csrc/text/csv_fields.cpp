#include "text/csv_fields.h"

#include "text/find_byte.h"
#include "text/list_builder.h"
#include "text/split.h"

namespace mrfast {
namespace {

// Returns the field's text with the doubled quotes before `close` collapsed, followed by the text
// between `close` and `end`.
Value unquote_field(Value record, size_t start, size_t close, size_t end, char quote,
                    Arena& arena) {
  char* const buffer = arena.allocate(end - start);
  char* out = buffer;
  for (size_t offset = start; offset < close; offset += record.data()[offset] == quote ? 2 : 1) {
    *out++ = record.data()[offset];
  }
  out = std::copy(record.data() + close + 1, record.data() + end, out);
  return record.with_text(buffer, out - buffer);
}

}  // namespace

List* split_csv(Value record, const CsvDialect& dialect, Arena& arena) {
  const std::string_view text = record.text();
  if (text.empty()) return arena.allocate_list(0);
  if (!dialect.skip_initial_space && find_byte(text, dialect.quote, 0) == text.size()) {
    return split_by_separator(record, {&dialect.delimiter, 1}, kUnlimitedSplits, arena);
  }
  const auto has_byte_at = [text](size_t offset, char byte) {
    return offset < text.size() && text[offset] == byte;
  };
  ListBuilder fields(arena);
  for (size_t offset = 0, end = 0; offset <= text.size(); offset = end + 1) {
    while (dialect.skip_initial_space && has_byte_at(offset, ' ')) ++offset;
    if (!has_byte_at(offset, dialect.quote)) {
      end = find_byte(text, dialect.delimiter, offset);
      fields.push(slice_bytes(record, offset, end));
      continue;
    }
    const size_t first_quote = find_byte(text, dialect.quote, ++offset);
    size_t close = first_quote;
    while (has_byte_at(close + 1, dialect.quote)) close = find_byte(text, dialect.quote, close + 2);
    if (close == text.size()) return nullptr;
    end = find_byte(text, dialect.delimiter, close + 1);
    fields.push(end == first_quote + 1
                    ? slice_bytes(record, offset, close)
                    : unquote_field(record, offset, close, end, dialect.quote, arena));
  }
  return fields.finish_list();
}

}  // namespace mrfast
