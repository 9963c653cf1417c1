// Converts Python objects to the VM's Values and back. Unlike the conversions of objects.h, these
// preserve sets, Counters and container identity, and reference other objects without copying.
#pragma once

#include <unordered_map>
#include <vector>

#include "bindings/module.h"

namespace mrfast {

// Thrown for a value that cannot be converted exactly. The current record falls back to CPython.
class InexactConversion : public std::exception {};

// Caches the type information of mrfast/compiler/library.py.
class TypeRegistry {
 public:
  TypeRegistry();

  // Whether `object` is immutable and its operations are pure.
  bool is_trusted(PyObject* object);

  // Returns an empty dict, set, Counter or defaultdict of the same type as `table`. Throws
  // InexactConversion.
  OwnedRef make_empty_like(Value table) const;

  py::object counter;
  py::object default_dict;
  py::tuple factories;  // indexed by vm::DefaultFactory

 private:
  py::object is_trusted_;
  const PyTypeObject* last_trusted_type_ = nullptr;
  std::unordered_map<PyTypeObject*, std::pair<py::object, bool>> trust_cache_;
};

// Maps containers between their Python object and their Value, in both directions.
struct IdentityMap {
  std::unordered_map<PyObject*, Value> values;
  std::unordered_map<const void*, PyObject*> objects;
};

// Records the items of constant containers, to detect later mutation.
class Snapshots {
 public:
  void add_container(PyObject* container);
  bool are_unchanged() const;
  size_t size() const { return items_.size(); }

 private:
  // Each container, followed by its items. The strong references prevent address reuse.
  std::vector<OwnedRef> items_;
  std::vector<size_t> ends_;
};

// Converts the values of one CPython call, or all constants of a program. `references` receives the
// strong references that the resulting Values depend on.
class ValueConverter {
 public:
  // Creates a converter for one call. Containers in `constants` convert to their original objects,
  // and results are allocated in `arena`.
  ValueConverter(TypeRegistry& types, Arena& arena, std::vector<OwnedRef>& references,
                 const ValueConverter& constants)
      : types_(&types),
        arena_(&arena),
        references_(&references),
        constants_(&constants.identity_map_) {}

  // Creates a converter for constants, which are frozen.
  ValueConverter(TypeRegistry& types, Arena& arena, std::vector<OwnedRef>& references,
                 Snapshots& snapshots)
      : types_(&types),
        arena_(&arena),
        references_(&references),
        constants_(&identity_map_),
        snapshots_(&snapshots) {}

  Value to_value(PyObject* object, int depth = 0);
  OwnedRef to_object(Value value, int depth = 0);

  const IdentityMap& identity_map() const { return identity_map_; }

  // Makes to_object() add the items that it creates to `total`, and throw InexactConversion when
  // they exceed the record's budget.
  void set_item_counter(size_t& total) { exported_item_count_ = &total; }

  // False if the call inserted into a defaultdict argument, which even a pure lookup does.
  bool are_arguments_unchanged() const;

  // Whether reading the items of these constants can have side effects.
  bool has_side_effects() const { return untrusted_count_ > 0; }

 private:
  void count_items(size_t items);
  Value retain_object(PyObject* object, int depth);
  Value import_container(PyObject* object, Tag tag, int depth);
  void fill_dict(Dict& dict, PyObject* object, int depth);
  OwnedRef export_sequence(Value value, int depth);
  OwnedRef export_hash_table(Value value, int depth);
  Tag get_container_tag(PyObject* object) const;

  TypeRegistry* types_;
  Arena* arena_;
  std::vector<OwnedRef>* references_;
  IdentityMap identity_map_;
  std::vector<OwnedRef> exported_;
  const IdentityMap* constants_;
  Snapshots* snapshots_ = nullptr;
  size_t* exported_item_count_ = nullptr;
  size_t untrusted_count_ = 0;  // objects, defaultdicts and NaNs in the constants
};

}  // namespace mrfast
