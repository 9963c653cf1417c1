// Finding and counting the lines of a mapped file.
#pragma once

#include <bit>

#include "base/simd.h"
#include "io/mapped_file.h"

namespace mrfast {

// The hardware prefetcher stops at each page boundary; scans run this far ahead of it.
inline constexpr size_t kPrefetchBytes = 4096;

// Writes `base` plus the index of each of the `count` set bits to `positions`, followed by up to 16
// undefined entries. Fixed iteration counts keep the branches predictable, unlike a loop over the
// bits.
template <int kUnrolledCount>
inline void write_positions(uint64_t bits, int count, uint32_t base, uint32_t* positions) {
  const auto write_range = [&](int start, int end) {
#pragma GCC unroll 8
    for (int index = start; index < end; ++index) {
      positions[index] = base + __builtin_ctzll(bits | 1ULL << 63);
      bits &= bits - 1;
    }
  };
  write_range(0, kUnrolledCount);
  if (count > kUnrolledCount) write_range(kUnrolledCount, kUnrolledCount + 6);
  if (count > kUnrolledCount + 6) write_range(kUnrolledCount + 6, kUnrolledCount + 14);
  if (count > kUnrolledCount + 14) write_range(kUnrolledCount + 14, count);
}

// Text lines end with LF, CRLF or CR, and byte lines with LF. `file` must outlive the scanner.
class LineScanner {
 public:
  LineScanner(MappedFile& file, bool is_text) : file_(file), is_text_(is_text) {}

  // Returns a bit mask of the line ends in the 64 bytes from `offset`, without the LF of a CRLF.
  uint64_t find_line_ends(size_t offset) const {
    const simd::Bytes64 block(file_.data() + offset);
    const uint64_t lf_mask = block.match_equal('\n');
    if (!is_text_) return lf_mask;
    const uint64_t cr_mask = block.match_equal('\r');
    const bool after_cr = offset > 0 && file_.data()[offset - 1] == '\r';
    return cr_mask | (lf_mask & ~(cr_mask << 1 | static_cast<uint64_t>(after_cr)));
  }

  // Returns the start of the line after the terminator at `end`.
  size_t skip_terminator(size_t end) const {
    return end + (file_.data()[end] == '\r' && file_.data()[end + 1] == '\n' ? 2 : 1);
  }

  // Returns the start of the first line after `offset`, or at least `limit` if none starts before
  // `limit`.
  size_t find_next_line(size_t offset, size_t limit);
  // Returns the start of the `count`th line after the line at `start`, or the file's size.
  size_t skip_lines(size_t start, size_t count);
  // Returns the start of the line that contains `offset`, or `min_offset` if that is greater.
  size_t find_line_start(size_t offset, size_t min_offset) const;
  // Returns the end of the last line that is complete even if more bytes are appended to the file.
  size_t find_complete_end() const;
  // Counts the lines that end before `offset`. Calls with increasing offsets share one pass.
  size_t count_lines_before(size_t offset);

 private:
  MappedFile& file_;
  bool is_text_;
  size_t counted_end_ = 0;
  size_t line_count_ = 0;
};

}  // namespace mrfast
