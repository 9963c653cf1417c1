// Splits one CSV record into the fields that Python's csv.reader returns.
#pragma once

#include "base/arena.h"

namespace mrfast {

struct CsvDialect {
  char delimiter = ',';  // `delimiter` and `quote` are distinct ASCII characters
  char quote = '"';      // escaped by doubling
  bool skip_initial_space = false;
};

// `record` is a Str without its line terminator; any other line break in it is field data. The
// fields point into `record` or `arena`. Returns null if a quoted field is unterminated, which
// means that the record continues on the next line.
List* split_csv(Value record, const CsvDialect& dialect, Arena& arena);

}  // namespace mrfast
