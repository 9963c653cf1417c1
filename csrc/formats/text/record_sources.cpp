#include "formats/text/record_sources.h"

#include <cstring>
#include <utility>

#include "base/error.h"
#include "base/limits.h"
#include "formats/text/line_scanner.h"
#include "text/split.h"
#include "value/text.h"

namespace mrfast {
namespace {

constexpr size_t kNotFound = std::string_view::npos;
// A batch of long records ends at this size, so that its bytes stay in the L1 cache.
constexpr size_t kBatchBytes = size_t{32} << 10;
// A search releases the pages already searched after this many bytes.
constexpr size_t kSearchBytes = size_t{1} << 20;

// In a chain of overlapping matches, such as the two ";;" in ";;;", only the first is certain to be
// a delimiter. Returns the first match of the chain that includes the match at `offset`.
size_t find_first_overlapping(std::string_view text, std::string_view delimiter, size_t offset) {
  for (size_t distance = 1; distance < delimiter.size() && distance <= offset; ++distance) {
    if (text.substr(offset - distance).starts_with(delimiter)) offset -= std::exchange(distance, 0);
  }
  return offset;
}

// Returns kNotFound if `file` contains no delimiter.
size_t find_last_delimiter(const MappedFile& file, std::string_view delimiter) {
  for (size_t end = file.size(); end > 0;) {
    const size_t start = end - std::min(end, kSearchBytes);
    const size_t match = file.view().substr(start, end - start + delimiter.size()).rfind(delimiter);
    if (match != kNotFound) return start + match;
    end = start;
    file.release_from(end);
  }
  return kNotFound;
}

}  // namespace

DelimitedSource::DelimitedSource(const Span& span, RecordMode mode, std::string delimiter)
    : SpanSource(span), mode_(mode), delimiter_(std::move(delimiter)) {
  if (start_ > 0) position_ = find_first_record();
  if (mode_ == RecordMode::Text && file_.size() == get_bom_size()) position_ = end_;
}

// Returns the file's size if there is no delimiter from `offset` on.
size_t DelimitedSource::find_delimiter(size_t offset) {
  for (; offset < file_.size(); offset += kSearchBytes) {
    const std::string_view chunk = file_.view().substr(offset, kSearchBytes + delimiter_.size());
    const size_t match = find_text(chunk, delimiter_);
    if (match != kNotFound) return offset + match;
    file_.release_before(offset);
  }
  return file_.size();
}

size_t DelimitedSource::find_first_record() {
  const size_t match = find_delimiter(start_ - std::min(start_, delimiter_.size()));
  if (match == file_.size()) return end_;
  size_t start = find_first_overlapping(file_.view(), delimiter_, match) + delimiter_.size();
  while (start < start_) start = find_delimiter(start) + delimiter_.size();
  return start;
}

std::span<const Pair> DelimitedSource::next() {
  file_.release_before(position_);
  const size_t batch_end = std::min(end_, position_ + kBatchBytes);
  size_t count = 0;
  for (; count < pairs_.size() && position_ < batch_end; ++count) {
    const size_t start = starts_[count] = position_;
    const size_t end = find_delimiter(start);
    if (end == file_.size()) [[unlikely]] {
      if (count > 0) break;  // defers the check until the earlier records have been mapped
      if (append_watch_.has_grown()) {
        position_ = end_;
        break;
      }
    }
    std::string_view content(file_.data() + start, end - start);
    const bool is_text = mode_ == RecordMode::Text;
    if (is_text && start == 0) content.remove_prefix(std::min(get_bom_size(), content.size()));
    const bool is_too_large = content.size() > kMaxRecordBytes;
    const bool is_ascii_text = !is_text || is_too_large || is_ascii(content);
    const bool is_invalid = is_too_large || (!is_ascii_text && !is_valid_text(content));
    if (is_invalid && count > 0) break;
    position_ = end + delimiter_.size();
    if (is_invalid) {
      rejected_record_ = is_too_large ? std::string_view() : content;
      throw RecordError(std::string("the record ") + (is_too_large ? kRecordTooLarge : kNotUtf8));
    }
    const Value value =
        is_text ? Value::make_str(content, is_ascii_text) : Value::make_bytes(content);
    pairs_[count] = mode_ == RecordMode::RawKeys ? Pair{value, Value::make_none()}
                                                 : Pair{make_offset_key(start), value};
  }
  return {pairs_.data(), count};
}

std::string DelimitedSource::get_location(size_t index) {
  return format_byte_location(make_offset_key(starts_[index]));
}

size_t find_complete_delimited_end(const MappedFile& file, std::string_view delimiter) {
  const std::string_view text = file.view();
  const size_t last = find_last_delimiter(file, delimiter);
  if (last == kNotFound) return 0;
  size_t complete_end = 0;
  for (size_t offset = find_first_overlapping(text, delimiter, last); offset != kNotFound;
       offset = text.substr(0, last + delimiter.size()).find(delimiter, complete_end)) {
    complete_end = offset + delimiter.size();
  }
  return complete_end;
}

FixedSource::FixedSource(const Span& span, RecordMode mode, size_t record_size, size_t key_size)
    : SpanSource(span), mode_(mode), record_size_(record_size), key_size_(key_size) {
  position_ = (start_ + record_size - 1) / record_size * record_size;
}

std::span<const Pair> FixedSource::next() {
  batch_start_ = position_;
  if (position_ >= end_) return {};
  file_.release_before(position_);
  if (const size_t remaining_bytes = file_.size() - position_; remaining_bytes < record_size_) {
    rejected_record_ = file_.view().substr(std::exchange(position_, end_));
    if (append_watch_.has_grown()) return {};
    throw RecordError("the file ends after " + std::to_string(remaining_bytes) +
                      " of the record's " + std::to_string(record_size_) + " bytes");
  }
  const size_t batch_end =
      std::min({end_, position_ + kBatchBytes, file_.size() - record_size_ + 1});
  size_t count = 0;
  for (; count < pairs_.size() && position_ < batch_end; ++count, position_ += record_size_) {
    const std::string_view content(file_.data() + position_, record_size_);
    __builtin_prefetch(content.data() + kPrefetchBytes);
    const Value value_bytes = Value::make_bytes(content.substr(key_size_));
    if (key_size_ > 0) {
      pairs_[count] = {Value::make_bytes(content.substr(0, key_size_)), value_bytes};
    } else {
      pairs_[count] = mode_ == RecordMode::RawKeys ? Pair{value_bytes, Value::make_none()}
                                                   : Pair{make_offset_key(position_), value_bytes};
    }
  }
  return {pairs_.data(), count};
}

std::string FixedSource::get_location(size_t index) {
  return "record " + std::to_string(((origin_.offset + batch_start_) / record_size_) + index + 1);
}

WholeFileSource::WholeFileSource(const Span& span, RecordMode mode, std::string_view name)
    : SpanSource(span), mode_(mode) {
  name_.append(name);
}

std::span<const Pair> WholeFileSource::next() {
  if (std::exchange(is_done_, true)) return {};
  position_ = end_;
  if (file_.size() > kMaxRecordBytes) throw RecordError(std::string("the file ") + kRecordTooLarge);
  pair_ = {Value::make_str(name_.view(), false), Value::make_bytes(file_.view())};
  if (mode_ == RecordMode::Text) {
    const std::string_view text = file_.view().substr(get_bom_size());
    if (!is_valid_text(text)) throw RecordError(std::string("the file ") + kNotUtf8);
    pair_.value = Value::make_str(text, is_ascii(text));
  }
  return {&pair_, 1};
}

std::string WholeFileSource::get_location(size_t /*index*/) { return "read whole"; }

}  // namespace mrfast
