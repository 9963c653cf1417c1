// Implements sum() incrementally. Besides the total, a compensation register holds an Int while all
// items are ints, the accumulated rounding error as a Float once there are floats, and None after
// any other type, where CPython also switches to generic addition.

#include "vm/builtin.h"
#include "vm/objects/compare.h"

namespace mrfast::vm {
namespace {

// The item types that the running CPython adds with Neumaier summation.
enum CompensationMode : uint8_t { kNoCompensation, kFloats, kFloatsAndInts };

Value apply_compensation(Value total, Value compensation) {
  const bool is_significant = compensation.is(Tag::Float) && compensation.as_float() != 0 &&
                              std::isfinite(compensation.as_float());
  return is_significant ? Value::make_float(total.as_float() + compensation.as_float()) : total;
}

Value start_sum(Call call) {
  if (is_text(call[0])) return fall_back();
  if (call[0].is(Tag::Float)) return Value::make_float(0);
  return call[0].is(Tag::Int) ? Value::make_int(0) : Value::make_none();
}

// Operands: the total, the item, the compensation and a CompensationMode. Returns the new total.
Value add_item(Call call) {
  const Value total = call[0];
  const Value item = call[1];
  Value& compensation = call.get_register(2);
  int64_t sum = 0;
  if (compensation.is(Tag::Int)) {
    if (is_integer(item) && !__builtin_add_overflow(total.as_int(), item.as_int(), &sum)) {
      return Value::make_int(sum);
    }
    if (item.is(Tag::Float)) {
      compensation = Value::make_float(0);
      return Value::make_float(as_double(total) + item.as_float());
    }
  } else if (compensation.is(Tag::Float) && is_number(item)) {
    const double a = total.as_float();
    const double b = as_double(item);
    if (call[3].as_int() >= (item.is(Tag::Float) ? kFloats : kFloatsAndInts)) {
      const double rounding_error =
          std::fabs(a) >= std::fabs(b) ? (a - (a + b)) + b : (b - (a + b)) + a;
      compensation = Value::make_float(compensation.as_float() + rounding_error);
    }
    return Value::make_float(a + b);
  }
  // CPython versions differ in whether compensation continues after an int beyond 64 bits.
  if (compensation.is(Tag::Float) && call[3].as_int() != kNoCompensation) return fall_back();
  compensation = Value::make_none();
  return take_slow_path();
}

Value finish_sum(Call call) { return apply_compensation(call[0], call[1]); }

const BuiltinTable kBuiltins{
    make_builtin<start_sum>("vm.sum_start", ""),
    make_builtin<add_item>("vm.sum_step", "").with_outputs(2).with_effects(kReadsOutputs),
    make_builtin<finish_sum>("vm.sum_end", ""),
};

}  // namespace
}  // namespace mrfast::vm
