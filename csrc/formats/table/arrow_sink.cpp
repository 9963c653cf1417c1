#include "formats/table/arrow_sink.h"

#include <utility>

namespace mrfast {
namespace {

ColumnType to_finalized(ColumnType pair_type) {
  pair_type.finalize_type();
  return pair_type;
}

}  // namespace

ArrowSink::ArrowSink(ColumnSplitter columns, size_t batch_bytes, BatchCallback on_batch)
    : columns_(std::move(columns)),
      builders_(columns_.column_types().begin(), columns_.column_types().end()),
      batch_bytes_(batch_bytes),
      on_batch_(std::move(on_batch)) {}

void ArrowSink::write(std::span<const Pair> pairs) {
  arena_.reset();
  const Value* cells = columns_.split_pairs(pairs, arena_);
  size_t bytes = 0;
  for (ArrowColumn& builder : builders_) {
    builder.append_values({cells, pairs.size()}, arena_);
    cells += pairs.size();
    bytes += builder.count_bytes();
  }
  row_count_ += std::ssize(pairs);
  if (bytes >= batch_bytes_) flush();
}

void ArrowSink::flush() {
  if (row_count_ == 0) return;
  std::vector<OwnedArray> arrays;
  arrays.reserve(builders_.size());
  for (ArrowColumn& builder : builders_) arrays.push_back(builder.finish_array());
  on_batch_(make_struct_array(std::exchange(row_count_, 0), std::move(arrays)));
}

void ArrowSink::close() {
  flush();
  on_batch_(nullptr);
}

void copy_while_type_matches(Source& source, ColumnType& pair_type, Sink& sink) {
  const ColumnType expected_type = to_finalized(pair_type);
  ColumnType checked_type = pair_type;
  Arena arena;
  bool is_matching = true;
  for (auto pairs = source.next(); !pairs.empty(); pairs = source.next()) {
    arena.reset();
    pair_type.observe_pairs(pairs, arena);
    if (is_matching && pair_type != checked_type)
      is_matching = to_finalized(checked_type = pair_type) == expected_type;
    if (is_matching) sink.write(pairs);
  }
}

}  // namespace mrfast
