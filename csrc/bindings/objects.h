// Converts Python objects to Values and back, and C++ exceptions to Python exceptions. Both
// extension modules link this file. All functions require the GIL.
#pragma once

#include <Python.h>

#include <exception>
#include <memory>
#include <optional>

#include "base/arena.h"
#include "value/value.h"

namespace mrfast {

// Unwinds C++ frames while a Python exception is set.
class PythonError : public std::exception {};

// Sets the Python exception for the C++ exception that is being handled.
void set_python_error();

struct DecRefDeleter {
  void operator()(PyObject* object) const { Py_DECREF(object); }
};
using OwnedRef = std::unique_ptr<PyObject, DecRefDeleter>;

// Takes ownership of a new reference from the C API; throws PythonError if `object` is null.
inline OwnedRef steal_reference(PyObject* object) {
  if (object == nullptr) throw PythonError();
  return OwnedRef(object);
}

// Returns the function `name` of mrfast._native.callbacks.opaque, which handles types without a
// tag.
OwnedRef import_opaque_callback(const char* name);

// Returns a new reference. Throws PythonError.
PyObject* to_python(Value value);

// These three functions return nullopt unless `object` has an exact representation: as a Date or
// DateTime, as a Duration, and as a Decimal, respectively.
std::optional<Value> datetime_from_python(PyObject* object);
std::optional<Value> duration_from_python(PyObject* object);
std::optional<Value> decimal_from_python(PyObject* object);

// Returns a deep copy of `object` in `arena`. Only exact built-in types have their own tags; any
// other object is pickled, which preserves its type. Throws PythonError or RecordError.
Value from_python(PyObject* object, Arena& arena, int depth = 0);

}  // namespace mrfast
