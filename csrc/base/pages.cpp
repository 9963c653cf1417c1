#include "base/pages.h"

#include <sys/mman.h>

#include <cstdint>
#include <new>

#include "base/bytes.h"

namespace mrfast {
namespace {

constexpr size_t kHugePageBytes = size_t{2} << 20;
// Faulting in this many bytes as 4 KiB pages takes about as long as zeroing one huge page.
constexpr size_t kSmallPagePrefixBytes = size_t{256} << 10;

}  // namespace

void UnmapDeleter::operator()(char* start) const { ::munmap(start, bytes); }

Mapping map_zeroed_pages(size_t bytes) {
  const size_t padded_bytes = bytes + kPadding;
  void* start = ::mmap(nullptr, padded_bytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (start == MAP_FAILED) throw std::bad_alloc();
  return {static_cast<char*>(start), UnmapDeleter{padded_bytes}};
}

void advise_huge_pages(char* start, size_t bytes) {
  const size_t prefix_bytes =
      kSmallPagePrefixBytes +
      (-(std::bit_cast<uintptr_t>(start) + kSmallPagePrefixBytes) % kHugePageBytes);
  if (bytes < prefix_bytes + kHugePageBytes) return;
  ::madvise(start + prefix_bytes, (bytes - prefix_bytes) / kHugePageBytes * kHugePageBytes,
            MADV_HUGEPAGE);
}

void release_pages(void* start, size_t bytes) {
  const size_t prefix_bytes = -std::bit_cast<uintptr_t>(start) % kHugePageBytes;
  if (bytes < prefix_bytes + kHugePageBytes) return;
  ::madvise(static_cast<char*>(start) + prefix_bytes,
            (bytes - prefix_bytes) / kHugePageBytes * kHugePageBytes, MADV_DONTNEED);
}

}  // namespace mrfast
