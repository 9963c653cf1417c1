#include "shuffle/run/block_codec.h"

// liblz4's stable block API. setup.py links the library statically, from an archive that comes
// without lz4.h. Both functions return the number of bytes written, or at most 0 on failure.
// NOLINTBEGIN(readability-identifier-naming)
extern "C" {
int LZ4_compress_default(const char* source, char* destination, int size, int capacity);
int LZ4_decompress_safe(const char* source, char* destination, int size, int capacity);
}
// NOLINTEND(readability-identifier-naming)

namespace mrfast {
namespace {

// A larger block is one huge record, and a second copy of that record would use too much memory.
constexpr size_t kMaxCompressibleBytes = size_t{1} << 20;
constexpr size_t kSizeBytes = sizeof(uint32_t);

bool is_compression_enabled = false;

}  // namespace

void enable_spill_compression() { is_compression_enabled = true; }

bool compress_block(Buffer& out, size_t start, Buffer& scratch) {
  const size_t size = out.size() - start;
  if (!is_compression_enabled || size > kMaxCompressibleBytes || size <= kSizeBytes) return false;
  scratch.resize(size - kSizeBytes - 1);
  const int compressed_size = LZ4_compress_default(
      out.data() + start, scratch.data(), static_cast<int>(size), static_cast<int>(scratch.size()));
  if (compressed_size <= 0) return false;
  store(out.data() + start, static_cast<uint32_t>(size));
  out.resize(start + kSizeBytes);
  out.append(scratch.view().substr(0, compressed_size));
  return true;
}

bool decompress_block(Buffer& block) {
  if (block.size() <= kSizeBytes) return false;
  const auto size = load<uint32_t>(block.data());
  if (size <= block.size() || size > kMaxCompressibleBytes) return false;
  // All readers of a merge share this buffer, so it stays in the cache.
  thread_local Buffer compressed;
  compressed.assign_padded(block.view().substr(kSizeBytes));
  block.resize(size);
  return LZ4_decompress_safe(compressed.data(), block.data(), static_cast<int>(compressed.size()),
                             static_cast<int>(size)) == static_cast<int>(size);
}

}  // namespace mrfast
