// Builds a List whose size is not known in advance. Other code may allocate from the arena
// meanwhile.
#pragma once

#include "base/arena.h"

namespace mrfast {

class ListBuilder {
 public:
  explicit ListBuilder(Arena& arena)
      : arena_(arena),
        first_(arena.allocate<Value>(kInitialCapacity)),
        next_(first_),
        end_(first_ + kInitialCapacity) {}

  // Reserves capacity for `count` calls of push_reserved_item(). `count` is at most
  // kInitialCapacity.
  void reserve(size_t count) {
    if (count <= static_cast<size_t>(end_ - next_)) [[likely]]
      return;
    const size_t capacity = 2 * (end_ - first_);
    auto* items = arena_.allocate<Value>(capacity);
    next_ = std::copy(first_, next_, items);
    first_ = items;
    end_ = items + capacity;
  }
  void push_reserved_item(Value item) { *next_++ = item; }
  void push(Value item) {
    reserve(1);
    push_reserved_item(item);
  }

  List* finish_list() {
    arena_.trim_if_last(end_, next_);
    const auto size = static_cast<uint32_t>(next_ - first_);
    return new (arena_.allocate<List>(1)) List{first_, size, size};
  }

 private:
  // This capacity is enough for the fields or words of most lines. finish_list() returns unused
  // capacity to the arena.
  static constexpr size_t kInitialCapacity = 64;

  Arena& arena_;
  Value* first_;
  Value* next_;
  Value* end_;
};

}  // namespace mrfast
