#include "formats/text/parsed_lines.h"

#include "text/split.h"

namespace mrfast {

std::span<const Pair> KeyValueSource::next() {
  size_t count = 0;
  for (const Pair& pair : lines_.next()) {
    const Value line = pair.value;
    const size_t end = std::min(find_text(line.text(), separator_), line.size());
    const size_t start = std::min(end + separator_.size(), line.size());
    pairs_[count++] = {slice_bytes(line, 0, end), slice_bytes(line, start, line.size())};
  }
  return {pairs_.data(), count};
}

std::span<const Pair> JsonLinesSource::next() {
  arena_.reset();
  size_t count = 0;
  while (count < kBatchLines) {
    if (consumed_count_ == batch_.size()) {
      if (count > 0) break;
      // If lines_.next() throws, this state makes get_location() describe the rejected line.
      indexes_[0] = 0;
      batch_ = {};
      consumed_count_ = 0;
      batch_ = lines_.next();
      if (batch_.empty()) break;
    }
    const Pair& line = batch_[consumed_count_];
    Pair& pair = pairs_[count];
    pair.key = line.key;
    indexes_[count] = consumed_count_++;
    if (reader_.read(line.value, arena_, pair.value) != ParseStatus::Ok) [[unlikely]] {
      if (line.value.text().find_first_not_of(" \t") == std::string_view::npos) continue;
      // The fallback may throw, and only the first record of a batch may cause an exception.
      if (count > 0) {
        --consumed_count_;
        break;
      }
      pair.value = fallback_(line.value, arena_);
    }
    ++count;
  }
  return {pairs_.data(), count};
}

}  // namespace mrfast
