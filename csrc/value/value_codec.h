// The self-delimiting binary encoding of a value, which preserves types but not order.
//
//   first byte   followed by
//   00 01 02     nothing: None, False, True
//   03 04 05     8 bytes, little-endian: Float, Date, DateTime
//   06 07 08 09  varint size and the bytes: Str, ASCII Str, Bytes, an extended type
//   0A 0B 0C     varint count and the items: Tuple, List, Dict (key, value, key, ...)
//   0D           the original of a non-canonical key (see key_codec.h), then the pair's value
//   10 to 17     1 to 8 bytes, little-endian two's complement: Int
//   40 to 7F     0 to 63 bytes: ASCII Str
//
// The first of an extended type's bytes identifies the type:
//
//   00 to 7F     Decimal: its str(), including this byte
//   80           Opaque: its pickle, including this byte, which is the PROTO opcode
//   81 82        Zoned, Duration: then 8 bytes of microseconds and 4 of UTC offset, little-endian
//   83           WideInt: then its str()
//   90 to 9F     Decimal with a scale of 0 to 15, in Format::Shuffle: then its units, in 1 to 8
//                bytes of little-endian two's complement
//
// Stored outputs contain this encoding, so existing codes must not change.
#pragma once

#include "base/arena.h"
#include "base/bytes.h"
#include "base/error.h"
#include "value/value.h"

namespace mrfast {

namespace wire {
enum Code : uint8_t {
  kNone,
  kFalse,
  kTrue,
  kFloat,
  kDate,
  kDateTime,
  kStr,
  kAsciiStr,
  kBytes,
  kExtended,
  kTuple,
  kList,
  kDict,
  kOriginalKey,
  kInt = 0x10,
  kShortStr = 0x40,
};
// Stored outputs contain a Decimal as text. The shuffle's files do not outlive a job, and use a
// form that needs no conversion. The decoder accepts both.
enum class Format : uint8_t { Stored, Shuffle };

inline constexpr size_t kMaxShortStrBytes = 63;
inline constexpr size_t kMaxNumberBytes = 9;

inline char* put_int(char* to, int64_t number) {
  const int extra_bytes = (63 - __builtin_clrsbll(number)) >> 3;
  *to = static_cast<char>(kInt + extra_bytes);
  store(to + 1, number);
  return to + 2 + extra_bytes;
}

inline bool is_int(const char* from) { return (static_cast<uint8_t>(*from) & 0xF8) == kInt; }

inline const char* get_int(const char* from, int64_t& number) {
  const int extra_bytes = *from & 7;
  const int unused_bits = 56 - (8 * extra_bytes);
  number = static_cast<int64_t>(load<uint64_t>(from + 1) << unused_bits) >> unused_bits;
  return from + 2 + extra_bytes;
}

template <Format kFormat>
void encode_non_int(Buffer& out, Value value, int depth);
const char* decode_non_int(const char* from, const char* end, Value& value, Arena& arena,
                           int depth);
}  // namespace wire

// Appends `value`. Throws RecordError if it exceeds kMaxNesting.
template <wire::Format kFormat = wire::Format::Stored>
inline void encode_value(Buffer& out, Value value, int depth = 0) {
  if (value.is(Tag::Int)) {
    out.commit(wire::put_int(out.reserve(wire::kMaxNumberBytes), value.as_int()));
  } else {
    wire::encode_non_int<kFormat>(out, value, depth);
  }
}

inline void encode_shuffle_value(Buffer& out, Value value) {
  encode_value<wire::Format::Shuffle>(out, value);
}

// Decodes one value from padded bytes and returns its end. Strings point into those bytes and
// containers into `arena`. Throws CorruptDataError if the value extends past `end`.
inline const char* decode_value(const char* from, const char* end, Value& value, Arena& arena,
                                int depth = 0) {
  if (!wire::is_int(from)) return wire::decode_non_int(from, end, value, arena, depth);
  int64_t number = 0;
  from = wire::get_int(from, number);
  if (from > end) [[unlikely]]
    throw CorruptDataError("");
  value = Value::make_int(number);
  return from;
}

// Returns the end of the encoded value that starts at `from`.
const char* skip_value(const char* from, const char* end);

// Copies the strings of a decoded `value` into `arena`, so that it outlives the encoded bytes.
void detach_strings(Value& value, Arena& arena);

}  // namespace mrfast
