#include "bindings/objects.h"

#include <datetime.h>

#include <chrono>
#include <cmath>
#include <string>

#include "base/error.h"
#include "base/limits.h"
#include "bindings/unpickle_count.h"
#include "text/datetime/dates.h"
#include "value/decimal.h"
#include "value/wide_int.h"

namespace mrfast {
namespace {

namespace chrono = std::chrono;

OwnedRef import_attribute(const char* module, const char* name) {
  return steal_reference(
      PyObject_GetAttrString(steal_reference(PyImport_ImportModule(module)).get(), name));
}

OwnedRef decode_path(const std::string& path) {
  return steal_reference(PyUnicode_DecodeFSDefaultAndSize(path.data(), std::ssize(path)));
}

void set_error(const char* name, const std::string& message) {
  PyErr_SetObject(import_attribute("mrfast.errors", name).get(), decode_path(message).get());
}

void import_datetime() {
  if (PyDateTimeAPI != nullptr) return;
  PyDateTime_IMPORT;
  if (PyDateTimeAPI == nullptr) throw PythonError();
}

PyObject* make_str(Value value) {
  const auto size = static_cast<Py_ssize_t>(value.size());
  // CPython caches single-character strings and compares them by address.
  if (!value.is_ascii() || size <= 1)
    return PyUnicode_DecodeUTF8(value.data(), size, "surrogatepass");
  PyObject* text = PyUnicode_New(size, 127);
  if (text != nullptr) std::memcpy(PyUnicode_1BYTE_DATA(text), value.data(), size);
  return text;
}

PyObject* make_duration(int64_t microseconds) {
  import_datetime();
  return PyDelta_FromDSU(microseconds / kMicrosPerDay,
                         microseconds % kMicrosPerDay / kMicrosPerSecond,
                         microseconds % kMicrosPerSecond);
}

PyObject* make_datetime(Value value) {
  import_datetime();
  const chrono::microseconds since_epoch =
      value.is(Tag::Date) ? chrono::days(value.as_int()) : chrono::microseconds(value.as_int());
  const auto days = chrono::floor<chrono::days>(since_epoch);
  const chrono::year_month_day date{chrono::sys_days(days)};
  const int year = static_cast<int>(date.year());
  const auto month = static_cast<int>(static_cast<unsigned>(date.month()));
  const auto day = static_cast<int>(static_cast<unsigned>(date.day()));
  if (value.is(Tag::Date)) return PyDate_FromDate(year, month, day);
  const chrono::hh_mm_ss time(since_epoch - days);
  const OwnedRef zone =
      value.is(Tag::Zoned)
          ? steal_reference(PyTimeZone_FromOffset(
                steal_reference(make_duration(get_utc_offset(value) * kMicrosPerSecond)).get()))
          : OwnedRef(Py_NewRef(Py_None));
  return PyDateTimeAPI->DateTime_FromDateAndTime(
      year, month, day, time.hours().count(), time.minutes().count(), time.seconds().count(),
      time.subseconds().count(), zone.get(), PyDateTimeAPI->DateTimeType);
}

PyObject* make_sequence(Value value) {
  const auto items = value.items();
  const auto size = std::ssize(items);
  OwnedRef sequence = steal_reference(value.is(Tag::Tuple) ? PyTuple_New(size) : PyList_New(size));
  PyObject** to = PySequence_Fast_ITEMS(sequence.get());
  bool is_acyclic = value.is(Tag::Tuple);
  for (const Value& item : items) {
    PyObject* object = *to++ = to_python(item);
    is_acyclic = is_acyclic && (is_primitive(item.tag()) ||
                                (item.is(Tag::Tuple) && !PyObject_GC_IsTracked(object)));
  }
  // A tuple of untracked items cannot be in a cycle. The garbage collector would untrack it too,
  // but only after traversing it.
  if (is_acyclic && size > 0) PyObject_GC_UnTrack(sequence.get());
  return sequence.release();
}

PyObject* make_dict(const Dict& from) {
  OwnedRef dict = steal_reference(PyDict_New());
  for (const Pair& entry : from.pairs()) {
    const OwnedRef key(to_python(entry.key));
    const OwnedRef value(to_python(entry.value));
    if (PyDict_SetItem(dict.get(), key.get(), value.get()) != 0) throw PythonError();
  }
  return dict.release();
}

PyObject* get_decimal_type() {
  // A static initializer could deadlock, since an import can release the GIL.
  static PyObject* type = nullptr;
  if (type == nullptr) type = import_attribute("decimal", "Decimal").release();
  return type;
}

PyObject* make_decimal(Decimal number) {
  std::array<char, Decimal::kMaxChars> text{};
  const char* end = number.write_fixed_point(text.data());
  const OwnedRef str = steal_reference(PyUnicode_FromStringAndSize(text.data(), end - text.data()));
  return PyObject_CallOneArg(get_decimal_type(), str.get());
}

PyObject* unpickle_value(Value value) {
  ++get_unpickle_count();
  static PyObject* const unpickle_object = import_opaque_callback("unpickle_object").release();
  static PyObject* const loads = import_attribute("pickle", "loads").release();
  // Only a pickle with a suffix after its STOP opcode needs the Python function.
  PyObject* const load = value.text().ends_with('.') ? loads : unpickle_object;
  return PyObject_CallOneArg(load, OwnedRef(to_python(Value::make_bytes(value.text()))).get());
}

PyObject* make_object(Value value) {
  switch (value.tag()) {
    case Tag::None:
      return Py_NewRef(Py_None);
    case Tag::Bool:
      return PyBool_FromLong(value.as_int());
    case Tag::Int:
      return PyLong_FromLongLong(value.as_int());
    case Tag::Float:
      return PyFloat_FromDouble(value.as_float());
    case Tag::Str:
      return make_str(value);
    case Tag::Bytes:
      return PyBytes_FromStringAndSize(value.data(), static_cast<Py_ssize_t>(value.size()));
    case Tag::Date:
    case Tag::DateTime:
    case Tag::Zoned:
      return make_datetime(value);
    case Tag::Duration:
      return make_duration(value.as_int());
    case Tag::Tuple:
    case Tag::List:
      return make_sequence(value);
    case Tag::Dict:
      return make_dict(*value.as<Dict>());
    case Tag::Decimal:
      return make_decimal(Decimal::from_value(value));
    case Tag::WideInt:
      return PyLong_FromString(std::string(value.text()).c_str(), nullptr, 10);
    case Tag::Opaque:
      return unpickle_value(value);
    default:
      throw std::logic_error("to_python() received a VM-only value with tag " +
                             std::to_string(static_cast<int>(value.tag())));
  }
}

std::string_view copy_string(const char* data, size_t size, Arena& arena) {
  if (size > kMaxPairBytes) throw RecordError(kPairTooLarge);
  return arena.copy_string({data, size});
}

std::string_view copy_bytes(PyObject* bytes, Arena& arena) {
  return copy_string(PyBytes_AS_STRING(bytes), PyBytes_GET_SIZE(bytes), arena);
}

Value copy_str(PyObject* text, Arena& arena) {
  if (PyUnicode_IS_COMPACT_ASCII(text)) {
    const auto* data = static_cast<const char*>(PyUnicode_DATA(text));
    return Value::make_str(copy_string(data, PyUnicode_GET_LENGTH(text), arena), true);
  }
  const OwnedRef bytes = steal_reference(PyUnicode_AsEncodedString(text, "utf-8", "surrogatepass"));
  return Value::make_str(copy_bytes(bytes.get(), arena), false);
}

void require_unchanged(bool unchanged) {
  if (!unchanged)
    throw RecordError("a yielded list or dict changed size while its items were being pickled");
}

// Pickling an item runs Python code, which could resize the container, so copy_sequence() and
// copy_dict() check its size.
Value copy_sequence(PyObject* sequence, Arena& arena, int depth) {
  const Py_ssize_t size = PySequence_Fast_GET_SIZE(sequence);
  List* list = PyList_CheckExact(sequence) ? arena.allocate_list(size) : nullptr;
  Value* items = list != nullptr ? list->items : arena.allocate<Value>(size);
  for (Py_ssize_t index = 0; index < size; ++index) {
    require_unchanged(PySequence_Fast_GET_SIZE(sequence) == size);
    items[index] = from_python(PySequence_Fast_GET_ITEM(sequence, index), arena, depth + 1);
  }
  return list != nullptr ? Value::make_container(list) : Value::make_tuple(items, size);
}

Value copy_dict(PyObject* from, Arena& arena, int depth) {
  Dict* dict = arena.allocate_dict(PyDict_GET_SIZE(from));
  PyObject* key = nullptr;
  PyObject* value = nullptr;
  Py_ssize_t position = 0;
  for (Pair& entry : std::span(dict->entries, dict->size)) {
    require_unchanged(PyDict_Next(from, &position, &key, &value) != 0);
    entry.key = from_python(key, arena, depth + 1);
    entry.value = from_python(value, arena, depth + 1);
  }
  return Value::make_container(dict);
}

chrono::days to_days_since_epoch(PyObject* date) {
  const chrono::year_month_day day = chrono::year(PyDateTime_GET_YEAR(date)) /
                                     PyDateTime_GET_MONTH(date) / PyDateTime_GET_DAY(date);
  return chrono::sys_days(day).time_since_epoch();
}

}  // namespace

std::optional<Value> datetime_from_python(PyObject* object) {
  import_datetime();
  if (PyDate_CheckExact(object))
    return Value::make_scalar(Tag::Date, to_days_since_epoch(object).count());
  if (PyDateTime_CheckExact(object) && PyDateTime_DATE_GET_TZINFO(object) == Py_None &&
      PyDateTime_DATE_GET_FOLD(object) == 0) {
    const chrono::microseconds since_epoch =
        to_days_since_epoch(object) + chrono::hours(PyDateTime_DATE_GET_HOUR(object)) +
        chrono::minutes(PyDateTime_DATE_GET_MINUTE(object)) +
        chrono::seconds(PyDateTime_DATE_GET_SECOND(object)) +
        chrono::microseconds(PyDateTime_DATE_GET_MICROSECOND(object));
    return Value::make_scalar(Tag::DateTime, since_epoch.count());
  }
  return std::nullopt;
}

std::optional<Value> duration_from_python(PyObject* object) {
  import_datetime();
  if (!PyDelta_CheckExact(object)) return std::nullopt;
  return to_duration_value((__int128_t{PyDateTime_DELTA_GET_DAYS(object)} * kMicrosPerDay) +
                           (PyDateTime_DELTA_GET_SECONDS(object) * kMicrosPerSecond) +
                           PyDateTime_DELTA_GET_MICROSECONDS(object));
}

std::optional<Value> decimal_from_python(PyObject* object) {
  // Compares the type name first, so that other types do not trigger an import of `decimal`.
  PyTypeObject* type = Py_TYPE(object);
  if (std::string_view(type->tp_name) != "decimal.Decimal" ||
      reinterpret_cast<PyObject*>(type) != get_decimal_type()) {
    return std::nullopt;
  }
  const auto number = Decimal::parse(PyUnicode_AsUTF8(steal_reference(PyObject_Str(object)).get()));
  return number ? std::optional(number->to_value()) : std::nullopt;
}

namespace {

Value copy_other_object(PyObject* object, Arena& arena) {
  if (const auto number = decimal_from_python(object)) return *number;
  if (const auto time_point = datetime_from_python(object)) return *time_point;
  static PyObject* const pickle_object = import_opaque_callback("pickle_object").release();
  const std::string_view pickle =
      copy_bytes(steal_reference(PyObject_CallOneArg(pickle_object, object)).get(), arena);
  return Value::make_pointer(Tag::Opaque, pickle.data(), pickle.size());
}

Value copy_large_int(PyObject* number, Arena& arena) {
  // str() of a much larger int is slow or raises ValueError.
  constexpr double kWideIntBound = 1e39;
  const double approximation = PyLong_AsDouble(number);
  if (PyErr_Occurred() != nullptr) {
    PyErr_Clear();
  } else if (std::abs(approximation) < kWideIntBound) {
    const OwnedRef text = steal_reference(PyObject_Str(number));
    const std::string_view digits = arena.copy_string(PyUnicode_AsUTF8(text.get()));
    if (const auto wide = parse_wide_int(digits)) return *wide;
  }
  return copy_other_object(number, arena);
}

}  // namespace

OwnedRef import_opaque_callback(const char* name) {
  return import_attribute("mrfast._native.callbacks.opaque", name);
}

PyObject* to_python(Value value) { return steal_reference(make_object(value)).release(); }

Value from_python(PyObject* object, Arena& arena, int depth) {
  const PyTypeObject* type = Py_TYPE(object);
  if (type == &PyUnicode_Type) return copy_str(object, arena);
  if (type == &PyLong_Type) {
    int overflow = 0;
    const int64_t number = PyLong_AsLongLongAndOverflow(object, &overflow);
    return overflow == 0 ? Value::make_int(number) : copy_large_int(object, arena);
  }
  if (type == &PyFloat_Type) return Value::make_float(PyFloat_AS_DOUBLE(object));
  if (type == &PyTuple_Type || type == &PyList_Type || type == &PyDict_Type) {
    if (depth >= kMaxNesting) throw RecordError(std::string("a key or value ") + kNestingTooDeep);
    return type == &PyDict_Type ? copy_dict(object, arena, depth)
                                : copy_sequence(object, arena, depth);
  }
  if (object == Py_None) return Value::make_none();
  if (type == &PyBool_Type) return Value::make_bool(object == Py_True);
  if (type == &PyBytes_Type) return Value::make_bytes(copy_bytes(object, arena));
  return copy_other_object(object, arena);
}

void set_python_error() {
  try {
    throw;
  } catch (const PythonError&) {
    return;
  } catch (const RecordError& error) {
    set_error("RecordError", error.what());
  } catch (const CorruptDataError& error) {
    set_error("CorruptDataError", error.what());
  } catch (const FileError& error) {
    const OwnedRef path = decode_path(error.path());
    errno = error.code().value();
    PyErr_SetFromErrnoWithFilenameObject(PyExc_OSError, path.get());
  } catch (const std::bad_alloc&) {
    PyErr_NoMemory();
  } catch (const std::exception& error) {
    PyErr_SetString(PyExc_RuntimeError, error.what());
  }
}

}  // namespace mrfast
