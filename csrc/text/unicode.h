// The properties and case mappings of code points. Each code point is queried from the running
// CPython once and cached, so the data always matches CPython's Unicode version. Use these
// functions only from the thread that runs the task.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "base/utf8.h"

namespace mrfast::unicode {

// These two enums are exported to mrfast/_native/callbacks/characters.py.
enum Property : uint16_t {
  kAlpha = 1 << 0,
  kAlnum = 1 << 1,
  kDecimal = 1 << 2,
  kDigit = 1 << 3,
  kNumeric = 1 << 4,
  kSpace = 1 << 5,
  kPrintable = 1 << 6,
  kLower = 1 << 7,
  kUpper = 1 << 8,
  kTitle = 1 << 9,  // titlecase or uppercase
  kCaseIgnorable = 1 << 10,
  kCased = kLower | kUpper | kTitle,
};
enum class Case : uint8_t { Lower, Upper, Title, Fold };

// One to three code points, with at most kMaxExpansion times the bytes of the source character.
struct Mapping {
  std::array<char, 15> text{};
  uint8_t size = 0;
};
inline constexpr size_t kMaxExpansion = 3;

using Mappings = std::array<Mapping, 4>;

class Character {
 public:
  static Character from_code_point(char32_t code_point) {
    const Character cached = table[code_point];
    return cached.bits_ != 0 ? cached : load_from_host(code_point);
  }

  bool has_property(uint16_t properties) const { return (bits_ & properties) != 0; }
  // Returns whether any case conversion changes this character, which get_mapping() requires. The
  // result of get_mapping() is valid until the next from_code_point().
  bool has_mappings() const { return bits_ >= kFirstMapped; }
  const Mapping& get_mapping(Case target_case) const {
    return mappings[(bits_ / kFirstMapped) - 1][static_cast<size_t>(target_case)];
  }

 private:
  static constexpr uint32_t kCached = 1 << 15;
  static constexpr uint32_t kFirstMapped = 1 << 16;

  static Character load_from_host(char32_t code_point);

  static std::array<Character, utf8::kCodePointCount> table;  // untouched pages use no memory
  static std::vector<Mappings> mappings;

  uint32_t bits_ = 0;
};

}  // namespace mrfast::unicode
