// Builtins for str(), repr(), format(), f-string fields, str.format and the % operator.

#include <cmath>

#include "text/format.h"
#include "vm/builtins/text.h"

namespace mrfast::vm {
namespace {

template <bool kRepr>
[[gnu::noinline]] Value convert_to_string(Call call) {
  auto& site = call.site_state<StringBuilderSite>();
  const bool is_supported =
      kRepr ? append_repr(site.begin_string(), call[0]) : append_str(site.begin_string(), call[0]);
  return is_supported ? site.finish_string(call.arena()) : take_slow_path();
}

Value builtin_str(Call call) {
  if (call[0].is(Tag::Str)) return call[0];
  if (!call[0].is(Tag::Int)) return convert_to_string<false>(call);
  char* buffer = call.arena().allocate(kMaxNumberChars);
  const char* end = write_int(buffer, call[0].as_int());
  call.arena().trim_last(end);
  return Value::make_str({buffer, end}, true);
}

struct FormatSite : StringBuilderSite {
  std::optional<FormatSpec> spec;  // set if the spec is constant
};

std::unique_ptr<CallSiteState> prepare_format(const CallSiteInfo& call_site) {
  auto site = std::make_unique<FormatSite>();
  if (const auto spec = get_constant_str(call_site, 1)) {
    site->spec = FormatSpec::parse(*spec);
    if (!site->spec) return nullptr;
  }
  return site;
}

Value builtin_format(Call call) {
  auto& site = call.site_state<FormatSite>();
  std::optional<FormatSpec> spec = site.spec;
  if (!spec && call[1].is(Tag::Str)) spec = FormatSpec::parse(call[1].text());
  if (!spec || !append_formatted(site.begin_string(), call[0], *spec)) return take_slow_path();
  return site.finish_string(call.arena());
}

// A constant format string, as parsed by mrfast/_native/callbacks/format_templates.py.
struct TemplateSite : StringBuilderSite {
  struct Field {
    Value source;  // an Int argument index or a Str key
    char conversion;
    FormatSpec spec;
    std::string_view literal;  // the text after the field
  };

  std::string_view prefix;
  std::vector<Field> fields;
  Buffer converted;

  bool append_field(const Field& field, Value value) {
    if (field.conversion == 'd' && value.is(Tag::Float)) {
      if (!(std::abs(value.as_float()) < 0x1p63)) return false;
      value = Value::make_int(static_cast<int64_t>(value.as_float()));
    } else if (field.conversion == 'r' || (field.conversion == 's' && !value.is(Tag::Str))) {
      converted.clear();
      if (!(field.conversion == 'r' ? append_repr(converted, value)
                                    : append_str(converted, value))) {
        return false;
      }
      value = Value::make_str(converted.view(), false);
    }
    if (!append_formatted(buffer, value, field.spec)) return false;
    buffer.append_padded(field.literal);
    return true;
  }

  template <class GetArgument>
  Value render_template(Arena& arena, GetArgument get_argument) {
    begin_string().append_padded(prefix);
    for (const Field& field : fields) {
      if (!append_field(field, get_argument(field.source))) return take_slow_path();
    }
    return finish_string(arena);
  }
};

std::unique_ptr<CallSiteState> make_template_site(Value parts) {
  if (!is_sequence(parts)) return nullptr;
  auto site = std::make_unique<TemplateSite>();
  site->prefix = parts.items().front().text();
  for (const Value& part : parts.items().subspan(1)) {
    const std::span<const Value> field = part.items();
    const std::optional<FormatSpec> spec = FormatSpec::parse(field[2].text());
    if (!spec) return nullptr;
    const char conversion = field[1].size() == 0 ? '\0' : *field[1].data();
    site->fields.push_back({field[0], conversion, *spec, field[3].text()});
  }
  return site;
}

constexpr const char* kTemplatesModule = "mrfast._native.callbacks.format_templates";

std::unique_ptr<CallSiteState> prepare_str_format(const CallSiteInfo& call_site) {
  if (!get_constant_str(call_site, 0)) return nullptr;
  const Value count = Value::make_int(static_cast<int64_t>(call_site.argument_count()) - 2);
  const Value names = *call_site.get_constant(call_site.argument_count() - 1);
  return make_template_site(call_site.call_python(kTemplatesModule, "parse_format_template",
                                                  {*call_site.get_constant(0), count, names}));
}

Value str_format(Call call) {
  return call.site_state<TemplateSite>().render_template(
      call.arena(), [call](Value index) { return call[1 + index.as_int()]; });
}

std::unique_ptr<CallSiteState> prepare_percent(const CallSiteInfo& call_site) {
  if (!get_constant_str(call_site, 0)) return nullptr;
  return make_template_site(call_site.call_python(kTemplatesModule, "parse_percent_template",
                                                  {*call_site.get_constant(0)}));
}

Value format_percent(Call call) {
  auto& site = call.site_state<TemplateSite>();
  const Value arguments = call[1];
  if (site.fields.front().source.is(Tag::Str)) {
    if (!arguments.is(Tag::Dict)) return take_slow_path();
    return site.render_template(call.arena(), [&](Value key) {
      const Pair* entry = find_entry(*arguments.as<Dict>(), key, call.arena()).entry;
      return entry != nullptr ? entry->value : take_slow_path();
    });
  }
  const auto items = arguments.is(Tag::Tuple) ? arguments.items() : std::span(&arguments, 1);
  if (items.size() != site.fields.size()) return take_slow_path();
  return site.render_template(call.arena(), [items](Value index) { return items[index.as_int()]; });
}

const BuiltinTable kBuiltins{
    make_builtin<builtin_str>("str", "object", make_site_state<StringBuilderSite>)
        .with_effects(kIsPure | kReturnsNewObject)
        .with_result(Tag::Str),
    make_builtin<convert_to_string<true>>("repr", "value, /", make_site_state<StringBuilderSite>)
        .with_result(Tag::Str),
    make_builtin<builtin_str>("format", "value, /", make_site_state<StringBuilderSite>)
        .with_effects(kIsPure)
        .with_result(Tag::Str),
    make_builtin<builtin_format>("format", "value, spec, /", prepare_format).with_result(Tag::Str),
    make_builtin<str_format>(".format", "self, /, *rest, **names", prepare_str_format)
        .with_result(Tag::Str),
    make_builtin<format_percent>("operator.mod", "template, values, /", prepare_percent),
};

}  // namespace
}  // namespace mrfast::vm
