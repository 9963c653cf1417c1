// The decoder of key_codec.h.

#include <algorithm>
#include <limits>

#include "base/error.h"
#include "base/limits.h"
#include "value/key_codec.h"
#include "value/key_codes.h"
#include "value/text.h"
#include "value/value_codec.h"

namespace mrfast {
namespace {

using namespace key_codes;  // NOLINT(google-build-using-namespace)

// Decodes the elements of canonical keys.
class ElementReader {
 public:
  ElementReader(std::string_view bytes, Arena& arena)
      : cursor_(bytes.data()), end_(bytes.data() + bytes.size()), arena_(arena) {}

  Value read_element(int depth) {
    const auto code = static_cast<uint8_t>(*read_bytes(1));
    switch (code) {
      case kStr: {
        const std::string_view text = read_string();
        return Value::make_str(text, is_ascii(text));
      }
      case kBytes:
        return Value::make_bytes(read_string());
      case kNone:
        return Value::make_none();
      case kMinusInfinity:
        return Value::make_float(-std::numeric_limits<double>::infinity());
      case kInfinity:
        return Value::make_float(std::numeric_limits<double>::infinity());
      case kNan:
        return Value::make_float(std::numeric_limits<double>::quiet_NaN());
      case kDate:
      case kDateTime:
        return Value::make_scalar(code == kDate ? Tag::Date : Tag::DateTime,
                                  read_number(static_cast<uint8_t>(*read_bytes(1))).as_int());
      case kTuple:
      case kList:
        return read_sequence(code == kTuple, depth);
      default:
        return read_number(code);
    }
  }

 private:
  const char* read_bytes(size_t bytes) {
    if (bytes > static_cast<size_t>(end_ - cursor_)) throw CorruptDataError("");
    cursor_ += bytes;
    return cursor_ - bytes;
  }

  uint64_t read_big_endian(int bytes, bool negative) {
    const uint64_t word = __builtin_bswap64(load<uint64_t>(read_bytes(bytes)));
    return (negative ? ~word : word) >> (64 - (8 * bytes));
  }

  Value read_number(int code) {
    const bool negative = code < kZero;
    const int bytes = std::abs(code - kZero);
    if (bytes < 1 || bytes > 8) throw CorruptDataError("");
    const uint64_t doubled = read_big_endian(bytes, negative);
    const auto integer_part = static_cast<int64_t>(doubled >> 1);
    if ((doubled & 1) == 0) return Value::make_int(negative ? -integer_part : integer_part);
    const double magnitude = static_cast<double>(integer_part) +
                             std::bit_cast<double>(read_big_endian(8, negative) >> 1);
    return Value::make_float(negative ? -magnitude : magnitude);
  }

  std::string_view read_string() {
    char* start = arena_.allocate(end_ - cursor_);
    char* to = start;
    while (true) {
      const size_t size = std::string_view(cursor_, end_).find('\0');
      to = copy_padded(to, read_bytes(size), size);
      read_bytes(1);
      if (cursor_ == end_ || static_cast<uint8_t>(*cursor_) != kNonStrPrefix) break;
      read_bytes(1);
      *to++ = '\0';
    }
    arena_.trim_last(to);
    return {start, to};
  }

  Value read_sequence(bool is_tuple, int depth) {
    if (depth >= kMaxNesting) throw CorruptDataError("");
    // The item count is not stored, so the list's capacity doubles whenever it is exhausted.
    List* list = arena_.allocate_list(4);
    for (list->size = 0; cursor_ == end_ || *cursor_ != kEnd; ++list->size) {
      if (list->size == list->capacity) {
        list->capacity *= 2;
        auto* items = arena_.allocate<Value>(list->capacity);
        std::copy_n(list->items, list->size, items);
        list->items = items;
      }
      list->items[list->size] = read_element(depth + 1);
    }
    read_bytes(1);
    return is_tuple ? Value::make_tuple(list->items, list->size) : Value::make_container(list);
  }

  const char* cursor_;
  const char* end_;
  Arena& arena_;
};

}  // namespace

Value decode_key(std::string_view bytes, std::string_view values, Arena& arena) {
  if (!values.empty() && values.front() == wire::kOriginalKey) {
    Value key;
    decode_value(values.data() + 1, values.data() + values.size(), key, arena);
    detach_strings(key, arena);
    return key;
  }
  if (bytes.empty() || static_cast<uint8_t>(bytes.front()) != kNonStrPrefix) {
    return Value::make_str(bytes, is_ascii(bytes));
  }
  return ElementReader(bytes.substr(1), arena).read_element(0);
}

}  // namespace mrfast
