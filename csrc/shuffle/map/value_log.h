// Groups encoded values by the id of their key.
//
// Values are appended sequentially. group_by_key() then makes each key's values contiguous with one
// stable counting sort.
#pragma once

#include <string_view>
#include <vector>

#include "base/bytes.h"

namespace mrfast {

class ValueLog {
 public:
  // Reserves memory for size() to reach `capacity`. group_by_key() needs up to `capacity` more.
  explicit ValueLog(size_t capacity);

  // Append encoded values to values(), then call commit_values() with the id of their key.
  Buffer& values() { return values_; }
  void commit_values(uint32_t id) {
    char* destination = slots_.reserve(sizeof(Slot));
    store(destination, Slot{id, static_cast<uint32_t>(values_.size() - committed_bytes_)});
    slots_.commit(destination + sizeof(Slot));
    committed_bytes_ = values_.size();
  }

  size_t size() const { return values_.size() + slots_.size(); }

  // Moves all values into groups for the ids up to `last_id`. The groups are valid until the next
  // call.
  void group_by_key(uint32_t last_id);
  // The result is padded.
  std::string_view get_group(uint32_t id) const {
    return {grouped_.data() + ends_[id - 1], grouped_.data() + ends_[id]};
  }

 private:
  struct Slot {
    uint32_t id;
    uint32_t size;
  };

  Buffer values_;
  Buffer slots_;
  size_t committed_bytes_ = 0;
  Buffer grouped_;
  std::vector<uint32_t> ends_;
};

}  // namespace mrfast
