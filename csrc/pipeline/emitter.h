// Buffers the pairs that user code yields and writes them to a sink in batches.
#pragma once

#include <algorithm>
#include <vector>

#include "base/arena.h"
#include "pipeline/sink.h"
#include "pipeline/source.h"

namespace mrfast {

// Pending pairs may point into arena() and into the current input batch, so call flush() before
// reading the next batch. Pairs can be discarded until they are flushed. `sink` must outlive the
// emitter.
class Emitter {
 public:
  explicit Emitter(Sink& sink) : sink_(sink), pairs_(4 * kBatchPairs) {}

  Arena& arena() { return arena_; }

  void emit(Value key, Value value) {
    Pair* pair = append_uninitialized(1);
    pair->key = key;
    pair->value = value;
  }

  // Appends `count` pairs, which the caller must initialize.
  Pair* append_uninitialized(size_t count) {
    if (pending_count_ + count > pairs_.size()) [[unlikely]]
      pairs_.resize(2 * (pending_count_ + count));
    pending_count_ += count;
    return pairs_.data() + (pending_count_ - count);
  }

  size_t pending_count() const { return pending_count_; }
  void truncate_pending(size_t pending) { pending_count_ = pending; }
  bool is_full() const {
    return pending_count_ >= kBatchPairs || arena_.used_bytes() >= kBatchBytes;
  }

  // Writes the pending pairs to the sink without resetting the arena, which may still be in use.
  void write_pending() {
    write({pairs_.data(), pending_count_});
    pending_count_ = 0;
  }

  void flush() {
    write_pending();
    arena_.reset();
  }

  // Writes the pending pairs from index `first` on to `other` instead of the sink.
  void redirect_pending(size_t first, Sink& other) {
    other.write(std::span(pairs_).subspan(first, pending_count_ - first));
    pending_count_ = first;
  }

  // Writes `pairs` to the sink without buffering. No pairs may be pending.
  void write(std::span<const Pair> pairs) {
    written_count_ += pairs.size();
    for (size_t offset = 0; offset < pairs.size(); offset += kMaxWritePairs) {
      sink_.write(pairs.subspan(offset, std::min(kMaxWritePairs, pairs.size() - offset)));
    }
  }

  uint64_t written_count() const { return written_count_; }

 private:
  // This limit keeps a batch's strings in the L2 cache and within the arena's first chunk.
  static constexpr size_t kBatchBytes = size_t{64} << 10;
  // A sink's scratch space grows with the batch, so the output of one record is written in chunks.
  static constexpr size_t kMaxWritePairs = 2 * kBatchPairs;

  Sink& sink_;
  Arena arena_;
  std::vector<Pair> pairs_;
  size_t pending_count_ = 0;
  uint64_t written_count_ = 0;
};

}  // namespace mrfast
