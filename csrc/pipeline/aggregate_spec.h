// Describes a combiner that the key table can apply in place, with no call per value.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "value/value.h"

namespace mrfast {

// Equivalent to a combiner that yields its key once, with a number or a sequence of numbers that is
// aggregated field by field from values with the same structure.
struct AggregateSpec {
  enum class Operation : uint8_t {
    Add,      // state + value
    Min,      // min(state, value)
    Max,      // max(state, value)
    AddInts,  // state + value, only while no operand is a float
    // `value if comparison else state`. These differ from Min and Max only for a tie or a NaN.
    SelectLe,     // value <= state
    SelectGe,     // value >= state
    SelectNotLt,  // not value < state
    SelectNotGt,  // not value > state
    SelectNotLe,  // not value <= state
    SelectNotGe,  // not value >= state
  };
  struct Field {
    Operation operation = Operation::Add;
    std::optional<Value> initial_value;  // an Int, Float or Decimal; defaults to the first value
  };

  std::vector<Field> fields;
  // The type of the result: Tuple or List (input values may be either), or None for a single
  // number.
  Tag result_tag = Tag::None;
  // Whether `fields` has one entry, which is repeated for each item of the first value.
  bool is_variadic = false;
  // Returns whether the decimal context rounds no sum that is a native Decimal. If this function is
  // empty, only the combiner adds Decimals.
  std::function<bool()> are_decimals_exact;
};

}  // namespace mrfast
