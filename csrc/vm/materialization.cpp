#include "vm/materialization.h"

#include <bit>
#include <utility>
#include <vector>

#include "base/pages.h"
#include "vm/execution_state.h"

namespace mrfast::vm {
namespace {

// The memory allowed per value: for the growing list, for sorting it, and for one derived value per
// item. Only about half of that memory is ever touched. docs/limits.md documents this number.
constexpr size_t kBytesPerValue = 192;

// Estimates the number of distinct `items`. The result is a lower bound, at most 6% too low if all
// items are distinct.
size_t count_distinct(std::span<const Value> items) {
  std::vector<bool> seen(std::bit_ceil(8 * items.size()));
  size_t count = 0;
  for (const Value& item : items) {
    auto bit = seen[hash_key(item).value_or(0) & (seen.size() - 1)];
    count += bit ? 0 : 1;
    bit = true;
  }
  return count;
}

// Raises the arena's limit as a list of retained values grows.
class LimitExtender {
 public:
  LimitExtender(ExecutionState& state, Retention retention)
      : state_(state), retention_(retention) {}

  // `text_bytes` is the size of the data that `items` point to.
  void extend_limit(std::span<const Value> items, size_t text_bytes) {
    const size_t max_bytes = (items.size() * kBytesPerValue) + (2 * text_bytes);
    if (retention_ == Retention::None || max_bytes < state_.memory_limit / 2) return;
    const size_t retained_count =
        retention_ == Retention::All ? items.size() : count_distinct(items);
    const size_t bytes = std::max(granted_bytes_, max_bytes / items.size() * retained_count);
    state_.memory.raise_limit(bytes - std::exchange(granted_bytes_, bytes));
  }

 private:
  ExecutionState& state_;
  Retention retention_;
  size_t granted_bytes_ = 0;
};

}  // namespace

Value append_group_values(List& list, Retention retention, Context& context) {
  ExecutionState& state = get_state(context);
  LimitExtender extender(state, retention);
  const size_t initial_size = list.size;
  // The bytes that the new items do not reference.
  size_t unrelated_bytes = state.memory.used_bytes();
  const auto extend_limit = [&] {
    if (!state.is_streaming || list.size == initial_size) return;
    extender.extend_limit({list.items + initial_size, list.items + list.size},
                          state.memory.used_bytes() - unrelated_bytes);
  };
  for (Value value = state.read_next_value(); !value.is(Tag::Missing);
       value = state.read_next_value()) {
    if (is_failure(value)) return value;
    if (list.size == list.capacity) [[unlikely]] {
      extend_limit();
      const size_t used_before = state.memory.used_bytes();
      Value* old_items = list.items;
      reserve_items(list, 1, state.memory);
      // No other value references the old array, so its pages can be released.
      if (initial_size == 0 && old_items != list.items) {
        release_pages(old_items, list.size * sizeof(Value));
      }
      unrelated_bytes += state.memory.used_bytes() - used_before;
    }
    list.items[list.size++] = value;
  }
  extend_limit();
  return Value::make_none();
}

Value materialize_group_values(Retention retention, Context& context) {
  List* list = make_empty_list(*context.arena);
  const Value status = append_group_values(*list, retention, context);
  return is_failure(status) ? status : Value::make_container(list);
}

}  // namespace mrfast::vm
