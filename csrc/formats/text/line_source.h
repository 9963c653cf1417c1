// The lines of a span of a file.
#pragma once

#include <array>
#include <string>

#include "formats/text/line_scanner.h"
#include "io/span_source.h"

namespace mrfast {

class LineSource final : public SpanSource {
 public:
  // The last 64-byte block of a scan can add 64 lines beyond kBatchPairs.
  static constexpr size_t kMaxBatchLines = kBatchPairs + 64;

  LineSource(const Span& span, RecordMode mode);

  std::span<const Pair> next() override;
  std::string get_location(size_t index) override;
  std::string get_cheap_location(size_t index) override;

 private:
  bool is_text() const { return mode_ == RecordMode::Text; }
  size_t scan_line_ends();
  void record_non_ascii_lines(uint64_t non_ascii_mask, uint64_t line_end_mask, size_t line_index);
  size_t make_pairs(size_t line_count);
  size_t check_utf8(size_t line_count);

  RecordMode mode_;
  LineScanner line_scanner_;
  bool is_in_rejected_line_ = false;

  size_t batch_start_ = 0;
  bool has_cr_ = false;
  std::array<uint32_t, kMaxBatchLines> line_ends_{};  // relative to batch_start_
  std::array<uint32_t, kMaxBatchLines> non_ascii_lines_{};
  size_t non_ascii_count_ = 0;
  std::array<Pair, kMaxBatchLines> pairs_;
};

}  // namespace mrfast
