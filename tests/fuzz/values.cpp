// Checks that the value and key decoders, on any bytes, either throw CorruptDataError or return a
// value that round-trips.

#include "harness.h"
#include "value/key_codec.h"
#include "value/value_codec.h"

namespace mrfast::fuzz {
namespace {

std::string encode_to_string(Value value) {
  Buffer out;
  encode_value(out, value);
  return std::string(out.view());
}

// Calls `decode`, and returns false if it throws CorruptDataError.
template <class Decode>
bool try_decode(Decode decode) {
  try {
    decode();
    return true;
  } catch (const CorruptDataError&) {
    return false;
  }
}

void check_round_trips(Value value, Arena& arena, uint8_t fill) {
  const PaddedString bytes(encode_to_string(value), fill);
  Value decoded;
  assert_true(decode_value(bytes.view().begin(), bytes.view().end(), decoded, arena) ==
              bytes.view().end());
  assert_true(encode_to_string(decoded) == bytes.view());

  // A str that starts with FF is not UTF-8, and would be read as a key of another type.
  if (!is_native_key(value) || (value.is(Tag::Str) && value.text().starts_with('\xFF'))) return;
  Buffer key;
  Buffer original_key;
  // encode_key() is the first reader of a WideInt, so it may detect corruption.
  bool is_noncanonical = false;
  if (!try_decode([&] { is_noncanonical = encode_key(key, value); })) return;
  if (is_noncanonical) encode_original_key(original_key, value);
  Buffer reencoded_key;
  encode_key(reencoded_key, decode_key(key.view(), original_key.view(), arena));
  assert_true(reencoded_key.view() == key.view());
}

}  // namespace

void test_input(std::string_view input) {
  const uint8_t fill = consume_byte(input);
  const PaddedString padded(input, fill);
  const std::string_view bytes = padded.view();
  Arena arena;
  Value value;
  const char* end = nullptr;
  const char* skipped = nullptr;
  try_decode([&] { skipped = skip_value(bytes.begin(), bytes.end()); });
  if (try_decode([&] { end = decode_value(bytes.begin(), bytes.end(), value, arena); })) {
    assert_true(end <= bytes.end() && end == skipped);
    detach_strings(value, arena);
    check_round_trips(value, arena, fill);
  }
  if (try_decode([&] { value = decode_key(bytes, {}, arena); }))
    check_round_trips(value, arena, fill);
  if (try_decode([&] { value = decode_key(bytes.substr(0, 0), bytes, arena); }))
    encode_to_string(value);
}

}  // namespace mrfast::fuzz
