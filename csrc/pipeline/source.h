// The origin of records: an input split, the output of an earlier step, or a merge.
#pragma once

#include <span>
#include <string>

#include "value/value.h"

namespace mrfast {

// A batch is large enough to amortize a virtual call and prefetch latency, and small enough for the
// L1 cache.
inline constexpr size_t kBatchPairs = 256;

class ColumnSource;

class Source {
 public:
  virtual ~Source() = default;

  // Returns the next batch, valid until the next call; empty at the end. An unreadable record
  // throws RecordError after all preceding records have been returned, and the next call resumes
  // after that record.
  virtual std::span<const Pair> next() = 0;

  // Returns the next records as columns, or null if they are not table rows. The call invalidates
  // the last batch, and can throw as next() does.
  virtual ColumnSource* get_columns() { return nullptr; }

  // Returns the file location of record `index` of the last batch, such as "line 7". After a
  // RecordError, index 0 is the unreadable record. May be slow.
  virtual std::string get_location(size_t index) = 0;

  // Like get_location(), but without scanning the file, for a task that continues after the record.
  virtual std::string get_cheap_location(size_t index) { return get_location(index); }

  // After a RecordError, the bytes of the unreadable record; empty if they are unknown.
  virtual std::string_view rejected_record() const { return {}; }

  // Bytes of the input that have been read so far.
  virtual uint64_t bytes_read() const = 0;
};

}  // namespace mrfast
