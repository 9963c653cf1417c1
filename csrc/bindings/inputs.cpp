// Binds the sources for input files and objects. Paths and other strings are passed as bytes.

#include <pybind11/stl.h>

#include "base/limits.h"
#include "bindings/module.h"
#include "formats/arrow/arrow_message.h"
#include "formats/arrow/arrow_source.h"
#include "formats/csv/csv_source.h"
#include "formats/text/parsed_lines.h"
#include "formats/text/record_sources.h"
#include "io/file.h"

namespace mrfast {
namespace {

std::string_view get_buffer_view(py::handle exporter) {
  if (exporter.is_none()) return {};
  const py::buffer_info bytes = py::reinterpret_borrow<py::buffer>(exporter).request();
  return {static_cast<const char*>(bytes.ptr), static_cast<size_t>(bytes.size)};
}

// Converts a mrfast.formats.input.spans.Span.
Span read_span(const py::tuple& span) {
  const py::tuple watch = span[8];
  return {span[0].cast<std::string>(),
          span[1].cast<size_t>(),
          span[2].cast<size_t>(),
          {span[3].cast<uint64_t>(), span[4].cast<uint64_t>(), span[5].cast<bool>()},
          get_buffer_view(span[6]),
          span[7].cast<std::optional<size_t>>().value_or(SIZE_MAX),
          {watch[0].cast<std::string>(), watch[1].cast<size_t>()}};
}

template <class Class, class... Arguments>
void bind_span_source(py::module_& module, const char* name) {
  bind_class<Class, Source>(module, name)
      .def(py::init([](const py::tuple& span, const Arguments&... arguments) {
        return std::make_shared<Class>(read_span(span), arguments...);
      }));
}

template <class... Arguments>
Value call_for_value(const py::function& function, Arena& arena, const Arguments&... arguments) {
  return from_python(call_python([&] { return function(arguments...); }).ptr(), arena);
}

// Concatenates the sources of a Python iterator, which yields (source, total bytes read at its
// end).
class ChainedSource final : public Source {
 public:
  explicit ChainedSource(const py::iterable& sources) : sources_(py::iter(sources)) {}

  std::span<const Pair> next() override {
    while (source_ || open_next_source()) {
      if (const std::span<const Pair> pairs = source_->next(); !pairs.empty()) return pairs;
      close_source();
    }
    return {};
  }
  ColumnSource* get_columns() override {
    while (source_ || open_next_source()) {
      ColumnSource* columns = source_->get_columns();
      if (columns == nullptr || columns->has_rows()) return columns;
      close_source();
    }
    return nullptr;
  }
  // Between two sources there is no current record, and the exception includes its own location.
  std::string get_location(size_t index) override {
    return source_ ? source_->get_location(index) : "";
  }
  std::string get_cheap_location(size_t index) override {
    return source_ ? source_->get_cheap_location(index) : "";
  }
  std::string_view rejected_record() const override {
    return source_ ? source_->rejected_record() : "";
  }
  uint64_t bytes_read() const override { return bytes_read_; }

 private:
  bool open_next_source() {
    PyObject* item = PyIter_Next(sources_.ptr());
    if (item == nullptr && PyErr_Occurred() != nullptr) throw PythonError();
    if (item == nullptr) return false;
    current_item_ = py::reinterpret_steal<py::tuple>(item);
    source_ = current_item_[0].cast<std::shared_ptr<Source>>();
    return true;
  }

  void close_source() {
    source_.reset();
    bytes_read_ = current_item_[1].cast<uint64_t>();
    current_item_ = py::tuple();
  }

  py::iterator sources_;
  py::tuple current_item_;
  std::shared_ptr<Source> source_;
  uint64_t bytes_read_ = 0;
};

// Reads `source` until it has returned at least `count` records or consumed `bytes` input bytes.
class LimitedSource final : public Source {
 public:
  LimitedSource(std::shared_ptr<Source> source, uint64_t count, uint64_t bytes)
      : source_(std::move(source)),
        remaining_count_(static_cast<int64_t>(count)),
        end_offset_(source_->bytes_read() + bytes) {}

  std::span<const Pair> next() override {
    if (remaining_count_ <= 0) return {};
    const std::span<const Pair> pairs = source_->next();
    remaining_count_ =
        source_->bytes_read() < end_offset_ ? remaining_count_ - std::ssize(pairs) : 0;
    return pairs;
  }
  std::string get_location(size_t index) override { return source_->get_location(index); }
  uint64_t bytes_read() const override { return source_->bytes_read(); }

 private:
  std::shared_ptr<Source> source_;
  int64_t remaining_count_;
  uint64_t end_offset_;
};

// Converts a mrfast.formats.csv_input.CsvLayout.
CsvLayout read_csv_layout(const py::object& object) {
  CsvLayout layout;
  layout.syntax.dialect = {object.attr("separator").cast<std::string>().at(0),
                           object.attr("quote").cast<std::string>().at(0),
                           object.attr("skip_initial_space").cast<bool>()};
  if (const auto escape = object.attr("escape").cast<std::string>(); !escape.empty()) {
    layout.syntax.escape = escape[0];
  }
  layout.syntax.ambiguous_width = object.attr("ambiguous_width").cast<size_t>();
  layout.header_names = object.attr("header_names").cast<std::vector<std::string>>();
  layout.is_header = [callback = py::object(object.attr("is_header"))](
                         size_t offset, const List& fields, bool has_bom) {
    bool is_header = false;
    call_python([&] {
      py::list names;
      for (const Value& field : std::span(fields.items, fields.size)) {
        names.append(py::bytes(field.text()));
      }
      is_header = callback(offset, names, has_bom).cast<bool>();
    });
    return is_header;
  };
  layout.first_row = object.attr("first_row").cast<size_t>();
  layout.header = object.attr("header").cast<bool>();
  layout.width = object.attr("width").cast<size_t>();
  layout.padded_width = object.attr("padded_width").cast<size_t>();
  layout.as_dicts = object.attr("as_dicts").cast<bool>();
  layout.keep_empty_rows = object.attr("keep_empty_rows").cast<bool>();
  using Columns = std::vector<std::pair<size_t, std::string>>;
  for (auto& [index, name] : object.attr("columns").cast<Columns>()) {
    layout.columns.push_back({index, std::move(name)});
  }
  return layout;
}

// `capsules` is the result of __arrow_c_array__(); the source keeps a reference to it.
std::shared_ptr<ArrowSource> make_arrow_source(const py::tuple& capsules, RowShape key,
                                               size_t key_column_count, RowShape value,
                                               bool for_mapper, uint64_t first_row, size_t start,
                                               size_t end, const py::function& fallback) {
  return std::make_shared<ArrowSource>(
      *capsules[0].cast<py::capsule>().get_pointer<ArrowSchema>(),
      *capsules[1].cast<py::capsule>().get_pointer<ArrowArray>(),
      ArrowSource::Layout{key, key_column_count, value, for_mapper}, first_row, start, end,
      [fallback](size_t column, size_t from, size_t count, Arena& arena) {
        return call_for_value(fallback, arena, column, from, count);
      });
}

void bind_mapped_file(py::module_& module) {
  py::class_<MappedFile>(module, "MappedFile", py::buffer_protocol())
      .def(py::init([](const py::tuple& object) {
        const Span span = read_span(object);
        return std::make_unique<MappedFile>(span.path, span.buffer, span.max_size);
      }))
      .def_buffer([](const MappedFile& file) {
        return py::buffer_info(reinterpret_cast<const uint8_t*>(file.data()),
                               static_cast<py::ssize_t>(file.size()));
      })
      .def("read_arrow_message",
           [](const MappedFile& file, int64_t offset) -> py::object {
             const auto message = read_arrow_message(file.view(), static_cast<uint64_t>(offset));
             if (!message) return py::none();
             return py::make_tuple(offset, message->body_offset, message->end, message->type,
                                   message->row_count, message->max_decode_bytes,
                                   message->dictionary_id, message->is_delta);
           })
      .def("release_pages",
           [](MappedFile& file) {
             file.release_before(0);
             file.release_before(file.size());
           })
      .def("read", [](const MappedFile& file, size_t start,
                      size_t end) { return py::bytes(file.view().substr(start, end - start)); })
      .def("count_lines",
           [](MappedFile& file, size_t end, bool is_text) {
             return LineScanner(file, is_text).count_lines_before(end);
           })
      .def("skip_lines",
           [](MappedFile& file, size_t start, size_t count) {
             return LineScanner(file, true).skip_lines(start, count);
           })
      .def("find_complete_lines_end",
           [](MappedFile& file, bool is_text) {
             return LineScanner(file, is_text).find_complete_end();
           })
      .def("find_complete_delimited_end",
           [](const MappedFile& file, const std::string& delimiter) {
             return find_complete_delimited_end(file, delimiter);
           })
      .def("find_complete_rows_end", [](MappedFile& file, const py::object& object) {
        const CsvLayout layout = read_csv_layout(object);
        return CsvRowScanner(file, layout.syntax).find_complete_end(layout.first_row);
      });
}

}  // namespace

void bind_inputs(py::module_& module) {
  module.attr("MAX_RECORD_BYTES") = kMaxRecordBytes;
  module.attr("PADDING") = kPadding;
  module.attr("RECORD_TOO_LARGE") = kRecordTooLarge;
  bind_mapped_file(module);
  module.def("read_head", [](const std::string& path, size_t max_size) {
    const File file = File::open(path);
    std::string head(std::min<size_t>(max_size, file.size()), '\0');
    if (!head.empty()) head.resize(file.read_at(0, head.data(), head.size()));
    return py::bytes(head);
  });
  bind_span_source<LineSource, RecordMode>(module, "LineSource");
  bind_span_source<KeyValueSource, std::string>(module, "KeyValueSource");
  bind_span_source<DelimitedSource, RecordMode, std::string>(module, "DelimitedSource");
  bind_span_source<FixedSource, RecordMode, size_t, size_t>(module, "FixedSource");
  bind_span_source<WholeFileSource, RecordMode, std::string>(module, "WholeFileSource");
  bind_class<CsvSource, Source>(module, "CsvSource")
      .def(py::init([](const py::tuple& span, const py::object& layout) {
        return std::make_shared<CsvSource>(read_span(span), read_csv_layout(layout));
      }));
  bind_class<JsonLinesSource, Source>(module, "JsonLinesSource")
      .def(py::init([](const py::tuple& span, const py::function& loads) {
        return std::make_shared<JsonLinesSource>(
            read_span(span), [loads](Value line, Arena& arena) {
              return call_for_value(loads, arena, to_py_object(line));
            });
      }));
  bind_class<ArrowSource, Source>(module, "ArrowSource")
      .def(py::init(&make_arrow_source), py::keep_alive<1, 2>());
  bind_class<LimitedSource, Source>(module, "LimitedSource")
      .def(py::init<std::shared_ptr<Source>, uint64_t, uint64_t>());
  bind_class<ChainedSource, Source>(module, "ChainedSource").def(py::init<const py::iterable&>());
}

}  // namespace mrfast
