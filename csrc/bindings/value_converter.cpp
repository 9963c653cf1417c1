#include "bindings/value_converter.h"

#include "base/limits.h"
#include "text/datetime/dates.h"
#include "vm/objects/compare.h"

namespace mrfast {
namespace {

// This many bytes are allocated in the arena for each referenced object, so that the arena's limit
// bounds the number of such objects.
constexpr size_t kBytesPerReference = 128;
// The items that a record may export to CPython, in addition to two per item that it has allocated.
constexpr size_t kBaseItemBudget = 256;
// Decoding this many bytes of text takes as long as creating one object.
constexpr size_t kTextBytesPerItem = 256;

OwnedRef new_reference(PyObject* object) { return OwnedRef(Py_NewRef(object)); }

// Calls `visit` on the items of a list or set, or the keys and values of a dict.
template <class Visit>
void visit_items(PyObject* container, Visit visit) {
  if (PyDict_Check(container)) {
    PyObject* key = nullptr;
    PyObject* value = nullptr;
    for (Py_ssize_t position = 0; PyDict_Next(container, &position, &key, &value) != 0;) {
      visit(key);
      visit(value);
    }
    return;
  }
  const OwnedRef items = steal_reference(PySequence_Fast(container, ""));
  std::for_each_n(PySequence_Fast_ITEMS(items.get()), PySequence_Fast_GET_SIZE(items.get()), visit);
}

}  // namespace

TypeRegistry::TypeRegistry() {
  const py::module_ library = py::module_::import("mrfast.compiler.library");
  counter = library.attr("Counter");
  default_dict = library.attr("defaultdict");
  factories = library.attr("FACTORIES");
  is_trusted_ = library.attr("is_trusted");
}

bool TypeRegistry::is_trusted(PyObject* object) {
  if (PyType_CheckExact(object)) {
    return !PyType_HasFeature(reinterpret_cast<PyTypeObject*>(object), Py_TPFLAGS_HEAPTYPE);
  }
  if (Py_TYPE(object) == last_trusted_type_) return true;
  auto& [type, trusted] = trust_cache_[Py_TYPE(object)];
  if (!type) {
    type = py::type::of(py::handle(object));
    trusted = steal_reference(PyObject_CallOneArg(is_trusted_.ptr(), type.ptr())).get() == Py_True;
  }
  if (trusted) last_trusted_type_ = Py_TYPE(object);
  return trusted;
}

OwnedRef TypeRegistry::make_empty_like(Value table) const {
  const uint8_t variety = table.as<Dict>()->subtype;
  if (vm::is_set(table)) {
    if (variety != vm::kInsertionOrder) throw InexactConversion();
    return steal_reference(table.is(Tag::Set) ? PySet_New(nullptr) : PyFrozenSet_New(nullptr));
  }
  if (table.is(Tag::DefaultDict)) {
    if (variety >= vm::kOtherFactory) throw InexactConversion();
    return steal_reference(
        PyObject_CallOneArg(default_dict.ptr(), PyTuple_GET_ITEM(factories.ptr(), variety)));
  }
  return steal_reference(table.is(Tag::Dict) ? PyDict_New() : PyObject_CallNoArgs(counter.ptr()));
}

void Snapshots::add_container(PyObject* container) {
  items_.push_back(new_reference(container));
  visit_items(container, [this](PyObject* item) { items_.push_back(new_reference(item)); });
  ends_.push_back(items_.size());
}

bool Snapshots::are_unchanged() const {
  size_t index = 0;
  for (const size_t end : ends_) {
    bool is_unchanged = true;
    visit_items(items_[index++].get(), [&](PyObject* item) {
      is_unchanged = is_unchanged && index < end && items_[index].get() == item;
      ++index;
    });
    if (!is_unchanged || index != end) return false;
  }
  return true;
}

Tag ValueConverter::get_container_tag(PyObject* object) const {
  auto* type = reinterpret_cast<PyObject*>(Py_TYPE(object));
  if (PyTuple_CheckExact(object)) return Tag::Tuple;
  if (PyList_CheckExact(object)) return Tag::List;
  if (PyDict_CheckExact(object)) return Tag::Dict;
  if (PySet_CheckExact(object)) return Tag::Set;
  if (PyFrozenSet_CheckExact(object)) return Tag::FrozenSet;
  if (type == types_->counter.ptr()) return Tag::Counter;
  return type == types_->default_dict.ptr() ? Tag::DefaultDict : Tag::None;
}

Value ValueConverter::retain_object(PyObject* object, int depth) {
  arena_->allocate(kBytesPerReference);
  references_->push_back(new_reference(object));
  if (snapshots_ != nullptr && depth > 0 && !types_->is_trusted(object)) ++untrusted_count_;
  return Value::make_pointer(Tag::Object, object);
}

Value ValueConverter::to_value(PyObject* object, int depth) {
  if (PyLong_CheckExact(object)) {
    int overflow = 0;
    const int64_t number = PyLong_AsLongLongAndOverflow(object, &overflow);
    return overflow == 0 ? Value::make_int(number) : retain_object(object, depth);
  }
  if (PyUnicode_CheckExact(object) || PyFloat_CheckExact(object) || PyBytes_CheckExact(object) ||
      PyBool_Check(object) || object == Py_None) {
    const Value value = from_python(object, *arena_);
    // CPython looks up a NaN by identity, so its container must not convert to the original object.
    if (depth > 0 && vm::is_nan(value)) ++untrusted_count_;
    return value;
  }
  if (const Tag tag = get_container_tag(object); tag != Tag::None) {
    if (depth >= kMaxNesting) throw InexactConversion();
    return import_container(object, tag, depth);
  }
  // Checks the type name first: the datetime C API imports a module that most jobs do not need.
  if (std::string_view(Py_TYPE(object)->tp_name).starts_with("datetime.date")) {
    if (const auto time_point = datetime_from_python(object)) return *time_point;
  }
  if (std::string_view(Py_TYPE(object)->tp_name) == "datetime.timedelta") {
    if (const auto duration = duration_from_python(object)) return *duration;
  }
  if (const auto number = decimal_from_python(object)) return *number;
  return retain_object(object, depth);
}

Value ValueConverter::import_container(PyObject* object, Tag tag, int depth) {
  const size_t size = PyObject_Size(object);
  const auto freeze_if_constant = [this](Value value) {
    return snapshots_ != nullptr ? value.as_frozen() : value;
  };
  const auto import_items = [&](Value* to) {
    visit_items(object, [&](PyObject* item) { *to++ = to_value(item, depth + 1); });
  };
  if (tag == Tag::Tuple) {
    auto* items = arena_->allocate<Value>(size);
    import_items(items);
    return freeze_if_constant(Value::make_tuple(items, size));
  }
  for (const IdentityMap* map : {constants_, &std::as_const(identity_map_)}) {
    const auto match = map->values.find(object);
    if (match == map->values.end()) continue;
    if (!map->objects.contains(match->second.data())) ++untrusted_count_;
    return match->second;
  }
  const Value value =
      freeze_if_constant(tag == Tag::List ? Value::make_container(arena_->allocate_list(size))
                                          : Value::make_pointer(tag, arena_->allocate_dict(size)));
  identity_map_.values.emplace(object, value);
  const size_t untrusted_before = untrusted_count_;
  if (tag == Tag::List) {
    import_items(value.as<List>()->items);
  } else {
    fill_dict(*value.as<Dict>(), object, depth);
  }
  if (snapshots_ != nullptr) {
    snapshots_->add_container(object);
    if (untrusted_count_ == untrusted_before) identity_map_.objects.emplace(value.data(), object);
  }
  return value;
}

void ValueConverter::fill_dict(Dict& dict, PyObject* object, int depth) {
  const bool has_values = PyDict_Check(object);
  size_t index = 0;
  visit_items(object, [&](PyObject* item) {
    const Value value = to_value(item, depth + 1);
    if (has_values && index % 2 == 1) {
      dict.entries[index / 2].value = value;
    } else {
      dict.entries[has_values ? index / 2 : index] = {value, Value::make_none()};
    }
    ++index;
  });
  if (!has_values) dict.subtype = vm::kIterationOrder;
  if (get_container_tag(object) == Tag::DefaultDict) {
    ++untrusted_count_;
    const OwnedRef factory = steal_reference(PyObject_GetAttrString(object, "default_factory"));
    PyObject** factories = PySequence_Fast_ITEMS(types_->factories.ptr());
    dict.subtype = std::find(factories, factories + vm::kOtherFactory, factory.get()) - factories;
  }
  // A lazily built index would be allocated in the arena of a single record.
  if (snapshots_ != nullptr) vm::build_index(dict, *arena_);
}

OwnedRef ValueConverter::to_object(Value value, int depth) {
  // Containers compare NaNs by identity, which a Value does not have.
  if (depth >= kMaxNesting || (depth > 0 && vm::is_nan(value))) throw InexactConversion();
  if (is_text(value)) count_items(value.size() / kTextBytesPerItem);
  if (is_primitive(value.tag()) || is_unboxed_extended_type(value.tag()))
    return OwnedRef(to_python(value));
  if (value.is(Tag::Object) || needs_deserialization(value.tag())) {
    OwnedRef object =
        value.is(Tag::Object) ? new_reference(value.as<PyObject>()) : OwnedRef(to_python(value));
    if (!types_->is_trusted(object.get())) throw InexactConversion();
    return object;
  }
  if (value.is(Tag::UtcTime)) {
    return steal_reference(
        PyObject_CallMethod(steal_reference(PyImport_ImportModule("time")).get(), "gmtime", "L",
                            static_cast<long long>(value.as_int() / kMicrosPerSecond)));
  }
  if (value.is(Tag::Range)) {
    const OwnedRef fields = to_object(Value::make_tuple(value.as<Value>(), 3));
    return steal_reference(
        PyObject_Call(reinterpret_cast<PyObject*>(&PyRange_Type), fields.get(), nullptr));
  }
  if (!is_container(value.tag())) throw InexactConversion();
  if (value.is(Tag::Tuple)) return export_sequence(value, depth);
  for (const IdentityMap* map : {constants_, &std::as_const(identity_map_)}) {
    if (const auto match = map->objects.find(value.data()); match != map->objects.end()) {
      return new_reference(match->second);
    }
  }
  OwnedRef object =
      value.is(Tag::List) ? export_sequence(value, depth) : export_hash_table(value, depth);
  identity_map_.values.emplace(object.get(), value);
  identity_map_.objects.emplace(value.data(), object.get());
  exported_.push_back(new_reference(object.get()));
  return object;
}

// CPython passes a large value in constant time, so a loop that exports many items is faster in
// CPython.
void ValueConverter::count_items(size_t items) {
  if (exported_item_count_ == nullptr || items <= 4) return;
  *exported_item_count_ += items;
  if (*exported_item_count_ > kBaseItemBudget + items + (2 * arena_->used_bytes() / sizeof(Value)))
    throw InexactConversion();
}

bool ValueConverter::are_arguments_unchanged() const {
  return std::ranges::all_of(exported_, [this](const OwnedRef& object) {
    const Value value = identity_map_.values.at(object.get());
    return !value.is(Tag::DefaultDict) || value.as<Dict>()->size == PyDict_GET_SIZE(object.get());
  });
}

OwnedRef ValueConverter::export_sequence(Value value, int depth) {
  const auto items = value.items();
  count_items(items.size());
  OwnedRef sequence = steal_reference(value.is(Tag::Tuple) ? PyTuple_New(std::ssize(items))
                                                           : PyList_New(std::ssize(items)));
  PyObject** to = PySequence_Fast_ITEMS(sequence.get());
  for (const Value& item : items) *to++ = to_object(item, depth + 1).release();
  return sequence;
}

OwnedRef ValueConverter::export_hash_table(Value value, int depth) {
  const Dict& dict = *value.as<Dict>();
  count_items(dict.size);
  OwnedRef table = types_->make_empty_like(value);
  for (const Pair& entry : dict.pairs()) {
    const OwnedRef key = to_object(entry.key, depth + 1);
    const int status = vm::is_set(value) ? PySet_Add(table.get(), key.get())
                                         : PyDict_SetItem(table.get(), key.get(),
                                                          to_object(entry.value, depth + 1).get());
    if (status != 0) throw PythonError();
  }
  return table;
}

}  // namespace mrfast
