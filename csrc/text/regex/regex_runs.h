// The fast path for ASCII subjects and patterns that are a sequence of literals and repeated
// character classes (runs).
//
// The matcher tries only the first path of a backtracking matcher, in which every run is maximal,
// and finds each run's end with one vector comparison. A match on that path is the correct match. A
// failure is final only if no run could backtrack over a character that the next step accepts.
#pragma once

#include <vector>

#include "text/ascii_set.h"

namespace mrfast {

// The start or end of a group: `offset` bytes after the recorded position `position_index`.
struct GroupMark {
  uint32_t position_index = 0;
  uint32_t offset = 0;
};

struct RegexRuns {
  // Matches `min_count` to `max_count` members of `set`, then up to eight literal bytes.
  struct Step {
    AsciiSet set;
    uint32_t min_count = 0;
    uint32_t max_count = 0;
    uint32_t literal_size = 0;
    bool repeats_set = false;        // `set` equals that of the previous step
    bool excludes_one_byte = false;  // `set` holds every ASCII byte except `excluded_byte`
    char excluded_byte = 0;
    uint64_t literal = 0;
    uint64_t literal_mask = 0;
  };

  std::vector<Step> steps;         // the sequence of steps never matches an empty string
  std::vector<GroupMark> marks;    // two per group; position 0 is the start, then each run's end
  AsciiSet first_bytes;            // the characters that can begin a match
  bool is_start_anchored = false;  // the pattern begins with ^
  bool is_end_anchored = false;    // the pattern ends with $
  // A failed match is final, except for a $ before a trailing newline.
  bool is_failure_final = false;
  bool is_single_run = false;  // the pattern is one unbounded run

  // `members` must be sorted.
  void add_step(std::string_view members, uint32_t min_count, uint32_t max_count,
                std::string_view literal);

  // Matches the steps at `offset` and fills `positions`. Returns the end of the match, or 0.
  size_t match_at(std::string_view text, size_t offset, uint32_t* positions) const;
};

}  // namespace mrfast
