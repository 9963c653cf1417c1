// Case conversion and the is...() predicates of str and bytes.

#include "text/casing.h"
#include "text/split.h"
#include "vm/builtins/text.h"

namespace mrfast::vm {
namespace {

template <CaseConversion kConversion>
Value change_case(Call call) {
  const Value text = call[0];
  constexpr bool kIsUpper = kConversion == CaseConversion::Upper;
  if (kConversion <= CaseConversion::Fold &&
      (text.is_ascii() || (kConversion != CaseConversion::Fold && text.is(Tag::Bytes)))) {
    return flip_case(text, kIsUpper ? 'a' : 'A', kIsUpper ? 'z' : 'Z', call.arena());
  }
  return text.is(Tag::Str) ? convert_case(text, kConversion, call.arena()) : take_slow_path();
}

// Returns whether every byte of `text`, which must not be empty, is in `set`.
bool contains_only(std::string_view text, const AsciiSet& set) {
  for (size_t offset = 0;; offset += 16) {
    const size_t run_length = std::countr_zero(
        set.match_non_members(simd::Bytes16::load(text.data() + offset)).to_bitmask() | 1U << 16);
    if (offset + run_length >= text.size()) return true;
    if (run_length < 16) return false;
  }
}

constexpr std::string_view kAlphanumerics =
    "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
constexpr AsciiSet kAlnums(kAlphanumerics);
constexpr AsciiSet kDigits(kAlphanumerics.substr(0, 10));
constexpr AsciiSet kLetters(kAlphanumerics.substr(10));

template <unicode::Property kProperty>
Value test_property(Call call) {
  const Value text = call[0];
  constexpr bool kAppliesToBytes = kProperty != unicode::kDecimal && kProperty != unicode::kNumeric;
  if (!text.is(Tag::Str) && !(kAppliesToBytes && text.is(Tag::Bytes))) return take_slow_path();
  if (text.size() == 0) return Value::make_bool(false);
  if (!is_single_byte(text)) return Value::make_bool(all_have_property(text, kProperty));
  const AsciiSet& set = kProperty == unicode::kSpace   ? get_ascii_whitespace(text)
                        : kProperty == unicode::kAlpha ? kLetters
                        : kProperty == unicode::kAlnum ? kAlnums
                                                       : kDigits;
  return Value::make_bool(contains_only(text.text(), set));
}

Value str_isprintable(Call call) {
  return call[0].is(Tag::Str) ? Value::make_bool(all_have_property(call[0], unicode::kPrintable))
                              : take_slow_path();
}

template <unicode::Property kCase>
Value test_case(Call call) {
  return call[0].is(Tag::Str) ? Value::make_bool(is_all_in_case(call[0], kCase)) : take_slow_path();
}

Value str_istitle(Call call) {
  return call[0].is(Tag::Str) ? Value::make_bool(is_title(call[0])) : take_slow_path();
}

Value str_isascii(Call call) {
  return is_text(call[0]) ? Value::make_bool(call[0].is_ascii() || is_ascii(call[0].text()))
                          : take_slow_path();
}

const BuiltinTable kBuiltins{
    make_builtin<change_case<CaseConversion::Lower>>(".lower", "self, /")
        .with_result(Tag::Str, Tag::Bytes),
    make_builtin<change_case<CaseConversion::Upper>>(".upper", "self, /")
        .with_result(Tag::Str, Tag::Bytes),
    make_builtin<change_case<CaseConversion::Fold>>(".casefold", "self, /"),
    make_builtin<change_case<CaseConversion::Title>>(".title", "self, /"),
    make_builtin<change_case<CaseConversion::Capitalize>>(".capitalize", "self, /"),
    make_builtin<change_case<CaseConversion::Swap>>(".swapcase", "self, /"),
    make_predicate<test_property<unicode::kAlpha>>(".isalpha", "self, /").with_effects(kIsPure),
    make_predicate<test_property<unicode::kAlnum>>(".isalnum", "self, /"),
    make_predicate<test_property<unicode::kDecimal>>(".isdecimal", "self, /"),
    make_predicate<test_property<unicode::kDigit>>(".isdigit", "self, /").with_effects(kIsPure),
    make_predicate<test_property<unicode::kNumeric>>(".isnumeric", "self, /"),
    make_predicate<test_property<unicode::kSpace>>(".isspace", "self, /"),
    make_predicate<str_isprintable>(".isprintable", "self, /"),
    make_predicate<test_case<unicode::kLower>>(".islower", "self, /"),
    make_predicate<test_case<unicode::kUpper>>(".isupper", "self, /"),
    make_predicate<str_istitle>(".istitle", "self, /"),
    make_predicate<str_isascii>(".isascii", "self, /"),
};

}  // namespace
}  // namespace mrfast::vm
