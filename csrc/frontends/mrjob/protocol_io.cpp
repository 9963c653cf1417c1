#include "frontends/mrjob/protocol_io.h"

#include "frontends/streaming/lines.h"

namespace mrfast {

std::span<const Pair> ProtocolSource::next() {
  if (consumed_count_ == batch_.size()) {
    batch_ = {};
    first_index_ = consumed_count_ = 0;
    batch_ = lines_->next();
  }
  arena_.reset();
  first_index_ = consumed_count_;
  size_t size = 0;
  for (; consumed_count_ < batch_.size() && size < pairs_.size(); ++size) {
    const std::string_view line = strip_bom(batch_[consumed_count_]);
    const bool is_parsed = protocol_->try_read_pair(line, arena_, pairs_[size]);
    // The Python class may throw for this line, so the earlier lines are returned first.
    if (!is_parsed && size > 0) break;
    ++consumed_count_;
    if (!is_parsed) pairs_[size] = protocol_->read(line, arena_);
  }
  return {pairs_.data(), size};
}

void ProtocolWriter::rewrite_pairs(std::span<const Pair> pairs) {
  for (const Pair& pair : pairs) {
    if (mode_ == OutputMode::Lines) {
      line_.clear();
      protocol_->write(line_, pair);
      add_pair(Value::make_none(), Value::make_bytes(copy_to_arena(line_.view())));
    } else {
      const auto [key, value] = mode_ == OutputMode::Shuffle
                                    ? protocol_->encode_for_shuffle(pair, arena())
                                    : protocol_->round_trip(pair, arena());
      add_pair(key, value);
    }
  }
}

// Parses the concatenation of the group's key and the encoded value at `cursor` into `pair`.
// Returns the end of that encoded value.
const char* ProtocolGroups::read_line(const char* cursor, const char* end, Pair& pair,
                                      Arena& arena) {
  Value line_suffix;
  cursor = decode_value(cursor, end, line_suffix, arena);
  const Value key = groups_->key();
  char* line = arena.allocate(key.size() + line_suffix.size());
  char* line_end = copy_padded(copy_padded(line, key.data(), key.size()), line_suffix.data(),
                               line_suffix.size());
  pair = protocol_->read({line, line_end}, arena);
  return cursor;
}

std::string_view ProtocolGroups::convert_window(std::string_view window) {
  if (!from_lines_) return window;
  window_.clear();
  for (const char* cursor = window.begin(); cursor != window.end();) {
    line_arena_.reset();
    Pair pair;
    cursor = read_line(cursor, window.end(), pair, line_arena_);
    encode_value(window_, pair.value);
  }
  return window_.view();
}

bool ProtocolGroups::next_group() {
  if (!groups_->next_group()) return false;
  group_arena_.reset();
  const std::string_view window = groups_->read_window();
  Pair first_pair;
  if (from_lines_) {
    read_line(window.begin(), window.end(), first_pair, group_arena_);
  } else {
    first_pair.key = protocol_->decode_shuffle_key(groups_->key().text(), group_arena_);
  }
  start_group(first_pair.key, convert_window(window), groups_->is_single_window());
  return true;
}

void ProtocolGroups::rewind() {
  groups_->rewind();
  next_window();
}

bool ProtocolGroups::next_window() {
  const std::string_view window = convert_window(groups_->read_window());
  set_window(window);
  return !window.empty();
}

}  // namespace mrfast
