#include "text/datetime/dates.h"

#include <chrono>

#include "text/datetime/date_names.h"
#include "value/text.h"

namespace mrfast {
namespace {

namespace chrono = std::chrono;

void append_digits(Buffer& out, int64_t number, int width) {
  out.commit(write_digits(out.reserve(width), number, width));
}

// `offset` is in seconds, and is always a multiple of 60.
void append_offset(Buffer& out, int32_t offset, std::string_view separator) {
  out.push(offset < 0 ? '-' : '+');
  append_digits(out, std::abs(offset) / 3600, 2);
  out.append(separator);
  append_digits(out, std::abs(offset) / 60 % 60, 2);
}

bool append_name(Buffer& out, std::string_view name, bool is_full_name) {
  out.append(is_full_name ? name : name.substr(0, 3));
  return is_time_locale_english();
}

bool append_directive(Buffer& out, Value time_point, const CivilTime& civil, char directive) {
  const auto [year, month, day, hour, minute, second, microsecond] = civil.fields;
  const auto append_field = [&out](int64_t number, int width) {
    append_digits(out, number, width);
    return true;
  };
  const auto count_days_into_year = [&] {
    return to_epoch_days(time_point) -
           CivilTime{{civil.fields[0], 1, 1}, {}}.to_value(Tag::Date).value_or(time_point).as_int();
  };
  switch (directive) {
    case 'Y':  // padding of years below 1000 depends on the Python version
      return year >= 1000 && append_field(year, 4);
    case 'y':
      return append_field(year, 2);
    case 'm':
      return append_field(month, 2);
    case 'd':
      return append_field(day, 2);
    case 'H':
      return append_field(hour, 2);
    case 'I':
      return append_field(((hour + 11) % 12) + 1, 2);
    case 'M':
      return append_field(minute, 2);
    case 'S':
      return append_field(second, 2);
    case 'f':
      return is_time_point(time_point) && append_field(microsecond, 6);
    case 'j':
      return append_field(count_days_into_year() + 1, 3);
    case 'w':
      return append_field((get_weekday(time_point) + 1) % 7, 1);
    case 'u':
      return append_field(get_weekday(time_point) + 1, 1);
    case 'U':
      return append_field((count_days_into_year() + 7 - ((get_weekday(time_point) + 1) % 7)) / 7,
                          2);
    case 'W':
      return append_field((count_days_into_year() + 7 - get_weekday(time_point)) / 7, 2);
    case 'F':
      return append_strftime(out, time_point, "%Y-%m-%d");
    case 'T':
      return append_strftime(out, time_point, "%H:%M:%S");
    case 'a':
    case 'A':
      return append_name(out, kWeekdayNames.at(get_weekday(time_point)), directive == 'A');
    case 'b':
    case 'B':
      return append_name(out, kMonthNames.at(month - 1), directive == 'B');
    case 'p':
      return append_name(out, hour < 12 ? "AM" : "PM", true);
    case 'z':
      if (civil.offset) append_offset(out, *civil.offset, "");
      return is_time_point(time_point);
    case '%':
      out.push('%');
      return true;
    default:
      return false;
  }
}

}  // namespace

std::optional<Value> from_local_micros(Value prototype, int64_t micros) {
  const int64_t day = to_epoch_days(Value::make_scalar(Tag::DateTime, micros));
  if (day < kMinEpochDay || day > kMaxEpochDay) return std::nullopt;
  return Value::make_scalar(prototype.tag(), prototype.is(Tag::Date) ? day : micros,
                            prototype.size());
}

CivilTime CivilTime::from_value(Value time_point) {
  const int64_t days = to_epoch_days(time_point);
  const chrono::year_month_day date{chrono::sys_days(chrono::days(days))};
  const chrono::hh_mm_ss time(chrono::microseconds(to_local_micros(time_point)) -
                              chrono::days(days));
  return {{static_cast<int>(date.year()), static_cast<unsigned>(date.month()),
           static_cast<unsigned>(date.day()), time.hours().count(), time.minutes().count(),
           time.seconds().count(), time.subseconds().count()},
          time_point.is(Tag::Zoned) ? std::optional(get_utc_offset(time_point)) : std::nullopt};
}

void append_iso(Buffer& out, Value time_point, char separator) {
  if (time_point.is(Tag::Date)) return append_text(out, time_point);
  const size_t start = out.size();
  append_text(out, Value::make_scalar(Tag::DateTime, time_point.as_int()));
  out.data()[start + std::size("2000-01-01") - 1] = separator;
  if (time_point.is(Tag::Zoned)) append_offset(out, get_utc_offset(time_point), ":");
}

bool append_strftime(Buffer& out, Value time_point, std::string_view format) {
  const CivilTime civil = CivilTime::from_value(time_point);
  for (size_t index = 0; index < format.size(); ++index) {
    // CPython passes the format to the C library, in the locale's encoding and up to the first NUL.
    if (static_cast<int8_t>(format[index]) <= 0) return false;
    if (format[index] != '%') {
      out.push(format[index]);
      continue;
    }
    ++index;
    if (index == format.size() || !append_directive(out, time_point, civil, format[index])) {
      return false;
    }
  }
  return true;
}

}  // namespace mrfast
