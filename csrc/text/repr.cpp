#include <utility>

#include "base/limits.h"
#include "text/format.h"
#include "text/unicode.h"
#include "value/text.h"

namespace mrfast {
namespace {

void append_escape(Buffer& out, char32_t code_point) {
  constexpr std::u32string_view kEscapedCharacters = U"\\'\n\r\t";
  constexpr std::string_view kEscapeLetters = "\\'nrt";
  out.push('\\');
  if (const size_t index = kEscapedCharacters.find(code_point); index != std::string_view::npos) {
    return out.push(kEscapeLetters[index]);
  }
  const int size = code_point > 0xFFFF ? 2 : code_point > 0xFF ? 1 : 0;
  out.push("xuU"[size]);
  out.commit(write_hex(out.reserve(8), code_point, 2 << size));
}

void append_quoted(Buffer& out, Value value) {
  const std::string_view text = value.text();
  const bool is_bytes = value.is(Tag::Bytes);
  const auto contains_byte = [text](char byte) {
    return text.find(byte) != std::string_view::npos;
  };
  const char quote = contains_byte('\'') && !contains_byte('"') ? '"' : '\'';
  if (is_bytes) out.push('b');
  out.push(quote);
  for (const char* cursor = text.begin(); cursor != text.end();) {
    const char* start = cursor;
    const char32_t code_point =
        is_bytes ? static_cast<uint8_t>(*cursor++) : utf8::read_code_point(cursor);
    const bool is_printable =
        code_point < 0x7F
            ? code_point >= ' ' && *start != quote && *start != '\\'
            : !is_bytes &&
                  unicode::Character::from_code_point(code_point).has_property(unicode::kPrintable);
    if (is_printable) {
      out.append_padded({start, cursor});
    } else {
      append_escape(out, code_point);
    }
  }
  out.push(quote);
}

bool append_container(Buffer& out, Value value, int depth) {
  if (depth >= kMaxNesting || out.size() > kMaxRecordBytes) return false;
  std::string_view separator;
  if (value.is(Tag::Dict)) {
    out.push('{');
    for (const Pair& entry : value.as<Dict>()->pairs()) {
      out.append(std::exchange(separator, ", "));
      if (!append_repr(out, entry.key, depth + 1)) return false;
      out.append(": ");
      if (!append_repr(out, entry.value, depth + 1)) return false;
    }
    out.push('}');
    return true;
  }
  const bool is_list = value.is(Tag::List);
  out.push(is_list ? '[' : '(');
  for (const Value& item : value.items()) {
    out.append(std::exchange(separator, ", "));
    if (!append_repr(out, item, depth + 1)) return false;
  }
  if (!is_list && value.size() == 1) out.push(',');
  out.push(is_list ? ']' : ')');
  return true;
}

}  // namespace

bool append_repr(Buffer& out, Value value, int depth) {
  switch (value.tag()) {
    case Tag::None:
    case Tag::Bool:
    case Tag::Int:
    case Tag::Float:
      append_text(out, value);
      return true;
    case Tag::Str:
    case Tag::Bytes:
      append_quoted(out, value);
      return true;
    case Tag::Tuple:
    case Tag::List:
    case Tag::Dict:
      return append_container(out, value, depth);
    default:
      return false;
  }
}

bool append_str(Buffer& out, Value value) {
  if (!value.is(Tag::Str) && !value.is(Tag::Date) && !value.is(Tag::DateTime)) {
    return append_repr(out, value);
  }
  append_text(out, value);
  return true;
}

}  // namespace mrfast
