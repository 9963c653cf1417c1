// Formats Values exactly as Python's str(), repr() and json.dumps() do.
#pragma once

#include <cstdint>
#include <string_view>

#include "base/bytes.h"
#include "base/simd.h"
#include "value/value.h"

namespace mrfast {

// `text` must be padded.
inline bool is_ascii(std::string_view text) {
  for (size_t offset = 0; offset < text.size(); offset += 16) {
    const uint64_t high = simd::Bytes16::load(text.data() + offset).match_non_ascii().to_bitmask();
    if ((high & simd::mask_low_bits(text.size() - offset)) != 0) return false;
  }
  return true;
}

// Whether `text` contains a lone surrogate, which is invalid in a UTF-8 file.
bool has_surrogate(std::string_view text);

// The buffer size that write_int() and write_float() require.
inline constexpr size_t kMaxNumberChars = 32;

// These functions write `number` at `to` and return the end of the text.
char* write_int(char* to, int64_t number);
char* write_float(char* to, double number);
// These two functions write the last `width` digits of `number`, padded with leading zeros.
char* write_digits(char* to, uint64_t number, int width);
char* write_hex(char* to, uint64_t number, int width);

// Appends `value` as a field of text output: str and bytes unchanged, containers as JSON, and any
// other type as its str().
void append_text(Buffer& out, Value value);

// Options of json.dumps.
struct JsonStyle {
  bool ensure_ascii = false;
  std::string_view item_separator = ", ";
  std::string_view key_separator = ": ";
};

// Appends `value` as json.dumps() does. A value with no JSON type (bytes, a date, a tuple used as a
// dict key) is written as a JSON string of its text.
void append_json(Buffer& out, Value value, const JsonStyle& style = {}, int depth = 0);

}  // namespace mrfast
