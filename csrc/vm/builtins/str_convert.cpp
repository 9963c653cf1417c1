// Builtins that pad, translate, encode and decode a str or bytes, and ord() and chr().

#include <array>

#include "io/utf8.h"
#include "text/split.h"
#include "vm/builtins/text.h"

namespace mrfast::vm {
namespace {

enum class Side : uint8_t { Left, Right, Both, AfterSign };

template <Side kSide>
Value pad_text(Call call) {
  static constexpr std::array<char, 2 + kPadding> kFills = {' ', '0'};
  const Value text = call[0];
  if (!is_text(text) || !call[1].is(Tag::Int)) return take_slow_path();
  Value fill = make_text_like(text, {&kFills[kSide == Side::AfterSign ? 1 : 0], 1}, true);
  if (kSide != Side::AfterSign && call.has_argument(2)) fill = call[2];
  if (!are_same_text_type(text, fill) || count_characters(fill) != 1) return take_slow_path();
  const int64_t width = call[1].as_int();
  const auto length = static_cast<int64_t>(count_characters(text));
  if (width <= length) return text;
  if (static_cast<size_t>(width) > kMaxRecordBytes) return take_slow_path();
  const int64_t padding = width - length;
  const int64_t left_padding = kSide == Side::Right  ? 0
                               : kSide == Side::Both ? (padding / 2) + (padding & width & 1)
                                                     : padding;
  char* const buffer = call.arena().allocate(text.size() + (padding * fill.size()));
  char* out = buffer;
  for (int64_t index = 0; index < left_padding; ++index) {
    out = copy_padded(out, fill.data(), fill.size());
  }
  out = copy_padded(out, text.data(), text.size());
  for (int64_t index = left_padding; index < padding; ++index) {
    out = copy_padded(out, fill.data(), fill.size());
  }
  if (kSide == Side::AfterSign && (text.text().starts_with('-') || text.text().starts_with('+'))) {
    std::swap(buffer[0], buffer[left_padding]);
  }
  return make_text_like(text, {buffer, out}, text.is_ascii() && fill.is_ascii());
}

// A constant str.translate table.
struct TranslateSite : StringBuilderSite {
  std::vector<std::pair<char32_t, std::string>> replacements;  // sorted by code point
  std::array<uint8_t, 128> ascii_indexes{};  // indexes into `replacements`, plus one
  AsciiSet ascii_keys;
  bool has_non_ascii = false;

  const std::string* find_replacement(char32_t code_point) const {
    if (code_point < 128) {
      return ascii_indexes[code_point] != 0 ? &replacements[ascii_indexes[code_point] - 1].second
                                            : nullptr;
    }
    const auto match = std::ranges::lower_bound(replacements, code_point, {},
                                                [](auto& entry) { return entry.first; });
    return match != replacements.end() && match->first == code_point ? &match->second : nullptr;
  }
};

std::unique_ptr<CallSiteState> prepare_translation(const CallSiteInfo& call_site) {
  const Value* table = call_site.get_constant(1);
  if (table == nullptr || !table->is(Tag::Dict)) return nullptr;
  const auto is_code_point = [](Value value) {
    return value.is(Tag::Int) && value.as_int() >= 0 && value.as_int() < utf8::kCodePointCount;
  };
  auto site = std::make_unique<TranslateSite>();
  for (const auto& [key, value] : table->as<Dict>()->pairs()) {
    if (!is_code_point(key) ||
        !(is_code_point(value) || value.is(Tag::Str) || value.is(Tag::None))) {
      return nullptr;
    }
    std::string text(value.is(Tag::Str) ? value.text() : "");
    if (std::array<char, 4> buffer{}; is_code_point(value)) {
      text.assign(buffer.data(), utf8::write_code_point(buffer.data(), value.as_int()));
    }
    site->replacements.emplace_back(key.as_int(), std::move(text));
  }
  std::ranges::sort(site->replacements);
  std::string ascii_keys;
  for (const auto& [key, value] : site->replacements) {
    site->has_non_ascii = key >= 128;
    if (site->has_non_ascii) break;
    ascii_keys.push_back(static_cast<char>(key));
    site->ascii_indexes[key] = ascii_keys.size();
  }
  site->ascii_keys = AsciiSet(ascii_keys);
  return site;
}

Value str_translate(Call call) {
  if (!call[0].is(Tag::Str)) return take_slow_path();
  const std::string_view text = call[0].text();
  auto& site = call.site_state<TranslateSite>();
  Buffer& out = site.begin_string();
  size_t copied_end = 0;  // the end of the input that has been processed
  for (size_t block_offset = 0; block_offset < text.size() && out.size() <= kMaxRecordBytes;
       block_offset += 64) {
    const simd::Bytes64 block(text.data() + block_offset);
    uint64_t candidates =
        site.ascii_keys.match_members(block) & simd::mask_low_bits(text.size() - block_offset);
    if (site.has_non_ascii) {
      candidates |= block.match_non_ascii() & utf8::match_lead_bytes(text, block_offset);
    }
    for (; candidates != 0; candidates &= candidates - 1) {
      const size_t offset = block_offset + std::countr_zero(candidates);
      const std::string* replacement = site.find_replacement(utf8::peek_code_point(&text[offset]));
      if (replacement == nullptr) continue;
      out.append_padded(text.substr(copied_end, offset - copied_end));
      out.append(*replacement);
      copied_end = offset + utf8::get_sequence_length(text[offset]);
    }
  }
  if (copied_end == 0) return call[0];
  out.append_padded(text.substr(copied_end));
  return site.finish_string(call.arena());
}

// Returns true for UTF-8, false for another ASCII-compatible codec, and nullopt if `codec` or
// `errors` is unsupported.
std::optional<bool> is_utf8_codec(Value codec, Value errors) {
  const auto is_one_of = [](Value value, std::initializer_list<std::string_view> names) {
    return value.is(Tag::Str) && std::ranges::find(names, value.text()) != names.end();
  };
  if (!errors.is(Tag::Missing) && !is_one_of(errors, {"strict", "ignore", "replace"})) return {};
  if (codec.is(Tag::Missing) || is_one_of(codec, {"utf-8", "utf8", "UTF-8", "utf_8"})) return true;
  if (is_one_of(codec, {"ascii", "latin-1", "latin1", "latin_1", "iso-8859-1"})) return false;
  return {};
}

Value str_encode(Call call) {
  const Value text = call[0];
  const std::optional<bool> utf8 = is_utf8_codec(call[1], call[2]);
  if (!text.is(Tag::Str) || !utf8) return take_slow_path();
  const bool is_identity =
      text.is_ascii() || (*utf8 ? !has_surrogate(text.text()) : is_ascii(text.text()));
  return is_identity ? Value::make_bytes(text.text()) : take_slow_path();
}

Value bytes_decode(Call call) {
  const Value data = call[0];
  const std::optional<bool> utf8 = is_utf8_codec(call[1], call[2]);
  if (!data.is(Tag::Bytes) || !utf8) return take_slow_path();
  const bool ascii = is_ascii(data.text());
  const bool is_identity = ascii || (*utf8 && is_utf8(data.text()));
  return is_identity ? Value::make_str(data.text(), ascii) : take_slow_path();
}

Value builtin_ord(Call call) {
  const Value text = call[0];
  if (!is_text(text) || text.size() == 0) return take_slow_path();
  const char* cursor = text.data();
  const char32_t code_point =
      text.is(Tag::Str) ? utf8::read_code_point(cursor) : static_cast<uint8_t>(*cursor++);
  return cursor == text.text().end() ? Value::make_int(code_point) : take_slow_path();
}

Value builtin_chr(Call call) {
  const int64_t code_point = call[0].as_int();
  if (!call[0].is(Tag::Int) || code_point < 0 || code_point >= utf8::kCodePointCount) {
    return take_slow_path();
  }
  char* buffer = call.arena().allocate(4);
  return Value::make_str({buffer, utf8::write_code_point(buffer, code_point)}, code_point < 128);
}

const BuiltinTable kBuiltins{
    make_builtin<pad_text<Side::Right>>(".ljust", "self, width, fill=, /"),
    make_builtin<pad_text<Side::Left>>(".rjust", "self, width, fill=, /"),
    make_builtin<pad_text<Side::Both>>(".center", "self, width, fill=, /"),
    make_builtin<pad_text<Side::AfterSign>>(".zfill", "self, width, /"),
    make_builtin<str_translate>(".translate", "self, table, /", prepare_translation),
    make_builtin<str_encode>(".encode", "self, /, encoding=, errors=").with_result(Tag::Bytes),
    make_builtin<bytes_decode>(".decode", "self, /, encoding=, errors=").with_result(Tag::Str),
    make_builtin<builtin_ord>("ord", "character, /").with_result(Tag::Int),
    make_builtin<builtin_chr>("chr", "point, /").with_result(Tag::Str),
};

}  // namespace
}  // namespace mrfast::vm
