#include "vm/objects/compare.h"

#include "base/limits.h"
#include "text/datetime/dates.h"
#include "value/decimal.h"

namespace mrfast::vm {
namespace {

Ordering compare_numbers(Value a, Value b) {
  if (is_integer(a) && is_integer(b)) return compare_scalars(a.as_int(), b.as_int());
  const auto is_exact_double = [](Value number) {
    return number.is(Tag::Float) || fits_double(number.as_int());
  };
  return is_exact_double(a) && is_exact_double(b) ? compare_scalars(as_double(a), as_double(b))
                                                  : Ordering::Unknown;
}

// At least one of `a` and `b` is a Decimal.
Ordering compare_with_decimal(Value a, Value b) {
  const auto is_exact = [](Value number) { return number.is(Tag::Decimal) || is_integer(number); };
  if (!is_exact(a) || !is_exact(b)) return Ordering::Unknown;
  return compare_scalars(compare_decimals(Decimal::from_value(a), Decimal::from_value(b)),
                         __int128{0});
}

// Returns the first index at which `a` and `b` differ or one of them ends. The result is invalid if
// `is_conclusive` is set to false.
size_t find_mismatch(std::span<const Value> a, std::span<const Value> b, int depth,
                     bool& is_conclusive) {
  is_conclusive = depth < kMaxNesting;
  size_t index = 0;
  for (; is_conclusive && index < std::min(a.size(), b.size()); ++index) {
    const Tristate equality = test_item_equality(a[index], b[index], depth + 1);
    is_conclusive = equality != Tristate::Unknown;
    if (equality != Tristate::True) break;
  }
  return index;
}

Tristate test_sequence_equality(std::span<const Value> a, std::span<const Value> b, int depth) {
  bool is_conclusive = true;
  const size_t index = find_mismatch(a, b, depth, is_conclusive);
  return is_conclusive ? to_tristate(index == a.size() && index == b.size()) : Tristate::Unknown;
}

// Decides only by type and size, because dicts and sets are usually compared with an empty
// container.
Tristate test_table_equality(Value a, Value b) {
  const bool comparable = (is_set(a) && is_set(b)) || (is_mapping(a) && is_mapping(b));
  if (!comparable) return Tristate::False;
  if (both_have_tag(Tag::Counter, a, b)) {
    return Tristate::Unknown;  // a zero count equals a missing key
  }
  if (a.as<Dict>()->size != b.as<Dict>()->size) return Tristate::False;
  return a.as<Dict>()->size == 0 ? Tristate::True : Tristate::Unknown;
}

bool is_temporal(Value value) { return is_time_point(value) || value.is(Tag::Duration); }

bool has_known_equality(Value value) { return is_primitive_or_container(value.tag()); }

}  // namespace

Tristate test_truth_slow(Value value) {
  if (is_text(value) || value.is(Tag::Tuple)) return to_tristate(value.size() != 0);
  if (is_mapping(value) || is_set(value)) return to_tristate(value.as<Dict>()->size != 0);
  switch (value.tag()) {
    case Tag::Float:
      return to_tristate(value.as_float() != 0);
    case Tag::List:
      return to_tristate(value.as<List>()->size != 0);
    case Tag::Duration:
    case Tag::Decimal:
      return to_tristate(value.as_int() != 0);
    case Tag::Range:
      return to_tristate(compute_range_size(value) != 0);
    case Tag::Date:
    case Tag::DateTime:
    case Tag::Zoned:
    case Tag::Iterator:
    case Tag::Values:
    case Tag::Match:
      return Tristate::True;
    default:
      return Tristate::Unknown;
  }
}

Tristate test_equality(Value a, Value b, int depth) {
  if ((is_number(a) && is_number(b)) || a.is(Tag::Decimal) || b.is(Tag::Decimal)) {
    const Ordering ordering = compare_values(a, b);
    return ordering == Ordering::Unknown ? Tristate::Unknown
                                         : to_tristate(ordering == Ordering::Equal);
  }
  if (a.is(Tag::Match) && b.is(Tag::None)) return Tristate::False;
  if (is_temporal(a) && a.tag() == b.tag()) {
    return to_tristate(to_utc_micros(a) == to_utc_micros(b));
  }
  if (!has_known_equality(a) || !has_known_equality(b)) return Tristate::Unknown;
  if (is_hash_table(a.tag())) return test_table_equality(a, b);
  if (a.tag() != b.tag()) return Tristate::False;
  if (is_text(a)) return to_tristate(are_texts_equal(a, b));
  if (is_sequence(a)) return test_sequence_equality(a.items(), b.items(), depth);
  return to_tristate(a.as_int() == b.as_int());
}

Ordering compare_values(Value a, Value b, int depth) {
  if (is_number(a) && is_number(b)) return compare_numbers(a, b);
  if (a.is(Tag::Decimal) || b.is(Tag::Decimal)) return compare_with_decimal(a, b);
  if (a.tag() != b.tag()) return Ordering::Unknown;
  if (is_text(a)) return compare_texts(a, b);
  if (is_temporal(a)) return compare_scalars(to_utc_micros(a), to_utc_micros(b));
  if (!is_sequence(a)) return Ordering::Unknown;
  const auto first = a.items();
  const auto second = b.items();
  bool is_conclusive = true;
  const size_t index = find_mismatch(first, second, depth, is_conclusive);
  if (!is_conclusive) return Ordering::Unknown;
  if (index == first.size() || index == second.size()) {
    return compare_scalars(first.size(), second.size());
  }
  return compare_values(first[index], second[index], depth + 1);
}

Value find_item_index(std::span<const Value> items, Value target) {
  const bool is_ordinary_float = target.is(Tag::Float) && !is_nan(target);
  for (const Value& item : items) {
    const Tristate equality = is_ordinary_float && item.is(Tag::Float)
                                  ? to_tristate(item.as_float() == target.as_float())
                                  : test_item_equality(item, target);
    if (equality == Tristate::True) return Value::make_int(&item - items.data());
    if (equality == Tristate::Unknown) return take_slow_path();
  }
  return Value::make_none();
}

}  // namespace mrfast::vm
