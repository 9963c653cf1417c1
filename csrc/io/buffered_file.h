// A new file that is written through a buffer, which callers fill in place.
#pragma once

#include <functional>
#include <string>
#include <utility>

#include "base/bytes.h"
#include "io/file.h"

namespace mrfast {

// The destination of a sink's bytes.
struct OutputStream {
  std::string path;
  // If set, compresses each chunk before it is written. `is_last` is true for the final call.
  std::function<std::string(std::string_view bytes, bool is_last)> compress;
};

class BufferedFile {
 public:
  explicit BufferedFile(const std::string& path) : file_(File::create(path)) {}
  explicit BufferedFile(OutputStream stream)
      : file_(File::create(stream.path)), compress_(std::move(stream.compress)) {}

  const std::string& path() const { return file_.path(); }
  Buffer& buffer() { return buffer_; }
  // The file offset of the end of the buffer.
  uint64_t position() const { return written_bytes_ + buffer_.size(); }

  // Writes the buffer to the file if the buffer is full. Call this method after each record. It
  // invalidates pointers into the buffer.
  void write_if_full() {
    if (buffer_.size() < kWriteBytes) return;
    // Writes that end on a multiple of kWriteBytes let the page cache use its largest pages.
    write(buffer_.size() - (position() % kWriteBytes));
  }
  void flush() { write(buffer_.size()); }
  void close() {
    flush();
    if (compress_) file_.write(std::exchange(compress_, nullptr)("", true));
    file_.close();
  }

 private:
  // This size needs few system calls, and the kernel still copies from the L2 cache.
  static constexpr size_t kWriteBytes = size_t{256} << 10;

  void write(size_t bytes) {
    const std::string_view uncompressed = buffer_.view().substr(0, bytes);
    compress_ ? file_.write(compress_(uncompressed, false)) : file_.write(uncompressed);
    written_bytes_ += bytes;
    std::memmove(buffer_.data(), buffer_.data() + bytes, buffer_.size() - bytes);
    buffer_.resize(buffer_.size() - bytes);
  }

  File file_;
  decltype(OutputStream::compress) compress_;
  Buffer buffer_;
  uint64_t written_bytes_ = 0;
};

}  // namespace mrfast
