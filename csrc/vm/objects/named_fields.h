// Looks up a field name in a record's dict. Records of one source usually have a given field at the
// same index.
#pragma once

#include "vm/instruction.h"

namespace mrfast::vm {

// The lane handler of an instruction that returns the value for operand 1 in the dict of operand 0.
// Lanes with another type or a missing key are left unhandled.
LaneResult look_up_in_lanes(const Instruction* instruction, LaneMask lanes, Context& context);

}  // namespace mrfast::vm
