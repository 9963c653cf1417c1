// Builtins for int(), float(), round() and the math module. CPython calls the same C library, so
// finite results are bit-identical; other results take the slow path.

#include <cmath>
#include <numbers>
#include <numeric>

#include "text/format.h"
#include "text/numbers.h"
#include "value/wide_int.h"
#include "vm/builtins/text.h"
#include "vm/objects/compare.h"

namespace mrfast::vm {
namespace {

std::optional<double> to_double(Value value) {
  return is_number(value) ? std::optional(as_double(value)) : std::nullopt;
}

Value require_finite(double number) {
  return std::isfinite(number) ? Value::make_float(number) : take_slow_path();
}

// The common implementation of int(), round(), floor(), ceil() and trunc().
template <double (*kRound)(double)>
Value round_to_int(Value number) {
  if (is_integer(number)) return Value::make_int(number.as_int());
  if (number.is(Tag::None)) return make_failure(Failure::TypeError);
  if (!number.is(Tag::Float) || !(std::abs(number.as_float()) < 0x1p63)) return take_slow_path();
  return Value::make_int(static_cast<int64_t>(kRound(number.as_float())));
}

template <double (*kRound)(double)>
Value call_rounding(Call call) {
  return round_to_int<kRound>(call[0]);
}

Value builtin_int(Call call) {
  if (!is_text(call[0])) return round_to_int<std::trunc>(call[0]);
  int64_t number = 0;
  const ParseStatus status = parse_int(call[0].text(), number);
  return status == ParseStatus::Ok ? Value::make_int(number) : to_failure(status);
}

Value builtin_int_wide(Call call) {
  if (!call[0].is(Tag::Str)) return take_slow_path();
  return parse_wide_int(call[0].text()).value_or(take_slow_path());
}

Value builtin_int_with_base(Call call) {
  const int64_t base = call[1].as_int();
  if (!is_text(call[0]) || !call[1].is(Tag::Int) || base < 2 || base > 36) return take_slow_path();
  int64_t number = 0;
  const ParseStatus status = parse_int(call[0].text(), static_cast<int>(base), number);
  return status == ParseStatus::Ok ? Value::make_int(number) : to_failure(status);
}

Value builtin_float(Call call) {
  if (is_text(call[0])) [[likely]] {
    double number = 0;
    const ParseStatus status = parse_float(call[0].text(), number);
    return status == ParseStatus::Ok ? Value::make_float(number) : to_failure(status);
  }
  if (call[0].is(Tag::None)) return make_failure(Failure::TypeError);
  const std::optional<double> number = to_double(call[0]);
  return number ? Value::make_float(*number) : take_slow_path();
}

Value builtin_round(Call call) {
  const Value number = call[0];
  const Value digit_count = call[1];
  if (is_omitted(digit_count)) return round_to_int<std::nearbyint>(number);
  if (!digit_count.is(Tag::Int) || digit_count.as_int() < 0) return take_slow_path();
  if (!number.is(Tag::Float)) return round_to_int<std::nearbyint>(number);
  const std::optional<double> rounded = round_to_digits(number.as_float(), digit_count.as_int());
  return rounded ? Value::make_float(*rounded) : take_slow_path();
}

template <double (*kFunction)(double)>
Value call_unary(Call call) {
  const std::optional<double> number = to_double(call[0]);
  if (!number) return take_slow_path();
  const double result = kFunction(*number);
  return std::isnan(result) && !std::isnan(*number) ? make_failure(Failure::ValueError)
                                                    : require_finite(result);
}

template <double (*kFunction)(double, double)>
Value call_binary(Call call) {
  const std::optional<double> a = to_double(call[0]);
  const std::optional<double> b = to_double(call[1]);
  return a && b && std::isfinite(*a) && std::isfinite(*b) ? require_finite(kFunction(*a, *b))
                                                          : take_slow_path();
}

template <int... kClasses>
Value has_float_class(Call call) {
  const std::optional<double> number = to_double(call[0]);
  return number ? Value::make_bool(((std::fpclassify(*number) == kClasses) || ...))
                : take_slow_path();
}

Value float_is_integer(Call call) {
  const double number = call[0].as_float();
  if (!call[0].is(Tag::Float)) return take_slow_path();
  return Value::make_bool(std::isfinite(number) && number == std::trunc(number));
}

Value math_gcd(Call call) {
  const auto is_negatable_int = [](Value value) {
    return value.is(Tag::Int) && value.as_int() != INT64_MIN;
  };
  if (!is_negatable_int(call[0]) || !is_negatable_int(call[1])) return take_slow_path();
  return Value::make_int(std::gcd(call[0].as_int(), call[1].as_int()));
}

double to_radians(double angle) { return angle * (std::numbers::pi / 180); }
double to_degrees(double angle) { return angle * (180 / std::numbers::pi); }
double compute_log(double number, double base) {
  return base > 0 ? std::log(number) / std::log(base) : NAN;
}

template <double (*kFunction)(double)>
Builtin make_unary(std::string_view name) noexcept {
  return make_builtin<call_unary<kFunction>>(name, "x, /")
      .with_result(Tag::Float)
      .with_float_function([](double x, double /*unused*/) { return kFunction(x); });
}

template <FloatFunction kFunction>
Builtin make_binary(std::string_view name, std::string_view parameters) noexcept {
  return make_builtin<call_binary<kFunction>>(name, parameters)
      .with_result(Tag::Float)
      .with_float_function(kFunction);
}

const BuiltinTable kBuiltins{
    make_vectorized<builtin_int>("int", "value, /")
        .with_effects(kIsPure | kReturnsNewObject | kReturnsInt)
        .with_result(Tag::Int),
    make_builtin<builtin_int_wide>("int", "value, /").with_lower_priority(),
    make_builtin<builtin_int_with_base>("int", "text, /, base").with_result(Tag::Int),
    make_vectorized<builtin_float>("float", "value, /")
        .with_effects(kIsPure | kReturnsNewObject)
        .with_result(Tag::Float),
    make_builtin<builtin_round>("round", "number, ndigits=").with_effects(kIsPure),
    make_predicate<float_is_integer>(".is_integer", "self, /"),
    make_builtin<call_rounding<std::floor>>("math.floor", "x, /").with_result(Tag::Int),
    make_builtin<call_rounding<std::ceil>>("math.ceil", "x, /").with_result(Tag::Int),
    make_builtin<call_rounding<std::trunc>>("math.trunc", "x, /").with_result(Tag::Int),
    make_unary<std::fabs>("math.fabs"),
    make_unary<std::sqrt>("math.sqrt"),
    make_unary<std::exp>("math.exp"),
    make_unary<std::expm1>("math.expm1"),
    make_unary<std::log>("math.log"),
    make_binary<compute_log>("math.log", "x, base, /"),
    make_unary<std::log2>("math.log2"),
    make_unary<std::log10>("math.log10"),
    make_unary<std::log1p>("math.log1p"),
    make_unary<std::sin>("math.sin"),
    make_unary<std::cos>("math.cos"),
    make_unary<std::tan>("math.tan"),
    make_unary<std::asin>("math.asin"),
    make_unary<std::acos>("math.acos"),
    make_unary<std::atan>("math.atan"),
    make_unary<std::sinh>("math.sinh"),
    make_unary<std::cosh>("math.cosh"),
    make_unary<std::tanh>("math.tanh"),
    make_unary<std::erf>("math.erf"),
    make_unary<to_radians>("math.radians"),
    make_unary<to_degrees>("math.degrees"),
    make_binary<std::atan2>("math.atan2", "y, x, /"),
    make_binary<std::pow>("math.pow", "x, y, /"),
    make_binary<std::fmod>("math.fmod", "x, y, /"),
    make_binary<std::copysign>("math.copysign", "x, y, /"),
    make_builtin<math_gcd>("math.gcd", "a, b, /").with_result(Tag::Int),
    make_predicate<has_float_class<FP_NAN>>("math.isnan", "x, /"),
    make_predicate<has_float_class<FP_INFINITE>>("math.isinf", "x, /"),
    make_predicate<has_float_class<FP_NORMAL, FP_SUBNORMAL, FP_ZERO>>("math.isfinite", "x, /"),
};

}  // namespace
}  // namespace mrfast::vm
