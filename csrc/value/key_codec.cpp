#include "value/key_codec.h"

#include <charconv>
#include <cmath>
#include <cstdlib>
#include <string>

#include "base/error.h"
#include "base/limits.h"
#include "base/powers_of_ten.h"
#include "base/simd.h"
#include "value/decimal.h"
#include "value/host.h"
#include "value/key_codes.h"
#include "value/text.h"
#include "value/utc_time.h"
#include "value/value_codec.h"
#include "value/wide_int.h"

namespace mrfast {
namespace {

using namespace key_codes;  // NOLINT(google-build-using-namespace)

constexpr double kTwoTo63 = 0x1p63;
constexpr size_t kShortElementBytes = 18;
constexpr size_t kMaxShortItems = 6;
constexpr size_t kShortKeyBytes = 3 + (kMaxShortItems * kShortElementBytes);

void put_code(Buffer& out, Code code) { out.push(static_cast<char>(code)); }

void invert_bytes(char* begin, char* end) {
  std::transform(begin, end, begin, [](char byte) { return ~byte; });
}

// `doubled` is twice the integer part, plus one if a fraction follows.
inline char* put_magnitude(char* to, uint64_t doubled, bool is_negative) {
  const int bytes = (71 - std::countl_zero(doubled | 1)) >> 3;
  const uint64_t ordered = __builtin_bswap64(doubled << (64 - (8 * bytes)));
  *to = static_cast<char>(is_negative ? kZero - bytes : kZero + bytes);
  store(to + 1, is_negative ? ~ordered : ordered);
  return to + 1 + bytes;
}

// put_small_int() and put_small_float() require a magnitude below 2**63.
inline char* put_small_int(char* to, int64_t number) {
  return put_magnitude(to, static_cast<uint64_t>(std::abs(number)) << 1, number < 0);
}

inline char* put_small_float(char* to, double number, bool& is_integral) {
  const bool is_negative = number < 0;
  const double magnitude = std::abs(number);
  const auto integer_part = static_cast<int64_t>(magnitude);
  const auto fraction = std::bit_cast<uint64_t>(magnitude - static_cast<double>(integer_part));
  is_integral = fraction == 0;
  to = put_magnitude(to, static_cast<uint64_t>(integer_part) << 1 | (is_integral ? 0 : 1),
                     is_negative);
  const uint64_t ordered = __builtin_bswap64(fraction << 1);
  store(to, is_negative ? ~ordered : ordered);
  return to + (is_integral ? 0 : 8);
}

// Appends an integral `magnitude` of at least 2**63, as mantissa * 2**shift.
void put_large_double(Buffer& out, double magnitude, bool is_negative) {
  int exponent = 0;
  const auto mantissa = static_cast<uint64_t>(std::ldexp(std::frexp(magnitude, &exponent), 53));
  const int shift = exponent - 53 + 1;
  const uint32_t bytes = (exponent + 8) / 8;
  char* to = out.reserve(5 + bytes);
  *to = static_cast<char>(is_negative ? (2 * kZero) - kLargeNumber : kLargeNumber);
  std::fill_n(to + 5, bytes, 0);
  store(to + 5 + bytes - (shift / 8) - 8, __builtin_bswap64(mantissa << (shift % 8)));
  store(to + 1, __builtin_bswap32(bytes));
  if (is_negative) invert_bytes(to + 1, to + 5 + bytes);
  out.commit(to + 5 + bytes);
}

// Returns null if `text` has more than 16 bytes or contains a zero byte.
[[gnu::always_inline]] inline char* put_short_string(char* to, Code code, std::string_view text) {
  if (text.size() > 16) return nullptr;
  const uint32_t zeros = simd::Bytes16::load(text.data()).match_equal(0).to_bitmask();
  if (simd::find_first_bit(zeros | 1U << 16) < text.size()) return nullptr;
  std::memcpy(to + 1, text.data(), 16);
  *to = static_cast<char>(code);
  to[1 + text.size()] = kEnd;
  return to + 2 + text.size();
}

// Writes the element of a small number, a date or a short string; returns null for any other `key`.
[[gnu::always_inline]] inline char* put_short_element(char* to, Value key, bool& noncanonical) {
  // The two most common types avoid the indirect jump of the switch.
  if (key.is(Tag::Str)) [[likely]]
    return put_short_string(to, kStr, key.text());
  if (key.is(Tag::Int)) [[likely]]
    return key.as_int() == INT64_MIN ? nullptr : put_small_int(to, key.as_int());
  switch (key.tag()) {
    case Tag::Bytes:
      return put_short_string(to, kBytes, key.text());
    case Tag::Bool:
      noncanonical = true;
      return put_small_int(to, key.as_int());
    case Tag::Float: {
      if (!(std::abs(key.as_float()) < kTwoTo63)) return nullptr;
      bool is_integral = false;
      to = put_small_float(to, key.as_float(), is_integral);
      noncanonical |= is_integral;
      return to;
    }
    case Tag::Date:
    case Tag::DateTime:
      *to = static_cast<char>(key.is(Tag::Date) ? kDate : kDateTime);
      return put_small_int(to + 1, key.as_int());
    default:
      return nullptr;
  }
}

// Like put_short_element(), but also accepts a tuple of up to kMaxShortItems such keys.
[[gnu::always_inline]] inline char* put_short_key(char* to, Value key, bool& noncanonical) {
  if (!key.is(Tag::Tuple)) return put_short_element(to, key, noncanonical);
  if (key.size() > kMaxShortItems) return nullptr;
  *to++ = kTuple;
  for (const Value& item : std::span(key.as<const Value>(), key.size())) {
    to = put_short_element(to, item, noncanonical);
    if (to == nullptr) return nullptr;
  }
  *to = kEnd;
  return to + 1;
}

// Like encode_keys(), but stops at the first Str or long key. The loop makes no calls, so that its
// variables stay in registers, and it does not update `out` for each key.
[[gnu::noinline]] size_t append_short_keys(Buffer& out, std::span<const Pair> pairs,
                                           std::string_view* keys, bool* noncanonical) {
  char* to = out.reserve(pairs.size() * kShortKeyBytes);
  size_t count = 0;
  for (const Pair& pair : pairs) {
    if (pair.key.is(Tag::Str)) break;
    char* end = put_short_key(to + 1, pair.key, noncanonical[count]);
    if (end == nullptr) [[unlikely]]
      break;
    *to = static_cast<char>(kNonStrPrefix);
    keys[count++] = {to, static_cast<size_t>(end - to)};
    to = end;
  }
  out.commit(to);
  return count;
}

// Writes the 8 bytes of a fraction. `excess` has the sign of `nearest` minus the exact fraction.
template <class Difference>
char* put_fraction_bits(char* to, double nearest, Difference excess) {
  const uint64_t floor_bits = std::bit_cast<uint64_t>(nearest) - (excess > 0 ? 1 : 0);
  store(to, __builtin_bswap64(floor_bits << 1 | (excess != 0 ? 1 : 0)));
  return to + 8;
}

void put_decimal(Buffer& out, Decimal number) {
  const bool is_negative = number.units < 0;
  const int64_t denominator = kPowersOfTen[number.scale];
  const int64_t integer_part = std::abs(number.units) / denominator;
  const int64_t remainder = std::abs(number.units) % denominator;
  char* to = out.reserve(kShortElementBytes + Decimal::kMaxScale);
  to = put_magnitude(to, static_cast<uint64_t>(integer_part) << 1 | (remainder != 0 ? 1 : 0),
                     is_negative);
  if (remainder == 0) return out.commit(to);
  const double nearest = static_cast<double>(remainder) / static_cast<double>(denominator);
  const double excess =
      std::fma(nearest, static_cast<double>(denominator), -static_cast<double>(remainder));
  char* end = put_fraction_bits(to, nearest, excess);
  if (excess != 0) {
    end = write_digits(end, remainder, number.scale);
    while (end[-1] == '0') --end;
    *end++ = kEnd;
  }
  if (is_negative) invert_bytes(to, end);
  out.commit(end);
}

void put_wide_int(Buffer& out, std::string_view text) {
  const auto magnitude = parse_long_digits(text.substr(text.starts_with('-') ? 1 : 0));
  if (!magnitude || *magnitude <= INT64_MAX) throw CorruptDataError("");
  const unsigned __int128 doubled = *magnitude << 1;
  const auto high = static_cast<uint64_t>(doubled >> 64);
  const int high_bytes = (71 - std::countl_zero(high)) / 8;
  const uint64_t sign_mask = text.starts_with('-') ? UINT64_MAX : 0;
  char* to = out.reserve(5 + sizeof doubled);
  *to = static_cast<char>(sign_mask != 0 ? (2 * kZero) - kLargeNumber : kLargeNumber);
  store(to + 1, __builtin_bswap32(high_bytes + 8) ^ static_cast<uint32_t>(sign_mask));
  store(to + 5, __builtin_bswap64(high << (64 - (8 * high_bytes))) ^ sign_mask);
  store(to + 5 + high_bytes, __builtin_bswap64(static_cast<uint64_t>(doubled)) ^ sign_mask);
  out.commit(to + 5 + high_bytes + 8);
}

void put_zoned(Buffer& out, Value zoned) {
  if (zoned.as_int() < INT64_MIN / 2 || zoned.as_int() > INT64_MAX / 2) throw CorruptDataError("");
  put_code(out, kZoned);
  out.commit(put_small_int(out.reserve(kShortElementBytes), to_utc_microseconds(zoned)));
}

std::string_view trim_trailing_zeros(std::string_view digits) {
  return digits.substr(0, digits.find_last_not_of('0') + 1);
}

// Appends the fraction 0.`digits`, which must not end in a zero.
void put_exact_fraction(Buffer& out, std::string_view digits) {
  // The smallest double, 2**-1074, has this many decimals.
  constexpr int kMaxDoubleDecimals = 1074;
  // Without a decimal point, strtod does not depend on the locale.
  const std::string scientific = std::string(digits) + "e-" + std::to_string(digits.size());
  const double nearest = std::strtod(scientific.c_str(), nullptr);
  std::array<char, 2 + kMaxDoubleDecimals> text{};
  std::to_chars(text.begin(), text.end(), nearest, std::chars_format::fixed, kMaxDoubleDecimals);
  const int excess =
      nearest == 1 ? 1 : trim_trailing_zeros({text.begin() + 2, text.end()}).compare(digits);
  out.commit(put_fraction_bits(out.reserve(sizeof(uint64_t)), nearest, excess));
  if (excess == 0) return;
  out.append(digits);
  put_code(out, kEnd);
}

// Appends NaN, an infinity, or a magnitude of at least 2**63. Returns whether it is non-canonical.
bool put_out_of_range_double(Buffer& out, double number) {
  if (std::isfinite(number)) {
    put_large_double(out, std::abs(number), number < 0);
    return true;
  }
  const Code infinity = number < 0 ? kMinusInfinity : kInfinity;
  put_code(out, std::isnan(number) ? kNan : infinity);
  return false;
}

// The byte after a terminator is never FF, so an escaped 00 sorts after the end of a string.
void put_string(Buffer& out, Code code, std::string_view text) {
  put_code(out, code);
  for (size_t zero_offset = 0; (zero_offset = text.find('\0')) != std::string_view::npos;) {
    out.append(text.substr(0, zero_offset + 1));
    put_code(out, kNonStrPrefix);
    text.remove_prefix(zero_offset + 1);
  }
  out.append_padded(text);
  put_code(out, kEnd);
}

// Reverses put_string() for the element at offset `start` + 1, and moves the text to `start`.
void unwrap_str_element(Buffer& out, size_t start) {
  char* to = out.data() + start;
  const char* end = out.data() + out.size() - 1;
  for (const char* from = to + 2; from < end; from += *from == '\0' ? 2 : 1) *to++ = *from;
  out.commit(to);
}

}  // namespace

void encode_number_element(Buffer& out, const ExactNumber& number) {
  const std::string_view digits = trim_trailing_zeros(number.fraction_digits);
  std::string doubled(1 + number.integer_bytes.size(), '\0');
  unsigned carry = digits.empty() ? 0 : 1;
  for (size_t index = number.integer_bytes.size(); index > 0; --index, carry >>= 8) {
    carry |= unsigned{static_cast<uint8_t>(number.integer_bytes[index - 1])} << 1;
    doubled[index] = static_cast<char>(carry);
  }
  doubled[0] = static_cast<char>(carry);
  doubled.erase(0, std::min(doubled.find_first_not_of('\0'), doubled.size() - 1));

  const size_t code = doubled.size() <= 8 ? kZero + doubled.size() : size_t{kLargeNumber};
  out.push(static_cast<char>(number.is_negative ? (2 * size_t{kZero}) - code : code));
  const size_t start = out.size();
  if (code == kLargeNumber) {
    store(out.reserve(4), __builtin_bswap32(doubled.size()));
    out.resize(start + 4);
  }
  out.append(doubled);
  if (!digits.empty()) put_exact_fraction(out, digits);
  if (number.is_negative) invert_bytes(out.data() + start, out.data() + out.size());
}

void encode_datetime_element(Buffer& out, const ExactNumber& microseconds, bool is_aware) {
  put_code(out, is_aware ? kZoned : kDateTime);
  encode_number_element(out, microseconds);
}

bool encode_key_element(Buffer& out, Value key, int depth) {
  bool noncanonical = false;
  if (const char* end = put_short_element(out.reserve(kShortElementBytes), key, noncanonical)) {
    out.commit(end);
    return noncanonical;
  }
  switch (key.tag()) {
    case Tag::Str:
    case Tag::Bytes:
      put_string(out, key.is(Tag::Str) ? kStr : kBytes, key.text());
      return false;
    case Tag::None:
      put_code(out, kNone);
      return false;
    case Tag::Int:
      return put_out_of_range_double(out, static_cast<double>(key.as_int()));
    case Tag::Float:
      return put_out_of_range_double(out, key.as_float());
    case Tag::Tuple:
    case Tag::List: {
      if (depth >= kMaxNesting) throw RecordError(std::string("a key ") + kNestingTooDeep);
      put_code(out, key.is(Tag::Tuple) ? kTuple : kList);
      for (const Value& item : key.items())
        noncanonical |= encode_key_element(out, item, depth + 1);
      put_code(out, kEnd);
      return noncanonical;
    }
    case Tag::Zoned:
      put_zoned(out, key);
      return true;
    case Tag::Decimal:
      put_decimal(out, Decimal::from_value(key));
      return true;
    case Tag::WideInt:
      put_wide_int(out, key.text());
      return true;
    case Tag::Duration:
    case Tag::Opaque:
      Host::get_instance()->append_encoded(out, key, Host::Encoding::KeyElement);
      return true;
    default:
      throw RecordError("a dict cannot be a key or a sorted value");
  }
}

bool encode_key(Buffer& out, Value key) {
  if (key.is(Tag::Str)) {
    out.append_padded(key.text());
    return false;
  }
  const size_t start = out.size();
  put_code(out, kNonStrPrefix);
  const bool noncanonical = encode_key_element(out, key);
  // An instance of a str subclass must have the same encoding as the str.
  if (key.is(Tag::Opaque) && out.data()[start + 1] == kStr) unwrap_str_element(out, start);
  return noncanonical;
}

size_t encode_keys(Buffer& out, std::span<const Pair> pairs, size_t byte_limit,
                   std::string_view* keys, bool* noncanonical) {
  std::fill_n(noncanonical, pairs.size(), false);
  const size_t first_offset = out.size();
  size_t count = append_short_keys(out, pairs, keys, noncanonical);
  if (count == pairs.size()) return count;
  while (count < pairs.size() && (count == 0 || out.size() < byte_limit)) {
    const size_t offset = out.size();
    noncanonical[count] = encode_key(out, pairs[count].key);
    if (out.size() > INT32_MAX) throw RecordError(kPairTooLarge);
    keys[count] = out.view().substr(offset);
    ++count;
    count += append_short_keys(out, pairs.subspan(count), keys + count, noncanonical + count);
  }
  // `out` may have been reallocated, so only the sizes of the views are valid.
  const char* start = out.data() + first_offset;
  for (std::string_view& key : std::span(keys, count)) {
    key = {start, key.size()};
    start += key.size();
  }
  return count;
}

void encode_original_key(Buffer& out, Value key) {
  out.push(wire::kOriginalKey);
  encode_shuffle_value(out, key);
}

bool is_native_key(Value key, int depth) {
  if (is_primitive(key.tag()) || key.is(Tag::Decimal) || key.is(Tag::WideInt) || key.is(Tag::Zoned))
    return true;
  if ((!key.is(Tag::Tuple) && !key.is(Tag::List)) || depth >= kMaxNesting) return false;
  return std::ranges::all_of(key.items(),
                             [&](Value item) { return is_native_key(item, depth + 1); });
}

}  // namespace mrfast
