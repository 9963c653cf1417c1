// Compares LineSource with a scalar line splitter, for any division of a file into spans.

#include <optional>

#include "base/error.h"
#include "formats/text/line_source.h"
#include "harness.h"
#include "io/utf8.h"
#include "value/text.h"

namespace mrfast::fuzz {
namespace {

// std::nullopt represents a line that is not valid UTF-8.
using Line = std::optional<std::pair<int64_t, std::string>>;

std::vector<Line> split_lines_scalar(std::string_view file, bool is_text) {
  std::vector<Line> lines;
  if (is_text && file == kBom) return lines;
  for (size_t start = 0; start < file.size();) {
    const size_t end = std::min(file.size(), file.find_first_of(is_text ? "\r\n" : "\n", start));
    std::string_view line = file.substr(start, end - start);
    if (is_text && start == 0 && line.starts_with(kBom)) line.remove_prefix(kBom.size());
    lines.push_back(is_text && !is_utf8(line) ? Line() : Line(std::in_place, start, line));
    start = end + (is_text && file.substr(end).starts_with("\r\n") ? 2 : 1);
  }
  return lines;
}

void read_lines(LineSource& source, std::vector<Line>& lines) {
  while (true) {
    const std::string expected_location = "line " + std::to_string(lines.size() + 1);
    try {
      const std::span<const Pair> batch = source.next();
      if (batch.empty()) return;
      for (const auto& [key, value] : batch) {
        lines.emplace_back(std::in_place, key.as_int(), value.text());
        assert_true(!value.is(Tag::Str) || !value.is_ascii() || is_ascii(value.text()));
      }
    } catch (const RecordError&) {
      lines.emplace_back();
    }
    assert_true(source.get_location(0) == expected_location);
  }
}

}  // namespace

void test_input(std::string_view input) {
  const uint8_t mode = consume_byte(input);
  const bool is_text = (mode & 1) != 0;
  // Repeating a short input makes the file cross batch and page boundaries.
  std::string file;
  for (int copies = 1 << (mode >> 1 & 3); copies > 0; --copies) file += input;
  const std::string path = write_memory_file(file);
  const size_t step = 1 + (file.size() / (1 + (mode >> 3)));
  std::vector<Line> lines;
  for (size_t start = 0; start < file.size(); start += step) {
    LineSource source({path, start, start + step, {}},
                      is_text ? RecordMode::Text : RecordMode::Bytes);
    read_lines(source, lines);
  }
  assert_true(lines == split_lines_scalar(file, is_text));
}

}  // namespace mrfast::fuzz
