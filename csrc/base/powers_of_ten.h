// The powers of ten that fit in an int64.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace mrfast {

inline constexpr auto kPowersOfTen = [] {
  std::array<int64_t, 19> powers{1};
  for (size_t exponent = 1; exponent < powers.size(); ++exponent)
    powers[exponent] = 10 * powers[exponent - 1];
  return powers;
}();

}  // namespace mrfast
