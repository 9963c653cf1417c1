// The names of months and weekdays.
#pragma once

#include <array>
#include <clocale>
#include <string_view>

namespace mrfast {

inline constexpr std::array<std::string_view, 12> kMonthNames = {
    "January", "February", "March",     "April",   "May",      "June",
    "July",    "August",   "September", "October", "November", "December"};
inline constexpr std::array<std::string_view, 7> kWeekdayNames = {
    "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"};

// Returns whether Python uses the names above, as it does until a job calls locale.setlocale.
inline bool is_time_locale_english() {
  const std::string_view locale =
      std::setlocale(LC_TIME, nullptr);  // NOLINT(concurrency-mt-unsafe)
  return locale == "C" || locale.starts_with("C.") || locale.starts_with("en_US");
}

}  // namespace mrfast
