// Binds the shuffle. A Run is converted to and from the picklable
// mrfast._native.callbacks.runs.Run.

#include <pybind11/stl.h>

#include "bindings/module.h"
#include "shuffle/map/collector.h"
#include "shuffle/reduce/merged_groups.h"
#include "shuffle/reduce/raw_merge_source.h"
#include "shuffle/reduce/sorted_groups.h"
#include "shuffle/run/block_codec.h"
#include "shuffle/run/pair_file.h"

namespace mrfast {
namespace {

using Bound = std::optional<std::string>;

py::object export_run(const Run& run) {
  py::list samples;
  for (const IndexEntry& sample : run.samples) {
    samples.append(py::make_tuple(py::bytes(sample.key), sample.offset));
  }
  return py::module_::import("mrfast._native.callbacks.runs")
      .attr("Run")(py::bytes(run.path), run.start, run.index_offset, run.record_count,
                   run.max_block_bytes, py::tuple(samples), run.saved_bytes);
}

Run read_run(py::handle object) {
  Run run;
  run.path = object.attr("path").cast<std::string>();
  run.start = object.attr("start").cast<uint64_t>();
  run.index_offset = object.attr("end").cast<uint64_t>();
  run.max_block_bytes = object.attr("max_block_bytes").cast<uint64_t>();
  return run;
}

std::vector<Run> read_runs(const py::iterable& objects) {
  std::vector<Run> runs;
  for (const py::handle object : objects) runs.push_back(read_run(object));
  return runs;
}

// `partitioner` is None for hash partitioning, a NativePartitioner, or a function from a key to its
// partition index.
Partitioner make_partitioner(uint16_t partition_count, const py::object& partitioner) {
  if (partition_count == 0) return {};
  if (partitioner.is_none()) return make_hash_partitioner(partition_count);
  if (py::isinstance<NativePartitioner>(partitioner))
    return partitioner.cast<NativePartitioner>().partitioner;
  return [partitioner, arena = std::make_shared<Arena>()](Record record) {
    arena->reset();
    const py::object key = to_py_object(decode_key(record.key, record.values, *arena));
    return call_python([&] { return partitioner(key).cast<uint16_t>(); });
  };
}

Combiner make_combiner(const py::object& combine) {
  if (combine.is_none()) return {};
  return [combine](Groups& groups, Sink& sink) { call_python([&] { combine(&groups, &sink); }); };
}

// `fields` has an (operation, initial value or None) pair for each field.
AggregateSpec make_aggregate_spec(
    const std::vector<std::pair<AggregateSpec::Operation, py::object>>& fields,
    const py::object& result_class, bool is_variadic, const py::object& are_decimals_exact) {
  if (fields.empty() || (fields.size() > 1 && (is_variadic || result_class.is_none()))) {
    throw py::value_error("an aggregate has " + std::to_string(fields.size()) +
                          " fields; expected one, or several for a sequence of fixed length");
  }
  AggregateSpec spec;
  spec.is_variadic = is_variadic;
  if (!are_decimals_exact.is_none()) {
    spec.are_decimals_exact = [are_decimals_exact] {
      return call_python([&] { return are_decimals_exact().cast<bool>(); });
    };
  }
  Arena arena;
  for (const auto& [operation, start] : fields) {
    AggregateSpec::Field& field = spec.fields.emplace_back();
    field.operation = operation;
    if (start.is_none()) continue;
    field.initial_value = from_python(start.ptr(), arena);
    if (!field.initial_value->is(Tag::Int) && !field.initial_value->is(Tag::Float) &&
        !field.initial_value->is(Tag::Decimal)) {
      throw py::value_error(py::str("the initial value of an aggregate is {!r}; expected an int, a "
                                    "float or a short Decimal")
                                .format(start)
                                .cast<std::string>());
    }
  }
  if (!result_class.is_none()) spec.result_tag = from_python(result_class().ptr(), arena).tag();
  return spec;
}

py::list list_heavy_keys(const MergedGroups& groups) {
  py::list keys;
  Arena arena;
  for (const auto& [bytes, encoded] : groups.heavy_keys().entries()) {
    Value key;
    decode_value(encoded.data(), encoded.data() + encoded.size(), key, arena);
    keys.append(py::make_tuple(to_py_object(key), bytes));
  }
  return keys;
}

void bind_map_side(py::module_& module) {
  py::class_<AggregateSpec>(module, "AggregateSpec")
      .def(py::init(&make_aggregate_spec), py::arg("fields"), py::arg("result_class"),
           py::pos_only(), py::arg("is_variadic") = false,
           py::arg("are_decimals_exact") = py::none());
  const py::class_<NativePartitioner> partitioner_class(module, "Partitioner");
  bind_class<SpillSink, Sink>(module, "SpillSink")
      .def(py::init([](const std::string& path, size_t memory, uint16_t partition_count,
                       const py::object& partitioner, bool raw_keys) {
        return std::make_shared<SpillSink>(
            path, memory, make_partitioner(partition_count, partitioner), raw_keys);
      }))
      .def_property_readonly("wrap_count", &SpillSink::wrap_count)
      .def_property_readonly("runs", [](const SpillSink& self) {
        py::list runs;
        for (const Run& run : self.runs()) runs.append(export_run(run));
        return runs;
      });
  bind_class<Collector, Sink>(module, "Collector")
      .def(py::init([](std::shared_ptr<SpillSink> out, size_t memory, const py::object& combine) {
        return std::make_shared<Collector>(std::move(out), memory, make_combiner(combine));
      }))
      .def("enable_aggregation", &Collector::enable_aggregation)
      .def_property_readonly("grouped_pair_count", &Collector::grouped_pair_count)
      .def_property_readonly("combined_value_count", &Collector::combined_value_count);
}

void bind_reduce_side(py::module_& module) {
  module.def("merge_runs", [](const py::iterable& runs, const std::string& path,
                              const py::function& on_progress) {
    RunWriter out(path);
    const Run merged = merge_runs(read_runs(runs), out, on_progress);
    out.close();
    return export_run(merged);
  });
  bind_class<MergedGroups, Groups>(module, "MergedGroups")
      .def(py::init([](const py::iterable& runs, const std::string& lower, const Bound& upper,
                       bool partitioned, size_t window_bytes) {
        return std::make_shared<MergedGroups>(read_runs(runs), KeyRange{lower, upper}, partitioned,
                                              window_bytes);
      }))
      .def_property_readonly("heavy_keys", list_heavy_keys)
      .def_property_readonly("bytes_read", &MergedGroups::bytes_read);
  bind_class<SortedGroups, Groups>(module, "SortedGroups")
      .def(py::init([](std::shared_ptr<Groups> groups, const std::string& path, size_t memory,
                       size_t window_bytes, size_t fan_in) {
        return std::make_shared<SortedGroups>(std::move(groups), path,
                                              SortedGroups::Limits{memory, window_bytes, fan_in});
      }));
  bind_class<RawMergeSource, Source>(module, "RawMergeSource")
      .def(py::init([](const py::iterable& runs, const std::string& lower, const Bound& upper) {
        return std::make_shared<RawMergeSource>(read_runs(runs), KeyRange{lower, upper});
      }));
}

}  // namespace

void bind_shuffle(py::module_& module) {
  module.def("enable_spill_compression", enable_spill_compression);
  bind_map_side(module);
  bind_reduce_side(module);
  bind_class<PairSink, Sink>(module, "PairSink")
      .def(py::init<const std::string&>())
      .def_property_readonly("run", [](const PairSink& self) { return export_run(self.run()); });
  bind_class<PairSource, Source>(module, "PairSource").def(py::init([](py::handle run) {
    return std::make_shared<PairSource>(read_run(run));
  }));
}

}  // namespace mrfast
