// Builtins for the re module with constant patterns: its functions, and the methods of re.Pattern
// and re.Match.

#include "text/regex/regex.h"

#include <charconv>

#include "text/list_builder.h"
#include "vm/builtins/text.h"

namespace mrfast::vm {
namespace {

// Returns the group number for `key`, a group name or number, or nullopt if there is no such group.
std::optional<size_t> resolve_group(const Regex& regex, Value key) {
  if (key.is(Tag::Int)) {
    const auto number = static_cast<size_t>(key.as_int());
    return number <= regex.group_count() ? std::optional(number) : std::nullopt;
  }
  if (!key.is(Tag::Str)) return std::nullopt;
  for (const auto& [name, number] : regex.group_names()) {
    if (are_texts_equal(name, key)) return number.as_int();
  }
  return std::nullopt;
}

// The parsed replacement template of sub(): its literal text, and the (offset, group number) of
// each group reference.
struct Replacement {
  std::string source;
  Buffer literals;
  std::vector<std::pair<size_t, size_t>> groups;
  bool is_supported = true;

  void parse_template(const Regex& regex, std::string_view text) {
    if (text == source) return;
    source = text;
    literals.clear();
    groups.clear();
    is_supported = true;
    for (size_t index = 0; is_supported && (index = text.find('\\')) != std::string_view::npos;) {
      literals.append(text.substr(0, index));
      text.remove_prefix(index + 1);
      is_supported = parse_escape(regex, text);
    }
    literals.append(text);
  }

  bool parse_escape(const Regex& regex, std::string_view& text) {
    constexpr std::string_view kEscapeLetters = "\\nrt";
    if (text.empty()) return false;
    if (const size_t index = kEscapeLetters.find(text.front()); index != std::string_view::npos) {
      literals.push("\\\n\r\t"[index]);
      text.remove_prefix(1);
      return true;
    }
    const bool is_bracketed = text.starts_with("g<");
    const size_t end = is_bracketed ? text.find('>') : text.find_first_not_of("0123456789");
    // \0 and three-digit escapes are octal.
    if (is_bracketed ? end == std::string_view::npos
                     : std::min(end, text.size()) != 1 || text.front() == '0') {
      return false;
    }
    const std::string_view key = is_bracketed ? text.substr(2, end - 2) : text.substr(0, 1);
    text.remove_prefix(is_bracketed ? end + 1 : 1);
    uint32_t number = 0;
    const auto [stop, error] = std::from_chars(key.begin(), key.end(), number);
    const bool is_numeric = stop == key.end() && error == std::errc();
    const auto group =
        resolve_group(regex, is_numeric ? Value::make_int(number) : Value::make_str(key, false));
    if (group) groups.emplace_back(literals.size(), *group);
    return group.has_value();
  }

  void append_expansion(const Match& match, Buffer& out) const {
    size_t start = 0;
    for (const auto& [offset, group] : groups) {
      out.append_padded(literals.view().substr(start, offset - start));
      out.append_padded(match.group(group, slice_bytes(match.subject, 0, 0)).text());
      start = offset;
    }
    out.append_padded(literals.view().substr(start));
  }
};

struct RegexSite : StringBuilderSite {
  RegexSite(std::string_view pattern, int flags, TextHost::PatternInfo info)
      : regex(pattern, flags, std::move(info)) {}

  Regex regex;
  Replacement replacement;
};

// Argument 0 is a compiled pattern or a pattern string. With kHasFlags, the last argument is
// `flags`.
template <bool kHasFlags>
std::unique_ptr<CallSiteState> prepare_regex(const CallSiteInfo& call_site) {
  const Value* pattern_argument = call_site.get_constant(0);
  const Value* flags_argument =
      kHasFlags ? call_site.get_constant(call_site.argument_count() - 1) : nullptr;
  if (pattern_argument == nullptr || (kHasFlags && flags_argument == nullptr)) return nullptr;
  const Value source = call_site.call_python(
      "mrfast._native.callbacks.patterns", "normalize_pattern",
      {*pattern_argument,
       kHasFlags && !flags_argument->is(Tag::Missing) ? *flags_argument : Value::make_int(0)});
  if (!source.is(Tag::Tuple)) return nullptr;
  const std::string_view pattern = source.items()[0].text();
  const auto flags = static_cast<int>(source.items()[1].as_int());
  std::optional<TextHost::PatternInfo> info =
      TextHost::get_instance()->analyze_pattern(pattern, flags);
  return info ? std::make_unique<RegexSite>(pattern, flags, std::move(*info)) : nullptr;
}

Value as_value(const Match* match) { return Value::make_pointer(Tag::Match, match); }

template <Regex::Anchor kAnchor>
Value find_first_match(Call call) {
  if (!call[1].is(Tag::Str)) return take_slow_path();
  Regex& regex = call.site_state<RegexSite>().regex;
  Match* match = regex.allocate_match(call[1], call.arena());
  const Regex::MatchStatus status = regex.find_match(*match, kAnchor);
  if (status == Regex::MatchStatus::Matched) return as_value(match);
  return status == Regex::MatchStatus::NoMatch ? Value::make_none() : take_slow_path();
}

Value collect_groups(const Match& match, Value default_value, Arena& arena) {
  const size_t count = match.regex->group_count();
  auto* items = arena.allocate<Value>(count);
  for (size_t index = 0; index < count; ++index) {
    items[index] = match.group(index + 1, default_value);
  }
  return Value::make_tuple(items, count);
}

// Returns a List of `make_item(match)` for each match in argument 1.
template <class MakeItem>
Value collect_matches(Call call, MakeItem make_item) {
  if (!call[1].is(Tag::Str)) return take_slow_path();
  ListBuilder items(call.arena());
  const bool is_supported = call.site_state<RegexSite>().regex.for_each_match(
      call[1], call.arena(), [&](const Match& match) {
        items.push(make_item(match));
        return true;
      });
  return is_supported ? Value::make_container(items.finish_list()) : take_slow_path();
}

Value re_findall(Call call) {
  const size_t group_count = call.site_state<RegexSite>().regex.group_count();
  const Value empty = slice_bytes(call[1], 0, 0);
  return collect_matches(call, [&](const Match& match) {
    return group_count <= 1 ? match.group(group_count, empty)
                            : collect_groups(match, empty, call.arena());
  });
}

Value re_finditer(Call call) {
  const Value matches = collect_matches(call, [call](const Match& match) {
    return as_value(match.regex->copy_match(match, call.arena()));
  });
  return is_failure(matches) ? matches : make_iterator(matches, call.arena());
}

// Converts a count or maxsplit argument, for which zero means unlimited.
std::optional<size_t> parse_match_limit(Value limit) {
  if (limit.is(Tag::Int) && limit.as_int() <= 0) {
    return limit.as_int() == 0 ? std::optional(kUnlimitedSplits) : std::nullopt;
  }
  return parse_count_limit(limit);
}

Value re_split(Call call) {
  const Value text = call[1];
  std::optional<size_t> remaining = parse_match_limit(call[2]);
  if (!text.is(Tag::Str) || !remaining) return take_slow_path();
  Regex& regex = call.site_state<RegexSite>().regex;
  ListBuilder parts(call.arena());
  size_t start = 0;
  const bool is_supported = regex.for_each_match(text, call.arena(), [&](const Match& match) {
    parts.push(slice_bytes(text, start, match.start(0)));
    for (size_t group = 1; group <= regex.group_count(); ++group) parts.push(match.group(group));
    start = match.end(0);
    return --*remaining != 0;
  });
  parts.push(slice_bytes(text, start, text.size()));
  return is_supported ? Value::make_container(parts.finish_list()) : take_slow_path();
}

Value re_sub(Call call) {
  const Value text = call[2];
  std::optional<size_t> remaining = parse_match_limit(call[3]);
  if (!text.is(Tag::Str) || !call[1].is(Tag::Str) || !remaining) return take_slow_path();
  auto& site = call.site_state<RegexSite>();
  site.replacement.parse_template(site.regex, call[1].text());
  if (!site.replacement.is_supported) return take_slow_path();
  Buffer& out = site.begin_string();
  size_t start = 0;
  const bool is_supported = site.regex.for_each_match(text, call.arena(), [&](const Match& match) {
    out.append_padded(slice_bytes(text, start, match.start(0)).text());
    site.replacement.append_expansion(match, out);
    start = match.end(0);
    return --*remaining != 0 && out.size() <= kMaxRecordBytes;
  });
  out.append_padded(text.text().substr(start));
  return is_supported ? site.finish_string(call.arena()) : take_slow_path();
}

// Calls a method of re.Match. None raises AttributeError natively, because jobs catch that error to
// detect a failed match.
template <Value (*kMethod)(Call, const Match&)>
Value call_match_method(Call call) {
  if (call[0].is(Tag::Match)) return kMethod(call, *call[0].as<const Match>());
  return call[0].is(Tag::None) ? make_failure(Failure::AttributeError) : take_slow_path();
}

[[gnu::noinline]] Value get_group_slow(const Match& match, Value key) {
  const std::optional<size_t> group = key.is(Tag::Missing) ? 0 : resolve_group(*match.regex, key);
  return group ? match.group(*group) : take_slow_path();
}

Value get_group(const Match& match, Value key) {
  const auto number = static_cast<size_t>(key.as_int());
  return key.is(Tag::Int) && number <= match.regex->group_count() ? match.group(number)
                                                                  : get_group_slow(match, key);
}

Value match_group(Call call, const Match& match) { return get_group(match, call[1]); }

Value match_getitem(Call call) {
  return call[0].is(Tag::Match) ? get_group(*call[0].as<const Match>(), call[1]) : take_slow_path();
}

Value match_group_tuple(Call call, const Match& match) {
  if (call.size() <= 2) return take_slow_path();
  auto* items = call.arena().allocate<Value>(call.size() - 1);
  for (size_t index = 1; index < call.size(); ++index) {
    items[index - 1] = get_group(match, call[index]);
    if (is_failure(items[index - 1])) return take_slow_path();
  }
  return Value::make_tuple(items, call.size() - 1);
}

Value match_groups(Call call, const Match& match) {
  return collect_groups(match, call.has_argument(1) ? call[1] : Value::make_none(), call.arena());
}

Value match_groupdict(Call call, const Match& match) {
  const Value default_value = call.has_argument(1) ? call[1] : Value::make_none();
  Dict* dict = call.arena().allocate_dict(match.regex->group_names().size());
  Pair* entry = dict->entries;
  for (const auto& [name, number] : match.regex->group_names()) {
    *entry++ = {name, match.group(number.as_int(), default_value)};
  }
  return Value::make_container(dict);
}

template <bool kEnd>
Value match_boundary(Call call, const Match& match) {
  const std::optional<size_t> group =
      call.has_argument(1) ? resolve_group(*match.regex, call[1]) : 0;
  if (!group) return take_slow_path();
  if (match.start(*group) == Match::kUnset) return Value::make_int(-1);
  const Value prefix =
      slice_bytes(match.subject, 0, kEnd ? match.end(*group) : match.start(*group));
  return Value::make_int(static_cast<int64_t>(count_characters(prefix)));
}

Value match_span(Call call, const Match& match) {
  auto* bounds = call.arena().allocate<Value>(2);
  bounds[0] = match_boundary<false>(call, match);
  bounds[1] = match_boundary<true>(call, match);
  return is_failure(bounds[0]) ? bounds[0] : Value::make_tuple(bounds, 2);
}

using enum Regex::Anchor;
constexpr std::string_view kFunctionParameters = "pattern, string, flags=";
constexpr std::string_view kMethodParameters = "self, /, string";

const BuiltinTable kBuiltins{
    make_builtin<find_first_match<None>>("re.search", kFunctionParameters, prepare_regex<true>),
    make_builtin<find_first_match<Start>>("re.match", kFunctionParameters, prepare_regex<true>),
    make_builtin<find_first_match<Both>>("re.fullmatch", kFunctionParameters, prepare_regex<true>),
    make_builtin<re_findall>("re.findall", kFunctionParameters, prepare_regex<true>),
    make_builtin<re_finditer>("re.finditer", kFunctionParameters, prepare_regex<true>),
    make_builtin<re_split>("re.split", "pattern, string, maxsplit=, flags=", prepare_regex<true>),
    make_builtin<re_sub>("re.sub", "pattern, repl, string, count=, flags=", prepare_regex<true>),
    make_builtin<find_first_match<None>>("re.Pattern.search", kMethodParameters,
                                         prepare_regex<false>),
    make_builtin<find_first_match<Start>>("re.Pattern.match", kMethodParameters,
                                          prepare_regex<false>),
    make_builtin<find_first_match<Both>>("re.Pattern.fullmatch", kMethodParameters,
                                         prepare_regex<false>),
    make_builtin<re_findall>("re.Pattern.findall", kMethodParameters, prepare_regex<false>),
    make_builtin<re_finditer>("re.Pattern.finditer", kMethodParameters, prepare_regex<false>),
    make_builtin<re_split>("re.Pattern.split", "self, /, string, maxsplit=", prepare_regex<false>),
    make_builtin<re_sub>("re.Pattern.sub", "self, /, repl, string, count=", prepare_regex<false>),
    make_builtin<call_match_method<match_group>>(".group", "self, group=, /"),
    make_builtin<call_match_method<match_group_tuple>>(".group", "self, /, *rest")
        .with_lower_priority(),
    make_builtin<match_getitem>("operator.getitem", "match, group, /").with_lower_priority(),
    make_builtin<call_match_method<match_groups>>(".groups", "self, /, default="),
    make_builtin<call_match_method<match_groupdict>>(".groupdict", "self, /, default="),
    make_builtin<call_match_method<match_boundary<false>>>(".start", "self, group=, /"),
    make_builtin<call_match_method<match_boundary<true>>>(".end", "self, group=, /"),
    make_builtin<call_match_method<match_span>>(".span", "self, group=, /"),
};

}  // namespace
}  // namespace mrfast::vm
