#include "shuffle/map/value_log.h"

#include <span>
#include <utility>

#include "base/error.h"
#include "base/limits.h"
#include "base/pages.h"

namespace mrfast {
namespace {

// The prefetch distance for a value's destination. Its position is prefetched twice as far ahead.
constexpr size_t kPrefetchSlots = 16;

// An inline memcpy for sizes of 2 to 16 bytes. Unlike copy_padded(), writes exactly `size` bytes.
inline void copy_unpadded(char* destination, const char* source, size_t size) {
  const auto copy_both_ends = [&]<class Word>(Word) {
    store(destination, load<Word>(source));
    store(destination + size - sizeof(Word), load<Word>(source + size - sizeof(Word)));
  };
  if (size > 16 || size < 2) {
    std::memcpy(destination, source, size);
  } else if (size >= 8) {
    copy_both_ends(uint64_t{});
  } else if (size >= 4) {
    copy_both_ends(uint32_t{});
  } else {
    copy_both_ends(uint16_t{});
  }
}

}  // namespace

ValueLog::ValueLog(size_t capacity) {
  // The extra eighth holds the value that exceeds `capacity`, which avoids a reallocation.
  const size_t reserved_bytes = capacity + (capacity / 8);
  for (Buffer* buffer : {&values_, &slots_, &grouped_})
    advise_huge_pages(buffer->reserve(reserved_bytes), reserved_bytes);
}

void ValueLog::group_by_key(uint32_t last_id) {
  if (values_.size() > INT32_MAX) throw RecordError(kPairTooLarge);
  const std::span slots(reinterpret_cast<const Slot*>(slots_.data()), slots_.size() / sizeof(Slot));
  ends_.assign(last_id + 1, 0);
  uint32_t* positions = ends_.data();
  for (const Slot& slot : slots) positions[slot.id] += slot.size;
  uint32_t total = 0;
  for (uint32_t& position : ends_) total += std::exchange(position, total);

  grouped_.resize(total);
  char* destination = grouped_.data();
  const char* source = values_.data();
  for (size_t index = 0; index < slots.size(); ++index) {
    if (index + (2 * kPrefetchSlots) < slots.size()) {
      __builtin_prefetch(&positions[slots[index + (2 * kPrefetchSlots)].id]);
      __builtin_prefetch(destination + positions[slots[index + kPrefetchSlots].id], 1);
    }
    const Slot slot = slots[index];
    const uint32_t position = positions[slot.id];
    positions[slot.id] = position + slot.size;
    copy_unpadded(destination + position, source, slot.size);
    source += slot.size;
  }
  values_.clear();
  slots_.clear();
  committed_bytes_ = 0;
}

}  // namespace mrfast
