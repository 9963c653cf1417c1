#include "bindings/state_store.h"

#include "base/error.h"
#include "vm/execution_state.h"

namespace mrfast {
namespace {

void check_status(int status) {
  if (status != 0) throw PythonError();
}

}  // namespace

bool PythonStateStore::load_from_python(vm::ExecutionState& state) {
  try {
    call_python([&] { import_variables(state); });
    return true;
  } catch (const InexactConversion&) {
    release_state();
  } catch (const ArenaFull&) {
    release_state();
  } catch (const RecordError&) {
    release_state();
  }
  return false;
}

void PythonStateStore::import_variables(vm::ExecutionState& state) {
  const py::object variables = persistent_state_.attr("read")();
  ValueConverter converter = runtime_->make_converter(state.memory);
  const Value copy = converter.to_value(variables.ptr());
  const auto& containers = converter.identity_map().values;
  for (const py::handle table : persistent_state_.attr("constant_dicts")) {
    if (containers.contains(table.ptr())) throw InexactConversion();
  }
  begin_load(copy, state.memory.used_bytes(), state.memory_limit);
  for (const auto& [object, value] : containers) {
    if (object == variables.ptr()) continue;
    if (value.is(Tag::Set)) value.as<Dict>()->subtype = vm::kExtendsPythonSet;
    if (value.is(Tag::DefaultDict)) register_default_factory(*value.as<Dict>(), object, state);
    references_.emplace_back(Py_NewRef(object));
    linked_containers_.push_back(make_persistent(value, object));
  }
  commit();
}

void PythonStateStore::register_default_factory(Dict& dict, PyObject* object,
                                                vm::ExecutionState& state) {
  if (dict.subtype != vm::kOtherFactory) return;
  const py::tuple factory_entry = persistent_state_.attr("describe_default_factory")(
      py::handle(object).attr("default_factory"));
  if (factory_entry.empty()) return;
  dict.subtype = factory_entry[0].cast<uint8_t>();
  Value& default_value = state.default_values.at(dict.subtype);
  if (default_value.is(Tag::None)) default_value = runtime_->import_constant(factory_entry[1]);
}

size_t PythonStateStore::store_to_python() {
  std::erase_if(linked_containers_,
                [](Value container) { return !get_metadata(container).is_dirty; });
  const OwnedRef values = export_value(variables());
  size_t items = 0;
  // This loop avoids recursion, because containers can be nested to any depth.
  while (!linked_containers_.empty()) {
    const Value container = linked_containers_.back();
    linked_containers_.pop_back();
    items += export_items(container);
  }
  call_python([&] { persistent_state_.attr("write")(py::handle(values.get())); });
  release_state();
  return items;
}

// A container without a Python object is created empty and queued for export_items().
OwnedRef PythonStateStore::export_value(Value value) {
  if (value.is(Tag::Object)) return OwnedRef(Py_NewRef(value.as<PyObject>()));
  if (value.is(Tag::Tuple)) {
    OwnedRef tuple = steal_reference(PyTuple_New(std::ssize(value.items())));
    PyObject** to = PySequence_Fast_ITEMS(tuple.get());
    for (const Value& item : value.items()) *to++ = export_value(item).release();
    return tuple;
  }
  if (!value.is_frozen()) return OwnedRef(to_python(value));
  if (!vm::is_persistent(value)) {
    if (!constants_.contains(value.data())) {
      for (const auto& [object, copy] : runtime_->constant_identity_map().values) {
        constants_.emplace(copy.data(), object);
      }
    }
    return OwnedRef(Py_NewRef(constants_.at(value.data())));
  }
  Metadata& cell = get_metadata(value);
  if (cell.python_object == nullptr) {
    references_.push_back(value.is(Tag::List) ? steal_reference(PyList_New(0))
                                              : runtime_->types().make_empty_like(value));
    cell.python_object = references_.back().get();
    linked_containers_.push_back(value);
  }
  return OwnedRef(Py_NewRef(static_cast<PyObject*>(cell.python_object)));
}

size_t PythonStateStore::export_items(Value container) {
  auto* object = static_cast<PyObject*>(get_metadata(container).python_object);
  if (container.is(Tag::List)) {
    const auto items = container.items();
    const OwnedRef tuple = export_value(Value::make_tuple(items.data(), items.size()));
    check_status(PyList_SetSlice(object, 0, PY_SSIZE_T_MAX, tuple.get()));
    return items.size();
  }
  const auto entries = container.as<Dict>()->pairs();
  if (container.is(Tag::Set)) {
    // Inserting the same elements in the same order reproduces CPython's iteration order.
    for (const Pair& entry : entries.subspan(PySet_GET_SIZE(object))) {
      check_status(PySet_Add(object, export_value(entry.key).get()));
    }
  } else {
    PyDict_Clear(object);
    for (const Pair& entry : entries) {
      check_status(
          PyDict_SetItem(object, export_value(entry.key).get(), export_value(entry.value).get()));
    }
  }
  return entries.size();
}

void PythonStateStore::release_state() {
  unload();
  linked_containers_.clear();
  references_.clear();
}

}  // namespace mrfast
