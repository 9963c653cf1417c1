// Converts pairs to Arrow record batches, each a struct array with one child for each column.
#pragma once

#include <functional>
#include <vector>

#include "formats/table/arrow_column.h"
#include "formats/table/column_splitter.h"
#include "pipeline/sink.h"
#include "pipeline/source.h"

namespace mrfast {

class ArrowSink final : public Sink {
 public:
  // Called with each batch, and with null after the last batch.
  using BatchCallback = std::function<void(OwnedArray)>;

  // A batch ends once it holds `batch_bytes`, which must be well under 2 GiB.
  ArrowSink(ColumnSplitter columns, size_t batch_bytes, BatchCallback on_batch);

  void write(std::span<const Pair> pairs) override;
  void close() override;

 private:
  void flush();

  ColumnSplitter columns_;
  std::vector<ArrowColumn> builders_;
  size_t batch_bytes_;
  BatchCallback on_batch_;
  int64_t row_count_ = 0;
  Arena arena_;
};

// Reads all of `source` and widens `pair_type`, which is not finalized, to cover its pairs. Pairs
// are written to `sink` as long as `pair_type` finalizes to the same type as on entry. This saves a
// pass when the first rows determine the type.
void copy_while_type_matches(Source& source, ColumnType& pair_type, Sink& sink);

}  // namespace mrfast
