// An int outside the range of int64 with at most 38 digits, such as a hash or an ID. A Value with
// Tag::WideInt points to its str(). Any larger int is an Opaque.
#pragma once

#include <optional>
#include <string_view>

#include "base/simd.h"
#include "value/value.h"

namespace mrfast {

// The key encoding doubles the magnitude, which must still fit in 128 bits.
inline constexpr size_t kMaxWideIntDigits = 38;

// Parses 16 to 38 decimal digits; returns nullopt for any other text.
inline std::optional<unsigned __int128> parse_long_digits(std::string_view digits) {
  constexpr uint64_t kTenToTheSixteenth = 10'000'000'000'000'000;
  if (digits.size() < 16 || digits.size() > kMaxWideIntDigits) return std::nullopt;
  bool is_valid = true;
  uint64_t leading_value = 0;
  size_t offset = 0;
  for (; offset < digits.size() % 16; ++offset) {
    const auto digit = static_cast<uint8_t>(digits[offset] - '0');
    is_valid &= digit <= 9;
    leading_value = (10 * leading_value) + digit;
  }
  unsigned __int128 number = leading_value;
  for (; offset < digits.size(); offset += 16) {
    const auto values = simd::Bytes16::load(&digits[offset]) ^ simd::Bytes16::broadcast('0');
    is_valid &= values.match_range(0, 9).to_bitmask() == 0xFFFF;
    number = (number * kTenToTheSixteenth) + values.combine_digits();
  }
  return is_valid ? std::optional(number) : std::nullopt;
}

// Returns a WideInt that points to `text`, or nullopt unless `text` is the str() of a WideInt.
inline std::optional<Value> parse_wide_int(std::string_view text) {
  const bool negative = text.starts_with('-');
  const std::string_view digits = text.substr(negative ? 1 : 0);
  const auto magnitude = parse_long_digits(digits).value_or(0);
  if (magnitude <= uint64_t{INT64_MAX} + (negative ? 1 : 0) || digits[0] == '0')
    return std::nullopt;
  return Value::make_pointer(Tag::WideInt, text.data(), text.size());
}

}  // namespace mrfast
