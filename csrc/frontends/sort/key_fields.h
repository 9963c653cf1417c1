// Encodes fields of a line, as in `sort -k`, into a key whose memcmp order is the sort order.
//
// Each field's encoding is prefix-free, so encodings can be concatenated and followed by any bytes:
//
//   text      the bytes, with 00 as 01 01 and 01 as 01 02, then 00
//   decimal   80 for zero; else 81 + the digits before the point (FF and 4 big-endian bytes for
//             many), then each digit + 1 as a nibble, then a zero nibble; inverted if negative
//   general   a class (no number, NaN, negative, zero, positive), then exponent and mantissa
//
// A reversed field has all its bytes inverted.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "base/bytes.h"

namespace mrfast {

enum class FieldOrder : uint8_t {
  Bytes,
  Folded,   // ASCII lower case counts as upper case
  Decimal,  // blanks, an optional minus, digits of any length and a fraction; anything else is 0
  General,  // any number that strtold parses
};

// The F.C of `-k F.C,F.C`. Both count from 1; character 0 is the end of the field.
struct FieldPosition {
  size_t field = 1;
  size_t character = 1;
  bool skip_blanks = false;  // blanks are skipped before characters are counted
};

struct KeyField {
  FieldPosition start;
  std::optional<FieldPosition> end;  // nullopt means the end of the line
  FieldOrder order = FieldOrder::Bytes;
  bool reverse = false;
};

// All lines must be padded. The object is immutable, so threads may share it.
class KeyFields {
 public:
  // With no separator, a field is a run of blanks and then a run of other bytes.
  KeyFields(std::vector<KeyField> fields, std::optional<char> separator)
      : fields_(std::move(fields)), separator_(separator) {}

  const std::vector<KeyField>& fields() const { return fields_; }

  // Returns the bytes of `line` that `field` covers, including inner separators. The result is
  // empty if `line` has too few fields.
  std::string_view select_field(std::string_view line, const KeyField& field) const;

  // Appends the encoding of each key field of `line`.
  void encode_line(Buffer& out, std::string_view line) const;

 private:
  size_t find_field_end(std::string_view line, size_t start, size_t count) const;
  size_t find_field_start(std::string_view line, size_t field) const;

  std::vector<KeyField> fields_;
  std::optional<char> separator_;
};

// Appends the encoding of one field's padded `text`.
void encode_field(Buffer& out, std::string_view text, FieldOrder order, bool reverse);

// The inverse of encode_field() with FieldOrder::Bytes and `reverse`. `encoded` must be padded.
void decode_reversed_bytes(Buffer& out, std::string_view encoded);

}  // namespace mrfast
