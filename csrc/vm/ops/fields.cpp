// Implements `a, b = text.split(separator)` without allocating a list, also with a maxsplit that
// matches the number of targets. Operands: the text, the one-byte separator as an Int, then the
// targets.

#include "base/simd.h"
#include "vm/builtin.h"

namespace mrfast::vm {
namespace {

template <bool HasMaxsplit>
[[gnu::noinline]] Value split_fields(Call call) {
  const Value text = call[0];
  if (!text.is(Tag::Str)) return take_slow_path();
  const auto find_separators = [&, separator = static_cast<char>(call[1].as_int())](size_t block) {
    return simd::Bytes64(text.data() + block).match_equal(separator) &
           simd::mask_low_bits(text.size() - block);
  };
  const size_t expected_count = call.size() - 3;
  uint64_t separator_mask = find_separators(0);
  size_t separator_count = std::popcount(separator_mask);
  for (size_t block = 64;
       block < text.size() && !(HasMaxsplit && separator_count >= expected_count); block += 64) {
    separator_count += std::popcount(find_separators(block));
  }
  if (HasMaxsplit ? separator_count < expected_count : separator_count != expected_count) {
    return make_failure(Failure::ValueError);
  }

  size_t block = 0;
  size_t start = 0;
  for (size_t index = 0; index < expected_count; ++index, separator_mask &= separator_mask - 1) {
    while (separator_mask == 0) separator_mask = find_separators(block += 64);
    const size_t stop = block + std::countr_zero(separator_mask);
    call.get_register(index + 2) = text.with_text(text.data() + start, stop - start);
    start = stop + 1;
  }
  call.get_register(expected_count + 2) = text.with_text(text.data() + start, text.size() - start);
  return Value::make_none();
}

// The fast path for two targets, such as a key and a value, in a line of at most 32 bytes.
template <Value (*SlowPath)(Call)>
Value split_in_two(Call call) {
  const Value text = call[0];
  if (!text.is(Tag::Str) || text.size() > 32) return SlowPath(call);
  const auto separator = simd::Bytes16::broadcast(static_cast<char>(call[1].as_int()));
  const uint64_t low = simd::Bytes16::load(text.data()).match_equal(separator).to_bitmask();
  const uint64_t high = simd::Bytes16::load(text.data() + 16).match_equal(separator).to_bitmask();
  const uint64_t separator_mask = (low | high << 16) & ((uint64_t{1} << text.size()) - 1);
  if (std::popcount(separator_mask) != 1) return make_failure(Failure::ValueError);
  const size_t stop = std::countr_zero(separator_mask);
  Value& first = call.get_register(2);
  Value& second = call.get_register(3);
  first = text.with_text(text.data(), stop);
  second = text.with_text(text.data() + stop + 1, text.size() - stop - 1);
  return Value::make_none();
}

const BuiltinTable kBuiltins{
    make_builtin<split_fields<false>>("vm.split_fields", "").with_outputs(2),
    make_builtin<split_fields<true>>("vm.split_first_fields", "").with_outputs(2),
    make_vectorized<split_in_two<split_fields<false>>, split_in_two<always_take_slow_path>>(
        "vm.split_in_two", "")
        .with_outputs(2),
};

}  // namespace
}  // namespace mrfast::vm
