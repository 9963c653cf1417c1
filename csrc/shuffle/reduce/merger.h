// A k-way merge of sorted runs, as a loser tree:
//
//              [0] winner
//                 [1]             each inner node stores the loser of its match, with the
//           [2]         [3]       first bytes of its key, so replacing the winner takes one
//        run0  run1  run2  run3   word comparison per level and no access to the records
//
// Equal keys are returned in the order of their runs, which keeps values in input order.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "shuffle/run/run_reader.h"
#include "shuffle/run/run_writer.h"

namespace mrfast {

// Holds one descriptor and one block per run; the caller bounds their number.
class Merger {
 public:
  Merger(std::span<const Run> runs, const KeyRange& range);

  bool is_done() const { return top_ == nullptr; }

  // The smallest record. Earlier records stay valid until a pop() at is_at_block_end().
  const Record& top() const { return top_->record(); }
  bool is_at_block_end() const { return top_->is_at_block_end(); }

  void pop() {
    Node winner = advance_run(tree_[0].run);
    Node* tree = tree_.data();
    for (size_t node = (readers_.size() + winner.run) / 2; node > 0; node /= 2) {
      const Node other = tree[node];
      const bool is_winner_replaced = other.prefix != winner.prefix
                                          ? other.prefix < winner.prefix
                                          : precedes_on_equal_prefix(other.run, winner.run);
      // A branchless swap: on random keys, a branch would mispredict half of the time.
      const uint64_t mask = 0 - static_cast<uint64_t>(is_winner_replaced);
      const uint64_t prefix_delta = (other.prefix ^ winner.prefix) & mask;
      const uint64_t run_delta = (other.run ^ winner.run) & mask;
      tree[node] = {other.prefix ^ prefix_delta, other.run ^ run_delta};
      winner = {winner.prefix ^ prefix_delta, winner.run ^ run_delta};
    }
    tree[0] = winner;
    top_ = readers_[winner.run].get();
  }

  uint64_t bytes_read() const { return bytes_read_; }

 private:
  struct Node {
    uint64_t prefix;
    uint64_t run;
  };

  Node advance_run(uint64_t run) {
    RunReader& reader = *readers_[run];
    if (!reader.next()) [[unlikely]] {
      exhausted_readers_.push_back(std::move(readers_[run]));
      return {~0ULL, run};
    }
    const Record& record = reader.record();
    bytes_read_ += record.key.size() + record.values.size() + 2;
    // Prefetches this run's next record, which is not needed until the run wins again.
    __builtin_prefetch(record.values.data() + record.values.size() + 64);
    __builtin_prefetch(record.values.data() + record.values.size() + 128);
    const size_t skip = std::min(common_prefix_size_, record.key.size());
    return {load_sort_prefix(record.key.data() + skip, record.key.size() - skip), run};
  }
  bool precedes_on_equal_prefix(uint64_t run, uint64_t other) const;
  Node build_subtree(size_t node);

  std::vector<std::unique_ptr<RunReader>> readers_;  // null once exhausted
  // Keeps exhausted readers alive: a range may end within a block whose earlier records are in use.
  std::vector<std::unique_ptr<RunReader>> exhausted_readers_;
  std::vector<Node> tree_;
  const RunReader* top_ = nullptr;
  size_t common_prefix_size_ = 0;  // the size of the prefix that all keys in the range share
  uint64_t bytes_read_ = 0;
};

// Merges `runs` into one new run of `out`, and calls `on_progress` after each megabyte.
template <class Callback>
Run merge_runs(std::span<const Run> runs, RunWriter& out, const Callback& on_progress) {
  uint64_t reported_bytes = 0;
  for (Merger merger(runs, {}); !merger.is_done(); merger.pop()) {
    out.add_record(merger.top());
    if (merger.bytes_read() >> 20 != reported_bytes >> 20)
      on_progress(reported_bytes = merger.bytes_read());
  }
  return out.finish_run();
}

}  // namespace mrfast
