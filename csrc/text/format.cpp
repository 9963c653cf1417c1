#include "text/format.h"

#include <array>
#include <charconv>
#include <cmath>

#include "text/chars.h"
#include "text/numbers.h"
#include "value/text.h"

namespace mrfast {
namespace {

// CPython handles larger widths and precisions, so that a number fits in a stack buffer.
constexpr int kMaxWidth = 10'000;
constexpr int kMaxPrecision = 100;
using NumberText = std::array<char, 512>;

bool is_one_of(char byte, std::string_view choices) {
  return choices.find(byte) != std::string_view::npos;
}

// Returns |`number`| * 10^`digit_count`, exactly rounded half to even, or nullopt if it is out of
// range.
std::optional<uint64_t> scale_and_round(double number, int64_t digit_count) {
  if (digit_count < 0 || digit_count >= std::ssize(kPowersOfTen)) return std::nullopt;
  const auto bits = std::bit_cast<uint64_t>(number);
  const int shift = 1075 - static_cast<int>(bits >> 52 & 0x7FF);
  if (shift <= 0) return std::nullopt;
  if (shift >= 128) return 0;
  const uint64_t mantissa = (bits & simd::mask_low_bits(52)) | 1ULL << 52;
  const __uint128_t exact = __uint128_t{mantissa} * kPowersOfTen[digit_count];
  const __uint128_t half = __uint128_t{1} << (shift - 1);
  const __uint128_t rounded = (exact + half - 1 + (exact >> shift & 1)) >> shift;
  if (rounded >> 53 != 0) return std::nullopt;
  return rounded;
}

char* write_fixed(NumberText& buffer, double magnitude, int digit_count) {
  const std::optional<uint64_t> units = scale_and_round(magnitude, digit_count);
  if (!units) {
    return std::to_chars(buffer.begin(), buffer.end(), magnitude, std::chars_format::fixed,
                         digit_count)
        .ptr;
  }
  char* out = write_int(buffer.data(), static_cast<int64_t>(*units / kPowersOfTen[digit_count]));
  if (digit_count == 0) return out;
  *out = '.';
  return write_digits(out + 1, *units, digit_count);
}

// Returns the end of the text, or null if `spec` is unsupported for a float.
char* write_real(NumberText& buffer, double magnitude, const FormatSpec& spec) {
  const int precision = spec.precision < 0 ? 6 : spec.precision;
  const auto write_in_format = [&](std::chars_format format) {
    return std::to_chars(buffer.begin(), buffer.end(), magnitude, format, precision).ptr;
  };
  switch (spec.type) {
    case 0:
      return spec.precision < 0 ? write_float(buffer.data(), magnitude) : nullptr;
    case 'f':
    case 'F':
      return write_fixed(buffer, magnitude, precision);
    case 'e':
    case 'E':
      return write_in_format(std::chars_format::scientific);
    case 'g':
    case 'G':
      return write_in_format(std::chars_format::general);
    case '%': {
      char* end = write_fixed(buffer, magnitude * 100, precision);
      *end = '%';
      return end + 1;
    }
    default:
      return nullptr;
  }
}

void append_fill(Buffer& out, const FormatSpec& spec, int64_t count) {
  const char32_t fill = spec.fill != 0 ? spec.fill : spec.zero ? '0' : ' ';
  for (; count > 0; --count) out.commit(utf8::write_code_point(out.reserve(4), fill));
}

// Pads the `length` characters that `append_body()` appends to the width of `spec`.
template <class Append>
void append_aligned(Buffer& out, const FormatSpec& spec, char align, size_t length,
                    Append append_body) {
  const int64_t padding = spec.width - static_cast<int64_t>(length);
  if (padding <= 0) return append_body();
  const int64_t left_padding = align == '<' ? 0 : align == '^' ? padding / 2 : padding;
  append_fill(out, spec, left_padding);
  append_body();
  append_fill(out, spec, padding - left_padding);
}

bool append_number(Buffer& out, const FormatSpec& spec, bool negative, std::span<char> body) {
  if (spec.type >= 'A' && spec.type <= 'Z') {
    for (char& byte : body) byte = static_cast<char>(byte >= 'a' ? byte - 0x20 : byte);
  }
  std::array<char, 3> prefix{};
  size_t prefix_size = 0;
  if (negative || spec.sign == '+' || spec.sign == ' ') {
    prefix[prefix_size++] = negative ? '-' : spec.sign;
  }
  if (spec.alternate) {
    prefix[prefix_size++] = '0';
    prefix[prefix_size++] = spec.type;
  }
  std::string_view remaining(body.data(), body.size());
  size_t separator_count = 0;
  size_t integer_digits = 0;
  if (spec.grouping != 0) {
    // Python also inserts group separators into zero padding, which is not implemented.
    if (spec.zero || spec.fill == '0') return false;
    integer_digits = std::min(remaining.find_first_not_of("0123456789"), remaining.size());
    separator_count = integer_digits == 0 ? 0 : (integer_digits - 1) / 3;
  }
  const char align = spec.align != 0 ? spec.align : spec.zero ? '=' : '>';
  if (align == '=') out.append({prefix.data(), prefix_size});
  append_aligned(out, spec, align, prefix_size + remaining.size() + separator_count, [&] {
    if (align != '=') out.append({prefix.data(), prefix_size});
    for (size_t size = integer_digits - (3 * separator_count); separator_count > 0;
         --separator_count, size = 3) {
      out.append_padded(remaining.substr(0, size));
      out.push(spec.grouping);
      remaining.remove_prefix(size);
    }
    out.append_padded(remaining);
  });
  return true;
}

bool append_real(Buffer& out, double number, const FormatSpec& spec) {
  NumberText buffer;
  char* end = write_real(buffer, std::abs(number), spec);
  if (end == nullptr || spec.alternate) return false;
  return append_number(out, spec, std::signbit(number) && !std::isnan(number),
                       {buffer.data(), end});
}

bool append_integer(Buffer& out, int64_t number, const FormatSpec& spec) {
  if (is_one_of(spec.type, "eEfFgG%")) return append_real(out, static_cast<double>(number), spec);
  const bool is_decimal_type = spec.type == 0 || spec.type == 'd';
  if (spec.precision >= 0 || spec.type == 's' ||
      (is_decimal_type ? spec.alternate : spec.grouping != 0)) {
    return false;
  }
  const int base = is_decimal_type ? 10 : spec.type == 'b' ? 2 : spec.type == 'o' ? 8 : 16;
  const auto bits = static_cast<uint64_t>(number);
  NumberText buffer;
  char* end = std::to_chars(buffer.begin(), buffer.end(), number < 0 ? 0 - bits : bits, base).ptr;
  return append_number(out, spec, number < 0, {buffer.data(), end});
}

bool append_string(Buffer& out, Value text, const FormatSpec& spec) {
  if ((spec.type != 0 && spec.type != 's') || spec.sign != 0 || spec.grouping != 0 ||
      spec.alternate || spec.align == '=') {
    return false;
  }
  if (spec.precision >= 0) text = slice_characters(text, 0, spec.precision);
  append_aligned(out, spec, spec.align != 0 ? spec.align : '<', count_characters(text),
                 [&] { out.append_padded(text.text()); });
  return true;
}

}  // namespace

std::optional<FormatSpec> FormatSpec::parse(std::string_view text) {
  FormatSpec spec;
  if (text.empty()) return spec;
  spec.empty = false;
  const auto consume_one_of = [&text](std::string_view choices) -> char {
    if (text.empty() || !is_one_of(text.front(), choices)) return 0;
    text.remove_prefix(1);
    return *(text.data() - 1);
  };
  const auto consume_number = [&consume_one_of] {
    int number = -1;
    while (const char digit = consume_one_of("0123456789")) {
      number = std::min((10 * std::max(number, 0)) + digit - '0', kMaxWidth);
    }
    return number;
  };
  if (const size_t size = utf8::get_sequence_length(text.front());
      size < text.size() && is_one_of(text[size], "<>=^")) {
    spec.fill = utf8::peek_code_point(text.data());
    if (spec.fill == 0) return std::nullopt;
    text.remove_prefix(size);
  }
  spec.align = consume_one_of("<>=^");
  spec.sign = consume_one_of("+- ");
  spec.alternate = consume_one_of("#") != 0;
  spec.zero = consume_one_of("0") != 0;
  spec.width = std::max(consume_number(), 0);
  spec.grouping = consume_one_of(",_");
  if (consume_one_of(".") != 0) {
    spec.precision = consume_number();
    if (spec.precision < 0) return std::nullopt;
  }
  spec.type = consume_one_of("sdboxXeEfFgG%");
  if (!text.empty() || spec.width >= kMaxWidth || spec.precision > kMaxPrecision) {
    return std::nullopt;
  }
  return spec;
}

bool append_formatted(Buffer& out, Value value, const FormatSpec& spec) {
  if (spec.empty) return append_str(out, value);
  switch (value.tag()) {
    case Tag::Bool:
    case Tag::Int:
      return append_integer(out, value.as_int(), spec);
    case Tag::Float:
      return append_real(out, value.as_float(), spec);
    case Tag::Str:
      return append_string(out, value, spec);
    default:
      return false;
  }
}

std::optional<double> round_to_digits(double number, int64_t digit_count) {
  const std::optional<uint64_t> units = scale_and_round(number, digit_count);
  if (!units) return std::nullopt;
  // Both operands are exact, so the quotient is the double nearest to the rounded decimal.
  const auto divisor = static_cast<double>(kPowersOfTen[digit_count]);
  return std::copysign(static_cast<double>(*units) / divisor, number);
}

}  // namespace mrfast
