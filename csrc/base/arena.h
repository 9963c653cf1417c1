// Bump allocator for the strings and containers of Values. Allocations are not freed individually:
// reset() invalidates all of them. Not thread-safe.
#pragma once

#include <exception>
#include <memory>
#include <string_view>
#include <vector>

#include "base/bytes.h"
#include "value/value.h"

namespace mrfast {

class ArenaFull : public std::exception {};

class Arena {
 public:
  // The allocation state, which machine code also advances.
  struct Cursor {
    char* start = nullptr;  // the start of the current chunk
    char* next = nullptr;
    char* end = nullptr;
    size_t earlier_chunk_bytes = 0;  // bytes used in earlier chunks
  };

  // Allocation throws ArenaFull if the arena would exceed `limit` bytes or, when there is a limit,
  // if the size of one allocation does not fit in 31 bits.
  explicit Arena(size_t limit = SIZE_MAX);

  // Raises the limit by `bytes` until the next reset().
  void raise_limit(size_t bytes) { extra_limit_ += bytes; }

  // Returns uninitialized storage for `count` objects, 8-byte aligned and followed by kPadding
  // bytes that may be overwritten until the next allocation.
  template <class T = char>
  T* allocate(size_t count) {
    const size_t bytes = align_size(count * sizeof(T));
    if (!has_capacity(bytes)) [[unlikely]]
      add_chunk(bytes);
    char* storage = cursor_.next;
    cursor_.next += bytes;
    return reinterpret_cast<T*>(storage);
  }

  bool has_capacity(size_t bytes) const {
    return bytes <= static_cast<size_t>(cursor_.end - cursor_.next);
  }

  // Frees the bytes of the last allocation from `end` on.
  void trim_last(const void* end) {
    cursor_.next = cursor_.start + align_size(static_cast<const char*>(end) - cursor_.start);
  }
  // Calls trim_last(end) if the allocation that ends at `allocation_end` is still the last one.
  void trim_if_last(const void* allocation_end, const void* end) {
    if (allocation_end == cursor_.next) trim_last(end);
  }

  // Returns a padded copy of `text`, which need not be padded itself.
  std::string_view copy_string(std::string_view text) {
    char* storage = allocate(text.size());
    std::copy_n(text.data(), text.size(), storage);
    return {storage, text.size()};
  }

  // These two methods return a container of `size` uninitialized items.
  List* allocate_list(size_t size) {
    const auto count = static_cast<uint32_t>(size);
    auto* header = allocate<List>(1);
    return new (header) List{allocate<Value>(size), count, count};
  }
  Dict* allocate_dict(size_t size) {
    const auto count = static_cast<uint32_t>(size);
    auto* header = allocate<Dict>(1);
    return new (header) Dict{allocate<Pair>(size), count, count};
  }

  const Cursor& cursor() const { return cursor_; }
  size_t used_bytes() const { return cursor_.earlier_chunk_bytes + (cursor_.next - cursor_.start); }

  void reset() {
    if (chunks_.size() > 1) [[unlikely]]
      drop_extra_chunks();
    extra_limit_ = 0;
    cursor_.next = cursor_.start;
  }

 private:
  static size_t align_size(size_t bytes) { return (bytes + 7) & ~size_t{7}; }
  void add_chunk(size_t bytes);
  void drop_extra_chunks();

  std::vector<std::unique_ptr<char[]>> chunks_;
  Cursor cursor_;
  size_t limit_;
  size_t extra_limit_ = 0;
};

}  // namespace mrfast
