// The representation of a Python value in the core: sources produce it, and user code and sinks
// consume it.
//
// A Value owns no memory. Strings and containers point into the input or into an Arena, and the
// function that returns a Value documents its lifetime.
#pragma once

#include <bit>
#include <cstdint>
#include <span>
#include <string_view>

#include "value/tag.h"

namespace mrfast {

struct List;
struct Dict;

class Value {
 public:
  Value() = default;
  Value(const Value&) = default;
  ~Value() = default;
  // Copies word by word: a 16-byte load after two 8-byte stores would stall store forwarding.
  // NOLINTNEXTLINE(modernize-use-equals-default,bugprone-unhandled-self-assignment)
  Value& operator=(const Value& other) {
    header_ = other.header_;
    bits_ = other.bits_;
    return *this;
  }

  static Value make_none() { return {}; }
  static Value make_bool(bool flag) { return make_scalar(Tag::Bool, flag ? 1 : 0); }
  static Value make_int(int64_t number) { return make_scalar(Tag::Int, number); }
  static Value make_float(double number) {
    return make_scalar(Tag::Float, std::bit_cast<int64_t>(number));
  }
  static Value make_scalar(Tag tag, int64_t bits, uint32_t size = 0) {
    return {static_cast<uint64_t>(tag) | uint64_t{size} << 32, bits};
  }
  // If `ascii` is true, no byte of `text` is above 127; if it is false, any byte may be.
  static Value make_str(std::string_view text, bool ascii) {
    Value value = make_pointer(Tag::Str, text.data(), text.size());
    value.header_ |= static_cast<uint64_t>(ascii) * kAscii;
    return value;
  }
  static Value make_bytes(std::string_view data) {
    return make_pointer(Tag::Bytes, data.data(), data.size());
  }
  static Value make_tuple(const Value* items, size_t size) {
    return make_pointer(Tag::Tuple, items, size);
  }
  static Value make_container(List* list) { return make_pointer(Tag::List, list); }
  static Value make_container(Dict* dict) { return make_pointer(Tag::Dict, dict); }
  static Value make_pointer(Tag tag, const void* address, size_t size = 0) {
    return {static_cast<uint64_t>(tag) | size << 32, std::bit_cast<int64_t>(address)};
  }

  uint64_t header() const { return header_; }
  Tag tag() const { return static_cast<Tag>(header_); }
  bool is(Tag tag) const { return this->tag() == tag; }
  bool is_ascii() const { return (header_ & kAscii) != 0; }
  // A frozen container is a constant or persistent state, which the VM may not mutate directly.
  bool is_frozen() const { return (header_ & kFrozen) != 0; }
  Value as_frozen() const { return {header_ | kFrozen, bits_}; }
  // All the Dicts of one batch that are table rows have the same keys in the same order.
  bool is_table_row() const { return (header_ & kTableRow) != 0; }
  Value as_table_row() const { return {header_ | kTableRow, bits_}; }
  // The byte count if has_byte_payload(), the item count of a Tuple, or the scale of a Decimal.
  size_t size() const { return header_ >> 32; }

  int64_t as_int() const { return bits_; }
  double as_float() const { return std::bit_cast<double>(bits_); }
  template <class T>
  T* as() const {
    return std::bit_cast<T*>(bits_);
  }
  const char* data() const { return as<const char>(); }
  std::string_view text() const { return {data(), size()}; }
  // The items of a Tuple or List.
  std::span<const Value> items() const;
  // Returns this string with its bytes at the address `data`.
  Value with_data(const char* data) const { return {header_, std::bit_cast<int64_t>(data)}; }
  // Returns another string with the same tag and flags.
  Value with_text(const char* data, size_t size) const {
    return {static_cast<uint32_t>(header_) | size << 32, std::bit_cast<int64_t>(data)};
  }

 private:
  static constexpr uint64_t kAscii = 1 << 8;
  static constexpr uint64_t kFrozen = 1 << 9;
  static constexpr uint64_t kTableRow = 1 << 10;

  Value(uint64_t header, int64_t bits) : header_(header), bits_(bits) {}

  uint64_t header_ = 0;  // tag, flags and size in one word, so that one store writes them
  int64_t bits_ = 0;
};

struct Pair {
  Value key;
  Value value;
};

struct List {
  Value* items = nullptr;
  uint32_t size = 0;
  uint32_t capacity = 0;
};

// Entries in insertion order, with distinct keys.
struct Dict {
  Pair* entries = nullptr;
  uint32_t size = 0;
  uint32_t capacity = 0;
  // The VM's hash index, built on demand, and its metadata; see vm/objects/containers.h.
  uint64_t* slots = nullptr;
  uint32_t slot_mask = 0;
  uint16_t erase_count = 0;
  uint8_t subtype = 0;

  std::span<const Pair> pairs() const { return {entries, size}; }
};

inline std::span<const Value> Value::items() const {
  if (is(Tag::Tuple)) return {as<const Value>(), size()};
  return {as<List>()->items, as<List>()->size};
}

}  // namespace mrfast
