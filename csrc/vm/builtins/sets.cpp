// Builtins for sets. After any operation other than inserting single items, only CPython knows the
// iteration order, so iterating over the set falls back; sorting, len() and membership tests do
// not.

#include "vm/builtin.h"
#include "vm/materialization.h"
#include "vm/objects/compare.h"
#include "vm/state_store.h"

namespace mrfast::vm {
namespace {

bool prepare_insertion(Call call) {
  return call[0].is(Tag::Set) && prepare_mutation(call[0], Mutation::Append, call.context());
}

// Removing an item from a persistent set would make its iteration order unknown.
bool allows_removal(Call call) { return call[0].is(Tag::Set) && !call[0].is_frozen(); }

bool insert_item(Dict& set, Value item, Arena& arena) {
  if (set.subtype == kIterationOrder) set.subtype = kUnknownOrder;
  Pair* entry = find_or_add_entry(set, item, arena);
  if (entry != nullptr) entry->value = Value::make_none();
  return entry != nullptr;
}

Value set_add(Call call) {
  if (!prepare_insertion(call)) return take_slow_path();
  return insert_item(*call[0].as<Dict>(), call[1], call.arena()) ? Value::make_none() : fall_back();
}

bool insert_all(Dict& set, Value iterable, Context& context) {
  if (is_set(iterable) || is_mapping(iterable)) {
    set.subtype = kUnknownOrder;
    return std::ranges::all_of(iterable.as<Dict>()->pairs(), [&](const Pair& entry) {
      return insert_item(set, entry.key, *context.arena);
    });
  }
  const Value items = materialize_iterable(iterable, context, Retention::Distinct);
  return !is_failure(items) && std::ranges::all_of(items.items(), [&](Value item) {
    return insert_item(set, item, *context.arena);
  });
}

Value set_update(Call call) {
  if (!prepare_insertion(call)) return take_slow_path();
  return insert_all(*call[0].as<Dict>(), call[1], call.context()) ? Value::make_none()
                                                                  : fall_back();
}

Value make_set(Call call) {
  Dict* set = make_empty_dict(call.arena());
  return insert_all(*set, call[0], call.context()) ? Value::make_pointer(Tag::Set, set)
                                                   : fall_back();
}

template <bool MustExist>
Value set_remove(Call call) {
  if (!allows_removal(call)) return take_slow_path();
  Dict& set = *call[0].as<Dict>();
  const LookupResult lookup = find_entry(set, call[1], call.arena());
  if (!lookup.is_conclusive) return fall_back();
  if (lookup.entry == nullptr) {
    return MustExist ? make_failure(Failure::KeyError) : Value::make_none();
  }
  set.subtype = kUnknownOrder;
  return erase_element(set, lookup.entry) ? Value::make_none() : fall_back();
}

// Inserts into `set` the items of `source` whose membership in `other` equals `is_member`. Returns
// false if a lookup is inconclusive.
bool insert_filtered(Dict& set, const Dict& source, bool is_member, Dict& other, Arena& arena) {
  return std::ranges::all_of(source.pairs(), [&](const Pair& entry) {
    const LookupResult lookup = find_entry(other, entry.key, arena);
    return lookup.is_conclusive &&
           ((lookup.entry != nullptr) != is_member || insert_item(set, entry.key, arena));
  });
}

enum class SetOperation : uint8_t { Union, Intersection, Difference, SymmetricDifference };

template <SetOperation kOperation>
Value combine_sets(Call call) {
  if (!is_set(call[0]) || !is_set(call[1])) return take_slow_path();
  Arena& arena = call.arena();
  Dict& a = *call[0].as<Dict>();
  Dict& b = *call[1].as<Dict>();
  Dict& result =
      kOperation == SetOperation::Union ? *make_shallow_copy(a, arena) : *make_empty_dict(arena);
  result.subtype = kUnknownOrder;
  bool is_conclusive = true;
  if (kOperation == SetOperation::Union) {
    is_conclusive = insert_all(result, call[1], call.context());
  } else if (kOperation == SetOperation::Intersection) {
    // Of two equal items, such as 1 and 1.0, CPython keeps the one from the smaller set.
    is_conclusive = b.size > a.size ? insert_filtered(result, a, true, b, arena)
                                    : insert_filtered(result, b, true, a, arena);
  } else {
    is_conclusive =
        insert_filtered(result, a, false, b, arena) &&
        (kOperation == SetOperation::Difference || insert_filtered(result, b, false, a, arena));
  }
  return is_conclusive ? Value::make_pointer(call[0].tag(), &result) : take_slow_path();
}

template <SetOperation kOperation>
Value combine_in_place(Call call) {
  if (!allows_removal(call) || !is_set(call[1])) return take_slow_path();
  if (kOperation == SetOperation::Union) {
    return is_failure(set_update(call)) ? fall_back() : call[0];
  }
  const Value result = combine_sets<kOperation>(call);
  if (is_failure(result)) return fall_back();
  Dict& set = *call[0].as<Dict>();
  result.as<Dict>()->erase_count = set.erase_count + 1;
  set = *result.as<Dict>();
  return call[0];
}

Value is_subset(Dict& a, Dict& b, Arena& arena) {
  for (const Pair& entry : a.pairs()) {
    const LookupResult lookup = find_entry(b, entry.key, arena);
    if (lookup.entry == nullptr) {
      return lookup.is_conclusive ? Value::make_bool(false) : take_slow_path();
    }
  }
  return Value::make_bool(true);
}

template <size_t SubsetIndex>
Value test_inclusion(Call call) {
  if (!is_set(call[0]) || !is_set(call[1])) return take_slow_path();
  return is_subset(*call[SubsetIndex].as<Dict>(), *call[1 - SubsetIndex].as<Dict>(), call.arena());
}

// An earlier entry has already handled sets of different sizes.
template <bool Expected>
Value set_eq(Call call) {
  const Value is_equal = test_inclusion<0>(call);
  return is_failure(is_equal) ? is_equal : Value::make_bool((is_equal.as_int() != 0) == Expected);
}

Value make_frozenset(Call call) { return Value::make_pointer(Tag::FrozenSet, call[0].as<Dict>()); }

const BuiltinTable kBuiltins{
    make_builtin<set_add>(".add", "self, item, /").with_effects(kMutatesFirstOperand | kHashesKeys),
    make_builtin<set_add>("vm.update_with_item", "").with_lower_priority(),
    make_builtin<set_update>(".update", "self, other, /").with_lower_priority(),
    make_builtin<set_remove<false>>(".discard", "self, item, /").with_effects(kMutatesFirstOperand),
    make_builtin<set_remove<true>>(".remove", "self, item, /").with_lower_priority(),
    make_builtin<combine_sets<SetOperation::Union>>(".union", "self, other, /"),
    make_builtin<combine_sets<SetOperation::Intersection>>(".intersection", "self, other, /"),
    make_builtin<combine_sets<SetOperation::Difference>>(".difference", "self, other, /"),
    make_builtin<combine_sets<SetOperation::Union>>("operator.or_", "a, b, /")
        .with_lower_priority(),
    make_builtin<combine_sets<SetOperation::Intersection>>("operator.and_", "a, b, /")
        .with_lower_priority(),
    make_builtin<combine_sets<SetOperation::Difference>>("operator.sub", "a, b, /")
        .with_lower_priority(),
    make_builtin<combine_sets<SetOperation::SymmetricDifference>>("operator.xor", "a, b, /")
        .with_lower_priority(),
    make_builtin<combine_in_place<SetOperation::Union>>("operator.ior", "a, b, /")
        .with_lower_priority(),
    make_builtin<combine_in_place<SetOperation::Intersection>>("operator.iand", "a, b, /")
        .with_lower_priority(),
    make_builtin<combine_in_place<SetOperation::Difference>>("operator.isub", "a, b, /")
        .with_lower_priority(),
    make_predicate<test_inclusion<0>>(".issubset", "self, other, /"),
    make_predicate<test_inclusion<1>>(".issuperset", "self, other, /"),
    make_predicate<test_inclusion<0>>("operator.le", "a, b, /").with_lower_priority(),
    make_predicate<test_inclusion<1>>("operator.ge", "a, b, /").with_lower_priority(),
    make_predicate<set_eq<true>>("operator.eq", "a, b, /").with_lower_priority(),
    make_predicate<set_eq<false>>("operator.ne", "a, b, /").with_lower_priority(),
    make_builtin<make_set>("vm.set_from_iterable", "")
        .with_effects(kReturnsNewObject)
        .with_result(Tag::Set),
    make_builtin<make_frozenset>("vm.frozenset", ""),
};

}  // namespace
}  // namespace mrfast::vm
