#include "shuffle/reduce/merger.h"

#include <algorithm>

namespace mrfast {

Merger::Merger(std::span<const Run> runs, const KeyRange& range) : tree_(runs.size()) {
  if (runs.empty()) return;
  std::string min_key;
  std::string max_key;
  for (const Run& run : runs) {
    const auto [first, last] = readers_.emplace_back(std::make_unique<RunReader>(run))->seek(range);
    min_key = readers_.size() == 1 ? first : std::min(min_key, first);
    max_key = std::max(max_key, last);
  }
  min_key = std::max(min_key, range.lower);
  max_key = std::min(max_key, range.upper.value_or(max_key));
  common_prefix_size_ = std::ranges::mismatch(min_key, max_key).in1 - min_key.begin();
  tree_[0] = build_subtree(1);
  top_ = readers_[tree_[0].run].get();
}

// Fills the subtree of `node` with the losers of its matches, and returns the winner.
Merger::Node Merger::build_subtree(size_t node) {
  if (node >= readers_.size()) return advance_run(node - readers_.size());
  const Node left = build_subtree(2 * node);
  const Node right = build_subtree((2 * node) + 1);
  const bool left_wins = left.prefix != right.prefix
                             ? left.prefix < right.prefix
                             : precedes_on_equal_prefix(left.run, right.run);
  tree_[node] = left_wins ? right : left;
  return left_wins ? left : right;
}

bool Merger::precedes_on_equal_prefix(uint64_t run, uint64_t other) const {
  if (!readers_[run] || !readers_[other]) return readers_[run] != nullptr;
  const std::string_view a = readers_[run]->record().key;
  const std::string_view b = readers_[other]->record().key;
  const size_t min_size = std::min(a.size(), b.size());
  const size_t equal_size = common_prefix_size_ + 8;
  const int order = min_size > equal_size
                        ? std::memcmp(&a[equal_size], &b[equal_size], min_size - equal_size)
                        : 0;
  if (order != 0) return order < 0;
  return a.size() != b.size() ? a.size() < b.size() : run < other;
}

}  // namespace mrfast
