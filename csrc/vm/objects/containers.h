// Lists, dicts, sets and iterators in the arena. Arena::list and Arena::dict allocate containers of
// a known size for the caller to fill; the functions here grow and search containers.
#pragma once

#include <cstring>
#include <optional>

#include "base/simd.h"
#include "vm/instruction.h"

namespace mrfast::vm {

inline bool is_sequence(Value value) { return value.is(Tag::List) || value.is(Tag::Tuple); }
inline bool is_set(Value value) { return value.is(Tag::Set) || value.is(Tag::FrozenSet); }
inline bool is_mapping(Value value) {
  return value.is(Tag::Dict) || value.is(Tag::Counter) || value.is(Tag::DefaultDict);
}

// Compares two Str or two Bytes values.
inline bool are_texts_equal(Value a, Value b) {
  const size_t size = a.size();
  if (size != b.size()) return false;
  if (((load<uint64_t>(a.data()) ^ load<uint64_t>(b.data())) & mask_low_bytes(size)) != 0) {
    return false;
  }
  return size <= 8 || std::memcmp(a.data(), b.data(), size) == 0;
}

// A branchless are_texts_equal(), which requires `b.size() <= kMaxShortTextBytes`.
inline constexpr size_t kMaxShortTextBytes = 16;
inline bool are_short_texts_equal(Value a, Value b) {
  const uint32_t equal_bytes =
      simd::Bytes16::load(a.data()).match_equal(simd::Bytes16::load(b.data())).to_bitmask();
  return ((~equal_bytes & ((1U << b.size()) - 1)) | (a.size() ^ b.size())) == 0;
}

inline List* make_empty_list(Arena& arena, size_t capacity = 0) {
  List* list = arena.allocate_list(capacity);
  list->size = 0;
  return list;
}

// Ensures that `list` has capacity for `extra_count` more items.
void reserve_items(List& list, size_t extra_count, Arena& arena);

inline void append_to_list(List& list, Value item, Arena& arena) {
  if (list.size == list.capacity) [[unlikely]]
    reserve_items(list, 1, arena);
  list.items[list.size++] = item;
}

// Erasing index 0 takes constant time, so that a list can be used as a queue.
inline void erase_element(List& list, size_t index) {
  if (index == 0) {
    ++list.items;
    --list.capacity;
  } else {
    std::copy(list.items + index + 1, list.items + list.size, list.items + index);
  }
  --list.size;
}

inline List* make_shallow_copy(std::span<const Value> items, Arena& arena) {
  List* list = arena.allocate_list(items.size());
  std::ranges::copy(items, list->items);
  return list;
}

inline Dict* make_empty_dict(Arena& arena, size_t capacity = 0) {
  Dict* dict = arena.allocate_dict(capacity);
  dict->size = 0;
  return dict;
}

// `is_conclusive` is false if only CPython can compare the keys, as with a NaN, a list or a
// Decimal.
struct LookupResult {
  Pair* entry = nullptr;
  bool is_conclusive = true;
};

// Looks up `key`. The hash index of a large dict is allocated in `arena`, which must live as long
// as `dict`.
LookupResult find_entry(Dict& dict, Value key, Arena& arena);

// Returns the entry of `key`, inserted with the value Tag::Missing if absent, or null if the lookup
// is inconclusive.
Pair* find_or_add_entry(Dict& dict, Value key, Arena& arena);

// Returns the hash that lookups use for `key`, or nullopt if only CPython can hash it.
std::optional<uint64_t> hash_key(Value key);

// Returns a new dict or set with the entries of `dict`.
Dict* make_shallow_copy(const Dict& dict, Arena& arena);

// Builds the hash index eagerly. Returns false if only CPython can hash the keys.
bool build_index(Dict& dict, Arena& arena);

// These two functions repair the index of `dict` after its header was restored to an earlier size:
// they clear the slots of the entries that were added since. The first takes those entries, and the
// second scans the whole index.
void unindex_entries(Dict& dict, std::span<const Pair> added_entries);
void truncate_index(Dict& dict);

// Removes `entry` in linear time. Returns false if `dict` is so large that repeated removals are
// faster in CPython.
bool erase_element(Dict& dict, Pair* entry);

// The subtype byte of a set's Dict: how the order of its entries relates to CPython's iteration
// order.
enum SetOrder : uint8_t {
  kInsertionOrder,  // inserting the entries in this order reproduces CPython's set
  kIterationOrder,  // the entries are in CPython's iteration order
  kUnknownOrder,
  kExtendsPythonSet,  // a persistent set: its Python object's items, then later insertions
};

// The Dict::subtype of a defaultdict.
enum DefaultFactory : uint8_t {
  kIntFactory,
  kFloatFactory,
  kStrFactory,
  kListFactory,
  kSetFactory,
  kDictFactory,
  kCounterFactory,
  kOtherFactory,
};

// Reorders the entries of `set` to CPython's iteration order. Returns false if that order is
// unknown.
bool apply_iteration_order(Value set, Context& context);

// Appends the items of `iterable` to `list`. Returns None or a Failure.
Value extend_from_iterable(List& list, Value iterable, Context& context);

// Returns the number of items in `range`.
inline uint64_t compute_range_size(Value range) {
  const auto* fields = range.as<const Value>();
  const __int128 step = fields[2].as_int();
  const __int128 span = static_cast<__int128>(fields[1].as_int()) - fields[0].as_int();
  if (span == 0 || (span > 0) != (step > 0)) return 0;
  if (step == 1) return static_cast<uint64_t>(span);
  return static_cast<uint64_t>((span + step + (step > 0 ? -1 : 1)) / step);
}

struct Cursor {
  Value sequence;  // a Tuple or List
  size_t position = 0;
};

// Returns an iterator over `sequence`, for a function such as re.finditer whose items can be
// computed eagerly with no observable difference.
inline Value make_iterator(Value sequence, Arena& arena) {
  return Value::make_pointer(Tag::Iterator, new (arena.allocate<Cursor>(1)) Cursor{sequence});
}

// See Call::to_sequence() for the contract of these two functions.
Value as_sequence_slow(Value iterable, Context& context);
inline Value as_sequence(Value iterable, Context& context) {
  return is_sequence(iterable) ? iterable : as_sequence_slow(iterable, context);
}

}  // namespace mrfast::vm
