#include "shuffle/map/spill_sink.h"

namespace mrfast {

inline std::string_view SpillSink::prepend_partition(Record record) {
  if (!partitioner_) return record.key;
  key_.resize(kPartitionBytes);
  store(key_.data(), __builtin_bswap16(partitioner_(record)));
  key_.append_padded(record.key);
  return key_.view();
}

void SpillSink::write(std::span<const Pair> pairs) {
  while (!pairs.empty()) {
    const std::span<const Pair> batch_pairs = batch_.encode_batch(pairs, raw_keys_);
    for (size_t index = 0; index < batch_pairs.size(); ++index) {
      value_.clear();
      batch_.encode_pair_value(batch_pairs[index], index, value_);
      buffer_.add_record({prepend_partition({batch_.keys()[index], value_.view()}), value_.view()});
    }
    pairs = pairs.subspan(batch_pairs.size());
  }
}

void SpillSink::write_group(Record group) {
  const std::string_view key = prepend_partition(group);
  const char* start = group.values.data();
  const char* end = start + group.values.size();
  // A reader loads each record completely, so a large group is split at value boundaries.
  const size_t max_chunk_bytes = std::min(kBlockBytes, buffer_.max_record_bytes() / 2);
  while (static_cast<size_t>(end - start) > max_chunk_bytes) {
    const char* chunk_end = start;
    while (static_cast<size_t>(chunk_end - start) < max_chunk_bytes)
      chunk_end = skip_value(chunk_end, end);
    buffer_.add_record({key, {start, chunk_end}});
    start = chunk_end;
  }
  if (start != end) buffer_.add_record({key, {start, end}});
}

}  // namespace mrfast
