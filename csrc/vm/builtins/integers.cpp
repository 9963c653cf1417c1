// The methods of int that hash functions use.

#include <bit>

#include "vm/builtins/text.h"
#include "vm/objects/compare.h"

namespace mrfast::vm {
namespace {

uint64_t compute_magnitude(Value number) {
  const auto bits = static_cast<uint64_t>(number.as_int());
  return number.as_int() < 0 ? 0 - bits : bits;
}

Value int_bit_length(Call call) {
  if (!is_integer(call[0])) return take_slow_path();
  return Value::make_int(static_cast<int64_t>(std::bit_width(compute_magnitude(call[0]))));
}

Value int_bit_count(Call call) {
  if (!is_integer(call[0])) return take_slow_path();
  return Value::make_int(std::popcount(compute_magnitude(call[0])));
}

struct ByteOrder : CallSiteState {
  bool is_big_endian = true;
  bool is_signed = false;
};

std::unique_ptr<CallSiteState> prepare_byte_order(const CallSiteInfo& call_site) {
  const Value* argument = call_site.get_constant(1);
  const bool is_omitted_order = argument != nullptr && argument->is(Tag::Missing);
  const auto order = is_omitted_order ? "big" : get_constant_str(call_site, 1);
  const auto is_signed = get_constant_bool(call_site, 2, false);
  if ((order != "big" && order != "little") || !is_signed) return nullptr;
  auto site = std::make_unique<ByteOrder>();
  site->is_big_endian = order == "big";
  site->is_signed = *is_signed;
  return site;
}

Value int_from_bytes(Call call) {
  const Value data = call[0];
  if (!data.is(Tag::Bytes) || data.size() > sizeof(uint64_t)) return take_slow_path();
  if (data.size() == 0) return Value::make_int(0);
  const ByteOrder& order = call.site_state<ByteOrder>();
  // The most significant byte is moved to the top, so that a right shift extends the sign.
  const size_t unused_bits = 64 - (8 * data.size());
  const auto word = load<uint64_t>(data.data());
  const uint64_t aligned = order.is_big_endian ? __builtin_bswap64(word) : word << unused_bits;
  if (order.is_signed) return Value::make_int(static_cast<int64_t>(aligned) >> unused_bits);
  const auto number = static_cast<int64_t>(aligned >> unused_bits);
  return number < 0 ? take_slow_path() : Value::make_int(number);
}

const BuiltinTable kBuiltins{
    make_builtin<int_bit_length>(".bit_length", "self, /").with_result(Tag::Int),
    make_builtin<int_bit_count>(".bit_count", "self, /").with_result(Tag::Int),
    make_builtin<int_from_bytes>("int.from_bytes",
                                 "bytes, byteorder=, *, signed=", prepare_byte_order)
        .with_result(Tag::Int),
};

}  // namespace
}  // namespace mrfast::vm
