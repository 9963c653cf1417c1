#include "frontends/streaming/lines.h"

#include "io/span_source.h"
#include "text/find_byte.h"
#include "value/text.h"

namespace mrfast {

std::string_view strip_bom(const Pair& line) {
  const std::string_view text = line.value.text();
  const bool is_first_line = line.key.is(Tag::Int) && line.key.as_int() == 0;
  return is_first_line && text.starts_with(kBom) ? text.substr(kBom.size()) : text;
}

void UniversalLines::rewrite_pairs(std::span<const Pair> pairs) {
  for (const Pair& line : pairs) {
    std::string_view remaining = drop_bom_ ? strip_bom(line) : line.value.text();
    Value offset = line.key;
    while (true) {
      const size_t end = find_byte(remaining, '\r');
      add_pair(offset, Value::make_bytes({remaining.data(), end}));
      if (end + 1 >= remaining.size()) break;
      remaining.remove_prefix(end + 1);
      offset = Value::make_int(line.key.as_int() + (remaining.data() - line.value.data()));
    }
  }
}

LineSplitter::LineSplitter(const std::string& separator, size_t separator_count,
                           bool keep_separator)
    : separator_(separator),
      separator_count_(separator_count),
      skipped_bytes_(keep_separator ? 0 : separator.size()) {}

inline size_t LineSplitter::find_separator(std::string_view line, size_t start) const {
  if (separator_.size() == 1) return find_byte(line, separator_.front(), start);
  return std::min(line.size(), line.find(separator_, start));
}

void LineSplitter::rewrite_pairs(std::span<const Pair> pairs) {
  for (const Pair& pair : pairs) {
    const std::string_view line = pair.value.text();
    size_t end = find_separator(line, 0);
    for (size_t match_count = 1; match_count < separator_count_ && end < line.size();
         ++match_count) {
      end = find_separator(line, end + separator_.size());
    }
    add_pair(Value::make_bytes(line.substr(0, end)),
             Value::make_bytes(line.substr(std::min(line.size(), end + skipped_bytes_))));
  }
}

inline std::string_view LineJoiner::format_field(Value field) {
  if (field.is(Tag::Bytes)) return field.text();
  text_.clear();
  if (!field.is(Tag::None)) append_text(text_, field);
  return copy_to_arena(text_.view());
}

void LineJoiner::rewrite_pairs(std::span<const Pair> pairs) {
  for (const Pair& pair : pairs) {
    const std::string_view key = format_field(pair.key);
    const std::string_view value = format_field(pair.value);
    const size_t separator_size =
        pair.key.is(Tag::None) || pair.value.is(Tag::None) ? 0 : separator_.size();
    char* line = arena().allocate(key.size() + separator_size + value.size());
    char* destination =
        copy_padded(copy_padded(line, key.data(), key.size()), separator_.data(), separator_size);
    add_pair(Value::make_none(),
             Value::make_bytes({line, copy_padded(destination, value.data(), value.size())}));
  }
}

}  // namespace mrfast
