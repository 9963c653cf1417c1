// A separate translation unit, since simdjson's header is slow to compile.

#include "io/utf8.h"

#include <simdjson.h>

namespace mrfast {

bool is_utf8(std::string_view text) { return simdjson::validate_utf8(text); }

}  // namespace mrfast
