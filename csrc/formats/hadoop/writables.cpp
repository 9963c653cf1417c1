#include "formats/hadoop/writables.h"

#include <charconv>
#include <cmath>

#include "value/text.h"

namespace mrfast {
namespace {

int get_integer_size(Writable integer) {
  switch (integer) {
    case Writable::Byte:
      return 1;
    case Writable::Short:
      return 2;
    case Writable::Int:
    case Writable::VInt:
      return 4;
    default:
      return 8;
  }
}

Value parse_writable(WritableReader& reader, Writable type) {
  switch (type) {
    case Writable::Null:
      return Value::make_none();
    case Writable::Boolean:
      return Value::make_bool(reader.read_fixed(1) != 0);
    case Writable::VInt:
    case Writable::VLong:
      return Value::make_int(reader.read_vlong());
    case Writable::Float:
      return Value::make_float(std::bit_cast<float>(static_cast<int32_t>(reader.read_fixed(4))));
    case Writable::Double:
      return Value::make_float(std::bit_cast<double>(reader.read_fixed(8)));
    case Writable::Text:
      return Value::make_bytes(reader.read_bytes(reader.read_vlong()));
    case Writable::Bytes:
      return Value::make_bytes(reader.read_bytes(reader.read_fixed(4)));
    default:
      return Value::make_int(reader.read_fixed(get_integer_size(type)));
  }
}

bool append_integer(Buffer& out, Writable type, int64_t number) {
  if (64 - __builtin_clrsbll(number) > 8 * get_integer_size(type)) return false;
  if (type == Writable::VInt || type == Writable::VLong) {
    append_vlong(out, number);
  } else {
    append_fixed(out, number, get_integer_size(type));
  }
  return true;
}

bool append_float(Buffer& out, Writable type, double number) {
  if (type == Writable::Double) {
    append_fixed(out, std::bit_cast<int64_t>(number), 8);
    return true;
  }
  const auto narrowed = static_cast<float>(number);
  append_fixed(out, std::bit_cast<int32_t>(narrowed), 4);
  return std::isfinite(narrowed) == std::isfinite(number);
}

// Uses fixed notation from 0.001 up to ten million, and otherwise the notation 1.0E10.
template <class Number>
void append_java_float(Buffer& out, Number number) {
  if (std::isnan(number)) return out.append("NaN");
  if (std::isinf(number)) return out.append(number < 0 ? "-Infinity" : "Infinity");
  const bool is_fixed_notation =
      number == 0 || (std::abs(number) >= Number{1e-3} && std::abs(number) < Number{1e7});
  std::array<char, kMaxNumberChars> buffer{};
  const char* end =
      std::to_chars(buffer.begin(), buffer.end(), number,
                    is_fixed_notation ? std::chars_format::fixed : std::chars_format::scientific)
          .ptr;
  const std::string_view text(buffer.data(), end);
  const std::string_view digits = text.substr(0, text.find('e'));
  out.append(digits);
  if (digits.find('.') == std::string_view::npos) out.append(".0");
  if (!is_fixed_notation)
    out.append("E" + std::to_string(std::stoi(std::string(digits.end() + 1, end))));
}

}  // namespace

void WritableReader::throw_truncated() { throw MalformedFile("the data is corrupt or truncated"); }

int64_t WritableReader::read_multibyte_vlong(int64_t first_byte) {
  const bool is_negative = first_byte < -120;
  const auto size = static_cast<int>((is_negative ? -120 : -112) - first_byte);
  const auto magnitude =
      static_cast<int64_t>(static_cast<uint64_t>(read_fixed(size)) & mask_low_bytes(size));
  return is_negative ? ~magnitude : magnitude;
}

void append_fixed(Buffer& out, int64_t number, int size) {
  char* destination = out.reserve(8);
  store(destination, __builtin_bswap64(static_cast<uint64_t>(number) << (64 - (8 * size))));
  out.commit(destination + size);
}

void append_vlong(Buffer& out, int64_t number) {
  if (number >= -112 && number <= 127) return append_fixed(out, number, 1);
  const int64_t magnitude = number < 0 ? ~number : number;
  const int size = (71 - std::countl_zero(static_cast<uint64_t>(magnitude))) / 8;
  append_fixed(out, (number < 0 ? -120 : -112) - size, 1);
  append_fixed(out, magnitude, size);
}

Value read_any_writable(Writable type, std::string_view bytes) {
  WritableReader reader(bytes);
  const Value value = parse_writable(reader, type);
  if (!reader.remaining().empty())
    throw MalformedFile("a record does not match the type in the header");
  return value;
}

bool append_writable(Buffer& out, Writable type, Value value) {
  switch (type) {
    case Writable::Null:
      return value.is(Tag::None);
    case Writable::Boolean:
      out.push(static_cast<char>(value.as_int()));
      return value.is(Tag::Bool);
    case Writable::Float:
    case Writable::Double:
      if (value.is(Tag::Int)) return append_float(out, type, static_cast<double>(value.as_int()));
      return value.is(Tag::Float) && append_float(out, type, value.as_float());
    case Writable::Text:
      if (!value.is(Tag::Str) && !value.is(Tag::Bytes)) {
        Buffer text;
        if (!value.is(Tag::None)) append_text(text, value);
        return append_writable(out, type, Value::make_str(text.view(), false));
      }
      append_vlong(out, std::ssize(value.text()));
      out.append_padded(value.text());
      return value.is(Tag::Bytes) || value.is_ascii() || !has_surrogate(value.text());
    case Writable::Bytes:
      if (!value.is(Tag::Bytes)) return false;
      append_fixed(out, std::ssize(value.text()), 4);
      out.append_padded(value.text());
      return true;
    default:
      return value.is(Tag::Int) && append_integer(out, type, value.as_int());
  }
}

void append_java_text(Buffer& out, Writable type, Value value) {
  switch (type) {
    case Writable::Null:
      return out.append("(null)");
    case Writable::Boolean:
      return append_json(out, value);
    case Writable::Float:
      return append_java_float(out, static_cast<float>(value.as_float()));
    case Writable::Double:
      return append_java_float(out, value.as_float());
    case Writable::Bytes:
      for (const char& byte : value.text()) {
        if (&byte != value.data()) out.push(' ');
        out.commit(write_hex(out.reserve(2), static_cast<uint8_t>(byte), 2));
      }
      return;
    default:
      return append_text(out, value);
  }
}

}  // namespace mrfast
