// Builtins that split, join and strip a str or bytes.

#include "text/list_builder.h"
#include "text/split.h"
#include "text/unicode.h"
#include "vm/builtins/text.h"

namespace mrfast::vm {
namespace {

constexpr size_t kNotFound = std::string_view::npos;

Value str_split(Call call) {
  const Value text = call[0];
  const Value separator = call[1];
  const std::optional<size_t> max_splits = parse_count_limit(call[2]);
  if (!is_text(text) || !max_splits) return take_slow_path();
  if (is_omitted(separator)) {
    return Value::make_container(split_words(text, *max_splits, call.arena()));
  }
  if (!are_same_text_type(text, separator) || separator.size() == 0) return take_slow_path();
  return Value::make_container(
      split_by_separator(text, separator.text(), *max_splits, call.arena()));
}

Value rsplit_words(Value text, size_t max_splits, Arena& arena) {
  List* words = split_words(text, kUnlimitedSplits, arena);
  if (max_splits >= words->size) return Value::make_container(words);
  words->items += words->size - max_splits - 1;
  words->size = words->capacity = max_splits + 1;
  words->items[0] = slice_bytes(text, 0, words->items[0].text().end() - text.data());
  return Value::make_container(words);
}

Value str_rsplit(Call call) {
  const Value text = call[0];
  const Value separator = call[1];
  std::optional<size_t> max_splits = parse_count_limit(call[2]);
  if (!is_text(text) || !max_splits) return take_slow_path();
  if (is_omitted(separator)) return rsplit_words(text, *max_splits, call.arena());
  if (!are_same_text_type(text, separator) || separator.size() == 0) return take_slow_path();
  ListBuilder parts(call.arena());
  size_t end = text.size();
  for (; *max_splits != 0; --*max_splits) {
    const size_t position = text.text().substr(0, end).rfind(separator.text());
    if (position == kNotFound) break;
    parts.push(slice_bytes(text, position + separator.size(), end));
    end = position;
  }
  parts.push(slice_bytes(text, 0, end));
  List* list = parts.finish_list();
  std::reverse(list->items, list->items + list->size);
  return Value::make_container(list);
}

Value str_splitlines(Call call) {
  const Value text = call[0];
  if (!is_text(text) || (call.has_argument(1) && !call[1].is(Tag::Bool))) return take_slow_path();
  const bool keep_ends = call.has_argument(1) && call[1].as_int() != 0;
  const std::u32string_view breaks =
      text.is(Tag::Str) ? U"\n\r\v\f\x1C\x1D\x1E\x85\u2028\u2029" : U"\n\r";
  ListBuilder lines(call.arena());
  const char* const end = text.text().end();
  const char* start = text.data();
  for (const char* cursor = start; cursor != end;) {
    const char* stop = cursor;
    const char32_t code_point =
        text.is(Tag::Str) ? utf8::read_code_point(cursor) : static_cast<uint8_t>(*cursor++);
    if ((code_point >= ' ' && code_point < 0x80) || breaks.find(code_point) == kNotFound) continue;
    if (code_point == '\r' && cursor != end && *cursor == '\n') ++cursor;
    lines.push(text.with_text(start, (keep_ends ? cursor : stop) - start));
    start = cursor;
  }
  if (start != end) lines.push(text.with_text(start, end - start));
  return Value::make_container(lines.finish_list());
}

template <bool kFromEnd>
Value str_partition(Call call) {
  const Value text = call[0];
  const Value separator = call[1];
  if (!are_same_text_type(text, separator) || separator.size() == 0) return take_slow_path();
  size_t start =
      kFromEnd ? text.text().rfind(separator.text()) : find_text(text.text(), separator.text());
  size_t end = start + separator.size();
  if (start == kNotFound) start = end = kFromEnd ? 0 : text.size();
  auto* parts = call.arena().allocate<Value>(3);
  parts[0] = slice_bytes(text, 0, start);
  parts[1] = slice_bytes(text, start, end);
  parts[2] = slice_bytes(text, end, text.size());
  return Value::make_tuple(parts, 3);
}

Value str_join(Call call) {
  const Value separator = call[0];
  if (!is_text(separator)) return take_slow_path();
  const Value sequence = call.to_sequence(1);
  if (is_failure(sequence)) return sequence;
  const std::span<const Value> items = sequence.items();
  size_t size = items.size() * separator.size();
  bool ascii = separator.is_ascii();
  for (const Value& item : items) {
    if (item.tag() != separator.tag()) return take_slow_path();
    size += item.size();
    ascii &= item.is_ascii();
  }
  if (size > kMaxPairBytes) return take_slow_path();
  char* const buffer = call.arena().allocate(size);
  char* out = buffer;
  for (const Value& item : items) {
    out = copy_padded(out, item.data(), item.size());
    out = copy_padded(out, separator.data(), separator.size());
  }
  return make_text_like(separator, {buffer, items.empty() ? 0 : size - separator.size()}, ascii);
}

// Strips the characters in `ascii_chars`, and the non-ASCII characters for which `is_stripped` is
// true.
template <bool kStart, bool kEnd, class Predicate>
Value trim_text(Value text, const AsciiSet& ascii_chars, Predicate is_stripped) {
  const char* start = text.data();
  const char* end = start + text.size();
  while (kStart && start != end) {
    if (ascii_chars.contains(*start)) {
      ++start;
    } else if ((*start & 0x80) != 0 && text.is(Tag::Str) &&
               is_stripped(utf8::peek_code_point(start))) {
      start += utf8::get_sequence_length(*start);
    } else {
      break;
    }
  }
  while (kEnd && start != end) {
    if (ascii_chars.contains(end[-1])) {
      --end;
    } else if ((end[-1] & 0x80) != 0 && text.is(Tag::Str) &&
               is_stripped(utf8::peek_code_point(utf8::find_previous_start(end)))) {
      end = utf8::find_previous_start(end);
    } else {
      break;
    }
  }
  return text.with_text(start, end - start);
}

// The parsed `chars` argument of strip(), which is usually a constant.
struct StripSite : CallSiteState {
  AsciiSet ascii_chars;
  std::u32string non_ascii_chars;
  bool is_constant = false;

  void parse_chars(Value chars) {
    ascii_chars = AsciiSet(chars.text());
    non_ascii_chars.clear();
    for (const char* cursor = chars.data(); cursor != chars.text().end();) {
      const char32_t code_point =
          chars.is(Tag::Str) ? utf8::read_code_point(cursor) : static_cast<uint8_t>(*cursor++);
      if (code_point >= 0x80) non_ascii_chars.push_back(code_point);
    }
  }
};

std::unique_ptr<CallSiteState> prepare_strip(const CallSiteInfo& call_site) {
  auto site = std::make_unique<StripSite>();
  const Value* chars = call_site.get_constant(1);
  site->is_constant = chars != nullptr && is_text(*chars);
  if (site->is_constant) site->parse_chars(*chars);
  return site;
}

template <bool kStart, bool kEnd>
Value str_strip(Call call) {
  const Value text = call[0];
  if (!is_text(text)) return take_slow_path();
  if (is_omitted(call[1])) {
    return trim_text<kStart, kEnd>(text, get_ascii_whitespace(text), [](char32_t code_point) {
      return unicode::Character::from_code_point(code_point).has_property(unicode::kSpace);
    });
  }
  if (!are_same_text_type(text, call[1])) return take_slow_path();
  auto& chars = call.site_state<StripSite>();
  if (!chars.is_constant) chars.parse_chars(call[1]);
  if (text.is(Tag::Bytes) && !chars.non_ascii_chars.empty()) return take_slow_path();
  return trim_text<kStart, kEnd>(text, chars.ascii_chars, [&chars](char32_t code_point) {
    return chars.non_ascii_chars.find(code_point) != kNotFound;
  });
}

const BuiltinTable kBuiltins{
    make_builtin<str_split>(".split", "self, /, sep=, maxsplit=")
        .with_effects(kReturnsNewObject)
        .with_result(Tag::List),
    make_builtin<str_rsplit>(".rsplit", "self, /, sep=, maxsplit=").with_result(Tag::List),
    make_builtin<str_splitlines>(".splitlines", "self, /, keepends=").with_result(Tag::List),
    make_builtin<str_partition<false>>(".partition", "self, sep, /").with_result(Tag::Tuple),
    make_builtin<str_partition<true>>(".rpartition", "self, sep, /").with_result(Tag::Tuple),
    make_builtin<str_join>(".join", "self, [items], /").with_result(Tag::Str, Tag::Bytes),
    make_builtin<str_strip<true, true>>(".strip", "self, chars=, /", prepare_strip)
        .with_result(Tag::Str, Tag::Bytes),
    make_builtin<str_strip<true, false>>(".lstrip", "self, chars=, /", prepare_strip)
        .with_result(Tag::Str, Tag::Bytes),
    make_builtin<str_strip<false, true>>(".rstrip", "self, chars=, /", prepare_strip)
        .with_result(Tag::Str, Tag::Bytes),
};

}  // namespace
}  // namespace mrfast::vm
