#include "frontends/mrjob/protocol.h"

#include <bit>
#include <cmath>

#include "base/limits.h"
#include "base/utf8.h"
#include "frontends/streaming/byte_keys.h"
#include "io/utf8.h"
#include "text/find_byte.h"
#include "text/format.h"
#include "value/text.h"
#include "value/value_codec.h"
#include "vm/literals.h"

namespace mrfast {
namespace {

std::string_view strip_line_end(std::string_view line) {
  while (line.ends_with('\r') || line.ends_with('\n')) line.remove_suffix(1);
  return line;
}

// Decodes `bytes` as UTF-8 or, if that fails, as Latin-1.
Value decode_text(std::string_view bytes, Arena& arena) {
  const bool is_ascii_text = is_ascii(bytes);
  if (is_ascii_text || is_utf8(bytes)) return Value::make_str(bytes, is_ascii_text);
  char* start = arena.allocate(2 * bytes.size());
  char* end = start;
  for (const char byte : bytes) end = utf8::write_code_point(end, static_cast<uint8_t>(byte));
  return Value::make_str({start, end}, false);
}

// Replaces the Bytes in `field` with the Python literal that they contain. Returns false on
// failure.
bool read_repr(Value& field, Arena& arena) {
  const bool is_ascii_text = is_ascii(field.text());
  if (!is_ascii_text && !is_utf8(field.text())) return false;
  field = vm::read_literal(Value::make_str(field.text(), is_ascii_text), arena);
  return !field.is(Tag::Failure);
}

// Whether json.dumps accepts `value` without conversion.
bool is_json_serializable(Value value) {
  if (value.is(Tag::Tuple) || value.is(Tag::List))
    return std::ranges::all_of(value.items(), is_json_serializable);
  if (!value.is(Tag::Dict)) return is_json_scalar(value.tag());
  return std::ranges::all_of(value.as<Dict>()->pairs(), [](const Pair& entry) {
    return is_json_scalar(entry.key.tag()) && is_json_serializable(entry.value);
  });
}

// Whether JSON needs no escape for any byte of `text`.
[[gnu::always_inline]] inline bool needs_no_escape(std::string_view text) {
  for (size_t offset = 0;; offset += 16) {
    const auto lanes = simd::Bytes16::load(text.data() + offset);
    const auto unescaped =
        lanes.match_range(' ', '~') ^ (lanes.match_equal('"') | lanes.match_equal('\\'));
    const auto unescaped_count = static_cast<size_t>(std::countr_one(unescaped.to_bitmask()));
    if (offset + unescaped_count >= text.size()) return true;
    if (unescaped_count < 16) return false;
  }
}

}  // namespace

bool Protocol::read_json(JsonReader& reader, std::string_view text, Arena& arena, Value& out) {
  if (text.size() >= 2 && text.front() == '"' && text.back() == '"') {
    out = Value::make_str(text.substr(1, text.size() - 2), true);
    if (needs_no_escape(out.text())) return true;
  }
  const bool is_ascii_text = is_ascii(text);
  return (is_ascii_text || is_utf8(text)) &&
         reader.read(Value::make_str(text, is_ascii_text), arena, out) == ParseStatus::Ok;
}

bool Protocol::try_read_pair(std::string_view line, Arena& arena, Pair& pair) {
  if (format_ == ProtocolFormat::Pickle) return false;
  line = strip_line_end(line);
  const Value content =
      format_ == ProtocolFormat::Text ? decode_text(line, arena) : Value::make_bytes(line);
  pair = {Value::make_none(), content};
  if (has_key_) {
    const size_t tab = find_byte(content.text(), '\t');
    pair.key = content.with_text(content.data(), tab);
    pair.value = tab == content.size()
                     ? Value::make_none()
                     : content.with_text(content.data() + tab + 1, content.size() - tab - 1);
  }
  if (format_ == ProtocolFormat::Repr) {
    return !pair.value.is(Tag::None) && read_repr(pair.value, arena) &&
           (!has_key_ || read_repr(pair.key, arena));
  }
  if (format_ != ProtocolFormat::Json) return true;
  return !pair.value.is(Tag::None) &&
         read_json(value_reader_, pair.value.text(), arena, pair.value) &&
         (!has_key_ || read_json(key_reader_, pair.key.text(), arena, pair.key));
}

Pair Protocol::read(std::string_view line, Arena& arena) {
  Pair pair;
  return try_read_pair(line, arena, pair) ? pair : read_in_python_(strip_line_end(line), arena);
}

bool Protocol::write_field(Buffer& out, Value field) const {
  switch (format_) {
    case ProtocolFormat::Json:
      if (!is_json_serializable(field)) return false;
      append_json(out, field, {.ensure_ascii = true});
      return true;
    case ProtocolFormat::Text:
      if (!field.is(Tag::Str) || (!field.is_ascii() && has_surrogate(field.text()))) return false;
      break;
    case ProtocolFormat::Bytes:
      if (!field.is(Tag::Bytes)) return false;
      break;
    case ProtocolFormat::Repr:
      return append_repr(out, field);
    case ProtocolFormat::Pickle:
      return false;
  }
  out.append_padded(field.text());
  return true;
}

bool Protocol::try_write_pair(Buffer& out, const Pair& pair) const {
  const bool omits_none =
      has_key_ && (format_ == ProtocolFormat::Text || format_ == ProtocolFormat::Bytes);
  const bool writes_key = has_key_ && !(omits_none && pair.key.is(Tag::None));
  const bool writes_value = !(omits_none && pair.value.is(Tag::None));
  if (writes_key && !write_field(out, pair.key)) return false;
  if (writes_key && writes_value) out.push('\t');
  return !writes_value || write_field(out, pair.value);
}

void Protocol::write(Buffer& out, const Pair& pair) {
  const size_t start = out.size();
  if (try_write_pair(out, pair)) return;
  out.resize(start);
  write_in_python_(out, pair);
}

// Replaces `value` with its round-trip result, in a canonical representation that all equal values
// of its type share. Returns false if only writing and reading `value` can determine that result.
bool Protocol::try_normalize_value(Value& value, Arena& arena, int depth) const {
  const bool uses_json = format_ == ProtocolFormat::Json;
  if (format_ == ProtocolFormat::Text || format_ == ProtocolFormat::Bytes || depth >= kMaxNesting)
    return false;
  switch (value.tag()) {
    case Tag::None:
    case Tag::Bool:
    case Tag::Int:
      return true;
    case Tag::Float:
      return format_ != ProtocolFormat::Repr || std::isfinite(value.as_float());
    case Tag::Str:
      if (!value.is_ascii()) value = Value::make_str(value.text(), is_ascii(value.text()));
      // JSON joins two halves of a surrogate pair.
      return !uses_json || value.is_ascii() || !has_surrogate(value.text());
    case Tag::Bytes:
      return !uses_json;
    case Tag::Tuple:
    case Tag::List: {
      List* list = arena.allocate_list(value.items().size());
      std::ranges::copy(value.items(), list->items);
      value = uses_json || value.is(Tag::List) ? Value::make_container(list)
                                               : Value::make_tuple(list->items, list->size);
      return std::all_of(list->items, list->items + list->size,
                         [&](Value& item) { return try_normalize_value(item, arena, depth + 1); });
    }
    case Tag::Dict: {
      Dict* dict = arena.allocate_dict(value.as<Dict>()->size);
      std::ranges::copy(value.as<Dict>()->pairs(), dict->entries);
      value = Value::make_container(dict);
      return std::all_of(dict->entries, dict->entries + dict->size, [&](Pair& entry) {
        return (!uses_json || entry.key.is(Tag::Str)) &&
               try_normalize_value(entry.key, arena, depth + 1) &&
               try_normalize_value(entry.value, arena, depth + 1);
      });
    }
    default:
      return format_ == ProtocolFormat::Pickle;
  }
}

std::string_view Protocol::encode_line(const Pair& pair, Arena& arena) {
  text_.clear();
  write(text_, pair);
  return arena.copy_string(text_.view());
}

Pair Protocol::round_trip(const Pair& pair, Arena& arena) {
  Pair copy = pair;
  if (try_normalize_value(copy.key, arena) && try_normalize_value(copy.value, arena)) return copy;
  return read(encode_line(pair, arena), arena);
}

// A key that cannot be parsed natively is followed by a zero byte and its binary encoding. A
// pickle's bytes depend on object identity, so the pickle protocol uses only the binary encoding.
Pair Protocol::encode_for_shuffle(const Pair& pair, Arena& arena) {
  Pair result = pair;
  if (format_ == ProtocolFormat::Json && pair.key.is(Tag::Str) &&
      needs_no_escape(pair.key.text()) &&
      (pair.value.is(Tag::Int) || try_normalize_value(result.value, arena))) [[likely]] {
    char* quoted = arena.allocate(pair.key.size() + 2);
    *quoted = '"';
    *copy_padded(quoted + 1, pair.key.data(), pair.key.size()) = '"';
    return {Value::make_str({quoted, pair.key.size() + 2}, true), result.value};
  }
  result = round_trip(pair, arena);
  text_.clear();
  if (format_ != ProtocolFormat::Pickle && !write_field(text_, result.key)) {
    text_.clear();
    write_in_python_(text_, {result.key, Value::make_none()});
    text_.resize(find_byte(text_.view(), '\t'));
  }
  if (format_ == ProtocolFormat::Repr || format_ == ProtocolFormat::Pickle) {
    try_normalize_value(result.key, arena);
    text_.push('\0');
    encode_value(text_, result.key);
  }
  return {make_byte_key(arena.copy_string(text_.view())), result.value};
}

Value Protocol::decode_shuffle_key(std::string_view shuffle_key, Arena& arena) {
  if (format_ == ProtocolFormat::Text) return decode_text(shuffle_key, arena);
  Value key = Value::make_bytes(shuffle_key);
  if (format_ == ProtocolFormat::Repr || format_ == ProtocolFormat::Pickle) {
    decode_value(shuffle_key.begin() + find_byte(shuffle_key, '\0') + 1, shuffle_key.end(), key,
                 arena);
  } else if (format_ == ProtocolFormat::Json && !read_json(key_reader_, shuffle_key, arena, key)) {
    return read_in_python_(std::string(shuffle_key) + "\tnull", arena).key;
  }
  return key;
}

}  // namespace mrfast
