// Each run begins where the previous run ended, so the running time is one dependency chain of
// loads and comparisons. The special cases here shorten that chain.

#include "text/regex/regex_runs.h"

#include "base/bytes.h"

namespace mrfast {
namespace {

using simd::Bytes16;

// Few fields are longer than this, so a second window is rare and its branch is predictable.
constexpr size_t kWindowBytes = 32;

// Returns the mask of the bytes in the window at `window` that end the run of `step`.
[[gnu::always_inline]] inline uint32_t find_stop_bytes(const RegexRuns::Step& step,
                                                       const char* window) {
  const auto low = Bytes16::load(window);
  const auto high = Bytes16::load(window + 16);
  if (step.excludes_one_byte) {
    return low.match_equal(step.excluded_byte).to_bitmask() |
           high.match_equal(step.excluded_byte).to_bitmask() << 16;
  }
  return step.set.match_non_members(low).to_bitmask() |
         step.set.match_non_members(high).to_bitmask() << 16;
}

[[gnu::noinline]] size_t measure_long_run(const RegexRuns::Step& step, std::string_view remaining) {
  const size_t max_length = std::min<size_t>(step.max_count, remaining.size());
  for (size_t run_length = 0; run_length < max_length; run_length += kWindowBytes) {
    const uint32_t stop_mask = find_stop_bytes(step, remaining.data() + run_length);
    if (stop_mask != 0) return std::min(max_length, run_length + simd::find_first_bit(stop_mask));
  }
  return max_length;
}

}  // namespace

void RegexRuns::add_step(std::string_view members, uint32_t min_count, uint32_t max_count,
                         std::string_view literal) {
  Step step{AsciiSet(members), min_count, max_count};
  step.literal_size = literal.copy(reinterpret_cast<char*>(&step.literal), sizeof step.literal);
  step.literal_mask = mask_low_bytes(step.literal_size);
  step.repeats_set = !steps.empty() && steps.back().set == step.set;
  step.excludes_one_byte = members.size() == 127;
  while (step.excludes_one_byte && step.set.contains(step.excluded_byte)) ++step.excluded_byte;
  steps.push_back(step);
}

size_t RegexRuns::match_at(std::string_view text, size_t offset, uint32_t* positions) const {
  *positions++ = offset;
  uint64_t stop_mask = 0;  // the known stop bytes from `offset` on
  for (const Step& step : steps) {
    if (!step.repeats_set || stop_mask == 0) {
      stop_mask = find_stop_bytes(step, text.data() + offset);
    }
    size_t run_length = simd::find_first_bit(stop_mask | uint64_t{1} << kWindowBytes);
    if (stop_mask == 0 || run_length > step.max_count || offset + run_length > text.size())
        [[unlikely]] {
      run_length = stop_mask == 0
                       ? measure_long_run(step, text.substr(offset))
                       : std::min({run_length, size_t{step.max_count}, text.size() - offset});
      stop_mask = 0;
    }
    const size_t end = offset + run_length;
    *positions++ = end;
    offset = end + step.literal_size;
    stop_mask >>= (run_length + step.literal_size) & 63;
    if (run_length < step.min_count || offset > text.size()) return 0;
    if ((load<uint64_t>(text.data() + end) & step.literal_mask) != step.literal) return 0;
  }
  return offset;
}

}  // namespace mrfast
