// mrjob's standard protocols, which define the encoding of a pair as a line.
//
// Values without a native encoding, and all errors, are delegated to the Python class of the same
// protocol. All strings must be padded. Not thread-safe.
#pragma once

#include <functional>

#include "base/arena.h"
#include "text/json/json_reader.h"

namespace mrfast {

enum class ProtocolFormat : uint8_t { Json, Text, Bytes, Repr, Pickle };

class Protocol {
 public:
  using Reader = std::function<Pair(std::string_view line, Arena& arena)>;
  using Writer = std::function<void(Buffer& out, const Pair& pair)>;

  // Without `has_key`, a line holds only the value.
  Protocol(ProtocolFormat format, bool has_key, Reader read_in_python, Writer write_in_python)
      : format_(format),
        has_key_(has_key),
        read_in_python_(std::move(read_in_python)),
        write_in_python_(std::move(write_in_python)) {}

  // The result points into `line` or `arena`. Trailing carriage returns are ignored.
  Pair read(std::string_view line, Arena& arena);
  // Like read(), but returns false if `line` needs the Python class. Never throws.
  bool try_read_pair(std::string_view line, Arena& arena, Pair& pair);
  void write(Buffer& out, const Pair& pair);

  // Returns the result of writing `pair` and reading it back.
  Pair round_trip(const Pair& pair, Arena& arena);

  // Like round_trip(), but encodes the key so that it sorts and groups as its protocol text does.
  Pair encode_for_shuffle(const Pair& pair, Arena& arena);
  Value decode_shuffle_key(std::string_view shuffle_key, Arena& arena);

 private:
  bool read_json(JsonReader& reader, std::string_view text, Arena& arena, Value& out);
  bool try_write_pair(Buffer& out, const Pair& pair) const;
  bool write_field(Buffer& out, Value field) const;
  bool try_normalize_value(Value& value, Arena& arena, int depth = 0) const;
  std::string_view encode_line(const Pair& pair, Arena& arena);

  ProtocolFormat format_;
  bool has_key_;
  Reader read_in_python_;
  Writer write_in_python_;
  JsonReader key_reader_;
  JsonReader value_reader_;
  Buffer text_;
};

}  // namespace mrfast
