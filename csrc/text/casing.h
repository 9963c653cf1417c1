// Case conversion and the is...() predicates of Str and Bytes, with the semantics of Python's
// methods.
#pragma once

#include "base/arena.h"
#include "text/unicode.h"

namespace mrfast {

enum class CaseConversion : uint8_t { Lower, Upper, Fold, Title, Capitalize, Swap };

// Converts the Str `text`. The result matches CPython's for every code point.
Value convert_case(Value text, CaseConversion conversion, Arena& arena);

inline simd::Bytes16 flip_letters(simd::Bytes16 chunk, char first, char last) {
  return chunk ^ (chunk.match_range(first, last) & simd::Bytes16::broadcast(0x20));
}

// Returns a copy of `text` with the case of the ASCII letters in [`first`, `last`] inverted.
inline Value flip_case(Value text, char first, char last, Arena& arena) {
  char* buffer = arena.allocate(text.size());
  const auto flip_chunk = [=](size_t offset) {
    flip_letters(simd::Bytes16::load(text.data() + offset), first, last).store(buffer + offset);
  };
  // The loop is unrolled to 64 bytes, because its exit branch is the one that is mispredicted.
  flip_chunk(0);
  for (size_t offset = 16; offset < text.size(); offset += 64) {
    flip_chunk(offset);
    flip_chunk(offset + 16);
    flip_chunk(offset + 32);
    flip_chunk(offset + 48);
  }
  return text.with_data(buffer);
}

// The next three functions require `text` to be a Str.
bool all_have_property(Value text, unicode::Property property);
// Implements islower() for kLower and isupper() for kUpper.
bool is_all_in_case(Value text, unicode::Property letter_case);
bool is_title(Value text);

}  // namespace mrfast
