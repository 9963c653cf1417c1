// Lengths, offsets and slices: by code point for a Str, by byte for Bytes.
#pragma once

#include "base/arena.h"
#include "base/utf8.h"

namespace mrfast {

inline bool is_text(Value value) { return value.is(Tag::Str) || value.is(Tag::Bytes); }

// Returns whether each byte of `text` is known to be one character.
inline bool is_single_byte(Value text) { return text.is_ascii() || text.is(Tag::Bytes); }

// Returns a view of bytes [`start`, `end`) of `text`, with the same tag.
inline Value slice_bytes(Value text, size_t start, size_t end) {
  return text.with_text(text.data() + start, end - start);
}

inline size_t count_characters(Value text) {
  return is_single_byte(text) ? text.size() : utf8::count_code_points(text.text());
}

// Returns the byte offset of character `index`, which counts from the end if negative. Like a slice
// bound, `index` is clamped to the text.
inline size_t to_byte_offset(Value text, int64_t index) {
  if (index < 0) index = std::max<int64_t>(index + static_cast<int64_t>(count_characters(text)), 0);
  return is_single_byte(text) ? std::min<size_t>(index, text.size())
                              : utf8::find_byte_offset(text.text(), index);
}

// Evaluates `text[start:stop]`.
inline Value slice_characters(Value text, int64_t start, int64_t stop) {
  const size_t first = to_byte_offset(text, start);
  return slice_bytes(text, first, std::max(first, to_byte_offset(text, stop)));
}

}  // namespace mrfast
