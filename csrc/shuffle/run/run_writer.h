// Writes consecutive runs to a new file. Not thread-safe.
#pragma once

#include <string>

#include "io/buffered_file.h"
#include "shuffle/run/run.h"

namespace mrfast {

class RunWriter {
 public:
  // With `allow_compression`, blocks are compressed after enable_spill_compression().
  explicit RunWriter(const std::string& path, bool allow_compression = true)
      : file_(path), allow_compression_(allow_compression) {}

  // Appends `record`, whose strings must be padded, to the current run.
  void add_record(Record record) {
    Buffer& out = file_.buffer();
    if (out.size() >= block_limit_) [[unlikely]]
      start_block(record.key);
    last_record_start_ = out.size();
    char* destination = out.reserve(get_max_encoded_size(record));
    out.commit(
        write_length_prefixed(write_length_prefixed(destination, record.key), record.values));
    ++run_.record_count;
  }

  // Ends and flushes the current run, which is then readable. The next record starts a new run.
  Run finish_run();

  void close() { file_.close(); }

 private:
  void start_block(std::string_view first_key);
  void open_block();
  void finish_block(bool allow_compression);

  BufferedFile file_;
  bool allow_compression_;
  Buffer scratch_;
  Run run_;
  // Offsets in the file's buffer.
  size_t block_start_ = 0;
  size_t block_limit_ = 0;  // 0 while no block is open
  size_t last_record_start_ = 0;

  std::vector<IndexEntry> index_;
  size_t block_count_ = 0;
  size_t blocks_per_entry_ = 1;
};

}  // namespace mrfast
