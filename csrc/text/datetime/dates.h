// Date and time arithmetic, parsing and formatting, with the semantics of Python's datetime module.
// A time point is a Date, DateTime or Zoned value.
#pragma once

#include <chrono>
#include <optional>
#include <vector>

#include "base/bytes.h"
#include "text/numbers.h"
#include "value/value.h"

namespace mrfast {

inline constexpr int64_t kMicrosPerSecond = 1'000'000;
inline constexpr int64_t kMicrosPerDay = 86'400 * kMicrosPerSecond;
inline constexpr int64_t kMinEpochDay = -719'162;   // 0001-01-01
inline constexpr int64_t kMaxEpochDay = 2'932'896;  // 9999-12-31

inline bool is_time_point(Value value) {
  return value.is(Tag::Date) || value.is(Tag::DateTime) || value.is(Tag::Zoned);
}

// Returns the offset of `zoned` east of UTC, in seconds.
inline int32_t get_utc_offset(Value zoned) { return static_cast<int32_t>(zoned.size()); }

// Returns the microseconds since 1970-01-01, ignoring any UTC offset.
inline int64_t to_local_micros(Value time_point) {
  return time_point.as_int() * (time_point.is(Tag::Date) ? kMicrosPerDay : 1);
}

// Like to_local_micros(), but converts a Zoned to UTC. For a Duration, returns its length.
inline int64_t to_utc_micros(Value time_point) {
  return to_local_micros(time_point) - (get_utc_offset(time_point) * kMicrosPerSecond);
}

// Returns the days since 1970-01-01.
inline int64_t to_epoch_days(Value time_point) {
  const int64_t bits = time_point.as_int();
  return time_point.is(Tag::Date) ? bits
                                  : (bits / kMicrosPerDay) - (bits % kMicrosPerDay < 0 ? 1 : 0);
}

// Returns 0 for Monday through 6 for Sunday.
inline int64_t get_weekday(Value time_point) { return ((to_epoch_days(time_point) % 7) + 10) % 7; }

// Returns a time point with the tag and UTC offset of `prototype`, or nullopt if `micros` is
// outside Python's years 1 to 9999.
std::optional<Value> from_local_micros(Value prototype, int64_t micros);

// Returns nullopt for 2^61 microseconds or more, so that adding a Duration to a time point cannot
// overflow.
inline std::optional<Value> to_duration_value(__int128_t microseconds) {
  constexpr int64_t kMaxMicros = int64_t{1} << 61;
  if (microseconds <= -kMaxMicros || microseconds >= kMaxMicros) return std::nullopt;
  return Value::make_scalar(Tag::Duration, static_cast<int64_t>(microseconds));
}

// The fields of a time point, in the order of datetime's constructor.
struct CivilTime {
  enum Field : uint8_t { kYear, kMonth, kDay, kHour, kMinute, kSecond, kMicrosecond, kFieldCount };

  static CivilTime from_value(Value time_point);
  // Returns nullopt if a field is out of range. `tag` is Date or DateTime.
  std::optional<Value> to_value(Tag tag) const;

  std::array<int64_t, kFieldCount> fields = {1900, 1, 1};
  std::optional<int32_t> offset;  // the offset from UTC; if set, a DateTime becomes a Zoned
};

// This function is inlined, because returning the optional through memory takes as long as parsing
// a date.
[[gnu::always_inline]] inline std::optional<Value> CivilTime::to_value(Tag tag) const {
  namespace chrono = std::chrono;
  constexpr std::array<uint64_t, kFieldCount> kMaxValues = {9999, 12, 31, 23, 59, 59, 999'999};
#pragma GCC unroll 7
  for (size_t index = 0; index < kFieldCount; ++index) {
    if (static_cast<uint64_t>(fields[index]) > kMaxValues[index]) return std::nullopt;
  }
  const auto date = chrono::year(static_cast<int>(fields[kYear])) /
                    static_cast<int>(fields[kMonth]) / static_cast<int>(fields[kDay]);
  if (fields[kYear] == 0 || !date.ok()) return std::nullopt;
  const chrono::days days = chrono::sys_days(date).time_since_epoch();
  if (tag == Tag::Date) return Value::make_scalar(tag, days.count());
  const chrono::microseconds time =
      days + chrono::hours(fields[kHour]) + chrono::minutes(fields[kMinute]) +
      chrono::seconds(fields[kSecond]) + chrono::microseconds(fields[kMicrosecond]);
  return Value::make_scalar(offset ? Tag::Zoned : tag, time.count(), offset.value_or(0));
}

// Parses the common formats of datetime.fromisoformat, or of date.fromisoformat if `tag` is Date.
ParseStatus parse_iso(std::string_view text, Tag tag, Value& out);

// Implements isoformat(); `separator` precedes the time.
void append_iso(Buffer& out, Value time_point, char separator);

// Implements strftime(), also for a UtcTime. Returns false if `format` has an unsupported directive
// or its output depends on the locale.
bool append_strftime(Buffer& out, Value time_point, std::string_view format);

// A compiled strptime() format.
class DateFormat {
 public:
  // Returns nullopt if `format` is invalid or unsupported.
  static std::optional<DateFormat> compile(std::string_view format);

  ParseStatus parse(std::string_view text, Value& out) const;

 private:
  struct Step {
    char directive;  // 0 for a literal; a space matches any whitespace
    char literal;
  };

  std::vector<Step> steps_;
  bool has_names_ = false;
  bool is_twelve_hour_ = false;
  bool is_ambiguous_ = false;  // backtracking could split the digits differently among fields
};

}  // namespace mrfast
