// Implements Decimal() and the arithmetic that needs no rounding, for the numbers that
// value/decimal.h can represent.

#include "value/decimal.h"
#include "vm/builtin.h"

namespace mrfast::vm {
namespace {

// The compiler guards the decimal context, so the program is recompiled if this result changes.
std::unique_ptr<CallSiteState> prepare_if_exact(const CallSiteInfo& call_site) {
  const Value is_exact = call_site.call_python("mrfast.compiler.library", "are_decimals_exact", {});
  return is_exact.is(Tag::Bool) && is_exact.as_int() != 0 ? std::make_unique<CallSiteState>()
                                                          : nullptr;
}

Value to_result(std::optional<Decimal> number) {
  return number ? number->to_value() : take_slow_path();
}

Value decimal_new(Call call) {
  return to_result(call[0].is(Tag::Str) ? Decimal::parse(call[0].text()) : as_decimal(call[0]));
}

template <std::optional<Decimal> (*Operation)(Decimal, Decimal)>
Value apply_operator(Call call) {
  if (!call[0].is(Tag::Decimal) && !call[1].is(Tag::Decimal)) return take_slow_path();
  const auto a = as_decimal(call[0]);
  const auto b = as_decimal(call[1]);
  return to_result(a && b ? Operation(*a, *b) : std::nullopt);
}

std::optional<Decimal> subtract_decimals(Decimal a, Decimal b) {
  return add_decimals(a, {-b.units, b.scale});
}

std::optional<Decimal> multiply_decimals(Decimal a, Decimal b) {
  const __int128 units = __int128{a.units} * b.units;
  if (units == 0 && (a.units < 0 || b.units < 0)) return std::nullopt;  // a negative zero
  return Decimal::from_units(units, a.scale + b.scale);
}

// As in CPython, the negation of a zero is a positive zero.
template <bool kIsAbs>
Value decimal_negate(Call call) {
  if (!call[0].is(Tag::Decimal)) return take_slow_path();
  const Decimal number = Decimal::from_value(call[0]);
  return Decimal{kIsAbs ? std::abs(number.units) : -number.units, number.scale}.to_value();
}

// `kAllowsExponent` requires a decimal context in which str() writes a capital E.
template <bool kAllowsExponent>
Value decimal_str(Call call) {
  if (!call[0].is(Tag::Decimal)) return take_slow_path();
  const Decimal number = Decimal::from_value(call[0]);
  if (!kAllowsExponent && number.has_exponent_form()) return take_slow_path();
  char* start = call.arena().allocate(Decimal::kMaxChars);
  const char* end = number.write_str(start);
  call.arena().trim_last(end);
  return Value::make_str({start, end}, true);
}

template <std::optional<Decimal> (*Operation)(Decimal, Decimal)>
Builtin make_decimal_operator(std::string_view name) noexcept {
  return make_builtin<apply_operator<Operation>>(name, "a, b, /", prepare_if_exact)
      .with_lower_priority();
}

const BuiltinTable kBuiltins{
    make_builtin<decimal_new>("decimal.Decimal", "value"),
    make_builtin<decimal_str<true>>("str", "object", prepare_if_exact).with_lower_priority(),
    make_builtin<decimal_str<false>>("str", "object").with_lower_priority(),
    make_builtin<decimal_negate<false>>("operator.neg", "a, /", prepare_if_exact)
        .with_lower_priority(),
    make_builtin<decimal_negate<true>>("abs", "number, /", prepare_if_exact).with_lower_priority(),
    make_decimal_operator<add_decimals>("operator.add"),
    make_decimal_operator<add_decimals>("operator.iadd"),
    make_decimal_operator<subtract_decimals>("operator.sub"),
    make_decimal_operator<subtract_decimals>("operator.isub"),
    make_decimal_operator<multiply_decimals>("operator.mul"),
    make_decimal_operator<multiply_decimals>("operator.imul"),
};

}  // namespace
}  // namespace mrfast::vm
