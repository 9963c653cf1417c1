// Writes typed pairs to a file and infers their type: the first of the two passes that write a
// table.
#pragma once

#include "formats/table/column_type.h"
#include "shuffle/run/pair_file.h"

namespace mrfast {

class TypeInferringSink final : public PairSink {
 public:
  using PairSink::PairSink;

  void write(std::span<const Pair> pairs) override {
    arena_.reset();
    pair_type_.observe_pairs(pairs, arena_);
    PairSink::write(pairs);
  }

  const ColumnType& pair_type() const { return pair_type_; }

 private:
  ColumnType pair_type_ = ColumnType::make_pair_type();
  Arena arena_;
};

}  // namespace mrfast
