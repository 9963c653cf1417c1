// The sink in front of the spill buffer: partitions records and splits groups into block-sized
// records.
#pragma once

#include <string>
#include <vector>

#include "pipeline/sink.h"
#include "shuffle/map/key_batch.h"
#include "shuffle/map/partition.h"
#include "shuffle/map/spill_buffer.h"

namespace mrfast {

class SpillSink final : public Sink {
 public:
  // With `raw_keys`, keys are Bytes that are sorted without encoding.
  SpillSink(std::string path, size_t memory, Partitioner partitioner, bool raw_keys)
      : buffer_(std::move(path), memory),
        partitioner_(std::move(partitioner)),
        raw_keys_(raw_keys) {}

  // Writes one record for each pair.
  void write(std::span<const Pair> pairs) override;
  // Writes any number of encoded values of one key. Both strings of `group` must be padded.
  void write_group(Record group);
  void close() override { runs_ = buffer_.finish_runs(); }

  uint64_t wrap_count() const { return buffer_.wrap_count(); }
  // Returns the runs, which are valid after close().
  const std::vector<Run>& runs() const { return runs_; }

 private:
  std::string_view prepend_partition(Record record);

  SpillBuffer buffer_;
  Partitioner partitioner_;
  bool raw_keys_;
  KeyBatch batch_;
  Buffer key_;
  Buffer value_;
  std::vector<Run> runs_;
};

}  // namespace mrfast
