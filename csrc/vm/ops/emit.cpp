// Instructions that emit pairs. A pair is buffered until its batch is flushed, so it must not
// reference memory that can change before then: a list, a dict or, in a reducer, the text of an
// earlier group.

#include <array>

#include "base/limits.h"
#include "vm/builtin.h"
#include "vm/execution_state.h"
#include "vm/objects/compare.h"

namespace mrfast::vm {
namespace {

// Returns whether `value` can be buffered without a copy.
template <bool InReducer>
bool is_safe_to_buffer(Value value) {
  return (InReducer ? is_none_or_number(value.tag()) : is_primitive(value.tag())) ||
         value.is(Tag::Decimal);
}

// Returns a copy of `value` that uses only the tags that sinks support, or a Failure.
Value copy_for_output(Value value, ExecutionState& state, int depth = 0) {
  if (has_byte_payload(value.tag())) {
    if (state.groups == nullptr) return value;
    char* buffer = state.memory.allocate(value.size());
    copy_padded(buffer, value.data(), value.size());
    return value.with_data(buffer);
  }
  if (is_primitive(value.tag()) || is_unboxed_extended_type(value.tag())) return value;
  if (depth >= kMaxNesting) return fall_back();
  if (is_sequence(value)) {
    const auto items = value.items();
    if (value.is(Tag::Tuple) && state.groups == nullptr &&
        std::ranges::all_of(items, is_safe_to_buffer<false>)) {
      return value;
    }
    auto* copy = state.memory.allocate<Value>(items.size());
    for (size_t index = 0; index < items.size(); ++index) {
      copy[index] = is_safe_to_buffer<true>(items[index])
                        ? items[index]
                        : copy_for_output(items[index], state, depth + 1);
      if (is_failure(copy[index])) return fall_back();
    }
    if (value.is(Tag::Tuple)) return Value::make_tuple(copy, items.size());
    const auto size = static_cast<uint32_t>(items.size());
    return Value::make_container(new (state.memory.allocate<List>(1)) List{copy, size, size});
  }
  if (!value.is(Tag::Dict)) return state.enter_cpython().pickle_value(value, state.memory);
  Dict* dict = make_shallow_copy(*value.as<Dict>(), state.memory);
  for (Pair& entry : std::span(dict->entries, dict->size)) {
    entry = {copy_for_output(entry.key, state, depth + 1),
             copy_for_output(entry.value, state, depth + 1)};
    if (is_failure(entry.key) || is_failure(entry.value)) return fall_back();
  }
  return Value::make_container(dict);
}

void push_pair(ExecutionState& state, Value key, Value value) {
  Pair* pair = state.next_pair++;
  pair->key = key;
  pair->value = value;
}

[[gnu::noinline]] const Instruction* emit_slow(const Instruction* instruction,
                                               ExecutionState& state, Value key, Value value) {
  key = copy_for_output(key, state);
  value = copy_for_output(value, state);
  if (is_failure(key) || is_failure(value) || (state.check_keys && !is_native_key(key)) ||
      (state.check_values && !is_native_key(value))) {
    return nullptr;
  }
  if (state.next_pair == state.capacity_end) state.ensure_pair_capacity();
  push_pair(state, key, value);
  return instruction + 1;
}

// Operands: the key and the value.
template <bool InReducer>
const Instruction* emit_pair(const Instruction* instruction, Context& context) {
  ExecutionState& state = get_state(context);
  const Value key = *instruction->operands[0];
  const Value value = *instruction->operands[1];
  if (!is_safe_to_buffer<InReducer>(key) || !is_safe_to_buffer<InReducer>(value) ||
      state.next_pair == state.capacity_end) {
    return emit_slow(instruction, state, key, value);
  }
  push_pair(state, key, value);
  return dispatch_next(instruction, context);
}

// Pairs must stay in order, so every lane from the first lane that needs a copy is left unhandled.
LaneResult emit_in_lanes(const Instruction* instruction, LaneMask lanes, Context& context) {
  static_assert(kBatchPairs + kLaneCount <= kInitialPairCapacity);
  ExecutionState& state = get_state(context);
  const Value* keys = instruction->operands[0];
  const Value* values = instruction->operands[1];
  for (; lanes != 0; lanes &= lanes - 1) {
    const size_t lane = simd::find_first_bit(lanes);
    if (!is_safe_to_buffer<false>(keys[lane]) || !is_safe_to_buffer<false>(values[lane])) break;
    push_pair(state, keys[lane], values[lane]);
  }
  return {.unhandled = lanes};
}

// Implements a mapper's `yield key, (a, b)`. Operands: the key, then the Size items.
template <size_t Size>
Value emit_tuple(Call call) {
  ExecutionState& state = get_state(call.context());
  std::array<Value, Size + 1> operands;
  TagAccumulator tags;
#pragma GCC unroll 8
  for (size_t index = 0; index <= Size; ++index) {
    operands[index] = call[index];
    tags.add_tag(operands[index].tag());
  }
  if (!tags.are_all_primitive() || !state.memory.has_capacity(Size * sizeof(Value)) ||
      state.next_pair == state.capacity_end) [[unlikely]]
    return take_slow_path();
  auto* items = state.memory.allocate<Value>(Size);
  push_pair(state, operands[0], Value::make_tuple(items, Size));
#pragma GCC unroll 8
  for (size_t index = 0; index < Size; ++index) items[index] = operands[index + 1];
  return Value::make_none();
}

// Runs a mapper's entire `for key in keys: yield key, value` and jumps to `target`, or else falls
// through with no effect. Operands: the keys and the value; `out` is the loop variable.
const Instruction* emit_each(const Instruction* instruction, Context& context) {
  ExecutionState& state = get_state(context);
  const Value value = *instruction->operands[1];
  if (!is_sequence(*instruction->operands[0]) || !is_safe_to_buffer<false>(value)) {
    return dispatch_next(instruction, context);
  }
  const auto keys = instruction->operands[0]->items();
  Pair* pair = state.next_pair;
  if (std::ssize(keys) > state.capacity_end - pair) return dispatch_next(instruction, context);
  for (const Value& key : keys) {
    if (!is_safe_to_buffer<false>(key)) [[unlikely]]
      return dispatch_next(instruction, context);
    pair->key = key;
    pair->value = value;
    ++pair;
  }
  state.next_pair = pair;
  if (!keys.empty()) *instruction->out = keys.back();
  return dispatch_target(instruction, context);
}

// Operands: a yielded value, then the destination registers for its key and value.
Value split_pair(Call call) {
  if (!is_sequence(call[0]) || call[0].items().size() != 2) return fall_back();
  const auto items = call[0].items();
  call.get_register(1) = items[0];
  call.get_register(2) = items[1];
  return Value::make_none();
}

const BuiltinTable kBuiltins{
    make_instruction("vm.emit", emit_pair<false>)
        .with_lane_handler(emit_in_lanes)
        .with_effects(kEmits),
    make_instruction("vm.emit_copy", emit_pair<true>).with_effects(kEmits),
    make_vectorized<emit_tuple<2>>("vm.emit_tuple2", "").with_effects(kEmits),
    make_vectorized<emit_tuple<3>>("vm.emit_tuple3", "").with_effects(kEmits),
    make_vectorized<emit_tuple<4>>("vm.emit_tuple4", "").with_effects(kEmits),
    make_instruction("vm.emit_each", emit_each).with_effects(kEmits),
    make_builtin<split_pair>("vm.split_pair", "").with_outputs(1),
};

}  // namespace
}  // namespace mrfast::vm
