// Strict UTF-8 validation, which accepts the same input as Python's codec.
#pragma once

#include <string_view>

namespace mrfast {

bool is_utf8(std::string_view text);

}  // namespace mrfast
