#include "base/arena.h"

#include "base/pages.h"

namespace mrfast {
namespace {

// A chunk is large enough for a batch of typical records, so that most arenas never allocate a
// second chunk.
constexpr size_t kChunkBytes = size_t{256} << 10;
constexpr size_t kMaxChunkBytes = INT32_MAX;

}  // namespace

Arena::Arena(size_t limit) : limit_(limit) { add_chunk(0); }

void Arena::add_chunk(size_t bytes) {
  size_t size = std::max(bytes, kChunkBytes);
  if (limit_ != SIZE_MAX) {
    const size_t max_bytes = limit_ + extra_limit_;
    if (used_bytes() + bytes > max_bytes || bytes > kMaxChunkBytes) throw ArenaFull();
    size = std::max(size, std::min({used_bytes(), max_bytes - used_bytes(), kMaxChunkBytes}));
  }
  chunks_.push_back(std::make_unique_for_overwrite<char[]>(size + kPadding));
  advise_huge_pages(chunks_.back().get(), size);
  cursor_.earlier_chunk_bytes = used_bytes();
  cursor_.next = cursor_.start = chunks_.back().get();
  cursor_.end = cursor_.start + size;
}

// An arena with a limit has that memory reserved, and page faults are expensive, so the arena keeps
// one chunk of twice the bytes that were in use.
void Arena::drop_extra_chunks() {
  if (limit_ != SIZE_MAX) {
    const size_t chunk_bytes = std::min({2 * used_bytes(), limit_, kMaxChunkBytes});
    chunks_.clear();
    cursor_.next = cursor_.start = nullptr;
    cursor_.earlier_chunk_bytes = 0;
    add_chunk(chunk_bytes);
    return;
  }
  chunks_.resize(1);
  cursor_.start = chunks_.front().get();
  cursor_.end = cursor_.start + kChunkBytes;
  cursor_.earlier_chunk_bytes = 0;
}

}  // namespace mrfast
