// Hadoop's serialization of the common Writable types. Numbers are big-endian.
//
//   Text      a VLong size, then UTF-8        Bytes     an Int size, then the bytes
//   VLong     -112 to 127: that byte. Otherwise a byte -112 - n, or -120 - n before a complemented
//             negative number, then n bytes
#pragma once

#include <string_view>

#include "base/arena.h"
#include "base/bytes.h"
#include "base/error.h"

namespace mrfast {

// The supported classes of org.apache.hadoop.io.
enum class Writable : uint8_t {
  Null,
  Boolean,
  Byte,
  Short,
  Int,
  Long,
  VInt,
  VLong,
  Float,
  Double,
  Text,
  Bytes,
};

// The bytes of a user's file violate its format. The remainder of the file cannot be read.
class MalformedFile : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Reads padded bytes sequentially, and throws MalformedFile instead of reading past their end.
class WritableReader {
 public:
  explicit WritableReader(std::string_view bytes = {}) : remaining_(bytes) {}

  std::string_view remaining() const { return remaining_; }
  std::string_view read_bytes(int64_t size) {
    if (static_cast<uint64_t>(size) > remaining_.size()) throw_truncated();
    const std::string_view bytes(remaining_.data(), size);
    remaining_.remove_prefix(size);
    return bytes;
  }
  int64_t read_fixed(int size) {
    const auto word =
        static_cast<int64_t>(__builtin_bswap64(load<uint64_t>(read_bytes(size).data())));
    return word >> (64 - (8 * size));
  }
  int64_t read_vlong() {
    const int64_t first_byte = read_fixed(1);
    return first_byte >= -112 ? first_byte : read_multibyte_vlong(first_byte);
  }

 private:
  [[noreturn]] static void throw_truncated();
  int64_t read_multibyte_vlong(int64_t first_byte);

  std::string_view remaining_;
};

void append_fixed(Buffer& out, int64_t number, int size);
void append_vlong(Buffer& out, int64_t number);

// `bytes` is exactly one Writable. A Text becomes Bytes, since Hadoop does not check its UTF-8.
Value read_any_writable(Writable type, std::string_view bytes);
// Like read_any_writable(), with an inline fast path for a Text whose size takes one byte.
inline Value read_writable(Writable type, std::string_view bytes) {
  if (type == Writable::Text && !bytes.empty() && bytes.front() + 1 == std::ssize(bytes)) {
    return Value::make_bytes({bytes.data() + 1, bytes.size() - 1});
  }
  return read_any_writable(type, bytes);
}

// Returns false if `value` does not fit `type`. Text accepts any value, formatted as in text
// output.
bool append_writable(Buffer& out, Writable type, Value value);

// Appends the result of Java's toString() for a value that read_writable() returned.
void append_java_text(Buffer& out, Writable type, Value value);

}  // namespace mrfast
