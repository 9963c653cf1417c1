// Implements ast.literal_eval for the repr() of basic data: numbers, strings without escapes, None,
// True and False, and lists, tuples and dicts of them.
#pragma once

#include "base/arena.h"
#include "value/value.h"

namespace mrfast::vm {

// Parses `text`, a padded Str that the result points into. Unsupported syntax returns a
// Tag::Failure.
Value read_literal(Value text, Arena& arena);

}  // namespace mrfast::vm
