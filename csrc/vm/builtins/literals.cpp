#include "vm/literals.h"

#include "text/list_builder.h"
#include "text/split.h"
#include "vm/builtins/text.h"

namespace mrfast::vm {
namespace {

// This limit is well below the nesting limit of CPython's parser.
constexpr int kMaxDepth = 32;

// A recursive-descent parser. Each parse method returns a value or take_slow_path().
class LiteralParser {
 public:
  LiteralParser(Value text, Arena& arena) : text_(text), arena_(arena) {}

  Value parse_all() {
    const Value result = parse_value(0);
    skip_spaces();
    return offset_ == text_.size() ? result : take_slow_path();
  }

 private:
  char peek_char() const { return offset_ < text_.size() ? text_.data()[offset_] : '\0'; }

  void skip_spaces() {
    while (peek_char() == ' ') ++offset_;
  }

  bool consume_char(char expected) {
    skip_spaces();
    const bool is_match = peek_char() == expected;
    offset_ += is_match ? 1 : 0;
    return is_match;
  }

  // Consumes and returns the longest run of bytes in `set`.
  std::string_view consume_run(const AsciiSet& set) {
    const size_t start = offset_;
    while (set.contains(peek_char())) ++offset_;
    return slice_bytes(text_, start, offset_).text();
  }

  Value parse_value(int depth) {
    if (depth >= kMaxDepth) return take_slow_path();
    if (consume_char('\'')) return parse_string('\'');
    if (consume_char('"')) return parse_string('"');
    if (consume_char('[')) return parse_sequence(']', depth + 1);
    if (consume_char('(')) return parse_sequence(')', depth + 1);
    if (consume_char('{')) return parse_dict(depth + 1);
    if (peek_char() <= '9') return parse_number();
    static constexpr AsciiSet kLetters("NoneTrueFalse");
    const std::string_view word = consume_run(kLetters);
    if (word == "None") return Value::make_none();
    return word == "True" || word == "False" ? Value::make_bool(word == "True") : take_slow_path();
  }

  Value parse_string(char quote) {
    const size_t start = offset_;
    for (; offset_ < text_.size(); offset_ += 16) {
      const auto chunk = simd::Bytes16::load(text_.data() + offset_);
      const uint32_t stop_mask =
          (chunk.match_equal(quote) | chunk.match_equal('\\') | chunk.match_range(0, 0x1F))
              .to_bitmask();
      if (stop_mask == 0) continue;
      offset_ += simd::find_first_bit(stop_mask);
      return peek_char() == quote ? slice_bytes(text_, start, offset_++) : take_slow_path();
    }
    return take_slow_path();
  }

  Value parse_number() {
    static constexpr AsciiSet kNumberCharacters("0123456789.e+-");
    const std::string_view text = consume_run(kNumberCharacters);
    const std::string_view magnitude = text.substr(text.starts_with('-') ? 1 : 0);
    if (magnitude.empty() || magnitude.front() < '0' || magnitude.front() > '9') {
      return take_slow_path();
    }
    if (int64_t integer = 0; parse_int(text, integer) == ParseStatus::Ok) {
      return magnitude.size() > 1 && magnitude.front() == '0' ? take_slow_path()
                                                              : Value::make_int(integer);
    }
    double real = 0;
    const bool is_float = text.find_first_of(".e") != std::string_view::npos;
    return is_float && parse_float(text, real) == ParseStatus::Ok ? Value::make_float(real)
                                                                  : take_slow_path();
  }

  Value parse_sequence(char closing_bracket, int depth) {
    ListBuilder items(arena_);
    bool has_comma = true;
    while (!consume_char(closing_bracket)) {
      const Value item = has_comma ? parse_value(depth) : take_slow_path();
      if (is_failure(item)) return item;
      items.push(item);
      has_comma = consume_char(',');
    }
    List* list = items.finish_list();
    if (closing_bracket == ']') return Value::make_container(list);
    return list->size == 1 && !has_comma ? list->items[0]
                                         : Value::make_tuple(list->items, list->size);
  }

  Value parse_dict(int depth) {
    Dict* entries = make_empty_dict(arena_);
    for (bool has_comma = true; !consume_char('}'); has_comma = consume_char(',')) {
      const Value key = has_comma ? parse_value(depth) : take_slow_path();
      if (is_failure(key) || !consume_char(':')) return take_slow_path();
      const Value item = parse_value(depth);
      Pair* entry = is_failure(item) ? nullptr : find_or_add_entry(*entries, key, arena_);
      if (entry == nullptr) return take_slow_path();
      entry->value = item;
    }
    return Value::make_container(entries);
  }

  Value text_;
  Arena& arena_;
  size_t offset_ = 0;
};

Value ast_literal_eval(Call call) {
  return call[0].is(Tag::Str) ? read_literal(call[0], call.arena()) : take_slow_path();
}

const BuiltinTable kBuiltins{make_builtin<ast_literal_eval>("ast.literal_eval", "text, /")};

}  // namespace

Value read_literal(Value text, Arena& arena) {
  if (!text.is_ascii() && has_surrogate(text.text())) return take_slow_path();
  return LiteralParser(text, arena).parse_all();
}

}  // namespace mrfast::vm
