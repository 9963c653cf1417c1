#include "formats/hadoop/sequence_file.h"

#include <utility>

#include "io/utf8.h"
#include "value/text.h"

namespace mrfast {
namespace {

constexpr std::string_view kSyncEscape = "\xFF\xFF\xFF\xFF";
// These two sizes are Hadoop's defaults.
constexpr size_t kSyncInterval = 102'400;
constexpr size_t kBlockBytes = 1'000'000;
// This limit keeps a batch of decompressed values in the L2 cache.
constexpr size_t kBatchBytes = size_t{64} << 10;

}  // namespace

SequenceSource::SequenceSource(const std::string& path, size_t body_offset, size_t start,
                               size_t end, SequenceLayout layout, WritableForm form)
    : file_(path), start_(start), end_(end), layout_(std::move(layout)), form_(form) {
  const std::string_view content(file_.data(), file_.size());
  const std::string sync = std::string(kSyncEscape) + layout_.sync;
  const size_t first_sync =
      start == 0
          ? body_offset
          : content.substr(0, end + sync.size() - 1).find(sync, std::max(start, body_offset));
  reader_ = WritableReader(content.substr(std::min(first_sync, content.size())));
}

// Returns false at the end of the split.
bool SequenceSource::skip_sync_markers() {
  while (!is_finished_ && reader_.remaining().starts_with(kSyncEscape)) {
    unit_start_ = position();
    is_finished_ = unit_start_ >= end_;
    // The marker is verified even at the end, because the next split's search would skip a corrupt
    // marker.
    reader_.read_bytes(std::ssize(kSyncEscape));
    if (reader_.read_bytes(std::ssize(layout_.sync)) != layout_.sync) {
      throw MalformedFile("the sync marker differs from the one in the header");
    }
  }
  unit_start_ = position();
  return !is_finished_ && !reader_.remaining().empty();
}

void SequenceSource::read_block() {
  remaining_in_block_ = reader_.read_vlong();
  if (remaining_in_block_ < 0) {
    throw MalformedFile("the record count is " + std::to_string(remaining_in_block_) +
                        "; expected at least 0");
  }
  for (size_t index = 0; index < block_.size(); ++index) {
    block_[index].clear();
    layout_.codec(block_[index], reader_.read_bytes(reader_.read_vlong()));
    streams_[index] = WritableReader(block_[index].view());
  }
}

// Returns false at the end of a block or of the split.
bool SequenceSource::read_pair(Pair& pair) {
  std::string_view key;
  std::string_view value;
  if (layout_.is_block_compressed) {
    if (remaining_in_block_ == 0) return false;
    key = streams_[1].read_bytes(streams_[0].read_vlong());
    value = streams_[3].read_bytes(streams_[2].read_vlong());
    if (--remaining_in_block_ == 0 && !streams_[0].remaining().empty()) {
      throw MalformedFile("the block has more keys than its record count");
    }
  } else {
    if (!skip_sync_markers()) return false;
    const int64_t size = reader_.read_fixed(4);
    key = reader_.read_bytes(reader_.read_fixed(4));
    value = reader_.read_bytes(size - std::ssize(key));
    if (layout_.codec) {
      scratch_.clear();
      layout_.codec(scratch_, value);
      value = arena_.copy_string(scratch_.view());
    }
  }
  pair = {read_writable(layout_.key, key), read_writable(layout_.value, value)};
  return true;
}

// Converts `value` to form_. Returns false for a Text that must become a str but is not valid
// UTF-8.
bool SequenceSource::convert_writable(Value& value, Writable type) {
  if (form_ == WritableForm::Python) {
    if (type != Writable::Text) return true;
    value = Value::make_str(value.text(), is_ascii(value.text()));
    return value.is_ascii() || is_utf8(value.text());
  }
  if (type != Writable::Text && (type != Writable::Bytes || form_ == WritableForm::JavaText)) {
    scratch_.clear();
    append_java_text(scratch_, type, value);
    value = Value::make_bytes(arena_.copy_string(scratch_.view()));
  }
  return true;
}

[[gnu::flatten]] std::span<const Pair> SequenceSource::next() {
  arena_.reset();
  file_.release_before(position());
  size_t size = 0;
  try {
    while (!rejected_offset_ && layout_.is_block_compressed && remaining_in_block_ == 0 &&
           skip_sync_markers())
      read_block();
    while (!rejected_offset_ && size < pairs_.size() && arena_.used_bytes() < kBatchBytes &&
           read_pair(pairs_[size])) {
      if (convert_writable(pairs_[size].key, layout_.key) &&
          convert_writable(pairs_[size].value, layout_.value)) {
        offsets_[size++] = unit_start_;
      } else {
        rejected_offset_ = unit_start_;
      }
    }
  } catch (...) {
    offsets_[0] = unit_start_;
    throw;
  }
  if (size == 0 && rejected_offset_) {
    offsets_[0] = *rejected_offset_;
    rejected_offset_.reset();
    throw RecordError("a Text is not valid UTF-8");
  }
  return {pairs_.data(), size};
}

std::string SequenceSource::get_location(size_t index) {
  return std::string(layout_.is_block_compressed ? "the block" : "the record") + " at byte " +
         std::to_string(offsets_[index]);
}

void SequenceSink::write(std::span<const Pair> pairs) {
  if (pairs.empty()) return;
  if (!layout_) layout_ = write_header_(file_.buffer(), pairs.data());
  const SequenceLayout& layout = *layout_;
  const auto append_field = [&](Value field, Writable type, Stream sizes, Stream stream) {
    const size_t start = streams_[stream].size();
    if (!append_writable(streams_[stream], type, field)) throw_type_error_(field, stream == kKeys);
    if (layout.is_block_compressed)
      append_vlong(streams_[sizes], std::ssize(streams_[stream].view().substr(start)));
  };
  for (const Pair& pair : pairs) {
    append_field(pair.key, layout.key, kKeySizes, kKeys);
    append_field(pair.value, layout.value, kValueSizes, kValues);
    if (!layout.is_block_compressed) {
      write_record(layout);
    } else if (++block_record_count_ + streams_[kKeys].size() + streams_[kValues].size() >=
               kBlockBytes) {
      write_block(layout);
    }
  }
}

void SequenceSink::write_sync(const SequenceLayout& layout) {
  file_.buffer().append(kSyncEscape);
  file_.buffer().append(layout.sync);
  last_sync_ = file_.position();
}

void SequenceSink::write_record(const SequenceLayout& layout) {
  if (file_.position() >= last_sync_ + kSyncInterval) write_sync(layout);
  const std::string_view key = streams_[kKeys].view();
  std::string_view value = streams_[kValues].view();
  if (layout.codec) {
    compressed_.clear();
    layout.codec(compressed_, value);
    value = compressed_.view();
  }
  Buffer& out = file_.buffer();
  append_fixed(out, std::ssize(key) + std::ssize(value), 4);
  append_fixed(out, std::ssize(key), 4);
  out.append_padded(key);
  out.append_padded(value);
  streams_[kKeys].clear();
  streams_[kValues].clear();
  file_.write_if_full();
}

void SequenceSink::write_block(const SequenceLayout& layout) {
  write_sync(layout);
  append_vlong(file_.buffer(), std::exchange(block_record_count_, 0));
  for (Buffer& stream : streams_) {
    compressed_.clear();
    layout.codec(compressed_, stream.view());
    append_vlong(file_.buffer(), std::ssize(compressed_));
    file_.buffer().append(compressed_.view());
    stream.clear();
  }
  file_.write_if_full();
}

void SequenceSink::close() {
  if (!layout_) layout_ = write_header_(file_.buffer(), nullptr);
  if (block_record_count_ > 0) write_block(*layout_);
  file_.close();
}

}  // namespace mrfast
