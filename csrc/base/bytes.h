// Byte-level helpers. Fast paths load full words and vectors, so the owner of every string in the
// core must keep at least kPadding readable bytes after its end.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <new>
#include <string_view>

namespace mrfast {

static_assert(std::endian::native == std::endian::little);

inline constexpr size_t kPadding = 64;
inline constexpr size_t kMaxVarintBytes = 10;

template <class T>
inline T load(const char* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

template <class T>
inline void store(char* to, T value) {
  std::memcpy(to, &value, sizeof value);
}

// Returns a mask of the low min(`bytes`, 8) bytes of a word.
inline uint64_t mask_low_bytes(size_t bytes) {
  static constexpr uint64_t kMasks[] = {
      0, 0xFF, 0xFFFF, 0xFFFFFF, 0xFFFFFFFF, 0xFFFFFFFFFF, 0xFFFFFFFFFFFF, ~0ULL >> 8, ~0ULL};
  return kMasks[std::min<size_t>(bytes, 8)];
}

// Returns the first eight bytes of `data`, zero-padded, as an integer that compares in memcmp
// order.
inline uint64_t load_sort_prefix(const char* data, size_t size) {
  return __builtin_bswap64(load<uint64_t>(data) & mask_low_bytes(size));
}

// Copies between padded buffers like memcpy. Short strings take one fixed-size move and no call.
inline char* copy_padded(char* to, const char* from, size_t size) {
  if (size <= 32) {
    // Both loads precede the stores: in an arena, `to` may lie within the padding of `from`.
    const auto low = load<std::array<char, 16>>(from);
    const auto high = load<std::array<char, 16>>(from + 16);
    store(to, low);
    store(to + 16, high);
  } else {
    std::memcpy(to, from, size);
  }
  return to + size;
}

inline char* put_varint(char* to, uint64_t value) {
  for (; value >= 0x80; value >>= 7) *to++ = static_cast<char>(value | 0x80);
  *to++ = static_cast<char>(value);
  return to;
}

// Reads at most kMaxVarintBytes, so a corrupt varint cannot overrun the padding.
inline const char* get_varint(const char* from, uint64_t& value) {
  value = static_cast<uint8_t>(*from++);
  if (value < 0x80) [[likely]]
    return from;
  value &= 0x7F;
  for (int shift = 7; shift < 64; shift += 7) {
    const uint64_t byte = static_cast<uint8_t>(*from++);
    value |= (byte & 0x7F) << shift;
    if (byte < 0x80) break;
  }
  return from;
}

// A growable, padded byte string. Reallocation invalidates all pointers and views into the buffer.
class Buffer {
 public:
  Buffer() { grow(0); }

  char* data() { return data_.get(); }
  const char* data() const { return data_.get(); }
  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  std::string_view view() const { return {data(), size_}; }
  void clear() { size_ = 0; }

  // Returns writable space for `bytes` more bytes, plus padding. Pass the end of the written data
  // to commit().
  char* reserve(size_t bytes) {
    if (size_ + bytes > capacity_) [[unlikely]]
      grow(size_ + bytes);
    return data() + size_;
  }
  void commit(const char* end) { size_ = end - data(); }

  void resize(size_t size) {
    if (size > capacity_) grow(size);
    size_ = size;
  }
  void push(char byte) {
    *reserve(1) = byte;
    ++size_;
  }
  void append(std::string_view text) {
    std::copy_n(text.data(), text.size(), reserve(text.size()));
    size_ += text.size();
  }
  void append_padded(std::string_view text) {
    commit(copy_padded(reserve(text.size()), text.data(), text.size()));
  }
  void assign_padded(std::string_view text) {
    clear();
    append_padded(text);
  }

 private:
  struct FreeDeleter {
    void operator()(char* memory) const { std::free(memory); }
  };

  // realloc moves large buffers by remapping their pages, with no copy and no second allocation.
  [[gnu::noinline]] void grow(size_t min_capacity) {
    const size_t capacity = std::max({min_capacity, capacity_ * 2, size_t{192}});
    char* old = data_.release();
    auto* memory = static_cast<char*>(std::realloc(old, capacity + kPadding));
    data_.reset(memory != nullptr ? memory : old);
    if (memory == nullptr) throw std::bad_alloc();
    capacity_ = capacity;
  }

  std::unique_ptr<char, FreeDeleter> data_;
  size_t size_ = 0;
  size_t capacity_ = 0;
};

}  // namespace mrfast
