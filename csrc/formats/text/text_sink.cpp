#include "formats/text/text_sink.h"

#include <bit>
#include <string>

#include "base/error.h"
#include "base/simd.h"
#include "text/find_byte.h"
#include "value/text.h"

namespace mrfast {
namespace {

// Lines are checked in chunks of about this size, while they are in the L1 cache.
constexpr size_t kChunkBytes = size_t{16} << 10;

// The number of bytes from `low` to CR in padded `text`.
size_t count_control_bytes(std::string_view text, char low) {
  const auto find_matches = [&](size_t offset) {
    return simd::Bytes64(text.data() + offset).match_bytes([low](simd::Bytes16 lanes) {
      return lanes.match_range(low, '\r');
    });
  };
  size_t count = 0;
  size_t offset = 0;
  for (; offset + 64 <= text.size(); offset += 64) count += std::popcount(find_matches(offset));
  return count + std::popcount(find_matches(offset) & simd::mask_low_bits(text.size() - offset));
}

inline bool contains_byte(std::string_view text, char byte) {
  return find_byte(text, byte) < text.size();
}

// The text of a str or bytes. Containers escape control characters, and numbers have none.
inline std::string_view get_unescaped_text(Value field) {
  return field.is(Tag::Str) || field.is(Tag::Bytes) ? field.text() : std::string_view();
}

inline void record_tab(Value field, bool& has_tab) {
  if (!has_tab) has_tab = contains_byte(get_unescaped_text(field), '\t');
}

}  // namespace

[[gnu::always_inline]] inline void TextSink::append_field(Buffer& out, Value field, bool& has_tab) {
  if (field.is(Tag::Bytes) || field.is_ascii()) return out.append_padded(field.text());
  if (field.is(Tag::Int))
    return out.commit(write_int(out.reserve(kMaxNumberChars), field.as_int()));
  if (field.is(Tag::Float)) return append_text(out, field);
  append_other_field(out, field, has_tab);
}

void TextSink::append_other_field(Buffer& out, Value field, bool& has_tab) {
  const size_t start = out.size();
  append_text(out, field);
  const bool may_hold_str = field.is(Tag::Str) || !is_primitive(field.tag());
  if (!may_hold_str) return;
  const std::string_view text = out.view().substr(start);
  if (has_surrogate(text)) {
    throw RecordError("a str with a lone surrogate cannot be written as UTF-8: " +
                      std::string(text.substr(0, 100)));
  }
  // check_lines() would need a second call into Python for the str() of an object.
  if (field.is(Tag::Opaque) && check_ != FieldCheck::Disabled) {
    has_tab |= contains_byte(text, '\t');
    check_line_breaks(text);
  }
}

void TextSink::write(std::span<const Pair> pairs) {
  Buffer& out = file_.buffer();
  while (!pairs.empty()) {
    const size_t start = out.size();
    const size_t limit = start + kChunkBytes;
    size_t separator_count = 0;
    auto next = pairs.begin();
    do {
      const Pair& pair = *next++;
      if (pair.key.is(Tag::None)) {
        if (!pair.value.is(Tag::None)) append_field(out, pair.value, traits_.tab_in_lone_value);
      } else if (pair.value.is(Tag::None)) {
        append_field(out, pair.key, traits_.tab_in_lone_key);
      } else {
        append_field(out, pair.key, traits_.tab_in_key);
        out.push('\t');
        ++separator_count;
        append_field(out, pair.value, traits_.tab_in_value);
      }
      out.push('\n');
    } while (next != pairs.end() && out.size() < limit);
    if (check_ != FieldCheck::Disabled) {
      check_lines({pairs.begin(), next}, out.view().substr(start), separator_count);
    }
    file_.write_if_full();
    pairs = {next, pairs.end()};
  }
}

// One vectorized count shows whether the lines hold any tab or line break that the sink did not
// add. Only then are the fields examined one by one.
void TextSink::check_lines(std::span<const Pair> pairs, std::string_view text,
                           size_t separator_count) {
  traits_.two_fields |= separator_count > 0;
  const bool expects_tabs = traits_.tab_in_key || traits_.tab_in_value || traits_.tab_in_lone_key ||
                            traits_.tab_in_lone_value;
  if (!expects_tabs && count_control_bytes(text, '\t') == pairs.size() + separator_count) return;
  for (const Pair& pair : pairs) {
    record_tab(pair.key, pair.value.is(Tag::None) ? traits_.tab_in_lone_key : traits_.tab_in_key);
    record_tab(pair.value,
               pair.key.is(Tag::None) ? traits_.tab_in_lone_value : traits_.tab_in_value);
  }
  if (count_control_bytes(text, '\n') == pairs.size()) return;
  for (const Pair& pair : pairs) {
    check_line_breaks(get_unescaped_text(pair.key));
    check_line_breaks(get_unescaped_text(pair.value));
  }
}

void TextSink::check_line_breaks(std::string_view field) {
  const bool has_line_feed = contains_byte(field, '\n');
  traits_.line_feed |= has_line_feed;
  if (check_ != FieldCheck::Strict || !(has_line_feed || contains_byte(field, '\r'))) return;
  // Up to 60 bytes on each side of the line break, without splitting a UTF-8 sequence.
  const size_t offset = field.find_first_of("\n\r");
  const auto align_to_code_point = [field](size_t index) {
    while (index < field.size() && (field[index] & 0xC0) == 0x80) ++index;
    return index;
  };
  const size_t begin = align_to_code_point(offset - std::min<size_t>(offset, 60));
  Buffer excerpt;
  append_json(excerpt,
              Value::make_bytes(field.substr(begin, align_to_code_point(offset + 60) - begin)));
  throw RecordError("a line break in " + std::string(excerpt.view()) +
                    " would split one pair into several lines of text output; use the output"
                    " format jsonl, which escapes it, or set output_format ="
                    " mrfast.formats.TextOutput(multiline=True) to write it unchanged");
}

}  // namespace mrfast
