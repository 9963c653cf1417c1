// Accumulates the amounts passed to mrfast.count(). An amount stays pending until its record can no
// longer fall back.
#pragma once

#include <deque>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "vm/cpython_runtime.h"

namespace mrfast::vm {

class Counters {
 public:
  struct Counter {
    std::string name;
    int64_t pending = 0;
    int64_t total = 0;
    bool is_pending = false;
    bool has_total = false;
  };

  // The returned reference lives as long as this object.
  Counter& get_or_create(std::string_view name) {
    if (const auto existing = by_name_.find(name); existing != by_name_.end()) {
      return *existing->second;
    }
    Counter& counter = counters_.emplace_back(Counter{std::string(name)});
    by_name_.emplace(counter.name, &counter);
    return counter;
  }

  // Adds `amount` to the pending total. Returns false if the total would overflow.
  bool add_pending(Counter& counter, int64_t amount) {
    if (!std::exchange(counter.is_pending, true)) {
      counter.pending = counter.total;
      pending_.push_back(&counter);
    }
    return !__builtin_add_overflow(counter.pending, amount, &counter.pending);
  }

  void commit_pending() {
    for (Counter* counter : pending_) {
      counter->total = counter->pending;
      if (!std::exchange(counter->has_total, true)) totals_.push_back(counter);
    }
    drop_pending();
  }

  void drop_pending() {
    for (Counter* counter : pending_) counter->is_pending = false;
    pending_.clear();
  }

  // Sends the totals to `python` in order of first use and resets them. No amount may be pending.
  void report_totals(CPythonRuntime& python) {
    for (Counter* counter : std::exchange(totals_, {})) {
      counter->has_total = false;
      python.add_to_counter(counter->name, std::exchange(counter->total, 0));
    }
  }

 private:
  std::deque<Counter> counters_;
  std::unordered_map<std::string_view, Counter*> by_name_;
  std::vector<Counter*> pending_;
  std::vector<Counter*> totals_;
};

}  // namespace mrfast::vm
