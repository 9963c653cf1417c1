// Exports C++ enums to Python as enum.IntEnum classes.
//
// Creating a class takes 0.15 to 0.4 ms and a job uses few of the classes, so the module's
// __getattr__ creates each class on first access. A binding can convert an enum only after that
// access.

#include <pybind11/gil_safe_call_once.h>
#include <pybind11/native_enum.h>

#include <algorithm>
#include <array>

#include "bindings/module.h"
#include "formats/arrow/arrow_source.h"
#include "formats/hadoop/sequence_file.h"
#include "formats/table/column_splitter.h"
#include "frontends/mrjob/protocol_io.h"
#include "frontends/sort/keyed_lines.h"
#include "io/span_source.h"
#include "pipeline/aggregate_spec.h"
#include "text/unicode.h"
#include "vm/objects/containers.h"

namespace mrfast {
namespace {

// Returns the Python class of `Enum`, which the first call creates.
template <class Enum>
py::object get_enum_class(const char* name,
                          std::initializer_list<std::pair<const char*, Enum>> members) {
  static constinit py::gil_safe_call_once_and_store<py::object> storage;
  const auto create_class = [&]() -> py::object {
    // native_enum looks `name` up in its scope, which on the real module would recurse.
    const auto scope = py::reinterpret_steal<py::object>(
        steal_reference(PyModule_New("mrfast._native._core")).release());
    py::native_enum<Enum> builder(scope, name, "enum.IntEnum");
    for (const auto& [member_name, value] : members) builder.value(member_name, value);
    builder.finalize();
    return scope.attr(name);
  };
  return storage.call_once_and_store_result(create_class).get_stored();
}

py::object get_tag_class(const char* name) {
  using enum Tag;
  return get_enum_class<Tag>(name, {{"NONE", None},
                                    {"BOOL", Bool},
                                    {"INT", Int},
                                    {"FLOAT", Float},
                                    {"STR", Str},
                                    {"BYTES", Bytes},
                                    {"DATE", Date},
                                    {"DATETIME", DateTime},
                                    {"TUPLE", Tuple},
                                    {"LIST", List},
                                    {"DICT", Dict},
                                    {"COUNTER", Counter},
                                    {"DEFAULTDICT", DefaultDict},
                                    {"SET", Set},
                                    {"FROZENSET", FrozenSet},
                                    {"ZONED", Zoned},
                                    {"DURATION", Duration},
                                    {"DECIMAL", Decimal},
                                    {"WIDE_INT", WideInt},
                                    {"OPAQUE", Opaque},
                                    {"OBJECT", Object},
                                    {"RANGE", Range},
                                    {"UTC_TIME", UtcTime},
                                    {"ITERATOR", Iterator},
                                    {"VALUES", Values},
                                    {"MATCH", Match},
                                    {"MISSING", Missing},
                                    {"FAILURE", Failure}});
}

py::object get_aggregate_operation_class(const char* name) {
  using enum AggregateSpec::Operation;
  return get_enum_class<AggregateSpec::Operation>(name, {{"ADD", Add},
                                                         {"MIN", Min},
                                                         {"MAX", Max},
                                                         {"ADD_INTS", AddInts},
                                                         {"SELECT_LE", SelectLe},
                                                         {"SELECT_GE", SelectGe},
                                                         {"SELECT_NOT_LT", SelectNotLt},
                                                         {"SELECT_NOT_GT", SelectNotGt},
                                                         {"SELECT_NOT_LE", SelectNotLe},
                                                         {"SELECT_NOT_GE", SelectNotGe}});
}

py::object get_set_order_class(const char* name) {
  using enum vm::SetOrder;
  return get_enum_class<vm::SetOrder>(name, {{"INSERTION_ORDER", kInsertionOrder},
                                             {"ITERATION_ORDER", kIterationOrder},
                                             {"UNKNOWN_ORDER", kUnknownOrder},
                                             {"EXTENDS_PYTHON_SET", kExtendsPythonSet}});
}

py::object get_default_factory_class(const char* name) {
  using enum vm::DefaultFactory;
  return get_enum_class<vm::DefaultFactory>(name, {{"INT", kIntFactory},
                                                   {"FLOAT", kFloatFactory},
                                                   {"STR", kStrFactory},
                                                   {"LIST", kListFactory},
                                                   {"SET", kSetFactory},
                                                   {"DICT", kDictFactory},
                                                   {"COUNTER", kCounterFactory}});
}

py::object get_character_property_class(const char* name) {
  using enum unicode::Property;
  return get_enum_class<unicode::Property>(name, {{"ALPHA", kAlpha},
                                                  {"ALNUM", kAlnum},
                                                  {"DECIMAL", kDecimal},
                                                  {"DIGIT", kDigit},
                                                  {"NUMERIC", kNumeric},
                                                  {"SPACE", kSpace},
                                                  {"PRINTABLE", kPrintable},
                                                  {"LOWER", kLower},
                                                  {"UPPER", kUpper},
                                                  {"TITLE", kTitle},
                                                  {"CASE_IGNORABLE", kCaseIgnorable}});
}

py::object get_case_mapping_class(const char* name) {
  using enum unicode::Case;
  return get_enum_class<unicode::Case>(
      name, {{"LOWER", Lower}, {"UPPER", Upper}, {"TITLE", Title}, {"FOLD", Fold}});
}

py::object get_record_mode_class(const char* name) {
  using enum RecordMode;
  return get_enum_class<RecordMode>(name,
                                    {{"TEXT", Text}, {"BYTES", Bytes}, {"RAW_KEYS", RawKeys}});
}

py::object get_row_shape_class(const char* name) {
  using enum RowShape;
  return get_enum_class<RowShape>(
      name, {{"ABSENT", Absent}, {"SINGLE", Single}, {"TUPLE", Tuple}, {"DICT", Dict}});
}

py::object get_type_id_class(const char* name) {
  using enum TypeId;
  return get_enum_class<TypeId>(name, {{"NONE", None},
                                       {"BOOL", Bool},
                                       {"INT", Int},
                                       {"FLOAT", Float},
                                       {"STR", Str},
                                       {"BYTES", Bytes},
                                       {"DATE", Date},
                                       {"DATETIME", DateTime},
                                       {"TUPLE", Tuple},
                                       {"LIST", List},
                                       {"DICT", Dict},
                                       {"DECIMAL", Decimal},
                                       {"ZONED", Zoned},
                                       {"DURATION", Duration},
                                       {"MAP", Map},
                                       {"JSON", Json}});
}

py::object get_column_mapping_class(const char* name) {
  using enum ColumnMapping;
  return get_enum_class<ColumnMapping>(
      name, {{"DROPPED", Dropped}, {"SINGLE", Single}, {"FLATTENED", Flattened}});
}

py::object get_writable_class(const char* name) {
  using enum Writable;
  return get_enum_class<Writable>(name, {{"NULL", Null},
                                         {"BOOLEAN", Boolean},
                                         {"BYTE", Byte},
                                         {"SHORT", Short},
                                         {"INT", Int},
                                         {"LONG", Long},
                                         {"VINT", VInt},
                                         {"VLONG", VLong},
                                         {"FLOAT", Float},
                                         {"DOUBLE", Double},
                                         {"TEXT", Text},
                                         {"BYTES", Bytes}});
}

py::object get_writable_form_class(const char* name) {
  using enum WritableForm;
  return get_enum_class<WritableForm>(
      name, {{"PYTHON", Python}, {"STREAMING", Streaming}, {"JAVA_TEXT", JavaText}});
}

py::object get_field_order_class(const char* name) {
  using enum FieldOrder;
  return get_enum_class<FieldOrder>(
      name, {{"BYTES", Bytes}, {"FOLDED", Folded}, {"DECIMAL", Decimal}, {"GENERAL", General}});
}

py::object get_tie_break_class(const char* name) {
  using enum TieBreak;
  return get_enum_class<TieBreak>(
      name, {{"INPUT_ORDER", InputOrder}, {"LINE", Line}, {"REVERSED_LINE", ReversedLine}});
}

py::object get_protocol_format_class(const char* name) {
  using enum ProtocolFormat;
  return get_enum_class<ProtocolFormat>(
      name, {{"JSON", Json}, {"TEXT", Text}, {"BYTES", Bytes}, {"REPR", Repr}, {"PICKLE", Pickle}});
}

py::object get_output_mode_class(const char* name) {
  using enum OutputMode;
  return get_enum_class<OutputMode>(name,
                                    {{"LINES", Lines}, {"PAIRS", Pairs}, {"SHUFFLE", Shuffle}});
}

struct ExportedEnum {
  std::string_view name;
  py::object (*get_class)(const char* name);
};

constexpr auto kExportedEnums = std::to_array<ExportedEnum>({
    {"Tag", get_tag_class},
    {"AggregateOperation", get_aggregate_operation_class},
    {"SetOrder", get_set_order_class},
    {"DefaultFactory", get_default_factory_class},
    {"CharacterProperty", get_character_property_class},
    {"CaseMapping", get_case_mapping_class},
    {"RecordMode", get_record_mode_class},
    {"RowShape", get_row_shape_class},
    {"TypeId", get_type_id_class},
    {"ColumnMapping", get_column_mapping_class},
    {"Writable", get_writable_class},
    {"WritableForm", get_writable_form_class},
    {"FieldOrder", get_field_order_class},
    {"TieBreak", get_tie_break_class},
    {"ProtocolFormat", get_protocol_format_class},
    {"OutputMode", get_output_mode_class},
});

// Uses the C API, because every `from ... import` probes for __path__ and a C++ exception is slow.
PyObject* get_module_attribute(PyObject* module, PyObject* name) {
  const char* text = PyUnicode_AsUTF8(name);
  if (text == nullptr) return nullptr;
  const auto* match = std::ranges::find(kExportedEnums, text, &ExportedEnum::name);
  if (match == kExportedEnums.end()) {
    return PyErr_Format(PyExc_AttributeError, "module 'mrfast._native._core' has no attribute %R",
                        name);
  }
  try {
    py::object enum_class = call_python([&] { return match->get_class(text); });
    return PyObject_SetAttr(module, name, enum_class.ptr()) == 0 ? enum_class.release().ptr()
                                                                 : nullptr;
  } catch (...) {
    set_python_error();
    return nullptr;
  }
}

}  // namespace

void bind_enums(py::module_& module) {
  static std::array<PyMethodDef, 2> functions{
      {{"__getattr__", get_module_attribute, METH_O, nullptr}, {}}};
  if (PyModule_AddFunctions(module.ptr(), functions.data()) != 0) throw py::error_already_set();
}

}  // namespace mrfast
