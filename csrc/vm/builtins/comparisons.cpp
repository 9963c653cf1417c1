// Comparisons, membership, identity and type tests.

#include <functional>
#include <type_traits>

#include "vm/builtin.h"
#include "vm/objects/compare.h"

namespace mrfast::vm {
namespace {

template <bool Expected>
Value operator_eq(Call call) {
  const Value a = call[0];
  const Value b = call[1];
  if (both_have_tag(Tag::Str, a, b)) return Value::make_bool(are_texts_equal(a, b) == Expected);
  if (both_have_tag(Tag::Int, a, b)) {
    return Value::make_bool((a.as_int() == b.as_int()) == Expected);
  }
  const Tristate equality = test_equality(a, b);
  return equality == Tristate::Unknown ? take_slow_path()
                                       : Value::make_bool((equality == Tristate::True) == Expected);
}

template <class Relation>
Value compare_numbers(Call call) {
  const Value a = call[0];
  const Value b = call[1];
  if (both_have_tag(Tag::Int, a, b)) return Value::make_bool(Relation()(a.as_int(), b.as_int()));
  if (both_have_tag(Tag::Float, a, b)) {
    return Value::make_bool(Relation()(a.as_float(), b.as_float()));
  }
  if (!a.is(Tag::Float) || !b.is(Tag::Int) || !fits_double(b.as_int())) return take_slow_path();
  return Value::make_bool(Relation()(a.as_float(), as_double(b)));
}

template <bool Expected>
Value operator_eq_fast(Call call) {
  if (both_have_tag(Tag::Str, call[0], call[1])) {
    if (call[1].size() <= kMaxShortTextBytes) [[likely]]
      return Value::make_bool(are_short_texts_equal(call[0], call[1]) == Expected);
    return call[0].size() == call[1].size() ? take_slow_path() : Value::make_bool(!Expected);
  }
  return compare_numbers<std::conditional_t<Expected, std::equal_to<>, std::not_equal_to<>>>(call);
}

template <class Relation>
[[gnu::noinline]] Value compare_slow(Value a, Value b) {
  const Ordering ordering = compare_values(a, b);
  if (ordering == Ordering::Unknown) return take_slow_path();
  return Value::make_bool(ordering != Ordering::Unordered && Relation()(ordering, Ordering::Equal));
}

template <class Relation>
[[gnu::always_inline]] inline Value compare_operands(Call call) {
  if (const Value result = compare_numbers<Relation>(call); !is_failure(result)) return result;
  const Value a = call[0];
  const Value b = call[1];
  if (both_have_tag(Tag::Str, a, b)) {
    const uint64_t first = load_sort_prefix(a.data(), a.size());
    const uint64_t second = load_sort_prefix(b.data(), b.size());
    if (first != second) return Value::make_bool(Relation()(first, second));
  }
  return compare_slow<Relation>(a, b);
}

// One step of min() or max(). Operands: the best item so far, which may be Missing, and the next
// item. Returns the better of the two.
template <class Relation>
Value select_extreme(Call call) {
  const Value best = call[0];
  const Value next = call[1];
  if (both_have_tag(Tag::Int, best, next)) {
    return Value::make_int(Relation()(next.as_int(), best.as_int()) ? next.as_int()
                                                                    : best.as_int());
  }
  if (both_have_tag(Tag::Float, best, next)) {
    const bool is_better = Relation()(next.as_float(), best.as_float());
    return Value::make_float(is_better ? next.as_float() : best.as_float());
  }
  if (best.is(Tag::Missing)) return next;
  const Ordering ordering = compare_values(next, best);
  if (ordering == Ordering::Unknown) return take_slow_path();
  return ordering != Ordering::Unordered && Relation()(ordering, Ordering::Equal) ? next : best;
}

Value operator_contains(Call call) {
  const Value container = call[0];
  const Value item = call[1];
  if (is_mapping(container) || is_set(container)) {
    const LookupResult lookup = find_entry(*container.as<Dict>(), item, call.arena());
    return lookup.is_conclusive ? Value::make_bool(lookup.entry != nullptr) : take_slow_path();
  }
  if (is_sequence(container)) {
    const Value index = find_item_index(container.items(), item);
    return is_failure(index) ? index : Value::make_bool(index.is(Tag::Int));
  }
  if (container.is(Tag::Range) && item.is(Tag::Int)) {
    const auto* fields = container.as<const Value>();
    if (fields[2].as_int() != 1) return take_slow_path();
    return Value::make_bool(fields[0].as_int() <= item.as_int() &&
                            item.as_int() < fields[1].as_int());
  }
  if (!is_text(container) || container.tag() != item.tag()) return take_slow_path();
  // A byte search suffices, because a UTF-8 string can match only at a character boundary.
  return Value::make_bool(container.text().find(item.text()) != std::string_view::npos);
}

// Evaluates `item in ("a", "b")` for a few short strings or ints. The function compares all
// candidates to avoid data-dependent branches.
Value operator_contains_fast(Call call) {
  constexpr size_t kMaxCandidates = 8;
  const Value item = call[1];
  if (!is_sequence(call[0]) || call[0].items().size() > kMaxCandidates) return take_slow_path();
  bool is_found = false;
  for (const Value& candidate : call[0].items()) {
    if (both_have_tag(Tag::Str, item, candidate) && candidate.size() <= kMaxShortTextBytes) {
      is_found |= are_short_texts_equal(item, candidate);
    } else if (both_have_tag(Tag::Int, item, candidate)) {
      is_found |= item.as_int() == candidate.as_int();
    } else {
      return take_slow_path();
    }
  }
  return Value::make_bool(is_found);
}

Value operator_is(Call call) {
  const Value a = call[0];
  const Value b = call[1];
  if (is_none_or_bool(a.tag()) || is_none_or_bool(b.tag())) {
    return Value::make_bool(a.tag() == b.tag() && a.as_int() == b.as_int());
  }
  const auto has_identity = [](Value value) {
    return value.is(Tag::List) || value.is(Tag::Set) || is_mapping(value) || value.is(Tag::Object);
  };
  // An Opaque may unpickle to a singleton.
  if (needs_deserialization(a.tag()) || needs_deserialization(b.tag()) ||
      (!has_identity(a) && !has_identity(b))) {
    return fall_back();
  }
  return Value::make_bool(a.tag() == b.tag() && a.as_int() == b.as_int());
}

// Operands: a value, and a Tuple that is indexed by tag and holds the result, or None if the result
// is unknown.
Value look_up_by_tag(Call call) {
  const auto results = call[1].items();
  const auto tag = static_cast<size_t>(call[0].tag());
  return tag < results.size() && !results[tag].is(Tag::None) ? results[tag] : take_slow_path();
}

template <class Relation>
Builtin make_comparison(std::string_view name) noexcept {
  return make_vectorized_predicate<compare_operands<Relation>, compare_numbers<Relation>>(
      name, "a, b, /");
}

const BuiltinTable kBuiltins{
    make_vectorized_predicate<operator_eq<true>, operator_eq_fast<true>>("operator.eq", "a, b, /")
        .with_effects(kIsPure),
    make_vectorized_predicate<operator_eq<false>, operator_eq_fast<false>>("operator.ne", "a, b, /")
        .with_effects(kIsPure),
    make_comparison<std::less<>>("operator.lt").with_effects(kIsPure),
    make_comparison<std::less_equal<>>("operator.le").with_effects(kIsPure),
    make_comparison<std::greater<>>("operator.gt").with_effects(kIsPure),
    make_comparison<std::greater_equal<>>("operator.ge").with_effects(kIsPure),
    make_vectorized_predicate<operator_contains, operator_contains_fast>("operator.contains",
                                                                         "a, b, /")
        .with_effects(kIsPure | kHashesKeys),
    make_vectorized_predicate<operator_is>("vm.is", ""),
    make_predicate<look_up_by_tag>("vm.test_tag", ""),
    make_builtin<look_up_by_tag>("vm.lookup_by_tag", ""),
    make_builtin<select_extreme<std::less<>>>("vm.min", "").with_effects(kPreservesInts),
    make_builtin<select_extreme<std::greater<>>>("vm.max", "").with_effects(kPreservesInts),
};

}  // namespace
}  // namespace mrfast::vm
