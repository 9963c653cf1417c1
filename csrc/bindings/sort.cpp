// Binds the sort front end. Python passes keys as mrfast.frontends.common.key_fields.KeyField.

#include <pybind11/stl.h>

#include "bindings/module.h"
#include "frontends/sort/duplicate_filter.h"
#include "frontends/sort/keyed_lines.h"
#include "frontends/sort/sorted_partition.h"

namespace mrfast {
namespace {

FieldPosition read_position(py::handle position) {
  return {position.attr("field").cast<size_t>(), position.attr("character").cast<size_t>(),
          position.attr("skip_blanks").cast<bool>()};
}

KeyFields read_fields(const py::iterable& objects, const std::optional<std::string>& separator) {
  std::vector<KeyField> fields;
  for (const py::handle object : objects) {
    KeyField& field = fields.emplace_back();
    field.start = read_position(object.attr("start"));
    if (!object.attr("end").is_none()) field.end = read_position(object.attr("end"));
    field.order = object.attr("order").cast<FieldOrder>();
    field.reverse = object.attr("reverse").cast<bool>();
  }
  return {std::move(fields), separator ? std::optional(separator->at(0)) : std::nullopt};
}

}  // namespace

void bind_sort(py::module_& module) {
  py::class_<KeyFields>(module, "KeyFields").def(py::init(&read_fields));
  bind_class<KeyedLineSource, Source>(module, "KeyedLineSource")
      .def(py::init<std::shared_ptr<Source>, KeyFields, TieBreak>());
  bind_class<KeyedLineSink, Sink>(module, "KeyedLineSink")
      .def(py::init<OutputStream, std::string, bool>());
  bind_class<DuplicateFilter, Sink>(module, "DuplicateFilter")
      .def(py::init<std::shared_ptr<Sink>>());
  bind_class<SortedPartition, Source>(module, "SortedPartition")
      .def(py::init<const std::string&, size_t, size_t, size_t, size_t, bool>())
      .def_readonly_static("MAX_FILE_BYTES", &SortedPartition::kMaxFileBytes)
      .def_readonly_static("BYTES_PER_LINE", &SortedPartition::kBytesPerLine);
  py::class_<OrderCheck>(module, "OrderCheck")
      .def(py::init<bool>())
      .def("check_batch", &OrderCheck::check_batch)
      .def_property_readonly("line_count", &OrderCheck::line_count)
      .def_property_readonly("unsorted_line", [](const OrderCheck& self) {
        return self.unsorted_line() ? std::optional(py::bytes(*self.unsorted_line()))
                                    : std::nullopt;
      });
}

}  // namespace mrfast
