// The rows of one Arrow record batch.
#pragma once

#include <array>
#include <functional>

#include "formats/arrow/arrow_reader.h"
#include "formats/csv/row_dict_pool.h"
#include "pipeline/source.h"

namespace mrfast {

// How a range of columns forms the key or the value of a pair.
enum class RowShape : uint8_t {
  Absent,  // no columns: the key is the row index, the value is None
  Single,
  Tuple,
  Dict,  // keyed by the columns' names, which must differ; only for a value
};

class ArrowSource final : public Source, private ColumnSource {
 public:
  struct Layout {
    RowShape key;
    size_t key_column_count;  // the leading columns; the others form the value
    RowShape value;
    bool for_mapper;  // see the ArrowReader constructor
  };
  // Returns a List of `count` values from row `start`, for a column that ArrowReader cannot read.
  using Fallback = std::function<Value(size_t column, size_t start, size_t count, Arena& arena)>;

  // Reads the rows [start, end) of `batch`. `schema` and `batch` must outlive the source.
  // `first_row` is the index of the batch's first row in its input.
  ArrowSource(const ArrowSchema& schema, const ArrowArray& batch, Layout layout, uint64_t first_row,
              size_t start, size_t end, Fallback fallback);

  std::span<const Pair> next() override;
  ColumnSource* get_columns() override;
  std::string get_location(size_t index) override;
  // The caller accounts for the batch's bytes.
  uint64_t bytes_read() const override { return 0; }

 private:
  std::string_view signature() const override { return signature_; }
  bool has_rows() const override { return start_ < end_; }
  ColumnWindow peek_window() override;
  void skip_rows(size_t count) override { start_ += count; }
  void limit_next_batch() override { is_next_batch_limited_ = true; }

  bool prepare_window();
  void read_pair_member(RowShape shape, size_t first_column, size_t column_count,
                        Value Pair::* member);
  void read_column(size_t column, ArrowReader::StridedOutput out);

  Layout layout_;
  uint64_t first_row_;
  size_t end_;
  Fallback fallback_;
  Arena persistent_arena_;
  std::vector<ArrowReader> columns_;
  size_t batch_rows_;
  RowDictPool dicts_;
  Arena arena_;
  size_t start_;  // the first row of the latest pairs
  size_t row_count_ = 0;
  bool is_next_batch_limited_ = false;
  std::array<Pair, kBatchPairs> pairs_;

  std::string signature_;
  std::vector<bool> has_view_format_;
  std::vector<ColumnView> views_;  // empty if the window's rows need next()
  std::optional<Arena> window_arena_;
  size_t window_start_ = 0;
  size_t window_end_ = 0;
};

}  // namespace mrfast
