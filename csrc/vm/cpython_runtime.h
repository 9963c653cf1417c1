// The VM's interface to CPython, implemented in csrc/bindings. Each returned Value may be a
// Failure, and is allocated in the `arena` argument.
#pragma once

#include <span>
#include <string_view>

#include "base/arena.h"
#include "value/value.h"

namespace mrfast::vm {

class CPythonRuntime {
 public:
  virtual ~CPythonRuntime() = default;

  // Calls `function` or, if `function` is a Str, the method of that name on the first argument. The
  // callee must be pure. `keywords` is None or a constant tuple that names the last arguments.
  virtual Value call_function(Value function, std::span<const Value> arguments, Value keywords,
                              Arena& arena) = 0;

  // Returns whether the last Failure::PythonException is an instance of one of `classes`.
  virtual bool matches_exception(Value classes) = 0;

  // Calls `module.function`. The result lives as long as the program.
  virtual Value call_at_link_time(const char* module, const char* function,
                                  std::span<const Value> arguments) = 0;

  // Returns list(iterable), which also reveals the iteration order of a set.
  virtual Value to_list(Value iterable, Arena& arena) = 0;

  // These two methods convert between a serialized object (see needs_deserialization()) and a VM
  // value. An Opaque of an unknown type is returned unchanged.
  virtual Value unpickle_value(Value opaque, Arena& arena) = 0;
  virtual Value pickle_value(Value value, Arena& arena) = 0;

  // Drops the references to the Objects that calls have returned, except for those in `live`.
  virtual void release_objects(std::span<const Value> live) = 0;

  // Returns whether every value that the program assumes is constant is unchanged.
  virtual bool check_guards() = 0;

  virtual void add_to_counter(std::string_view name, int64_t amount) = 0;
  virtual void report_progress() = 0;

  // Lets the job start profiling or install machine code. Returns the dispatch count at which to
  // call this method again.
  virtual uint64_t update_tier() = 0;
};

}  // namespace mrfast::vm
