// Maps character indexes to byte offsets in UTF-8 text, for len(), subscripts and slices.
#pragma once

#include <array>
#include <vector>

#include "base/utf8.h"
#include "value/value.h"

namespace mrfast::vm {

// Caches the offsets of the last few strings, so that a loop over the indexes of a string takes
// linear time. The cache key is the string's address: call clear() before memory is reused.
class CodePointCache {
 public:
  // Returns the byte offset of each character of `text`, followed by its size. The span is valid
  // until the next call.
  std::span<const uint32_t> get_offsets(Value text) {
    for (const Entry& entry : entries_) {
      if (entry.data == text.data() && entry.offsets[entry.count] == text.size()) {
        return {entry.offsets.data(), entry.count + 1};
      }
    }
    return compute_offsets(text);
  }

  size_t get_length(Value text) {
    if (text.is_ascii()) return text.size();
    if (text.size() <= 64) return utf8::count_code_points(text.text());
    return get_offsets(text).size() - 1;
  }

  void clear() {
    for (Entry& entry : entries_) entry.data = nullptr;
  }

 private:
  struct Entry {
    const char* data = nullptr;
    size_t count = 0;
    std::vector<uint32_t> offsets = {0};
  };

  [[gnu::noinline]] std::span<const uint32_t> compute_offsets(Value text) {
    // Short strings have a separate entry, so that the words of a line do not evict the line.
    Entry& entry =
        text.size() <= 64 ? entries_[0] : entries_[1 + (next_victim_++ % (entries_.size() - 1))];
    if (entry.offsets.size() <= text.size()) entry.offsets.resize(text.size() + 1);
    uint32_t* out = entry.offsets.data();
    for (size_t block = 0; block < text.size(); block += 64) {
      uint64_t starts = utf8::match_lead_bytes(text.text(), block);
      for (; starts != 0; starts &= starts - 1) *out++ = block + std::countr_zero(starts);
    }
    *out = text.size();
    entry.data = text.data();
    entry.count = out - entry.offsets.data();
    return {entry.offsets.data(), entry.count + 1};
  }

  std::array<Entry, 4> entries_;
  size_t next_victim_ = 0;
};

}  // namespace mrfast::vm
