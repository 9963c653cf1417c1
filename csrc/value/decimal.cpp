#include "value/decimal.h"

#include <cstdlib>

#include "value/text.h"

namespace mrfast {
namespace {

// With more leading zeros after the decimal point, str() uses scientific notation.
constexpr int kMaxLeadingZeros = 5;

// Parses `-digits`, the exponent of a native Decimal, and returns its magnitude.
std::optional<int> parse_negative_exponent(std::string_view text) {
  if (text.size() < 2 || text.size() > 3 || text[0] != '-') return std::nullopt;
  int magnitude = 0;
  for (const char digit : text.substr(1)) {
    if (digit < '0' || digit > '9') return std::nullopt;
    magnitude = (10 * magnitude) + (digit - '0');
  }
  return magnitude;
}

}  // namespace

std::optional<Decimal> Decimal::parse(std::string_view text) {
  const bool is_negative = text.starts_with('-');
  text.remove_prefix(is_negative ? 1 : 0);
  uint64_t units = 0;
  size_t point_index = std::string_view::npos;
  size_t index = 0;
  // kMaxDigits + 1 digits cannot overflow `units`.
  for (const size_t limit = std::min(text.size(), size_t{kMaxDigits + 1}); index < limit; ++index) {
    if (const auto digit = static_cast<uint8_t>(text[index] - '0'); digit <= 9) {
      units = (10 * units) + digit;
    } else if (text[index] == '.' && point_index == std::string_view::npos) {
      point_index = index;
    } else {
      break;
    }
  }
  if (index == 0 || point_index == 0 || (is_negative && units == 0)) return std::nullopt;
  int scale = point_index < index ? static_cast<int>(index - point_index - 1) : 0;
  if (index < text.size()) {
    const auto extra_scale = parse_negative_exponent(text.substr(index + 1));
    if ((text[index] != 'E' && text[index] != 'e') || !extra_scale) return std::nullopt;
    scale += *extra_scale;
  }
  return from_units(is_negative ? -__int128{units} : __int128{units}, scale);
}

bool Decimal::has_exponent_form() const {
  const int min_exponent = scale - kMaxLeadingZeros - 1;
  return min_exponent > 0 && std::abs(units) < kPowersOfTen[min_exponent];
}

char* Decimal::write_str(char* to) const {
  if (!has_exponent_form()) return write_fixed_point(to);
  int mantissa_scale = 0;
  while (std::abs(units) >= kPowersOfTen[mantissa_scale + 1]) ++mantissa_scale;
  to = Decimal{units, mantissa_scale}.write_fixed_point(to);
  *to = 'E';
  return write_int(to + 1, mantissa_scale - scale);
}

char* Decimal::write_fixed_point(char* to) const {
  *to = '-';
  const int64_t magnitude = std::abs(units);
  char* end = write_int(to + (units < 0 ? 1 : 0), magnitude / kPowersOfTen[scale]);
  if (scale == 0) return end;
  *end = '.';
  return write_digits(end + 1, magnitude % kPowersOfTen[scale], scale);
}

}  // namespace mrfast
