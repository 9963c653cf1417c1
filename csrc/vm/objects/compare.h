// Python's truth testing, equality and ordering of Values. Each function returns Unknown if only
// CPython can compute the result.
#pragma once

#include <cmath>

#include "text/chars.h"
#include "vm/objects/containers.h"

namespace mrfast::vm {

enum class Tristate : uint8_t { False, True, Unknown };
enum class Ordering : uint8_t { Less, Equal, Greater, Unordered, Unknown };

inline Tristate to_tristate(bool condition) { return condition ? Tristate::True : Tristate::False; }

inline bool is_integer(Value value) { return value.is(Tag::Int) || value.is(Tag::Bool); }
inline bool is_number(Value value) { return is_integer(value) || value.is(Tag::Float); }
inline bool is_nan(Value value) { return value.is(Tag::Float) && std::isnan(value.as_float()); }
inline bool both_have_tag(Tag tag, Value a, Value b) { return a.is(tag) && b.is(tag); }

inline double as_double(Value number) {
  return number.is(Tag::Float) ? number.as_float() : static_cast<double>(number.as_int());
}

// Returns whether a double represents `number` exactly.
inline bool fits_double(int64_t number) {
  return number >= -(int64_t{1} << 53) && number <= int64_t{1} << 53;
}

Tristate test_truth_slow(Value value);
inline Tristate test_truth(Value value) {
  return is_none_or_integer(value.tag()) ? to_tristate(value.as_int() != 0)
                                         : test_truth_slow(value);
}

// Evaluates `a == b`.
Tristate test_equality(Value a, Value b, int depth = 0);

// Evaluates `a is b or a == b`, as containers do for their items. Values have no identity, so two
// NaNs yield Unknown.
inline Tristate test_item_equality(Value a, Value b, int depth = 0) {
  if (both_have_tag(Tag::Str, a, b)) return to_tristate(are_texts_equal(a, b));
  if (both_have_tag(Tag::Int, a, b)) return to_tristate(a.as_int() == b.as_int());
  return is_nan(a) && is_nan(b) ? Tristate::Unknown : test_equality(a, b, depth);
}

template <class T>
Ordering compare_scalars(T a, T b) {
  if (a < b) return Ordering::Less;
  if (a > b) return Ordering::Greater;
  return a == b ? Ordering::Equal : Ordering::Unordered;
}

// The byte order of UTF-8 strings equals their code point order.
inline Ordering compare_texts(Value a, Value b) {
  const uint64_t first = load_sort_prefix(a.data(), a.size());
  const uint64_t second = load_sort_prefix(b.data(), b.size());
  if (first != second) return first < second ? Ordering::Less : Ordering::Greater;
  return compare_scalars(a.text().compare(b.text()), 0);
}

Ordering compare_values(Value a, Value b, int depth = 0);

// Returns the index of the first item equal to `target` as an Int, None if there is no match, or
// take_slow_path().
Value find_item_index(std::span<const Value> items, Value target);

}  // namespace mrfast::vm
