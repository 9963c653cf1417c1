// LZ4 compression of run blocks. The setting is per process, because a worker runs tasks of one
// job only.
#pragma once

#include "base/bytes.h"

namespace mrfast {

// Enables compress_block(). Call this before any thread writes a run.
void enable_spill_compression();

// Replaces the bytes of `out` from `start` on with their compressed encoding (see run.h), if
// compression is enabled and that encoding is shorter. Returns whether `out` was changed.
bool compress_block(Buffer& out, size_t start, Buffer& scratch);

// Decompresses `block` in place. Returns false if `block` is corrupt.
bool decompress_block(Buffer& block);

}  // namespace mrfast
