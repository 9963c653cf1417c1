// CPython's strptime matches a regular expression in which each field tries its longest form first.
// This parser follows only that first path, so a success is exact, and a failure is conclusive if
// no other path exists.

#include <span>
#include <string>
#include <utility>

#include "text/datetime/date_names.h"
#include "text/datetime/dates.h"
#include "value/text.h"

namespace mrfast {
namespace {

bool is_one_of(char byte, std::string_view choices) {
  return choices.find(byte) != std::string_view::npos;
}
bool is_digit(char byte) { return byte >= '0' && byte <= '9'; }
bool is_whitespace(char byte) {
  return byte == ' ' || (byte >= '\t' && byte <= '\r') || (byte >= 0x1C && byte <= 0x1F);
}
int to_lower(char byte) { return byte >= 'A' && byte <= 'Z' ? byte | 0x20 : byte; }

// Consumes tokens from the front of a text. Each consume or read method returns whether its token
// was present.
class Reader {
 public:
  explicit Reader(std::string_view text) : cursor_(text.begin()), end_(text.end()) {}

  bool is_at_end() const { return cursor_ == end_; }
  char peek_char() const { return is_at_end() ? '\0' : *cursor_; }

  bool consume_char(char byte) { return !is_at_end() && *cursor_ == byte && skip_bytes(1); }
  bool consume_letter(char byte) {
    return !is_at_end() && to_lower(*cursor_) == to_lower(byte) && skip_bytes(1);
  }

  bool consume_whitespace() {
    const char* start = cursor_;
    while (is_whitespace(peek_char())) ++cursor_;
    return cursor_ != start;
  }

  bool read_number(int min_digits, int max_digits, int64_t& out) {
    int count = 0;
    for (out = 0; count < max_digits && is_digit(peek_char()); ++count) {
      out = (10 * out) + *cursor_++ - '0';
    }
    return count >= min_digits;
  }

  bool read_fraction(int64_t& microseconds) {
    const char* start = cursor_;
    if (!read_number(1, 6, microseconds)) return false;
    microseconds *= kPowersOfTen[6 - (cursor_ - start)];
    return true;
  }

  // Reads one of `names` and stores its 1-based index in `out`. The names differ in their first
  // three letters.
  bool read_name(std::span<const std::string_view> names, bool is_full_name, int64_t& out) {
    if (end_ - cursor_ < 3) return false;
    const auto compute_key = [](const char* cursor) {
      return (load<uint32_t>(cursor) | 0x202020) & 0xFFFFFF;
    };
    const auto match = std::ranges::find(
        names, compute_key(cursor_), [compute_key](auto name) { return compute_key(name.data()); });
    if (match == names.end()) return false;
    out = match - names.begin() + 1;
    skip_bytes(3);
    return !is_full_name || std::ranges::all_of(match->substr(3),
                                                [this](char byte) { return consume_letter(byte); });
  }

  // Reads a UTC offset: Z, +HH:MM or +HHMM.
  bool read_offset(std::optional<int32_t>& out) {
    out = 0;
    if (consume_char('Z')) return true;
    const bool is_negative = consume_char('-');
    int64_t hours = 0;
    int64_t minutes = 0;
    if (!(is_negative || consume_char('+')) || !read_number(2, 2, hours)) return false;
    consume_char(':');
    if (!read_number(2, 2, minutes)) return false;
    out = ((60 * hours) + minutes) * (is_negative ? -60 : 60);
    return hours < 24 && minutes < 60;
  }

 private:
  bool skip_bytes(int count) {
    cursor_ += count;
    return true;
  }

  const char* cursor_;
  const char* end_;
};

constexpr size_t kIsoDateBytes = 10;

// Reads YYYY-MM-DD without branching on individual digits.
inline bool read_iso_date(std::string_view text, CivilTime& civil) {
  const auto chunk = simd::Bytes16::load(text.data());
  const uint32_t valid_mask = (chunk.match_range('0', '9').to_bitmask() & 0b11'0110'1111) |
                              (chunk.match_equal('-').to_bitmask() & 0b1001'0000);
  if (text.size() < kIsoDateBytes || valid_mask != simd::mask_low_bits(kIsoDateBytes)) return false;
  const auto read_two_digits = [&](size_t index) {
    return (10 * (text[index] - '0')) + text[index + 1] - '0';
  };
  civil.fields[CivilTime::kYear] = (100 * read_two_digits(0)) + read_two_digits(2);
  civil.fields[CivilTime::kMonth] = read_two_digits(5);
  civil.fields[CivilTime::kDay] = read_two_digits(8);
  return true;
}

bool read_iso_time(Reader& reader, CivilTime& civil) {
  auto& [year, month, day, hour, minute, second, microsecond] = civil.fields;
  if (!reader.read_number(2, 2, hour) || !reader.consume_char(':') ||
      !reader.read_number(2, 2, minute)) {
    return false;
  }
  if (reader.consume_char(':')) {
    if (!reader.read_number(2, 2, second)) return false;
    if (reader.consume_char('.') && !reader.read_fraction(microsecond)) return false;
  }
  return reader.is_at_end() || reader.read_offset(civil.offset);
}

bool read_directive(Reader& reader, char directive, CivilTime& civil, bool& is_pm) {
  auto& [year, month, day, hour, minute, second, microsecond] = civil.fields;
  int64_t ignored = 0;
  switch (directive) {
    case ' ':
      return reader.consume_whitespace();
    case 'Y':
      return reader.read_number(4, 4, year);
    case 'y':
      if (!reader.read_number(2, 2, year)) return false;
      year += year <= 68 ? 2000 : 1900;
      return true;
    case 'm':
      return reader.read_number(1, 2, month);
    case 'd':
      return reader.read_number(1, 2, day);
    case 'H':
      return reader.read_number(1, 2, hour);
    case 'I':
      return reader.read_number(1, 2, hour) && hour >= 1 && hour <= 12;
    case 'M':
      return reader.read_number(1, 2, minute);
    case 'S':
      return reader.read_number(1, 2, second);
    case 'f':
      return reader.read_fraction(microsecond);
    case 'b':
    case 'B':
      return reader.read_name(kMonthNames, directive == 'B', month);
    case 'a':
    case 'A':
      return reader.read_name(kWeekdayNames, directive == 'A', ignored);
    case 'p':
      is_pm = reader.consume_letter('p');
      return (is_pm || reader.consume_letter('a')) && reader.consume_letter('m');
    default:
      return reader.read_offset(civil.offset);
  }
}

}  // namespace

ParseStatus parse_iso(std::string_view text, Tag tag, Value& out) {
  // Every ISO format begins with a digit, so header lines and empty fields are rejected here.
  if (text.empty() || (!is_digit(text.front()) && is_ascii(text))) return ParseStatus::Invalid;
  CivilTime civil;
  if (!read_iso_date(text, civil)) return ParseStatus::Unsupported;
  Reader reader(text.substr(kIsoDateBytes));
  if (tag != Tag::Date && (reader.consume_char('T') || reader.consume_char(' ')) &&
      !read_iso_time(reader, civil)) {
    return ParseStatus::Unsupported;
  }
  const std::optional<Value> time_point = civil.to_value(tag);
  if (!time_point || !reader.is_at_end()) return ParseStatus::Unsupported;
  out = *time_point;
  return ParseStatus::Ok;
}

std::optional<DateFormat> DateFormat::compile(std::string_view format) {
  constexpr std::string_view kDirectives = "YymbBdHIMSfaApz";
  constexpr std::string_view kFields = "YYmmmdHHMSfaapz";  // the field that each directive sets
  if (!is_ascii(format)) return std::nullopt;
  DateFormat compiled;
  std::string fields;
  bool after_digits = false;
  for (size_t index = 0; index < format.size(); ++index) {
    Step step{0, format[index]};
    if (is_whitespace(format[index])) {
      if (index > 0 && is_whitespace(format[index - 1])) continue;
      step.directive = ' ';
    } else if (format[index] == '%') {
      const size_t directive_index =
          ++index < format.size() ? kDirectives.find(format[index]) : kDirectives.size();
      if (directive_index >= kDirectives.size() || is_one_of(kFields[directive_index], fields)) {
        return std::nullopt;
      }
      fields.push_back(kFields[directive_index]);
      step.directive = format[index];
    }
    const bool digits = is_one_of(step.directive, "YymdHIMSf") || is_digit(step.literal);
    compiled.is_ambiguous_ |= std::exchange(after_digits, digits) && digits;
    compiled.has_names_ |= is_one_of(step.directive, "bBaAp");
    compiled.is_twelve_hour_ |= step.directive == 'I';
    compiled.steps_.push_back(step);
  }
  // Python warns about a day without a year, and a UTC offset may continue with seconds.
  if (is_one_of('d', fields) && !is_one_of('Y', fields)) return std::nullopt;
  if (const size_t index = format.find("%z"); index != std::string_view::npos) {
    if (index + 2 < format.size() && !is_one_of(format[index + 2], " ]")) return std::nullopt;
    compiled.is_ambiguous_ = true;
  }
  return compiled;
}

ParseStatus DateFormat::parse(std::string_view text, Value& out) const {
  if (has_names_ && !is_time_locale_english()) return ParseStatus::Unsupported;
  Reader reader(text);
  CivilTime civil;
  bool is_pm = false;
  const auto read_step = [&](Step step) {
    return step.directive == 0 ? reader.consume_letter(step.literal)
                               : read_directive(reader, step.directive, civil, is_pm);
  };
  const bool matched = std::ranges::all_of(steps_, read_step) && reader.is_at_end();
  int64_t& hour = civil.fields[CivilTime::kHour];
  if (is_twelve_hour_) hour = (hour % 12) + (is_pm ? 12 : 0);
  if (const std::optional<Value> time_point =
          matched ? civil.to_value(Tag::DateTime) : std::nullopt) {
    out = *time_point;
    return ParseStatus::Ok;
  }
  // Some fields accept a space for a leading zero, and Python accepts non-ASCII digits.
  const bool is_inconclusive = is_ambiguous_ || reader.peek_char() == ' ' || !is_ascii(text);
  return is_inconclusive ? ParseStatus::Unsupported : ParseStatus::Invalid;
}

}  // namespace mrfast
