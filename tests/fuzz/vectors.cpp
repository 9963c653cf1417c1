// Compares each vector operation, and the scans that use them, with a scalar loop over the bytes.

#include "base/utf8.h"
#include "harness.h"
#include "text/split.h"
#include "value/text.h"

namespace mrfast::fuzz {
namespace {

using simd::Bytes16;
using simd::Bytes64;

uint8_t to_lane_mask(bool condition) { return condition ? 0xFF : 0; }

template <class Lane>
void check_lanes(Bytes16 lanes, Lane expected) {
  std::array<char, 16> bytes{};
  lanes.store(bytes.data());
  uint32_t bits = 0;
  for (size_t index = 0; index < bytes.size(); ++index) {
    const auto byte = static_cast<uint8_t>(expected(index));
    assert_true(static_cast<uint8_t>(bytes[index]) == byte);
    bits |= (byte >> 7) << index;
  }
  assert_true(lanes.to_bitmask() == bits);
}

void check_operations(const char* data, uint8_t low, uint8_t high) {
  const auto* x = reinterpret_cast<const uint8_t*>(data);
  const uint8_t* y = x + 16;
  const Bytes16 a = Bytes16::load(data);
  const Bytes16 b = Bytes16::load(data + 16);
  check_lanes(a, [&](size_t index) { return x[index]; });
  check_lanes(Bytes16::broadcast(low), [&](size_t) { return low; });
  check_lanes(a | b, [&](size_t index) { return x[index] | y[index]; });
  check_lanes(a & b, [&](size_t index) { return x[index] & y[index]; });
  check_lanes(a ^ b, [&](size_t index) { return x[index] ^ y[index]; });
  check_lanes(a.match_equal(b), [&](size_t index) { return to_lane_mask(x[index] == y[index]); });
  check_lanes(a.match_equal(low), [&](size_t index) { return to_lane_mask(x[index] == low); });
  check_lanes(a.match_non_ascii(), [&](size_t index) { return to_lane_mask(x[index] > 127); });
  check_lanes(a.match_range(low, high),
              [&](size_t index) { return to_lane_mask(low <= x[index] && x[index] <= high); });
  check_lanes(a.extract_high_nibbles(), [&](size_t index) { return x[index] >> 4; });
  check_lanes(a.shuffle_bytes(b),
              [&](size_t index) { return y[index] > 127 ? 0 : x[y[index] & 0xF]; });

  std::array<char, 16> digits{};
  uint64_t number = 0;
  for (size_t index = 0; index < digits.size(); ++index) {
    digits[index] = static_cast<char>(x[index] % 10);
    number = (number * 10) + digits[index];
  }
  assert_true(Bytes16::load(digits.data()).combine_digits() == number);
}

void check_block(const char* data, char target_byte, std::string_view members) {
  const auto compute_mask = [data](auto predicate) {
    uint64_t result = 0;
    for (size_t index = 0; index < 64; ++index) result |= uint64_t{predicate(data[index])} << index;
    return result;
  };
  const Bytes64 block(data);
  const auto return_unchanged = [](Bytes16 lanes) { return lanes; };
  const uint64_t non_ascii_mask = compute_mask([](char byte) { return byte < 0; });
  assert_true(block.match_non_ascii() == non_ascii_mask &&
              block.match_bytes(return_unchanged) == non_ascii_mask);
  assert_true(block.any_of(return_unchanged) == (non_ascii_mask != 0));
  assert_true(block.match_equal(target_byte) ==
              compute_mask([&](char byte) { return byte == target_byte; }));
  assert_true(AsciiSet(members).match_members(block) == compute_mask([&](char byte) {
                return byte >= 0 && std::ranges::count(members, byte) != 0;
              }));
}

void check_scans(std::string_view text, size_t start, size_t size) {
  assert_true(is_ascii(text) == std::ranges::none_of(text, [](char byte) { return byte < 0; }));
  assert_true(utf8::count_code_points(text) ==
              text.size() - std::ranges::count_if(text, utf8::is_continuation));
  const std::string_view needle = text.substr(text.size() / 2, size);
  assert_true(find_text(text, needle, start) == text.find(needle, start));
}

}  // namespace

void test_input(std::string_view input) {
  const uint8_t first = consume_byte(input);
  const uint8_t second = consume_byte(input);
  const uint8_t fill = consume_byte(input);
  const PaddedString padded(input, fill);
  const std::string_view text = padded.view();
  check_operations(text.data(), std::min(first, second), std::max(first, second));
  check_block(text.data(), static_cast<char>(first), text.substr(0, second % 16));
  check_scans(text, first, second % 8);
}

}  // namespace mrfast::fuzz
