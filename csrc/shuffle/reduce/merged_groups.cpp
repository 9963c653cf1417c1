#include "shuffle/reduce/merged_groups.h"

#include <utility>

#include "shuffle/map/partition.h"
#include "value/host.h"

namespace mrfast {

MergedGroups::MergedGroups(std::vector<Run> runs, KeyRange range, bool is_partitioned,
                           size_t window_bytes)
    : runs_(std::move(runs)),
      range_(std::move(range)),
      key_start_(is_partitioned ? kPartitionBytes : 0),
      window_bytes_(window_bytes),
      merger_(std::make_unique<Merger>(runs_, range_)) {}

inline bool MergedGroups::is_top_in_group() const {
  if (merger_->is_done()) return false;
  const std::string_view key = merger_->top().key;
  return key.size() == key_bytes_.size() &&
         count_common_prefix(key, key_bytes_.view()) == key.size();
}

void MergedGroups::fill_window() {
  window_.clear();
  do {
    window_.append_padded(merger_->top().values);
    merger_->pop();
    has_more_values_ = is_top_in_group();
  } while (has_more_values_ && window_.size() < window_bytes_);
  group_bytes_ += window_.size();
  // Skipping or sorting the values of a large group is slow, and no user code reports progress
  // meanwhile.
  if (has_more_values_) Host::get_instance()->report_progress();
}

bool MergedGroups::next_group() {
  while (has_more_values_) fill_window();
  if (const uint64_t bytes = std::exchange(group_bytes_, 0); bytes != 0) {
    heavy_keys_.observe_key(key(), key_bytes_.view().substr(key_start_), bytes);
  }
  if (merger_->is_done()) return false;
  key_bytes_.assign_padded(merger_->top().key);
  fill_window();
  start_group(key_bytes_.view().substr(key_start_), window_.view(), !has_more_values_);
  return true;
}

bool MergedGroups::next_window() {
  if (!has_more_values_) return false;
  fill_window();
  set_window(window_.view());
  return true;
}

void MergedGroups::rewind() {
  if (!is_single_window()) {
    bytes_before_rewind_ += merger_->bytes_read() - std::exchange(group_bytes_, 0);
    range_.lower = key_bytes_.view();
    // The old merger closes its descriptors before the new one opens any.
    *merger_ = Merger({}, {});
    *merger_ = Merger(runs_, range_);
    fill_window();
  }
  set_window(window_.view());
}

}  // namespace mrfast
