#include "vm/objects/containers.h"

#include "vm/execution_state.h"
#include "vm/materialization.h"

namespace mrfast::vm {
namespace {

Value list_characters(Value text, ExecutionState& state) {
  List* list = state.memory.allocate_list(state.code_points.get_length(text));
  const char* cursor = text.data();
  for (Value& item : std::span(list->items, list->size)) {
    const size_t size = utf8::get_sequence_length(*cursor);
    item = Value::make_str({cursor, size}, size == 1);
    cursor += size;
  }
  return Value::make_container(list);
}

template <class MakeItem>
Value generate_list(size_t count, Arena& arena, MakeItem make_item) {
  if (count > UINT32_MAX) return fall_back();
  List* list = arena.allocate_list(count);
  for (size_t index = 0; index < count; ++index) list->items[index] = make_item(index);
  return Value::make_container(list);
}

Value drain_cursor(Cursor& cursor, Arena& arena) {
  const auto items = cursor.sequence.items();
  const auto remaining_items = items.subspan(std::min(cursor.position, items.size()));
  cursor = {Value::make_tuple(nullptr, 0)};
  return Value::make_container(make_shallow_copy(remaining_items, arena));
}

}  // namespace

void reserve_items(List& list, size_t extra_count, Arena& arena) {
  if (list.size + extra_count <= list.capacity) return;
  const size_t capacity = std::max({list.size + extra_count, 2 * size_t{list.size}, size_t{8}});
  const size_t added_capacity = capacity - list.capacity;
  if (list.items + list.capacity == arena.allocate<Value>(0) &&
      arena.has_capacity(added_capacity * sizeof(Value))) {
    arena.allocate<Value>(added_capacity);
  } else {
    auto* items = arena.allocate<Value>(capacity);
    std::copy_n(list.items, list.size, items);
    list.items = items;
  }
  list.capacity = capacity;
}

bool apply_iteration_order(Value set, Context& context) {
  Dict& dict = *set.as<Dict>();
  if (dict.subtype == kIterationOrder || dict.size <= 1) return true;
  if (dict.subtype == kUnknownOrder || set.is_frozen()) return false;
  const Value ordered = get_state(context).enter_cpython().to_list(set, *context.arena);
  if (is_failure(ordered)) return false;
  for (size_t index = 0; index < dict.size; ++index) {
    dict.entries[index].key = ordered.items()[index];
  }
  dict.slots = nullptr;
  dict.subtype = kIterationOrder;
  return true;
}

Value extend_from_iterable(List& list, Value iterable, Context& context) {
  if (iterable.is(Tag::Values)) return append_group_values(list, Retention::All, context);
  // An iterator over `list` itself would also yield the appended items.
  if (iterable.is(Tag::Iterator) && iterable.as<Cursor>()->sequence.as<List>() == &list) {
    return fall_back();
  }
  const Value sequence = as_sequence(iterable, context);
  if (is_failure(sequence)) return sequence;
  const auto items = sequence.items();
  reserve_items(list, items.size(), *context.arena);
  std::ranges::copy(items, list.items + list.size);
  list.size += items.size();
  return Value::make_none();
}

Value as_sequence_slow(Value iterable, Context& context) {
  ExecutionState& state = get_state(context);
  Arena& arena = state.memory;
  if (is_set(iterable) && !apply_iteration_order(iterable, context)) return fall_back();
  if (is_set(iterable) || is_mapping(iterable)) {
    const auto entries = iterable.as<Dict>()->pairs();
    return generate_list(entries.size(), arena, [&](size_t index) { return entries[index].key; });
  }
  switch (iterable.tag()) {
    case Tag::None:
    case Tag::Bool:
    case Tag::Int:
    case Tag::Float:
      return make_failure(Failure::TypeError);
    case Tag::Str:
      return list_characters(iterable, state);
    case Tag::Bytes:
      return generate_list(iterable.size(), arena, [&](size_t index) {
        return Value::make_int(static_cast<uint8_t>(iterable.data()[index]));
      });
    case Tag::Range:
      return generate_list(
          compute_range_size(iterable), arena, [fields = iterable.as<Value>()](uint64_t index) {
            return Value::make_int(
                static_cast<int64_t>(fields[0].as_int() + (index * fields[2].as_int())));
          });
    case Tag::Iterator:
      return drain_cursor(*iterable.as<Cursor>(), arena);
    case Tag::Values:
      return materialize_group_values(Retention::None, context);
    default:
      return state.enter_cpython().to_list(iterable, arena);
  }
}

}  // namespace mrfast::vm
