// One key range of runs with raw keys, as (bytes, value) pairs in key order. This source serves
// `mrfast sort`, which needs no grouping and no copy.
#pragma once

#include <array>
#include <string>
#include <utility>

#include "pipeline/source.h"
#include "shuffle/reduce/merger.h"
#include "value/value_codec.h"

namespace mrfast {

class RawMergeSource final : public Source {
 public:
  RawMergeSource(std::span<const Run> runs, const KeyRange& range) : merger_(runs, range) {}

  std::span<const Pair> next() override {
    arena_.reset();
    if (std::exchange(has_pending_pop_, false)) merger_.pop();
    size_t size = 0;
    while (size < pairs_.size() && !merger_.is_done() && !has_pending_pop_) {
      const auto [key, values] = merger_.top();
      pairs_[size].key = Value::make_bytes(key);
      decode_value(values.data(), values.data() + values.size(), pairs_[size++].value, arena_);
      // Loading the next block would invalidate this batch's views, so the pop() is deferred.
      has_pending_pop_ = merger_.is_at_block_end();
      if (!has_pending_pop_) merger_.pop();
    }
    return {pairs_.data(), size};
  }

  std::string get_location(size_t /*index*/) override {
    return "byte " + std::to_string(bytes_read());
  }
  uint64_t bytes_read() const override { return merger_.bytes_read(); }

 private:
  Merger merger_;
  bool has_pending_pop_ = false;
  Arena arena_;
  std::array<Pair, kBatchPairs> pairs_;
};

}  // namespace mrfast
