#include "formats/arrow/arrow_source.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace mrfast {
namespace {

// This many values fit in the L1 cache while they are written by column and read by row.
constexpr size_t kBatchValues = 256;
// Fewer rows would not amortize the type dispatch of each column.
constexpr size_t kMinBatchRows = 32;

// This many rows amortize the checks of a window, while its columns are still in the L1 cache when
// they are read.
constexpr size_t kWindowRows = 1024;

static_assert(sizeof(Pair) == 2 * sizeof(Value));

}  // namespace

ArrowSource::ArrowSource(const ArrowSchema& schema, const ArrowArray& batch, Layout layout,
                         uint64_t first_row, size_t start, size_t end, Fallback fallback)
    : layout_(layout),
      first_row_(first_row),
      end_(end),
      fallback_(std::move(fallback)),
      start_(start) {
  for (int64_t column = 0; column < schema.n_children; ++column) {
    columns_.emplace_back(*schema.children[column], *batch.children[column], layout.for_mapper,
                          persistent_arena_);
  }
  const size_t max_rows = kBatchValues / std::max<size_t>(columns_.size(), 1);
  batch_rows_ = std::clamp(std::bit_floor(max_rows), kMinBatchRows, kBatchPairs);
  if (layout_.value != RowShape::Dict) return;
  std::vector<Value> names;
  for (const ArrowReader& column : std::span(columns_).subspan(layout_.key_column_count)) {
    names.push_back(column.name());
  }
  dicts_ = RowDictPool(names, std::clamp<size_t>(end - start, 1, batch_rows_));
}

void ArrowSource::read_column(size_t column, ArrowReader::StridedOutput out) {
  if (columns_[column].read(start_, row_count_, out, arena_)) return;
  size_t row = 0;
  for (const Value& item : fallback_(column, start_, row_count_, arena_).items()) out[row++] = item;
}

void ArrowSource::read_pair_member(RowShape shape, size_t first_column, size_t column_count,
                                   Value Pair::* member) {
  const size_t count = row_count_;
  if (shape == RowShape::Single) {
    read_column(first_column, {&(pairs_[0].*member), 2});
  } else if (shape == RowShape::Tuple) {
    auto* items = arena_.allocate<Value>(count * column_count);
    for (size_t row = 0; row < count; ++row) {
      pairs_[row].*member = Value::make_tuple(items + (row * column_count), column_count);
    }
    for (size_t index = 0; index < column_count; ++index)
      read_column(first_column + index, {items + index, column_count});
  } else if (shape == RowShape::Dict) {
    for (size_t row = 0; row < count; ++row) pairs_[row].*member = dicts_.reset_dict(row);
    for (size_t index = 0; index < column_count; ++index) {
      read_column(first_column + index, {&dicts_.get_entries(0)[index].value, 2 * column_count});
    }
  }
}

std::span<const Pair> ArrowSource::next() {
  arena_.reset();
  start_ += row_count_;
  row_count_ =
      std::min(end_ - start_, std::exchange(is_next_batch_limited_, false) ? 1 : batch_rows_);
  if (layout_.key == RowShape::Absent) {
    auto number = static_cast<int64_t>(first_row_ + start_);
    for (Pair& pair : std::span(pairs_.data(), row_count_)) pair.key = Value::make_int(number++);
  }
  try {
    read_pair_member(layout_.key, 0, layout_.key_column_count, &Pair::key);
    read_pair_member(layout_.value, layout_.key_column_count,
                     columns_.size() - layout_.key_column_count, &Pair::value);
  } catch (...) {
    row_count_ = 0;  // the reset keeps the next call from skipping these rows
    throw;
  }
  return {pairs_.data(), row_count_};
}

ColumnSource* ArrowSource::get_columns() {
  if (layout_.key != RowShape::Absent || layout_.value != RowShape::Dict || columns_.empty()) {
    return nullptr;
  }
  start_ += std::exchange(row_count_, 0);
  if (signature_.empty()) {
    for (const ArrowReader& column : columns_) {
      const std::string format = column.get_view_format();
      has_view_format_.push_back(!format.empty());
      signature_.append(column.name().text()).append(1, '\0').append(format).append(1, '\0');
    }
  }
  return this;
}

// Returns false if a column has a value that only the fallback converts.
bool ArrowSource::prepare_window() {
  const size_t row_count = window_end_ - window_start_;
  if (window_arena_) window_arena_->reset();
  for (size_t column = 0; column < columns_.size(); ++column) {
    const ArrowReader& reader = columns_[column];
    const auto view =
        has_view_format_[column] ? reader.view_in_place(window_start_, row_count) : std::nullopt;
    if (view) {
      views_.push_back(*view);
      continue;
    }
    if (!window_arena_) window_arena_.emplace();
    auto* cells = window_arena_->allocate<Value>(row_count);
    if (!reader.read(window_start_, row_count, {cells, 1}, *window_arena_)) return false;
    views_.push_back({.cells = cells});
  }
  return true;
}

ColumnWindow ArrowSource::peek_window() {
  if (start_ >= window_end_) {
    // Converted cells take as much memory as a batch of pairs.
    const bool has_cells = std::ranges::count(has_view_format_, false) > 0;
    window_start_ = start_;
    window_end_ = std::min(end_, start_ + (has_cells ? kBatchPairs : kWindowRows));
    views_.clear();
    if (!prepare_window()) views_.clear();
  }
  if (views_.empty()) return {};
  return {views_.data(), static_cast<int64_t>(first_row_ + window_start_), start_ - window_start_,
          window_end_ - window_start_};
}

std::string ArrowSource::get_location(size_t index) {
  return "row " + std::to_string(first_row_ + start_ + index + 1);
}

}  // namespace mrfast
