#include "text/json/json_layout.h"

#include <utility>

#include "text/numbers.h"
#include "value/text.h"

namespace mrfast {
namespace {

using simd::Bytes16;

// Above these limits the keys are data rather than a schema, and simdjson is faster.
constexpr size_t kMaxSeparators = 2048;
constexpr int kMaxAlternatives = 8;
constexpr int kMaxDepth = 16;

bool is_whitespace(char byte) {
  return byte == ' ' || byte == '\n' || byte == '\r' || byte == '\t';
}

}  // namespace

// Parses one text in a single pass. Each parse method takes a pointer to the start of its element
// and returns a pointer past the element, or null on failure. Neither pointer exceeds `end_`.
class JsonLayoutCache::Scanner {
 public:
  Scanner(JsonLayoutCache& cache, Value text, Arena& arena)
      : cache_(cache), arena_(arena), end_(text.data() + text.size()), ascii_(text.is_ascii()) {}

  const char* skip_whitespace(const char* cursor) const {
    while (cursor < end_ && is_whitespace(*cursor)) ++cursor;
    return cursor;
  }

  const char* parse_container(const char* cursor, Layout& layout, int depth, Value& out) {
    if (depth >= kMaxDepth || cursor == end_) return nullptr;
    if (*cursor == '{') return parse_object(cursor, layout, depth + 1, out);
    return *cursor == '[' ? parse_array(cursor + 1, layout, depth + 1, out) : nullptr;
  }

 private:
  const char* parse_object(const char* cursor, Layout& layout, int depth, Value& out) {
    Dict* dict = arena_.allocate_dict(layout.max_member_count);
    Pair* entry = dict->entries;
    for (Separator** alternatives = &layout.first;; ++entry) {
      Separator* separator = *alternatives;
      while (separator != nullptr && !matches_separator(*separator, cursor)) {
        separator = separator->alternative;
      }
      if (separator == nullptr) [[unlikely]] {
        const std::span<const Pair> previous(dict->entries, entry);
        separator = add_separator(cursor, alternatives, previous);
        if (separator == nullptr) return nullptr;
        if (separator->key_start != 0 && previous.size() == layout.max_member_count) {
          dict = arena_.allocate_dict(++layout.max_member_count);
          entry = std::ranges::copy(previous, dict->entries).out;
        }
      }
      if (separator->key_start == 0) {
        dict->size = entry - dict->entries;
        out = Value::make_container(dict);
        return cursor + separator->size;
      }
      entry->key = separator->key.with_data(cursor + separator->key_start);
      cursor = parse_value(cursor + separator->size, separator->inner, depth, entry->value);
      if (cursor == nullptr) return nullptr;
      alternatives = &separator->next;
    }
  }

  [[gnu::always_inline]] bool matches_separator(const Separator& separator,
                                                const char* cursor) const {
    const uint32_t equal_bytes =
        Bytes16::load(cursor).match_equal(Bytes16::load(separator.text)).to_bitmask();
    return (~equal_bytes & separator.head_mask) == 0 && separator.size <= end_ - cursor &&
           (separator.size <= 16 ||
            std::memcmp(cursor + 16, separator.text + 16, separator.size - 16) == 0);
  }

  // Parses the separator at `start` and appends it to `alternatives`, the separators that may
  // follow the members `previous`. Returns null if the separator is invalid or a limit is reached.
  [[gnu::noinline]] Separator* add_separator(const char* start, Separator** alternatives,
                                             std::span<const Pair> previous) {
    for (int count = 1; *alternatives != nullptr; alternatives = &(*alternatives)->alternative) {
      if (++count > kMaxAlternatives) return nullptr;
    }
    if (cache_.separators_.size() >= kMaxSeparators) return nullptr;
    Separator separator;
    const char* cursor = start;
    const auto consume_char = [&](char byte) {
      cursor = skip_whitespace(cursor);
      if (cursor >= end_ || *cursor != byte) return false;
      ++cursor;
      return true;
    };
    if (previous.empty()) ++cursor;
    if (!consume_char('}')) {
      if ((!previous.empty() && !consume_char(',')) || !consume_char('"')) return nullptr;
      separator.key_start = cursor - start;
      cursor = parse_string(cursor, separator.key);
      if (cursor == nullptr || !consume_char(':')) return nullptr;
      cursor = skip_whitespace(cursor);
      const std::string_view key = separator.key.text();
      separator.key = Value::make_str(key, is_ascii(key));
      const auto has_same_key = [key](const Pair& entry) { return entry.key.text() == key; };
      if (std::ranges::any_of(previous, has_same_key)) return nullptr;
    }
    separator.size = cursor - start;
    if (separator.size > Separator::kMaxBytes) return nullptr;
    separator.head_mask = simd::mask_low_bits(std::min(separator.size, 16U));
    std::copy(start, cursor, separator.text);
    return *alternatives = &cache_.separators_.emplace_back(separator);
  }

  const char* parse_array(const char* cursor, Layout& layout, int depth, Value& out) {
    constexpr size_t kInitialCapacity = 8;
    List* list = arena_.allocate_list(kInitialCapacity);
    list->size = 0;
    out = Value::make_container(list);
    cursor = skip_whitespace(cursor);
    if (cursor < end_ && *cursor == ']') return cursor + 1;
    while (true) {
      if (list->size == list->capacity) {
        list->capacity *= 2;
        auto* items = arena_.allocate<Value>(list->capacity);
        std::copy_n(std::exchange(list->items, items), list->size, items);
      }
      cursor = parse_value(cursor, layout, depth, list->items[list->size++]);
      if (cursor == nullptr) return nullptr;
      cursor = skip_whitespace(cursor);
      if (cursor == end_) return nullptr;
      if (*cursor != ',') return *cursor == ']' ? cursor + 1 : nullptr;
      cursor = skip_whitespace(cursor + 1);
    }
  }

  [[gnu::always_inline]] const char* parse_value(const char* cursor, Layout& layout, int depth,
                                                 Value& out) {
    if (*cursor == '"') return parse_string(cursor + 1, out);
    if (*cursor <= '9') return parse_number(cursor, out);
    return parse_other_value(cursor, layout, depth, out);
  }

  [[gnu::noinline]] const char* parse_other_value(const char* cursor, Layout& layout, int depth,
                                                  Value& out) {
    const std::string_view remaining(cursor, end_);
    const bool is_true = remaining.starts_with("true");
    if (is_true || remaining.starts_with("false")) {
      out = Value::make_bool(is_true);
      return cursor + (is_true ? 4 : 5);
    }
    if (!remaining.starts_with("null")) return parse_container(cursor, layout, depth, out);
    out = Value::make_none();
    return cursor + 4;
  }

  // `start` points just past the opening quote.
  [[gnu::always_inline]] const char* parse_string(const char* start, Value& out) const {
    for (const char* cursor = start; cursor < end_; cursor += 16) {
      const auto chunk = Bytes16::load(cursor);
      const uint32_t stop_mask =
          (chunk.match_equal('"') | chunk.match_equal('\\') | chunk.match_range(0, 0x1F))
              .to_bitmask();
      if (stop_mask == 0) continue;
      cursor += simd::find_first_bit(stop_mask);
      out = Value::make_str({start, cursor}, ascii_);
      return cursor < end_ && *cursor == '"' ? cursor + 1 : nullptr;
    }
    return nullptr;
  }

  [[gnu::always_inline]] const char* parse_number(const char* start, Value& out) const {
    const auto chunk = Bytes16::load(start);
    const size_t count = simd::find_first_bit(~chunk.match_range('0', '9').to_bitmask());
    const char* cursor = start + count;
    const bool is_short_int = count - 1 < 15 && *cursor != '.' && (*cursor | 0x20) != 'e';
    if (!is_short_int || (*start == '0' && count > 1) || cursor > end_) {
      return parse_number_slow(start, out);
    }
    uint64_t magnitude = 0;
    digits::parse_digits(chunk, count, count, magnitude);
    out = Value::make_int(static_cast<int64_t>(magnitude));
    return cursor;
  }

  [[gnu::noinline]] const char* parse_number_slow(const char* start, Value& out) const {
    const char* cursor = start;
    const auto consume_char = [&](char first_choice, char second_choice) {
      if (cursor >= end_ || (*cursor != first_choice && *cursor != second_choice)) return false;
      ++cursor;
      return true;
    };
    const auto consume_digits = [&] {
      const char* first = cursor;
      for (int count = 16; count == 16 && cursor < end_; cursor += count) {
        count = std::countr_one(Bytes16::load(cursor).match_range('0', '9').to_bitmask());
      }
      cursor = std::min(cursor, end_);
      return cursor != first;
    };
    consume_char('-', '-');
    if (!consume_char('0', '0') && !consume_digits()) return nullptr;
    const char* integer_end = cursor;
    if (consume_char('.', '.') && !consume_digits()) return nullptr;
    if (consume_char('e', 'E')) {
      consume_char('+', '-');
      if (!consume_digits()) return nullptr;
    }
    int64_t integer = 0;
    double real = 0;
    const ParseStatus status = cursor == integer_end ? parse_int({start, cursor}, integer)
                                                     : parse_float({start, cursor}, real);
    out = cursor == integer_end ? Value::make_int(integer) : Value::make_float(real);
    return status == ParseStatus::Ok ? cursor : nullptr;
  }

  JsonLayoutCache& cache_;
  Arena& arena_;
  const char* const end_;
  const bool ascii_;
};

bool JsonLayoutCache::read(Value text, Arena& arena, Value& out) {
  Scanner scanner(*this, text, arena);
  const char* cursor = scanner.parse_container(text.data(), root_, 0, out);
  return cursor != nullptr && scanner.skip_whitespace(cursor) == text.data() + text.size();
}

}  // namespace mrfast
