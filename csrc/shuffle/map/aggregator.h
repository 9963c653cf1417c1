// Evaluates an AggregateSpec in the rows of a key table, with Python's arithmetic.
//
// A row holds only the payload of each field. The fields' Value headers, which give their types and
// the scales of Decimals, are a signature that rows share through Row::signature_id. A value whose
// items have exactly these headers takes the fast path.
#pragma once

#include <map>
#include <span>
#include <vector>

#include "base/bytes.h"
#include "pipeline/aggregate_spec.h"
#include "shuffle/map/key_table.h"

namespace mrfast {

class Aggregator {
 public:
  // `spec` must have at least one field and must not be variadic.
  explicit Aggregator(AggregateSpec spec);

  size_t field_count() const { return spec_.fields.size(); }

  // Aggregates the value of `pairs[i]` into row `ids[i]`, and returns the number of pairs consumed.
  // Stops at the first value that needs the user's combiner: a value with another field count, a
  // non-numeric value, one that causes an overflow, or a Decimal sum that the context could round.
  size_t aggregate_batch(std::span<const Pair> pairs, const uint32_t* ids, const KeyTable& table);

  // Appends the encoded aggregate of `row`, whose signature_id must not be 0.
  void encode_result(Buffer& out, Row& row);

 private:
  // How the fast path updates a field. The units of Decimals with one scale count as ints.
  // FloatSelection is a Select operation, which needs the slow path for a tie or a NaN.
  enum class Kernel : uint8_t { IntSum, IntExtremum, FloatSum, FloatSelection, FloatMin, FloatMax };
  struct FieldType {
    uint64_t header = 0;
    Kernel kernel = Kernel::IntSum;
    bool selects_larger = false;
  };

  static FieldType make_field_type(AggregateSpec::Operation operation, Value state);
  // kFieldCount is 0 if the field count is known only at run time.
  template <size_t kFieldCount, bool kIsScalar, bool kHasOnlyIntSums>
  size_t aggregate_fast_path(std::span<const Pair> pairs, const uint32_t* ids,
                             KeyTable::RowArray rows);
  template <bool kHasOnlyIntSums>
  void select_fast_path();
  bool aggregate_slow_path(Value value, Row& row);
  bool allow_decimal_sum();
  uint16_t intern_signature(uint16_t current_id);
  Value get_field(Row& row, size_t index) const;

  AggregateSpec spec_;
  // Returns the number of leading pairs that it aggregated.
  size_t (Aggregator::*fast_path_)(std::span<const Pair>, const uint32_t*,
                                   KeyTable::RowArray) = nullptr;
  // field_count() entries for each signature. Those of signature 0, a new row's, match no value.
  std::vector<FieldType> field_types_;
  std::map<std::vector<uint64_t>, uint16_t> signature_ids_;
  uint16_t last_signature_id_ = 0;
  bool has_decimal_sum_ = false;
  // Scratch space for the fields of one row, which is updated only if every field succeeds.
  std::vector<Value> new_fields_;
  std::vector<uint64_t> new_payloads_;
};

}  // namespace mrfast
