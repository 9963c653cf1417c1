// Implements csv.reader for a single line.

#include "text/csv_fields.h"
#include "vm/builtins/text.h"

namespace mrfast::vm {
namespace {

struct CsvReaderSite : CallSiteState {
  CsvDialect dialect;
  size_t field_limit = 0;
};

std::unique_ptr<CallSiteState> prepare_csv(const CallSiteInfo& call_site) {
  auto site = std::make_unique<CsvReaderSite>();
  const auto read_option = [&call_site](size_t index, char& character) {
    if (call_site.get_constant(index) != nullptr &&
        call_site.get_constant(index)->is(Tag::Missing)) {
      return true;
    }
    const std::string_view text = get_constant_str(call_site, index).value_or("");
    if (text.size() == 1) character = text.front();
    return text.size() == 1 && character != '\n' && character != '\r' && character != '\0';
  };
  CsvDialect& dialect = site->dialect;
  const std::optional<bool> skip_space = get_constant_bool(call_site, 3, false);
  const Value limit = call_site.call_python("csv", "field_size_limit", {});
  if (!read_option(1, dialect.delimiter) || !read_option(2, dialect.quote) || !skip_space ||
      !limit.is(Tag::Int) || dialect.delimiter == dialect.quote || dialect.quote == ' ' ||
      (*skip_space && dialect.delimiter == ' ')) {
    return nullptr;
  }
  dialect.skip_initial_space = *skip_space;
  site->field_limit = std::max<int64_t>(limit.as_int(), 0);
  return site;
}

Value csv_reader(Call call) {
  if (!is_sequence(call[0]) || call[0].items().size() != 1) return take_slow_path();
  const Value line = call[0].items().front();
  const auto& site = call.site_state<CsvReaderSite>();
  if (!line.is(Tag::Str) || line.size() > site.field_limit) return take_slow_path();
  const Value record = slice_bytes(line, 0, line.text().find_last_not_of("\r\n") + 1);
  for (size_t offset = 0; offset < record.size(); offset += 64) {
    const auto match_line_breaks = [](auto chunk) {
      return chunk.match_equal('\n') | chunk.match_equal('\r');
    };
    const uint64_t line_breaks =
        simd::Bytes64(record.data() + offset).match_bytes(match_line_breaks);
    if ((line_breaks & simd::mask_low_bits(record.size() - offset)) != 0) return take_slow_path();
  }
  List* fields = split_csv(record, site.dialect, call.arena());
  if (fields == nullptr) return take_slow_path();
  auto* rows = new (call.arena().allocate<Value>(1)) Value(Value::make_container(fields));
  return make_iterator(Value::make_tuple(rows, 1), call.arena());
}

const BuiltinTable kBuiltins{
    make_builtin<csv_reader>("csv.reader",
                             "lines, /, *, delimiter=, quotechar=, skipinitialspace=", prepare_csv),
};

}  // namespace
}  // namespace mrfast::vm
