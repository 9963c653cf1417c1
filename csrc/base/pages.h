// Large zero-filled arrays in anonymous mappings. A page becomes resident on its first access.
#pragma once

#include <cstddef>
#include <memory>

namespace mrfast {

struct UnmapDeleter {
  size_t bytes = 0;
  void operator()(char* start) const;
};
using Mapping = std::unique_ptr<char, UnmapDeleter>;

// Returns `bytes` page-aligned, zero-filled bytes, followed by kPadding bytes.
Mapping map_zeroed_pages(size_t bytes);

// Requests transparent huge pages, which fault in eight times faster and reduce TLB misses. The
// first 256 KiB or more are excluded, so that a small job does not zero a huge page.
void advise_huge_pages(char* start, size_t bytes);

// Returns the huge pages within the range to the kernel and discards their contents.
void release_pages(void* start, size_t bytes);

template <class T>
class MappedArray {
 public:
  explicit MappedArray(size_t count) : memory_(map_zeroed_pages(count * sizeof(T))) {
    advise_huge_pages(memory_.get(), count * sizeof(T));
  }

  T* data() const { return reinterpret_cast<T*>(memory_.get()); }
  T& operator[](size_t index) const { return data()[index]; }

 private:
  Mapping memory_;
};

}  // namespace mrfast
