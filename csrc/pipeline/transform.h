// Rewrites the pairs that a source returns or that a sink receives.
#pragma once

#include <memory>
#include <utility>
#include <vector>

#include "base/arena.h"
#include "pipeline/sink.h"
#include "pipeline/source.h"

namespace mrfast {

class Transform {
 public:
  virtual ~Transform() = default;

  // Returns at least one pair for each of `pairs`. The result is valid until the next call, and
  // only while `pairs` is valid.
  std::span<const Pair> apply(std::span<const Pair> pairs) {
    arena_.reset();
    size_ = 0;
    rewrite_pairs(pairs);
    return {results_.data(), size_};
  }

 protected:
  // Calls add_pair() for each result. Data that is not shared with `pairs` is allocated in arena().
  virtual void rewrite_pairs(std::span<const Pair> pairs) = 0;

  void add_pair(Value key, Value value) {
    if (size_ == results_.size()) [[unlikely]]
      results_.resize((2 * size_) + kBatchPairs);
    Pair& pair = results_[size_++];
    pair.key = key;
    pair.value = value;
  }
  Arena& arena() { return arena_; }
  // Returns a copy of `text`, which must be padded.
  std::string_view copy_to_arena(std::string_view text) {
    char* to = arena_.allocate(text.size());
    return {to, copy_padded(to, text.data(), text.size())};
  }

 private:
  Arena arena_;
  std::vector<Pair> results_;
  size_t size_ = 0;
};

class TransformedSource final : public Source {
 public:
  TransformedSource(std::shared_ptr<Source> source, std::shared_ptr<Transform> transform)
      : source_(std::move(source)), transform_(std::move(transform)) {}

  std::span<const Pair> next() override { return transform_->apply(source_->next()); }
  std::string get_location(size_t /*index*/) override {
    return source_->get_location(0) + " or soon after";
  }
  uint64_t bytes_read() const override { return source_->bytes_read(); }

 private:
  std::shared_ptr<Source> source_;
  std::shared_ptr<Transform> transform_;
};

class TransformedSink final : public Sink {
 public:
  TransformedSink(std::shared_ptr<Sink> sink, std::shared_ptr<Transform> transform)
      : sink_(std::move(sink)), transform_(std::move(transform)) {}

  void write(std::span<const Pair> pairs) override { sink_->write(transform_->apply(pairs)); }
  void close() override { sink_->close(); }

 private:
  std::shared_ptr<Sink> sink_;
  std::shared_ptr<Transform> transform_;
};

}  // namespace mrfast
