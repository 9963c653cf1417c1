// Implements the VM's CPythonRuntime with this process's interpreter. All methods require the GIL.
#pragma once

#include "bindings/value_converter.h"
#include "vm/cpython_runtime.h"

namespace mrfast {

class PythonRuntime final : public vm::CPythonRuntime {
 public:
  // `hooks` has the methods check_guards(), add_to_counter(name, amount), report_progress() and
  // update_tier(). The copies of the constants may use up to `memory_limit` bytes.
  PythonRuntime(py::object hooks, size_t memory_limit)
      : hooks_(std::move(hooks)),
        report_progress_(hooks_.attr("report_progress")),
        constant_arena_(memory_limit) {}

  // Returns a frozen copy of `object`, valid for the lifetime of this runtime. Throws
  // InexactConversion or ArenaFull.
  Value import_constant(py::handle object) { return constants_.to_value(object.ptr()); }
  bool has_side_effects() const { return constants_.has_side_effects(); }
  size_t snapshot_item_count() const { return snapshots_.size(); }
  const IdentityMap& constant_identity_map() const { return constants_.identity_map(); }
  const TypeRegistry& types() const { return types_; }
  // Returns a converter for one call. Its Object values are valid until release_objects().
  ValueConverter make_converter(Arena& arena) { return {types_, arena, results_, constants_}; }

  Value call_function(Value function, std::span<const Value> arguments, Value keywords,
                      Arena& arena) override;
  bool matches_exception(Value classes) override;
  Value call_at_link_time(const char* module, const char* function,
                          std::span<const Value> arguments) override;
  Value to_list(Value iterable, Arena& arena) override;
  Value unpickle_value(Value opaque, Arena& arena) override;
  Value pickle_value(Value value, Arena& arena) override;
  void release_objects(std::span<const Value> live) override;
  bool check_guards() override;
  void add_to_counter(std::string_view name, int64_t amount) override;
  void report_progress() override;
  uint64_t update_tier() override;

 private:
  template <class Work>
  Value run_with_converter(Arena& arena, Work work);
  Value fetch_exception();

  py::object hooks_;
  py::object report_progress_;
  TypeRegistry types_;
  Arena constant_arena_;
  std::vector<OwnedRef> constant_objects_;
  Snapshots snapshots_;
  ValueConverter constants_{types_, constant_arena_, constant_objects_, snapshots_};
  std::vector<OwnedRef> results_;
  std::vector<OwnedRef> arguments_;
  std::unordered_map<const char*, OwnedRef> names_;  // method and keyword names, by address
  OwnedRef exception_;
  size_t exported_item_count_ = 0;  // the items exported since the last release_objects()
};

}  // namespace mrfast
