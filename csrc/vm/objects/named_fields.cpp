#include "vm/objects/named_fields.h"

#include "vm/builtin.h"

namespace mrfast::vm {
namespace {

// A larger dict that is not a table row is probably a lookup table, queried with varying keys.
constexpr size_t kMaxFieldCount = 64;

template <bool (*AreEqual)(Value, Value)>
[[gnu::always_inline]] inline bool has_field(Value record, size_t entry_index, Value name) {
  if (!record.is(Tag::Dict)) return false;
  const auto entries = record.as<Dict>()->pairs();
  return entry_index < entries.size() && entries[entry_index].key.is(Tag::Str) &&
         AreEqual(entries[entry_index].key, name);
}

struct FieldCache : CallSiteState {
  uint32_t last_index = 0;
};

[[gnu::noinline]] Value find_field(Call call) {
  if (!call[0].is(Tag::Dict)) return take_slow_path();
  Dict& dict = *call[0].as<Dict>();
  const LookupResult lookup = find_entry(dict, call[1], call.arena());
  if (lookup.entry == nullptr) {
    return lookup.is_conclusive ? make_failure(Failure::KeyError) : take_slow_path();
  }
  call.site_state<FieldCache>().last_index = lookup.entry - dict.entries;
  return lookup.entry->value;
}

// Implements `record["name"]`, with an inline cache of the entry's index.
Value get_field(Call call) {
  const size_t entry_index = call.site_state<FieldCache>().last_index;
  if (!has_field<are_texts_equal>(call[0], entry_index, call[1])) return find_field(call);
  return call[0].as<Dict>()->entries[entry_index].value;
}

// Copies the value at `entry_index` in each lane that looks up the same name as `first_lane` and
// has that name at `entry_index`.
template <bool kIsNameConstant>
LaneResult copy_fields(const Instruction* instruction, LaneMask lanes, size_t first_lane,
                       size_t entry_index) {
  const Value* records = instruction->operands[0];
  const Value* names = instruction->operands[1];
  const Value name = names[first_lane];
  const auto copy_matching_lanes = [=, out = instruction->out](auto has_entry) {
    return for_each_lane(lanes, [=](size_t lane) {
      const Value lane_name = names[lane];
      const bool has_same_name =
          kIsNameConstant || (lane_name.is(Tag::Str) && lane_name.data() == name.data() &&
                              lane_name.size() == name.size());
      if (!has_same_name || !has_entry(records[lane])) return false;
      out[lane] = records[lane].as<Dict>()->entries[entry_index].value;
      return true;
    });
  };
  if (records[first_lane].is_table_row()) {
    return {copy_matching_lanes([](Value record) { return record.is_table_row(); })};
  }
  if (name.size() > kMaxShortTextBytes) return {.unhandled = lanes};
  return {copy_matching_lanes(
      [=](Value record) { return has_field<are_short_texts_equal>(record, entry_index, name); })};
}

LaneResult get_field_in_lanes(const Instruction* instruction, LaneMask lanes, Context& context) {
  const size_t first_lane = simd::find_first_bit(lanes);
  const Call call(instruction, context, first_lane);
  if (is_failure(get_field(call))) return {.unhandled = lanes};
  return copy_fields<true>(instruction, lanes, first_lane,
                           call.site_state<FieldCache>().last_index);
}

const BuiltinTable kBuiltins{
    make_builtin<get_field>("vm.field", "", make_site_state<FieldCache>)
        .with_lane_handler(get_field_in_lanes)
        .with_effects(kReturnsItem | kInsertsDefault),
};

}  // namespace

LaneResult look_up_in_lanes(const Instruction* instruction, LaneMask lanes, Context& context) {
  const size_t first_lane = simd::find_first_bit(lanes);
  const Call call(instruction, context, first_lane);
  const Value record = call[0];
  if (!record.is(Tag::Dict) || !call[1].is(Tag::Str)) return {.unhandled = lanes};
  const size_t size = record.as<Dict>()->size;
  if (size > kMaxFieldCount && !record.is_table_row()) return {.unhandled = lanes};
  for (size_t entry_index = 0; entry_index < size; ++entry_index) {
    if (has_field<are_texts_equal>(record, entry_index, call[1])) {
      return copy_fields<false>(instruction, lanes, first_lane, entry_index);
    }
  }
  return {.unhandled = lanes};
}

}  // namespace mrfast::vm
