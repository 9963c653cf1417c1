// Disables compiled execution, with exponential backoff, when CPython fallbacks cost more than it
// saves. Costs are estimates in nanoseconds. The policy reads no clock, so runs are deterministic.
#pragma once

#include <algorithm>
#include <cstdint>

namespace mrfast::vm {

class FallbackPolicy {
 public:
  // CPython's minimum time for a record, and its time for each byte of a group's values.
  static constexpr int64_t kBenefitPerRecord = 150;
  static constexpr int64_t kBenefitPerByte = 8;
  // The time to exit the VM and flush a partial batch.
  static constexpr int64_t kFallbackCost = 100;

  // Returns whether the next record goes directly to CPython, and counts down the backoff.
  bool should_skip_record() {
    if (backoff_remaining_ == 0) return false;
    --backoff_remaining_;
    return true;
  }

  void record_benefit(int64_t nanoseconds) {
    budget_ = std::min(budget_ + nanoseconds, kMaxBudget);
    if (budget_ == kMaxBudget) next_backoff_ = kMinBackoff;
  }

  void record_cost(int64_t nanoseconds) {
    budget_ -= nanoseconds;
    if (budget_ >= 0) return;
    // The backoff grows with the deficit, so that an expensive guard check is amortized over the
    // records that are skipped.
    backoff_remaining_ = next_backoff_ + (-budget_ / 2);
    next_backoff_ = std::min(2 * next_backoff_, kMaxBackoff);
    budget_ = kRetryBudget;
  }

  void back_off() { backoff_remaining_ = kMinBackoff; }

 private:
  static constexpr int64_t kInitialBudget = 100'000;
  static constexpr int64_t kRetryBudget = 5'000;
  static constexpr int64_t kMaxBudget = 20'000'000;
  static constexpr int64_t kMinBackoff = 1 << 10;
  static constexpr int64_t kMaxBackoff = 1 << 16;

  int64_t budget_ = kInitialBudget;
  int64_t backoff_remaining_ = 0;
  int64_t next_backoff_ = kMinBackoff;
};

}  // namespace mrfast::vm
