#include "shuffle/reduce/sorted_groups.h"

#include <cstdio>

#include "shuffle/map/spill_buffer.h"
#include "value/host.h"

namespace mrfast {

SortedGroups::SortedGroups(std::shared_ptr<Groups> groups, std::string path, Limits limits)
    : groups_(std::move(groups)), path_(std::move(path)), limits_(limits) {}

// Appends the sort key of each value in `window` to keys_, then calls consume_value(offset of the
// sort key, encoded value).
template <class Consume>
void SortedGroups::for_each_value(std::string_view window, Consume consume_value) {
  const char* end = window.data() + window.size();
  for (const char* cursor = window.data(); cursor != end;) {
    Value value;
    arena_.reset();
    const char* next = decode_value(cursor, end, value, arena_);
    const size_t start = keys_.size();
    encode_key_element(keys_, value);
    consume_value(start, std::string_view(cursor, next));
    cursor = next;
  }
}

void SortedGroups::sort_in_memory() {
  keys_.clear();
  entries_.clear();
  for_each_value(groups_->read_window(), [&](size_t start, std::string_view value) {
    entries_.push_back(
        {0, static_cast<uint32_t>(start), static_cast<uint32_t>(keys_.size() - start)});
    keys_.commit(write_length_prefixed(keys_.reserve(kMaxVarintBytes + value.size()), value));
  });
  // Prefixes are loaded in a second pass, since a load that spans several recent stores stalls.
  for (SortEntry& entry : entries_)
    entry.prefix = load_sort_prefix(keys_.data() + entry.offset, entry.size);
  scratch_.resize(std::max(scratch_.size(), entries_.size()));
  sorter_.sort_entries(entries_, scratch_.data(), keys_.data());
  window_.clear();
  for (const SortEntry& entry : entries_) {
    std::string_view value;
    read_length_prefixed(keys_.data() + entry.offset + entry.size, value);
    window_.append_padded(value);
  }
}

void SortedGroups::sort_on_disk() {
  merger_.reset();
  SpillBuffer buffer(path_, limits_.memory);
  keys_.clear();
  for (std::string_view window; !(window = groups_->read_window()).empty();) {
    for_each_value(window, [&](size_t /*start*/, std::string_view value) {
      buffer.add_record({keys_.view(), value});
      keys_.clear();
    });
  }
  runs_ = buffer.finish_runs();
}

void SortedGroups::merge_to_fan_in() {
  while (runs_.size() > limits_.fan_in) {
    const std::string old_path = runs_.front().path;
    RunWriter writer(old_path == path_ ? path_ + "-merged" : path_);
    std::vector<Run> merged;
    for (std::span<const Run> remaining_runs(runs_); !remaining_runs.empty();) {
      const size_t count = std::min(limits_.fan_in, remaining_runs.size());
      merged.push_back(merge_runs(remaining_runs.first(count), writer, [](uint64_t /*bytes*/) {
        Host::get_instance()->report_progress();
      }));
      remaining_runs = remaining_runs.subspan(count);
    }
    writer.close();
    std::remove(old_path.c_str());
    runs_ = std::move(merged);
  }
}

bool SortedGroups::next_group() {
  if (!groups_->next_group()) return false;
  if (groups_->is_single_window()) {
    sort_in_memory();
  } else {
    sort_on_disk();
    merge_to_fan_in();
  }
  start_group(groups_->key(), {}, groups_->is_single_window());
  rewind();
  return true;
}

void SortedGroups::rewind() {
  if (!is_single_window()) {
    merger_.reset();
    merger_ = std::make_unique<Merger>(runs_, KeyRange{});
    window_.clear();
  }
  set_window(window_.view());
}

bool SortedGroups::next_window() {
  window_.clear();
  for (; !merger_->is_done() && window_.size() < limits_.window_bytes; merger_->pop()) {
    window_.append_padded(merger_->top().values);
  }
  set_window(window_.view());
  return !window_.empty();
}

}  // namespace mrfast
