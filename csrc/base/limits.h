// Limits on one record, far above real data; docs/limits.md states them for users.
#pragma once

#include <cstddef>

namespace mrfast {

// The maximum size of one input record.
inline constexpr size_t kMaxRecordBytes = size_t{256} << 20;
inline constexpr const char* kRecordTooLarge = "is over the record size limit of 256 MiB";

// The maximum size of one yielded string or encoded pair; a reducer may concatenate many records.
// Run blocks and Arrow columns, which hold one such pair plus small pairs, have 31-bit sizes.
inline constexpr size_t kMaxPairBytes = size_t{1} << 30;
inline constexpr const char* kPairTooLarge = "a key and its value are over the size limit of 1 GiB";

// The maximum nesting depth of containers. The limit also stops recursion into a cyclic list.
inline constexpr int kMaxNesting = 200;
inline constexpr const char* kNestingTooDeep = "is over the nesting limit of 200 levels";

}  // namespace mrfast
