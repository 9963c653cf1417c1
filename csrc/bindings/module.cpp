// The `_core` extension module, and its interfaces for records.

#include "bindings/module.h"

#include <array>
#include <optional>

#include "base/error.h"
#include "pipeline/groups.h"
#include "pipeline/sink.h"
#include "pipeline/source.h"
#include "text/datetime/dates.h"
#include "value/host.h"
#include "value/key_codec.h"
#include "value/text.h"
#include "value/value_codec.h"

namespace mrfast {
namespace {

class PythonHost final : public Host {
 public:
  void append_encoded(Buffer& out, Value value, Encoding encoding) override {
    if (encoding == Encoding::Text && value.is(Tag::Zoned)) return append_iso(out, value, ' ');
    const py::gil_scoped_acquire gil;  // table sinks run without the GIL
    std::optional<Arena> arena;
    // from_python() pickles an aware datetime or a timedelta.
    if (!value.is(Tag::Opaque)) value = from_python(to_py_object(value).ptr(), arena.emplace());
    // The callbacks have no static initializer, since an import can release the GIL, and other
    // threads would then block on the initializer.
    const auto index = static_cast<size_t>(encoding);
    PyObject*& callback = callbacks_.at(index);
    if (callback == nullptr) callback = import_opaque_callback(kCallbackNames.at(index)).release();
    const OwnedRef pickle(to_python(Value::make_bytes(value.text())));
    const OwnedRef bytes = steal_reference(PyObject_CallOneArg(callback, pickle.get()));
    out.append(
        {PyBytes_AS_STRING(bytes.get()), static_cast<size_t>(PyBytes_GET_SIZE(bytes.get()))});
  }

  void report_progress() override {
    call_python([] { py::module_::import("mrfast._native._loops").attr("report_progress")(); });
  }

 private:
  // The callback names, indexed by Encoding.
  static constexpr std::array kCallbackNames = {"encode_key_element", "format_text", "format_json",
                                                "encode_cell"};

  std::array<PyObject*, kCallbackNames.size()> callbacks_{};
};

// The Cython loops get the C++ pointer from the capsule and keep the Python object alive.
template <class Interface>
auto bind_interface(py::module_& module, const char* name) {
  return py::class_<Interface, std::shared_ptr<Interface>>(module, name)
      .def_property_readonly("capsule",
                             [name](Interface& self) { return py::capsule(&self, name); });
}

template <class Encode>
void bind_encoder(py::module_& module, const char* name, Encode encode) {
  module.def(name, [encode](py::handle item) {
    Arena arena;
    Buffer out;
    encode(out, from_python(item.ptr(), arena));
    return py::bytes(out.view());
  });
}

// The fields of an ExactNumber.
using NumberFields = std::tuple<bool, std::string_view, std::string_view>;

ExactNumber to_exact_number(const NumberFields& fields) {
  const auto& [is_negative, integer_bytes, fraction_digits] = fields;
  return {is_negative, integer_bytes, fraction_digits};
}

void bind_exact_encoders(py::module_& module) {
  module.def("encode_number_element", [](const NumberFields& number) {
    Buffer out;
    encode_number_element(out, to_exact_number(number));
    return py::bytes(out.view());
  });
  module.def("encode_datetime_element", [](const NumberFields& microseconds, bool is_aware) {
    Buffer out;
    encode_datetime_element(out, to_exact_number(microseconds), is_aware);
    return py::bytes(out.view());
  });
}

py::object decode_utf8(const std::string& bytes) {
  return py::bytes(bytes).attr("decode")("utf-8", "replace");
}

py::object get_rejected_record(const Source& source) {
  const std::string_view bytes = source.rejected_record();
  return bytes.empty() ? py::object(py::none()) : py::bytes(bytes);
}

py::list read_next_batch(Source& source) {
  py::list pairs;
  for (const Pair& pair : source.next()) {
    const std::array members{pair.key, pair.value};
    pairs.append(to_py_object(Value::make_tuple(members.data(), members.size())));
  }
  return pairs;
}

void translate_exception(std::exception_ptr exception) {
  try {
    std::rethrow_exception(std::move(exception));
  } catch (const PythonError&) {
    set_python_error();
  } catch (const RecordError&) {
    set_python_error();
  } catch (const CorruptDataError&) {
    set_python_error();
  } catch (const FileError&) {
    set_python_error();
  }
}

}  // namespace

void bind_records(py::module_& module) {
  bind_interface<Source>(module, "Source")
      .def("next", read_next_batch)
      .def("get_location",
           [](Source& self, size_t index) { return decode_utf8(self.get_location(index)); })
      .def("get_cheap_location",
           [](Source& self, size_t index) { return decode_utf8(self.get_cheap_location(index)); })
      .def_property_readonly("rejected_record", get_rejected_record)
      .def_property_readonly("bytes_read", &Source::bytes_read);
  bind_interface<Sink>(module, "Sink").def("close", &Sink::close);
  bind_interface<Groups>(module, "Groups");
  bind_exact_encoders(module);
  bind_encoder(module, "encode_key", encode_key);
  bind_encoder(module, "encode_key_element",
               [](Buffer& out, Value key) { encode_key_element(out, key); });
  bind_encoder(module, "encode_value", [](Buffer& out, Value value) { encode_value(out, value); });
  bind_encoder(module, "encode_json", [](Buffer& out, Value value) { append_json(out, value); });
}

}  // namespace mrfast

PYBIND11_MODULE(_core, module) {
  static mrfast::PythonHost host;
  mrfast::Host::get_instance() = &host;
  pybind11::register_local_exception_translator(mrfast::translate_exception);
  mrfast::bind_records(module);
  mrfast::bind_inputs(module);
  mrfast::install_text_host();
  mrfast::bind_shuffle(module);
  mrfast::bind_outputs(module);
  mrfast::bind_sort(module);
  mrfast::bind_frontends(module);
  mrfast::bind_sequence_file(module);
  mrfast::bind_system(module);
  mrfast::bind_vm(module);
  mrfast::bind_enums(module);
}
