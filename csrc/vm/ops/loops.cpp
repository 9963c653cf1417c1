// Iteration and unpacking. A loop uses three registers: its source, a position, and a stamp. The
// stamp is the remaining item count of a range, or the version of a dict, which detects mutation
// during the loop.

#include "text/chars.h"
#include "vm/builtin.h"
#include "vm/execution_state.h"
#include "vm/materialization.h"

namespace mrfast::vm {
namespace {

int64_t compute_version(const Dict& dict) { return int64_t{dict.erase_count} << 32 | dict.size; }

// Operands: the iterable, then the position and stamp registers to initialize. Returns the source.
// A fourth operand indicates that the iteration order of a set is irrelevant.
Value begin_iteration(Call call) {
  const Value iterable = call[0];
  call.get_register(1) = Value::make_int(0);
  if (is_sequence(iterable) || iterable.is(Tag::Values) || is_text(iterable) ||
      iterable.is(Tag::Iterator)) {
    return iterable;
  }
  if (iterable.is(Tag::Range)) {
    call.get_register(1) = iterable.as<Value>()[0];
    call.get_register(2) = Value::make_int(static_cast<int64_t>(compute_range_size(iterable)));
    return iterable;
  }
  if (!is_mapping(iterable) && !is_set(iterable)) return call.to_sequence(0);
  const bool needs_order = is_set(iterable) && call.size() == 3;
  if (needs_order && !apply_iteration_order(iterable, call.context())) return fall_back();
  call.get_register(2) = Value::make_int(compute_version(*iterable.as<Dict>()));
  return iterable;
}

Value require_mapping(Call call) { return is_mapping(call[0]) ? call[0] : fall_back(); }

Value advance_cursor(Cursor& cursor) {
  const auto items = cursor.sequence.items();
  if (cursor.position < items.size()) return items[cursor.position++];
  cursor = {Value::make_tuple(nullptr, 0)};
  return make_missing();
}

// The fetch functions return a loop's next item, Missing after the last item, or a Failure.

Value fetch_group_value(Call call) {
  ExecutionState& state = get_state(call.context());
  if (state.is_streaming && state.memory.used_bytes() >= state.gc_threshold) [[unlikely]]
    state.collect_garbage();
  return state.read_next_value();
}

// If there is a fourth operand, it receives the entry's value.
Value fetch_dict_key(Call call) {
  const Dict& dict = *call[0].as<Dict>();
  const int64_t position = call[1].as_int();
  if (compute_version(dict) != call[2].as_int()) return fall_back();
  if (position == dict.size) return make_missing();
  call.get_register(1) = Value::make_int(position + 1);
  if (call.size() == 4) call.get_register(3) = dict.entries[position].value;
  return dict.entries[position].key;
}

[[gnu::noinline]] Value fetch_item_slow(Call call) {
  const Value source = call[0];
  if (source.is(Tag::Values)) return fetch_group_value(call);
  if (source.is(Tag::Iterator)) return advance_cursor(*source.as<Cursor>());
  if (!is_text(source)) return fetch_dict_key(call);
  const size_t position = call[1].as_int();
  if (position >= source.size()) return make_missing();
  const bool is_bytes = source.is(Tag::Bytes);
  const size_t size = is_bytes ? 1 : utf8::get_sequence_length(source.data()[position]);
  call.get_register(1) = Value::make_int(static_cast<int64_t>(position + size));
  if (is_bytes) return Value::make_int(static_cast<uint8_t>(source.data()[position]));
  return Value::make_str({source.data() + position, size}, size == 1);
}

Value fetch_item(Call call) {
  const Value source = call[0];
  const uint64_t position = call[1].as_int();
  if (is_sequence(source)) [[likely]] {
    const auto items = source.items();
    if (position >= items.size()) return make_missing();
    call.get_register(1) = Value::make_int(static_cast<int64_t>(position + 1));
    return items[position];
  }
  if (!source.is(Tag::Range)) return fetch_item_slow(call);
  const uint64_t remaining = call[2].as_int();
  if (remaining == 0) return make_missing();
  call.get_register(1) =
      Value::make_int(static_cast<int64_t>(position + source.as<Value>()[2].as_int()));
  call.get_register(2) = Value::make_int(static_cast<int64_t>(remaining - 1));
  return Value::make_int(static_cast<int64_t>(position));
}

// Fetches the next tuple of `zip(*rows)`.
Value fetch_column(Call call) {
  const auto rows = call[0].items();
  const size_t position = call[1].as_int();
  if (!std::ranges::all_of(rows, is_sequence)) return fall_back();
  auto* column = call.arena().allocate<Value>(rows.size());
  for (size_t row = 0; row < rows.size(); ++row) {
    if (position >= rows[row].items().size()) return make_missing();
    column[row] = rows[row].items()[position];
  }
  call.get_register(1) = Value::make_int(static_cast<int64_t>(position + 1));
  return rows.empty() ? make_missing() : Value::make_tuple(column, rows.size());
}

const Instruction* branch_on_item(bool has_item, const Instruction* instruction, Context& context) {
  if (has_item == instruction->jump_when) return dispatch_target(instruction, context);
  return dispatch_next(instruction, context);
}

template <Value (*Fetch)(Call)>
[[gnu::flatten]] const Instruction* step_loop(const Instruction* instruction, Context& context) {
  const Value item = Fetch(Call(instruction, context));
  if (is_missing_or_failure(item.tag())) [[unlikely]] {
    if (is_failure(item)) return context.handle_failure(instruction, get_failure(item));
    return branch_on_item(false, instruction, context);
  }
  *instruction->out = item;
  return branch_on_item(true, instruction, context);
}

[[gnu::noinline]] const char* decode_field(const char* cursor, Value& field,
                                           ExecutionState& state) {
  cursor = decode_value(cursor, state.window_end, field, state.memory, 1);
  if (state.is_streaming) detach_strings(field, state.memory);
  return cursor;
}

// Implements `for a, b in values` without allocating a tuple. Operands: the targets.
const Instruction* fetch_fields(const Instruction* instruction, Context& context) {
  ExecutionState& state = get_state(context);
  const char* cursor = state.unread;
  if (state.is_streaming &&
      (cursor == state.window_end || state.memory.used_bytes() >= state.gc_threshold)) {
    return instruction->slow_path;
  }
  if (cursor == state.window_end) return branch_on_item(false, instruction, context);
  if ((cursor[0] != wire::kTuple && cursor[0] != wire::kList) ||
      cursor[1] != static_cast<int64_t>(instruction->operand_count)) {
    return instruction->slow_path;
  }
  cursor += 2;
  for (Value* field : std::span(instruction->operands, instruction->operand_count)) {
    if (wire::is_int(cursor)) {
      int64_t number = 0;
      cursor = wire::get_int(cursor, number);
      *field = Value::make_int(number);
    } else if (*cursor == wire::kFloat) {
      *field = Value::make_float(load<double>(cursor + 1));
      cursor += wire::kMaxNumberBytes;
    } else {
      cursor = decode_field(cursor, *field, state);
    }
    if (cursor > state.window_end) [[unlikely]]
      throw CorruptDataError("");
  }
  state.unread = cursor;
  return branch_on_item(true, instruction, context);
}

Value builtin_iter(Call call) {
  if (call[0].is(Tag::Iterator) || call[0].is(Tag::Values)) return call[0];
  // An iterator over a mutable dict or set would have to detect mutations.
  const bool is_table = is_mapping(call[0]) || is_set(call[0]);
  if (is_table && (!call[0].is_frozen() || is_persistent(call[0]))) return fall_back();
  const Value sequence = call.to_sequence(0);
  return is_failure(sequence) ? sequence : make_iterator(sequence, call.arena());
}

Value builtin_next(Call call) {
  if (!call[0].is(Tag::Iterator) && !call[0].is(Tag::Values)) return fall_back();
  const Value item =
      call[0].is(Tag::Values) ? fetch_group_value(call) : advance_cursor(*call[0].as<Cursor>());
  if (!item.is(Tag::Missing)) return item;
  return call.has_argument(1) ? call[1] : make_failure(Failure::StopIteration);
}

// Returns a re-iterable form of the argument: an iterator is exhausted into a list.
template <Retention kRetention>
Value materialize_argument(Call call) {
  if (!call[0].is(Tag::Iterator) && !call[0].is(Tag::Values)) return call[0];
  return materialize_iterable(call[0], call.context(), kRetention);
}

// Operands: the iterable, then the targets.
Value unpack_sequence(Call call) {
  const Value sequence = call.to_sequence(0);
  if (is_failure(sequence)) return sequence;
  const auto items = sequence.items();
  if (items.size() != call.size() - 1) {
    // Python does not consume the excess items of an iterator.
    const bool is_exhausted = call[0].is(Tag::Iterator) || call[0].is(Tag::Values);
    return is_exhausted && items.size() > call.size() ? fall_back()
                                                      : make_failure(Failure::ValueError);
  }
  for (size_t index = 0; index < items.size(); ++index) call.get_register(index + 1) = items[index];
  return Value::make_none();
}

// Operands: the iterable, the index of the starred target, then the targets.
Value unpack_starred(Call call) {
  const Value sequence = materialize_iterable(call[0], call.context());
  if (is_failure(sequence)) return sequence;
  const auto items = sequence.items();
  const size_t star_index = call[1].as_int();
  const size_t unstarred_count = call.size() - 3;
  if (items.size() < unstarred_count) return make_failure(Failure::ValueError);
  const size_t starred_count = items.size() - unstarred_count;
  for (size_t index = 0; index <= unstarred_count; ++index) {
    call.get_register(index + 2) =
        index == star_index ? Value::make_container(make_shallow_copy(
                                  items.subspan(star_index, starred_count), call.arena()))
                            : items[index < star_index ? index : index + starred_count - 1];
  }
  return Value::make_none();
}

const BuiltinTable kBuiltins{
    make_builtin<begin_iteration>("vm.iterate", "").with_outputs(1),
    make_builtin<require_mapping>("vm.require_mapping", ""),
    make_instruction("vm.next", step_loop<fetch_item>)
        .with_outputs(1)
        .with_effects(kReadsOutputs | kMovesObjects),
    make_instruction("vm.next_entry", step_loop<fetch_dict_key>)
        .with_outputs(1)
        .with_effects(kReadsOutputs),
    make_instruction("vm.next_value", step_loop<fetch_group_value>).with_effects(kMovesObjects),
    make_instruction("vm.next_column", step_loop<fetch_column>)
        .with_outputs(1)
        .with_effects(kReadsOutputs),
    make_instruction("vm.next_fields", fetch_fields).with_outputs(0),
    make_builtin<builtin_iter>("iter", "iterable, /"),
    make_builtin<builtin_next>("next", "iterator, default=, /").with_effects(kMovesObjects),
    make_builtin<materialize_argument<Retention::None>>("vm.materialize_temporary", ""),
    make_builtin<materialize_argument<Retention::Distinct>>("vm.materialize_distinct", ""),
    make_builtin<materialize_argument<Retention::All>>("vm.materialize_all", ""),
    make_builtin<unpack_sequence>("vm.unpack", "").with_outputs(1),
    make_builtin<unpack_starred>("vm.unpack_starred", "").with_outputs(2),
};

}  // namespace
}  // namespace mrfast::vm
