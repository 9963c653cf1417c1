// A batch is read in three passes: find the line ends 64 bytes at a time, make the pairs, and
// check the few lines that hold non-ASCII bytes.

#include "formats/text/line_source.h"

#include <bit>
#include <utility>

#include "base/error.h"
#include "base/limits.h"
#include "base/simd.h"

namespace mrfast {
namespace {

// A batch of long lines ends at this size, so that its bytes stay in the L1 cache.
constexpr size_t kBatchBytes = size_t{16} << 10;

}  // namespace

LineSource::LineSource(const Span& span, RecordMode mode)
    : SpanSource(span), mode_(mode), line_scanner_(file_, is_text()) {
  if (start_ > 0) position_ = line_scanner_.find_next_line(start_ - 1, end_);
  if (is_text() && file_.size() == get_bom_size()) position_ = end_;
}

void LineSource::record_non_ascii_lines(uint64_t non_ascii_mask, uint64_t line_end_mask,
                                        size_t line_index) {
  for (; non_ascii_mask != 0; ++line_index, line_end_mask &= line_end_mask - 1) {
    const uint64_t line_mask = line_end_mask ^ (line_end_mask - 1);
    const bool is_recorded =
        non_ascii_count_ > 0 && non_ascii_lines_[non_ascii_count_ - 1] == line_index;
    if ((non_ascii_mask & line_mask) != 0 && !is_recorded)
      non_ascii_lines_[non_ascii_count_++] = line_index;
    non_ascii_mask &= ~line_mask;
  }
}

// Fills line_ends_ and returns the number of lines, some of which may start after the span.
size_t LineSource::scan_line_ends() {
  const char* data = file_.data() + position_;
  const size_t remaining_bytes = file_.size() - position_;
  const size_t target_bytes = std::min(kBatchBytes, end_ - position_);
  size_t line_count = 0;
  size_t scanned_bytes = 0;
  bool has_cr = false;
  non_ascii_count_ = 0;
  for (; scanned_bytes < remaining_bytes && line_count < kBatchPairs &&
         (scanned_bytes < target_bytes || line_count == 0);
       scanned_bytes += 64) {
    __builtin_prefetch(data + scanned_bytes + kPrefetchBytes);
    const simd::Bytes64 block(data + scanned_bytes);
    uint64_t line_end_mask = block.match_equal('\n');
    if (is_text() &&
        (has_cr || block.any_of([](auto lanes) { return lanes | lanes.match_equal('\r'); }))) {
      has_cr = has_cr || block.match_equal('\r') != 0;
      if (has_cr) line_end_mask = line_scanner_.find_line_ends(position_ + scanned_bytes);
      record_non_ascii_lines(block.match_non_ascii(), line_end_mask, line_count);
    }
    if (line_end_mask == 0 && scanned_bytes >= kBatchBytes) [[unlikely]] {
      if (scanned_bytes > kMaxRecordBytes) break;
      file_.release_before(position_ + scanned_bytes);
    }
    const int count = std::popcount(line_end_mask);
    write_positions<2>(line_end_mask, count, scanned_bytes, &line_ends_[line_count]);
    line_count += count;
  }
  has_cr_ = has_cr;
  if (line_count == 0) line_ends_[line_count++] = std::min(scanned_bytes, remaining_bytes);
  return line_count;
}

size_t LineSource::make_pairs(size_t line_count) {
  const char* data = file_.data();
  const size_t base = position_;
  const size_t split_end = end_;
  const bool has_cr = has_cr_;
  const bool raw_keys = mode_ == RecordMode::RawKeys;
  const Value value_prototype = is_text() ? Value::make_str({}, true) : Value::make_bytes({});
  const auto origin = static_cast<int64_t>(origin_.offset);
  size_t start = base;
  size_t line_index = 0;
  for (; line_index < line_count && start < split_end; ++line_index) {
    const size_t end = base + line_ends_[line_index];
    const std::string_view content(data + start, end - start);
    pairs_[line_index].key = raw_keys ? Value::make_bytes(content)
                                      : Value::make_int(origin + static_cast<int64_t>(start));
    pairs_[line_index].value =
        raw_keys ? Value::make_none() : value_prototype.with_text(content.data(), content.size());
    start = has_cr ? line_scanner_.skip_terminator(end) : end + 1;
  }
  position_ = start;
  return line_index;
}

// Returns the number of lines before the first line with invalid UTF-8. Throws RecordError if the
// invalid line is the first line of the batch.
size_t LineSource::check_utf8(size_t line_count) {
  for (const size_t line_index : std::span(non_ascii_lines_.data(), non_ascii_count_)) {
    if (line_index >= line_count) break;
    Pair& pair = pairs_[line_index];
    std::string_view content = pair.value.text();
    if (pair.key.as_int() == 0 && content.starts_with(kBom)) content.remove_prefix(kBom.size());
    if (is_valid_text(content)) {
      pair.value = Value::make_str(content, false);
    } else if (line_index > 0) {
      position_ = pair.key.as_int() - origin_.offset;
      return line_index;
    } else {
      position_ = line_scanner_.skip_terminator(batch_start_ + line_ends_[0]);
      rejected_record_ = content;
      throw RecordError(std::string("the line ") + kNotUtf8);
    }
  }
  return line_count;
}

std::span<const Pair> LineSource::next() {
  if (std::exchange(is_in_rejected_line_, false))
    position_ = line_scanner_.find_next_line(position_, end_);
  batch_start_ = position_;
  if (position_ >= end_) return {};
  file_.release_before(position_);
  const size_t line_count = scan_line_ends();
  if (position_ + line_ends_[0] == file_.size() && append_watch_.has_grown()) {
    position_ = end_;
    return {};
  }
  if (line_ends_[0] > kMaxRecordBytes) {
    is_in_rejected_line_ = true;
    rejected_record_ = {};
    throw RecordError("the line at byte " + std::to_string(origin_.offset + position_) + " " +
                      kRecordTooLarge);
  }
  return {pairs_.data(), check_utf8(make_pairs(line_count))};
}

std::string LineSource::get_location(size_t index) {
  return "line " + std::to_string(origin_.line_count +
                                  line_scanner_.count_lines_before(batch_start_) + index + 1);
}

std::string LineSource::get_cheap_location(size_t index) {
  if (!exceeds_line_count_limit()) return get_location(index);
  return format_byte_location(make_offset_key(
      index == 0 ? batch_start_
                 : line_scanner_.skip_terminator(batch_start_ + line_ends_[index - 1])));
}

}  // namespace mrfast
