// Builtins for json.loads and json.dumps.

#include "text/json/json_reader.h"
#include "vm/builtins/text.h"

namespace mrfast::vm {
namespace {

struct LoadsSite : CallSiteState {
  JsonReader reader;
};

Value json_loads(Call call) {
  if (!call[0].is(Tag::Str)) return take_slow_path();
  Value value;
  const ParseStatus status = call.site_state<LoadsSite>().reader.read(call[0], call.arena(), value);
  if (status == ParseStatus::Ok) return value;
  return status == ParseStatus::Invalid ? make_failure(Failure::JsonDecodeError) : take_slow_path();
}

struct DumpsSite : StringBuilderSite {
  JsonStyle style;
  bool sort_keys = false;
};

std::unique_ptr<CallSiteState> prepare_dumps(const CallSiteInfo& call_site) {
  const std::optional<bool> ensure_ascii = get_constant_bool(call_site, 1, true);
  const std::optional<bool> sort_keys = get_constant_bool(call_site, 2, false);
  const Value* separators = call_site.get_constant(3);
  if (!ensure_ascii || !sort_keys || separators == nullptr) return nullptr;
  auto site = std::make_unique<DumpsSite>();
  site->style.ensure_ascii = *ensure_ascii;
  site->sort_keys = *sort_keys;
  if (is_omitted(*separators)) return site;
  if (!separators->is(Tag::Tuple) || separators->size() != 2) return nullptr;
  const std::span<const Value> items = separators->items();
  if (!items[0].is(Tag::Str) || !items[1].is(Tag::Str)) return nullptr;
  site->style.item_separator = items[0].text();
  site->style.key_separator = items[1].text();
  return site;
}

// Replaces the containers in `value` with Tuple and Dict copies for append_json(). Returns false if
// `value` contains a type that JSON cannot represent.
bool normalize_for_json(Value& value, bool sort_keys, Arena& arena, int depth) {
  if (is_json_scalar(value.tag())) return true;
  if (depth >= kMaxNesting) return false;
  if (is_sequence(value)) {
    const std::span<Value> items(arena.allocate<Value>(value.items().size()), value.items().size());
    std::ranges::copy(value.items(), items.begin());
    value = Value::make_tuple(items.data(), items.size());
    return std::ranges::all_of(
        items, [&](Value& item) { return normalize_for_json(item, sort_keys, arena, depth + 1); });
  }
  if (!is_mapping(value)) return false;
  Dict* dict = arena.allocate_dict(value.as<Dict>()->size);
  const std::span<Pair> entries(dict->entries, dict->size);
  std::ranges::copy(value.as<Dict>()->pairs(), entries.begin());
  value = Value::make_container(dict);
  for (Pair& entry : entries) {
    const bool is_valid_key = sort_keys ? entry.key.is(Tag::Str) : is_json_scalar(entry.key.tag());
    if (!is_valid_key || !normalize_for_json(entry.value, sort_keys, arena, depth + 1)) {
      return false;
    }
  }
  if (sort_keys) std::ranges::sort(entries, {}, [](const Pair& entry) { return entry.key.text(); });
  return true;
}

Value json_dumps(Call call) {
  auto& site = call.site_state<DumpsSite>();
  Value value = call[0];
  if (!normalize_for_json(value, site.sort_keys, call.arena(), 0)) return take_slow_path();
  append_json(site.begin_string(), value, site.style);
  return site.finish_string(call.arena());
}

const BuiltinTable kBuiltins{
    make_builtin<json_loads>("json.loads", "s", make_site_state<LoadsSite>)
        .with_effects(kReturnsNewObject),
    make_builtin<json_dumps>("json.dumps",
                             "obj, *, ensure_ascii=, sort_keys=, separators=", prepare_dumps)
        .with_result(Tag::Str),
};

}  // namespace
}  // namespace mrfast::vm
