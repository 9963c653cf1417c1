// The hash function for checksums, long keys and partitions. Its results are equal in all
// processes.
#pragma once

#include <cstdint>
#include <string_view>

namespace mrfast {

uint64_t hash_bytes(std::string_view bytes);

}  // namespace mrfast
