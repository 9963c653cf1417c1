// The binary encoding of a key: equal keys have equal bytes, and memcmp order (shorter first on a
// tie) is key order. Different types are ordered str < None < numbers < bytes < date < naive
// datetime < aware datetime < tuple < list.
//
// A str key is encoded as its UTF-8 bytes, so the most common keys need no copy. Any other key is
// FF, which never occurs in UTF-8, followed by one element:
//
//   first byte   followed by
//   01           str: the bytes, with 00 as 00 FF, then 00
//   02           None
//   10, 26, 27   -inf, +inf, NaN
//   1C to 23     a number >= 0: 2 * integer part + has fraction, in 1 to 8 big-endian bytes
//   25           the same in more bytes, after their count in 4 big-endian bytes
//   11 to 1A     a number < 0: 36 minus the first byte of its magnitude, then the rest inverted
//   30           bytes: as str
//   31, 32, 33   date, naive datetime, aware datetime (UTC): a number element
//   40, 41       tuple, list: the items' elements, then 00
//
// A fraction follows the integer part as 8 big-endian bytes: twice the bits of the largest double
// that does not exceed it, plus one if that double is inexact. An inexact fraction is followed by
// its decimal digits and 00.
//
// 1, 1.0 and True have the same encoding. A key that would not decode to its original type is
// non-canonical: its encoded value is prefixed with wire::kOriginalKey and the key in the value
// encoding.
#pragma once

#include <span>
#include <string_view>

#include "base/arena.h"
#include "base/bytes.h"
#include "value/value.h"

namespace mrfast {

// Appends `key` and returns whether it is non-canonical. Throws for a type that cannot be a key.
bool encode_key(Buffer& out, Value key);

// Appends the keys of a prefix of `pairs`, and returns their count. The prefix ends before a Str or
// a long key, other than the first key, once `out` holds `byte_limit` bytes. Stores a view of each
// key's bytes in `keys`, and its encode_key() result in `noncanonical`.
size_t encode_keys(Buffer& out, std::span<const Pair> pairs, size_t byte_limit,
                   std::string_view* keys, bool* noncanonical);

// Like encode_key(), but in the self-delimiting encoding that `key` has inside a tuple.
bool encode_key_element(Buffer& out, Value key, int depth = 0);

// A finite number of any size and precision.
struct ExactNumber {
  bool is_negative = false;          // false for zero
  std::string_view integer_bytes;    // the integer part of the magnitude, big-endian
  std::string_view fraction_digits;  // the decimal digits after the point
};

// These two functions append the element of a number or datetime that no Value can represent. The
// Host calls them for an Opaque key. `microseconds` are counted from 1970-01-01, in UTC if
// `is_aware`.
void encode_number_element(Buffer& out, const ExactNumber& number);
void encode_datetime_element(Buffer& out, const ExactNumber& microseconds, bool is_aware);

// Appends the value prefix that preserves the type of a non-canonical `key`.
void encode_original_key(Buffer& out, Value key);

// Decodes a group's key from its padded `bytes` and its first encoded `values`. Strings in the
// result point into `bytes` or into `arena`.
Value decode_key(std::string_view bytes, std::string_view values, Arena& arena);

// Whether `key` can be encoded without the Host: false if it contains a dict, a Duration or an
// Opaque, or exceeds kMaxNesting.
bool is_native_key(Value key, int depth = 0);

}  // namespace mrfast
