#include "value/text.h"

#include <charconv>
#include <chrono>
#include <cmath>
#include <string>
#include <utility>

#include "base/error.h"
#include "base/limits.h"
#include "base/utf8.h"
#include "value/decimal.h"
#include "value/host.h"

namespace mrfast {
namespace {

char* write_text(char* to, std::string_view text) {
  return std::copy(text.begin(), text.end(), to);
}

// Returns the eight decimal digits of `number`, one per byte, most significant in the lowest byte.
[[gnu::always_inline]] inline uint64_t split_eight_digits(uint64_t number) {
  const uint64_t fours = number / 10000 | (number % 10000) << 32;
  const uint64_t hundreds = (fours * 10486 >> 20) & 0x0000007F0000007F;
  const uint64_t twos = (fours - (100 * hundreds)) << 16 | hundreds;
  const uint64_t tens = (twos * 103 >> 10) & 0x000F000F000F000F;
  return (twos - (10 * tens)) << 8 | tens;
}

constexpr uint64_t kTenToTheEighth = 100'000'000;
constexpr uint64_t kAsciiZeros = 0x3030303030303030;

// Writes up to eight digits without a branch on the length, which random data would mispredict.
// Zero is written as `min_digits` (0 or 1) digits.
[[gnu::always_inline]] inline char* write_leading_digits(char* to, uint64_t number,
                                                         size_t min_digits) {
  const uint64_t digits = split_eight_digits(number);
  const size_t leading_zeros = (std::countr_zero(digits | uint64_t{min_digits} << 56)) / 8;
  store(to, (digits | kAsciiZeros) >> (8 * leading_zeros & 63));
  return to + 8 - leading_zeros;
}

char* write_unsigned(char* to, uint64_t number) {
  // Both paths can write eight digits. This threshold keeps IDs of eight or nine digits on one
  // path.
  if (number < kTenToTheEighth / 10) return write_leading_digits(to, number, 1);
  const uint64_t high = number / kTenToTheEighth;
  to = high < kTenToTheEighth ? write_leading_digits(to, high, 0) : write_unsigned(to, high);
  store(to, split_eight_digits(number % kTenToTheEighth) | kAsciiZeros);
  return to + 8;
}

// Fast path for floats with at most six decimals. A string of at most 15 digits that round-trips is
// the shortest representation, so no search is needed. Returns null for any other `magnitude`.
char* write_short_float(char* to, double magnitude) {
  constexpr int64_t kScale = 1'000'000;
  if (magnitude >= 1e9) return nullptr;
  // The result is verified below, and lrint() would be a call.
  // NOLINTNEXTLINE(bugprone-incorrect-roundings)
  const auto scaled = static_cast<int64_t>((magnitude * kScale) + 0.5);
  if (static_cast<double>(scaled) / kScale != magnitude) return nullptr;
  to = write_unsigned(to, scaled / kScale);
  const uint64_t decimals = split_eight_digits(scaled % kScale) >> 16;
  *to = '.';
  store(to + 1, decimals | kAsciiZeros);
  return to + 1 + ((std::bit_width(decimals | 1) + 7) / 8);
}

char* write_date(char* to, std::chrono::sys_days day) {
  const std::chrono::year_month_day date(day);
  to = write_text(write_digits(to, static_cast<int>(date.year()), 4), "-");
  to = write_text(write_digits(to, static_cast<unsigned>(date.month()), 2), "-");
  return write_digits(to, static_cast<unsigned>(date.day()), 2);
}

char* write_datetime(char* to, int64_t microseconds) {
  const std::chrono::sys_time<std::chrono::microseconds> timestamp{
      std::chrono::microseconds(microseconds)};
  const auto day = std::chrono::floor<std::chrono::days>(timestamp);
  const std::chrono::hh_mm_ss time(timestamp - day);
  to = write_text(write_date(to, day), " ");
  to = write_text(write_digits(to, time.hours().count(), 2), ":");
  to = write_text(write_digits(to, time.minutes().count(), 2), ":");
  to = write_digits(to, time.seconds().count(), 2);
  const int64_t fraction = time.subseconds().count();
  return fraction == 0 ? to : write_digits(write_text(to, "."), fraction, 6);
}

void append_json_escape(Buffer& out, char32_t code_point) {
  constexpr std::u32string_view kEscapedCharacters = U"\"\\\n\r\t\b\f";
  constexpr std::string_view kEscapeLetters = "\"\\nrtbf";
  if (code_point > 0xFFFF) {
    append_json_escape(out, 0xD7C0 + (code_point >> 10));
    return append_json_escape(out, 0xDC00 | (code_point & 0x3FF));
  }
  char* to = write_text(out.reserve(6), "\\");
  if (const size_t index = kEscapedCharacters.find(code_point); index != std::string_view::npos) {
    return out.commit(write_text(to, kEscapeLetters.substr(index, 1)));
  }
  out.commit(write_hex(write_text(to, "u"), code_point, 4));
}

void append_json_string(Buffer& out, std::string_view text, const JsonStyle& style) {
  out.push('"');
  while (!text.empty()) {
    const auto lanes = simd::Bytes16::load(text.data());
    uint32_t special =
        (lanes.match_range(0, 0x1F) | lanes.match_equal('"') | lanes.match_equal('\\'))
            .to_bitmask();
    if (style.ensure_ascii) special |= lanes.match_range('\x7F', '\xFF').to_bitmask();
    const size_t literal_size = std::min<size_t>(std::countr_zero(special | 1U << 16), text.size());
    out.append_padded(text.substr(0, literal_size));
    text.remove_prefix(literal_size);
    if (literal_size < 16 && !text.empty()) {
      append_json_escape(out, utf8::peek_code_point(text.data()));
      text.remove_prefix(utf8::get_sequence_length(text.front()));
    }
  }
  out.push('"');
}

void append_json_key(Buffer& out, Value key, const JsonStyle& style, int depth) {
  if (key.is(Tag::Str)) return append_json_string(out, key.text(), style);
  Buffer text;
  append_json(text, key, style, depth);
  if (text.view().starts_with('"')) return out.append(text.view());
  append_json_string(out, text.view(), style);
}

void append_json_container(Buffer& out, Value value, const JsonStyle& style, int depth) {
  if (depth >= kMaxNesting) throw RecordError(std::string("a value ") + kNestingTooDeep);
  std::string_view separator;
  if (!value.is(Tag::Dict)) {
    out.push('[');
    for (const Value& item : value.items()) {
      out.append(std::exchange(separator, style.item_separator));
      append_json(out, item, style, depth + 1);
    }
    return out.push(']');
  }
  out.push('{');
  for (const Pair& entry : value.as<Dict>()->pairs()) {
    out.append(std::exchange(separator, style.item_separator));
    append_json_key(out, entry.key, style, depth + 1);
    out.append(style.key_separator);
    append_json(out, entry.value, style, depth + 1);
  }
  out.push('}');
}

}  // namespace

bool has_surrogate(std::string_view text) {
  for (size_t offset = 0; (offset = text.find('\xED', offset)) != std::string_view::npos;) {
    ++offset;
    if (offset < text.size() && static_cast<uint8_t>(text[offset]) >= 0xA0) return true;
  }
  return false;
}

char* write_digits(char* to, uint64_t number, int width) {
  for (int index = width - 1; index >= 0; --index, number /= 10)
    to[index] = static_cast<char>('0' + number % 10);
  return to + width;
}

char* write_hex(char* to, uint64_t number, int width) {
  for (int index = width - 1; index >= 0; --index, number /= 16)
    to[index] = "0123456789abcdef"[number % 16];
  return to + width;
}

char* write_int(char* to, int64_t number) {
  const auto bits = static_cast<uint64_t>(number);
  *to = '-';
  return number < 0 ? write_unsigned(to + 1, 0 - bits) : write_unsigned(to, bits);
}

char* write_float(char* to, double number) {
  if (std::isnan(number)) return write_text(to, "nan");
  const double magnitude = std::abs(number);
  if (magnitude != 0 && (magnitude < 1e-4 || magnitude >= 1e16)) {
    return std::to_chars(to, to + kMaxNumberChars, number, std::chars_format::scientific).ptr;
  }
  *to = '-';
  if (char* end = write_short_float(to + (std::signbit(number) ? 1 : 0), magnitude)) return end;
  char* end = std::to_chars(to, to + kMaxNumberChars, number, std::chars_format::fixed).ptr;
  return number == std::trunc(number) ? write_text(end, ".0") : end;
}

void append_text(Buffer& out, Value value) {
  switch (value.tag()) {
    case Tag::Str:
    case Tag::Bytes:
    case Tag::WideInt:
      return out.append_padded(value.text());
    case Tag::Decimal:
      return out.commit(Decimal::from_value(value).write_str(out.reserve(Decimal::kMaxChars)));
    case Tag::None:
      return out.append("None");
    case Tag::Bool:
      return out.append(value.as_int() != 0 ? "True" : "False");
    case Tag::Int:
      return out.commit(write_int(out.reserve(kMaxNumberChars), value.as_int()));
    case Tag::Float:
      return out.commit(write_float(out.reserve(kMaxNumberChars), value.as_float()));
    case Tag::Date:
      return out.commit(write_date(out.reserve(kMaxNumberChars),
                                   std::chrono::sys_days(std::chrono::days(value.as_int()))));
    case Tag::DateTime:
      return out.commit(write_datetime(out.reserve(kMaxNumberChars), value.as_int()));
    case Tag::Zoned:
    case Tag::Duration:
    case Tag::Opaque:
      return Host::get_instance()->append_encoded(out, value, Host::Encoding::Text);
    default:
      return append_json(out, value);
  }
}

void append_json(Buffer& out, Value value, const JsonStyle& style, int depth) {
  switch (value.tag()) {
    case Tag::None:
      return out.append("null");
    case Tag::Bool:
      return out.append(value.as_int() != 0 ? "true" : "false");
    case Tag::Float:
      if (std::isnan(value.as_float())) return out.append("NaN");
      if (std::isinf(value.as_float())) {
        return out.append(value.as_float() < 0 ? "-Infinity" : "Infinity");
      }
      [[fallthrough]];
    case Tag::Int:
    case Tag::Decimal:
    case Tag::WideInt:
      return append_text(out, value);
    case Tag::Str:
    case Tag::Bytes:
      return append_json_string(out, value.text(), style);
    case Tag::Date:
    case Tag::DateTime:
      out.push('"');
      append_text(out, value);
      return out.push('"');
    case Tag::Tuple:
    case Tag::List:
    case Tag::Dict:
      return append_json_container(out, value, style, depth);
    case Tag::Zoned:
    case Tag::Duration:
    case Tag::Opaque:
      return Host::get_instance()->append_encoded(out, value, Host::Encoding::Json);
    default:
      throw std::logic_error("append_json() received a VM-only value with tag " +
                             std::to_string(static_cast<int>(value.tag())));
  }
}

}  // namespace mrfast
