#include "formats/table/text_rows.h"

#include <cmath>

#include "formats/table/json_cell.h"
#include "value/text.h"

namespace mrfast {
namespace {

constexpr std::string_view kBom = "\xEF\xBB\xBF";

// CSV readers auto-detect separators, quotes and comments, so every candidate character forces
// quoting.
inline bool needs_quotes(std::string_view text) {
  if (text.empty() || text.front() == ' ' || text.back() == ' ' || text.front() == '#' ||
      text.starts_with(kBom)) {
    return true;
  }
  for (size_t offset = 0; offset < text.size(); offset += 16) {
    const auto lanes = simd::Bytes16::load(text.data() + offset);
    const auto special = lanes.match_range(0, 0x1F) | lanes.match_equal('"') |
                         lanes.match_equal('\'') | lanes.match_equal(',') | lanes.match_equal(';') |
                         lanes.match_equal('|');
    if ((special.to_bitmask() & simd::mask_low_bits(text.size() - offset)) != 0) return true;
  }
  return false;
}

bool is_formula_like(std::string_view text) {
  const size_t first = text.find_first_not_of(" \t\r\n");
  return first != std::string_view::npos &&
         std::string_view("=+-@").find(text[first]) != std::string_view::npos;
}

}  // namespace

void CsvSink::write(std::span<const Pair> pairs) {
  arena_.reset();
  const Value* cells = columns_.split_pairs(pairs, arena_);
  for (size_t row = 0; row < pairs.size(); ++row) {
    append_row(cells + row, pairs.size());
    buffer().push('\n');
    file_.write_if_full();
  }
}

CsvSink::CsvSink(OutputStream stream, ColumnSplitter columns,
                 const std::vector<std::string>& header, char separator, bool for_spreadsheet)
    : file_(std::move(stream)),
      columns_(std::move(columns)),
      separator_(separator),
      for_spreadsheet_(for_spreadsheet) {
  if (for_spreadsheet && !header.empty()) buffer().append(kBom);
  for (size_t index = 0; index < header.size(); ++index) {
    append_text_field(arena_.copy_string(header[index]), false);
    buffer().push(index + 1 < header.size() ? separator : '\n');
  }
}

void CsvSink::append_row(const Value* cells, size_t stride) {
  const size_t start = buffer().size();
  for (size_t index = 0; index < columns_.column_types().size(); ++index) {
    if (index > 0) buffer().push(separator_);
    const Value cell = cells[index * stride];
    const TypeId type_id = columns_.column_types()[index].type_id;
    // Fast paths for the most common cells, with at most one call.
    if (cell.is(Tag::Int) && type_id == TypeId::Int) {
      buffer().commit(write_int(buffer().reserve(kMaxNumberChars), cell.as_int()));
    } else if (cell.is(Tag::Str) && cell.is_ascii() && type_id == TypeId::Str &&
               !for_spreadsheet_ && !needs_quotes(cell.text())) {
      buffer().append_padded(cell.text());
    } else {
      append_cell(columns_.column_types()[index], cell);
    }
  }
  // Readers skip an empty line.
  if (buffer().size() == start) buffer().append("\"\"");
}

void CsvSink::append_cell(const ColumnType& type, Value value) {
  const auto [type_id, cell_value] = to_cell(value, arena_);
  switch (type_id) {
    case TypeId::None:
      return;
    case TypeId::Int:
      if (type.type_id != TypeId::Float) return append_text(buffer(), cell_value);
      return append_text(buffer(), Value::make_float(static_cast<double>(cell_value.as_int())));
    case TypeId::Float:
      return std::isnan(cell_value.as_float()) ? buffer().append("NaN")
                                               : append_text(buffer(), cell_value);
    case TypeId::Bool:
    case TypeId::Date:
    case TypeId::DateTime:
    case TypeId::Decimal:
      return append_text(buffer(), cell_value);
    case TypeId::Str:
    case TypeId::Bytes:
      if (!cell_value.is_ascii()) require_utf8(cell_value.text());
      // In a column of mixed types, only the quotes distinguish "1" from 1.
      return append_text_field(cell_value.text(), type.type_id == TypeId::Json);
    case TypeId::Tuple:
    case TypeId::List:
    case TypeId::Dict:
      json_.clear();
      append_typed_json_cell(json_, type, cell_value, arena_);
      return append_text_field(json_.view(), false);
    default:
      json_.clear();
      append_text(json_, value);
      return append_text_field(json_.view(), false);
  }
}

void CsvSink::append_text_field(std::string_view text, bool always_quote) {
  const bool needs_apostrophe = for_spreadsheet_ && is_formula_like(text);
  if (!needs_apostrophe && !always_quote && !needs_quotes(text)) {
    return buffer().append_padded(text);
  }
  char* destination = buffer().reserve((2 * text.size()) + 3);
  *destination++ = '"';
  if (needs_apostrophe) *destination++ = '\'';
  for (const char byte : text) {
    destination[0] = destination[1] = byte;
    destination += byte == '"' ? 2 : 1;
  }
  *destination++ = '"';
  buffer().commit(destination);
}

JsonLinesSink::JsonLinesSink(OutputStream stream, ColumnSplitter columns,
                             const std::vector<std::string>& names,
                             std::optional<size_t> record_member)
    : file_(std::move(stream)),
      columns_(std::move(columns)),
      record_member_(record_member),
      labels_(names.size()) {
  for (size_t index = 0; index < names.size(); ++index) {
    labels_[index].push(',');
    append_json(labels_[index], Value::make_str(arena_.copy_string(names[index]), false));
    labels_[index].push(':');
  }
}

inline void JsonLinesSink::append_json_member(size_t name_index, Value value) {
  file_.buffer().append_padded(labels_[name_index].view());
  append_json_cell(file_.buffer(), value, arena_);
}

inline void JsonLinesSink::append_pair_member(size_t member_index, Value value,
                                              size_t first_column) {
  if (columns_.get_mapping(member_index) == ColumnMapping::Dropped) return;
  if (columns_.get_mapping(member_index) == ColumnMapping::Single)
    return append_json_member(first_column, value);
  value = to_cell(value, arena_).value;
  if (value.is(Tag::None))
    return append_json_member(columns_.column_types().size() + member_index, value);
  if (value.is(Tag::Tuple)) {
    for (const Value& item : value.items()) append_json_member(first_column++, item);
    return;
  }
  const FieldNames& fields = columns_.get_member_type(member_index).names;
  size_t expected_index = 0;
  for (const Pair& entry : value.as<Dict>()->pairs()) {
    const size_t index = fields.find_index(entry.key.text(), expected_index);
    append_json_member(first_column + index, entry.value);
    expected_index = index + 1;
  }
}

void JsonLinesSink::write(std::span<const Pair> pairs) {
  arena_.reset();
  Buffer& out = file_.buffer();
  const size_t key_column_count =
      columns_.get_mapping(0) == ColumnMapping::Flattened
          ? columns_.get_member_type(0).children.size()
          : static_cast<size_t>(columns_.get_mapping(0) == ColumnMapping::Single);
  for (const Pair& pair : pairs) {
    if (record_member_) {
      append_json_cell(out, *record_member_ == 0 ? pair.key : pair.value, arena_);
    } else {
      const size_t start = out.size();
      append_pair_member(0, pair.key, 0);
      append_pair_member(1, pair.value, key_column_count);
      if (out.size() == start) out.push(',');
      out.data()[start] = '{';  // replaces the first comma
      out.push('}');
    }
    out.push('\n');
    file_.write_if_full();
  }
}

}  // namespace mrfast
