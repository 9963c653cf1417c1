#include "formats/text/line_scanner.h"

#include <algorithm>
#include <cstring>

namespace mrfast {
namespace {

// A long scan releases the pages already scanned after this many bytes.
constexpr size_t kReleaseBytes = size_t{1} << 20;

}  // namespace

size_t LineScanner::find_next_line(size_t offset, size_t limit) {
  if (file_.data()[offset] == '\n') return offset + 1;
  for (; offset < limit; offset += 64) {
    const uint64_t line_ends = find_line_ends(offset);
    if (line_ends != 0) return skip_terminator(offset + std::countr_zero(line_ends));
    file_.release_before(offset);
  }
  return limit;
}

size_t LineScanner::skip_lines(size_t start, size_t count) {
  if (count == 0) return std::min(start, file_.size());
  for (; start < file_.size(); start += 64) {
    __builtin_prefetch(file_.data() + start + kPrefetchBytes);
    if (start % kReleaseBytes < 64) file_.release_before(start);
    for (uint64_t line_ends = find_line_ends(start); line_ends != 0; line_ends &= line_ends - 1) {
      if (--count == 0)
        return std::min(skip_terminator(start + simd::find_first_bit(line_ends)), file_.size());
    }
  }
  return file_.size();
}

size_t LineScanner::find_line_start(size_t offset, size_t min_offset) const {
  const auto find_after_last = [&](char byte, size_t chunk_start) {
    const void* match = memrchr(file_.data() + chunk_start, byte, offset - chunk_start);
    return match == nullptr ? chunk_start : static_cast<const char*>(match) - file_.data() + 1;
  };
  while (true) {
    const size_t chunk_start = offset - std::min(offset - min_offset, kReleaseBytes);
    const size_t after_lf = find_after_last('\n', chunk_start);
    const size_t start = is_text_ ? find_after_last('\r', after_lf) : after_lf;
    if (start > chunk_start || chunk_start == min_offset) return start;
    offset = chunk_start;
    file_.release_from(offset);
  }
}

size_t LineScanner::find_complete_end() const {
  // A final CR may be the first byte of a CRLF.
  return find_line_start(file_.size() - (file_.view().ends_with('\r') ? 1 : 0), 0);
}

size_t LineScanner::count_lines_before(size_t offset) {
  if (offset < counted_end_) counted_end_ = line_count_ = 0;
  while (counted_end_ < offset) {
    const size_t chunk_end = std::min(offset, counted_end_ + kReleaseBytes);
    size_t count = 0;
    for (size_t position = counted_end_; position < chunk_end; position += 64) {
      __builtin_prefetch(file_.data() + position + kPrefetchBytes);
      count += std::popcount(find_line_ends(position) & simd::mask_low_bits(chunk_end - position));
    }
    line_count_ += count;
    counted_end_ = chunk_end;
    file_.release_before(chunk_end);
  }
  return line_count_;
}

}  // namespace mrfast
