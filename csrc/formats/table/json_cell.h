// Writes cells as compact JSON, in valid UTF-8.
#pragma once

#include "base/bytes.h"
#include "formats/table/column_type.h"

namespace mrfast {

// Appends `value` as JSON, regardless of its column's type. A lone surrogate is escaped; bytes that
// are not UTF-8 throw RecordError.
void append_untyped_json(Buffer& out, Value value);

// Like append_untyped_json(), but with the conversions of to_cell() at every level, and null for
// NaN. The text does not depend on the other values of the column.
void append_json_cell(Buffer& out, Value value, Arena& arena);

// Writes `value` with the type of its column: an int among floats is a float, and a Dict has all
// fields of `type`.
void append_typed_json_cell(Buffer& out, const ColumnType& type, Value value, Arena& arena);

}  // namespace mrfast
