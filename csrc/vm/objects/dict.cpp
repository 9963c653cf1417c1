// Dicts and sets store their entries in insertion order, and large tables add an open-addressing
// hash index. A slot holds 32 bits of the key's hash in its upper half and the entry's index plus
// one in its lower half; zero marks an empty slot.

#include <array>
#include <optional>

#include "base/limits.h"
#include "vm/builtin.h"
#include "vm/objects/compare.h"
#include "vm/objects/containers.h"

namespace mrfast::vm {
namespace {

// Up to this many entries, a linear scan is faster than hashing.
constexpr size_t kMaxScanSize = 8;
// A parsed record has too few lookups to amortize building an index.
constexpr size_t kMaxReadScanSize = 32;
// Erasing an entry shifts the later entries and invalidates the index.
constexpr size_t kMaxEraseSize = 256;
// A dict with fewer entries fits in the L2 cache.
constexpr size_t kMinPrefetchDictSize = 8 << 10;
// This limit covers the words of a long line; the CPU cannot have more cache misses outstanding.
constexpr size_t kMaxPrefetchKeys = 64;

// The slot mask of a dict whose keys only CPython can hash.
constexpr uint32_t kUnhashable = UINT32_MAX;

uint64_t mix_hash(uint64_t a, uint64_t b) {
  const auto product =
      static_cast<unsigned __int128>(a ^ 0x9E3779B97F4A7C15) * (b ^ 0xD1B54A32D192ED03);
  return static_cast<uint64_t>(product) ^ static_cast<uint64_t>(product >> 64);
}

uint64_t hash_text(const char* data, size_t size) {
  uint64_t hash = size;
  for (; size > 8; size -= 8, data += 8) hash = mix_hash(load<uint64_t>(data), hash);
  return mix_hash(load<uint64_t>(data) & mask_low_bytes(size), hash);
}

std::optional<uint64_t> compute_hash_slow(Value key, int depth);

[[gnu::always_inline]] inline std::optional<uint64_t> compute_hash(Value key, int depth = 0) {
  if (is_text(key)) return hash_text(key.data(), key.size());
  if (is_none_or_integer(key.tag())) return mix_hash(key.as_int(), 0);
  return compute_hash_slow(key, depth);
}

std::optional<uint64_t> compute_hash_slow(Value key, int depth) {
  if (key.is(Tag::Float)) {
    const double number = key.as_float();
    if (std::isnan(number)) return std::nullopt;
    const bool is_integral = number >= -0x1p63 && number < 0x1p63 && number == std::trunc(number);
    return mix_hash(is_integral ? static_cast<int64_t>(number) : key.as_int(), 0);
  }
  if (is_primitive(key.tag())) return mix_hash(key.as_int(), 0);
  if (!key.is(Tag::Tuple) || depth >= kMaxNesting) return std::nullopt;
  uint64_t hash = key.size();
  for (const Value& item : key.items()) {
    const auto item_hash = compute_hash(item, depth + 1);
    if (!item_hash) return std::nullopt;
    hash = mix_hash(*item_hash, hash);
  }
  return hash;
}

void insert_slot(Dict& dict, uint64_t slot) {
  uint32_t slot_index = (slot >> 32) & dict.slot_mask;
  while (dict.slots[slot_index] != 0) slot_index = (slot_index + 1) & dict.slot_mask;
  dict.slots[slot_index] = slot;
}

uint64_t make_slot(uint64_t hash, size_t index) { return hash << 32 | (index + 1); }

// Allocates an index with a load factor of at most 1/4. The index is rebuilt at a load factor of
// 1/2.
void allocate_slots(Dict& dict, Arena& arena) {
  const size_t count = std::bit_ceil(std::max<size_t>(4 * size_t{dict.size}, 16));
  dict.slots = arena.allocate<uint64_t>(count);
  dict.slot_mask = count - 1;
  std::fill_n(dict.slots, count, 0);
}

LookupResult scan_entries(Dict& dict, Value key) {
  for (Pair& entry : std::span(dict.entries, dict.size)) {
    const Tristate equality = test_item_equality(entry.key, key);
    if (equality != Tristate::False) {
      return equality == Tristate::True ? LookupResult{&entry} : LookupResult{nullptr, false};
    }
  }
  return {};
}

[[gnu::always_inline]] inline LookupResult probe_index(Dict& dict, Value key, uint32_t hash) {
  for (uint32_t slot_index = hash & dict.slot_mask; dict.slots[slot_index] != 0;
       slot_index = (slot_index + 1) & dict.slot_mask) {
    if (dict.slots[slot_index] >> 32 != hash) continue;
    Pair& entry = dict.entries[static_cast<uint32_t>(dict.slots[slot_index]) - 1];
    const Tristate equality = test_item_equality(entry.key, key);
    if (equality != Tristate::False) {
      return equality == Tristate::True ? LookupResult{&entry} : LookupResult{nullptr, false};
    }
  }
  return {};
}

bool should_scan(const Dict& dict, Value key, size_t max_size) {
  return dict.slots == nullptr && dict.size <= max_size && is_primitive(key.tag()) && !is_nan(key);
}

Pair* add_entry(Dict& dict, Value key, Arena& arena) {
  if (dict.size == dict.capacity) [[unlikely]] {
    const uint32_t capacity = std::max<uint32_t>(2 * dict.size, kMaxScanSize);
    auto* entries = arena.allocate<Pair>(capacity);
    std::copy_n(dict.entries, dict.size, entries);
    dict.entries = entries;
    dict.capacity = capacity;
  }
  Pair* entry = dict.entries + dict.size++;
  entry->key = key;
  entry->value = Value::make_scalar(Tag::Missing, 0);
  return entry;
}

// Operands: a dict, and a list of strings that are about to be looked up in it. A lookup has three
// dependent cache misses (slot, entry, key); prefetching overlaps the misses of all the strings.
// Returns the number of strings prefetched.
Value prefetch_keys(Call call) {
  if (!(is_mapping(call[0]) || is_set(call[0])) || !is_sequence(call[1])) return Value::make_int(0);
  const Dict& dict = *call[0].as<Dict>();
  if (dict.size < kMinPrefetchDictSize || dict.slots == nullptr) return Value::make_int(0);
  std::array<uint32_t, kMaxPrefetchKeys> storage;  // NOLINT(cppcoreguidelines-pro-type-member-init)
  size_t count = 0;
  for (const Value& key : call[1].items()) {
    if (!key.is(Tag::Str) || count == storage.size()) break;
    storage[count] = hash_text(key.data(), key.size());
    __builtin_prefetch(&dict.slots[storage[count++] & dict.slot_mask]);
  }
  const std::span probes(storage.data(), count);
  for (uint32_t& hash_or_index : probes) {
    // If the first slot is empty or belongs to another key, entry 0 is prefetched instead.
    const uint64_t slot = dict.slots[hash_or_index & dict.slot_mask];
    hash_or_index = slot >> 32 == hash_or_index && slot != 0 ? static_cast<uint32_t>(slot) - 1 : 0;
    __builtin_prefetch(&dict.entries[hash_or_index]);
  }
  for (const uint32_t hash_or_index : probes) {
    __builtin_prefetch(dict.entries[hash_or_index].key.data());
  }
  return Value::make_int(static_cast<int64_t>(count));
}

const BuiltinTable kBuiltins{make_builtin<prefetch_keys>("vm.prefetch_keys", "")};

}  // namespace

bool build_index(Dict& dict, Arena& arena) {
  if (dict.slot_mask == kUnhashable) return false;
  allocate_slots(dict, arena);
  for (size_t index = 0; index < dict.size; ++index) {
    const auto hash = compute_hash(dict.entries[index].key);
    if (!hash) {
      dict.slots = nullptr;
      dict.slot_mask = kUnhashable;
      return false;
    }
    insert_slot(dict, make_slot(*hash, index));
  }
  return true;
}

// Clearing slots in the reverse order of their insertion breaks no probe sequence.
void unindex_entries(Dict& dict, std::span<const Pair> added_entries) {
  for (size_t count = added_entries.size(); dict.slots != nullptr && count > 0; --count) {
    const uint64_t hash = compute_hash(added_entries[count - 1].key).value_or(0);
    const uint64_t slot = make_slot(hash, dict.size + count - 1);
    // An entry that was added after a rehash is absent, and the probe ends at an empty slot.
    uint32_t slot_index = hash & dict.slot_mask;
    while (dict.slots[slot_index] != 0 && dict.slots[slot_index] != slot) {
      slot_index = (slot_index + 1) & dict.slot_mask;
    }
    dict.slots[slot_index] = 0;
  }
}

void truncate_index(Dict& dict) {
  if (dict.slots == nullptr) return;
  for (uint64_t& slot : std::span(dict.slots, size_t{dict.slot_mask} + 1)) {
    if (static_cast<uint32_t>(slot) > dict.size) slot = 0;
  }
}

std::optional<uint64_t> hash_key(Value key) { return compute_hash(key); }

LookupResult find_entry(Dict& dict, Value key, Arena& arena) {
  if (should_scan(dict, key, kMaxReadScanSize)) return scan_entries(dict, key);
  const auto hash = compute_hash(key);
  if (!hash || (dict.slots == nullptr && !build_index(dict, arena))) return {nullptr, false};
  return probe_index(dict, key, *hash);
}

Pair* find_or_add_entry(Dict& dict, Value key, Arena& arena) {
  if (should_scan(dict, key, kMaxScanSize - 1)) {
    const LookupResult lookup = scan_entries(dict, key);
    return lookup.entry != nullptr || !lookup.is_conclusive ? lookup.entry
                                                            : add_entry(dict, key, arena);
  }
  const auto hash = compute_hash(key);
  if (!hash || (dict.slots == nullptr && !build_index(dict, arena))) return nullptr;
  const LookupResult lookup = probe_index(dict, key, *hash);
  if (lookup.entry != nullptr || !lookup.is_conclusive) return lookup.entry;
  if (dict.size > dict.slot_mask / 2) [[unlikely]] {
    const std::span old_slots(dict.slots, size_t{dict.slot_mask} + 1);
    allocate_slots(dict, arena);
    for (const uint64_t slot : old_slots) {
      if (slot != 0) insert_slot(dict, slot);
    }
  }
  insert_slot(dict, make_slot(*hash, dict.size));
  return add_entry(dict, key, arena);
}

Dict* make_shallow_copy(const Dict& dict, Arena& arena) {
  Dict* copy = arena.allocate_dict(dict.size);
  std::ranges::copy(dict.pairs(), copy->entries);
  copy->subtype = dict.subtype;
  return copy;
}

bool erase_element(Dict& dict, Pair* entry) {
  if (dict.size > kMaxEraseSize) return false;
  std::copy(entry + 1, dict.entries + dict.size, entry);
  --dict.size;
  ++dict.erase_count;
  dict.slots = nullptr;
  return true;
}

}  // namespace mrfast::vm
