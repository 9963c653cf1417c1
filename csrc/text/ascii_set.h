// A set of ASCII characters with a 16-byte SIMD membership test. Bytes above 127 are never members.
#pragma once

#include <array>
#include <bit>
#include <string_view>

#include "base/simd.h"

namespace mrfast {

class AsciiSet {
 public:
  constexpr AsciiSet() = default;
  constexpr explicit AsciiSet(std::string_view members) {
    for (const char member : members) {
      if (static_cast<uint8_t>(member) < 128) {
        rows_[member & 0xF] = static_cast<char>(rows_[member & 0xF] | 1 << (member >> 4));
      }
    }
  }

  bool operator==(const AsciiSet&) const = default;

  bool contains(char byte) const {
    return (static_cast<uint8_t>(rows_[byte & 0xF]) >> (static_cast<uint8_t>(byte) >> 4) & 1) != 0;
  }

  // Returns a comparison mask of the bytes of `chunk` that are not in the set.
  simd::Bytes16 match_non_members(simd::Bytes16 chunk) const {
    static constexpr std::array<char, 16> kColumns = {1, 2, 4, 8, 16, 32, 64, '\x80'};
    const auto column =
        simd::Bytes16::load(kColumns.data()).shuffle_bytes(chunk.extract_high_nibbles());
    return (simd::Bytes16::load(rows_.data()).shuffle_bytes(chunk) & column).match_equal(0);
  }

  // Returns a bit mask of the bytes of `block` that are in the set.
  uint64_t match_members(const simd::Bytes64& block) const {
    return ~block.match_bytes([this](simd::Bytes16 chunk) { return match_non_members(chunk); });
  }

 private:
  std::array<char, 16> rows_{};  // indexed by low nibble; one bit per high nibble
};

}  // namespace mrfast
