// Binds the VM, whose programs mrfast.compiler generates.

#include "vm/vm.h"

#include <pybind11/stl.h>

#include "bindings/python_runtime.h"
#include "bindings/state_store.h"

namespace mrfast {
namespace {

// Approximate nanoseconds to check one guard in Python, and one container item in C++.
constexpr size_t kGuardCost = 80;
constexpr size_t kItemCost = 3;

using InstructionFields = std::tuple<size_t, size_t, std::vector<size_t>, int, bool, int, int>;

class BoundVm {
 public:
  // Register `variable_count` holds the Missing value; `constants` occupy the following registers.
  BoundVm(const std::vector<InstructionFields>& code, size_t variable_count,
          const py::list& constants, const py::object& hooks, size_t guard_count,
          bool fallback_may_mutate, size_t memory_limit, const std::vector<size_t>& vectorized_path,
          const py::object& persistent_state)
      : runtime_(hooks, memory_limit),
        state_store_(persistent_state, runtime_),
        program_(parse_instructions(code), variable_count, import_constants(constants), runtime_),
        vm_(program_, runtime_,
            {memory_limit,
             static_cast<int64_t>((kGuardCost * guard_count) +
                                  (kItemCost * runtime_.snapshot_item_count())),
             vectorized_path, fallback_may_mutate || runtime_.has_side_effects(),
             persistent_state.is_none() ? nullptr : &state_store_}) {}

  void store_state() { vm_.store_state(); }

  py::capsule get_capsule() {
    return py::capsule(static_cast<vm::CompiledFunction*>(&vm_), "CompiledFunction");
  }

  py::tuple get_record_counts() const {
    const vm::Vm::RecordCounts counts = vm_.get_record_counts();
    return py::make_tuple(counts.native, counts.with_cpython_calls, counts.fallback);
  }

  uint64_t get_lane_record_count() const { return vm_.get_record_counts().vectorized; }

  uint64_t get_machine_code_record_count() const { return vm_.get_record_counts().machine_code; }
  uint64_t get_dispatch_count() const { return vm_.dispatch_count(); }
  py::bytes get_column_signature() const { return {vm_.column_signature()}; }
  void start_profiling() { vm_.get_jit_tier(); }
  std::map<int32_t, uint64_t> get_restart_counts() { return vm_.get_jit_tier().restart_counts(); }

  bool install_code(std::string_view image, bool reads_columns) {
    return vm_.get_jit_tier().install_code(image, reads_columns ? vm_.column_signature() : "");
  }

  py::list get_constants() const {
    py::list constants;
    for (const Value& constant : program_.constants()) {
      constants.append(
          py::make_tuple(vm::get_type_bit(constant), constant.header(), constant.as_int()));
    }
    return constants;
  }

  py::list get_profile() {
    const vm::Profiler& profiler = vm_.get_jit_tier().profiler();
    py::list entries;
    for (size_t index = 0; index < profiler.entries().size(); ++index) {
      const vm::Profiler::Entry& entry = profiler.entries()[index];
      if (entry.samples.empty()) continue;
      py::list samples;
      for (const std::string& sample : entry.samples) samples.append(py::bytes(sample));
      entries.append(
          py::make_tuple(index, samples, entry.is_truncated, profiler.estimate_frequency(entry)));
    }
    return entries;
  }

 private:
  static std::vector<vm::InstructionSpec> parse_instructions(
      const std::vector<InstructionFields>& code) {
    std::vector<vm::InstructionSpec> instructions;
    instructions.reserve(code.size());
    for (const auto& [builtin, out, operands, target, jump_when, slow_path, exception_handler] :
         code) {
      instructions.push_back(
          {builtin, out, operands, target, jump_when, slow_path, exception_handler});
    }
    return instructions;
  }

  std::vector<Value> import_constants(const py::list& constants) {
    std::vector<Value> values{vm::make_missing()};
    try {
      for (const py::handle constant : constants)
        values.push_back(runtime_.import_constant(constant));
    } catch (const InexactConversion&) {
      throw std::overflow_error("a container that the function reads is nested more than " +
                                std::to_string(kMaxNesting) + " levels deep");
    } catch (const ArenaFull&) {
      throw std::overflow_error(
          "a copy of the containers that the function reads would not fit in the task's memory");
    }
    return values;
  }

  PythonRuntime runtime_;
  PythonStateStore state_store_;
  vm::Program program_;
  vm::Vm vm_;
};

py::list list_builtins() {
  py::list entries;
  for (const vm::Builtin& builtin : vm::BuiltinTable::get_entries()) {
    entries.append(py::make_tuple(builtin.name, builtin.parameters,
                                  builtin.branch_handler != nullptr, builtin.rank, builtin.effects,
                                  builtin.first_output, builtin.float_function != nullptr,
                                  builtin.result_tags));
  }
  return entries;
}

py::dict list_exceptions() {
  using enum vm::Failure;
  py::dict numbers;
  for (const auto& [name, failure] : {std::pair{"ValueError", ValueError},
                                      {"IndexError", IndexError},
                                      {"KeyError", KeyError},
                                      {"TypeError", TypeError},
                                      {"AttributeError", AttributeError},
                                      {"ZeroDivisionError", ZeroDivisionError},
                                      {"StopIteration", StopIteration},
                                      {"JSONDecodeError", JsonDecodeError}}) {
    numbers[name] = static_cast<int>(failure);
  }
  return numbers;
}

}  // namespace

void bind_vm(py::module_& module) {
  module.def("list_builtins", list_builtins);
  module.def("list_exceptions", list_exceptions);
  module.def("get_jit_layout", vm::get_layout);
  module.attr("ASCII_TYPE_BIT") = vm::kAsciiTypeBit;
  module.attr("NO_RESULT") = vm::kNoResult;
  py::dict effects;
  for (const auto& [name, effect] : vm::kEffectNames) effects[name] = int{effect};
  module.attr("EFFECTS") = effects;
  py::class_<BoundVm>(module, "Vm")
      .def(py::init<const std::vector<InstructionFields>&, size_t, const py::list&,
                    const py::object&, size_t, bool, size_t, const std::vector<size_t>&,
                    const py::object&>())
      .def("store_state", &BoundVm::store_state)
      .def("start_profiling", &BoundVm::start_profiling)
      .def("get_profile", &BoundVm::get_profile)
      .def("get_constants", &BoundVm::get_constants)
      .def("get_restart_counts", &BoundVm::get_restart_counts)
      .def("install_code", &BoundVm::install_code)
      .def_property_readonly("dispatch_count", &BoundVm::get_dispatch_count)
      .def_property_readonly("column_signature", &BoundVm::get_column_signature)
      .def_property_readonly("machine_code_record_count", &BoundVm::get_machine_code_record_count)
      .def_property_readonly("capsule", &BoundVm::get_capsule)
      .def_property_readonly("lane_record_count", &BoundVm::get_lane_record_count)
      .def_property_readonly("record_counts", &BoundVm::get_record_counts);
}

}  // namespace mrfast
