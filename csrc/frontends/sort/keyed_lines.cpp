#include "frontends/sort/keyed_lines.h"

#include <utility>

namespace mrfast {
namespace {

inline void append_line(Buffer& out, const Pair& pair) {
  if (pair.value.is(Tag::Bytes)) return out.append_padded(pair.value.text());
  const int64_t fields_size = pair.value.is(Tag::Int) ? pair.value.as_int() : 0;
  if (fields_size < 0) return decode_reversed_bytes(out, pair.key.text().substr(~fields_size));
  out.append_padded(pair.key.text().substr(fields_size));
}

}  // namespace

std::span<const Pair> KeyedLineSource::next() {
  const std::span<const Pair> lines = lines_->next();
  keys_.clear();
  pairs_.resize(lines.size());
  for (size_t index = 0; index < lines.size(); ++index) {
    const std::string_view line = lines[index].key.text();
    const size_t start = keys_.size();
    fields_.encode_line(keys_, line);
    const auto fields_size = static_cast<int64_t>(keys_.size() - start);
    if (tie_break_ == TieBreak::Line) {
      keys_.append_padded(line);
      pairs_[index].value = Value::make_int(fields_size);
    } else if (tie_break_ == TieBreak::ReversedLine) {
      encode_field(keys_, line, FieldOrder::Bytes, true);
      pairs_[index].value = Value::make_int(~fields_size);
    } else {
      pairs_[index].value = lines[index].key;
    }
    pairs_[index].key = Value::make_pointer(Tag::Bytes, nullptr, keys_.size() - start);
  }
  // Key pointers are set last, because keys_ may be reallocated while it grows.
  const char* key = keys_.data();
  for (Pair& pair : pairs_) {
    pair.key = pair.key.with_data(key);
    key += pair.key.size();
  }
  return pairs_;
}

void KeyedLineSink::write(std::span<const Pair> pairs) {
  if (pairs.empty()) return;
  Buffer& out = file_.buffer();
  std::optional<std::string_view> previous_key;
  if (last_key_) previous_key = last_key_->view();
  for (const Pair& pair : pairs) {
    if (unique_ && std::exchange(previous_key, pair.key.text()) == pair.key.text()) continue;
    append_line(out, pair);
    for (const char byte : terminator_) out.push(byte);
    file_.write_if_full();
  }
  if (unique_)
    (last_key_ ? *last_key_ : last_key_.emplace()).assign_padded(pairs.back().key.text());
}

bool OrderCheck::check_batch(Source& source) {
  const std::span<const Pair> pairs = source.next();
  if (pairs.empty()) return false;
  std::string_view previous_key = last_key_.view();
  for (const Pair& pair : pairs) {
    const int order = std::exchange(previous_key, pair.key.text()).compare(pair.key.text());
    if (++line_count_ > 1 && (order > 0 || (order == 0 && strict_))) {
      Buffer line;
      append_line(line, pair);
      unsorted_line_ = line.view();
      return false;
    }
  }
  last_key_.assign_padded(previous_key);
  return true;
}

}  // namespace mrfast
