// Materializes all of a group's values as a list. The arena's limit is meant for memory that the VM
// needs and CPython would not, so the limit is raised for values that the job's code retains: a
// fallback on such a group would use as much memory and take ten times as long.
#pragma once

#include "vm/objects/containers.h"

namespace mrfast::vm {

// Which values CPython would retain: all for a list, the distinct values for a set, and none for a
// function such as math.fsum.
enum class Retention : uint8_t { All, Distinct, None };

// Appends the group's remaining values to `list`. Returns None or a Failure.
Value append_group_values(List& list, Retention retention, Context& context);

// Returns the group's remaining values as a new List, or a Failure.
Value materialize_group_values(Retention retention, Context& context);

// Like as_sequence(), for a caller that retains the items.
inline Value materialize_iterable(Value iterable, Context& context,
                                  Retention retention = Retention::All) {
  return iterable.is(Tag::Values) ? materialize_group_values(retention, context)
                                  : as_sequence(iterable, context);
}

}  // namespace mrfast::vm
