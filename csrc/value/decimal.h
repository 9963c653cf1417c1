// Native Decimals: those with at most 18 digits and an exponent from -15 to 0, excluding negative
// zero. A Value with Tag::Decimal is unboxed: its bits are the units, its size() is the scale, and
// it has no flags. Any other Decimal is an Opaque.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string_view>

#include "base/powers_of_ten.h"
#include "value/value.h"

namespace mrfast {

// units / 10 ** scale
struct Decimal {
  static constexpr int kMaxDigits = 18;
  static constexpr int64_t kMaxUnits = kPowersOfTen[kMaxDigits] - 1;
  // Up to this scale, the units of a fraction and 10 ** scale are exact as doubles.
  static constexpr int kMaxScale = 15;
  // The buffer size that write_str() and write_fixed_point() require.
  static constexpr size_t kMaxChars = 64;

  int64_t units = 0;
  int scale = 0;

  // Returns nullopt unless the number is a native Decimal. `scale` must not be negative.
  static std::optional<Decimal> from_units(__int128 units, int scale) {
    if (units < -kMaxUnits || units > kMaxUnits || scale > kMaxScale) return std::nullopt;
    return Decimal{static_cast<int64_t>(units), scale};
  }
  // `value` must be a Decimal, an Int or a Bool. The units of an Int may exceed kMaxUnits.
  static Decimal from_value(Value value) {
    return {value.as_int(), static_cast<int>(value.size())};
  }
  // Parses `[-]digits[.digits][E-digits]`; returns nullopt unless the number is a native Decimal.
  static std::optional<Decimal> parse(std::string_view text);

  // Returns the units at `new_scale`, which must be at least `scale`.
  __int128 rescale_units(int new_scale) const {
    return __int128{units} * kPowersOfTen[new_scale - scale];
  }
  Value to_value() const { return Value::make_scalar(Tag::Decimal, units, scale); }

  // Whether str() uses scientific notation, as in 0E-7.
  bool has_exponent_form() const;
  // These two methods write str(number) and format(number, "f") at `to`, and return the end of the
  // text.
  char* write_str(char* to) const;
  char* write_fixed_point(char* to) const;
};

// Converts a Decimal, or an Int of at most kMaxDigits digits; returns nullopt for any other
// `value`.
inline std::optional<Decimal> as_decimal(Value value) {
  if (value.is(Tag::Int)) return Decimal::from_units(value.as_int(), 0);
  return value.is(Tag::Decimal) ? std::optional(Decimal::from_value(value)) : std::nullopt;
}

// Returns the exact `a + b`, or nullopt unless it is a native Decimal.
inline std::optional<Decimal> add_decimals(Decimal a, Decimal b) {
  const int scale = std::max(a.scale, b.scale);
  return Decimal::from_units(a.rescale_units(scale) + b.rescale_units(scale), scale);
}

// Returns a number that has the sign of `a - b`.
inline __int128 compare_decimals(Decimal a, Decimal b) {
  const int scale = std::max(a.scale, b.scale);
  return a.rescale_units(scale) - b.rescale_units(scale);
}

}  // namespace mrfast
