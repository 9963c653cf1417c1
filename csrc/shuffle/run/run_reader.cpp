#include "shuffle/run/run_reader.h"

#include <utility>

#include "base/error.h"
#include "shuffle/map/hash.h"
#include "shuffle/run/block_codec.h"

namespace mrfast {
namespace {

// An upper bound on the size of the index block that RunWriter writes.
constexpr uint64_t kMaxIndexBytes = uint64_t{1} << 20;

File open_run(const std::string& path) {
  try {
    return File::open(path);
  } catch (const FileError& error) {
    if (error.code() == std::errc::no_such_file_or_directory) throw CorruptDataError(path);
    throw;
  }
}

}  // namespace

RunReader::RunReader(const Run& run)
    : file_(open_run(run.path)),
      max_block_bytes_(std::max(run.max_block_bytes, kMaxIndexBytes)),
      next_block_offset_(run.start),
      index_offset_(run.index_offset),
      upper_check_offset_(run.index_offset) {}

void RunReader::throw_corrupt_data() const { throw CorruptDataError(file_.path()); }

void RunReader::read_exact_bytes(uint64_t offset, char* destination, size_t size) const {
  try {
    if (file_.read_at(offset, destination, size) == size) return;
  } catch (const FileError& error) {
    if (error.code() != std::errc::io_error) throw;
  }
  throw_corrupt_data();
}

void RunReader::load_block() {
  uint64_t header = next_header_.value_or(0);
  if (!next_header_)
    read_exact_bytes(next_block_offset_, reinterpret_cast<char*>(&header), sizeof header);
  const auto size_field = static_cast<uint32_t>(header);
  const size_t size = size_field & ~kCompressedFlag;
  const uint64_t payload_offset = next_block_offset_ + kBlockHeaderBytes;
  // Every block but the index has a successor, so the same read also loads the next header.
  const bool has_next_block = next_block_offset_ < index_offset_;
  next_block_offset_ = payload_offset + size;
  // The checksum has not yet verified `size`, so the allocation must be bounded.
  if (size == 0 || size > max_block_bytes_ ||
      (has_next_block && next_block_offset_ > index_offset_))
    throw_corrupt_data();

  block_.resize(size + (has_next_block ? kBlockHeaderBytes : 0));
  read_exact_bytes(payload_offset, block_.data(), block_.size());
  next_header_ =
      has_next_block ? std::optional(load<uint64_t>(block_.data() + size)) : std::nullopt;
  block_.resize(size);
  if ((static_cast<uint32_t>(hash_bytes(block_.view())) ^ size_field) != header >> 32)
    throw_corrupt_data();
  if ((size_field & kCompressedFlag) != 0 && !decompress_block(block_)) throw_corrupt_data();
  cursor_ = block_.data();
  end_ = cursor_ + block_.size();
}

bool RunReader::load_next_block() {
  if (next_block_offset_ >= index_offset_) return false;
  needs_bounds_check_ = is_before_range_ || next_block_offset_ >= upper_check_offset_;
  load_block();
  return true;
}

bool RunReader::skip_to_range() {
  while (is_before_range_ && record_.key < range_.lower) {
    if (cursor_ == end_ && !load_next_block()) return false;
    read_record();
  }
  is_before_range_ = false;
  if (!range_.upper || record_.key < *range_.upper) return true;
  cursor_ = end_;
  next_block_offset_ = index_offset_;
  return false;
}

std::pair<std::string, std::string> RunReader::seek(const KeyRange& range) {
  range_ = range;
  is_before_range_ = !range.lower.empty();
  uint64_t start = std::exchange(next_block_offset_, index_offset_);
  if (range.upper) upper_check_offset_ = start;
  load_block();

  // Index keys are truncated, so only a strict comparison proves that a block starts below `bound`.
  const auto is_below = [&](const std::string& bound) {
    return record_.key < std::string_view(bound).substr(0, kIndexKeyBytes);
  };
  std::optional<std::string> first_key;
  while (cursor_ != end_) {
    read_record();
    if (record_.values.size() != sizeof start) throw_corrupt_data();
    const auto offset = load<uint64_t>(record_.values.data());
    if (!first_key) first_key = record_.key;
    if (is_below(range.lower)) start = offset;
    if (range.upper && is_below(*range.upper)) upper_check_offset_ = offset;
  }
  std::pair<std::string, std::string> boundary_keys(first_key.value_or(""), record_.key);
  next_block_offset_ = start;
  block_ = Buffer();
  cursor_ = end_ = nullptr;
  return boundary_keys;
}

}  // namespace mrfast
