#include "text/regex/regex.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <array>

#include "base/utf8.h"
#include "value/text.h"

namespace mrfast {
namespace {

template <class T, auto kFree>
using Handle = std::unique_ptr<T, std::integral_constant<decltype(kFree), kFree>>;

// Returns the offset of the first byte in `set` at or after `offset`, or an offset at or past the
// end of `text`.
size_t find_member(std::string_view text, size_t offset, const AsciiSet& set) {
  for (; offset < text.size(); offset += 16) {
    const int skipped = std::countr_one(
        set.match_non_members(simd::Bytes16::load(text.data() + offset)).to_bitmask());
    if (skipped < 16) return offset + skipped;
  }
  return offset;
}

}  // namespace

class Regex::Programs {
 public:
  Programs(std::string_view pattern, int flags, uint32_t group_count)
      : pattern_(pattern),
        flags_(flags),
        match_data_(pcre2_match_data_create(group_count + 1, nullptr)) {
    if (!match_data_) throw std::bad_alloc();
  }

  // Runs PCRE2, and stores the start and end of each group in `match.positions`.
  MatchStatus run(Match& match, Anchor anchor, CharacterRange range, size_t start_offset,
                  bool must_advance) {
    auto& program = programs_[static_cast<size_t>(range)][static_cast<size_t>(anchor)];
    if (!program) [[unlikely]]
      program = compile(anchor, range);
    if (!*program) return MatchStatus::Unsupported;
    const int pair_count = pcre2_jit_match(
        program->get(), reinterpret_cast<PCRE2_SPTR>(match.subject.data()), match.subject.size(),
        start_offset, must_advance ? PCRE2_NOTEMPTY_ATSTART : 0, match_data_.get(), nullptr);
    if (pair_count <= 0) {
      return pair_count == PCRE2_ERROR_NOMATCH ? MatchStatus::NoMatch : MatchStatus::Unsupported;
    }
    const size_t position_count = 2 * (size_t{match.regex->group_count()} + 1);
    for (size_t index = 0; index < position_count; ++index) {
      match.positions[index] =
          index < 2 * static_cast<size_t>(pair_count) ? ovector_[index] : Match::kUnset;
    }
    return MatchStatus::Matched;
  }

 private:
  using Code = Handle<pcre2_code, pcre2_code_free>;

  // Returns null if the pattern exceeds PCRE2's limits or the system forbids JIT compilation.
  [[gnu::noinline]] Code compile(Anchor anchor, CharacterRange range) const {
    static constexpr std::array<char32_t, 3> kLimits = {0x80, 0x10000, utf8::kCodePointCount};
    const char32_t limit = kLimits.at(static_cast<size_t>(range));
    const std::string source =
        TextHost::get_instance()->translate_pattern(pattern_, flags_, limit) +
        (anchor == Anchor::Both ? "\\z" : "");
    const uint32_t options = (anchor != Anchor::None ? PCRE2_ANCHORED : 0) |
                             (range != CharacterRange::Ascii ? PCRE2_UTF : 0);
    int error = 0;
    PCRE2_SIZE error_offset = 0;
    Code code(pcre2_compile(reinterpret_cast<PCRE2_SPTR>(source.data()), source.size(), options,
                            &error, &error_offset, nullptr));
    if (code && pcre2_jit_compile(code.get(), PCRE2_JIT_COMPLETE) != 0) code.reset();
    return code;
  }

  std::string pattern_;
  int flags_;
  std::array<std::array<std::optional<Code>, 3>, 3> programs_;
  Handle<pcre2_match_data, pcre2_match_data_free> match_data_;
  const PCRE2_SIZE* ovector_ = match_data_ ? pcre2_get_ovector_pointer(match_data_.get()) : nullptr;
};

Regex::Regex(std::string_view pattern, int flags, TextHost::PatternInfo info)
    : info_(std::move(info)),
      position_count_(2 * (size_t{group_count()} + 1)),
      programs_(std::make_unique<Programs>(pattern, flags, group_count())) {
  for (uint32_t index = 0; index < position_count_; ++index) pcre2_marks_.push_back({index, 0});
  if (info_.runs) position_count_ = std::max(position_count_, info_.runs->steps.size() + 1);
  for (auto& [name, number] : info_.group_names) {
    const size_t size = name.size();
    name.append(kPadding, '\0');
    const std::string_view padded(name.data(), size);
    names_.push_back({Value::make_str(padded, is_ascii(padded)), Value::make_int(number)});
  }
}

Regex::~Regex() = default;

Match* Regex::copy_match(const Match& match, Arena& arena) const {
  Match* copy = allocate_match(match.subject, arena);
  copy->marks = match.marks;
  std::copy_n(match.positions, position_count_, copy->positions);
  return copy;
}

Regex::CharacterRange Regex::classify_subject(std::string_view text) {
  uint64_t non_ascii_mask = 0;
  uint64_t astral_mask = 0;
  for (size_t offset = 0; offset < text.size(); offset += 64) {
    const simd::Bytes64 block(text.data() + offset);
    const uint64_t valid_mask = simd::mask_low_bits(text.size() - offset);
    non_ascii_mask |= block.match_non_ascii() & valid_mask;
    astral_mask |= block.match_bytes([](auto chunk) { return chunk.match_range('\xF0', '\xFF'); }) &
                   valid_mask;
  }
  if (non_ascii_mask == 0) return CharacterRange::Ascii;
  if (has_surrogate(text)) return CharacterRange::Surrogates;
  return astral_mask != 0 ? CharacterRange::All : CharacterRange::Bmp;
}

Regex::MatchStatus Regex::find_match(Match& match, Anchor anchor, CharacterRange range,
                                     size_t start_offset, bool must_advance) {
  if (range == CharacterRange::Ascii && info_.runs) {
    const MatchStatus status = find_by_runs(match, anchor, start_offset);
    if (status != MatchStatus::Unsupported) return status;
  }
  if (range == CharacterRange::Surrogates) return MatchStatus::Unsupported;
  match.marks = pcre2_marks_.data();
  return programs_->run(match, anchor, range, start_offset, must_advance);
}

// Tries only the first offset at which a match could begin, and advances `start_offset` to that
// offset.
Regex::MatchStatus Regex::find_by_runs(Match& match, Anchor anchor, size_t& start_offset) const {
  const RegexRuns& runs = *info_.runs;  // NOLINT(bugprone-unchecked-optional-access)
  const std::string_view text = match.subject.text();
  const bool is_anchored = anchor != Anchor::None || runs.is_start_anchored;
  if (!is_anchored) start_offset = find_member(text, start_offset, runs.first_bytes);
  if (is_anchored ? start_offset != 0 : start_offset >= text.size()) return MatchStatus::NoMatch;
  const size_t end = runs.match_at(text, start_offset, match.positions);
  if (end != 0 && (end == text.size() || (anchor != Anchor::Both && !runs.is_end_anchored))) {
    match.marks = runs.marks.data();
    return MatchStatus::Matched;
  }
  const bool is_final =
      is_anchored && runs.is_failure_final && !(runs.is_end_anchored && text.ends_with('\n'));
  return is_final ? MatchStatus::NoMatch : MatchStatus::Unsupported;
}

}  // namespace mrfast
