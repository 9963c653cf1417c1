#include "vm/execution_state.h"

#include <unordered_map>

#include "base/limits.h"
#include "vm/objects/containers.h"

namespace mrfast::vm {
namespace {

// A copying garbage collector. Mutable containers keep their identity; strings and tuples are
// copied once per reference.
class GarbageCollector {
 public:
  explicit GarbageCollector(Arena& target) : target_(&target) {}

  // Returns the copy of `value` in the target arena. Throws ArenaFull if `value` cannot be copied.
  Value move_value(Value value, int depth = 0) {
    if (value.is_frozen()) return value;
    if (depth > kMaxNesting) throw ArenaFull();
    if (is_mapping(value) || is_set(value)) return move_dict(value, depth);
    switch (value.tag()) {
      case Tag::Str:
      case Tag::Bytes:
      case Tag::WideInt:
      case Tag::Opaque:
        return value.with_data(target_->copy_string(value.text()).data());
      case Tag::Tuple:
      case Tag::Range: {
        auto* items = target_->allocate<Value>(value.size());
        move_items({value.as<const Value>(), value.size()}, items, depth);
        return Value::make_pointer(value.tag(), items, value.size());
      }
      case Tag::List:
        return move_list(value, depth);
      case Tag::Iterator:
        return move_cursor(value, depth);
      case Tag::Object:
        objects_.push_back(value);
        return value;
      case Tag::Match:
        throw ArenaFull();
      default:
        return value;
    }
  }

  std::span<const Value> objects() const { return objects_; }

 private:
  void move_items(std::span<const Value> items, Value* out, int depth) {
    for (const Value& item : items) *out++ = move_value(item, depth + 1);
  }

  Value move_list(Value value, int depth) {
    const auto [forwarding, is_new] = forwarding_table_.try_emplace(value.data());
    if (!is_new) return forwarding->second;
    List* list = target_->allocate_list(value.items().size());
    forwarding->second = Value::make_container(list);
    move_items(value.items(), list->items, depth);
    return Value::make_container(list);
  }

  Value move_dict(Value value, int depth) {
    const auto [forwarding, is_new] = forwarding_table_.try_emplace(value.data());
    if (!is_new) return forwarding->second;
    Dict* dict = make_shallow_copy(*value.as<Dict>(), *target_);
    dict->erase_count = value.as<Dict>()->erase_count;
    const Value copy = forwarding->second = Value::make_pointer(value.tag(), dict);
    for (Pair& entry : std::span(dict->entries, dict->size)) {
      entry = {move_value(entry.key, depth + 1), move_value(entry.value, depth + 1)};
    }
    return copy;
  }

  Value move_cursor(Value value, int depth) {
    const auto [forwarding, is_new] = forwarding_table_.try_emplace(value.data());
    if (!is_new) return forwarding->second;
    const Value copy = forwarding->second = make_iterator(Value::make_none(), *target_);
    const Cursor& cursor = *value.as<Cursor>();
    *copy.as<Cursor>() = {move_value(cursor.sequence, depth + 1), cursor.position};
    return copy;
  }

  Arena* target_;
  std::unordered_map<const void*, Value> forwarding_table_;
  std::vector<Value> objects_;
};

void reject_if_oversized(Value value) {
  if (is_sequence(value)) {
    std::ranges::for_each(value.items(), reject_if_oversized);
  } else if (value.is(Tag::Dict)) {
    reject_oversized_strings(value.as<Dict>()->pairs());
  } else if (has_byte_payload(value.tag()) && value.size() > kMaxPairBytes) {
    throw RecordError(kPairTooLarge);
  }
}

}  // namespace

void reject_oversized_strings(std::span<const Pair> pairs) {
  for (const Pair& pair : pairs) {
    reject_if_oversized(pair.key);
    reject_if_oversized(pair.value);
  }
}

Value ExecutionState::read_next_value_slow() {
  if (unread == window_end) {
    if (!is_streaming) return make_missing();
    const std::string_view window = groups->read_window();
    unread = window.data();
    window_end = unread + window.size();
    if (window.empty()) return make_missing();
    python->report_progress();
  }
  Value value;
  unread = decode_value(unread, window_end, value, memory);
  if (is_streaming) detach_strings(value, memory);
  return needs_deserialization(value.tag()) ? copy_argument(value) : value;
}

Value ExecutionState::copy_argument(Value input) {
  if (needs_deserialization(input.tag())) {
    return enter_cpython().unpickle_value(input, memory);
  }
  const auto copy_item = [this](Value& item) {
    if (is_container(item.tag())) item = copy_argument(item);
  };
  if (is_sequence(input)) {
    List* list = make_shallow_copy(input.items(), memory);
    std::for_each_n(list->items, list->size, copy_item);
    return input.is(Tag::List) ? Value::make_container(list)
                               : Value::make_tuple(list->items, list->size);
  }
  if (!is_mapping(input)) return input;
  Dict* dict = make_shallow_copy(*input.as<Dict>(), memory);
  for (Pair& entry : std::span(dict->entries, dict->size)) copy_item(entry.value);
  return Value::make_pointer(input.tag(), dict);
}

void ExecutionState::collect_garbage() {
  if (state_store != nullptr &&
      state_store->has_uncommitted_changes()) {  // the undo log points into this arena
    gc_threshold = SIZE_MAX;
    return;
  }
  flush_pairs();
  Arena new_arena(memory_limit);
  GarbageCollector collector(new_arena);
  for (Value& variable : variables) variable = collector.move_value(variable);
  python->release_objects(collector.objects());
  memory = std::move(new_arena);
  invalidate_address_caches();
  // The next collection follows allocations of three times the live size, which amortizes its cost.
  gc_threshold = std::max(gc_threshold, 4 * memory.used_bytes());
}

}  // namespace mrfast::vm
