#include "text/json/json_reader.h"

#include <simdjson.h>

#include <unordered_map>

#include "base/limits.h"
#include "value/text.h"

namespace mrfast {
namespace {

namespace dom = simdjson::dom;

static_assert(kPadding >= simdjson::SIMDJSON_PADDING);

// Up to this many members, comparing all pairs of keys is faster than hashing them.
constexpr size_t kMaxLinearScanMembers = 24;
// simdjson's size() saturates at this value.
constexpr size_t kSaturatedSize = 0xFFFFFF;

Value copy_string(std::string_view text, Arena& arena) {
  text = arena.copy_string(text);
  return Value::make_str(text, is_ascii(text));
}

bool convert_element(dom::element element, Arena& arena, Value& out);

bool convert_array(dom::array array, Arena& arena, Value& out) {
  if (array.size() >= kSaturatedSize) return false;
  out = Value::make_container(arena.allocate_list(array.size()));
  Value* item = out.as<List>()->items;
  for (const dom::element element : array) {
    if (!convert_element(element, arena, *item++)) return false;
  }
  return true;
}

// A duplicate key keeps its first position and takes its last value.
bool convert_object(dom::object object, Arena& arena, Value& out) {
  if (object.size() >= kSaturatedSize) return false;
  Dict* dict = arena.allocate_dict(object.size());
  out = Value::make_container(dict);
  std::unordered_map<std::string_view, uint32_t> indexes;
  uint32_t size = 0;
  for (const auto [key, element] : object) {
    uint32_t index = 0;
    if (dict->capacity > kMaxLinearScanMembers) {
      index = indexes.try_emplace(key, size).first->second;
    } else {
      while (index < size && dict->entries[index].key.text() != key) ++index;
    }
    if (index == size) dict->entries[size++].key = copy_string(key, arena);
    if (!convert_element(element, arena, dict->entries[index].value)) return false;
  }
  dict->size = size;
  return true;
}

bool convert_element(dom::element element, Arena& arena, Value& out) {
  switch (element.type()) {
    case dom::element_type::OBJECT:
      return convert_object(element.get_object().value_unsafe(), arena, out);
    case dom::element_type::ARRAY:
      return convert_array(element.get_array().value_unsafe(), arena, out);
    case dom::element_type::STRING:
      out = copy_string(element.get_string().value_unsafe(), arena);
      return true;
    case dom::element_type::INT64:
      out = Value::make_int(element.get_int64().value_unsafe());
      return true;
    case dom::element_type::DOUBLE:
      out = Value::make_float(element.get_double().value_unsafe());
      return true;
    case dom::element_type::BOOL:
      out = Value::make_bool(element.get_bool().value_unsafe());
      return true;
    case dom::element_type::NULL_VALUE:
      out = Value::make_none();
      return true;
    default:
      return false;
  }
}

// Returns whether CPython might accept a `text` that simdjson rejected, or raise a different error:
// RecursionError, or the ValueError for an int with too many digits.
bool may_differ_in_cpython(std::string_view text) {
  constexpr int kMaxDigitRun = 600;
  int bracket_count = 0;
  int digit_run = 0;
  for (const char byte : text) {
    bracket_count += byte == '[' || byte == '{' ? 1 : 0;
    digit_run = byte >= '0' && byte <= '9' ? digit_run + 1 : 0;
    if (bracket_count >= kMaxNesting || digit_run >= kMaxDigitRun) return true;
  }
  return text.find("NaN") != std::string_view::npos ||
         text.find("Infinity") != std::string_view::npos;
}

}  // namespace

struct JsonReader::Parser : dom::parser {};

JsonReader::JsonReader() = default;
JsonReader::~JsonReader() = default;

ParseStatus JsonReader::read_with_simdjson(std::string_view text, Arena& arena, Value& out) {
  // simdjson would skip a byte order mark.
  if (text.starts_with("\xEF\xBB\xBF")) return ParseStatus::Invalid;
  if (!parser_) {
    parser_ = std::make_unique<Parser>();
    if (parser_->allocate(text.size(), kMaxNesting) != simdjson::SUCCESS) throw std::bad_alloc();
  }
  dom::element root;
  switch (parser_->parse(text.data(), text.size(), false).get(root)) {
    case simdjson::SUCCESS:
      return convert_element(root, arena, out) ? ParseStatus::Ok : ParseStatus::Unsupported;
    case simdjson::EMPTY:
    case simdjson::TAPE_ERROR:
    case simdjson::T_ATOM_ERROR:
    case simdjson::F_ATOM_ERROR:
    case simdjson::N_ATOM_ERROR:
    case simdjson::UNCLOSED_STRING:
    case simdjson::UNESCAPED_CHARS:
      return may_differ_in_cpython(text) ? ParseStatus::Unsupported : ParseStatus::Invalid;
    default:
      return ParseStatus::Unsupported;
  }
}

}  // namespace mrfast
