#include "io/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <tuple>
#include <utility>

#include "base/error.h"

namespace mrfast {

File::File(std::string path, int flags)
    : path_(std::move(path)),
      remote_(flags == O_RDONLY && RemoteFile::is_remote_path(path_)
                  ? std::make_unique<RemoteFile>(path_)
                  : nullptr),
      descriptor_(
          ::open((remote_ ? remote_->get_cache_path() : path_).c_str(), flags | O_CLOEXEC, 0666)) {
  if (descriptor_ < 0) throw FileError(path_);
}

File File::open(const std::string& path) { return {path, O_RDONLY}; }

File File::create(const std::string& path) { return {path, O_WRONLY | O_CREAT | O_TRUNC}; }

File::~File() {
  if (descriptor_ >= 0) ::close(descriptor_);
}

uint64_t File::size() const {
  struct stat status{};
  if (::fstat(descriptor_, &status) != 0) throw FileError(path_);
  return status.st_size;
}

size_t File::read_at(uint64_t offset, char* destination, size_t size) const {
  if (remote_) remote_->fetch_range(offset, size);
  size_t total_bytes = 0;
  while (total_bytes < size) {
    const ssize_t read_bytes = ::pread(descriptor_, destination + total_bytes, size - total_bytes,
                                       static_cast<off_t>(offset + total_bytes));
    if (read_bytes == 0) break;
    if (read_bytes < 0 && errno != EINTR) throw FileError(path_);
    if (read_bytes > 0) total_bytes += read_bytes;
  }
  return total_bytes;
}

// Writing to preallocated blocks is a third faster on ext4. Preallocation is only a hint, so a
// failure is ignored here and reported by the write.
void File::preallocate_blocks(uint64_t end) {
  constexpr uint64_t kMinFileBytes = 4 << 20;
  constexpr uint64_t kMaxStepBytes = 16 << 20;
  if (end <= std::max(allocated_bytes_, kMinFileBytes)) return;
  allocated_bytes_ = end + std::min(end, kMaxStepBytes);
  ::fallocate(descriptor_, FALLOC_FL_KEEP_SIZE, static_cast<off_t>(written_bytes_),
              static_cast<off_t>(allocated_bytes_ - written_bytes_));
}

void File::write(std::string_view bytes) {
  preallocate_blocks(written_bytes_ + bytes.size());
  written_bytes_ += bytes.size();
  while (!bytes.empty()) {
    const ssize_t written_bytes = ::write(descriptor_, bytes.data(), bytes.size());
    if (written_bytes < 0 && errno != EINTR) throw FileError(path_);
    if (written_bytes > 0) bytes.remove_prefix(written_bytes);
  }
}

void File::close() {
  if (std::exchange(allocated_bytes_, 0) > written_bytes_) {
    std::ignore = ::ftruncate(descriptor_, static_cast<off_t>(written_bytes_));
  }
  if (descriptor_ >= 0 && ::close(std::exchange(descriptor_, -1)) != 0) throw FileError(path_);
}

}  // namespace mrfast
