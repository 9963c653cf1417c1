// Reads an array of the Arrow C data interface as the Values that pyarrow's to_pylist() returns.
#pragma once

#include <arrow/c/abi.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/arena.h"
#include "base/bytes.h"
#include "pipeline/columns.h"

namespace mrfast {

class ArrowReader {
 public:
  // An output array whose element `i` is first[i * stride].
  struct StridedOutput {
    Value* first;
    size_t stride;
    Value& operator[](size_t index) const { return first[index * stride]; }
  };

  // `schema` and `array` must be valid and outlive the reader. `persistent_arena` must also outlive
  // the reader, without a reset. The tags Zoned and Duration are produced only with `for_mapper`.
  ArrowReader(const ArrowSchema& schema, const ArrowArray& array, bool for_mapper,
              Arena& persistent_arena);

  // The field's name, as a Str.
  Value name() const { return name_; }

  // Reads `count` values from index `start`. They point into the array, `persistent_arena` or
  // `arena`. Returns false if a value has no native tag, such as a long decimal or a time in a
  // named zone.
  bool read(size_t start, size_t count, StridedOutput out, Arena& arena) const;

  // Returns the format that ColumnSource::signature() lists for this array.
  std::string get_view_format() const;

  // Returns the buffers of `count` values from index `start`, or nullopt if only read() can convert
  // them. The view format must not be empty.
  std::optional<ColumnView> view_in_place(size_t start, size_t count) const;

 private:
  struct ReadRequest {
    size_t start;  // includes the array's offset
    size_t count;
    StridedOutput out;
    Arena& arena;
  };

  // A buffer of a stream in the legacy IPC format is aligned to only 4 bytes.
  template <class T>
  struct UnalignedArray {
    const char* data;
    T operator[](size_t index) const { return load<T>(data + (index * sizeof(T))); }
  };

  const char* get_bytes(int index) const {
    return static_cast<const char*>(array_->buffers[index]);
  }
  template <class T>
  UnalignedArray<T> get_buffer(int index) const {
    return {get_bytes(index)};
  }
  bool is_null(size_t index) const;
  template <class Number>
  bool is_within_range(const ColumnView& view, size_t count, Number min, Number max) const;
  template <class Offset>
  bool is_padded_ascii(const ColumnView& view, size_t count) const;
  bool read_flat(const ReadRequest& request) const;
  bool read_nested(const ReadRequest& request) const;
  template <class Converter>
  bool convert_values(const ReadRequest& request, Converter convert) const;
  template <class Converter>
  bool convert_integers(const ReadRequest& request, Converter convert) const;
  bool read_temporal_values(const ReadRequest& request) const;
  bool read_decimals(const ReadRequest& request) const;
  template <class Offset>
  bool read_strings(const ReadRequest& request, bool is_text) const;
  bool read_views(const ReadRequest& request, bool is_text) const;
  template <class OffsetGetter>
  bool read_lists(const ReadRequest& request, OffsetGetter get_offset) const;
  bool read_structs(const ReadRequest& request) const;
  bool read_dictionary_encoded(const ReadRequest& request) const;

  const ArrowArray* array_;
  std::string_view format_;
  Value name_;
  bool is_supported_;
  bool for_mapper_;
  bool as_tuples_ = false;             // true for the entries of a map
  std::vector<ArrowReader> children_;  // the children's readers, or the dictionary's reader
  std::vector<Value> dictionary_;      // the decoded dictionary, if decoding it eagerly is cheaper
};

}  // namespace mrfast
