#include "shuffle/map/key_table.h"

#include <array>
#include <utility>

#include "shuffle/map/hash.h"

namespace mrfast {
namespace {

constexpr uint8_t kLongKeyCode = Row::kInlineBytes + 2;
// This limit keeps ids and the offsets of long keys within 32 bits.
constexpr size_t kMaxTableBytes = size_t{2} << 30;
// A thousand keys rarely collide in this many buckets; collisions cause branch mispredictions.
constexpr int kInitialBucketBits = 15;
// The memory per key outside its row: up to eight buckets, and the value log's entry.
constexpr size_t kRowOverheadBytes = 40;
// Rows with a smaller total size are already in the cache, so they are not prefetched.
constexpr size_t kCachedRowBytes = size_t{256} << 10;
// With at most this many keys, few are behind another key in their bucket's chain.
constexpr uint32_t kMaxOnePassKeys = 2048;

// The masks that keep the first n bytes of two words.
constexpr auto kMasks = [] {
  std::array<std::array<uint64_t, 2>, Row::kInlineBytes + 1> masks{};
  for (size_t size = 0; size < masks.size(); ++size) {
    for (size_t byte = 0; byte < size; ++byte) masks[size][byte / 8] |= 0xFFULL << (byte % 8 * 8);
  }
  return masks;
}();

// Compares long keys with equal hashes, which nearly always match. No branch depends on the bytes.
inline bool are_bytes_equal(std::string_view a, std::string_view b) {
  if (a.size() != b.size() || a.size() > 32) return a == b;
  const auto xor_words = [&](size_t offset) {
    return load<uint64_t>(&a[offset]) ^ load<uint64_t>(&b[offset]);
  };
  return (xor_words(0) | xor_words(8) | xor_words(a.size() - 16) | xor_words(a.size() - 8)) == 0;
}

}  // namespace

KeyTable::KeyTable(size_t memory, size_t state_words)
    : memory_limit_(std::min(memory, kMaxTableBytes)),
      stride_(std::bit_ceil(sizeof(Row) + (8 * state_words))),
      rows_(memory_limit_ + stride_),
      long_keys_(memory_limit_),
      bucket_bits_(kInitialBucketBits),
      buckets_(size_t{1} << bucket_bits_) {}

bool KeyTable::has_capacity(size_t key_count, size_t key_bytes) const {
  return ((size_ + key_count) * (stride_ + kRowOverheadBytes)) + long_key_bytes_ + key_bytes <=
         memory_limit_;
}

std::string_view KeyTable::get_key(uint32_t id) const {
  const Row& row = get_row(id);
  if (row.size_code != kLongKeyCode) {
    return {reinterpret_cast<const char*>(row.words), size_t{row.size_code} - 1};
  }
  return {&long_keys_[row.words[1] >> 32], static_cast<uint32_t>(row.words[1])};
}

// One wide multiplication mixes both words; the constants are wyhash's.
inline uint32_t KeyTable::compute_bucket(uint64_t word0, uint64_t word1, uint8_t size_code) const {
  if (size_code == kLongKeyCode) word1 = 0;
  const auto product =
      static_cast<unsigned __int128>(word0 ^ 0x2D358DCCAA6C78A5) * (word1 ^ 0x8BB84B93962EACC9);
  return (static_cast<uint64_t>(product) ^ static_cast<uint64_t>(product >> 64)) >>
         (64 - bucket_bits_);
}

inline KeyTable::Probe KeyTable::make_probe(std::string_view key) const {
  if (key.size() <= Row::kInlineBytes) [[likely]] {
    const uint64_t word0 = load<uint64_t>(key.data()) & kMasks[key.size()][0];
    const uint64_t word1 = load<uint64_t>(key.data() + 8) & kMasks[key.size()][1];
    return {{word0, word1}, compute_bucket(word0, word1, 0), static_cast<uint8_t>(key.size() + 1)};
  }
  const uint64_t hash = hash_bytes(key);
  // No row has this second word, so a long key is always compared in full.
  return {{hash, 0}, compute_bucket(hash, 0, kLongKeyCode), kLongKeyCode};
}

void KeyTable::find_or_insert_batch(std::span<const std::string_view> keys, uint32_t* ids) {
  if (2 * (size_ + keys.size()) > size_t{1} << bucket_bits_) grow_buckets();
  // A mix of short and long keys would mispredict two branches for each key in one pass.
  if (size_ <= kMaxOnePassKeys && long_key_bytes_ == 0) return probe_in_one_pass(keys, ids);
  probe_with_prefetching(keys, ids);
}

void KeyTable::probe_in_one_pass(std::span<const std::string_view> keys, uint32_t* ids) {
  const uint32_t* buckets = buckets_.data();
  const RowArray rows = this->rows();
  for (const std::string_view& key : keys) {
    if (key.size() <= Row::kInlineBytes) [[likely]] {
      const Probe probe = make_probe(key);
      const uint32_t id = buckets[probe.bucket];
      const Row& first = rows[id];
      if (first.words[0] == probe.words[0] && first.words[1] == probe.words[1] &&
          first.size_code == probe.size_code) [[likely]] {
        *ids++ = id;
        continue;
      }
    }
    *ids++ = find_or_insert(make_probe(key), key);
  }
}

void KeyTable::probe_with_prefetching(std::span<const std::string_view> keys, uint32_t* ids) {
  std::array<Probe, kMaxBatchSize> probes;  // NOLINT(*-member-init): filled before it is read
  const uint32_t* buckets = buckets_.data();
  const RowArray rows = this->rows();
  const size_t count = keys.size();

  for (size_t index = 0; index < count; ++index) {
    probes[index] = make_probe(keys[index]);
    __builtin_prefetch(&buckets[probes[index].bucket]);
  }
  if (size_ * stride_ > kCachedRowBytes) {
    for (size_t index = 0; index < count; ++index)
      __builtin_prefetch(&rows[buckets[probes[index].bucket]]);
  }
  // Misses are collected without a branch, then resolved in order after their next rows are
  // prefetched.
  std::array<uint16_t, kMaxBatchSize> misses;  // NOLINT(*-member-init)
  size_t miss_count = 0;
  for (size_t index = 0; index < count; ++index) {
    const Probe& probe = probes[index];
    const uint32_t id = buckets[probe.bucket];
    const Row& first = rows[id];
    ids[index] = id;
    misses[miss_count] = index;
    miss_count +=
        static_cast<size_t>(((first.words[0] ^ probe.words[0]) | (first.words[1] ^ probe.words[1]) |
                             (first.size_code ^ probe.size_code)) != 0);
  }
  for (const size_t index : std::span(misses.data(), miss_count)) {
    const Row& first = get_row(ids[index]);
    __builtin_prefetch(&rows[first.next]);
    if (first.size_code == kLongKeyCode) __builtin_prefetch(&long_keys_[first.words[1] >> 32]);
  }
  for (const size_t index : std::span(misses.data(), miss_count))
    ids[index] = find_or_insert(probes[index], keys[index]);
}

inline uint32_t KeyTable::find_or_insert(const Probe& probe, std::string_view key) {
  uint32_t* link = &buckets_[probe.bucket];
  for (; *link != 0; link = &get_row(*link).next) {
    const Row& other = get_row(*link);
    if (other.words[0] != probe.words[0] || other.size_code != probe.size_code) continue;
    if (probe.size_code == kLongKeyCode ? are_bytes_equal(this->get_key(*link), key)
                                        : other.words[1] == probe.words[1]) {
      return *link;
    }
  }
  Row& new_row = get_row(*link = ++size_);
  new_row.words[0] = probe.words[0];
  new_row.words[1] = probe.words[1];
  new_row.size_code = probe.size_code;
  if (probe.size_code == kLongKeyCode) {
    new_row.words[1] = long_key_bytes_ << 32 | key.size();
    copy_padded(&long_keys_[long_key_bytes_], key.data(), key.size());
    long_key_bytes_ += key.size();
  }
  return size_;
}

void KeyTable::grow_buckets() {
  bucket_bits_ += 2;
  buckets_ = MappedArray<uint32_t>(size_t{1} << bucket_bits_);
  // Inserting the newest row first leaves the oldest row at the head of each chain.
  for (uint32_t id = size_; id > 0; --id) {
    Row& row = get_row(id);
    row.next =
        std::exchange(buckets_[compute_bucket(row.words[0], row.words[1], row.size_code)], id);
  }
}

}  // namespace mrfast
