#include "io/mapped_file.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

#include "base/bytes.h"
#include "base/error.h"
#include "io/file.h"

namespace mrfast {
namespace {

// This step is a multiple of every page size, and is large enough to amortize the system call.
constexpr size_t kReleaseStep = size_t{4} << 20;
// Reading a file up to this size is cheaper than creating and destroying a mapping.
constexpr size_t kMaxCopyBytes = size_t{64} << 10;

}  // namespace

MappedFile::MappedFile(const std::string& path, std::string_view buffer, size_t max_size)
    : data_(buffer.data()), size_(buffer.size()) {
  if (data_ != nullptr) return;
  File file = File::open(path);
  const bool is_remote = RemoteFile::is_remote_path(path);
  size_ = is_remote ? file.size() : std::min<size_t>(file.size(), max_size);
  if (size_ <= kMaxCopyBytes) {
    copy_ = std::make_unique_for_overwrite<char[]>(size_ + kPadding);
    size_ = file.read_at(0, copy_.get(), size_);
    std::fill_n(copy_.get() + size_, kPadding, '\0');
    data_ = copy_.get();
    return;
  }
  // The file is mapped over the start of a zero-filled mapping, so that reading past its end is
  // safe.
  mapping_ = map_zeroed_pages(size_);
  data_ = mapping_.get();
  // The last partial page is a copy, since appended bytes would replace the zeros in a shared page.
  file_backed_size_ = is_remote ? size_ : size_ - (size_ % ::getpagesize());
  if (::mmap(mapping_.get(), file_backed_size_, PROT_READ, MAP_SHARED | MAP_FIXED,
             file.descriptor(), 0) == MAP_FAILED) {
    throw FileError(path);
  }
  if (!is_remote) {
    file.read_at(file_backed_size_, mapping_.get() + file_backed_size_, size_ - file_backed_size_);
  }
  ::madvise(mapping_.get(), file_backed_size_, MADV_SEQUENTIAL);
  remote_ = file.release_remote();
  if (remote_) remote_->enable_demand_paging(mapping_.get(), size_);
}

void MappedFile::release_before(size_t offset) {
  if (!mapping_) return;
  const size_t end = std::min(offset, file_backed_size_) / kReleaseStep * kReleaseStep;
  if (end > released_end_)
    ::madvise(mapping_.get() + released_end_, end - released_end_, MADV_DONTNEED);
  released_end_ = end;
}

void MappedFile::release_from(size_t offset) const {
  const size_t start = ((offset / kReleaseStep) + 1) * kReleaseStep;
  if (start >= file_backed_size_) return;
  ::madvise(mapping_.get() + start, file_backed_size_ - start, MADV_DONTNEED);
}

}  // namespace mrfast
