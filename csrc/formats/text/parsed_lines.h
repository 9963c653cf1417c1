// Formats in which a line of text holds one record.
#pragma once

#include <functional>

#include "formats/text/line_source.h"
#include "text/json/json_reader.h"

namespace mrfast {

// Splits each line at its first separator into (key, value). The value is "" if there is no
// separator.
class KeyValueSource final : public Source {
 public:
  KeyValueSource(const Span& span, std::string separator)
      : lines_(span, RecordMode::Text), separator_(std::move(separator)) {}

  std::span<const Pair> next() override;
  std::string get_location(size_t index) override { return lines_.get_location(index); }
  std::string get_cheap_location(size_t index) override { return lines_.get_cheap_location(index); }
  std::string_view rejected_record() const override { return lines_.rejected_record(); }
  uint64_t bytes_read() const override { return lines_.bytes_read(); }

 private:
  LineSource lines_;
  std::string separator_;
  std::array<Pair, LineSource::kMaxBatchLines> pairs_;
};

// Returns (offset, json.loads(line)) for each line that is not blank.
class JsonLinesSource final : public Source {
 public:
  // Parses a line that JsonReader rejects, or throws RecordError.
  using Fallback = std::function<Value(Value line, Arena& arena)>;

  JsonLinesSource(const Span& span, Fallback fallback)
      : lines_(span, RecordMode::Text), fallback_(std::move(fallback)) {}

  std::span<const Pair> next() override;
  std::string get_location(size_t index) override { return lines_.get_location(indexes_[index]); }
  std::string get_cheap_location(size_t index) override {
    return lines_.get_cheap_location(indexes_[index]);
  }
  std::string_view rejected_record() const override {
    return batch_.empty() ? lines_.rejected_record() : batch_[indexes_[0]].value.text();
  }
  uint64_t bytes_read() const override { return lines_.bytes_read(); }

 private:
  // The values of this many lines stay in the L1 cache until the mapper has read them.
  static constexpr size_t kBatchLines = 64;

  LineSource lines_;
  Fallback fallback_;
  JsonReader reader_;
  Arena arena_;
  std::span<const Pair> batch_;  // the current batch of lines_
  size_t consumed_count_ = 0;
  std::array<Pair, kBatchLines> pairs_;
  std::array<uint32_t, kBatchLines> indexes_{};  // the index in batch_ of each pair
};

}  // namespace mrfast
