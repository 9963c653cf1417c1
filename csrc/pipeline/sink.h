// The destination of pairs: the shuffle, or a file in an output format.
#pragma once

#include <span>

#include "value/value.h"

namespace mrfast {

class Sink {
 public:
  virtual ~Sink() = default;

  // `pairs` is valid only during the call, so the sink must copy any data that it retains.
  virtual void write(std::span<const Pair> pairs) = 0;

  // Flushes all buffered data. A sink that is destroyed without close() leaves partial output.
  virtual void close() = 0;
};

}  // namespace mrfast
