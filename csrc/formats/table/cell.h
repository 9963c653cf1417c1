// Converts Values to typed table cells.
#pragma once

#include "base/arena.h"
#include "value/value.h"

namespace mrfast {

// Exported to Python as `_core.TypeId`.
enum class TypeId : uint8_t {
  // These are the Tags of the same names.
  None,
  Bool,
  Int,
  Float,
  Str,
  Bytes,
  Date,
  DateTime,
  Tuple,
  List,
  Dict,  // as a column: one field for each key

  Decimal,   // a Str of digits, with an optional minus and point
  Zoned,     // an Int: microseconds since 1970-01-01 UTC
  Duration,  // an Int: microseconds
  Map,       // a dict whose keys are data
  Json,      // mixed types, or a type that only text can represent
};
static_assert(static_cast<int>(TypeId::Dict) == static_cast<int>(Tag::Dict));

constexpr bool is_primitive(TypeId type_id) { return type_id < TypeId::Tuple; }
constexpr bool is_container(TypeId type_id) {
  return type_id >= TypeId::Tuple && type_id <= TypeId::Dict;
}

struct Cell {
  TypeId type_id;
  Value value;
};

// Converts a value of an extended type. For an Opaque it calls the Host, which throws if no column
// type can store the object.
Cell extended_to_cell(Value value, Arena& arena);

// The items of a container may still have extended types.
inline Cell to_cell(Value value, Arena& arena) {
  if (is_extended_type(value.tag())) [[unlikely]]
    return extended_to_cell(value, arena);
  return {static_cast<TypeId>(value.tag()), value};
}

// Throws RecordError unless `text` is valid UTF-8. A lone surrogate is invalid.
void require_utf8(std::string_view text);

}  // namespace mrfast
