// Stable sorting. Each key is reduced to an order-preserving 64-bit prefix. The prefixes are radix
// sorted, and then each run of equal prefixes is sorted by comparing the full keys.

#include <array>
#include <optional>
#include <utility>

#include "value/text.h"
#include "vm/builtin.h"
#include "vm/materialization.h"
#include "vm/objects/compare.h"
#include "vm/state_store.h"

namespace mrfast::vm {
namespace {

// Up to these sizes, a branchless rank sort and then a comparison sort are faster than radix sort.
constexpr size_t kMaxRankSortSize = 32;
constexpr size_t kMaxComparisonSortSize = 128;
constexpr uint64_t kSignBit = uint64_t{1} << 63;

struct [[gnu::packed]] Entry {
  uint64_t prefix;
  uint32_t index;
};

uint64_t get_prefix(const Entry& entry) { return entry.prefix; }
uint64_t get_prefix(uint64_t prefix) { return prefix; }

// Sorts `items` stably by prefix, using `scratch` of the same size. Returns the span that holds the
// result.
template <class Item>
std::span<Item> sort_prefixes(std::span<Item> items, std::span<Item> scratch) {
  if (items.size() <= kMaxRankSortSize) {
    for (size_t index = 0; index < items.size(); ++index) {
      const uint64_t prefix = get_prefix(items[index]);
      size_t rank = 0;
      for (size_t other = 0; other < index; ++other) rank += get_prefix(items[other]) <= prefix;
      for (size_t other = index + 1; other < items.size(); ++other) {
        rank += get_prefix(items[other]) < prefix;
      }
      scratch[rank] = items[index];
    }
    return scratch;
  }
  uint64_t varying_bits = 0;
  bool is_sorted = true;
  for (size_t index = 1; index < items.size(); ++index) {
    varying_bits |= get_prefix(items[index]) ^ get_prefix(items[0]);
    is_sorted &= get_prefix(items[index - 1]) <= get_prefix(items[index]);
  }
  if (is_sorted) return items;
  if (items.size() <= kMaxComparisonSortSize && std::popcount(varying_bits) > 32) {
    std::ranges::stable_sort(items, {}, [](const Item& item) { return get_prefix(item); });
    return items;
  }
  // Wider digits need fewer passes, and are faster once there are enough items for the larger
  // histogram.
  const int width = items.size() < 4096 ? 8 : 11;
  const uint64_t mask = (uint64_t{1} << width) - 1;
  std::array<uint32_t, 1 << 11> starts;  // NOLINT(cppcoreguidelines-pro-type-member-init)
  while (varying_bits != 0) {
    const int shift = std::countr_zero(varying_bits);
    varying_bits &= ~(mask << shift);
    std::fill_n(starts.begin(), mask + 1, 0);
    for (const Item& item : items) ++starts[get_prefix(item) >> shift & mask];
    uint32_t total = 0;
    for (uint32_t& start : std::span(starts.data(), mask + 1)) total += std::exchange(start, total);
    for (const Item& item : items) scratch[starts[get_prefix(item) >> shift & mask]++] = item;
    std::swap(items, scratch);
  }
  return items;
}

// Returns a prefix that is comparable among keys of one tag, or nullopt if `key` has none.
std::optional<uint64_t> compute_prefix(Value key) {
  if (is_text(key)) return load_sort_prefix(key.data(), key.size());
  if (key.is(Tag::None) || !is_primitive(key.tag()) || is_nan(key)) return std::nullopt;
  if (!key.is(Tag::Float)) return key.as_int() ^ kSignBit;
  const auto bits = std::bit_cast<uint64_t>(key.as_float() + 0.0);  // -0.0 equals 0.0
  return (bits & kSignBit) != 0 ? ~bits : bits | kSignBit;
}

// Fills `entries` from `keys`. Returns true if equal prefixes imply equal keys.
bool fill_entries(std::span<const Value> keys, bool reverse, std::span<Entry> entries) {
  const auto get_leading_value = [](Value key) {
    return is_sequence(key) && !key.items().empty() ? key.items()[0] : key;
  };
  bool are_comparable = true;
  bool are_texts_short = true;
  for (uint32_t index = 0; index < keys.size(); ++index) {
    const Value first = get_leading_value(keys[index]);
    const auto prefix = compute_prefix(first);
    are_comparable = are_comparable && prefix && keys[index].tag() == keys[0].tag() &&
                     first.tag() == get_leading_value(keys[0]).tag();
    if (is_text(first)) {
      are_texts_short =
          are_texts_short && first.size() <= 8 && (first.size() == 0 || first.text().back() != 0);
    }
    entries[index] = {prefix.value_or(0) ^ (reverse ? UINT64_MAX : 0), index};
  }
  if (!are_comparable) {
    for (Entry& entry : entries) entry.prefix = 0;
  }
  return are_comparable && are_texts_short && !is_sequence(keys[0]);
}

// Sorts each run of equal prefixes. Returns false if two keys have no known order; the position of
// a NaN depends on CPython's algorithm.
bool sort_ties(std::span<Entry> entries, std::span<const Value> keys, bool reverse) {
  bool is_conclusive = true;
  const auto is_before = [&](const Entry& a, const Entry& b) {
    const Ordering ordering = compare_values(keys[a.index], keys[b.index]);
    is_conclusive = is_conclusive && ordering < Ordering::Unordered;
    return ordering == (reverse ? Ordering::Greater : Ordering::Less);
  };
  for (auto run = entries.begin(); run != entries.end();) {
    const auto end = std::find_if(run, entries.end(),
                                  [&](const Entry& entry) { return entry.prefix != run->prefix; });
    if (end - run > 1) std::stable_sort(run, end, is_before);
    run = end;
  }
  return is_conclusive;
}

constexpr auto kIsInt = [](Value item) { return item.is(Tag::Int); };

// Returns whether `items` are all ints or all floats, and each can be reconstructed from its
// prefix.
bool are_reconstructible_numbers(std::span<const Value> items) {
  if (items[0].is(Tag::Int)) return std::ranges::all_of(items, kIsInt);
  return std::ranges::all_of(items, [](Value item) {
    // INT64_MIN is the bit pattern of -0.0.
    return item.is(Tag::Float) && !is_nan(item) && item.as_int() != INT64_MIN;
  });
}

// Returns a sorted List of numbers that pass are_reconstructible_numbers(). The list's storage is
// also the buffer for the prefixes.
template <bool kDistinct>
Value sort_numbers(std::span<const Value> items, bool reverse, Arena& arena) {
  const size_t count = items.size();
  const Tag tag = count > 0 ? items[0].tag() : Tag::Int;
  const uint64_t reverse_mask = reverse ? UINT64_MAX : 0;
  // Negative floats order in reverse of their bits. This mapping is its own inverse.
  const auto to_ordered_bits = [mask = tag == Tag::Float ? INT64_MAX : 0](int64_t bits) {
    return bits ^ ((bits >> 63) & mask);
  };
  List* sorted = arena.allocate_list(count);
  auto* buffer = reinterpret_cast<uint64_t*>(sorted->items);
  const std::span upper_half(buffer + count, count);
  for (size_t index = 0; index < count; ++index) {
    buffer[index] = to_ordered_bits(items[index].as_int()) ^ kSignBit ^ reverse_mask;
  }
  if (sort_prefixes<uint64_t>({buffer, count}, upper_half).data() == buffer) {
    std::copy_n(buffer, count, upper_half.data());
  }
  // Each item overwrites only prefixes that have already been read.
  size_t size = 0;
  uint64_t last = count > 0 ? ~upper_half[0] : 0;
  for (const uint64_t prefix : upper_half) {
    sorted->items[size] = Value::make_scalar(
        tag, to_ordered_bits(static_cast<int64_t>(prefix ^ kSignBit ^ reverse_mask)));
    size += static_cast<size_t>(!kDistinct || prefix != std::exchange(last, prefix));
  }
  sorted->size = size;
  return Value::make_container(sorted);
}

// Operands: a List, the List of its keys (possibly the same List), and the reverse flag. Returns a
// new List.
Value sort_by_keys(Call call) {
  const auto items = call[0].items();
  const auto keys = call[1].items();
  if (!is_integer(call[2]) || items.size() != keys.size()) return fall_back();
  const bool reverse = call[2].as_int() != 0;
  Arena& arena = call.arena();
  if (items.size() < 2) return Value::make_container(make_shallow_copy(items, arena));
  if (items.data() == keys.data() && are_reconstructible_numbers(items)) {
    return sort_numbers<false>(items, reverse, arena);
  }
  List* sorted = arena.allocate_list(items.size());
  auto* buffer = arena.allocate<Entry>(2 * items.size());
  std::span entries(buffer, items.size());
  const bool are_prefixes_exact = fill_entries(keys, reverse, entries);
  entries = sort_prefixes(entries, {buffer + items.size(), items.size()});
  if (!are_prefixes_exact && !sort_ties(entries, keys, reverse)) return take_slow_path();
  Value* out = sorted->items;
  for (const Entry& entry : entries) *out++ = items[entry.index];
  arena.trim_last(buffer);
  return Value::make_container(sorted);
}

// Returns the items for a sort without a key. A set's items are distinct, so its iteration order
// does not affect the result.
Value to_sort_input(Call call) {
  if (!is_set(call[0])) return materialize_iterable(call[0], call.context());
  const auto entries = call[0].as<Dict>()->pairs();
  List* list = call.arena().allocate_list(entries.size());
  std::ranges::transform(entries, list->items, &Pair::key);
  return Value::make_container(list);
}

// Implements `sorted(text)` for an ASCII string of at most 16 bytes.
Value sort_characters(Call call) {
  const Value word = call[0];
  if (!word.is(Tag::Str) || word.size() > 16 || !is_ascii(word.text())) return take_slow_path();
  const auto letters = simd::Bytes16::load(word.data());
  List* sorted = call.arena().allocate_list(word.size());
  const uint32_t valid_mask = (1U << word.size()) - 1;
  for (size_t index = 0; index < word.size(); ++index) {
    const char letter = word.data()[index];
    const uint32_t later_duplicates = letters.match_equal(letter).to_bitmask() >> index << index;
    const int rank =
        std::popcount(letters.match_range(0, letter).to_bitmask() & ~later_duplicates & valid_mask);
    sorted->items[rank] = Value::make_str({word.data() + index, 1}, true);
  }
  return Value::make_container(sorted);
}

// Implements `sorted(set(items))` for a sequence of ints.
Value sort_distinct(Call call) {
  if (!is_sequence(call[0])) return take_slow_path();
  const auto items = call[0].items();
  return std::ranges::all_of(items, kIsInt) ? sort_numbers<true>(items, false, call.arena())
                                            : take_slow_path();
}

// As in CPython, list.sort() empties the list while it calls the key function, and then restores
// the items.
Value detach_items(Call call) {
  if (!call[0].is(Tag::List) || !prepare_mutation(call[0], Mutation::Replace, call.context())) {
    return fall_back();
  }
  List* detached = make_empty_list(call.arena());
  std::swap(*detached, *call[0].as<List>());
  return Value::make_container(detached);
}

Value restore_items(Call call) {
  if (call[0].as<List>()->capacity != 0) return fall_back();
  *call[0].as<List>() = *call[1].as<List>();
  return Value::make_none();
}

const BuiltinTable kBuiltins{
    make_builtin<sort_by_keys>("vm.sort", "")
        .with_effects(kReturnsNewObject)
        .with_result(Tag::List),
    make_builtin<to_sort_input>("vm.to_sort_input", ""),
    make_builtin<sort_characters>("vm.sort_characters", "").with_effects(kReturnsNewObject),
    make_builtin<sort_distinct>("vm.sort_distinct", "").with_effects(kReturnsNewObject),
    make_builtin<detach_items>("vm.detach_items", "").with_effects(kMutatesFirstOperand),
    make_builtin<restore_items>("vm.restore_items", "").with_effects(kMutatesFirstOperand),
};

}  // namespace
}  // namespace mrfast::vm
