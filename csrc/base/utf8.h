// Code points in the text of a Str, which is always well formed and padded.
#pragma once

#include <string_view>

#include "base/bytes.h"
#include "base/simd.h"

namespace mrfast::utf8 {

inline constexpr char32_t kCodePointCount = 0x110000;

inline bool is_continuation(char byte) { return (byte & 0xC0) == 0x80; }

// Returns the byte length of the UTF-8 sequence that begins with `lead`.
inline size_t get_sequence_length(char lead) {
  return 1 + ((0xE5000000U >> ((static_cast<uint8_t>(lead) >> 3) & 0x1E)) & 3);
}

// Decodes the code point at `cursor` and advances `cursor` past it.
inline char32_t read_code_point(const char*& cursor) {
  const char32_t lead = static_cast<uint8_t>(*cursor++);
  if (lead < 0x80) return lead;
  const auto read_continuation = [&cursor] { return static_cast<char32_t>(*cursor++ & 0x3F); };
  char32_t code_point = (lead & 0x1F) << 6 | read_continuation();
  if (lead < 0xE0) return code_point;
  code_point = code_point << 6 | read_continuation();
  return lead < 0xF0 ? code_point : (code_point & 0x7FFF) << 6 | read_continuation();
}

inline char32_t peek_code_point(const char* cursor) { return read_code_point(cursor); }

// Returns the start of the code point that ends at `end`.
inline const char* find_previous_start(const char* end) {
  while (is_continuation(*--end)) {
  }
  return end;
}

inline char* write_code_point(char* to, char32_t code_point) {
  const int continuation_count = code_point < 0x80      ? 0
                                 : code_point < 0x800   ? 1
                                 : code_point < 0x10000 ? 2
                                                        : 3;
  *to++ = static_cast<char>((continuation_count == 0 ? 0 : 0xFF80 >> continuation_count) |
                            code_point >> (6 * continuation_count));
  for (int shift = 6 * (continuation_count - 1); shift >= 0; shift -= 6) {
    *to++ = static_cast<char>(0x80 | ((code_point >> shift) & 0x3F));
  }
  return to;
}

// Returns a mask whose bit i is set if byte `position` + i is within `text` and begins a code
// point.
inline uint64_t match_lead_bytes(std::string_view text, size_t position) {
  const auto match_continuation = [](simd::Bytes16 lanes) {
    return lanes.match_range('\x80', '\xBF');
  };
  return ~simd::Bytes64(text.data() + position).match_bytes(match_continuation) &
         simd::mask_low_bits(text.size() - position);
}

inline size_t count_code_points(std::string_view text) {
  size_t count = 0;
  for (size_t position = 0; position < text.size(); position += 64)
    count += std::popcount(match_lead_bytes(text, position));
  return count;
}

// Returns the byte offset of code point `index`, or text.size() if `index` is out of range.
inline size_t find_byte_offset(std::string_view text, size_t index) {
  for (size_t position = 0; position < text.size(); position += 64) {
    uint64_t bits = match_lead_bytes(text, position);
    const auto count = static_cast<size_t>(std::popcount(bits));
    if (index < count) {
      for (; index > 0; --index) bits &= bits - 1;
      return position + std::countr_zero(bits);
    }
    index -= count;
  }
  return text.size();
}

}  // namespace mrfast::utf8
