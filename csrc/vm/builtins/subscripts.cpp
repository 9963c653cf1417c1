// Builtins for len(), and for getting, setting and deleting items and slices.

#include "vm/builtin.h"
#include "vm/execution_state.h"
#include "vm/objects/compare.h"

namespace mrfast::vm {
namespace {

Value builtin_len(Call call) {
  const Value value = call[0];
  size_t size = 0;
  if (value.is(Tag::Str)) {
    size = get_state(call.context()).code_points.get_length(value);
  } else if (is_sequence(value)) {
    size = value.items().size();
  } else if (is_mapping(value) || is_set(value)) {
    size = value.as<Dict>()->size;
  } else if (value.is(Tag::Bytes)) {
    size = value.size();
  } else {
    return take_slow_path();
  }
  return Value::make_int(static_cast<int64_t>(size));
}

// Resolves a negative `index`. The result is `size` or more if `index` is out of range.
size_t normalize_index(Value index, size_t size) {
  return static_cast<size_t>(index.as_int()) + (index.as_int() < 0 ? size : 0);
}

Value get_character(Value text, Value index, ExecutionState& state) {
  if (text.is_ascii() || text.is(Tag::Bytes)) {
    const size_t position = normalize_index(index, text.size());
    if (position >= text.size()) return make_failure(Failure::IndexError);
    if (text.is(Tag::Bytes)) return Value::make_int(static_cast<uint8_t>(text.data()[position]));
    return text.with_text(text.data() + position, 1);
  }
  const auto offsets = state.code_points.get_offsets(text);
  const size_t position = normalize_index(index, offsets.size() - 1);
  if (position >= offsets.size() - 1) return make_failure(Failure::IndexError);
  const size_t size = offsets[position + 1] - offsets[position];
  return Value::make_str({text.data() + offsets[position], size}, size == 1);
}

Value make_default_value(uint8_t factory, ExecutionState& state) {
  Arena& arena = state.memory;
  switch (factory) {
    case kIntFactory:
      return Value::make_int(0);
    case kFloatFactory:
      return Value::make_float(0);
    case kStrFactory:
      return Value::make_str(arena.copy_string(""), true);
    case kListFactory:
      return Value::make_container(make_empty_list(arena));
    case kSetFactory:
      return Value::make_pointer(Tag::Set, make_empty_dict(arena));
    case kDictFactory:
      return Value::make_container(make_empty_dict(arena));
    case kCounterFactory:
      return Value::make_pointer(Tag::Counter, make_empty_dict(arena));
    case kOtherFactory:
      return fall_back();
    default:
      return state.copy_argument(state.default_values[factory]);
  }
}

// Implements `mapping[key]` for a defaultdict.
Value get_or_insert_default(Call call) {
  Pair* entry = get_writable_entry(call[0], call[1], call.context());
  if (entry == nullptr) return fall_back();
  if (entry->value.is(Tag::Missing)) {
    entry->value = make_default_value(call[0].as<Dict>()->subtype, get_state(call.context()));
  }
  return entry->value;
}

[[gnu::noinline]] Value get_item_slow(Call call) {
  const Value container = call[0];
  const Value key = call[1];
  Arena& arena = call.arena();
  if (container.is(Tag::DefaultDict) && !container.is_frozen()) return get_or_insert_default(call);

  if (is_mapping(container)) {
    const LookupResult lookup = find_entry(*container.as<Dict>(), key, arena);
    if (lookup.entry != nullptr) return lookup.entry->value;
    if (container.is(Tag::DefaultDict)) return get_or_insert_default(call);
    if (!lookup.is_conclusive) return take_slow_path();
    return container.is(Tag::Dict) ? make_failure(Failure::KeyError) : Value::make_int(0);
  }
  if (is_text(container) && key.is(Tag::Int)) {
    return get_character(container, key, get_state(call.context()));
  }
  return is_none_or_number(container.tag()) ? make_failure(Failure::TypeError) : take_slow_path();
}

template <Value (*SlowPath)(Call)>
Value get_item(Call call) {
  if (!is_sequence(call[0]) || !call[1].is(Tag::Int)) return SlowPath(call);
  const auto items = call[0].items();
  const size_t position = normalize_index(call[1], items.size());
  return position < items.size() ? items[position] : make_failure(Failure::IndexError);
}

Value set_item(Call call) {
  const Value container = call[0];
  if (is_mapping(container)) {
    Pair* entry = get_writable_entry(container, call[1], call.context());
    if (entry == nullptr) return fall_back();
    entry->value = call[2];
    return Value::make_none();
  }
  if (!container.is(Tag::List) || !is_integer(call[1])) return fall_back();
  const List& list = *container.as<List>();
  const size_t position = normalize_index(call[1], list.size);
  if (position >= list.size) return make_failure(Failure::IndexError);
  if (container.is_frozen()) {
    return set_persistent_item(container, position, call[2], call.context()) ? Value::make_none()
                                                                             : fall_back();
  }
  list.items[position] = call[2];
  return Value::make_none();
}

Value delete_item(Call call) {
  const Value container = call[0];
  const bool is_list = container.is(Tag::List) && is_integer(call[1]);
  if (!is_list && !is_mapping(container)) return fall_back();
  if (!prepare_mutation(container, Mutation::Shift, call.context())) return fall_back();
  if (is_list) {
    List& list = *container.as<List>();
    const size_t position = normalize_index(call[1], list.size);
    if (position >= list.size) return make_failure(Failure::IndexError);
    erase_element(list, position);
    return Value::make_none();
  }

  const LookupResult lookup = find_entry(*container.as<Dict>(), call[1], call.arena());
  if (!lookup.is_conclusive) return fall_back();
  if (lookup.entry == nullptr) {
    return container.is(Tag::Counter) ? Value::make_none() : make_failure(Failure::KeyError);
  }
  return erase_element(*container.as<Dict>(), lookup.entry) ? Value::make_none() : fall_back();
}

struct Slice {
  int64_t start;
  int64_t step;
  size_t count;

  size_t operator[](size_t index) const { return start + (static_cast<int64_t>(index) * step); }
};

// `lower_bound` is -1 for a negative step, and 0 otherwise.
[[gnu::always_inline]] inline int64_t clamp_bound(Value index, int64_t size, int64_t lower_bound,
                                                  bool defaults_to_front) {
  if (index.is(Tag::None)) return defaults_to_front ? lower_bound : size + lower_bound;
  return std::clamp(index.as_int() + (index.as_int() < 0 ? size : 0), lower_bound,
                    size + lower_bound);
}

[[gnu::always_inline]] inline Slice resolve_slice(Call call, size_t length, int64_t step) {
  const auto size = static_cast<int64_t>(length);
  const int64_t lower_bound = step < 0 ? -1 : 0;
  const int64_t start = clamp_bound(call[1], size, lower_bound, step > 0);
  const int64_t span =
      (clamp_bound(call[2], size, lower_bound, step < 0) - start) * (step < 0 ? -1 : 1);
  if (span <= 0) return {0, step, 0};
  return {start, step, static_cast<size_t>(((span - 1) / std::abs(step)) + 1)};
}

[[gnu::noinline]] Value get_slice_slow(Call call) {
  const Value sequence = call[0];
  const int64_t step = call[3].is(Tag::None) ? 1 : call[3].as_int();
  if (step == 0 || step == INT64_MIN) return take_slow_path();
  if (is_sequence(sequence)) {
    const auto items = sequence.items();
    const Slice slice = resolve_slice(call, items.size(), step);
    List* list = call.arena().allocate_list(slice.count);
    for (size_t index = 0; index < slice.count; ++index) list->items[index] = items[slice[index]];
    return sequence.is(Tag::List) ? Value::make_container(list)
                                  : Value::make_tuple(list->items, list->size);
  }
  if (!sequence.is(Tag::Str)) return take_slow_path();
  const auto offsets = get_state(call.context()).code_points.get_offsets(sequence);
  if (step == 1) {
    const Slice slice = resolve_slice(call, offsets.size() - 1, 1);
    const size_t start = offsets[slice.start];
    const size_t size = offsets[slice[slice.count]] - start;
    return Value::make_str({sequence.data() + start, size}, size == slice.count);
  }
  const Slice slice = resolve_slice(call, offsets.size() - 1, step);
  char* buffer = call.arena().allocate(std::min(sequence.size(), 4 * slice.count));
  char* out = buffer;
  for (size_t index = 0; index < slice.count; ++index) {
    const size_t position = slice[index];
    std::memcpy(out, sequence.data() + offsets[position], 4);
    out += offsets[position + 1] - offsets[position];
  }
  return Value::make_str({buffer, out}, sequence.is_ascii());
}

// Operands: the sequence, then start, stop and step, each of which may be None.
template <Value (*SlowPath)(Call)>
Value get_slice(Call call) {
  if (!are_none_or_integers(call[1].tag(), call[2].tag(), call[3].tag())) return take_slow_path();
  const Value sequence = call[0];
  if ((!sequence.is_ascii() && !sequence.is(Tag::Bytes)) || !call[3].is(Tag::None)) {
    return SlowPath(call);
  }
  const Slice slice = resolve_slice(call, sequence.size(), 1);
  return sequence.with_text(sequence.data() + slice.start, slice.count);
}

// Operands: a list, the start and stop of a slice, and the sequence to assign to the slice.
Value set_slice(Call call) {
  if (!call[0].is(Tag::List) || !are_none_or_integers(call[1].tag(), call[2].tag()) ||
      !is_sequence(call[3]) || !prepare_mutation(call[0], Mutation::Replace, call.context())) {
    return fall_back();
  }
  List& list = *call[0].as<List>();
  const List* inserted = make_shallow_copy(call[3].items(), call.arena());
  if (call[0].is_frozen()) list = *make_shallow_copy(call[0].items(), call.arena());
  const int64_t size = list.size;
  const int64_t start = clamp_bound(call[1], size, 0, true);
  const int64_t stop = std::max(start, clamp_bound(call[2], size, 0, false));
  reserve_items(list, inserted->size, call.arena());
  Value* const destination = list.items + start;
  if (inserted->size > stop - start) {
    std::copy_backward(list.items + stop, list.items + size,
                       destination + inserted->size + (size - stop));
  } else if (inserted->size < stop - start) {
    std::copy(list.items + stop, list.items + size, destination + inserted->size);
  }
  std::copy_n(inserted->items, inserted->size, destination);
  list.size = size - (stop - start) + inserted->size;
  return Value::make_none();
}

const BuiltinTable kBuiltins{
    make_vectorized<builtin_len>("len", "value, /")
        .with_effects(kIsPure | kReturnsNewObject | kReturnsInt)
        .with_result(Tag::Int),
    make_vectorized<get_item<get_item_slow>, get_item<always_take_slow_path>>("operator.getitem",
                                                                              "a, b, /")
        .with_effects(kReturnsItem | kInsertsDefault | kHashesKeys),
    make_vectorized<get_slice<get_slice_slow>, get_slice<always_take_slow_path>>("vm.slice", ""),
    make_builtin<set_item>("vm.set_item", "").with_effects(kMutatesFirstOperand),
    make_builtin<set_slice>("vm.set_slice", "").with_effects(kMutatesFirstOperand),
    make_builtin<delete_item>("vm.delete_item", "").with_effects(kMutatesFirstOperand),
};

}  // namespace
}  // namespace mrfast::vm
