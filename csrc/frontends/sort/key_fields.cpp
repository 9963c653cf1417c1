#include "frontends/sort/key_fields.h"

#include <bit>
#include <cmath>
#include <cstdlib>
#include <string>

#include "base/simd.h"

namespace mrfast {
namespace {

using simd::Bytes16;

constexpr char kEscape = 1;
constexpr uint8_t kZero = 0x80;
constexpr uint8_t kLongCountMarker = 0xFF;

// A line can contain a line feed only if the line terminator is another byte.
bool is_blank(char byte) { return byte == ' ' || byte == '\t' || byte == '\n'; }
bool is_digit(char byte) { return byte >= '0' && byte <= '9'; }

template <class Predicate>
size_t skip_while(std::string_view text, size_t offset, Predicate predicate) {
  while (offset < text.size() && predicate(text[offset])) ++offset;
  return offset;
}

// Writes up to 15 bytes past `end`.
void invert_bytes(char* cursor, const char* end) {
  for (; cursor < end; cursor += 16)
    (Bytes16::load(cursor) ^ Bytes16::broadcast('\xFF')).store(cursor);
}

void encode_text(Buffer& out, std::string_view text, bool ignore_case) {
  const Bytes16 case_bit = Bytes16::broadcast(ignore_case ? 0x20 : 0);
  char* destination = out.reserve((2 * text.size()) + 1);
  while (!text.empty()) {
    const auto lanes = Bytes16::load(text.data());
    (lanes ^ (lanes.match_range('a', 'z') & case_bit)).store(destination);
    const size_t literal_size = std::min<size_t>(
        std::countr_zero(lanes.match_range(0, kEscape).to_bitmask() | 1U << 16), text.size());
    destination += literal_size;
    text.remove_prefix(literal_size);
    if (literal_size < 16 && !text.empty()) {
      *destination++ = kEscape;
      *destination++ = static_cast<char>(text.front() + 1);
      text.remove_prefix(1);
    }
  }
  *destination++ = 0;
  out.commit(destination);
}

char* write_digit_count(char* destination, size_t digits) {
  if (kZero + 1 + digits < kLongCountMarker) {
    *destination = static_cast<char>(kZero + 1 + digits);
    return destination + 1;
  }
  *destination = static_cast<char>(kLongCountMarker);
  store(destination + 1, __builtin_bswap32(static_cast<uint32_t>(digits)));
  return destination + 5;
}

// Packs a run of digits that ends with a zero nibble, sixteen nibbles at a time.
class NibbleWriter {
 public:
  explicit NibbleWriter(char* destination) : destination_(destination) {}

  void append_digits(std::string_view digits) {
    for (const char digit : digits) {
      word_ = word_ << 4 | static_cast<uint64_t>(digit - '0' + 1);
      if (++count_ == 16) [[unlikely]] {
        store(destination_, __builtin_bswap64(word_));
        destination_ += 8;
        word_ = count_ = 0;
      }
    }
  }
  char* finish_digits() {
    store(destination_, __builtin_bswap64(word_ << 4 << (60 - (4 * count_))));
    return destination_ + (count_ / 2) + 1;
  }

 private:
  char* destination_;
  uint64_t word_ = 0;
  uint64_t count_ = 0;
};

void encode_decimal(Buffer& out, std::string_view text) {
  size_t offset = skip_while(text, 0, is_blank);
  const bool is_negative = offset < text.size() && text[offset] == '-';
  offset =
      skip_while(text, is_negative ? offset + 1 : offset, [](char byte) { return byte == '0'; });
  const size_t point = skip_while(text, offset, is_digit);
  const std::string_view integer_part(text.data() + offset, point - offset);
  std::string_view fraction;
  if (point < text.size() && text[point] == '.') {
    fraction = {text.data() + point + 1, skip_while(text, point + 1, is_digit) - point - 1};
    while (fraction.ends_with('0')) fraction.remove_suffix(1);
  }
  if (integer_part.empty() && fraction.empty()) return out.push(static_cast<char>(kZero));

  char* start = out.reserve(text.size() + 8);
  NibbleWriter nibbles(write_digit_count(start, integer_part.size()));
  nibbles.append_digits(integer_part);
  nibbles.append_digits(fraction);
  const char* end = nibbles.finish_digits();
  if (is_negative) invert_bytes(start, end);
  out.commit(end);
}

void encode_general(Buffer& out, std::string_view text) {
  enum Class : char { kNoNumber, kNan, kNegativeNan, kNegative, kZeroValue, kPositive };
  const std::string terminated(text);
  char* parse_end = nullptr;
  const long double number = std::strtold(terminated.c_str(), &parse_end);
  if (parse_end == terminated.c_str()) return out.push(kNoNumber);
  if (std::isnan(number)) return out.push(std::signbit(number) ? kNegativeNan : kNan);
  if (number == 0) return out.push(kZeroValue);
  out.push(number < 0 ? kNegative : kPositive);

  // A long double has at most 15 bits of exponent and 113 of mantissa.
  int exponent = INT16_MAX;
  long double mantissa = std::isinf(number) ? 0 : std::frexp(std::abs(number), &exponent);
  char* start = out.reserve(18);
  store(start, __builtin_bswap16(static_cast<uint16_t>(exponent - INT16_MIN)));
  for (char* destination : {start + 2, start + 10}) {
    mantissa *= 0x1p64L;
    const auto word = static_cast<uint64_t>(mantissa);
    mantissa -= static_cast<long double>(word);
    store(destination, __builtin_bswap64(word));
  }
  if (number < 0) invert_bytes(start, start + 18);
  out.commit(start + 18);
}

// Returns the offset of the `count`th separator from `start` on, or line.size() if there are fewer.
size_t find_separator(std::string_view line, size_t start, size_t count, char separator) {
  for (; start < line.size(); start += 64) {
    uint64_t matches = simd::Bytes64(line.data() + start).match_equal(separator);
    for (; matches != 0; matches &= matches - 1) {
      if (--count == 0) return std::min(line.size(), start + std::countr_zero(matches));
    }
  }
  return line.size();
}

size_t advance_characters(std::string_view line, size_t offset, bool skip_blanks,
                          size_t characters) {
  if (skip_blanks) offset = skip_while(line, offset, is_blank);
  return offset + std::min(characters, line.size() - offset);
}

}  // namespace

// Returns the end of the last of `count` fields, the first of which begins at `start`.
size_t KeyFields::find_field_end(std::string_view line, size_t start, size_t count) const {
  if (separator_) return find_separator(line, start, count, *separator_);
  for (; count > 0 && start < line.size(); --count) {
    start = skip_while(line, skip_while(line, start, is_blank),
                       [](char byte) { return !is_blank(byte); });
  }
  return start;
}

size_t KeyFields::find_field_start(std::string_view line, size_t field) const {
  if (field == 1) return 0;
  return std::min(line.size(), find_field_end(line, 0, field - 1) + (separator_ ? 1 : 0));
}

std::string_view KeyFields::select_field(std::string_view line, const KeyField& field) const {
  const size_t first = find_field_start(line, field.start.field);
  const size_t start =
      advance_characters(line, first, field.start.skip_blanks, field.start.character - 1);
  size_t end = line.size();
  if (const auto& last = field.end) {
    if (last->character != 0) {
      end = advance_characters(line, find_field_start(line, last->field), last->skip_blanks,
                               last->character);
    } else if (last->field >= field.start.field) {
      end = find_field_end(line, first, last->field - field.start.field + 1);
    } else {
      end = start;
    }
  }
  return {line.data() + start, std::max(start, end) - start};
}

void KeyFields::encode_line(Buffer& out, std::string_view line) const {
  for (const KeyField& field : fields_) {
    encode_field(out, select_field(line, field), field.order, field.reverse);
  }
}

void encode_field(Buffer& out, std::string_view text, FieldOrder order, bool reverse) {
  const size_t start = out.size();
  if (order == FieldOrder::Decimal) {
    encode_decimal(out, text);
  } else if (order == FieldOrder::General) {
    encode_general(out, text);
  } else {
    encode_text(out, text, order == FieldOrder::Folded);
  }
  if (reverse) invert_bytes(out.data() + start, out.data() + out.size());
}

void decode_reversed_bytes(Buffer& out, std::string_view encoded) {
  encoded.remove_suffix(1);
  char* start = out.reserve(encoded.size());
  char* end = copy_padded(start, encoded.data(), encoded.size());
  invert_bytes(start, end);
  auto* destination = static_cast<char*>(std::memchr(start, kEscape, encoded.size()));
  if (destination == nullptr) return out.commit(end);
  for (const char* source = destination; source < end; ++source) {
    *destination++ = *source == kEscape ? static_cast<char>(*++source - 1) : *source;
  }
  out.commit(destination);
}

}  // namespace mrfast
