// Helpers shared by the builtins of str and bytes.
#pragma once

#include <optional>

#include "base/limits.h"
#include "text/chars.h"
#include "text/numbers.h"
#include "value/text.h"
#include "vm/builtin.h"

namespace mrfast::vm {

inline bool is_omitted(Value value) { return value.is(Tag::Missing) || value.is(Tag::None); }

// Returns whether `a` and `b` are both Str or both Bytes.
inline bool are_same_text_type(Value a, Value b) { return is_text(a) && a.tag() == b.tag(); }

inline Value to_failure(ParseStatus status) {
  return status == ParseStatus::Invalid ? make_failure(Failure::ValueError) : take_slow_path();
}

// Converts a limit such as maxsplit. An omitted or negative limit is larger than any count.
inline std::optional<size_t> parse_count_limit(Value value) {
  if (value.is(Tag::Missing)) return ~size_t{0};
  return value.is(Tag::Int) ? std::optional<size_t>(value.as_int()) : std::nullopt;
}

// Returns the text of argument `index` if it is a constant Str, such as a format.
inline std::optional<std::string_view> get_constant_str(const CallSiteInfo& call_site,
                                                        size_t index) {
  const Value* value = call_site.get_constant(index);
  return value != nullptr && value->is(Tag::Str) ? std::optional(value->text()) : std::nullopt;
}

// Returns argument `index` if it is a constant Bool, or `default_value` if it is omitted.
inline std::optional<bool> get_constant_bool(const CallSiteInfo& call_site, size_t index,
                                             bool default_value) {
  const Value* value = call_site.get_constant(index);
  if (value == nullptr) return std::nullopt;
  if (value->is(Tag::Missing)) return default_value;
  return value->is(Tag::Bool) ? std::optional(value->as_int() != 0) : std::nullopt;
}

// Returns `text` as a value with the tag of `prototype`, which is a Str or Bytes.
inline Value make_text_like(Value prototype, std::string_view text, bool ascii) {
  return prototype.is(Tag::Str) ? Value::make_str(text, ascii) : Value::make_bytes(text);
}

// The state of a call site that builds a Str whose size is not known in advance.
struct StringBuilderSite : CallSiteState {
  Buffer buffer;

  Buffer& begin_string() {
    buffer.clear();
    return buffer;
  }
  Value finish_string(Arena& arena) const {
    if (buffer.size() > kMaxRecordBytes) return take_slow_path();
    char* copy = arena.allocate(buffer.size());
    copy_padded(copy, buffer.data(), buffer.size());
    return Value::make_str({copy, buffer.size()}, is_ascii(buffer.view()));
  }
};

}  // namespace mrfast::vm
