// Callbacks from the core into Python. Call report_progress() only from the thread that runs the
// task; append_encoded() may also be called from any other thread that Python started.
#pragma once

#include "base/bytes.h"
#include "value/value.h"

namespace mrfast {

class Host {
 public:
  enum class Encoding : uint8_t {
    KeyElement,  // see key_codec.h; throws for a type that cannot be a key
    Text,        // a field of text output
    Json,
    Cell,  // an encoded (TypeId, value); see formats/table/cell.h
  };

  virtual ~Host() = default;
  // `value` is an Opaque, a Zoned or a Duration.
  virtual void append_encoded(Buffer& out, Value value, Encoding encoding) = 0;
  // Resets the task's stall timeout.
  virtual void report_progress() = 0;

  // The bindings install the process's only Host when they are imported.
  static Host*& get_instance() {
    static Host* host = nullptr;
    return host;
  }
};

}  // namespace mrfast
