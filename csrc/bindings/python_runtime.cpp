#include "bindings/python_runtime.h"

#include "base/error.h"
#include "vm/instruction.h"

namespace mrfast {

// Clears the current Python exception and returns its Failure. MemoryError and RecursionError may
// be caused by the VM and not by the job, so they trigger a fallback.
Value PythonRuntime::fetch_exception() {
  if (PyErr_ExceptionMatches(PyExc_Exception) == 0) throw PythonError();
  const bool is_resource_error = PyErr_ExceptionMatches(PyExc_MemoryError) != 0 ||
                                 PyErr_ExceptionMatches(PyExc_RecursionError) != 0;
  exception_.reset(Py_NewRef(PyErr_Occurred()));
  PyErr_Clear();
  return vm::make_failure(is_resource_error ? vm::Failure::Fallback : vm::Failure::PythonException);
}

// Calls `work` with a ValueConverter. A conversion error triggers a fallback.
template <class Work>
Value PythonRuntime::run_with_converter(Arena& arena, Work work) {
  try {
    ValueConverter new_converter = make_converter(arena);
    return work(new_converter);
  } catch (const PythonError&) {
    fetch_exception();
    return vm::fall_back();
  } catch (const InexactConversion&) {
    return vm::fall_back();
  } catch (const RecordError&) {
    return vm::fall_back();
  }
}

Value PythonRuntime::call_function(Value function, std::span<const Value> arguments, Value keywords,
                                   Arena& arena) {
  // Unexportable values are detected in advance, since they are the most common cause of fallback,
  // and a C++ exception is expensive.
  const auto is_unexportable = [this](Value value) {
    return !has_python_equivalent(value.tag()) ||
           (value.is(Tag::Object) && !types_.is_trusted(value.as<PyObject>()));
  };
  if (std::ranges::any_of(arguments, is_unexportable)) return vm::fall_back();
  return run_with_converter(arena, [&](ValueConverter& converter) {
    const auto intern_name = [&](Value constant) {
      OwnedRef& object = names_[constant.data()];
      if (!object) object.reset(to_python(constant));
      return object.get();
    };
    converter.set_item_counter(exported_item_count_);
    arguments_.clear();
    for (const Value& argument : arguments) arguments_.push_back(converter.to_object(argument));
    static_assert(sizeof(OwnedRef) == sizeof(PyObject*));
    auto* const* objects = reinterpret_cast<PyObject* const*>(arguments_.data());
    PyObject* names = keywords.is(Tag::Tuple) ? intern_name(keywords) : nullptr;
    const size_t positional_count = arguments.size() - keywords.size();
    // Class methods, such as datetime.now, may be impure.
    if (function.is(Tag::Str) && PyType_Check(*objects)) return vm::fall_back();
    const OwnedRef result(
        function.is(Tag::Str)
            ? PyObject_VectorcallMethod(intern_name(function), objects, positional_count, names)
            : PyObject_Vectorcall(function.as<PyObject>(), objects, positional_count, names));
    const Value failure = result ? Value::make_none() : fetch_exception();
    if (!converter.are_arguments_unchanged()) return vm::fall_back();
    if (!result) return failure;
    return result.get() == Py_NotImplemented ? vm::fall_back() : converter.to_value(result.get());
  });
}

bool PythonRuntime::matches_exception(Value classes) {
  return std::ranges::any_of(classes.items(), [this](Value type) {
    return PyErr_GivenExceptionMatches(exception_.get(), type.as<PyObject>()) != 0;
  });
}

Value PythonRuntime::call_at_link_time(const char* module, const char* function,
                                       std::span<const Value> arguments) {
  // The module is imported outside run_with_converter(), so that a stale name is an error and not a
  // fallback.
  const py::object callable = py::module_::import(module).attr(function);
  return run_with_converter(constant_arena_, [&](ValueConverter& converter) {
    const OwnedRef tuple =
        converter.to_object(Value::make_tuple(arguments.data(), arguments.size()));
    const OwnedRef result(PyObject_Call(callable.ptr(), tuple.get(), nullptr));
    return result ? import_constant(result.get()) : fetch_exception();
  });
}

Value PythonRuntime::to_list(Value iterable, Arena& arena) {
  return call_function(Value::make_pointer(Tag::Object, &PyList_Type), {&iterable, 1},
                       Value::make_none(), arena);
}

Value PythonRuntime::unpickle_value(Value opaque, Arena& arena) {
  return run_with_converter(arena, [&](ValueConverter& converter) {
    const Value value = converter.to_value(OwnedRef(to_python(opaque)).get());
    return value.is(Tag::Object) && !types_.is_trusted(value.as<PyObject>()) ? opaque : value;
  });
}

Value PythonRuntime::pickle_value(Value value, Arena& arena) {
  if (!has_python_equivalent(value.tag())) return vm::fall_back();
  return run_with_converter(arena, [&](ValueConverter& converter) {
    return from_python(converter.to_object(value).get(), arena);
  });
}

void PythonRuntime::release_objects(std::span<const Value> live) {
  std::vector<OwnedRef> retained;
  for (const Value& value : live) retained.emplace_back(Py_NewRef(value.as<PyObject>()));
  results_ = std::move(retained);
  exported_item_count_ = 0;
  arguments_.clear();
}

bool PythonRuntime::check_guards() {
  return call_python([this] { return hooks_.attr("check_guards")().cast<bool>(); }) &&
         snapshots_.are_unchanged();
}

void PythonRuntime::add_to_counter(std::string_view name, int64_t amount) {
  call_python(
      [&] { hooks_.attr("add_to_counter")(to_py_object(Value::make_str(name, false)), amount); });
}

uint64_t PythonRuntime::update_tier() {
  return call_python([this] { return hooks_.attr("update_tier")().cast<uint64_t>(); });
}

void PythonRuntime::report_progress() {
  steal_reference(PyObject_CallNoArgs(report_progress_.ptr()));
}

}  // namespace mrfast
