// Adapters that apply a Protocol to the sources, sinks and groups of an mrjob step.
#pragma once

#include <array>

#include "frontends/mrjob/protocol.h"
#include "pipeline/groups.h"
#include "pipeline/transform.h"

namespace mrfast {

// Parses the lines of another source into pairs.
class ProtocolSource final : public Source {
 public:
  ProtocolSource(std::shared_ptr<Source> lines, std::shared_ptr<Protocol> protocol)
      : lines_(std::move(lines)), protocol_(std::move(protocol)) {}

  std::span<const Pair> next() override;
  std::string get_location(size_t index) override {
    return lines_->get_location(first_index_ + index);
  }
  uint64_t bytes_read() const override { return lines_->bytes_read(); }

 private:
  std::shared_ptr<Source> lines_;
  std::shared_ptr<Protocol> protocol_;
  std::span<const Pair> batch_;  // the current batch of lines_
  size_t first_index_ = 0;       // pairs_[0] comes from this line of batch_
  size_t consumed_count_ = 0;
  Arena arena_;
  std::array<Pair, kBatchPairs> pairs_;
};

// How ProtocolWriter converts the pairs that a phase yields.
enum class OutputMode : uint8_t {
  Lines,    // each pair is formatted by Protocol::write
  Pairs,    // each pair is converted by Protocol::round_trip
  Shuffle,  // each pair is encoded by Protocol::encode_for_shuffle
};

class ProtocolWriter final : public Transform {
 public:
  ProtocolWriter(std::shared_ptr<Protocol> protocol, OutputMode mode)
      : protocol_(std::move(protocol)), mode_(mode) {}

 private:
  void rewrite_pairs(std::span<const Pair> pairs) override;

  std::shared_ptr<Protocol> protocol_;
  OutputMode mode_;
  Buffer line_;
};

// The groups that a combiner or reducer reads. Their pairs were written with OutputMode::Shuffle
// or, with `from_lines`, are lines split before their first tab.
class ProtocolGroups final : public Groups {
 public:
  ProtocolGroups(std::shared_ptr<Groups> groups, std::shared_ptr<Protocol> protocol,
                 bool from_lines)
      : groups_(std::move(groups)), protocol_(std::move(protocol)), from_lines_(from_lines) {}

  bool next_group() override;
  void rewind() override;

 private:
  bool next_window() override;
  std::string_view convert_window(std::string_view window);
  const char* read_line(const char* cursor, const char* end, Pair& pair, Arena& arena);

  std::shared_ptr<Groups> groups_;
  std::shared_ptr<Protocol> protocol_;
  bool from_lines_;
  Arena group_arena_;
  Arena line_arena_;
  Buffer window_;
};

}  // namespace mrfast
