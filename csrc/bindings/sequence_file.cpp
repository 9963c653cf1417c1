// Binds SequenceFile input and output. Python passes a mrfast.formats.sequence_file.SequenceLayout.

#include "formats/hadoop/sequence_file.h"

#include "bindings/module.h"

namespace mrfast {
namespace {

SequenceLayout read_layout(py::handle object, const char* codec_method) {
  SequenceLayout layout{object.attr("key").cast<Writable>(),
                        object.attr("value").cast<Writable>(),
                        object.attr("sync").cast<std::string>(),
                        object.attr("blocks").cast<bool>(),
                        {}};
  if (object.attr("codec").is_none()) return layout;
  layout.codec = [transcode = py::object(object.attr(codec_method))](Buffer& out,
                                                                     std::string_view bytes) {
    out.append(call_python([&] { return py::bytes(transcode(py::bytes(bytes))); }));
  };
  return layout;
}

// Reports a corrupt file as an InputError, which --max-bad-records does not skip.
class NamedSequenceSource final : public SequenceSource {
 public:
  template <class... Arguments>
  explicit NamedSequenceSource(py::str name, Arguments&&... arguments)
      : SequenceSource(std::forward<Arguments>(arguments)...), name_(std::move(name)) {}

  std::span<const Pair> next() override {
    try {
      return SequenceSource::next();
    } catch (const MalformedFile& error) {
      const py::object error_class = py::module_::import("mrfast.errors").attr("InputError");
      py::set_error(error_class,
                    error_class(py::str("{}, {}").format(name_, get_location(0)), error.what()));
      throw PythonError();
    }
  }

 private:
  py::str name_;
};

std::shared_ptr<SequenceSink> make_sink(const std::string& path, const py::function& create_layout,
                                        const py::function& raise_type_error) {
  return std::make_shared<SequenceSink>(
      path,
      [create_layout](Buffer& out, const Pair* first) {
        return call_python([&] {
          const py::object layout = first == nullptr ? create_layout()
                                                     : create_layout(to_py_object(first->key),
                                                                     to_py_object(first->value));
          out.append(py::bytes(layout.attr("serialize_header")()));
          return read_layout(layout, "compress");
        });
      },
      [raise_type_error](Value field, bool is_key) {
        call_python([&] { raise_type_error(to_py_object(field), is_key); });
      });
}

}  // namespace

void bind_sequence_file(py::module_& module) {
  bind_class<NamedSequenceSource, Source>(module, "SequenceSource")
      .def(py::init([](const py::str& name, const std::string& path, size_t body_offset,
                       size_t start, size_t end, py::handle layout, WritableForm form) {
        return std::make_shared<NamedSequenceSource>(name, path, body_offset, start, end,
                                                     read_layout(layout, "decompress"), form);
      }));
  bind_class<SequenceSink, Sink>(module, "SequenceSink").def(py::init(&make_sink));
  module.def("format_java_double", [](double number) {
    Buffer text;
    append_java_text(text, Writable::Double, Value::make_float(number));
    return py::bytes(text.view());
  });
}

}  // namespace mrfast
