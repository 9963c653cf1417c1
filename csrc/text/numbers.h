// Parses numbers with the exact semantics of Python's int() and float(). All text must be padded.
#pragma once

#include <array>
#include <string_view>

#include "base/bytes.h"
#include "base/powers_of_ten.h"
#include "base/simd.h"

namespace mrfast {

// The result of parsing a text by Python's rules.
enum class ParseStatus : uint8_t {
  Ok,
  Invalid,      // Python is certain to raise ValueError
  Unsupported,  // only CPython can parse the text or represent the result
};

namespace digits {

inline constexpr size_t kMaxBytes = 16;

// Byte shuffle masks that right-align the digits of a numeral and pad them with zeros. The table is
// indexed by the numeral's size and the offset of its decimal point (the size, if it has none).
using ShuffleMask = std::array<char, kMaxBytes>;
alignas(kMaxBytes) inline constexpr auto kShuffleMasks = [] {
  std::array<std::array<ShuffleMask, kMaxBytes + 1>, kMaxBytes + 1> table{};
  for (size_t size = 1; size <= kMaxBytes; ++size) {
    for (size_t point_offset = 0; point_offset <= size; ++point_offset) {
      ShuffleMask& shuffle = table[size][point_offset];
      shuffle.fill('\x80');
      for (size_t source = size, destination = kMaxBytes; source-- > 0;) {
        // A decimal point without digits is kept, so that it fails the digit check.
        if (source != point_offset || size == 1) shuffle[--destination] = static_cast<char>(source);
      }
    }
  }
  return table;
}();

// Stores the digits of a numeral of 1 to kMaxBytes bytes in `out` as an integer. Returns false if
// any byte other than the one at `point_offset` is not a digit.
inline bool parse_digits(simd::Bytes16 text, size_t size, size_t point_offset, uint64_t& out) {
  const auto shuffle = simd::Bytes16::load(kShuffleMasks[size][point_offset].data());
  const auto values = (text ^ simd::Bytes16::broadcast('0')).shuffle_bytes(shuffle);
  out = values.combine_digits();
  return values.match_range(0, 9).to_bitmask() == 0xFFFF;
}

}  // namespace digits

// Evaluates `int(text, base)` for a `base` of 2 to 36.
ParseStatus parse_int(std::string_view text, int base, int64_t& out);

// Evaluates `int(text)`.
inline ParseStatus parse_int(std::string_view text, int64_t& out) {
  const uint64_t minus = *text.data() == '-' ? 1 : 0;
  uint64_t magnitude = 0;
  const size_t size = text.size() - minus;
  if (size - 1 >= digits::kMaxBytes ||
      !digits::parse_digits(simd::Bytes16::load(text.data() + minus), size, size, magnitude))
      [[unlikely]]
    return parse_int(text, 10, out);
  out = static_cast<int64_t>((magnitude ^ (0 - minus)) + minus);
  return ParseStatus::Ok;
}

// Evaluates `float(text)` without the fast path for short decimals.
ParseStatus parse_float_slow(std::string_view text, double& out);

// Evaluates `float(text)`. An optional minus sign and up to 16 bytes of digits and decimal point
// are parsed without data-dependent branches. The digits and the power of ten are both exact
// doubles, so their quotient is correctly rounded.
inline ParseStatus parse_float(std::string_view text, double& out) {
  // The divisors are indexed by the number of bytes from the decimal point on, then by the sign.
  static constexpr auto kDivisors = [] {
    std::array<std::array<double, 2>, digits::kMaxBytes + 1> table{{{1, -1}}};
    for (size_t index = 1; index < table.size(); ++index) {
      const auto power = static_cast<double>(kPowersOfTen[index - 1]);
      table[index] = {power, -power};
    }
    return table;
  }();
  const size_t minus = *text.data() == '-' ? 1 : 0;
  const size_t size = text.size() - minus;
  if (size - 1 < digits::kMaxBytes) [[likely]] {
    const auto chunk = simd::Bytes16::load(text.data() + minus);
    const size_t point_offset =
        simd::find_first_bit(chunk.match_equal('.').to_bitmask() | 1U << size);
    if (uint64_t number = 0; digits::parse_digits(chunk, size, point_offset, number)) [[likely]] {
      out =
          static_cast<double>(static_cast<int64_t>(number)) / kDivisors[size - point_offset][minus];
      return ParseStatus::Ok;
    }
  }
  double slow_result = 0;  // a separate variable, so that `out` can stay in a register
  const ParseStatus status = parse_float_slow(text, slow_result);
  out = slow_result;
  return status;
}

}  // namespace mrfast
