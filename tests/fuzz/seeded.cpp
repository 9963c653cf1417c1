// Replaces libFuzzer where it is unavailable: runs a harness on the same random inputs every time.

#include <array>
#include <cstdint>
#include <cstdio>
#include <random>
#include <string>
#include <string_view>

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size);

namespace {

constexpr int kInputCount = 30'000;
// This many one-byte tokens fill three 64-byte blocks.
constexpr size_t kMaxTokens = 192;

// The harnesses parse numbers and lines, which uniformly random bytes rarely form.
constexpr std::array<std::string_view, 14> kNumberTokens = {"0", "1", "2", "3", "4", "5", "6",
                                                            "7", "8", "9", ".", "-", "e", " "};
constexpr std::array<std::string_view, 14> kTextTokens = {
    "a", "b", "word", "A longer one", " ", "\t", ",", "\n", "\r", "\r\n", "é", "語", "🙂", "\n\n"};

std::string make_input(std::mt19937& random) {
  const auto generate_byte = [&random] { return static_cast<char>(random()); };
  std::string input = {generate_byte(),
                       generate_byte()};  // a harness reads its settings from these bytes
  const auto& tokens = random() % 2 == 0 ? kNumberTokens : kTextTokens;
  const size_t alphabet_size = 1 + (random() % tokens.size());
  // The mean distance between random bytes.
  const size_t noise_interval = size_t{1} << (random() % 12);
  const size_t max_tokens = random() % 2 == 0 ? 20 : kMaxTokens;
  for (size_t remaining = random() % max_tokens; remaining > 0; --remaining) {
    if (random() % noise_interval == 0) {
      input += generate_byte();
    } else {
      input += tokens[random() % alphabet_size];
    }
  }
  return input;
}

}  // namespace

int main() {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): for reproducibility
  for (int count = 0; count < kInputCount; ++count) {
    const std::string input = make_input(random);
    LLVMFuzzerTestOneInput(reinterpret_cast<const uint8_t*>(input.data()), input.size());
  }
  std::printf("%d inputs passed\n", kInputCount);
}
