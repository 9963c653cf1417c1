// Arithmetic on the Zoned and Duration values that the key encoder and the sinks share.
#pragma once

#include <cstdint>

#include "value/value.h"

namespace mrfast {

// Returns the microseconds of a Duration, or those of a Zoned since 1970-01-01 UTC.
inline int64_t to_utc_microseconds(Value value) {
  return value.as_int() - (int64_t{static_cast<int32_t>(value.size())} * 1'000'000);
}

}  // namespace mrfast
