// A file in memory, read-only and followed by kPadding zero bytes.
//
// Reading a page beyond the end of a truncated file raises SIGBUS, which the coordinator reports.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "base/pages.h"
#include "io/remote.h"

namespace mrfast {

class MappedFile {
 public:
  // If buffer.data() is not null, `buffer` is used instead of the file at `path`. It must be
  // followed by kPadding zero bytes and stay unchanged for the lifetime of this object. A local
  // file is read as if it ended at `max_size`, whatever is appended later.
  explicit MappedFile(const std::string& path, std::string_view buffer = {},
                      size_t max_size = SIZE_MAX);

  const char* data() const { return data_; }
  size_t size() const { return size_; }
  std::string_view view() const { return {data(), size_}; }

  // Releases the pages before `offset`, so that a large file does not count as resident memory. The
  // pages stay readable. This method is cheap enough to call for every batch.
  void release_before(size_t offset);
  // Like release_before(), for a backward search: releases the pages after `offset`.
  void release_from(size_t offset) const;

 private:
  Mapping mapping_;
  std::unique_ptr<RemoteFile> remote_;
  std::unique_ptr<char[]> copy_;  // the content of a small file
  const char* data_;
  size_t size_;
  size_t file_backed_size_ = 0;  // the rest of mapping_ is a copy, which must not be released
  size_t released_end_ = 0;
};

}  // namespace mrfast
