// The format strings and buffers are those of
// https://arrow.apache.org/docs/format/CDataInterface.html

#include "formats/arrow/arrow_reader.h"

#include <array>
#include <charconv>
#include <utility>

#include "base/limits.h"
#include "io/utf8.h"
#include "text/datetime/dates.h"
#include "value/decimal.h"
#include "value/text.h"

namespace mrfast {
namespace {

constexpr int64_t kDayMilliseconds = kMicrosPerDay / 1000;

template <class Bytes>
bool test_bit(Bytes bits, size_t index) {
  return ((bits[index / 8] >> (index % 8)) & 1) != 0;
}

bool is_extension(const char* metadata) {
  if (metadata == nullptr) return false;
  const char* cursor = metadata + sizeof(int32_t);
  for (int string_count = 2 * load<int32_t>(metadata); string_count > 0; --string_count) {
    const std::string_view text(cursor + sizeof(int32_t), load<int32_t>(cursor));
    if (text == "ARROW:extension:name") return true;
    cursor = text.data() + text.size();
  }
  return false;
}

// Returns the numbers in a format such as "w:16" or "d:12,2,64", with 0 for each missing number.
std::array<int, 3> parse_format_parameters(std::string_view format) {
  std::array<int, 3> numbers{};
  const char* cursor = format.data() + format.find(':');
  const char* end = format.data() + format.size();
  for (int& number : numbers) {
    if (cursor != end) cursor = std::from_chars(cursor + 1, end, number).ptr;
  }
  return numbers;
}

size_t parse_fixed_size(std::string_view format) { return parse_format_parameters(format)[0]; }

// Converts `ticks` of `unit` to microseconds. Returns false on overflow or loss of precision.
bool to_microseconds(int64_t ticks, char unit, int64_t& out) {
  if (unit == 'n') {
    out = ticks / 1000;
    return ticks % 1000 == 0;
  }
  return !__builtin_mul_overflow(ticks,
                                 unit == 's'   ? kMicrosPerSecond
                                 : unit == 'm' ? 1000
                                               : 1,
                                 &out);
}

// Stores `content`, which must be padded, in `out`: as a Str if `is_text`, or else as Bytes.
bool make_string(std::string_view content, bool is_text, Value& out) {
  out = is_text ? Value::make_str(content, is_ascii(content)) : Value::make_bytes(content);
  return content.size() <= kMaxRecordBytes && (!is_text || out.is_ascii() || is_utf8(content));
}

bool make_date(int64_t days, Value& out) {
  out = Value::make_scalar(Tag::Date, days);
  return days >= kMinEpochDay && days <= kMaxEpochDay;
}

}  // namespace

ArrowReader::ArrowReader(const ArrowSchema& schema, const ArrowArray& array, bool for_mapper,
                         Arena& persistent_arena)
    : array_(&array),
      format_(schema.format),
      is_supported_(!is_extension(schema.metadata)),
      for_mapper_(for_mapper) {
  const std::string_view name =
      persistent_arena.copy_string(schema.name == nullptr ? "" : schema.name);
  name_ = Value::make_str(name, is_ascii(name));
  for (int64_t child = 0; child < schema.n_children; ++child) {
    children_.emplace_back(*schema.children[child], *array.children[child], for_mapper,
                           persistent_arena);
    const auto has_same_name = [&](const ArrowReader& other) {
      return other.name_.text() == children_.back().name_.text();
    };
    is_supported_ =
        is_supported_ && std::none_of(children_.begin(), children_.end() - 1, has_same_name);
  }
  if (format_ == "+m") children_.front().as_tuples_ = true;
  if (schema.dictionary == nullptr) return;
  const ArrowReader& values =
      children_.emplace_back(*schema.dictionary, *array.dictionary, for_mapper, persistent_arena);
  // Containers are not shared, since a mapper may change them.
  if (values.children_.empty() && array.dictionary->length <= array.length) {
    dictionary_.resize(array.dictionary->length);
    if (!values.read(0, dictionary_.size(), {dictionary_.data(), 1}, persistent_arena))
      dictionary_.clear();
  }
}

std::string ArrowReader::get_view_format() const {
  constexpr std::array<std::string_view, 15> kViewFormats{
      "c", "C", "s", "S", "i", "I", "l", "L", "b", "f", "g", "u", "U", "tdD", "tsu:"};
  if (!is_supported_) return "";
  if (array_->dictionary != nullptr) return "dictionary:" + std::string(format_);
  bool has_view = std::ranges::count(kViewFormats, format_) > 0;
  if (format_.starts_with("d:")) {
    const auto [precision, scale, bit_width] = parse_format_parameters(format_);
    has_view = scale >= 0 && scale <= Decimal::kMaxScale && bit_width <= 128;
  }
  return has_view ? std::string(format_) : "";
}

template <class Number>
bool ArrowReader::is_within_range(const ColumnView& view, size_t count, Number min,
                                  Number max) const {
  // The sign bit shows any violation. Blocks of a fixed size are vectorized at -O2.
  using Unsigned = std::make_unsigned_t<Number>;
  constexpr size_t kBlockSize = 16;
  const auto numbers = get_buffer<Unsigned>(1);
  const auto test_number = [=](size_t index) -> Unsigned {
    return (numbers[index] - static_cast<Unsigned>(min)) |
           (static_cast<Unsigned>(max) - numbers[index]);
  };
  Unsigned violations = 0;
  size_t index = view.offset;
  for (; count >= kBlockSize; count -= kBlockSize, index += kBlockSize) {
    for (size_t lane = 0; lane < kBlockSize; ++lane) violations |= test_number(index + lane);
  }
  for (; count > 0; --count) violations |= test_number(index++);
  return static_cast<Number>(violations) >= 0;
}

template <class Offset>
bool ArrowReader::is_padded_ascii(const ColumnView& view, size_t count) const {
  const auto offsets = get_buffer<Offset>(1);
  const Offset end_offset = offsets[view.offset + count];
  const std::string_view text(get_bytes(2) + offsets[view.offset], get_bytes(2) + end_offset);
  return static_cast<size_t>(offsets[array_->offset + array_->length] - end_offset) >= kPadding &&
         text.size() <= kMaxRecordBytes && is_ascii(text);
}

std::optional<ColumnView> ArrowReader::view_in_place(size_t start, size_t count) const {
  ColumnView view{.validity = array_->null_count == 0 ? nullptr : array_->buffers[0],
                  .values = array_->buffers[1],
                  .offset = array_->offset + static_cast<int64_t>(start)};
  bool is_valid = true;
  if (array_->dictionary != nullptr) {
    view.data = dictionary_.data();
    is_valid = !dictionary_.empty();
  } else if (format_ == "u" || format_ == "U") {
    view.data = array_->buffers[2];
    is_valid = format_ == "u" ? is_padded_ascii<int32_t>(view, count)
                              : is_padded_ascii<int64_t>(view, count);
  } else if (format_ == "tdD") {
    is_valid = is_within_range<int32_t>(view, count, kMinEpochDay, kMaxEpochDay);
  } else if (format_ == "tsu:") {
    is_valid = is_within_range<int64_t>(view, count, kMinEpochDay * kMicrosPerDay,
                                        ((kMaxEpochDay + 1) * kMicrosPerDay) - 1);
  }
  return is_valid ? std::optional(view) : std::nullopt;
}

bool ArrowReader::is_null(size_t index) const {
  return array_->null_count != 0 && array_->buffers[0] != nullptr &&
         !test_bit(get_buffer<uint8_t>(0), index);
}

// `convert(index, out)` reads one non-null value, and returns false if the value is unsupported.
template <class Converter>
bool ArrowReader::convert_values(const ReadRequest& request, Converter convert) const {
  const auto [start, count, out, arena] = request;
  bool all_converted = true;
  if (array_->null_count == 0) {
    for (size_t row = 0; row < count; ++row) all_converted &= convert(start + row, out[row]);
    return all_converted;
  }
  for (size_t row = 0; row < count; ++row) {
    out[row] = Value::make_none();
    if (!is_null(start + row)) all_converted &= convert(start + row, out[row]);
  }
  return all_converted;
}

// Calls `convert(number, out)` with each non-null integer of the array.
template <class Converter>
bool ArrowReader::convert_integers(const ReadRequest& request, Converter convert) const {
  const auto convert_array = [&](auto numbers) {
    return convert_values(request, [=](size_t index, Value& out) {
      return std::in_range<int64_t>(numbers[index]) &&
             convert(static_cast<int64_t>(numbers[index]), out);
    });
  };
  switch (format_.front()) {
    case 'c':
      return convert_array(get_buffer<int8_t>(1));
    case 'C':
      return convert_array(get_buffer<uint8_t>(1));
    case 's':
      return convert_array(get_buffer<int16_t>(1));
    case 'S':
      return convert_array(get_buffer<uint16_t>(1));
    case 'i':
      return convert_array(get_buffer<int32_t>(1));
    case 'I':
      return convert_array(get_buffer<uint32_t>(1));
    case 'l':
      return convert_array(get_buffer<int64_t>(1));
    case 'L':
      return convert_array(get_buffer<uint64_t>(1));
    default:
      return false;
  }
}

bool ArrowReader::read_temporal_values(const ReadRequest& request) const {
  if (format_ == "tdD") {
    const auto days = get_buffer<int32_t>(1);
    return convert_values(request,
                          [days](size_t index, Value& out) { return make_date(days[index], out); });
  }
  const auto ticks = get_buffer<int64_t>(1);
  if (format_ == "tdm") {
    return convert_values(request, [ticks](size_t index, Value& out) {
      return ticks[index] % kDayMilliseconds == 0 &&
             make_date(ticks[index] / kDayMilliseconds, out);
    });
  }
  const char unit = format_[2];
  if (format_.starts_with("tD")) {
    // pyarrow returns nanosecond durations as pandas.Timedelta.
    return for_mapper_ && unit != 'n' && convert_values(request, [=](size_t index, Value& out) {
             int64_t microseconds = 0;
             const bool fits = to_microseconds(ticks[index], unit, microseconds);
             out = Value::make_scalar(Tag::Duration, microseconds);
             return fits;
           });
  }
  if (!format_.starts_with("ts")) return false;
  const std::string_view zone = format_.substr(4);
  if (!zone.empty() && !(for_mapper_ && (zone == "UTC" || zone == "+00:00"))) return false;
  return convert_values(
      request, [=, tag = zone.empty() ? Tag::DateTime : Tag::Zoned](size_t index, Value& out) {
        int64_t microseconds = 0;
        if (!to_microseconds(ticks[index], unit, microseconds)) return false;
        out = Value::make_scalar(tag, microseconds);
        return microseconds >= kMinEpochDay * kMicrosPerDay &&
               microseconds < (kMaxEpochDay + 1) * kMicrosPerDay;
      });
}

bool ArrowReader::read_decimals(const ReadRequest& request) const {
  const std::array<int, 3> numbers = parse_format_parameters(format_);
  const int scale = numbers[1];
  const auto read_as = [&]<class Units>(Units /*type*/) {
    return scale >= 0 &&
           convert_values(request, [&, data = get_bytes(1)](size_t index, Value& out) {
             const auto number =
                 Decimal::from_units(load<Units>(data + (index * sizeof(Units))), scale);
             if (number) out = number->to_value();
             return number.has_value();
           });
  };
  const int bits = numbers[2];
  if (bits == 32) return read_as(int32_t{});
  if (bits == 64) return read_as(int64_t{});
  return (bits == 0 || bits == 128) && read_as(__int128{});
}

template <class Offset>
bool ArrowReader::read_strings(const ReadRequest& request, bool is_text) const {
  const auto offsets = get_buffer<Offset>(1);
  const Offset start_offset = offsets[request.start];
  const Offset end_offset = offsets[request.start + request.count];
  std::string_view data(get_bytes(2) + start_offset, end_offset - start_offset);
  // Arrow does not guarantee padding after the last strings of a buffer.
  if (static_cast<size_t>(offsets[array_->offset + array_->length] - end_offset) < kPadding) {
    data = request.arena.copy_string(data);
  }
  const auto get_content = [=](size_t index) {
    return std::string_view(data.data() + (offsets[index] - start_offset),
                            offsets[index + 1] - offsets[index]);
  };
  if (is_text && data.size() <= kMaxRecordBytes && is_ascii(data)) {
    return convert_values(request, [=](size_t index, Value& out) {
      out = Value::make_str(get_content(index), true);
      return true;
    });
  }
  return convert_values(request, [=](size_t index, Value& out) {
    return make_string(get_content(index), is_text, out);
  });
}

// A view is a size, followed by up to 12 inline bytes or by a prefix, a buffer index and an offset.
bool ArrowReader::read_views(const ReadRequest& request, bool is_text) const {
  constexpr size_t kViewBytes = 16;
  constexpr size_t kMaxInlineBytes = 12;
  constexpr uint64_t kHighBits = 0x8080808080808080;
  const char* views = get_bytes(1);
  const auto view_count = static_cast<size_t>(array_->offset + array_->length);
  return convert_values(request, [&](size_t index, Value& out) {
    const char* view = views + (index * kViewBytes);
    const size_t size = load<uint32_t>(view);
    // The following views are the padding of an inline ASCII string, which then needs no copy.
    if (is_text && size <= kMaxInlineBytes && index + (kPadding / kViewBytes) < view_count &&
        ((load<uint64_t>(view) | load<uint64_t>(view + 8)) & kHighBits) == 0) {
      out = Value::make_str({view + 4, size}, true);
      return true;
    }
    const char* data = size <= kMaxInlineBytes
                           ? view + 4
                           : get_bytes(2 + load<int32_t>(view + 8)) + load<int32_t>(view + 12);
    return make_string(request.arena.copy_string({data, size}), is_text, out);
  });
}

// `get_offset(index)` returns the offset of list `index` in the child array.
template <class OffsetGetter>
bool ArrowReader::read_lists(const ReadRequest& request, OffsetGetter get_offset) const {
  return convert_values(request, [&](size_t index, Value& out) {
    const size_t size = get_offset(index + 1) - get_offset(index);
    if (size > kMaxRecordBytes) return false;
    List* list = request.arena.allocate_list(size);
    out = Value::make_container(list);
    return children_.front().read(get_offset(index), size, {list->items, 1}, request.arena);
  });
}

bool ArrowReader::read_structs(const ReadRequest& request) const {
  const size_t size = children_.size();
  return convert_values(request, [&](size_t index, Value& out) {
    Dict* dict = as_tuples_ ? nullptr : request.arena.allocate_dict(size);
    Value* items = as_tuples_ ? request.arena.allocate<Value>(size) : nullptr;
    out = as_tuples_ ? Value::make_tuple(items, size) : Value::make_container(dict);
    for (size_t field = 0; field < size; ++field) {
      if (!as_tuples_) dict->entries[field].key = children_[field].name_;
      Value* slot = as_tuples_ ? &items[field] : &dict->entries[field].value;
      if (!children_[field].read(index, 1, {slot, 1}, request.arena)) return false;
    }
    return true;
  });
}

bool ArrowReader::read_dictionary_encoded(const ReadRequest& request) const {
  if (dictionary_.empty()) {
    return convert_integers(request, [&](int64_t dictionary_index, Value& out) {
      return children_.front().read(dictionary_index, 1, {&out, 1}, request.arena);
    });
  }
  return convert_integers(request,
                          [values = dictionary_.data()](int64_t dictionary_index, Value& out) {
                            out = values[dictionary_index];
                            return true;
                          });
}

bool ArrowReader::read_nested(const ReadRequest& request) const {
  if (format_ == "+s") return read_structs(request);
  if (format_ == "+l" || format_ == "+m") {
    return read_lists(request, [this](size_t index) { return get_buffer<int32_t>(1)[index]; });
  }
  if (format_ == "+L")
    return read_lists(request, [this](size_t index) { return get_buffer<int64_t>(1)[index]; });
  if (!format_.starts_with("+w:")) return false;
  return read_lists(request,
                    [size = parse_fixed_size(format_)](size_t index) { return index * size; });
}

bool ArrowReader::read_flat(const ReadRequest& request) const {
  const auto read_floats = [&](auto numbers) {
    return convert_values(request, [numbers](size_t index, Value& out) {
      out = Value::make_float(numbers[index]);
      return true;
    });
  };
  switch (const char type_code = format_.front()) {
    case 'n':
      for (size_t row = 0; row < request.count; ++row) request.out[row] = Value::make_none();
      return true;
    case 'b':
      return convert_values(request, [bits = get_buffer<uint8_t>(1)](size_t index, Value& out) {
        out = Value::make_bool(test_bit(bits, index));
        return true;
      });
    case 'f':
      return read_floats(get_buffer<float>(1));
    case 'g':
      return read_floats(get_buffer<double>(1));
    case 'u':
    case 'z':
      return read_strings<int32_t>(request, type_code == 'u');
    case 'U':
    case 'Z':
      return read_strings<int64_t>(request, type_code == 'U');
    case 'v':
      return read_views(request, format_ == "vu");
    case 'w':
      return convert_values(
          request, [&, size = parse_fixed_size(format_)](size_t index, Value& out) {
            return make_string(request.arena.copy_string({get_bytes(1) + (index * size), size}),
                               false, out);
          });
    case 'd':
      return read_decimals(request);
    case 't':
      return read_temporal_values(request);
    default:
      return convert_integers(request, [](int64_t number, Value& out) {
        out = Value::make_int(number);
        return true;
      });
  }
}

bool ArrowReader::read(size_t start, size_t count, StridedOutput out, Arena& arena) const {
  if (count == 0 || !is_supported_) return count == 0;
  const ReadRequest request{start + array_->offset, count, out, arena};
  if (array_->dictionary != nullptr) return read_dictionary_encoded(request);
  return format_.front() == '+' ? read_nested(request) : read_flat(request);
}

}  // namespace mrfast
