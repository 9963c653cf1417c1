#include "value/value_codec.h"

#include <string>

#include "base/limits.h"
#include "value/decimal.h"

namespace mrfast {
namespace wire {
namespace {

// The first byte of an extended type, other than the text of a Decimal.
constexpr char kPickleMarker = '\x80';
constexpr char kZonedMarker = '\x81';
constexpr char kDurationMarker = '\x82';
constexpr char kWideIntMarker = '\x83';
constexpr uint8_t kDecimalMarker = 0x90;  // a Decimal's first byte is this marker plus its scale
constexpr size_t kTimeBytes = 1 + sizeof(int64_t) + sizeof(uint32_t);

inline void put_header(Buffer& out, Code code, size_t size) {
  char* to = out.reserve(1 + kMaxVarintBytes);
  *to = static_cast<char>(code);
  out.commit(put_varint(to + 1, size));
}

void put_string(Buffer& out, Code code, Value value) {
  put_header(out, code, value.size());
  out.append_padded(value.text());
}

void put_wide_int(Buffer& out, Value value) {
  put_header(out, kExtended, 1 + value.size());
  out.push(kWideIntMarker);
  out.append_padded(value.text());
}

void put_time(Buffer& out, Value value) {
  put_header(out, kExtended, kTimeBytes);
  char* to = out.reserve(kTimeBytes);
  *to = value.is(Tag::Zoned) ? kZonedMarker : kDurationMarker;
  store(to + 1, value.as_int());
  store(to + 1 + sizeof(int64_t), static_cast<uint32_t>(value.size()));
  out.commit(to + kTimeBytes);
}

void put_decimal_text(Buffer& out, Decimal number) {
  char* to = out.reserve(2 + Decimal::kMaxChars);
  const char* end = number.write_str(to + 2);
  to[0] = kExtended;
  to[1] = static_cast<char>(end - (to + 2));
  out.commit(end);
}

inline char* put_decimal_units(char* to, Decimal number) {
  char* end = put_int(to + 2, number.units);
  to[0] = kExtended;
  to[1] = static_cast<char>(end - (to + 2));
  to[2] = static_cast<char>(kDecimalMarker + number.scale);  // replaces the code of the int
  return end;
}

inline char* put_word(char* to, Code code, Value value) {
  *to = static_cast<char>(code);
  store(to + 1, value.as_int());
  return to + kMaxNumberBytes;
}

void put_word(Buffer& out, Code code, Value value) {
  out.commit(put_word(out.reserve(kMaxNumberBytes), code, value));
}

inline void put_container(Buffer& out, Code code, size_t count, int depth) {
  if (depth >= kMaxNesting) throw RecordError(std::string("a value ") + kNestingTooDeep);
  put_header(out, code, count);
}

inline bool is_short_str(Value value) {
  return value.is(Tag::Str) && value.is_ascii() && value.size() <= kMaxShortStrBytes;
}

inline char* put_short_str(char* to, Value value) {
  *to = static_cast<char>(kShortStr + value.size());
  return copy_padded(to + 1, value.data(), value.size());
}

// The most common item types are encoded inline, and the buffer's size is updated once per chunk.
template <Format kFormat>
void put_items(Buffer& out, std::span<const Value> items, int depth) {
  constexpr size_t kChunkItems = 16;
  while (!items.empty()) {
    char* to = out.reserve(kChunkItems * (1 + kMaxShortStrBytes));
    const size_t chunk_size = std::min(items.size(), kChunkItems);
    size_t encoded_count = 0;
    for (; encoded_count < chunk_size; ++encoded_count) {
      const Value item = items[encoded_count];
      if (item.is(Tag::Int)) {
        to = put_int(to, item.as_int());
      } else if (item.is(Tag::Float)) {
        to = put_word(to, kFloat, item);
      } else if (is_short_str(item)) {
        to = put_short_str(to, item);
      } else if (kFormat == Format::Shuffle && item.is(Tag::Decimal)) {
        to = put_decimal_units(to, Decimal::from_value(item));
      } else {
        break;
      }
    }
    out.commit(to);
    if (encoded_count < chunk_size) encode_non_int<kFormat>(out, items[encoded_count++], depth + 1);
    items = items.subspan(encoded_count);
  }
}

void require_valid(bool is_valid) {
  if (!is_valid) [[unlikely]]
    throw CorruptDataError("");
}

// Reads a size or item count, which cannot exceed the remaining bytes: each item takes at least one
// byte.
const char* read_size(const char* from, const char* end, uint64_t& size) {
  from = get_varint(from, size);
  require_valid(from <= end && size <= static_cast<uint64_t>(end - from));
  return from;
}

std::optional<Decimal> decode_decimal(const char* from, size_t size) {
  const auto marker = static_cast<uint8_t>(*from);
  if (marker < 0x80) return Decimal::parse({from, size});
  if (marker < kDecimalMarker || size < 2 || size > kMaxNumberBytes) return std::nullopt;
  const size_t unused_bits = 8 * (kMaxNumberBytes - size);
  const int64_t units =
      static_cast<int64_t>(load<uint64_t>(from + 1) << unused_bits) >> unused_bits;
  return Decimal::from_units(units, marker - kDecimalMarker);
}

Value decode_extended(const char* from, size_t size) {
  require_valid(size > 0);
  switch (*from) {
    case kZonedMarker:
    case kDurationMarker:
      require_valid(size == kTimeBytes);
      return Value::make_scalar(*from == kZonedMarker ? Tag::Zoned : Tag::Duration,
                                load<int64_t>(from + 1),
                                load<uint32_t>(from + 1 + sizeof(int64_t)));
    case kWideIntMarker:
      return Value::make_pointer(Tag::WideInt, from + 1, size - 1);
    case kPickleMarker:
      return Value::make_pointer(Tag::Opaque, from, size);
    default:
      const auto number = decode_decimal(from, size);
      if (!number) throw CorruptDataError("");
      return number->to_value();
  }
}

const char* decode_items(const char* from, const char* end, std::span<Value> items, Arena& arena,
                         int depth) {
  for (Value& item : items) {
    require_valid(from < end);
    // The most common item types are decoded inline.
    if (const size_t size = static_cast<uint8_t>(*from) - kShortStr; size <= kMaxShortStrBytes) {
      item = Value::make_str({from + 1, size}, true);
      from += 1 + size;
    } else if (*from == kFloat) {
      item = Value::make_float(load<double>(from + 1));
      from += kMaxNumberBytes;
    } else {
      from = decode_value(from, end, item, arena, depth + 1);
    }
  }
  require_valid(from <= end);
  return from;
}

const char* decode_container(uint8_t code, const char* from, const char* end, Value& value,
                             Arena& arena, int depth) {
  uint64_t count = 0;
  from = read_size(from, end, count);
  require_valid(depth < kMaxNesting);
  if (code == kTuple) {
    auto* items = arena.allocate<Value>(count);
    value = Value::make_tuple(items, count);
    return decode_items(from, end, {items, count}, arena, depth);
  }
  if (code == kList) {
    List* list = arena.allocate_list(count);
    value = Value::make_container(list);
    return decode_items(from, end, {list->items, count}, arena, depth);
  }
  Dict* dict = arena.allocate_dict(count);
  value = Value::make_container(dict);
  for (Pair& entry : std::span(dict->entries, count)) {
    from = decode_value(from, end, entry.key, arena, depth + 1);
    from = decode_value(from, end, entry.value, arena, depth + 1);
  }
  return from;
}

}  // namespace

template <Format kFormat>
void encode_non_int(Buffer& out, Value value, int depth) {
  switch (value.tag()) {
    case Tag::None:
      return out.push(kNone);
    case Tag::Bool:
      return out.push(static_cast<char>(kFalse + value.as_int()));
    case Tag::Float:
      return put_word(out, kFloat, value);
    case Tag::Date:
      return put_word(out, kDate, value);
    case Tag::DateTime:
      return put_word(out, kDateTime, value);
    case Tag::Str:
      if (is_short_str(value))
        return out.commit(put_short_str(out.reserve(1 + value.size()), value));
      return put_string(out, value.is_ascii() ? kAsciiStr : kStr, value);
    case Tag::Bytes:
      return put_string(out, kBytes, value);
    case Tag::Zoned:
    case Tag::Duration:
      return put_time(out, value);
    case Tag::WideInt:
      return put_wide_int(out, value);
    case Tag::Decimal:
      if (kFormat == Format::Stored) return put_decimal_text(out, Decimal::from_value(value));
      return out.commit(
          put_decimal_units(out.reserve(2 + kMaxNumberBytes), Decimal::from_value(value)));
    case Tag::Opaque:
      return put_string(out, kExtended, value);
    case Tag::Tuple:
    case Tag::List:
      put_container(out, value.is(Tag::Tuple) ? kTuple : kList, value.items().size(), depth);
      return put_items<kFormat>(out, value.items(), depth);
    case Tag::Dict:
      put_container(out, kDict, value.as<Dict>()->size, depth);
      for (const Pair& entry : value.as<Dict>()->pairs()) {
        encode_value<kFormat>(out, entry.key, depth + 1);
        encode_value<kFormat>(out, entry.value, depth + 1);
      }
      return;
    default:
      throw std::logic_error("encode_value() received a VM-only value with tag " +
                             std::to_string(static_cast<int>(value.tag())));
  }
}

template void encode_non_int<Format::Stored>(Buffer& out, Value value, int depth);
template void encode_non_int<Format::Shuffle>(Buffer& out, Value value, int depth);

const char* decode_non_int(const char* from, const char* end, Value& value, Arena& arena,
                           int depth) {
  require_valid(from < end);
  const auto code = static_cast<uint8_t>(*from++);
  uint64_t size = 0;
  switch (code) {
    case kNone:
      value = Value::make_none();
      return from;
    case kFalse:
    case kTrue:
      value = Value::make_bool(code == kTrue);
      return from;
    case kFloat:
    case kDate:
    case kDateTime: {
      static constexpr Tag kTags[] = {Tag::Float, Tag::Date, Tag::DateTime};
      require_valid(end - from >= 8);
      value = Value::make_scalar(kTags[code - kFloat], load<int64_t>(from));
      return from + 8;
    }
    case kStr:
    case kAsciiStr:
      from = read_size(from, end, size);
      value = Value::make_str({from, size}, code == kAsciiStr);
      return from + size;
    case kBytes:
    case kExtended:
      from = read_size(from, end, size);
      value = code == kBytes ? Value::make_bytes({from, size}) : decode_extended(from, size);
      return from + size;
    case kTuple:
    case kList:
    case kDict:
      return decode_container(code, from, end, value, arena, depth);
    case kOriginalKey:
      from = skip_value(from, end);
      require_valid(depth == 0 && from < end && *from != kOriginalKey);
      return decode_value(from, end, value, arena);
    default:
      size = code & kMaxShortStrBytes;
      require_valid(code - size == kShortStr && size <= static_cast<size_t>(end - from));
      value = Value::make_str({from, size}, true);
      return from + size;
  }
}

}  // namespace wire

const char* skip_value(const char* from, const char* end) {
  using namespace wire;  // NOLINT(google-build-using-namespace)
  for (uint64_t remaining = 1; remaining > 0; --remaining) {
    require_valid(from < end);
    const auto code = static_cast<uint8_t>(*from++);
    uint64_t size = 0;
    if (code >= kShortStr) {
      from += code & kMaxShortStrBytes;
    } else if (code >= kInt) {
      from += 1 + (code & 7);
    } else if (code == kOriginalKey) {
      remaining += 2;
    } else if (code >= kTuple) {
      from = read_size(from, end, size);
      remaining += code == kDict ? 2 * size : size;
    } else if (code >= kStr) {
      from = read_size(from, end, size);
      from += size;
    } else if (code >= kFloat) {
      from += 8;
    }
  }
  require_valid(from <= end);
  return from;
}

void detach_strings(Value& value, Arena& arena) {
  if (has_byte_payload(value.tag())) {
    value = value.with_data(arena.copy_string(value.text()).data());
  } else if (value.is(Tag::Tuple) || value.is(Tag::List)) {
    Value* items = value.is(Tag::Tuple) ? value.as<Value>() : value.as<List>()->items;
    for (Value& item : std::span(items, value.items().size())) detach_strings(item, arena);
  } else if (value.is(Tag::Dict)) {
    for (Pair& entry : std::span(value.as<Dict>()->entries, value.as<Dict>()->size)) {
      detach_strings(entry.key, arena);
      detach_strings(entry.value, arena);
    }
  }
}

}  // namespace mrfast
