// Counts the objects that to_python() has loaded from pickles. Each extension module has a count of
// its own. Access needs the GIL.
#pragma once

#include <cstdint>

namespace mrfast {

inline uint64_t& get_unpickle_count() {
  static uint64_t count = 0;
  return count;
}

}  // namespace mrfast
