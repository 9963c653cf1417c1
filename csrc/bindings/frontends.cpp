// Binds the sources and transforms of the mrjob and Hadoop Streaming front ends.

#include <pybind11/stl.h>

#include "bindings/module.h"
#include "frontends/mrjob/protocol_io.h"
#include "frontends/streaming/byte_keys.h"
#include "frontends/streaming/lines.h"
#include "io/command_source.h"

namespace mrfast {
namespace {

template <class Class>
using Shared = std::shared_ptr<Class>;

// `command` is a mrfast.frontends.common.command.Command.
Shared<CommandSource> make_command_source(Shared<Source> lines, const py::object& command) {
  const auto [input, output, errors] = command.attr("pipes").cast<std::array<int, 3>>();
  const auto wrap_method = [&](const char* name) {
    return [bound = py::object(command.attr(name))](auto... bytes) {
      call_python([&] { bound(py::bytes(bytes)...); });
    };
  };
  return std::make_shared<CommandSource>(
      std::move(lines), ChildProcess{input, output, errors, wrap_method("close_input"),
                                     wrap_method("on_activity"), wrap_method("on_end")});
}

Shared<Protocol> make_protocol(ProtocolFormat format, bool has_key, const py::function& read,
                               const py::function& write) {
  const auto read_pair = [read](std::string_view line, Arena& arena) {
    const py::tuple pair = call_python([&] { return py::tuple(read(py::bytes(line))); });
    return Pair{from_python(pair[0].ptr(), arena), from_python(pair[1].ptr(), arena)};
  };
  const auto write_pair = [write](Buffer& out, const Pair& pair) {
    const py::bytes line = call_python(
        [&] { return py::bytes(write(to_py_object(pair.key), to_py_object(pair.value))); });
    out.append(line);
  };
  return std::make_shared<Protocol>(format, has_key, read_pair, write_pair);
}

NativePartitioner make_hadoop_partitioner(uint16_t partition_count,
                                          std::optional<KeyFields> fields) {
  if (!fields) return {make_hadoop_hash_partitioner(partition_count)};
  return {
      make_key_field_partitioner(partition_count, std::move(*fields), [](std::string_view bytes) {
        return call_python([&] {
          return py::bytes(bytes).attr("decode")("utf-8", "replace").cast<std::string>();
        });
      })};
}

void bind_transforms(py::module_& module) {
  const py::class_<Transform, Shared<Transform>> transform(module, "Transform");
  bind_class<TransformedSource, Source>(module, "TransformedSource")
      .def(py::init<Shared<Source>, Shared<Transform>>());
  bind_class<TransformedSink, Sink>(module, "TransformedSink")
      .def(py::init<Shared<Sink>, Shared<Transform>>());
  bind_class<UniversalLines, Transform>(module, "UniversalLines").def(py::init<bool>());
  bind_class<LineSplitter, Transform>(module, "LineSplitter")
      .def(py::init<const std::string&, size_t, bool>());
  bind_class<LineJoiner, Transform>(module, "LineJoiner").def(py::init<const std::string&>());
  bind_class<ByteKeys, Transform>(module, "ByteKeys").def(py::init<std::optional<KeyFields>>());
}

void bind_protocols(py::module_& module) {
  py::class_<Protocol, Shared<Protocol>>(module, "Protocol").def(py::init(&make_protocol));
  bind_class<ProtocolSource, Source>(module, "ProtocolSource")
      .def(py::init<Shared<Source>, Shared<Protocol>>());
  bind_class<ProtocolWriter, Transform>(module, "ProtocolWriter")
      .def(py::init<Shared<Protocol>, OutputMode>());
  bind_class<ProtocolGroups, Groups>(module, "ProtocolGroups")
      .def(py::init<Shared<Groups>, Shared<Protocol>, bool>());
}

}  // namespace

void bind_frontends(py::module_& module) {
  bind_transforms(module);
  bind_protocols(module);
  bind_class<CommandSource, Source>(module, "CommandSource")
      .def(py::init(&make_command_source))
      .def_property_readonly("input_line_count", &CommandSource::input_line_count);
  bind_class<UngroupedSource, Source>(module, "UngroupedSource")
      .def(py::init<Shared<Groups>>())
      .def_property_readonly("group_count", &UngroupedSource::group_count);
  module.def("make_hadoop_partitioner", make_hadoop_partitioner);
}

}  // namespace mrfast
