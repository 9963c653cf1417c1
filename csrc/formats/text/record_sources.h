// Sources of records that are not lines: delimited records, fixed-size records and whole files.
#pragma once

#include <array>

#include "base/bytes.h"
#include "io/span_source.h"

namespace mrfast {

// Delimiters are matched from left to right, as by str.split. A final delimiter starts no record.
class DelimitedSource final : public SpanSource {
 public:
  DelimitedSource(const Span& span, RecordMode mode, std::string delimiter);

  std::span<const Pair> next() override;
  std::string get_location(size_t index) override;

 private:
  size_t find_delimiter(size_t offset);
  size_t find_first_record();

  RecordMode mode_;
  std::string delimiter_;
  std::array<Pair, kBatchPairs> pairs_;
  std::array<size_t, kBatchPairs> starts_{};
};

// Returns the end of the last record that is complete even if more bytes are appended to `file`.
size_t find_complete_delimited_end(const MappedFile& file, std::string_view delimiter);

// Returns (offset, bytes) pairs or, if `key_size` is not 0, (the first `key_size` bytes, the
// remaining bytes). RecordMode::RawKeys with a `key_size` of 0 returns (bytes, None).
class FixedSource final : public SpanSource {
 public:
  FixedSource(const Span& span, RecordMode mode, size_t record_size, size_t key_size);

  std::span<const Pair> next() override;
  std::string get_location(size_t index) override;

 private:
  RecordMode mode_;
  size_t record_size_;
  size_t key_size_;
  size_t batch_start_ = 0;
  std::array<Pair, kBatchPairs> pairs_;
};

// Returns one record, (name, content). `name` is the text of a Str.
class WholeFileSource final : public SpanSource {
 public:
  WholeFileSource(const Span& span, RecordMode mode, std::string_view name);

  std::span<const Pair> next() override;
  std::string get_location(size_t index) override;

 private:
  RecordMode mode_;
  Buffer name_;
  Pair pair_;
  bool is_done_ = false;
};

}  // namespace mrfast
