#include "frontends/sort/sorted_partition.h"

#include <algorithm>

#include "frontends/sort/duplicate_filter.h"
#include "value/host.h"

namespace mrfast {
namespace {

// With this many samples, partition sizes differ by a few percent.
constexpr size_t kSampleCount = 2048;
constexpr uint64_t kJitterMultiplier = 0x9E3779B97F4A7C15;
// Bounds are truncated to this size, so that sorting a sample of huge lines is fast.
constexpr size_t kMaxBoundBytes = 4096;
// The prefetched lines of two batches stay in the L1 cache.
constexpr size_t kBatchLines = 64;
constexpr uint64_t kBatchesPerProgress = 4096;

}  // namespace

// Appends a SortEntry for each (line, offset) pair.
class SortedPartition::EntrySink final : public Sink {
 public:
  explicit EntrySink(SortedPartition& partition) : partition_(partition) {}

  void write(std::span<const Pair> pairs) override {
    SortEntry* destination = &partition_.entries_[partition_.entry_count_];
    for (const Pair& pair : pairs)
      *destination++ = SortEntry::from_key(pair.key.text(), pair.value.as_int());
    partition_.entry_count_ += pairs.size();
  }
  void close() override {}

 private:
  SortedPartition& partition_;
};

SortedPartition::SortedPartition(const std::string& path, size_t file_size, size_t partition_index,
                                 size_t partition_count, size_t memory, bool unique)
    : span_{path, 0, file_size, {}, {}, file_size, {path, file_size}},
      unique_(unique),
      file_(path, {}, file_size),
      capacity_(std::min(memory / kBytesPerLine, file_size) + (4 * LineSource::kMaxBatchLines)),
      entries_(capacity_),
      scratch_(capacity_) {
  span_.end = std::min(file_size, file_.size());
  if (partition_count == 1 || span_.end == 0) return;
  const std::vector<SortKey> samples = sample_keys();
  if (partition_index > 0) lower_ = samples[partition_index * kSampleCount / partition_count];
  if (partition_index + 1 < partition_count)
    end_ = samples[(partition_index + 1) * kSampleCount / partition_count];
}

// Returns a sorted sample. Lines are sampled by byte offset, so partitions have equal sizes in
// bytes.
std::vector<SortedPartition::SortKey> SortedPartition::sample_keys() {
  const std::string_view text = file_.view().substr(0, span_.end);
  const LineScanner lines(file_, false);
  std::vector<SortKey> samples;
  std::string_view line;
  size_t start = 0;
  size_t next_start = 0;
  for (uint64_t index = 0; index < kSampleCount; ++index) {
    // Jitter prevents evenly spaced offsets from aliasing with a periodic pattern in the file.
    const size_t offset =
        ((index * text.size()) + (index * kJitterMultiplier % text.size())) / kSampleCount;
    if (offset >= next_start) {
      start = lines.find_line_start(offset, next_start);
      line = text.substr(start, text.find('\n', offset) - start);
      next_start = start + line.size() + 1;
    }
    samples.push_back(make_sort_key(line.substr(0, kMaxBoundBytes), unique_ ? 0 : start));
  }
  std::ranges::sort(samples);
  return samples;
}

// Returns the (offset, line) pairs within the bounds, as (line, offset).
std::span<const Pair> SortedPartition::select_lines(std::span<const Pair> lines) {
  const uint64_t min_prefix = lower_.prefix;
  const uint64_t max_prefix = upper_ ? upper_->prefix : UINT64_MAX;
  size_t selected_count = 0;
  for (const auto& [offset, line] : lines) {
    const SortKey sort_key = make_sort_key(line.text(), offset.as_int());
    // A branch would mispredict half of the time on unsorted lines.
    bool is_in_range = sort_key.prefix - min_prefix <= max_prefix - min_prefix;
    if (sort_key.prefix == min_prefix || sort_key.prefix == max_prefix) [[unlikely]] {
      is_in_range = sort_key >= lower_ && (!upper_ || sort_key < *upper_);
    }
    pairs_[selected_count] = {line, offset};
    selected_count += static_cast<size_t>(is_in_range);
  }
  return {pairs_.data(), selected_count};
}

void SortedPartition::scan_file() {
  if (upper_) lower_ = *upper_;
  upper_ = end_;
  needs_scan_ = false;
  entry_count_ = returned_count_ = 0;
  std::shared_ptr<Sink> sink = std::make_shared<EntrySink>(*this);
  if (unique_) sink = std::make_shared<DuplicateFilter>(sink);
  Source& source = lines_.emplace(span_, RecordMode::Bytes);
  uint64_t batch_count = 0;
  for (auto lines = source.next(); !lines.empty(); lines = source.next()) {
    // The file has been truncated and has grown again, which fails the task.
    if (lines.back().key.as_int() + lines.back().value.size() > span_.end) break;
    if (entry_count_ + lines.size() > capacity_) defer_upper_half();
    sink->write(select_lines(lines));
    if (++batch_count % kBatchesPerProgress == 0) Host::get_instance()->report_progress();
  }
  lines_.reset();
  sorter_.start_sort({entries_.data(), entry_count_}, scratch_.data(), file_.data());
}

void SortedPartition::defer_upper_half() {
  sorter_.sort_entries({entries_.data(), entry_count_}, scratch_.data(), file_.data());
  entry_count_ /= 2;
  upper_ = make_sort_key(get_line(entries_[entry_count_]), entries_[entry_count_].offset);
  needs_scan_ = true;
  for (SortEntry& entry : std::span(entries_.data(), entry_count_)) {
    entry = SortEntry::from_key(get_line(entry), entry.offset);
  }
}

std::span<const Pair> SortedPartition::next() {
  while (returned_count_ == entry_count_ && needs_scan_) scan_file();
  const size_t size = std::min(entry_count_ - returned_count_, kBatchLines);
  const SortEntry* entries = &entries_[returned_count_];
  // Prefetches the lines of the next batch while the caller writes this batch.
  const size_t prefetch_count = std::min(entry_count_ - returned_count_, 2 * kBatchLines);
  sorter_.sort_until(entries + prefetch_count);
  for (const SortEntry& entry : std::span(entries + size, entries + prefetch_count)) {
    const char* line = file_.data() + entry.offset;
    __builtin_prefetch(line);
    __builtin_prefetch(line + std::min<size_t>(entry.size / 2, 64));
    __builtin_prefetch(line + std::min<size_t>(entry.size, 128));
  }
  for (size_t index = 0; index < size; ++index) {
    pairs_[index] = {Value::make_bytes(get_line(entries[index])), Value::make_none()};
    bytes_read_ += entries[index].size + 1;
  }
  returned_count_ += size;
  return {pairs_.data(), size};
}

}  // namespace mrfast
