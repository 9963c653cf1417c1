// Builtins that find and replace substrings of a str or bytes.

#include "text/split.h"
#include "vm/builtins/text.h"

namespace mrfast::vm {
namespace {

constexpr size_t kNotFound = std::string_view::npos;

[[gnu::noinline]] Value apply_bounds(Value text, Value start, Value end) {
  const auto is_valid_bound = [](Value value) { return is_omitted(value) || value.is(Tag::Int); };
  if (!is_valid_bound(start) || !is_valid_bound(end)) return take_slow_path();
  return slice_characters(text, start.is(Tag::Int) ? start.as_int() : 0,
                          end.is(Tag::Int) ? end.as_int() : static_cast<int64_t>(text.size()));
}

// Returns the slice of argument 0 between the bounds in arguments 2 and 3, in which to search for
// `needle`. Whether an empty `needle` matches depends on the unclamped bounds, so that case takes
// the slow path.
Value get_search_range(Call call, Value needle) {
  if (!are_same_text_type(call[0], needle)) return take_slow_path();
  if (!call.has_argument(2) && !call.has_argument(3)) return call[0];
  return needle.size() == 0 ? take_slow_path() : apply_bounds(call[0], call[2], call[3]);
}

template <bool kAtEnd>
bool has_affix(Value text, Value affix) {
  if (affix.size() > text.size()) return false;
  const size_t start = kAtEnd ? text.size() - affix.size() : 0;
  return are_texts_equal(slice_bytes(text, start, start + affix.size()), affix);
}

template <bool kAtEnd>
Value match_affix(Call call) {
  const Value argument = call[1];
  const auto affixes = argument.is(Tag::Tuple) ? argument.items() : std::span(&argument, 1);
  for (const Value& affix : affixes) {
    const Value text = get_search_range(call, affix);
    if (is_failure(text)) return text;
    if (has_affix<kAtEnd>(text, affix)) return Value::make_bool(true);
  }
  return affixes.empty() ? take_slow_path() : Value::make_bool(false);
}

template <bool kAtEnd>
Value remove_affix(Call call) {
  const Value text = call[0];
  if (!are_same_text_type(text, call[1])) return take_slow_path();
  const size_t size = has_affix<kAtEnd>(text, call[1]) ? call[1].size() : 0;
  return kAtEnd ? slice_bytes(text, 0, text.size() - size) : slice_bytes(text, size, text.size());
}

template <bool kFromEnd, bool kRaises>
Value find_substring(Call call) {
  const Value text = get_search_range(call, call[1]);
  if (is_failure(text)) return text;
  const size_t position =
      kFromEnd ? text.text().rfind(call[1].text()) : find_text(text.text(), call[1].text());
  if (position == kNotFound) {
    return kRaises ? make_failure(Failure::ValueError) : Value::make_int(-1);
  }
  const Value prefix = slice_bytes(call[0], 0, text.data() + position - call[0].data());
  return Value::make_int(static_cast<int64_t>(count_characters(prefix)));
}

// Counts the non-overlapping occurrences of `needle`, which must not be empty.
size_t count_occurrences(std::string_view text, std::string_view needle) {
  size_t count = 0;
  if (needle.size() == 1) {
    for (size_t offset = 0; offset < text.size(); offset += 64) {
      const uint64_t matches = simd::Bytes64(text.data() + offset).match_equal(needle.front());
      count += std::popcount(matches & simd::mask_low_bits(text.size() - offset));
    }
    return count;
  }
  for (size_t offset = 0; (offset = find_text(text, needle, offset)) != kNotFound;
       offset += needle.size()) {
    ++count;
  }
  return count;
}

Value str_count(Call call) {
  const Value text = get_search_range(call, call[1]);
  if (is_failure(text) || call[1].size() == 0) return take_slow_path();
  return Value::make_int(static_cast<int64_t>(count_occurrences(text.text(), call[1].text())));
}

Value str_replace(Call call) {
  const Value text = call[0];
  const Value old = call[1];
  const Value replacement = call[2];
  std::optional<size_t> remaining = parse_count_limit(call[3]);
  if (!are_same_text_type(text, old) || !are_same_text_type(text, replacement) || old.size() == 0 ||
      !remaining) {
    return take_slow_path();
  }
  size_t position = find_text(text.text(), old.text());
  if (position == kNotFound) return text;
  size_t size = text.size();
  if (replacement.size() > old.size()) {
    size += std::min(*remaining, count_occurrences(text.text(), old.text())) *
            (replacement.size() - old.size());
    if (size > kMaxRecordBytes) return take_slow_path();
  }
  char* const buffer = call.arena().allocate(size);
  char* out = buffer;
  size_t start = 0;
  for (; position != kNotFound && *remaining != 0; --*remaining) {
    out = copy_padded(out, text.data() + start, position - start);
    out = copy_padded(out, replacement.data(), replacement.size());
    start = position + old.size();
    position = find_text(text.text(), old.text(), start);
  }
  out = copy_padded(out, text.data() + start, text.size() - start);
  return make_text_like(text, {buffer, out}, text.is_ascii() && replacement.is_ascii());
}

constexpr std::string_view kSearchParameters = "self, part, start=, end=, /";

const BuiltinTable kBuiltins{
    make_predicate<match_affix<false>>(".startswith", kSearchParameters).with_effects(kIsPure),
    make_predicate<match_affix<true>>(".endswith", kSearchParameters),
    make_builtin<remove_affix<false>>(".removeprefix", "self, prefix, /"),
    make_builtin<remove_affix<true>>(".removesuffix", "self, suffix, /"),
    make_builtin<find_substring<false, false>>(".find", kSearchParameters).with_result(Tag::Int),
    make_builtin<find_substring<true, false>>(".rfind", kSearchParameters).with_result(Tag::Int),
    make_builtin<find_substring<false, true>>(".index", kSearchParameters).with_result(Tag::Int),
    make_builtin<find_substring<true, true>>(".rindex", kSearchParameters).with_result(Tag::Int),
    make_builtin<str_count>(".count", kSearchParameters)
        .with_effects(kIsPure)
        .with_result(Tag::Int),
    make_builtin<str_replace>(".replace", "self, old, new, count=, /")
        .with_result(Tag::Str, Tag::Bytes),
};

}  // namespace
}  // namespace mrfast::vm
