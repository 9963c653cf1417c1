// Formats Values as repr(), str() and format() do. A result of false means that only CPython can
// produce the text or the error; the contents of `out` are then unspecified.
#pragma once

#include <optional>

#include "base/bytes.h"
#include "value/value.h"

namespace mrfast {

bool append_repr(Buffer& out, Value value, int depth = 0);
bool append_str(Buffer& out, Value value);

// [[fill]align][sign][#][0][width][grouping][.precision][type], with 0 for an omitted character.
struct FormatSpec {
  char32_t fill = 0;
  char align = 0;
  char sign = 0;
  char grouping = 0;
  char type = 0;
  bool alternate = false;
  bool zero = false;
  bool empty = true;
  int width = 0;
  int precision = -1;

  // `text` must be padded. Returns nullopt if the spec is invalid or unsupported.
  static std::optional<FormatSpec> parse(std::string_view text);
};

bool append_formatted(Buffer& out, Value value, const FormatSpec& spec);

// Evaluates `round(number, digit_count)`. Returns nullopt outside the range of the exact fast path.
std::optional<double> round_to_digits(double number, int64_t digit_count);

}  // namespace mrfast
