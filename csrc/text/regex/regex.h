// Python's regular expressions on Str values.
//
// The TextHost translates a pattern to PCRE2 syntax, expanding every character class to the code
// points that CPython matches. Compile time is proportional to the code points covered, so there
// are three lazily compiled programs: for ASCII subjects, for the Basic Multilingual Plane, and for
// all of Unicode. Simple patterns try regex_runs.h first. Not thread-safe.
#pragma once

#include <memory>

#include "base/arena.h"
#include "text/host.h"
#include "text/split.h"

namespace mrfast {

class Regex;

// An arena-allocated match, which is valid as long as its subject and its Regex are.
struct Match {
  static constexpr uint32_t kUnset = ~uint32_t{0};

  Value subject;
  const Regex* regex;
  const GroupMark* marks;
  uint32_t* positions;

  // Byte offsets into `subject`; kUnset for a group that did not participate in the match.
  uint32_t start(size_t group) const { return resolve_mark(marks[2 * group]); }
  uint32_t end(size_t group) const { return resolve_mark(marks[(2 * group) + 1]); }
  Value group(size_t group, Value default_value = Value::make_none()) const {
    return start(group) == kUnset ? default_value : slice_bytes(subject, start(group), end(group));
  }

 private:
  uint32_t resolve_mark(GroupMark mark) const {
    return positions[mark.position_index] + mark.offset;
  }
};

class Regex {
 public:
  enum class Anchor : uint8_t { None, Start, Both };  // search, match and fullmatch
  // Unsupported means that the subject contains a lone surrogate or that PCRE2 reached a limit.
  enum class MatchStatus : uint8_t { NoMatch, Matched, Unsupported };

  Regex(std::string_view pattern, int flags, TextHost::PatternInfo info);
  ~Regex();

  uint32_t group_count() const { return info_.group_count; }
  // The named groups in order, as pairs of a padded name and a group number.
  std::span<const Pair> group_names() const { return names_; }

  // Allocates the result object for find_match().
  Match* allocate_match(Value subject, Arena& arena) const {
    auto* match = arena.allocate<Match>(1);
    return new (match) Match{subject, this, nullptr, arena.allocate<uint32_t>(position_count_)};
  }
  Match* copy_match(const Match& match, Arena& arena) const;

  MatchStatus find_match(Match& match, Anchor anchor) {
    return find_match(match, anchor, classify_subject(match), 0, false);
  }

  // Calls `visit(match)` for each match that finditer() yields, until `visit` returns false; each
  // match overwrites the previous match. Returns false on MatchStatus::Unsupported, possibly after
  // some calls.
  template <class Visit>
  bool for_each_match(Value subject, Arena& arena, Visit visit);

 private:
  enum class CharacterRange : uint8_t { Ascii, Bmp, All, Surrogates };
  class Programs;

  static CharacterRange classify_subject(const Match& match) {
    return match.subject.is_ascii() ? CharacterRange::Ascii
                                    : classify_subject(match.subject.text());
  }
  static CharacterRange classify_subject(std::string_view text);

  // If `must_advance` is true, an empty match at `start_offset` is skipped.
  MatchStatus find_match(Match& match, Anchor anchor, CharacterRange range, size_t start_offset,
                         bool must_advance);
  MatchStatus find_by_runs(Match& match, Anchor anchor, size_t& start_offset) const;

  TextHost::PatternInfo info_;
  size_t position_count_;
  // The marks for a match by PCRE2, which records group positions directly.
  std::vector<GroupMark> pcre2_marks_;
  std::vector<Pair> names_;
  std::unique_ptr<Programs> programs_;
};

template <class Visit>
bool Regex::for_each_match(Value subject, Arena& arena, Visit visit) {
  Match& match = *allocate_match(subject, arena);
  const CharacterRange range = Regex::classify_subject(match);
  if (range == CharacterRange::Ascii && info_.runs && info_.runs->is_single_run) {
    const RegexRuns::Step run = info_.runs->steps.front();
    match.marks = info_.runs->marks.data();
    const auto match_members = [&](size_t offset) {
      return run.set.match_members(simd::Bytes64(subject.data() + offset));
    };
    for_each_run(subject.size(), match_members, [&](size_t start, size_t end) {
      match.positions[0] = start;
      match.positions[1] = end;
      return end - start < run.min_count || visit(match);
    });
    return true;
  }
  size_t start_offset = 0;
  for (bool must_advance = false;;
       start_offset = match.end(0), must_advance = match.start(0) == start_offset) {
    const MatchStatus status = find_match(match, Anchor::None, range, start_offset, must_advance);
    if (status != MatchStatus::Matched || !visit(match)) return status != MatchStatus::Unsupported;
  }
}

}  // namespace mrfast
