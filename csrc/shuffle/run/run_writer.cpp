#include "shuffle/run/run_writer.h"

#include <utility>

#include "shuffle/map/hash.h"
#include "shuffle/run/block_codec.h"

namespace mrfast {
namespace {

// Every reduce task loads every run's index, so a long run indexes only some of its blocks.
constexpr size_t kMaxIndexEntries = 2048;
// This many samples suffice to split even a single run into balanced key ranges.
constexpr size_t kMaxSamples = 128;

void downsample_entries(std::vector<IndexEntry>& entries, size_t step) {
  size_t position = 0;
  std::erase_if(entries, [&](const IndexEntry&) { return position++ % step != 0; });
}

}  // namespace

void RunWriter::open_block() {
  Buffer& out = file_.buffer();
  block_start_ = out.size();
  block_limit_ = block_start_ + kBlockBytes;
  out.resize(block_start_ + kBlockHeaderBytes);
}

void RunWriter::finish_block(bool allow_compression) {
  if (std::exchange(block_limit_, 0) == 0) return;
  Buffer& out = file_.buffer();
  const size_t start = block_start_ + kBlockHeaderBytes;
  const size_t end = out.size();
  const bool is_compressed = allow_compression && compress_block(out, start, scratch_);
  run_.saved_bytes += end - out.size();
  const std::string_view payload = out.view().substr(start);
  const uint32_t size_field = payload.size() | (is_compressed ? kCompressedFlag : 0);
  store(out.data() + block_start_, size_field);
  store(out.data() + block_start_ + 4, static_cast<uint32_t>(hash_bytes(payload)) ^ size_field);
  file_.write_if_full();
}

void RunWriter::start_block(std::string_view first_key) {
  if (block_limit_ != 0) {
    run_.max_block_bytes = std::max(run_.max_block_bytes, file_.buffer().size() - block_start_);
  }
  finish_block(allow_compression_);
  if (index_.size() == kMaxIndexEntries) {
    downsample_entries(index_, 2);
    blocks_per_entry_ *= 2;
  }
  if (block_count_++ % blocks_per_entry_ == 0) {
    index_.push_back({std::string(first_key.substr(0, kIndexKeyBytes)), file_.position()});
  }
  open_block();
}

Run RunWriter::finish_run() {
  Buffer& out = file_.buffer();
  std::string_view last_key;
  if (run_.record_count > 0) {
    read_length_prefixed(out.data() + last_record_start_, last_key);
    run_.max_block_bytes = std::max(run_.max_block_bytes, out.size() - block_start_);
  }
  std::string last_key_prefix(last_key.substr(0, kIndexKeyBytes));
  finish_block(allow_compression_);
  run_.path = file_.path();
  run_.index_offset = file_.position();
  run_.samples = index_;
  downsample_entries(run_.samples, (index_.size() / kMaxSamples) + 1);
  index_.push_back({std::move(last_key_prefix), run_.index_offset});
  run_.start = index_.front().offset;

  open_block();
  for (const IndexEntry& entry : index_) {
    out.commit(put_varint(out.reserve(kMaxVarintBytes), entry.key.size()));
    out.append(entry.key);
    out.push(sizeof entry.offset);
    out.append({reinterpret_cast<const char*>(&entry.offset), sizeof entry.offset});
  }
  finish_block(false);
  file_.flush();

  index_.clear();
  block_count_ = 0;
  blocks_per_entry_ = 1;
  return std::exchange(run_, {});
}

}  // namespace mrfast
