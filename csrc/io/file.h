// An open file. A failure throws FileError with the path. A path that is opened for reading may be
// a URL.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "io/remote.h"

namespace mrfast {

class File {
 public:
  static File open(const std::string& path);
  // Truncates an existing file at `path`.
  static File create(const std::string& path);

  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File();

  const std::string& path() const { return path_; }
  int descriptor() const { return descriptor_; }
  uint64_t size() const;
  // Returns null for a local file. The caller must then fetch each byte range before reading it.
  std::unique_ptr<RemoteFile> release_remote() { return std::move(remote_); }

  // Returns the number of bytes read, which is less than `size` only at the end of the file.
  size_t read_at(uint64_t offset, char* destination, size_t size) const;
  void write(std::string_view bytes);
  // Writers must call close(), because some file systems report a failed write only on close.
  void close();

 private:
  File(std::string path, int flags);
  void preallocate_blocks(uint64_t end);

  std::string path_;
  std::unique_ptr<RemoteFile> remote_;
  int descriptor_;
  uint64_t written_bytes_ = 0;
  uint64_t allocated_bytes_ = 0;
};

}  // namespace mrfast
