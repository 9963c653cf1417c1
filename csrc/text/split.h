// Splits padded text, scanning 64 bytes at a time. The resulting strings are views into the text.
#pragma once

#include "base/arena.h"
#include "text/ascii_set.h"
#include "text/chars.h"

namespace mrfast {

// Calls `visit(start, end)` for each maximal run of member bytes, until `visit` returns false.
// `match_members(offset)` returns the membership mask of the 64 bytes at `offset`.
template <class MatchMembers, class Visit>
[[gnu::always_inline]] inline void for_each_run(size_t size, MatchMembers match_members,
                                                Visit visit) {
  size_t start = 0;
  uint64_t carry = 0;  // 1 while a run continues into the next block
  for (size_t offset = 0; offset < size; offset += 64) {
    const uint64_t member_mask = match_members(offset) & simd::mask_low_bits(size - offset);
    const uint64_t shifted_mask = member_mask << 1 | carry;
    uint64_t starts = member_mask & ~shifted_mask;
    for (uint64_t ends = shifted_mask & ~member_mask; ends != 0; ends &= ends - 1) {
      if (carry == 0) {
        start = offset + simd::find_first_bit(starts);
        starts &= starts - 1;
      }
      carry = 0;
      if (!visit(start, offset + simd::find_first_bit(ends))) return;
    }
    if (starts != 0) start = offset + simd::find_first_bit(starts);
    carry = member_mask >> 63;
  }
  if (carry != 0) visit(start, size);
}

// Calls `visit(offset)` for each occurrence of `byte` in `text`, until `visit` returns false.
template <class Visit>
[[gnu::always_inline]] inline void for_each_occurrence(std::string_view text, char byte,
                                                       Visit visit) {
  for (size_t offset = 0; offset < text.size(); offset += 64) {
    uint64_t matches = simd::Bytes64(text.data() + offset).match_equal(byte) &
                       simd::mask_low_bits(text.size() - offset);
    for (; matches != 0; matches &= matches - 1) {
      if (!visit(offset + simd::find_first_bit(matches))) return;
    }
  }
}

// Equivalent to `text.find(needle, start)`.
size_t find_text(std::string_view text, std::string_view needle, size_t start = 0);

// Returns the ASCII whitespace of split() and strip(), which differs between Str and Bytes.
inline const AsciiSet& get_ascii_whitespace(Value text) {
  static constexpr AsciiSet kStrWhitespace(" \t\n\v\f\r\x1C\x1D\x1E\x1F");
  static constexpr AsciiSet kBytesWhitespace(" \t\n\v\f\r");
  return text.is(Tag::Str) ? kStrWhitespace : kBytesWhitespace;
}

inline constexpr size_t kUnlimitedSplits = ~size_t{0};

// These two functions evaluate `text.split(None, max_splits)` and `text.split(separator,
// max_splits)` for a Str or Bytes.
List* split_words(Value text, size_t max_splits, Arena& arena);
List* split_by_separator(Value text, std::string_view separator, size_t max_splits, Arena& arena);

}  // namespace mrfast
