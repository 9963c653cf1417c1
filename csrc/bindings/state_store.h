// Loads a function's persistent state from Python objects, and stores it back into the same
// objects.
#pragma once

#include <unordered_map>
#include <utility>
#include <vector>

#include "bindings/python_runtime.h"
#include "vm/state_store.h"

namespace mrfast {

class PythonStateStore final : public vm::StateStore {
 public:
  // `persistent_state` is the compiler's PersistentState. `runtime` must outlive this object.
  PythonStateStore(py::object persistent_state, PythonRuntime& runtime)
      : persistent_state_(std::move(persistent_state)), runtime_(&runtime) {}

  bool load_from_python(vm::ExecutionState& state) override;
  size_t store_to_python() override;

 private:
  void retain_object(Value object) override {
    references_.emplace_back(Py_NewRef(object.as<PyObject>()));
  }
  void import_variables(vm::ExecutionState& state);
  void register_default_factory(Dict& dict, PyObject* object, vm::ExecutionState& state);
  OwnedRef export_value(Value value);
  size_t export_items(Value container);
  void release_state();

  py::object persistent_state_;
  PythonRuntime* runtime_;
  std::vector<OwnedRef> references_;
  std::vector<Value> linked_containers_;  // the containers that have a Python object
  std::unordered_map<const void*, PyObject*> constants_;
};

}  // namespace mrfast
