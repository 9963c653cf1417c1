// Binds the sinks of the output formats. A ColumnType is converted to and from
// mrfast._native.callbacks.column_types.ColumnType.

#include <pybind11/stl.h>

#include "bindings/module.h"
#include "formats/table/arrow_sink.h"
#include "formats/table/text_rows.h"
#include "formats/table/type_inferring_sink.h"
#include "formats/text/text_sink.h"
#include "pipeline/router.h"

namespace mrfast {
namespace {

// Importing column_types creates the TypeId class, which the conversion of `type_id` requires.
py::object export_column_type(const ColumnType& column_type) {
  py::list children;
  for (const ColumnType& child : column_type.children) children.append(export_column_type(child));
  return py::module_::import("mrfast._native.callbacks.column_types")
      .attr("ColumnType")(column_type.type_id, children, column_type.names.names(),
                          column_type.scale, column_type.integer_digits, column_type.max_dict_size,
                          column_type.has_inexact_int);
}

ColumnType read_column_type(py::handle object) {
  ColumnType column_type;
  column_type.type_id = object.attr("type_id").cast<TypeId>();
  for (const py::handle child : object.attr("children"))
    column_type.children.push_back(read_column_type(child));
  for (const py::handle name : object.attr("names"))
    column_type.names.add_name(name.cast<std::string>());
  column_type.scale = object.attr("scale").cast<uint32_t>();
  column_type.integer_digits = object.attr("integer_digits").cast<uint32_t>();
  column_type.max_dict_size = object.attr("max_dict_size").cast<uint32_t>();
  column_type.has_inexact_int = object.attr("has_inexact_int").cast<bool>();
  return column_type;
}

OutputStream make_output_stream(const std::string& path, const py::object& compress) {
  if (compress.is_none()) return {path, {}};
  return {
      path, [compress](std::string_view bytes, bool is_last) {
        return call_python([&] { return compress(py::bytes(bytes), is_last).cast<std::string>(); });
      }};
}

ArrowSink::BatchCallback make_batch_callback(const py::object& on_batch) {
  return [on_batch](OwnedArray array) {
    const py::gil_scoped_acquire gil;
    call_python([&] {
      if (!array) return on_batch(py::none());
      return on_batch(py::capsule(array.release(), "arrow_array", [](void* owned) {
        ArrowArrayDeleter()(static_cast<ArrowArray*>(owned));
      }));
    });
  };
}

std::shared_ptr<Router> make_router(Sink& main_sink, std::string marker,
                                    const py::dict& named_sinks) {
  std::vector<Router::Route> routes;
  for (const auto& [name, sink] : named_sinks) {
    routes.push_back({name.cast<std::string>(), sink.cast<std::shared_ptr<Sink>>(), {}});
  }
  return std::make_shared<Router>(main_sink, std::move(marker), std::move(routes));
}

void bind_type_inference(py::module_& module) {
  bind_class<TypeInferringSink, PairSink>(module, "TypeInferringSink")
      .def(py::init<const std::string&>())
      .def_property_readonly("pair_type", [](const TypeInferringSink& self) {
        return export_column_type(self.pair_type());
      });
  module.def("merge_types", [](const py::iterable& column_types) {
    ColumnType merged = ColumnType::make_pair_type();
    for (const py::handle column_type : column_types)
      merged.merge_type(read_column_type(column_type));
    return export_column_type(merged);
  });
  module.def("finalize_type", [](py::handle object) {
    ColumnType column_type = read_column_type(object);
    column_type.finalize_type();
    return export_column_type(column_type);
  });
  module.def("infer_next_batch_type", [](Source& source) {
    ColumnType column_type = ColumnType::make_pair_type();
    Arena arena;
    column_type.observe_pairs(source.next(), arena);
    return export_column_type(column_type);
  });
  module.def("copy_while_type_matches", [](Source& source, py::handle object, Sink& sink) {
    ColumnType column_type = read_column_type(object);
    {
      const py::gil_scoped_release released_gil;
      copy_while_type_matches(source, column_type, sink);
    }
    return export_column_type(column_type);
  });
}

// The names are stored in _report.json; see mrfast/output/reader.py.
py::list list_text_traits(const TextSink& sink) {
  const TextTraits& traits = sink.traits();
  py::list names;
  if (traits.line_feed) names.append("line_feed");
  if (traits.two_fields) names.append("two_fields");
  if (traits.tab_in_key) names.append("tab_in_key");
  if (traits.tab_in_value) names.append("tab_in_value");
  if (traits.tab_in_lone_key) names.append("tab_in_lone_key");
  if (traits.tab_in_lone_value) names.append("tab_in_lone_value");
  return names;
}

void bind_text_sink(py::module_& module) {
  bind_class<TextSink, Sink>(module, "TextSink")
      .def(py::init([](OutputStream stream, bool checks_fields, bool multiline) {
             const FieldCheck check = multiline ? FieldCheck::Multiline : FieldCheck::Strict;
             return std::make_shared<TextSink>(std::move(stream),
                                               checks_fields ? check : FieldCheck::Disabled);
           }),
           py::arg("stream"), py::arg("checks_fields") = true, py::arg("multiline") = false)
      .def_property_readonly("traits", &list_text_traits);
}

void bind_table_sinks(py::module_& module) {
  using Names = std::vector<std::string>;
  py::class_<ColumnSplitter>(module, "ColumnSplitter")
      .def(py::init([](py::handle pairs, ColumnMapping key, ColumnMapping value) {
        return ColumnSplitter(read_column_type(pairs), {key, value});
      }));
  bind_class<CsvSink, Sink>(module, "CsvSink")
      .def(py::init<OutputStream, ColumnSplitter, Names, char, bool>());
  bind_class<JsonLinesSink, Sink>(module, "JsonLinesSink")
      .def(py::init<OutputStream, ColumnSplitter, Names, std::optional<size_t>>());
  bind_class<ArrowSink, Sink>(module, "ArrowSink")
      .def(py::init(
          [](const ColumnSplitter& columns, size_t batch_bytes, const py::object& on_batch) {
            return std::make_shared<ArrowSink>(columns, batch_bytes, make_batch_callback(on_batch));
          }));
}

}  // namespace

void bind_outputs(py::module_& module) {
  py::class_<OutputStream>(module, "OutputStream")
      .def(py::init(&make_output_stream), py::arg("path"), py::arg("compress") = py::none());
  py::implicitly_convertible<py::bytes, OutputStream>();
  bind_text_sink(module);
  bind_class<Router, Sink>(module, "Router")
      .def(py::init(&make_router), py::keep_alive<1, 2>())
      .def_property_readonly("pair_counts", [](const Router& self) {
        py::list counts;
        for (const Router::Route& route : self.routes()) counts.append(route.pair_count);
        return counts;
      });
  bind_type_inference(module);
  bind_table_sinks(module);
}

}  // namespace mrfast
