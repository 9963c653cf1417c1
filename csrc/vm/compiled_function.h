// The interface of a compiled mapper or reducer to the loops in mrfast/_native/_loops.pyx. The
// function runs records until one must fall back to CPython. That record has no side effects,
// except for the first flushed_pair_count() pairs of a reducer.
#pragma once

#include <span>

#include "pipeline/columns.h"
#include "pipeline/emitter.h"
#include "pipeline/groups.h"

namespace mrfast::vm {

class CompiledFunction {
 public:
  virtual ~CompiledFunction() = default;

  // Call this method before each source or stream of groups. `check_keys` and `check_values` are
  // those of the loop's Output.
  virtual void begin_input(Emitter& emitter, bool check_keys, bool check_values) = 0;

  // Maps the records of `batch` from `index` on. Sets `index` to the record that must fall back or
  // that threw, or else to the size of `batch`.
  virtual void map_batch(std::span<const Pair> batch, size_t& index) = 0;

  // Maps rows of `source` in place for as long as machine code can, and adds their number to
  // `record_count`. Returns true if it has mapped at least one row and none remains.
  virtual bool map_columns(ColumnSource& source, uint64_t& record_count) = 0;

  // Reduces `groups`, and adds the number of groups started to `group_count`. Returns true if the
  // current group must fall back; `groups` is then positioned at the group's first value.
  virtual bool reduce_groups(Groups& groups, uint64_t& group_count) = 0;

  // Returns whether the exception from reduce_groups() was thrown inside a group.
  virtual bool is_in_group() const = 0;

  // The number of pairs that the failed record has already emitted, which the fallback must skip.
  virtual uint64_t flushed_pair_count() const = 0;

  // Returns true periodically once a guard has failed, because the job changed a value that the
  // program assumes is constant. Until it is recompiled, such a program falls back on every record.
  virtual bool take_recompile_request() = 0;
};

}  // namespace mrfast::vm
