// Compares the fast paths of number parsing with the slow paths, and both with the C library.

#include "text/numbers.h"

#include <cerrno>
#include <cmath>

#include "harness.h"

namespace mrfast::fuzz {
namespace {

bool are_identical(double a, double b) {
  return std::isnan(a) ? std::isnan(b) : std::bit_cast<uint64_t>(a) == std::bit_cast<uint64_t>(b);
}

bool has_only_whitespace(const char* start, const std::string& text) {
  return text.find_first_not_of(" \t\n\v\f\r", start - text.c_str()) == std::string::npos;
}

void check_float(std::string_view text) {
  double fast_result = 0;
  double slow_result = 0;
  const ParseStatus status = parse_float(text, fast_result);
  assert_true(status == parse_float_slow(text, slow_result));
  if (status != ParseStatus::Ok) return;
  const std::string copy(text);
  char* end = nullptr;
  assert_true(are_identical(fast_result, slow_result) &&
              are_identical(fast_result, std::strtod(copy.c_str(), &end)));
  assert_true(has_only_whitespace(end, copy));
}

void check_int(std::string_view text, int base) {
  int64_t slow_result = 0;
  const ParseStatus status = parse_int(text, base, slow_result);
  if (base == 10) {
    int64_t fast_result = 0;
    assert_true(parse_int(text, fast_result) == status &&
                (status != ParseStatus::Ok || fast_result == slow_result));
  }
  // strtoll() does not accept the prefixes 0b and 0o.
  if (status != ParseStatus::Ok || base == 2 || base == 8) return;
  const std::string copy(text);
  char* end = nullptr;
  errno = 0;
  assert_true(slow_result == std::strtoll(copy.c_str(), &end, base) && errno == 0 &&
              has_only_whitespace(end, copy));
}

}  // namespace

void test_input(std::string_view input) {
  const int base = 2 + (consume_byte(input) % 35);
  const uint8_t fill = consume_byte(input);
  const PaddedString text(input, fill);
  check_float(text.view());
  check_int(text.view(), 10);
  check_int(text.view(), base);
}

}  // namespace mrfast::fuzz
