#include "text/casing.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "base/simd.h"

namespace mrfast {
namespace {

using unicode::Case;
using unicode::Character;

constexpr char32_t kCapitalSigma = 0x3A3;

// Returns whether the sigma at [`start`, `end`) is word-final: after a cased letter and not before
// one.
[[gnu::noinline]] bool is_final_sigma(std::string_view text, const char* start, const char* end) {
  bool cased_before = false;
  while (start != text.begin()) {
    start = utf8::find_previous_start(start);
    const Character previous = Character::from_code_point(utf8::peek_code_point(start));
    if (previous.has_property(unicode::kCaseIgnorable)) continue;
    cased_before = previous.has_property(unicode::kCased);
    break;
  }
  while (end != text.end()) {
    const Character next = Character::from_code_point(utf8::read_code_point(end));
    if (!next.has_property(unicode::kCaseIgnorable)) {
      return cased_before && !next.has_property(unicode::kCased);
    }
  }
  return cased_before;
}

// Copies up to 16 ASCII bytes from `source` to `out`, inverting the case of the 26 letters that
// begin at `first`. Returns the number of valid bytes, at most `max_size`.
size_t flip_ascii(const char* source, size_t max_size, char first, char* out) {
  const auto chunk = simd::Bytes16::load(source);
  flip_letters(chunk, first, static_cast<char>(first + ('z' - 'a'))).store(out);
  return std::min(max_size, simd::find_first_bit(chunk.to_bitmask() | 1U << 16));
}

// Converts each character to the case that `select_case(character)` returns. If `first_flipped` is
// nonzero, it is the first of the ASCII letters that change, and ASCII runs bypass `select_case`.
template <class SelectCase>
Value map_cases(Value text, Arena& arena, SelectCase select_case, char first_flipped = 0) {
  char* const buffer = arena.allocate(text.size() * unicode::kMaxExpansion);
  char* out = buffer;
  const char* const end = text.data() + text.size();
  for (const char* cursor = text.data(); cursor != end;) {
    // Requires four ASCII bytes: the SIMD path is slower for a single space between non-ASCII
    // words.
    if (first_flipped != 0 && (load<uint32_t>(cursor) & 0x80808080) == 0) {
      const size_t run_length = flip_ascii(cursor, end - cursor, first_flipped, out);
      cursor += run_length;
      out += run_length;
      continue;
    }
    const char* start = cursor;
    const char32_t code_point = utf8::read_code_point(cursor);
    const Character character = Character::from_code_point(code_point);
    const std::optional<Case> target_case = select_case(character);
    if (!character.has_mappings() || !target_case) {
      std::memcpy(out, start, 4);
      out += cursor - start;
    } else if (code_point == kCapitalSigma && target_case == Case::Lower) [[unlikely]] {
      out = utf8::write_code_point(out, is_final_sigma(text.text(), start, cursor) ? U'ς' : U'σ');
    } else {
      const unicode::Mapping& mapping = character.get_mapping(*target_case);
      std::memcpy(out, &mapping, sizeof mapping);
      out += mapping.size;
    }
  }
  arena.trim_last(out);
  return text.with_text(buffer, out - buffer);
}

// Returns whether `predicate(character)` is true for every character of `text`, in order.
template <class Predicate>
bool test_characters(Value text, Predicate predicate) {
  for (const char* cursor = text.data(); cursor != text.text().end();) {
    if (!predicate(Character::from_code_point(utf8::read_code_point(cursor)))) return false;
  }
  return true;
}

}  // namespace

Value convert_case(Value text, CaseConversion conversion, Arena& arena) {
  bool is_in_word = false;
  switch (conversion) {
    case CaseConversion::Title:
      return map_cases(text, arena, [&is_in_word](Character character) {
        return std::exchange(is_in_word, character.has_property(unicode::kCased)) ? Case::Lower
                                                                                  : Case::Title;
      });
    case CaseConversion::Capitalize:
      return map_cases(text, arena, [&is_in_word](Character) {
        return std::exchange(is_in_word, true) ? Case::Lower : Case::Title;
      });
    case CaseConversion::Swap:
      return map_cases(text, arena, [](Character character) -> std::optional<Case> {
        if (character.has_property(unicode::kUpper)) return Case::Lower;
        return character.has_property(unicode::kLower) ? std::optional(Case::Upper) : std::nullopt;
      });
    default:
      const Case target_case = conversion == CaseConversion::Lower   ? Case::Lower
                               : conversion == CaseConversion::Upper ? Case::Upper
                                                                     : Case::Fold;
      return map_cases(
          text, arena, [target_case](Character) { return target_case; },
          target_case == Case::Upper ? 'a' : 'A');
  }
}

bool all_have_property(Value text, unicode::Property property) {
  return test_characters(
      text, [property](Character character) { return character.has_property(property); });
}

bool is_all_in_case(Value text, unicode::Property letter_case) {
  bool has_cased = false;
  const auto is_valid = [&](Character character) {
    has_cased = has_cased || character.has_property(letter_case);
    return character.has_property(letter_case) || !character.has_property(unicode::kCased);
  };
  return test_characters(text, is_valid) && has_cased;
}

bool is_title(Value text) {
  bool has_cased = false;
  bool in_word = false;
  const auto is_valid = [&](Character character) {
    const bool follows_letter = std::exchange(in_word, character.has_property(unicode::kCased));
    has_cased = has_cased || in_word;
    return !in_word || character.has_property(unicode::kTitle) != follows_letter;
  };
  return test_characters(text, is_valid) && has_cased;
}

}  // namespace mrfast
