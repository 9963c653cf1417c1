// Arithmetic operators, and + and * on strings and sequences. Integer overflow takes the slow path.

#include <functional>

#include "vm/builtin.h"
#include "vm/execution_state.h"
#include "vm/objects/compare.h"

namespace mrfast::vm {
namespace {

// From this size on, a concatenation reserves spare capacity, so that repeated `text += suffix`
// takes linear time.
constexpr size_t kMinReservedConcatBytes = 256;

Value make_text(Value prototype, const char* data, size_t size, bool ascii) {
  return prototype.is(Tag::Str) ? Value::make_str({data, size}, ascii)
                                : Value::make_bytes({data, size});
}

Value concatenate_texts(Value a, Value b, ExecutionState& state) {
  const size_t size = a.size() + b.size();
  const bool ascii = a.is_ascii() && b.is_ascii();
  if (size < kMinReservedConcatBytes) {
    char* buffer = state.memory.allocate(size);
    copy_padded(copy_padded(buffer, a.data(), a.size()), b.data(), b.size());
    return make_text(a, buffer, size, ascii);
  }
  const char* start = a.data();
  if (start + a.size() != state.concat_buffer.data() || b.size() >= state.concat_buffer.size()) {
    char* buffer = state.memory.allocate(2 * size);
    state.concat_buffer = {std::copy_n(a.data(), a.size(), buffer), buffer + (2 * size)};
    start = buffer;
  }
  std::copy_n(b.data(), b.size(), state.concat_buffer.data());
  state.concat_buffer = state.concat_buffer.subspan(b.size());
  return make_text(a, start, size, ascii);
}

Value make_sequence_like(Value prototype, List* list) {
  return prototype.is(Tag::List) ? Value::make_container(list)
                                 : Value::make_tuple(list->items, list->size);
}

[[gnu::noinline]] Value concatenate_sequences(Call call) {
  const Value a = call[0];
  const Value b = call[1];
  if (a.tag() != b.tag()) return take_slow_path();
  if (is_text(a)) return concatenate_texts(a, b, get_state(call.context()));
  if (!is_sequence(a)) return take_slow_path();
  List* list = call.arena().allocate_list(a.items().size() + b.items().size());
  std::ranges::copy(b.items(), std::ranges::copy(a.items(), list->items).out);
  return make_sequence_like(a, list);
}

[[gnu::noinline]] Value repeat_sequence(Call call) {
  const bool is_count_first = is_integer(call[0]);
  const Value sequence = call[is_count_first ? 1 : 0];
  const Value repeat_count = call[is_count_first ? 0 : 1];
  if (!is_integer(repeat_count) || (!is_text(sequence) && !is_sequence(sequence))) {
    return take_slow_path();
  }
  if (repeat_count.as_int() > INT32_MAX) return fall_back();
  const size_t size = is_text(sequence) ? sequence.size() : sequence.items().size();
  const size_t total = size * std::max<int64_t>(repeat_count.as_int(), 0);
  if (total > INT32_MAX) return fall_back();
  if (is_text(sequence)) {
    char* buffer = call.arena().allocate(total);
    for (size_t offset = 0; offset < total; offset += size) {
      std::copy_n(sequence.data(), size, buffer + offset);
    }
    return make_text(sequence, buffer, total, sequence.is_ascii());
  }
  List* list = call.arena().allocate_list(total);
  if (size == 1) {
    std::fill_n(list->items, total, Value(sequence.items().front()));
  } else {
    for (size_t offset = 0; offset < total; offset += size) {
      std::ranges::copy(sequence.items(), list->items + offset);
    }
  }
  return make_sequence_like(sequence, list);
}

template <Value (*OnInts)(int64_t, int64_t), Value (*OnFloats)(double, double),
          Value (*SlowPath)(Call) = always_take_slow_path>
Value apply_arithmetic(Call call) {
  const Value a = call[0];
  const Value b = call[1];
  if (both_have_tag(Tag::Int, a, b)) return OnInts(a.as_int(), b.as_int());
  if (both_have_tag(Tag::Float, a, b)) return OnFloats(a.as_float(), b.as_float());
  if (!is_number(a) || !is_number(b)) return SlowPath(call);
  if (is_integer(a) && is_integer(b)) return OnInts(a.as_int(), b.as_int());
  return OnFloats(as_double(a), as_double(b));
}

template <class Operation>
Value apply_to_floats(double a, double b) {
  return Value::make_float(Operation()(a, b));
}

Value add_ints(int64_t a, int64_t b) {
  return __builtin_add_overflow(a, b, &a) ? take_slow_path() : Value::make_int(a);
}
Value subtract_ints(int64_t a, int64_t b) {
  return __builtin_sub_overflow(a, b, &a) ? take_slow_path() : Value::make_int(a);
}
Value multiply_ints(int64_t a, int64_t b) {
  return __builtin_mul_overflow(a, b, &a) ? take_slow_path() : Value::make_int(a);
}

Value divide_floats(double a, double b) {
  return b == 0 ? make_failure(Failure::ZeroDivisionError) : Value::make_float(a / b);
}
Value divide_ints(int64_t a, int64_t b) {
  if (!fits_double(a) || !fits_double(b)) return take_slow_path();
  return divide_floats(static_cast<double>(a), static_cast<double>(b));
}

// Python floors the quotient, so the remainder has the sign of the divisor.
template <bool Quotient>
Value divmod_ints(int64_t a, int64_t b) {
  if (b == 0) return make_failure(Failure::ZeroDivisionError);
  if (a == INT64_MIN) return take_slow_path();
  const bool needs_adjustment = a % b != 0 && (a < 0) != (b < 0);
  return Value::make_int(Quotient ? (a / b) - (needs_adjustment ? 1 : 0)
                                  : (a % b) + (needs_adjustment ? b : 0));
}

template <bool Quotient>
Value divmod_floats(double a, double b) {
  if (b == 0) return make_failure(Failure::ZeroDivisionError);
  if (!std::isfinite(a) || !std::isfinite(b)) return take_slow_path();
  const double remainder = std::fmod(a, b);
  const bool needs_adjustment = remainder != 0 && (remainder < 0) != (b < 0);
  if (!Quotient) {
    return Value::make_float(needs_adjustment ? remainder + b : std::copysign(remainder, b));
  }
  // `quotient` is an integer up to rounding error.
  const double quotient = ((a - remainder) / b) - (needs_adjustment ? 1 : 0);
  if (quotient == 0) return Value::make_float(std::copysign(0, a / b));
  const double floored = std::floor(quotient);
  return Value::make_float(quotient - floored > 0.5 ? floored + 1 : floored);
}

// Returns whether pow(a, 2) is certain to equal a * a. The C library's pow has an error of at most
// 0.55 ULP, so they are equal unless the exact square is nearly halfway between two doubles.
bool is_square_safe(double a) {
  if (!(std::fabs(a) > 1e-100 && std::fabs(a) < 1e100)) return false;
  // Dekker's split: the products of `high` and `low` are exact.
  const double scaled = a * (0x1p27 + 1);
  const double high = scaled - (scaled - a);
  const double low = a - high;
  const double square = a * a;
  const double error = (((high * high) - square) + (2 * high * low)) + (low * low);
  return square + (1.125 * error) == square;
}

double compute_power(double a, double b) {
  return b == 2 && is_square_safe(a) ? a * a : std::pow(a, b);
}

Value pow_floats(double a, double b) {
  const double result = compute_power(a, b);
  const bool is_finite = std::isfinite(a) && std::isfinite(b) && std::isfinite(result);
  return is_finite ? Value::make_float(result) : take_slow_path();
}

Value pow_ints(int64_t base, int64_t exponent) {
  if (exponent < 0) return pow_floats(static_cast<double>(base), static_cast<double>(exponent));
  int64_t result = 1;
  for (; exponent > 0; exponent >>= 1) {
    if ((exponent & 1) != 0 && __builtin_mul_overflow(result, base, &result)) {
      return take_slow_path();
    }
    if (exponent > 1 && __builtin_mul_overflow(base, base, &base)) return take_slow_path();
  }
  return Value::make_int(result);
}

template <class Operation>
Value apply_bitwise(Call call) {
  if (!is_integer(call[0]) || !is_integer(call[1])) return take_slow_path();
  const Tag tag = both_have_tag(Tag::Bool, call[0], call[1]) ? Tag::Bool : Tag::Int;
  return Value::make_scalar(tag, Operation()(call[0].as_int(), call[1].as_int()));
}

template <bool Left>
Value shift_bits(Call call) {
  const int64_t number = call[0].as_int();
  const int64_t bit_count = call[1].as_int();
  if (!both_have_tag(Tag::Int, call[0], call[1]) || bit_count < 0 || bit_count > 62) {
    return take_slow_path();
  }
  return Left ? multiply_ints(number, int64_t{1} << bit_count)
              : Value::make_int(number >> bit_count);
}

Value operator_invert(Call call) {
  // Python 3.12 deprecates the inversion of a bool, with a warning.
  return call[0].is(Tag::Int) ? Value::make_int(~call[0].as_int()) : take_slow_path();
}

// Computes `(a * b + c) & mask` or `(a * b + c) % modulus` from the operands a, b, c and a positive
// constant. The intermediate results need not fit in an Int.
template <bool kIsMask>
Value reduce_product(Call call) {
  if (!is_integer(call[0]) || !is_integer(call[1]) || !is_integer(call[2])) return take_slow_path();
  const int64_t limit = call[3].as_int();
  const __int128 product = (__int128{call[0].as_int()} * call[1].as_int()) + call[2].as_int();
  const auto low_bits = static_cast<int64_t>(product);
  if (kIsMask) return Value::make_int(low_bits & limit);
  const auto remainder =
      static_cast<int64_t>(low_bits == product ? low_bits % limit : product % limit);
  return Value::make_int(remainder < 0 ? remainder + limit : remainder);
}

Value operator_neg(Call call) {
  if (call[0].is(Tag::Float)) return Value::make_float(-call[0].as_float());
  return is_integer(call[0]) ? subtract_ints(0, call[0].as_int()) : take_slow_path();
}

Value builtin_abs(Call call) {
  if (call[0].is(Tag::Float)) return Value::make_float(std::fabs(call[0].as_float()));
  if (!is_integer(call[0])) return take_slow_path();
  return call[0].as_int() < 0 ? operator_neg(call) : Value::make_int(call[0].as_int());
}

Value builtin_divmod(Call call) {
  auto* parts = call.arena().allocate<Value>(2);
  parts[0] = apply_arithmetic<divmod_ints<true>, divmod_floats<true>>(call);
  parts[1] = apply_arithmetic<divmod_ints<false>, divmod_floats<false>>(call);
  return is_failure(parts[0]) ? parts[0] : Value::make_tuple(parts, 2);
}

// Concatenates the parts of an f-string, which must all be Str.
Value concatenate_strings(Call call) {
  size_t size = 0;
  bool ascii = true;
  for (size_t index = 0; index < call.size(); ++index) {
    if (!call[index].is(Tag::Str)) return fall_back();
    size += call[index].size();
    ascii = ascii && call[index].is_ascii();
  }
  char* buffer = call.arena().allocate(size);
  char* out = buffer;
  for (size_t index = 0; index < call.size(); ++index) {
    out = copy_padded(out, call[index].data(), call[index].size());
  }
  return Value::make_str({buffer, size}, ascii);
}

// An augmented assignment equals the binary operator, except on a mutable container.
template <Value (*BinaryOperator)(Call)>
Value apply_in_place(Call call) {
  return is_mutable_container(call[0].tag()) ? take_slow_path() : BinaryOperator(call);
}

constexpr auto kAdd =
    apply_arithmetic<add_ints, apply_to_floats<std::plus<>>, concatenate_sequences>;
constexpr auto kSubtract = apply_arithmetic<subtract_ints, apply_to_floats<std::minus<>>>;
constexpr auto kMultiply =
    apply_arithmetic<multiply_ints, apply_to_floats<std::multiplies<>>, repeat_sequence>;
constexpr auto kPower = apply_arithmetic<pow_ints, pow_floats>;

const BuiltinTable kBuiltins{
    make_vectorized<kAdd, apply_arithmetic<add_ints, apply_to_floats<std::plus<>>>>("operator.add",
                                                                                    "a, b, /")
        .with_effects(kIsPure | kReturnsNewObject | kPreservesInts),
    make_vectorized<kSubtract>("operator.sub", "a, b, /")
        .with_effects(kIsPure | kReturnsNewObject | kPreservesInts),
    make_vectorized<kMultiply, apply_arithmetic<multiply_ints, apply_to_floats<std::multiplies<>>>>(
        "operator.mul", "a, b, /")
        .with_effects(kIsPure | kReturnsNewObject | kPreservesInts),
    make_vectorized<apply_arithmetic<divide_ints, divide_floats>>("operator.truediv", "a, b, /")
        .with_effects(kIsPure | kReturnsNewObject)
        .with_result(Tag::Float),
    make_builtin<apply_arithmetic<divmod_ints<true>, divmod_floats<true>>>("operator.floordiv",
                                                                           "a, b, /")
        .with_effects(kReturnsNewObject | kPreservesInts),
    make_builtin<apply_arithmetic<divmod_ints<false>, divmod_floats<false>>>("operator.mod",
                                                                             "a, b, /")
        .with_effects(kReturnsNewObject | kPreservesInts),
    make_builtin<kPower>("operator.pow", "a, b, /").with_float_function(compute_power),
    make_builtin<kPower>("pow", "base, exp").with_float_function(compute_power),
    make_builtin<apply_bitwise<std::bit_and<>>>("operator.and_", "a, b, /"),
    make_builtin<apply_bitwise<std::bit_or<>>>("operator.or_", "a, b, /"),
    make_builtin<apply_bitwise<std::bit_xor<>>>("operator.xor", "a, b, /"),
    make_builtin<shift_bits<true>>("operator.lshift", "a, b, /"),
    make_builtin<shift_bits<false>>("operator.rshift", "a, b, /"),
    make_builtin<operator_invert>("operator.invert", "a, /"),
    make_builtin<reduce_product<true>>("vm.mask_product", ""),
    make_builtin<reduce_product<false>>("vm.mod_product", ""),
    make_builtin<operator_neg>("operator.neg", "a, /")
        .with_effects(kReturnsNewObject | kPreservesInts),
    make_builtin<builtin_abs>("abs", "number, /").with_effects(kPreservesInts),
    make_builtin<builtin_divmod>("divmod", "a, b, /"),
    make_builtin<concatenate_strings>("vm.concatenate", "")
        .with_effects(kIsPure)
        .with_result(Tag::Str),
    make_builtin<apply_in_place<kAdd>>("operator.iadd", "a, b, /")
        .with_effects(kIsInPlace | kPreservesInts),
    make_builtin<apply_in_place<kSubtract>>("operator.isub", "a, b, /")
        .with_effects(kIsInPlace | kPreservesInts),
    make_builtin<apply_in_place<kMultiply>>("operator.imul", "a, b, /")
        .with_effects(kIsInPlace | kPreservesInts),
    make_builtin<apply_in_place<apply_bitwise<std::bit_and<>>>>("operator.iand", "a, b, /")
        .with_effects(kIsInPlace | kPreservesInts),
    make_builtin<apply_in_place<apply_bitwise<std::bit_or<>>>>("operator.ior", "a, b, /")
        .with_effects(kIsInPlace | kPreservesInts),
    make_builtin<apply_in_place<apply_bitwise<std::bit_xor<>>>>("operator.ixor", "a, b, /")
        .with_effects(kIsInPlace | kPreservesInts),
};

}  // namespace
}  // namespace mrfast::vm
