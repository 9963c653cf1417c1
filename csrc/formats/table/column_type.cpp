#include "formats/table/column_type.h"

#include <algorithm>
#include <utility>

namespace mrfast {
namespace {

constexpr uint32_t kIntDigits = 19;
constexpr uint32_t kDecimalDigits = 38;  // the precision of Arrow's decimal128
constexpr int64_t kMaxExactInt = int64_t{1} << 53;
// Arrow and Parquet readers reject types that are nested much deeper.
constexpr int kMaxDepth = 20;
// A Dict with more fields, most of them absent from each value, becomes a Map: its keys are data,
// such as the words of a word count.
constexpr size_t kMaxSparseFields = 64;
constexpr size_t kSparsityFactor = 4;

// The top-level limit exceeds the width of real tables. Nested limits are lower, to bound the
// total.
size_t get_max_fields(int depth) { return depth <= 1 ? 4096 : depth == 2 ? 256 : kMaxSparseFields; }

TypeId join_type_ids(TypeId a, TypeId b) {
  if (a > b) std::swap(a, b);
  if (a == b || a == TypeId::None) return b;
  const bool widens = (a == TypeId::Int && (b == TypeId::Float || b == TypeId::Decimal)) ||
                      (a == TypeId::Tuple && b == TypeId::List) ||
                      (a == TypeId::Dict && b == TypeId::Map);
  return widens ? b : TypeId::Json;
}

// `new_type_id` must be at least as wide as type.type_id.
void widen_type(ColumnType& type, TypeId new_type_id, int depth) {
  if (type.type_id == new_type_id) return;
  type.type_id = new_type_id;
  const std::vector<ColumnType> fields = std::exchange(type.children, {});
  type.names = {};
  if (new_type_id != TypeId::List && new_type_id != TypeId::Map) return;
  type.children.resize(new_type_id == TypeId::Map ? 2 : 1);
  if (new_type_id == TypeId::Map && !fields.empty()) type.children.front().type_id = TypeId::Str;
  for (const ColumnType& field : fields) type.children.back().merge_type(field, depth + 1);
}

ColumnType& get_or_add_field(ColumnType& type, std::string_view name, size_t expected_index) {
  const size_t index = type.names.find_index(name, expected_index);
  if (index == type.children.size()) {
    require_utf8(name);
    type.names.add_name(name);
    type.children.emplace_back();
  }
  return type.children[index];
}

// Throws if `value` contains, at any depth, an object that no table format supports.
void validate_cells(Value value, Arena& arena) {
  const auto [type_id, cell_value] = to_cell(value, arena);
  if (type_id == TypeId::Tuple || type_id == TypeId::List) {
    for (const Value& item : cell_value.items()) validate_cells(item, arena);
  } else if (type_id == TypeId::Dict) {
    for (const Pair& entry : cell_value.as<Dict>()->pairs()) {
      validate_cells(entry.key, arena);
      validate_cells(entry.value, arena);
    }
  }
}

// Returns the narrowest TypeId that can represent `cell` in a column of `type`.
TypeId get_required_type_id(const ColumnType& type, Cell cell, int depth) {
  if (!is_container(cell.type_id)) return cell.type_id;
  if (depth >= kMaxDepth) return TypeId::Json;
  if (cell.type_id == TypeId::Dict) {
    TypeId type_id = TypeId::Dict;
    for (const Pair& entry : cell.value.as<Dict>()->pairs()) {
      if (entry.key.is(Tag::None)) return TypeId::Json;  // Arrow maps have no null keys
      if (!entry.key.is(Tag::Str)) type_id = TypeId::Map;
    }
    return cell.value.as<Dict>()->size > get_max_fields(depth) ? TypeId::Map : type_id;
  }
  const size_t size = cell.value.items().size();
  const bool fits =
      type.type_id == TypeId::Tuple ? size == type.children.size() : size <= get_max_fields(depth);
  return fits ? cell.type_id : TypeId::List;
}

void observe_decimal(ColumnType& type, std::string_view text) {
  if (text.starts_with('-')) text.remove_prefix(1);
  const size_t point = std::min(text.find('.'), text.size());
  type.integer_digits = std::max<uint32_t>(type.integer_digits, point);
  if (point < text.size()) type.scale = std::max<uint32_t>(type.scale, text.size() - point - 1);
}

void observe_slow_path(ColumnType& type, Value value, Arena& arena, int depth);

inline bool covers_scalar(const ColumnType& type, Value value) {
  const bool has_same_type =
      static_cast<TypeId>(value.tag()) == type.type_id && is_primitive(value.tag());
  return has_same_type && (!value.is(Tag::Int) || type.has_inexact_int ||
                           (value.as_int() >= -kMaxExactInt && value.as_int() <= kMaxExactInt));
}

inline void observe_value(ColumnType& type, Value value, Arena& arena, int depth) {
  if (covers_scalar(type, value)) return;
  const bool is_covered_tuple =
      value.is(Tag::Tuple) && type.type_id == TypeId::Tuple &&
      std::ranges::equal(type.children, value.items(), [](const ColumnType& child, Value item) {
        return covers_scalar(child, item);
      });
  if (!is_covered_tuple) observe_slow_path(type, value, arena, depth);
}

void observe_dict(ColumnType& type, std::span<const Pair> entries, Arena& arena, int depth) {
  if (type.type_id == TypeId::Map) {
    for (const Pair& entry : entries) {
      observe_value(type.children[0], entry.key, arena, depth + 1);
      observe_value(type.children[1], entry.value, arena, depth + 1);
    }
    return;
  }
  type.max_dict_size = std::max<uint32_t>(type.max_dict_size, entries.size());
  for (size_t index = 0; index < entries.size(); ++index) {
    observe_value(get_or_add_field(type, entries[index].key.text(), index), entries[index].value,
                  arena, depth + 1);
  }
  if (type.children.size() > get_max_fields(depth)) widen_type(type, TypeId::Map, depth);
}

void observe_slow_path(ColumnType& type, Value value, Arena& arena, int depth) {
  const Cell cell = to_cell(value, arena);
  if (cell.type_id == TypeId::None) return;
  widen_type(type, join_type_ids(type.type_id, get_required_type_id(type, cell, depth)), depth);
  if (cell.type_id == TypeId::Dict) type.max_dict_size = std::max<uint32_t>(type.max_dict_size, 1);
  if (type.type_id == TypeId::Json) {
    validate_cells(cell.value, arena);
  } else if (cell.type_id == TypeId::Int) {
    type.integer_digits = std::max(type.integer_digits, kIntDigits);
    type.has_inexact_int |=
        cell.value.as_int() < -kMaxExactInt || cell.value.as_int() > kMaxExactInt;
  } else if (cell.type_id == TypeId::Decimal) {
    observe_decimal(type, cell.value.text());
  } else if (cell.type_id == TypeId::Dict) {
    observe_dict(type, cell.value.as<Dict>()->pairs(), arena, depth);
  } else if (type.type_id == TypeId::Tuple || type.type_id == TypeId::List) {
    const std::span<const Value> items = cell.value.items();
    const bool is_tuple = type.type_id == TypeId::Tuple;
    if (is_tuple) type.children.resize(items.size());
    for (size_t index = 0; index < items.size(); ++index) {
      observe_value(type.children[is_tuple ? index : 0], items[index], arena, depth + 1);
    }
  }
}

}  // namespace

ColumnType ColumnType::make_pair_type() {
  ColumnType type;
  type.type_id = TypeId::Tuple;
  type.children.resize(2);
  return type;
}

void ColumnType::observe_pairs(std::span<const Pair> pairs, Arena& arena) {
  ColumnType& key = children[0];
  ColumnType& value = children[1];
  for (const Pair& pair : pairs) {
    observe_value(key, pair.key, arena, 1);
    observe_value(value, pair.value, arena, 1);
  }
}

void ColumnType::merge_type(const ColumnType& other, int depth) {
  if (other.type_id == TypeId::None) return;
  const bool sizes_differ = type_id == TypeId::Tuple && other.type_id == TypeId::Tuple &&
                            children.size() != other.children.size();
  widen_type(*this, sizes_differ ? TypeId::List : join_type_ids(type_id, other.type_id), depth);
  if (other.type_id != type_id) {
    ColumnType widened = other;
    widen_type(widened, type_id, depth);
    return merge_type(widened, depth);
  }
  max_dict_size = std::max(max_dict_size, other.max_dict_size);
  integer_digits = std::max(integer_digits, other.integer_digits);
  scale = std::max(scale, other.scale);
  has_inexact_int |= other.has_inexact_int;
  if (type_id == TypeId::Tuple) children.resize(other.children.size());
  for (size_t index = 0; index < other.children.size(); ++index) {
    ColumnType& child = type_id == TypeId::Dict
                            ? get_or_add_field(*this, other.names.names()[index], index)
                            : children[index];
    child.merge_type(other.children[index], depth + 1);
  }
  if (type_id == TypeId::Dict && children.size() > get_max_fields(depth))
    widen_type(*this, TypeId::Map, depth);
}

void ColumnType::finalize_type(int depth) {
  const bool is_sparse =
      children.size() > std::max(kMaxSparseFields, kSparsityFactor * max_dict_size);
  // Parquet has no struct without fields.
  if (type_id == TypeId::Dict && (is_sparse || children.empty()))
    widen_type(*this, TypeId::Map, depth);
  if (type_id == TypeId::Tuple && children.empty()) widen_type(*this, TypeId::List, depth);
  if (type_id == TypeId::Map && children[0].type_id == TypeId::None)
    children[0].type_id = TypeId::Str;
  if ((type_id == TypeId::Float && has_inexact_int) ||
      (type_id == TypeId::Decimal && integer_digits + scale > kDecimalDigits)) {
    widen_type(*this, TypeId::Json, depth);
  }
  for (ColumnType& child : children) child.finalize_type(depth + 1);
  // Clears the statistics, so that finalized types compare equal if they describe the same column.
  max_dict_size = integer_digits = 0;
  has_inexact_int = false;
  if (type_id != TypeId::Decimal) scale = 0;
}

void ColumnType::flatten_value(Value value, Value* cells, size_t stride, Arena& arena) const {
  value = to_cell(value, arena).value;
  if (value.is(Tag::Tuple)) {
    for (size_t index = 0; index < children.size(); ++index)
      cells[index * stride] = value.items()[index];
    return;
  }
  for (size_t index = 0; index < children.size(); ++index)
    cells[index * stride] = Value::make_none();
  if (value.is(Tag::None)) return;
  size_t expected_index = 0;
  for (const Pair& entry : value.as<Dict>()->pairs()) {
    const size_t index = names.find_index(entry.key.text(), expected_index);
    cells[index * stride] = entry.value;
    expected_index = index + 1;
  }
}

}  // namespace mrfast
