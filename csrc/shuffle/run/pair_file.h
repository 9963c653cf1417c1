// Typed pairs in a file, in write order: the output of a step, or a result for Python. The file is
// one unsorted run whose keys use the value encoding.
#pragma once

#include <array>
#include <string>

#include "base/arena.h"
#include "pipeline/sink.h"
#include "pipeline/source.h"
#include "shuffle/run/run_reader.h"
#include "shuffle/run/run_writer.h"

namespace mrfast {

class PairSink : public Sink {
 public:
  // The file is never compressed; enable_spill_compression() applies only to the shuffle's runs.
  explicit PairSink(const std::string& path) : writer_(path, false) {}

  void write(std::span<const Pair> pairs) override;
  void close() override;

  // Returns the run, which is valid after close().
  const Run& run() const { return run_; }

 private:
  RunWriter writer_;
  Buffer encoded_;
  Run run_;
};

class PairSource final : public Source {
 public:
  // `run` may be restricted to the blocks between two of its samples.
  explicit PairSource(const Run& run) : reader_(run), start_(run.start) {}

  std::span<const Pair> next() override;
  std::string get_location(size_t index) override;
  uint64_t bytes_read() const override { return reader_.position() - start_; }

 private:
  RunReader reader_;
  uint64_t start_;
  Arena arena_;
  std::array<Pair, kBatchPairs> pairs_;
  size_t size_ = 0;
};

}  // namespace mrfast
