// The type tag of a Value, and predicates for groups of tags.
//
// The tags are ordered so that each predicate is one range check. Only this file may compare tags
// by order.
#pragma once

#include <algorithm>
#include <bit>
#include <concepts>
#include <cstdint>

namespace mrfast {

// A tag marked "VM" exists only inside the VM: no source returns it and no sink receives it.
enum class Tag : uint8_t {
  None,
  Bool,
  Int,
  Float,
  Str,  // UTF-8; lone surrogates are encoded like any other code point
  Bytes,
  Date,      // days since 1970-01-01
  DateTime,  // naive; microseconds since 1970-01-01

  Tuple,
  List,
  Dict,
  Counter,      // VM; stored as a Dict
  DefaultDict,  // VM; stored as a Dict
  Set,          // VM; stored as a Dict
  FrozenSet,    // VM; stored as a Dict

  Zoned,     // a DateTime in local time, whose size is its fixed UTC offset in seconds
  Duration,  // a timedelta; microseconds
  Decimal,   // signed units, whose size is the scale; see decimal.h
  WideInt,   // the str() of an int outside the range of Int; see wide_int.h
  Opaque,    // the pickle of any other object, which only the Host can interpret

  Object,    // VM; a Python object that the CPythonRuntime keeps alive
  Range,     // VM; three Int items: start, stop, step
  UtcTime,   // VM; the struct_time that time.gmtime returns, stored as a DateTime
  Iterator,  // VM; a Cursor
  Values,    // VM; the values of the group that is being reduced
  Match,     // VM; a regular expression match
  Missing,   // VM; an omitted argument or an unbound variable
  Failure,   // VM; returned by an operation that has no result
};

// The tags that precede `end`, for a predicate that is selected at run time.
struct TagPrefix {
  Tag end;
  constexpr bool contains(Tag tag) const { return tag < end; }
};
inline constexpr TagPrefix kPrimitiveTags{Tag::Tuple};
inline constexpr TagPrefix kPrimitiveAndContainerTags{Tag::Zoned};

constexpr bool is_none_or_bool(Tag tag) { return tag <= Tag::Bool; }
// As in Python, a bool counts as an integer and as a number.
constexpr bool is_none_or_integer(Tag tag) { return tag <= Tag::Int; }
constexpr bool is_none_or_number(Tag tag) { return tag <= Tag::Float; }
constexpr bool is_json_scalar(Tag tag) { return tag <= Tag::Str; }
// None, a number, a string, a date or a naive datetime.
constexpr bool is_primitive(Tag tag) { return kPrimitiveTags.contains(tag); }

constexpr bool is_primitive_or_container(Tag tag) {
  return kPrimitiveAndContainerTags.contains(tag);
}
constexpr bool is_container(Tag tag) { return tag >= Tag::Tuple && tag <= Tag::FrozenSet; }
constexpr bool is_mutable_container(Tag tag) { return tag >= Tag::List && tag <= Tag::Set; }
// A mapping or a set.
constexpr bool is_hash_table(Tag tag) { return tag >= Tag::Dict && tag <= Tag::FrozenSet; }

// A type that a record can contain, other than the primitives and containers.
constexpr bool is_extended_type(Tag tag) { return tag >= Tag::Zoned && tag <= Tag::Opaque; }
// Bit i is set if tag i is an extended type.
inline constexpr uint32_t kExtendedTypeMask =
    (2U << static_cast<int>(Tag::Opaque)) - (1U << static_cast<int>(Tag::Zoned));
constexpr bool is_zoned_or_duration(Tag tag) { return tag == Tag::Zoned || tag == Tag::Duration; }
// An extended type whose Value points to no memory.
constexpr bool is_unboxed_extended_type(Tag tag) {
  return tag >= Tag::Zoned && tag <= Tag::Decimal;
}
// An object that is stored as its str() or its pickle, which the VM can only use through CPython.
constexpr bool needs_deserialization(Tag tag) { return tag == Tag::WideInt || tag == Tag::Opaque; }
// Whether the Value points to size() bytes, which a copy of the Value does not keep alive.
constexpr bool has_byte_payload(Tag tag) {
  return tag == Tag::Str || tag == Tag::Bytes || needs_deserialization(tag);
}

// Whether the VM can convert the value to a Python object.
constexpr bool has_python_equivalent(Tag tag) { return tag < Tag::Iterator; }
constexpr bool is_missing_or_failure(Tag tag) { return tag >= Tag::Missing; }

// Tests all `tags` with one branch.
constexpr bool are_none_or_integers(std::same_as<Tag> auto... tags) {
  return is_none_or_integer(std::max({tags...}));
}

// Tests any number of tags with one branch.
class TagAccumulator {
 public:
  constexpr void add_tag(Tag tag) { bits_ |= static_cast<uint8_t>(tag); }
  constexpr bool are_all_primitive() const { return is_primitive(static_cast<Tag>(bits_)); }

 private:
  // The bitwise OR of tags is below a power of two only if every tag is.
  static_assert(std::has_single_bit(static_cast<uint8_t>(kPrimitiveTags.end)));

  uint8_t bits_ = 0;
};

}  // namespace mrfast
