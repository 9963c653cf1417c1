// Helpers for the fuzz harnesses.
#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <source_location>
#include <string>
#include <string_view>
#include <vector>

#include "base/bytes.h"

namespace mrfast::fuzz {

// Each harness defines this function, which aborts if the code under test mishandles `input`.
void test_input(std::string_view input);

inline void assert_true(bool condition,
                        std::source_location location = std::source_location::current()) {
  if (condition) return;
  std::fprintf(stderr, "%s:%u: check failed\n", location.file_name(), location.line());
  std::abort();
}

// Removes and returns the first byte of `input`, or returns 0 if `input` is empty.
inline uint8_t consume_byte(std::string_view& input) {
  if (input.empty()) return 0;
  const auto byte = static_cast<uint8_t>(input.front());
  input.remove_prefix(1);
  return byte;
}

// A copy of `text` with exactly kPadding bytes of `fill`, so that ASan detects any read beyond
// them.
class PaddedString {
 public:
  PaddedString(std::string_view text, uint8_t fill)
      : bytes_(text.size() + kPadding, static_cast<char>(fill)) {
    std::ranges::copy(text, bytes_.begin());
  }
  std::string_view view() const { return {bytes_.data(), bytes_.size() - kPadding}; }

 private:
  std::vector<char> bytes_;
};

// Replaces the content of the process's single in-memory file, and returns its path.
inline std::string write_memory_file(std::string_view content) {
  static const int descriptor = ::memfd_create("fuzz", 0);
  const auto size = static_cast<ssize_t>(content.size());
  assert_true(::ftruncate(descriptor, size) == 0);
  assert_true(::pwrite(descriptor, content.data(), size, 0) == size);
  return "/proc/self/fd/" + std::to_string(descriptor);
}

}  // namespace mrfast::fuzz

// NOLINTNEXTLINE(misc-definitions-in-headers,readability-identifier-naming): libFuzzer's entry
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  mrfast::fuzz::test_input({reinterpret_cast<const char*>(data), size});
  return 0;
}
