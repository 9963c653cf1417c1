// The parts of the `_core` extension module, one binding function per subject.
#pragma once

#include <pybind11/pybind11.h>

#include "bindings/objects.h"

namespace mrfast {

namespace py = pybind11;

void bind_records(py::module_& module);
void bind_inputs(py::module_& module);
void install_text_host();
void bind_vm(py::module_& module);
void bind_shuffle(py::module_& module);
void bind_outputs(py::module_& module);
void bind_sort(py::module_& module);
void bind_frontends(py::module_& module);
void bind_sequence_file(py::module_& module);
void bind_system(py::module_& module);
void bind_enums(py::module_& module);

template <class Class, class Base>
auto bind_class(py::module_& module, const char* name) {
  return py::class_<Class, Base, std::shared_ptr<Class>>(module, name);
}

// Runs `function`, which calls Python, and translates pybind11's exception to PythonError, because
// the Cython loops cannot handle pybind11's exception.
template <class Function>
auto call_python(Function function) {
  try {
    return function();
  } catch (py::error_already_set& error) {
    error.restore();
    throw PythonError();
  }
}

inline py::object to_py_object(Value value) {
  return py::reinterpret_steal<py::object>(to_python(value));
}

}  // namespace mrfast
