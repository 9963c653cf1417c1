#include "shuffle/map/aggregator.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "value/decimal.h"
#include "value/value_codec.h"

namespace mrfast {
namespace {

using Operation = AggregateSpec::Operation;

constexpr auto kUnmatchedHeader = static_cast<uint64_t>(Tag::Failure);
// Bounds the total size of the signatures, and keeps their ids within 16 bits.
constexpr size_t kMaxFieldTypeCount = size_t{1} << 16;
constexpr size_t kMaxUnrolledFields = 8;
// A sum from -2**59 to 2**59 is within the range of a Decimal's units.
constexpr int kSmallSumBits = 59;
static_assert(int64_t{1} << kSmallSumBits <= Decimal::kMaxUnits);

constexpr bool is_sum(Operation operation) {
  return operation == Operation::Add || operation == Operation::AddInts;
}

// Whether `value` replaces `state`. `operation` must not be a sum.
template <class Number>
bool should_replace(Operation operation, Number state, Number value) {
  switch (operation) {
    case Operation::Min:
      return value < state;
    case Operation::Max:
      return value > state;
    case Operation::SelectLe:
      return value <= state;
    case Operation::SelectGe:
      return value >= state;
    case Operation::SelectNotLt:
      return !(value < state);
    case Operation::SelectNotGt:
      return !(value > state);
    case Operation::SelectNotLe:
      return !(value <= state);
    default:
      return !(value >= state);
  }
}

// `state` or `value` is a Decimal. Returns false unless the result is an Int or a native Decimal.
bool accumulate_decimal(Operation operation, Value& state, Value value) {
  if (state.is(Tag::Float) || value.is(Tag::Float)) return false;
  const Decimal first = Decimal::from_value(state);
  const Decimal second = Decimal::from_value(value);
  if (!is_sum(operation)) {
    if (should_replace<__int128>(operation, 0, compare_decimals(second, first))) state = value;
    return true;
  }
  const auto sum = add_decimals(first, second);
  if (sum) state = sum->to_value();
  return sum.has_value();
}

// Accumulates `value` into `state`, each an Int, Float or Decimal. Returns false if only the
// combiner can compute the result.
bool accumulate(Operation operation, Value& state, Value value) {
  if (state.is(Tag::Int) && value.is(Tag::Int)) {
    int64_t result = 0;
    if (!is_sum(operation)) {
      result = (should_replace(operation, state.as_int(), value.as_int()) ? value : state).as_int();
    } else if (__builtin_add_overflow(state.as_int(), value.as_int(), &result)) {
      return false;
    }
    state = Value::make_int(result);
    return true;
  }
  if (state.is(Tag::Decimal) || value.is(Tag::Decimal))
    return accumulate_decimal(operation, state, value);
  if (is_sum(operation)) {
    const auto to_double = [](Value number) {
      return number.is(Tag::Float) ? number.as_float() : static_cast<double>(number.as_int());
    };
    state = Value::make_float(to_double(state) + to_double(value));
    return operation == Operation::Add;
  }
  // A long double holds every int64 exactly on both architectures.
  const auto to_long_double = [](Value number) -> long double {
    if (number.is(Tag::Float)) return number.as_float();
    return static_cast<long double>(number.as_int());
  };
  if (should_replace(operation, to_long_double(state), to_long_double(value))) state = value;
  return true;
}

}  // namespace

Aggregator::FieldType Aggregator::make_field_type(Operation operation, Value state) {
  const bool is_float = state.is(Tag::Float);
  if (is_sum(operation)) return {state.header(), is_float ? Kernel::FloatSum : Kernel::IntSum};
  if (is_float && operation == Operation::Min) return {state.header(), Kernel::FloatMin};
  if (is_float && operation == Operation::Max) return {state.header(), Kernel::FloatMax};
  return {state.header(), is_float ? Kernel::FloatSelection : Kernel::IntExtremum,
          should_replace(operation, 0, 1)};
}

// With a constant field count, each field has separate branch instructions, which predict well, and
// the new payloads stay in registers.
template <size_t kFieldCount, bool kIsScalar, bool kHasOnlyIntSums>
size_t Aggregator::aggregate_fast_path(std::span<const Pair> pairs, const uint32_t* ids,
                                       KeyTable::RowArray rows) {
  const size_t count = kFieldCount != 0 ? kFieldCount : field_count();
  const uint64_t tuple_header = Value::make_tuple(nullptr, count).header();
  std::array<uint64_t, kFieldCount> fixed_payloads{};
  uint64_t* payloads = kFieldCount != 0 ? fixed_payloads.data() : new_payloads_.data();
  // Most rows have one signature, so its address need not wait for the row to be loaded.
  uint16_t signature_id = last_signature_id_;
  const FieldType* types = &field_types_[signature_id * count];

  const auto aggregate_value = [&] [[gnu::always_inline]] (const Value& value, Row& row) {
    const Value* items = kIsScalar ? &value : value.as<const Value>();
    if (!kIsScalar && value.header() != tuple_header) [[unlikely]] {
      if (!value.is(Tag::Tuple) && !value.is(Tag::List)) return false;
      if (value.items().size() != count) return false;
      items = value.items().data();
    }
    if (row.signature_id != signature_id) [[unlikely]] {
      signature_id = row.signature_id;
      types = &field_types_[signature_id * count];
    }
    uint64_t biased_sums = 0;
#pragma GCC unroll 8
    for (size_t index = 0; index < count; ++index) {
      const FieldType& type = types[index];
      if (items[index].header() != type.header) [[unlikely]]
        return false;
      if (!kHasOnlyIntSums && type.kernel >= Kernel::FloatSum) {
        const auto state = load<double>(reinterpret_cast<const char*>(&row.state()[index]));
        const double item = items[index].as_float();
        double result = 0;
        if (type.kernel == Kernel::FloatMin) {
          result = item < state ? item : state;
        } else if (type.kernel > Kernel::FloatMin) {
          result = item > state ? item : state;
        } else if (type.kernel == Kernel::FloatSum) [[likely]] {
          result = state + item;
        } else if (std::islessgreater(item, state)) {
          result = (item > state) == type.selects_larger ? item : state;
        } else {
          return false;
        }
        payloads[index] = std::bit_cast<uint64_t>(result);
        continue;
      }
      auto state = static_cast<int64_t>(row.state()[index]);
      const int64_t item = items[index].as_int();
      if (kHasOnlyIntSums || type.kernel == Kernel::IntSum) {
        if (__builtin_add_overflow(state, item, &state)) [[unlikely]]
          return false;
        biased_sums |= static_cast<uint64_t>(state) + (uint64_t{1} << kSmallSumBits);
      } else {
        state = type.selects_larger ? std::max(state, item) : std::min(state, item);
      }
      payloads[index] = state;
    }
    if (biased_sums >> (kSmallSumBits + 1) != 0) [[unlikely]] {
      if (has_decimal_sum_) return false;
    }
#pragma GCC unroll 8
    for (size_t index = 0; index < count; ++index) row.state()[index] = payloads[index];
    return true;
  };

  const Pair* pair = pairs.data();
  for (const Pair* end = pair + pairs.size(); pair != end; ++pair, ++ids) {
    if (!aggregate_value(pair->value, rows[*ids])) [[unlikely]]
      break;
  }
  return pair - pairs.data();
}

template <bool kHasOnlyIntSums>
void Aggregator::select_fast_path() {
  constexpr auto kFastPaths = []<size_t... kCounts>(std::index_sequence<kCounts...> /*counts*/) {
    return std::array{&Aggregator::aggregate_fast_path<kCounts, false, kHasOnlyIntSums>...};
  }(std::make_index_sequence<kMaxUnrolledFields + 1>());
  fast_path_ = spec_.result_tag == Tag::None
                   ? &Aggregator::aggregate_fast_path<1, true, kHasOnlyIntSums>
                   : kFastPaths.at(field_count() <= kMaxUnrolledFields ? field_count() : 0);
}

Aggregator::Aggregator(AggregateSpec spec)
    : spec_(std::move(spec)),
      field_types_(field_count(), {.header = kUnmatchedHeader}),
      new_fields_(field_count()),
      new_payloads_(field_count()) {
  select_fast_path<true>();
}

size_t Aggregator::aggregate_batch(std::span<const Pair> pairs, const uint32_t* ids,
                                   const KeyTable& table) {
  // The mapper may have changed the decimal context since the previous batch.
  if (has_decimal_sum_ && !spec_.are_decimals_exact()) return 0;
  const KeyTable::RowArray rows = table.rows();
  for (size_t index = 0;; ++index) {
    index += (this->*fast_path_)(pairs.subspan(index), ids + index, rows);
    if (index == pairs.size() || !aggregate_slow_path(pairs[index].value, rows[ids[index]]))
      return index;
  }
}

// Handles a row's first value, a value with another signature, and a large sum.
bool Aggregator::aggregate_slow_path(Value value, Row& row) {
  std::span<const Value> items(&value, 1);
  if (spec_.result_tag != Tag::None) {
    if (!value.is(Tag::Tuple) && !value.is(Tag::List)) return false;
    items = value.items();
  }
  if (items.size() != new_fields_.size()) return false;

  const FieldType* last_types = &field_types_[last_signature_id_ * items.size()];
  bool has_last_signature = true;
  for (size_t index = 0; index < items.size(); ++index) {
    const AggregateSpec::Field& field = spec_.fields[index];
    const bool is_first_value = row.signature_id == 0 && !field.initial_value;
    Value item = items[index];
    if (item.is(Tag::Bool) && is_sum(field.operation) && !is_first_value) {
      item = Value::make_int(item.as_int());
    }
    const bool is_supported = item.is(Tag::Int) || item.is(Tag::Decimal) ||
                              (item.is(Tag::Float) && field.operation != Operation::AddInts);
    if (!is_supported) return false;
    Value state =
        row.signature_id != 0 ? get_field(row, index) : field.initial_value.value_or(item);
    if (!is_first_value && !accumulate(field.operation, state, item)) return false;
    if (state.is(Tag::Decimal) && is_sum(field.operation) && !allow_decimal_sum()) return false;
    new_fields_[index] = state;
    has_last_signature &= state.header() == last_types[index].header;
  }
  if (!has_last_signature) last_signature_id_ = intern_signature(row.signature_id);
  if (last_signature_id_ == 0) return false;
  row.signature_id = last_signature_id_;
  for (size_t index = 0; index < items.size(); ++index)
    row.state()[index] = new_fields_[index].as_int();
  return true;
}

// Checks the decimal context at the first Decimal. From then on, aggregate_batch() checks it.
bool Aggregator::allow_decimal_sum() {
  if (!has_decimal_sum_) has_decimal_sum_ = spec_.are_decimals_exact && spec_.are_decimals_exact();
  return has_decimal_sum_;
}

// Returns the id of the signature of new_fields_, or 0 if there are too many signatures.
// `current_id` is the row's previous signature, which is the most likely result.
uint16_t Aggregator::intern_signature(uint16_t current_id) {
  std::vector<uint64_t>& headers = new_payloads_;
  std::ranges::transform(new_fields_, headers.begin(), &Value::header);
  if (std::ranges::equal(headers,
                         std::span(&field_types_[current_id * headers.size()], headers.size()), {},
                         {}, &FieldType::header))
    return current_id;
  if (const auto match = signature_ids_.find(headers); match != signature_ids_.end())
    return match->second;
  if (field_types_.size() + headers.size() > kMaxFieldTypeCount) return 0;
  for (size_t index = 0; index < headers.size(); ++index) {
    field_types_.push_back(make_field_type(spec_.fields[index].operation, new_fields_[index]));
    if (field_types_.back().kernel != Kernel::IntSum) select_fast_path<false>();
  }
  return signature_ids_.emplace(headers, signature_ids_.size() + 1).first->second;
}

inline Value Aggregator::get_field(Row& row, size_t index) const {
  const uint64_t header = field_types_[(row.signature_id * new_fields_.size()) + index].header;
  return Value::make_scalar(static_cast<Tag>(header), static_cast<int64_t>(row.state()[index]),
                            header >> 32);
}

void Aggregator::encode_result(Buffer& out, Row& row) {
  if (spec_.result_tag == Tag::None) return encode_shuffle_value(out, get_field(row, 0));
  const auto count = static_cast<uint32_t>(field_count());
  for (size_t index = 0; index < count; ++index) new_fields_[index] = get_field(row, index);
  List list{new_fields_.data(), count, count};
  encode_shuffle_value(out, spec_.result_tag == Tag::Tuple ? Value::make_tuple(list.items, count)
                                                           : Value::make_container(&list));
}

}  // namespace mrfast
