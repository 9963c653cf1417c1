#include "text/numbers.h"

#include <charconv>
#include <limits>

#include "value/text.h"
#include "value/wide_int.h"

namespace mrfast {
namespace {

bool is_whitespace(char byte) { return byte == ' ' || (byte >= '\t' && byte <= '\r'); }

// Strips whitespace and the sign from `text`. Returns whether the sign was a minus.
bool strip_sign(std::string_view& text) {
  while (!text.empty() && is_whitespace(text.front())) text.remove_prefix(1);
  while (!text.empty() && is_whitespace(text.back())) text.remove_suffix(1);
  const bool is_negative = text.starts_with('-');
  if (is_negative || text.starts_with('+')) text.remove_prefix(1);
  return is_negative;
}

// Classifies a `text` of which from_chars left `unparsed`. Python also accepts non-ASCII digits and
// whitespace, and underscores between digits.
ParseStatus classify_failure(std::string_view text, std::string_view unparsed) {
  return !is_ascii(text) || unparsed.starts_with('_') ? ParseStatus::Unsupported
                                                      : ParseStatus::Invalid;
}

bool has_base_prefix(std::string_view text, int base) {
  if (text.size() < 2 || text[0] != '0') return false;
  const int letter = text[1] | 0x20;
  return (base == 16 && letter == 'x') || (base == 8 && letter == 'o') ||
         (base == 2 && letter == 'b');
}

}  // namespace

ParseStatus parse_int(std::string_view text, int base, int64_t& out) {
  // Python rejects numerals with more digits than a configurable limit, even if they are zeros.
  constexpr size_t kMaxIntDigits = 64;
  const bool is_negative = strip_sign(text);
  if (has_base_prefix(text, base)) text.remove_prefix(2);
  // The fast path for long numerals, such as ids and nanosecond timestamps.
  if (const auto number = base == 10 ? parse_long_digits(text) : std::nullopt) {
    if (*number > uint64_t{INT64_MAX} + (is_negative ? 1 : 0)) return ParseStatus::Unsupported;
    out = static_cast<int64_t>(is_negative ? 0 - *number : *number);
    return ParseStatus::Ok;
  }
  uint64_t magnitude = 0;
  const auto [stop, error] = std::from_chars(text.begin(), text.end(), magnitude, base);
  if (stop != text.end() || text.empty()) return classify_failure(text, {stop, text.end()});
  const uint64_t max_magnitude =
      uint64_t{std::numeric_limits<int64_t>::max()} + (is_negative ? 1 : 0);
  if (error != std::errc() || magnitude > max_magnitude || text.size() > kMaxIntDigits) {
    return ParseStatus::Unsupported;
  }
  out = static_cast<int64_t>(is_negative ? 0 - magnitude : magnitude);
  return ParseStatus::Ok;
}

ParseStatus parse_float_slow(std::string_view text, double& out) {
  const bool is_negative = strip_sign(text);
  // from_chars would accept a second sign, and "nan(123)".
  if (text.empty() || text.front() == '-' || text.back() == ')') return ParseStatus::Invalid;
  const auto [stop, error] = std::from_chars(text.begin(), text.end(), out);
  if (stop != text.end()) return classify_failure(text, {stop, text.end()});
  if (error != std::errc()) return ParseStatus::Unsupported;
  if (is_negative) out = -out;
  return ParseStatus::Ok;
}

}  // namespace mrfast
