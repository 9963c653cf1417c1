// Builtins for date, datetime, timedelta and time.gmtime.

#include "text/datetime/dates.h"

#include <cmath>
#include <ctime>

#include "vm/builtins/text.h"
#include "vm/objects/compare.h"

namespace mrfast::vm {
namespace {

bool has_time(Value value) { return value.is(Tag::DateTime) || value.is(Tag::Zoned); }

// Overrides the fields of `civil` with the arguments from index `first` on, and returns the result.
Value replace_fields(Call call, size_t first, CivilTime civil, Tag tag) {
  for (size_t index = first; index < call.size(); ++index) {
    if (!call.has_argument(index)) continue;
    if (!call[index].is(Tag::Int) || (tag == Tag::Date && index - first > CivilTime::kDay)) {
      return take_slow_path();
    }
    civil.fields.at(index - first) = call[index].as_int();
  }
  return civil.to_value(tag).value_or(take_slow_path());
}

template <Tag kTag>
Value datetime_new(Call call) {
  return replace_fields(call, 0, {}, kTag);
}

Value datetime_replace(Call call) {
  if (!is_time_point(call[0])) return take_slow_path();
  return replace_fields(call, 1, CivilTime::from_value(call[0]), call[0].tag());
}

struct StrptimeSite : CallSiteState {
  explicit StrptimeSite(DateFormat format) : format(std::move(format)) {}
  DateFormat format;
};

std::unique_ptr<CallSiteState> prepare_strptime(const CallSiteInfo& call_site) {
  const std::optional<std::string_view> text = get_constant_str(call_site, 1);
  std::optional<DateFormat> format = text ? DateFormat::compile(*text) : std::nullopt;
  return format ? std::make_unique<StrptimeSite>(std::move(*format)) : nullptr;
}

Value datetime_strptime(Call call) {
  if (!call[0].is(Tag::Str)) return take_slow_path();
  Value time_point;
  const ParseStatus status =
      call.site_state<StrptimeSite>().format.parse(call[0].text(), time_point);
  return status == ParseStatus::Ok ? time_point : to_failure(status);
}

template <Tag kTag>
Value datetime_fromisoformat(Call call) {
  if (!call[0].is(Tag::Str)) return take_slow_path();
  Value time_point;
  const ParseStatus status = parse_iso(call[0].text(), kTag, time_point);
  return status == ParseStatus::Ok ? time_point : to_failure(status);
}

Value format_time_point(Call call, Value time_point, Value format) {
  if (!format.is(Tag::Str) || format.size() == 0) return take_slow_path();
  auto& site = call.site_state<StringBuilderSite>();
  const bool is_supported = append_strftime(site.begin_string(), time_point, format.text());
  return is_supported ? site.finish_string(call.arena()) : take_slow_path();
}

Value datetime_strftime(Call call) {
  return is_time_point(call[0]) ? format_time_point(call, call[0], call[1]) : take_slow_path();
}

Value datetime_isoformat(Call call) {
  const Value separator = call[1];
  const bool has_separator = has_time(call[0]) && separator.is(Tag::Str) && separator.size() == 1;
  if (!is_time_point(call[0]) || (call.has_argument(1) && !has_separator)) return take_slow_path();
  auto& site = call.site_state<StringBuilderSite>();
  append_iso(site.begin_string(), call[0], has_separator ? *separator.data() : 'T');
  return site.finish_string(call.arena());
}

template <CivilTime::Field kField>
Value get_field(Call call) {
  const bool has_field = kField <= CivilTime::kDay ? is_time_point(call[0]) : has_time(call[0]);
  return has_field ? Value::make_int(CivilTime::from_value(call[0]).fields[kField])
                   : take_slow_path();
}

Value datetime_date(Call call) {
  return has_time(call[0]) ? Value::make_scalar(Tag::Date, to_epoch_days(call[0]))
                           : take_slow_path();
}

template <int kMonday>
Value datetime_weekday(Call call) {
  return is_time_point(call[0]) ? Value::make_int(get_weekday(call[0]) + kMonday)
                                : take_slow_path();
}

Value datetime_toordinal(Call call) {
  return is_time_point(call[0]) ? Value::make_int(to_epoch_days(call[0]) - kMinEpochDay + 1)
                                : take_slow_path();
}

// Returns the UTC offset of the process's time zone in microseconds, or nullopt if the offset
// changes within two days of `time`, where a local time may be ambiguous.
std::optional<int64_t> get_stable_utc_offset(int64_t time) {
  std::optional<int64_t> offset;
  for (const int64_t days : {-2, 0, 2}) {
    const std::time_t seconds = (time + (days * kMicrosPerDay)) / kMicrosPerSecond;
    std::tm local{};
    if (localtime_r(&seconds, &local) == nullptr) return std::nullopt;
    // In zones that count leap seconds, local time differs from UTC by more than the offset.
    if ((seconds + local.tm_gmtoff - local.tm_sec) % 60 != 0) return std::nullopt;
    if (offset.value_or(local.tm_gmtoff) != local.tm_gmtoff) return std::nullopt;
    offset = local.tm_gmtoff;
  }
  return offset.value_or(0) * kMicrosPerSecond;
}

// Converts a POSIX timestamp to microseconds. Returns nullopt outside the years 1970 to about 5000.
std::optional<int64_t> timestamp_to_micros(Value timestamp) {
  constexpr double kMaxSeconds = 1e11;
  if (!is_number(timestamp)) return std::nullopt;
  const double seconds = as_double(timestamp);
  if (!(seconds >= 0 && seconds < kMaxSeconds)) return std::nullopt;
  const auto integer_part = static_cast<int64_t>(seconds);
  return (integer_part * kMicrosPerSecond) +
         std::llrint((seconds - static_cast<double>(integer_part)) * kMicrosPerSecond);
}

template <Tag kTag>
Value datetime_fromtimestamp(Call call) {
  const std::optional<int64_t> time = timestamp_to_micros(call[0]);
  // A date truncates fractional seconds, whereas a datetime rounds them.
  if (!time || (kTag == Tag::Date && !call[0].is(Tag::Int))) return take_slow_path();
  const std::optional<int64_t> offset = get_stable_utc_offset(*time);
  if (!offset) return take_slow_path();
  return from_local_micros(Value::make_scalar(kTag, 0), *time + *offset).value_or(take_slow_path());
}

template <Tag kTag>
Value datetime_utcfromtimestamp(Call call) {
  const std::optional<int64_t> time = timestamp_to_micros(call[0]);
  return time ? Value::make_scalar(kTag, *time) : take_slow_path();
}

std::unique_ptr<CallSiteState> prepare_if_utc(const CallSiteInfo& call_site) {
  const Value* zone = call_site.get_constant(1);
  if (zone == nullptr) return nullptr;
  const Value text = call_site.call_python("builtins", "repr", {*zone});
  const bool is_utc = text.is(Tag::Str) && text.text() == "datetime.timezone.utc";
  return is_utc ? std::make_unique<CallSiteState>() : nullptr;
}

// Disables the entry in a time zone that counts leap seconds, because gmtime counts them there too.
std::unique_ptr<CallSiteState> prepare_gmtime(const CallSiteInfo& /*call_site*/) {
  constexpr int64_t kYear2020 = 18'262 * kMicrosPerDay;
  return get_stable_utc_offset(kYear2020) ? std::make_unique<CallSiteState>() : nullptr;
}

Value time_gmtime(Call call) {
  if (!timestamp_to_micros(call[0])) return take_slow_path();
  return Value::make_scalar(Tag::UtcTime,
                            static_cast<int64_t>(as_double(call[0])) * kMicrosPerSecond);
}

Value time_strftime(Call call) {
  return call[1].is(Tag::UtcTime) ? format_time_point(call, call[1], call[0]) : take_slow_path();
}

template <CivilTime::Field kField>
Value get_struct_time_field(Call call) {
  return call[0].is(Tag::UtcTime) ? Value::make_int(CivilTime::from_value(call[0]).fields[kField])
                                  : take_slow_path();
}

Value get_struct_time_weekday(Call call) {
  return call[0].is(Tag::UtcTime) ? Value::make_int(get_weekday(call[0])) : take_slow_path();
}

// Python's int division is correctly rounded, as is double division if `microseconds` is exactly
// representable.
Value to_seconds(int64_t microseconds) {
  if (std::abs(microseconds) >= int64_t{1} << 53) return take_slow_path();
  return Value::make_float(static_cast<double>(microseconds) / kMicrosPerSecond);
}

Value datetime_timestamp(Call call) {
  if (call[0].is(Tag::Zoned)) return to_seconds(to_utc_micros(call[0]));
  const int64_t time = call[0].as_int();
  if (!call[0].is(Tag::DateTime) || time < 0 || time >= int64_t{1} << 53) return take_slow_path();
  const std::optional<int64_t> offset = get_stable_utc_offset(time);
  if (!offset) return take_slow_path();
  const int64_t fraction = time % kMicrosPerSecond;
  const int64_t seconds = (time - fraction - *offset) / kMicrosPerSecond;
  return Value::make_float(static_cast<double>(seconds) +
                           (static_cast<double>(fraction) / kMicrosPerSecond));
}

Value make_timedelta(__int128_t microseconds) {
  return to_duration_value(microseconds).value_or(take_slow_path());
}

Value timedelta_new(Call call) {
  static constexpr std::array<int64_t, 7> kUnits = {
      kMicrosPerDay,           kMicrosPerSecond, 1, 1000, 60 * kMicrosPerSecond,
      3600 * kMicrosPerSecond, 7 * kMicrosPerDay};
  __int128_t sum = 0;
  for (size_t index = 0; index < kUnits.size(); ++index) {
    if (!call.has_argument(index)) continue;
    if (!call[index].is(Tag::Int)) return take_slow_path();
    sum += __int128_t{call[index].as_int()} * kUnits[index];
  }
  return make_timedelta(sum);
}

int64_t count_days(Value duration) { return to_epoch_days(duration); }

template <int kSign>
Value add_or_subtract(Call call) {
  const Value a = call[0];
  const Value b = call[1];
  if (kSign < 0 && is_time_point(a) && a.tag() == b.tag()) {
    return make_timedelta(to_utc_micros(a) - to_utc_micros(b));
  }
  if (!b.is(Tag::Duration)) return take_slow_path();
  if (a.is(Tag::Duration)) return make_timedelta(a.as_int() + (kSign * b.as_int()));
  if (!is_time_point(a)) return take_slow_path();
  const int64_t step = a.is(Tag::Date) ? count_days(b) * kMicrosPerDay : b.as_int();
  return from_local_micros(a, to_local_micros(a) + (kSign * step)).value_or(take_slow_path());
}

Value timedelta_days(Call call) {
  return call[0].is(Tag::Duration) ? Value::make_int(count_days(call[0])) : take_slow_path();
}

Value timedelta_seconds(Call call) {
  if (!call[0].is(Tag::Duration)) return take_slow_path();
  return Value::make_int((call[0].as_int() - (count_days(call[0]) * kMicrosPerDay)) /
                         kMicrosPerSecond);
}

Value timedelta_total_seconds(Call call) {
  return call[0].is(Tag::Duration) ? to_seconds(call[0].as_int()) : take_slow_path();
}

const BuiltinTable kBuiltins{
    make_builtin<datetime_new<Tag::Date>>("datetime.date", "year, month, day"),
    make_builtin<datetime_new<Tag::DateTime>>(
        "datetime.datetime", "year, month, day, hour=, minute=, second=, microsecond="),
    make_builtin<datetime_replace>(
        ".replace", "self, /, *, year=, month=, day=, hour=, minute=, second=, microsecond=")
        .with_lower_priority(),
    make_builtin<datetime_strptime>("datetime.datetime.strptime", "text, format, /",
                                    prepare_strptime),
    make_builtin<datetime_fromisoformat<Tag::Date>>("datetime.date.fromisoformat", "text, /"),
    make_builtin<datetime_fromisoformat<Tag::DateTime>>("datetime.datetime.fromisoformat",
                                                        "text, /"),
    make_builtin<datetime_fromtimestamp<Tag::Date>>("datetime.date.fromtimestamp", "timestamp, /"),
    make_builtin<datetime_fromtimestamp<Tag::DateTime>>("datetime.datetime.fromtimestamp",
                                                        "timestamp, /"),
    make_builtin<datetime_utcfromtimestamp<Tag::Zoned>>("datetime.datetime.fromtimestamp",
                                                        "timestamp, /, tz", prepare_if_utc),
    make_builtin<datetime_utcfromtimestamp<Tag::DateTime>>("datetime.datetime.utcfromtimestamp",
                                                           "timestamp, /"),
    make_builtin<datetime_strftime>(".strftime", "self, /, format",
                                    make_site_state<StringBuilderSite>),
    make_builtin<datetime_strftime>("format", "value, spec, /", make_site_state<StringBuilderSite>)
        .with_lower_priority(),
    make_builtin<datetime_isoformat>(".isoformat",
                                     "self, /, sep=", make_site_state<StringBuilderSite>),
    make_builtin<datetime_date>(".date", "self, /"),
    make_builtin<datetime_weekday<0>>(".weekday", "self, /"),
    make_builtin<datetime_weekday<1>>(".isoweekday", "self, /"),
    make_builtin<datetime_toordinal>(".toordinal", "self, /"),
    make_builtin<datetime_timestamp>(".timestamp", "self, /"),
    make_builtin<get_field<CivilTime::kYear>>("@year", "self, /"),
    make_builtin<get_field<CivilTime::kMonth>>("@month", "self, /"),
    make_builtin<get_field<CivilTime::kDay>>("@day", "self, /"),
    make_builtin<get_field<CivilTime::kHour>>("@hour", "self, /"),
    make_builtin<get_field<CivilTime::kMinute>>("@minute", "self, /"),
    make_builtin<get_field<CivilTime::kSecond>>("@second", "self, /"),
    make_builtin<get_field<CivilTime::kMicrosecond>>("@microsecond", "self, /"),
    make_builtin<time_gmtime>("time.gmtime", "seconds, /", prepare_gmtime),
    make_builtin<time_strftime>("time.strftime", "format, time, /",
                                make_site_state<StringBuilderSite>),
    make_builtin<get_struct_time_field<CivilTime::kYear>>("@tm_year", "self, /"),
    make_builtin<get_struct_time_field<CivilTime::kMonth>>("@tm_mon", "self, /"),
    make_builtin<get_struct_time_field<CivilTime::kDay>>("@tm_mday", "self, /"),
    make_builtin<get_struct_time_field<CivilTime::kHour>>("@tm_hour", "self, /"),
    make_builtin<get_struct_time_field<CivilTime::kMinute>>("@tm_min", "self, /"),
    make_builtin<get_struct_time_field<CivilTime::kSecond>>("@tm_sec", "self, /"),
    make_builtin<get_struct_time_weekday>("@tm_wday", "self, /"),
    make_builtin<timedelta_new>(
        "datetime.timedelta",
        "days=, seconds=, microseconds=, milliseconds=, minutes=, hours=, weeks="),
    make_builtin<add_or_subtract<1>>("operator.add", "a, b, /").with_lower_priority(),
    make_builtin<add_or_subtract<-1>>("operator.sub", "a, b, /").with_lower_priority(),
    make_builtin<add_or_subtract<1>>("operator.iadd", "a, b, /").with_lower_priority(),
    make_builtin<add_or_subtract<-1>>("operator.isub", "a, b, /").with_lower_priority(),
    make_builtin<timedelta_days>("@days", "self, /"),
    make_builtin<timedelta_seconds>("@seconds", "self, /"),
    make_builtin<timedelta_total_seconds>(".total_seconds", "self, /"),
};

}  // namespace
}  // namespace mrfast::vm
