#include "formats/table/json_cell.h"

#include <cmath>

#include "value/text.h"

namespace mrfast {
namespace {

constexpr JsonStyle kCompact{.ensure_ascii = false, .item_separator = ",", .key_separator = ":"};
constexpr JsonStyle kEscaped{.ensure_ascii = true, .item_separator = ",", .key_separator = ":"};

template <typename AppendItem>
void append_array(Buffer& out, size_t item_count, AppendItem append_item) {
  out.push('[');
  for (size_t index = 0; index < item_count; ++index) {
    if (index > 0) out.push(',');
    append_item(index);
  }
  out.push(']');
}

// Like json.dumps, quotes the JSON text of a key that is not a string.
void append_key(Buffer& out, Value key, Arena& arena) {
  const size_t start = out.size();
  append_untyped_json(out, key);
  if (out.view()[start] == '"') return;
  const std::string_view text = arena.copy_string(out.view().substr(start));
  out.resize(start);
  append_json(out, Value::make_str(text, false), kCompact);
}

void append_entries(Buffer& out, std::span<const Pair> entries, Arena& arena) {
  out.push('{');
  for (size_t index = 0; index < entries.size(); ++index) {
    if (index > 0) out.push(',');
    append_key(out, entries[index].key, arena);
    out.push(':');
    append_json_cell(out, entries[index].value, arena);
  }
  out.push('}');
}

void append_fields(Buffer& out, const ColumnType& type, Value dict, Arena& arena) {
  auto* cells = arena.allocate<Value>(type.children.size());
  type.flatten_value(dict, cells, 1, arena);
  for (size_t index = 0; index < type.children.size(); ++index) {
    out.push(index == 0 ? '{' : ',');
    append_json(out, Value::make_str(arena.copy_string(type.names.names()[index]), false));
    out.push(':');
    append_typed_json_cell(out, type.children[index], cells[index], arena);
  }
  out.push('}');
}

}  // namespace

void append_untyped_json(Buffer& out, Value value) {
  const size_t start = out.size();
  append_json(out, value, kCompact);
  if (is_none_or_number(value.tag()) || value.is_ascii()) return;
  if (value.is(Tag::Str) && has_surrogate(value.text())) {
    out.resize(start);
    return append_json(out, value, kEscaped);
  }
  if (!value.is(Tag::Str)) require_utf8(out.view().substr(start));
}

void append_json_cell(Buffer& out, Value value, Arena& arena) {
  if (value.is(Tag::Int)) return append_text(out, value);
  if (value.is(Tag::Str) && value.is_ascii()) return append_json(out, value, kCompact);
  const auto [type_id, cell_value] = to_cell(value, arena);
  if (type_id == TypeId::Float && std::isnan(cell_value.as_float())) return out.append("null");
  if (type_id == TypeId::Tuple || type_id == TypeId::List) {
    const std::span<const Value> items = cell_value.items();
    return append_array(out, items.size(),
                        [&](size_t index) { append_json_cell(out, items[index], arena); });
  }
  if (type_id == TypeId::Dict) return append_entries(out, cell_value.as<Dict>()->pairs(), arena);
  append_untyped_json(out, is_primitive(type_id) ? cell_value : value);
}

void append_typed_json_cell(Buffer& out, const ColumnType& type, Value value, Arena& arena) {
  const auto [type_id, cell_value] = to_cell(value, arena);
  if (type_id == TypeId::Int && type.type_id == TypeId::Float) {
    return append_json(out, Value::make_float(static_cast<double>(cell_value.as_int())));
  }
  if (type_id != TypeId::Tuple && type_id != TypeId::List && type_id != TypeId::Dict)
    return append_json_cell(out, value, arena);
  if (type.type_id == TypeId::Dict) return append_fields(out, type, cell_value, arena);
  if (type.type_id != TypeId::Tuple && type.type_id != TypeId::List) {
    return append_json_cell(out, cell_value, arena);
  }
  const std::span<const Value> items = cell_value.items();
  append_array(out, items.size(), [&](size_t index) {
    append_typed_json_cell(out, type.children[type.type_id == TypeId::Tuple ? index : 0],
                           items[index], arena);
  });
}

}  // namespace mrfast
