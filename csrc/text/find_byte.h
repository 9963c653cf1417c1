// Finds a byte in padded text. On short fields this is faster than calling memchr.
#pragma once

#include <algorithm>
#include <bit>
#include <string_view>

#include "base/simd.h"

namespace mrfast {

// Returns the offset of the first `byte` at or after `offset`, or `text.size()` if there is none.
inline size_t find_byte(std::string_view text, char byte, size_t offset = 0) {
  for (; offset < text.size(); offset += 16) {
    const uint32_t matches =
        simd::Bytes16::load(text.data() + offset).match_equal(byte).to_bitmask();
    if (matches != 0) return std::min(offset + std::countr_zero(matches), text.size());
  }
  return text.size();
}

}  // namespace mrfast
