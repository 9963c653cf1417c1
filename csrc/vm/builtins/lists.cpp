// Builtins for lists, tuples and ranges.

#include "vm/builtin.h"
#include "vm/materialization.h"
#include "vm/objects/compare.h"
#include "vm/state_store.h"

namespace mrfast::vm {
namespace {

Value* copy_operands(Call call, Value* items) {
  for (size_t index = 0; index < call.size(); ++index) items[index] = call[index];
  return items;
}

Value make_tuple(Call call) {
  return Value::make_tuple(copy_operands(call, call.arena().allocate<Value>(call.size())),
                           call.size());
}

Value make_list(Call call) {
  List* list = call.arena().allocate_list(call.size());
  copy_operands(call, list->items);
  return Value::make_container(list);
}

template <Tag Type>
Value convert_sequence(Call call) {
  const Value items = call.has_argument(0) ? materialize_iterable(call[0], call.context())
                                           : Value::make_tuple(nullptr, 0);
  if (is_failure(items)) return items;
  const bool is_new = call.has_argument(0) && !is_sequence(call[0]);
  List* list = is_new ? items.as<List>() : make_shallow_copy(items.items(), call.arena());
  return Type == Tag::List ? Value::make_container(list)
                           : Value::make_tuple(list->items, list->size);
}

Value make_range(Call call) {
  auto* fields = call.arena().allocate<Value>(3);
  fields[0] = call.has_argument(1) ? call[0] : Value::make_int(0);
  fields[1] = call.has_argument(1) ? call[1] : call[0];
  fields[2] = call.has_argument(2) ? call[2] : Value::make_int(1);
  const bool are_ints = both_have_tag(Tag::Int, fields[0], fields[1]) && fields[2].is(Tag::Int);
  return are_ints && fields[2].as_int() != 0 ? Value::make_pointer(Tag::Range, fields, 3)
                                             : take_slow_path();
}

// Calls the mutating `Method` after checking that argument 0 is a mutable list.
template <Value (*Method)(List&, Call), Mutation kMutation = Mutation::Append>
Value call_mutator(Call call) {
  if (!call[0].is(Tag::List) || !prepare_mutation(call[0], kMutation, call.context())) {
    return take_slow_path();
  }
  return Method(*call[0].as<List>(), call);
}

Value list_append(List& list, Call call) {
  append_to_list(list, call[1], call.arena());
  return Value::make_none();
}

// Appends an item of a generator that is being unpacked. Operands: the list, the item, and the
// number of targets.
Value append_target(List& list, Call call) {
  return list.size == call[2].as_int() ? make_failure(Failure::ValueError)
                                       : list_append(list, call);
}

Value list_extend(List& list, Call call) {
  return extend_from_iterable(list, call[1], call.context());
}

Value list_iadd(List& list, Call call) {
  const Value status = list_extend(list, call);
  return is_failure(status) ? status : call[0];
}

Value list_insert(List& list, Call call) {
  if (!is_integer(call[1])) return take_slow_path();
  const int64_t size = list.size;
  const int64_t position =
      std::clamp<int64_t>(call[1].as_int() + (call[1].as_int() < 0 ? size : 0), 0, size);
  append_to_list(list, call[2], call.arena());
  std::rotate(list.items + position, list.items + size, list.items + size + 1);
  return Value::make_none();
}

Value list_pop(List& list, Call call) {
  if (call.has_argument(1) && !is_integer(call[1])) return take_slow_path();
  int64_t position = call.has_argument(1) ? call[1].as_int() : -1;
  if (position < 0) position += list.size;
  if (position < 0 || position >= list.size) return make_failure(Failure::IndexError);
  const Value item = list.items[position];
  if (position == list.size - 1) {
    if (!prepare_mutation(call[0], Mutation::PopLast, call.context())) return fall_back();
    --list.size;
  } else {
    if (!prepare_mutation(call[0], Mutation::Shift, call.context())) return fall_back();
    erase_element(list, position);
  }
  return item;
}

Value sequence_index(Call call) {
  if (!is_sequence(call[0])) return take_slow_path();
  const Value position = find_item_index(call[0].items(), call[1]);
  return position.is(Tag::None) ? make_failure(Failure::ValueError) : position;
}

Value list_remove(List& list, Call call) {
  const Value position = sequence_index(call);
  if (is_failure(position)) return position;
  erase_element(list, position.as_int());
  return Value::make_none();
}

Value list_reverse(List& list, Call /*call*/) {
  std::reverse(list.items, list.items + list.size);
  return Value::make_none();
}

Value list_clear(List& list, Call /*call*/) {
  list = {};
  return Value::make_none();
}

Value sequence_count(Call call) {
  if (!is_sequence(call[0])) return take_slow_path();
  int64_t total = 0;
  for (const Value& item : call[0].items()) {
    const Tristate equality = test_item_equality(item, call[1]);
    if (equality == Tristate::Unknown) return take_slow_path();
    total += static_cast<int64_t>(equality == Tristate::True);
  }
  return Value::make_int(total);
}

Value list_copy(Call call) {
  return call[0].is(Tag::List) ? convert_sequence<Tag::List>(call) : take_slow_path();
}

// Returns the sequence that reversed() iterates. A list is not copied, because the loop must see
// its mutations.
Value to_reversible(Call call) {
  const bool is_immutable = is_text(call[0]) || call[0].is(Tag::Range);
  return is_immutable || is_sequence(call[0]) ? call.to_sequence(0) : fall_back();
}

const BuiltinTable kBuiltins{
    make_builtin<make_tuple>("vm.tuple", "").with_effects(kIsPure).with_result(Tag::Tuple),
    make_builtin<make_list>("vm.list", "")
        .with_effects(kIsPure | kReturnsNewObject)
        .with_result(Tag::List),
    make_builtin<convert_sequence<Tag::Tuple>>("tuple", "[items]=, /").with_result(Tag::Tuple),
    make_builtin<convert_sequence<Tag::List>>("list", "items=, /")
        .with_effects(kReturnsNewObject)
        .with_result(Tag::List),
    make_builtin<make_range>("range", "start, stop=, step=, /").with_result(Tag::Range),
    make_builtin<call_mutator<list_append>>(".append", "self, item, /")
        .with_effects(kMutatesFirstOperand),
    make_builtin<call_mutator<append_target>>("vm.append_target", "")
        .with_effects(kMutatesFirstOperand),
    make_builtin<call_mutator<list_extend>>(".extend", "self, items, /")
        .with_effects(kMutatesFirstOperand),
    make_builtin<call_mutator<list_iadd>>("operator.iadd", "a, b, /").with_lower_priority(),
    make_builtin<call_mutator<list_insert, Mutation::Shift>>(".insert", "self, index, item, /")
        .with_effects(kMutatesFirstOperand),
    make_builtin<call_mutator<list_pop>>(".pop", "self, index=, /")
        .with_effects(kMutatesFirstOperand),
    make_builtin<call_mutator<list_remove, Mutation::Shift>>(".remove", "self, item, /")
        .with_effects(kMutatesFirstOperand),
    make_builtin<call_mutator<list_reverse, Mutation::Shift>>(".reverse", "self, /")
        .with_effects(kMutatesFirstOperand),
    make_builtin<call_mutator<list_clear, Mutation::Replace>>(".clear", "self, /")
        .with_effects(kMutatesFirstOperand),
    make_builtin<sequence_index>(".index", "self, item, /").with_lower_priority(),
    make_builtin<sequence_count>(".count", "self, item, /").with_lower_priority(),
    make_builtin<list_copy>(".copy", "self, /"),
    make_builtin<to_reversible>("vm.to_reversible", ""),
};

}  // namespace
}  // namespace mrfast::vm
