// Builtins for dict, Counter and defaultdict.

#include "vm/builtin.h"
#include "vm/execution_state.h"
#include "vm/objects/compare.h"
#include "vm/objects/named_fields.h"

namespace mrfast::vm {
namespace {

// Operands: alternating keys and values.
Value make_dict(Call call) {
  Dict* dict = make_empty_dict(call.arena(), call.size() / 2);
  for (size_t index = 0; index < call.size(); index += 2) {
    Pair* entry = find_or_add_entry(*dict, call[index], call.arena());
    if (entry == nullptr) return fall_back();
    entry->value = call[index + 1];
  }
  return Value::make_container(dict);
}

// Operands: the subtype byte, which is a SetOrder or a DefaultFactory.
template <Tag Type>
Value make_empty_table(Call call) {
  Dict* dict = make_empty_dict(call.arena());
  dict->subtype = call[0].as_int();
  return Value::make_pointer(Type, dict);
}

// Operands: a factory id above kOtherFactory, and the default value that the id denotes.
Value make_defaultdict(Call call) {
  get_state(call.context()).default_values.at(call[0].as_int()) = call[1];
  return make_empty_table<Tag::DefaultDict>(call);
}

Value dict_get(Call call) {
  if (!is_mapping(call[0])) return take_slow_path();
  const LookupResult lookup = find_entry(*call[0].as<Dict>(), call[1], call.arena());
  if (lookup.entry != nullptr) return lookup.entry->value;
  if (!lookup.is_conclusive) return take_slow_path();
  return call.has_argument(2) ? call[2] : Value::make_none();
}

Value dict_setdefault(Call call) {
  if (!is_mapping(call[0])) return take_slow_path();
  Pair* entry = get_writable_entry(call[0], call[1], call.context());
  if (entry == nullptr) return fall_back();
  if (entry->value.is(Tag::Missing)) {
    entry->value = call.has_argument(2) ? call[2] : Value::make_none();
  }
  return entry->value;
}

Value dict_pop(Call call) {
  if (!is_mapping(call[0]) || !prepare_mutation(call[0], Mutation::Shift, call.context())) {
    return take_slow_path();
  }
  const LookupResult lookup = find_entry(*call[0].as<Dict>(), call[1], call.arena());
  if (!lookup.is_conclusive) return fall_back();
  if (lookup.entry == nullptr) {
    return call.has_argument(2) ? call[2] : make_failure(Failure::KeyError);
  }
  const Value value = lookup.entry->value;
  return erase_element(*call[0].as<Dict>(), lookup.entry) ? value : fall_back();
}

Value dict_clear(Call call) {
  if (!is_mapping(call[0]) || !prepare_mutation(call[0], Mutation::Replace, call.context())) {
    return take_slow_path();
  }
  Dict& dict = *call[0].as<Dict>();
  dict = {.erase_count = static_cast<uint16_t>(dict.erase_count + 1), .subtype = dict.subtype};
  return Value::make_none();
}

bool set_entry(Value mapping, Value key, Value value, Context& context) {
  Pair* entry = get_writable_entry(mapping, key, context);
  if (entry != nullptr) entry->value = value;
  return entry != nullptr;
}

bool add_amount(Value& total, Value amount) {
  int64_t sum = 0;
  if (both_have_tag(Tag::Int, total, amount)) {
    if (__builtin_add_overflow(total.as_int(), amount.as_int(), &sum)) return false;
    total = Value::make_int(sum);
    return true;
  }
  if (!is_number(total) || !is_number(amount) || (is_integer(total) && is_integer(amount))) {
    return false;
  }
  total = Value::make_float(as_double(total) + as_double(amount));
  return true;
}

bool increment_count(Value counter, Value key, Value amount, Context& context) {
  Pair* entry = get_writable_entry(counter, key, context);
  if (entry == nullptr) return false;
  if (entry->value.is(Tag::Missing)) entry->value = Value::make_int(0);
  return add_amount(entry->value, amount);
}

// Implements `counts[key] += amount` with one lookup. Unless both operands are native numbers, the
// function takes the slow path without mutating the dict.
Value add_to_item(Call call) {
  if (!is_mapping(call[0]) || !is_number(call[2])) return take_slow_path();
  Dict& dict = *call[0].as<Dict>();
  const bool defaults_to_zero =
      call[0].is(Tag::Counter) || (call[0].is(Tag::DefaultDict) && dict.subtype == kIntFactory);
  if (defaults_to_zero && !call[2].is(Tag::Bool)) {
    return increment_count(call[0], call[1], call[2], call.context()) ? Value::make_none()
                                                                      : take_slow_path();
  }
  Pair* entry = find_entry(dict, call[1], call.arena()).entry;
  if (entry != nullptr && call[0].is_frozen()) {
    entry = get_persistent_entry(call[0], call[1], call.context());
  }
  return entry != nullptr && add_amount(entry->value, call[2]) ? Value::make_none()
                                                               : take_slow_path();
}

// Applies update() for one `item` of an iterable. Returns false if the record must fall back.
bool merge_item(Value mapping, Value item, Context& context) {
  if (mapping.is(Tag::Counter)) return increment_count(mapping, item, Value::make_int(1), context);
  return is_sequence(item) && item.items().size() == 2 &&
         set_entry(mapping, item.items()[0], item.items()[1], context);
}

Value update_with_item(Call call) {
  if (!is_mapping(call[0])) return take_slow_path();
  return merge_item(call[0], call[1], call.context()) ? Value::make_none() : fall_back();
}

Value dict_update(Call call) {
  if (!is_mapping(call[0])) return take_slow_path();
  const Dict& dict = *call[0].as<Dict>();
  if (is_mapping(call[1])) {
    const auto merge_entry =
        call[0].is(Tag::Counter) && dict.size > 0 ? increment_count : set_entry;
    for (const Pair& entry : call[1].as<Dict>()->pairs()) {
      if (!merge_entry(call[0], entry.key, entry.value, call.context())) return fall_back();
    }
    return Value::make_none();
  }
  const Value items = call.to_sequence(1);
  if (is_failure(items)) return fall_back();
  for (const Value& item : items.items()) {
    if (!merge_item(call[0], item, call.context())) return fall_back();
  }
  return Value::make_none();
}

// Implements Counter's + and +=. These operators drop non-positive counts, so such counts fall
// back.
template <bool InPlace>
Value add_counters(Call call) {
  if (!both_have_tag(Tag::Counter, call[0], call[1])) return take_slow_path();
  const Value sum =
      InPlace
          ? call[0]
          : Value::make_pointer(Tag::Counter, make_shallow_copy(*call[0].as<Dict>(), call.arena()));
  const auto has_positive_count = [](const Pair& entry) {
    return entry.value.is(Tag::Int) && entry.value.as_int() > 0;
  };
  if (!std::ranges::all_of(sum.as<Dict>()->pairs(), has_positive_count)) return fall_back();
  for (const Pair& entry : call[1].as<Dict>()->pairs()) {
    if (!has_positive_count(entry) ||
        !increment_count(sum, entry.key, entry.value, call.context())) {
      return fall_back();
    }
  }
  return sum;
}

Value dict_copy(Call call) {
  if (!is_mapping(call[0])) return take_slow_path();
  return Value::make_pointer(call[0].tag(), make_shallow_copy(*call[0].as<Dict>(), call.arena()));
}

const BuiltinTable kBuiltins{
    make_builtin<make_dict>("vm.dict", "").with_effects(kReturnsNewObject).with_result(Tag::Dict),
    make_builtin<make_empty_table<Tag::Counter>>("vm.counter", "")
        .with_effects(kReturnsNewObject)
        .with_result(Tag::Counter),
    make_builtin<make_empty_table<Tag::DefaultDict>>("vm.defaultdict", "")
        .with_effects(kReturnsNewObject)
        .with_result(Tag::DefaultDict),
    make_builtin<make_defaultdict>("vm.dict_with_default", "").with_effects(kReturnsNewObject),
    make_builtin<make_empty_table<Tag::Set>>("vm.set", "")
        .with_effects(kReturnsNewObject)
        .with_result(Tag::Set),
    make_builtin<dict_get>(".get", "self, key, default=, /")
        .with_lane_handler(look_up_in_lanes)
        .with_effects(kIsPure | kReturnsItem | kHashesKeys),
    make_builtin<dict_setdefault>(".setdefault", "self, key, default=, /")
        .with_effects(kMutatesFirstOperand | kHashesKeys),
    make_builtin<dict_pop>(".pop", "self, key, default=, /").with_lower_priority(),
    make_builtin<dict_clear>(".clear", "self, /").with_lower_priority(),
    make_builtin<dict_update>(".update", "self, other, /")
        .with_effects(kMutatesFirstOperand | kHashesKeys),
    make_builtin<update_with_item>("vm.update_with_item", "").with_effects(kMutatesFirstOperand),
    make_builtin<add_to_item>("vm.add_to_item", "")
        .with_effects(kMutatesFirstOperand | kHashesKeys),
    make_builtin<add_counters<false>>("operator.add", "a, b, /").with_lower_priority(),
    make_builtin<add_counters<true>>("operator.iadd", "a, b, /").with_lower_priority(),
    make_builtin<dict_copy>(".copy", "self, /").with_lower_priority(),
};

}  // namespace
}  // namespace mrfast::vm
