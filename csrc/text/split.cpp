#include "text/split.h"

#include "text/list_builder.h"
#include "text/unicode.h"

namespace mrfast {
namespace {

using simd::Bytes16;
using simd::Bytes64;

// Returns the mask of the bytes of non-ASCII whitespace among the 64 bytes at `offset`. `carry`
// holds the bits of a character that continues into the next block.
uint64_t match_unicode_whitespace(std::string_view text, size_t offset, uint64_t& carry) {
  const auto match_lead_bytes = [](Bytes16 chunk) {
    return chunk.match_equal('\xC2') | chunk.match_range('\xE1', '\xE3');
  };
  uint64_t leads = Bytes64(text.data() + offset).match_bytes(match_lead_bytes);
  __uint128_t whitespace = carry;
  for (leads &= simd::mask_low_bits(text.size() - offset); leads != 0; leads &= leads - 1) {
    const int position = std::countr_zero(leads);
    const char* lead = text.data() + offset + position;
    if (unicode::Character::from_code_point(utf8::peek_code_point(lead))
            .has_property(unicode::kSpace)) {
      whitespace |= __uint128_t{simd::mask_low_bits(utf8::get_sequence_length(*lead))} << position;
    }
  }
  carry = whitespace >> 64;
  return whitespace;
}

template <bool kIsUnicode>
[[gnu::flatten]] List* split_words(Value text, size_t max_splits, Arena& arena) {
  const AsciiSet whitespace = get_ascii_whitespace(text);
  ListBuilder words(arena);
  uint64_t carry = 0;
  const auto match_word_bytes = [&](size_t offset) {
    words.reserve(33);  // at most 32 words end in a block, plus the final word
    const uint64_t unicode_mask =
        kIsUnicode ? match_unicode_whitespace(text.text(), offset, carry) : 0;
    return ~(whitespace.match_members(Bytes64(text.data() + offset)) | unicode_mask);
  };
  for_each_run(text.size(), match_word_bytes, [&](size_t start, size_t end) {
    const bool can_split = max_splits-- != 0;
    words.push_reserved_item(slice_bytes(text, start, can_split ? end : text.size()));
    return can_split;
  });
  return words.finish_list();
}

}  // namespace

size_t find_text(std::string_view text, std::string_view needle, size_t start) {
  // Longer needles use memmem, since the SIMD search verifies each candidate in time proportional
  // to the needle's size.
  constexpr size_t kMaxSimdNeedleBytes = 64;
  if (start + needle.size() > text.size()) return std::string_view::npos;
  if (needle.empty()) return start;
  if (needle.size() > kMaxSimdNeedleBytes) {
    const void* match =
        memmem(text.data() + start, text.size() - start, needle.data(), needle.size());
    return match != nullptr ? static_cast<const char*>(match) - text.data()
                            : std::string_view::npos;
  }
  const size_t position_count = text.size() - needle.size() + 1;
  const Bytes16 first = Bytes16::broadcast(needle.front());
  const Bytes16 last = Bytes16::broadcast(needle.back());
  for (size_t offset = start; offset < position_count; offset += 16) {
    const char* cursor = text.data() + offset;
    uint32_t candidates = (Bytes16::load(cursor).match_equal(first) &
                           Bytes16::load(cursor + needle.size() - 1).match_equal(last))
                              .to_bitmask();
    for (; candidates != 0; candidates &= candidates - 1) {
      const size_t position = offset + std::countr_zero(candidates);
      if (position >= position_count) break;
      if (needle.size() <= 2 ||
          std::memcmp(text.data() + position, needle.data(), needle.size()) == 0) {
        return position;
      }
    }
  }
  return std::string_view::npos;
}

List* split_words(Value text, size_t max_splits, Arena& arena) {
  return is_single_byte(text) ? split_words<false>(text, max_splits, arena)
                              : split_words<true>(text, max_splits, arena);
}

[[gnu::flatten]] List* split_by_separator(Value text, std::string_view separator, size_t max_splits,
                                          Arena& arena) {
  ListBuilder parts(arena);
  size_t start = 0;
  const auto split_at_position = [&](size_t position) {
    if (max_splits-- == 0) return false;
    parts.push(slice_bytes(text, start, position));
    start = position + separator.size();
    return true;
  };
  if (separator.size() == 1) {
    for_each_occurrence(text.text(), separator.front(), split_at_position);
  } else {
    size_t position = 0;
    do {
      position = find_text(text.text(), separator, start);
    } while (position != std::string_view::npos && split_at_position(position));
  }
  parts.push(slice_bytes(text, start, text.size()));
  return parts.finish_list();
}

}  // namespace mrfast
